//! `output = pool(finish(input * weights + bias))`, in the layouts of Gemmini's library.

use super::operation::{Operation, kernel};
use super::tensor::{BYTE_LIMIT, Body, Tensor};
use super::{Finish, View};
use crate::isa::POOL_LIMIT;
use crate::problem::{Axis, Pool, Readout};
use crate::strategy::Loops;
use merlin_buffer::DType::{I8, I32};
use merlin_codegen::Kernel;
use merlin_codegen::ir::{Arithmetic, Builder, Compute};
use merlin_gemmini_hardware::{Features, Hardware};

/// The greatest window, stride, dilation, padding or number of positions.
const EXTENT_LIMIT: usize = u16::MAX as usize;

/// Pairs are rows, then columns. The four layout flags reorder the elements of a view but not its shape.
#[derive(Clone, Debug)]
pub struct Convolution {
    /// `[image, row, column, channel]`, of i8.
    pub input: View,
    /// `[kernel row * kernel column * channel, filter]`, of i8.
    pub weights: View,
    /// `[filter]`, of i32.
    pub bias: View,
    /// `[image * row * column, filter]`, of i8 or i32.
    pub output: View,
    /// The size of the result before any pooling.
    pub positions: [usize; 2],
    pub kernel: [usize; 2],
    pub stride: [usize; 2],
    pub kernel_dilation: [usize; 2],
    pub padding: [usize; 2],
    /// One more than the zeros that are taken to lie between two pixels.
    pub input_dilation: usize,
    /// Whether the kernel is turned by half a circle.
    pub rotated: bool,
    /// The output is row, column, image, filter.
    pub output_1203: bool,
    /// The input is channel, row, column, image.
    pub input_3120: bool,
    /// The weights are channel, row, column, filter.
    pub weights_1203: bool,
    /// The weights are row, column, filter, channel.
    pub weights_0132: bool,
    pub pool: Option<MaxPool>,
    /// Whether the sums are added to an i32 output.
    pub accumulate: bool,
    pub finish: Finish,
}

/// Its padding is zeros.
#[derive(Clone, Copy, Debug)]
pub struct MaxPool {
    pub size: usize,
    pub stride: usize,
    pub padding: usize,
}

impl Convolution {
    pub fn new(
        input: View,
        weights: View,
        bias: View,
        output: View,
        positions: [usize; 2],
        kernel: [usize; 2],
    ) -> Self {
        Self {
            input,
            weights,
            bias,
            output,
            positions,
            kernel,
            stride: [1; 2],
            kernel_dilation: [1; 2],
            padding: [0; 2],
            input_dilation: 1,
            rotated: false,
            output_1203: false,
            input_3120: false,
            weights_1203: false,
            weights_0132: false,
            pool: None,
            accumulate: false,
            finish: Finish::default(),
        }
    }

    /// A kernel that takes the input, weights, bias and output, or the cause of a refusal and the next step.
    pub fn kernel(&self, entry: &str, hardware: &Hardware, loops: Loops) -> Result<Kernel, String> {
        let mut body = Body::default();
        let [mut input, weights, mut bias, mut output] = self.tensors(&mut body.code)?;
        let readout = self.finish.readout(output.dtype, &hardware.features)?;
        let pool = self.pool(readout, &hardware.features)?;
        let axes = self.axes(&input, pool)?;
        self.shape_output(&mut output, axes.map(|axis| axis.outputs))?;
        bias.shape = output.shape;
        if !output.shape.contains(&0) {
            if self.input_dilation > 1 {
                input = body.dilated(&input, self.input_dilation);
            }
            if self.accumulate {
                add_bias(&mut body.code, &bias, &output);
                bias = output.clone();
            }
            let (is_rotated, load_scales, output_stationary) = (self.rotated, [1.0; 3], false);
            Operation { input, weights, bias, output, axes, is_rotated, load_scales, readout, output_stationary }
                .emit(&mut body, entry, hardware, loops)?;
        }
        Ok(kernel(body, entry, "A convolution", hardware))
    }

