//! The DMA gathers a convolution's patches in lines of 32 channels. This restates those that have no such lines.

use crate::algebra::{Algebra, Operand, Source};
use crate::emitter::{Emitter, Outcome};
use crate::recipe::Access;
use merlin_atlas_hardware::SIDE;
use merlin_buffer::generic::{Affine, Expr};
use merlin_buffer::op::{Convolve, Window};
use merlin_buffer::{Command, DType, Declaration, Scalar, Tensor, TensorType, limits};

/// In elements, of an operand that has been restated.
const LARGEST: usize = limits::ELEMENTS / SIDE;

/// Whether the window reads each pixel once and alone, so that an image is already a matrix of its patches.
pub fn is_pointwise(window: Window) -> bool {
    Window { dilation: [1, 1], ..window } == Window::dense([1, 1])
}

/// Where each cell lies at the window's first position, row by row.
pub fn cells(window: Window) -> Vec<[i64; 2]> {
    let cell = |cell: usize| {
        let tap = [cell / window.size[1], cell % window.size[1]];
        [0, 1].map(|it| (tap[it] * window.dilation[it]) as i64 - window.pad_before[it] as i64)
    };
    (0..window.size[0] * window.size[1]).map(cell).collect()
}

impl Emitter<'_, '_> {
    pub fn in_whole_lines(&mut self, command: &Command, op: &Convolve) -> Outcome<Convolve> {
        let [.., channels, filters] = self.ty(&op.weights).shape[..] else { unreachable!("weights have four axes") };
        match op.groups {
            1 if is_pointwise(op.window) || channels.is_multiple_of(SIDE) => Ok(op.clone()),
            1 if self.saves_many_lines(command, op) => self.with_rows_as_channels(command, op),
            1 => self.with_more_channels(command, op),
            groups => {
                let fills =
                    |merged: usize| [channels, filters / groups].iter().all(|it| (it * merged).is_multiple_of(SIDE));
                // Even as one dense layer it waits for the DMA, not for the matrix unit.
                match (1..=SIDE).find(|&merged| fills(merged) && groups.is_multiple_of(merged)).unwrap_or(groups) {
                    1 => Ok(op.clone()),
                    merged => match self.with_groups_merged(op, merged) {
                        Some(op) => self.in_whole_lines(command, &op),
                        None => Err(format!(
                            "its groups make no whole tiles of {SIDE}, and its weights are unknown or many"
                        )),
                    },
                }
            }
        }
    }

    /// Zeros fill each pixel's last line.
    fn with_more_channels(&mut self, command: &Command, op: &Convolve) -> Outcome<Convolve> {
        let [image, weights] = [&op.input, &op.weights].map(|name| self.ty(name));
        if image.elements().max(weights.elements()) / image.shape[3] * image.shape[3].next_multiple_of(SIDE) > LARGEST {
            return Err(format!("its channels are no multiple of {SIDE}, and it is very large"));
        }
        let input = self.in_whole_tiles(command, &op.input);
        let turned = |this: &mut Self, tensor: &str| {
            let (TensorType { mut shape, dtype }, mut at) = (this.ty(tensor), Affine::identity(4));
            shape.swap(2, 3);
            at.swap(2, 3);
            this.mapped(command, &shape, |body| body.read(dtype, tensor, at))
        };
        let weights = turned(self, &op.weights);
        let weights = self.in_whole_tiles(command, &weights);
        Ok(Convolve { input, weights: turned(self, &weights), ..op.clone() })
    }

    /// With zeros at the end of its last axis.
    fn in_whole_tiles(&mut self, command: &Command, tensor: &str) -> String {
        let ty = self.ty(tensor);
        let shape = [&ty.shape[..3], &[ty.shape[3].next_multiple_of(SIDE)]].concat();
        if self.rewriter.constant(tensor).is_some() {
            return self.padded(command, tensor, &shape, Affine::identity(4));
        }
        let (access, mut algebra) =
            (Access::Strided { offset: 0, strides: ty.strides(), ragged: Some((ty.shape[3], 0)) }, Algebra::default());
        let is_fp8 = ty.dtype == DType::F8E4M3;
        let value = algebra.read(Operand { source: Source::Tensor(tensor.into()), is_fp8, access });
        self.written(command, TensorType::new(shape, ty.dtype), algebra.yielding(value, ty.dtype))
    }

