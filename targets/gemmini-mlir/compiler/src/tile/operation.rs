//! What both ops come down to: a convolution of four tensors, each used where it lies if the hardware can.

use super::tensor::{Body, Tensor};
use crate::choice::Chooser;
use crate::emit::Memory;
use crate::isa::{self, Conversion};
use crate::problem::{Axis, Correction, Problem, Readout, Strides, WeightStrides, safe_pass_depth};
use crate::strategy::{Loops, NO_ROOM};
use merlin_buffer::DType;
use merlin_codegen::Kernel;
use merlin_codegen::ir::FunctionKind;
use merlin_gemmini_hardware::Hardware;

pub(super) struct Operation {
    pub input: Tensor,
    pub weights: Tensor,
    /// Of the output's shape, with strides of zero where it repeats.
    pub bias: Tensor,
    pub output: Tensor,
    pub axes: [Axis; 2],
    pub is_rotated: bool,
    /// Of the input, the weights and the bias.
    pub load_scales: [f32; 3],
    pub readout: Readout,
    /// A preference. Both dataflows give the same values, so an array with only one uses that.
    pub output_stationary: bool,
}

impl Operation {
    pub fn emit(mut self, body: &mut Body, name: &str, hardware: &Hardware, loops: Loops) -> Result<(), String> {
        let dataflows = hardware.features.dataflows;
        self.output_stationary =
            dataflows.output_stationary && (self.output_stationary || !dataflows.weight_stationary);
        let result = self.output.clone();
        self.copy_what_cannot_be_loaded(body);
        if !result.is_adjacent(3) {
            self.output = body.dense(result.shape, result.dtype);
        }
        let strategy =
            Chooser::new(hardware, loops).best(name, &as_one_row(self.problem(hardware))).ok_or_else(|| {
                let whole =
                    if self.readout.needs_whole_rows() { " of whole rows, as the normaliser needs" } else { "" };
                // Single stores know the right-hand border only from the tile's width.
                let could_loop = self.axes[1].pool_is_padded() && loops != Loops::Cisc;
                format!("{NO_ROOM}{whole}; split the op{}", if could_loop { ", or --set loops=cisc" } else { "" })
            })?;
        let tensors = Memory::new(self.input.address, self.weights.address, self.output.address.clone());
        let memory = Memory { bias: Some(self.bias.address), ..tensors };
        let scratch = strategy.scratch_bytes().map(|bytes| body.scratch(bytes));
        strategy.emit(&mut body.code, hardware, memory, scratch, &|_, _| {});
        if !result.is_adjacent(3) {
            body.copy(&self.output, &result);
        }
        Ok(())
    }

    /// The array has one transposer. Stationary outputs need it for an input that is not transposed already.
    fn copy_what_cannot_be_loaded(&mut self, body: &mut Body) {
        let is_matrix = self.input.shape[..2] == [1, 1]
            && self.axes.iter().all(|axis| axis.is_pointwise())
            && self.input.is_adjacent(2);
        if !self.input.is_adjacent(3) && !is_matrix {
            self.input = body.gathered(&self.input);
        }
        let is_transposer_free = self.input.is_adjacent(3) != self.output_stationary;
        let can_be_loaded = self.weights.is_adjacent(3) || (self.weights.is_adjacent(2) && is_transposer_free);
        if !can_be_loaded {
            self.weights = body.gathered(&self.weights);
        }
        if !self.bias.is_adjacent(3) {
            self.bias = body.gathered(&self.bias);
        }
    }

    fn problem(&self, hardware: &Hardware) -> Problem {
        let strides = |tensor: &Tensor| {
            let [image, row, column, _] = tensor.strides;
            Strides { instance: 0, image, pixel: [row, column] }
        };
        let [tap_row, tap_column, channel, filter] = self.weights.strides;
        let (channel, filter) = if self.weights.is_adjacent(3) { (channel, 1) } else { (1, filter) };
        let (tap, is_rotated) = ([tap_row, tap_column], self.is_rotated);
        let mut conversions = self.load_scales.map(|scale| Conversion { scale, widens: false });
        conversions[2].widens = self.bias.dtype == DType::I8;
        Problem {
            instances: 1,
            images: self.input.shape[0],
            axes: self.axes,
            channels: self.input.shape[3],
            filters: self.output.shape[3],
            terms: 1,
            has_constant_terms: false,
            is_diagonal: false,
            pass_depth: safe_pass_depth(hardware.dim),
            input: strides(&self.input),
            transposed_input: (!self.input.is_adjacent(3)).then_some(self.input.strides[3]),
            pads_with_zero: true,
            output: strides(&self.output),
            weights: WeightStrides { instance: 0, term: 0, tap, channel, filter, is_rotated },
            weights_are_known: false,
            bias: Some(strides(&self.bias)),
            conversions,
            scale_stride: 0,
            readout: self.readout,
            correction: Correction::None,
            is_turned: false,
            output_stationary: self.output_stationary,
        }
    }
}

/// A pointwise convolution is a matrix product only if the caller's strides space all its pixels evenly.
fn as_one_row(mut problem: Problem) -> Problem {
    let image = problem.axes.map(|axis| axis.input);
    let mut tensors = [problem.input, problem.output].into_iter().chain(problem.bias);
    if problem.is_pointwise() && tensors.all(|strides| strides.is_one_run(problem.images, image)) {
        let pixels = problem.images * image[0] * image[1];
        (problem.images, problem.axes) = (1, [1, pixels].map(Axis::pointwise));
    }
    problem
}

pub(super) fn kernel(body: Body, entry: &str, summary: &str, hardware: &Hardware) -> Kernel {
    let mut functions = isa::definitions(hardware.isa);
    functions.push(body.code.finish(entry, FunctionKind::Entry, summary));
    Kernel { entry: entry.to_owned(), functions, arena_bytes: body.arena_bytes, ..Kernel::default() }
}
