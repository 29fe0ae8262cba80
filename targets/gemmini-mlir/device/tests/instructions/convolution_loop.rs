//! `loop_conv_ws`, against a plain convolution.

use crate::support::*;
use merlin_gemmini_hardware::Isa;

const WEIGHTS: u64 = 0x3000;
const BIAS: u64 = 0x7000;
const SCALE: f32 = 0.25;

// Options of the loop's first operand.
const ROTATED: u64 = 1 << 1;
const OUTPUT_BATCH_THIRD: u64 = 1 << 2;
const WEIGHTS_INPUT_FIRST: u64 = 1 << 3;
const WEIGHTS_INPUT_LAST: u64 = 1 << 4;
const INPUT_BATCH_LAST: u64 = 1 << 5;
const DEPTHWISE: u64 = 1 << 6;

/// A whole layer, which one loop computes.
#[derive(Clone, Copy)]
struct Case {
    batches: u64,
    rows: u64,
    cols: u64,
    inputs: u64,
    outputs: u64,
    kernel: u64,
    stride: u64,
    padding: u64,
    kernel_dilation: u64,
    input_dilation: u64,
    is_downsampled: bool,
    /// A ReLU and a 2x2 max pool.
    is_pooled: bool,
    options: u64,
}

const PLAIN: Case = Case {
    batches: 2,
    rows: 6,
    cols: 6,
    inputs: 5,
    outputs: 6,
    kernel: 3,
    stride: 1,
    padding: 1,
    kernel_dilation: 1,
    input_dilation: 1,
    is_downsampled: false,
    is_pooled: false,
    options: 0,
};

impl Case {
    fn has(self, option: u64) -> bool {
        self.options & option != 0
    }

    fn dilated(self, size: u64) -> u64 {
        (size - 1) * self.input_dilation + 1
    }

    fn convolved(self, size: u64) -> u64 {
        (self.dilated(size) + 2 * self.padding - (self.kernel - 1) * self.kernel_dilation - 1) / self.stride + 1
    }

    fn pooled(self, size: u64) -> u64 {
        self.convolved(size) >> u64::from(self.is_pooled)
    }

    fn sum(self, values: &[i8], batch: u64, y: u64, x: u64, output: u64) -> i32 {
        let Self { batches, rows, cols, inputs, outputs, kernel, .. } = self;
        let source = |place, tap, size| {
            let place = u64::checked_sub(place * self.stride + tap * self.kernel_dilation, self.padding)?;
            (place % self.input_dilation == 0 && place < self.dilated(size)).then(|| place / self.input_dilation)
        };
        let mut sum = output as i32 * 10 - 20;
        for (tap, input) in (0..kernel * kernel * inputs).map(|index| (index / inputs, index % inputs)) {
            let Some((y, x)) = source(y, tap / kernel, rows).zip(source(x, tap % kernel, cols)) else { continue };
            let pixel = match self.has(INPUT_BATCH_LAST) {
                true => ((input * rows + y) * cols + x) * batches + batch,
                false => ((batch * rows + y) * cols + x) * inputs + input,
            };
            let tap = if self.has(ROTATED) { kernel * kernel - 1 - tap } else { tap };
            let weight = match self.options & (WEIGHTS_INPUT_FIRST | WEIGHTS_INPUT_LAST) {
                WEIGHTS_INPUT_FIRST => (input * kernel * kernel + tap) * outputs + output,
                WEIGHTS_INPUT_LAST => (tap * outputs + output) * inputs + input,
                _ => (tap * inputs + input) * outputs + output,
            };
            sum += i32::from(values[pixel as usize]) * i32::from(values[(WEIGHTS + weight) as usize]);
        }
        sum
    }

    fn expected(self, values: &[i8]) -> Vec<i8> {
        let (pixels, cols) = (self.pooled(self.rows) * self.pooled(self.cols), self.pooled(self.cols));
        let element = |index: u64| {
            let (place, output) = (index / self.outputs, index % self.outputs);
            let (batch, pixel) = match self.has(OUTPUT_BATCH_THIRD) {
                true => (place % self.batches, place / self.batches),
                false => (place / pixels, place % pixels),
            };
            let (y, x) = (pixel / cols, pixel % cols);
            let sum = match self.is_pooled {
                true => {
                    (0..4).map(|at| self.sum(values, batch, 2 * y + at / 2, 2 * x + at % 2, output)).fold(0, i32::max)
                }
                false => self.sum(values, batch, y, x, output),
            };
            (sum as f32 * SCALE).round_ties_even() as i8
        };
        (0..self.batches * pixels * self.outputs).map(element).collect()
    }