    /// Reads zeros outside the tensor.
    fn padded(&mut self, command: &Command, tensor: &str, shape: &[usize], at: Vec<Affine>) -> String {
        let (dtype, outside) = (self.ty(tensor).dtype, Some(Scalar::Float(0.0)));
        self.mapped(command, shape, |body| body.push(dtype, Expr::Read { tensor: tensor.into(), at, outside }))
    }

    /// Whether gathering whole rows of the window is worth having the CPU pad the image.
    fn saves_many_lines(&self, command: &Command, op: &Convolve) -> bool {
        const MANY: usize = 4096;
        let (channels, [rows, columns]) = (self.ty(&op.input).shape[3], op.window.size);
        let saved = columns * channels.div_ceil(SIDE) - (columns * channels).div_ceil(SIDE);
        op.window.dilation[1] == 1 && channels <= SIDE / 2 && self.ty(&command.dst).as_matrix().0 * rows * saved >= MANY
    }

    /// The weights become block-diagonal.
    fn with_groups_merged(&mut self, op: &Convolve, merged: usize) -> Option<Convolve> {
        let weights = self.rewriter.constant(&op.weights)?;
        let &[rows, columns, channels, filters] = weights.shape() else { return None };
        let wide = TensorType::new([rows, columns, channels * merged, filters], weights.dtype());
        (wide.elements() <= LARGEST).then_some(())?;
        let weights = Tensor::from_fn(wide, |at| {
            let (tap, channel, filter) =
                (at / filters / (channels * merged), at / filters % (channels * merged), at % filters);
            let is_own = filter / (filters / op.groups) % merged == channel / channels;
            if is_own {
                weights.get((tap * channels + channel % channels) * filters + filter)
            } else {
                Scalar::Float(0.0)
            }
        });
        let weights = self.rewriter.declare(&op.weights, "merged", Declaration::constant(weights));
        Some(Convolve { weights, groups: op.groups / merged, ..op.clone() })
    }

    /// All that one row of the window covers becomes the channels of one pixel. It runs on to a whole line, with zero weights.
    fn with_rows_as_channels(&mut self, command: &Command, op: &Convolve) -> Outcome<Convolve> {
        let (image, weights, window) = (self.ty(&op.input), self.ty(&op.weights), op.window);
        let (&[batch, height, width, channels], filters) = (&image.shape[..], weights.shape[3]) else {
            unreachable!("an image has four axes")
        };
        let positions = window.positions([height, width]).expect("the verifier places every window")[1];
        let run = (window.size[1] * channels).next_multiple_of(SIDE);
        let reach = (positions - 1) * window.stride[1] + run.div_ceil(channels);
        if batch * height * (positions * run).max(reach * channels) > LARGEST {
            return self.with_more_channels(command, op);
        }
        let mut at = Affine::identity(4);
        at[2].offset = -(window.pad_before[1] as i64);
        let lines = self.padded(command, &op.input, &[batch, height, reach, channels], at);
        let lines = self.view(command, &lines, &[batch * height, reach * channels]);
        let along = Affine { terms: vec![(1, (window.stride[1] * channels) as i64), (2, 1)], offset: 0 };
        let input = self.mapped(command, &[batch * height, positions, run], |body| {
            body.read(image.dtype, lines, vec![Affine::of_loop(0), along])
        });
        let input = self.view(command, &input, &[batch, height, positions, run]);

        let weights = self.view(command, &op.weights, &[window.size[0], 1, window.size[1] * channels, filters]);
        let weights = self.padded(command, &weights, &[window.size[0], 1, run, filters], Affine::identity(4));
        let down = |pair: [usize; 2], across| [pair[0], across];
        let window = Window {
            size: down(window.size, 1),
            stride: down(window.stride, 1),
            dilation: down(window.dilation, 1),
            pad_before: down(window.pad_before, 0),
            pad_after: down(window.pad_after, 0),
        };
        Ok(Convolve { input, weights, window, ..op.clone() })
    }
}