    /// The operands, with the bias and the output still as matrices.
    fn tensors(&self, code: &mut Builder) -> Result<[Tensor; 4], String> {
        let sizes = [self.kernel, self.stride, self.kernel_dilation, [self.input_dilation; 2]].concat();
        if sizes.contains(&0) || [&sizes[..], &self.padding, &self.positions].concat().iter().any(|&x| x > EXTENT_LIMIT)
        {
            return Err(format!("sizes, strides and dilations must be 1 to {EXTENT_LIMIT}, and padding no more"));
        }
        let [shape @ [images, rows, columns, channels], mut strides] = self.input.checked("the input", &[I8])?;
        let [[depth, filters], [row, filter]] = self.weights.checked("the weights", &[I8])?;
        let [[biases], [bias]] = self.bias.checked("the bias", &[I32])?;
        let [[pixels, results], [pixel, result]] = self.output.checked("the output", &[I8, I32])?;
        let [height, width] = self.kernel;
        if (depth, biases, results) != (height * width * channels, filters, filters) {
            let depth = height * width * channels;
            return Err(format!("the weights must be {depth}xF, with F biases and F columns in the output"));
        }
        if rows * columns * channels == 0 {
            return Err("the images are empty, so there is nothing to convolve; copy the bias instead".into());
        }
        if (self.input_3120 && !self.input.is_dense()) || (self.weights_0132 && !self.weights.is_dense()) {
            return Err(
                "transInput3120 and transWeight0132 reorder dense memory; copy the operand to a dense one".into()
            );
        }
        if self.accumulate && self.output.dtype != I32 {
            return Err("only an i32 output can be accumulated into; drop accumulate".into());
        }
        if self.input_3120 {
            strides = [1, columns * images, images, rows * columns * images];
        }
        let weight_strides = match (self.weights_1203, self.weights_0132) {
            (false, false) => [width * channels * row, channels * row, row, filter],
            (true, false) => [width * row, row, height * width * row, filter],
            (false, true) => [width * filters * channels, filters * channels, 1, channels],
            (true, true) => return Err("transWeight1203 and transWeight0132 are two layouts; choose one".into()),
        };
        let operands = [
            ("input", shape, strides, I8),
            ("weights", [height, width, channels, filters], weight_strides, I8),
            ("bias", [1, 1, 1, filters], [0, 0, 0, bias], I32),
            ("output", [images, 1, pixels, filters], [0, 0, pixel, result], self.output.dtype),
        ];
        Ok(operands.map(|(name, shape, strides, dtype)| Tensor {
            address: code.pointer_parameter(name, name == "output"),
            shape,
            strides,
            dtype,
        }))
    }

    fn pool(&self, readout: Readout, features: &Features) -> Result<Pool, String> {
        let Some(MaxPool { size, stride, padding }) = self.pool else { return Ok(Pool::NONE) };
        let pool = Pool { size, stride, pad: padding, pads_low: false };
        let lack = if pool == Pool::NONE {
            return Ok(pool);
        } else if !features.pooling {
            "this Gemmini has no pooling (--set pooling=on says that it has)".into()
        } else if readout == Readout::Sums || readout.needs_whole_rows() {
            "a store that pools cannot also keep int32 sums, or take a layer norm or a softmax".into()
        } else if padding >= size || stride == 0 || size.max(stride) > POOL_LIMIT {
            format!("a store pools windows and strides of 1 to {POOL_LIMIT}, with less padding than the window")
        } else {
            return Ok(pool);
        };
        Err(format!("{lack}; pool in an op of its own"))
    }

    fn axes(&self, input: &Tensor, pool: Pool) -> Result<[Axis; 2], String> {
        let axes = [0, 1].map(|axis| Axis {
            input: (input.shape[axis + 1] - 1) * self.input_dilation + 1,
            taps: self.kernel[axis],
            stride: self.stride[axis],
            dilation: self.kernel_dilation[axis],
            pad: self.padding[axis],
            sums: self.positions[axis],
            pool,
            outputs: match self.positions[axis] {
                0 => 0,
                sums => (sums + 2 * pool.pad).checked_sub(pool.size).map_or(0, |rest| rest / pool.stride + 1),
            },
        });
        let dilated = [input.shape[0], axes[0].input, axes[1].input, input.shape[3]];
        if dilated.into_iter().fold(1, usize::saturating_mul) >= BYTE_LIMIT {
            return Err("the dilated input spans 2 GiB or more; split the op".into());
        }
        Ok(axes)
    }

    fn shape_output(&self, output: &mut Tensor, [rows, columns]: [usize; 2]) -> Result<(), String> {
        let ([images, _, pixels, filters], [.., pixel, filter]) = (output.shape, output.strides);
        if pixels != images * rows * columns {
            return Err(format!("the output has {pixels} rows, but must have {images}*{rows}*{columns}"));
        }
        output.shape = [images, rows, columns, filters];
        output.strides = if self.output_1203 {
            [pixel, columns * images * pixel, images * pixel, filter]
        } else {
            [rows * columns * pixel, columns * pixel, pixel, filter]
        };
        Ok(())
    }
}

/// The sums have one seed, so the CPU adds the other. Those from linalg are zeros, which cost nothing.
fn add_bias(code: &mut Builder, bias: &Tensor, output: &Tensor) {
    code.repeat("filter", output.shape[3], |code, filter| {
        let value = code.define(I32, Compute::Load(bias.address.plus(&filter * bias.strides[3])));
        let is_zero = code.index_of(value).equals(0);
        code.when(is_zero.equals(0), |code| {
            code.nest(&output.shape[..3], |code, at| {
                let element = output.element(&[at, &[filter]].concat());
                let old = code.define(I32, Compute::Load(element.clone()));
                let sum = code.arithmetic(Arithmetic::Add, old, value);
                code.store(element, sum);
            });
        });
    });
}
