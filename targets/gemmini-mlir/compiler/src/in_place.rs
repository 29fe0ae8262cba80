//! Operands that the loads can read where they lie, before the slices and transposes that made them.

use crate::problem::{Problem, Strides, WeightStrides};
use merlin_buffer::{DType, Verified};
use merlin_codegen::{Contraction, Layout};

/// The layouts of a contraction's input and weights, where those are not their own.
#[derive(Default)]
pub struct InPlace<'a> {
    /// `[images, rows, columns, channels]`.
    pub input: Option<Layout<'a>>,
    /// `[sets, channels, filters]`.
    pub weights: Option<Layout<'a>>,
}

impl<'a> InPlace<'a> {
    /// `op` has the shape that the problem will have.
    pub fn of(program: &'a Verified, op: &Contraction<'a>, only_loads_read_weights: bool) -> Self {
        let moved = |name, shape: &[usize]| {
            let layout = Layout::before_moves(program, name).reshaped(shape)?;
            let is_dense = Layout::dense(program, name).reshaped(shape)?.strides == layout.strides;
            let is_whole = is_dense && program.type_of(layout.tensor).elements() == program.type_of(name).elements();
            (program.type_of(name).dtype == DType::I8 && !is_whole).then_some(layout)
        };
        let input = moved(op.input, &[op.batch, op.image[0], op.image[1], op.all_channels()]);
        let weights = moved(op.weights, &[op.weight_sets(), op.depth(), op.all_filters()]).filter(|layout| {
            let is_matrix = op.window.size == [1, 1] && op.groups == 1;
            is_matrix && only_loads_read_weights && layout.strides[1..].contains(&1)
        });
        Self { input: input.filter(|layout| layout.strides[3] == 1), weights }
    }

    /// Gives a problem over dense operands these strides.
    pub fn apply(&self, problem: &mut Problem, batched_weights: bool) {
        if let Some(&[image, row, column, _]) = self.input.as_ref().map(|layout| &layout.strides[..]) {
            let instance = if batched_weights { image } else { problem.input.instance };
            problem.input = Strides { instance, image, pixel: [row, column] };
        }
        if let Some(&[instance, channel, filter]) = self.weights.as_ref().map(|layout| &layout.strides[..]) {
            problem.weights = WeightStrides { instance, channel, filter, ..problem.weights };
        }
    }
}