    fn program(self, isa: Isa) -> Vec<Encoded> {
        let Self { batches, rows, cols, inputs, outputs, kernel, stride, padding, kernel_dilation, .. } = self;
        let [out_rows, out_cols] = [rows, cols].map(|size| self.convolved(size));
        let [pool_rows, pool_cols] = [rows, cols].map(|size| self.pooled(size));
        let covered = |size| self.convolved(size) * stride + (kernel - 1) * kernel_dilation;
        let [bottom, right] = [rows, cols].map(|size| covered(size).saturating_sub(padding + self.dilated(size)));
        let [first, second, third, fourth_low, fourth_high] = match isa {
            Isa::V0_7 => [
                [out_rows, pool_rows, stride, padding],
                [0, 2, 2, kernel],
                [0, bottom, padding, right],
                [0, 0, 0, out_rows],
                [out_cols, kernel_dilation, 0, 0],
            ],
            Isa::Current => [
                [out_rows, pool_rows, out_cols, padding << 8 | stride],
                [2 << 8, 2, pool_cols, kernel],
                [cols, bottom << 8, padding, right],
                [kernel_dilation, 0, 0, out_rows],
                [out_cols, outputs, outputs, inputs],
            ],
        }
        .map(quarters);
        let transposes =
            u64::from(self.has(INPUT_BATCH_LAST)) * TRANSPOSE_A + u64::from(self.has(WEIGHTS_INPUT_LAST)) * TRANSPOSE_B;
        let modes = if self.is_pooled { 1 << 3 } else { 1 }
            | u64::from(self.is_downsampled) << 1
            | (self.input_dilation - 1) << 2;
        vec![
            config_ex(WEIGHT_STATIONARY | transposes, stride >> u64::from(self.is_downsampled), self.input_dilation, 0),
            config_st(0, outputs * if self.has(OUTPUT_BATCH_THIRD) { batches } else { 1 }, SCALE),
            (16, quarters([batches, rows, inputs, outputs]), first),
            (17, second, quarters([outputs, pool_cols, pool_rows, batches])),
            (18, quarters([padding, inputs, kernel, kernel]), third),
            (19, fourth_low, fourth_high),
            (20, INPUT + WEIGHTS, OUTPUT),
            (21, INPUT + BIAS, INPUT),
            (15, self.options, modes),
        ]
    }
}

/// Runs the layer in the encodings that can express it, on two sizes of array, and in both halves of the memories.
#[track_caller]
fn check(case: Case) {
    let values = noise(BIAS as usize);
    let input = [int8(&values), int32(&(0..100).map(|output| output * 10 - 20).collect::<Vec<_>>())].concat();
    let expected = int8(&case.expected(&values));
    let older = if case.rows == case.cols { Isa::V0_7 } else { Isa::Current };
    for (dim, isa, loops) in [(16, older, 1), (16, Isa::Current, 2), (4, older, 2)] {
        check_on(&hardware(dim, isa), &input, &case.program(isa).repeat(loops), &expected);
    }
}

#[test]
fn padding_strides_and_many_channels() {
    check(PLAIN);
    check(Case { stride: 2, rows: 7, cols: 7, padding: 2, ..PLAIN });
    check(Case { batches: 1, rows: 3, cols: 3, inputs: 70, outputs: 18, ..PLAIN });
    check(Case { batches: 1, rows: 2, cols: 2, inputs: 3, outputs: 70, ..PLAIN });
    check(Case { rows: 4, cols: 19, ..PLAIN });
}

#[test]
fn pooling_keeps_the_scale() {
    check(Case { is_pooled: true, ..PLAIN });
    check(Case { is_pooled: true, rows: 4, cols: 10, ..PLAIN });
}

#[test]
fn dilation_and_rotation() {
    check(Case { kernel_dilation: 2, ..PLAIN });
    check(Case { input_dilation: 2, rows: 5, cols: 5, ..PLAIN });
    check(Case { input_dilation: 2, padding: 2, rows: 4, cols: 4, options: ROTATED, ..PLAIN });
}

#[test]
fn other_layouts() {
    for options in [OUTPUT_BATCH_THIRD, WEIGHTS_INPUT_FIRST, WEIGHTS_INPUT_LAST, INPUT_BATCH_LAST] {
        check(Case { options, ..PLAIN });
    }
    check(Case { inputs: 1, outputs: 1, options: DEPTHWISE, ..PLAIN });
}

#[test]
fn repeated_pixels_and_downsampling() {
    check(Case { inputs: 2, options: 2 << 8, ..PLAIN });
    check(Case { kernel: 1, padding: 0, stride: 2, is_downsampled: true, rows: 10, cols: 10, ..PLAIN });
}
