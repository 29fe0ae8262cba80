//! The DMA gathers a convolution's patches in lines of 32 channels. This restates those that have no such lines.

use crate::emitter::{Emitter, Outcome};
use merlin_atlas_hardware::SIDE;
use merlin_buffer::generic::{Affine, Expr};
use merlin_buffer::op::{Convolve, Window};
use merlin_buffer::{Command, Declaration, Scalar, Tensor, TensorType, limits};

impl Emitter<'_, '_> {
    pub fn in_whole_lines(&mut self, command: &Command, op: &Convolve) -> Outcome<Convolve> {
        let [.., channels, filters] = self.ty(&op.weights).shape[..] else { unreachable!("weights have four axes") };
        let is_matrix = Window { dilation: [1, 1], ..op.window } == Window::dense([1, 1]);
        match op.groups {
            1 if is_matrix || channels.is_multiple_of(SIDE) => Ok(op.clone()),
            1 => self.with_rows_as_channels(command, op),
            groups => {
                let fills =
                    |merged: usize| [channels, filters / groups].iter().all(|it| (it * merged).is_multiple_of(SIDE));
                match (1..=SIDE).find(|&merged| fills(merged) && groups.is_multiple_of(merged)) {
                    Some(1) => Some(op.clone()),
                    merged => merged.and_then(|merged| self.with_groups_merged(op, merged)),
                }
                .ok_or_else(|| format!("its groups do not make whole tiles of {SIDE} channels, with known weights"))
            }
        }
    }

    /// The weights become block-diagonal.
    fn with_groups_merged(&mut self, op: &Convolve, merged: usize) -> Option<Convolve> {
        let weights = self.rewriter.constant(&op.weights)?;
        let &[rows, columns, channels, filters] = weights.shape() else { return None };
        let wide = TensorType::new([rows, columns, channels * merged, filters], weights.dtype());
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
        let is_large = batch * height * (positions * run).max(reach * channels) > limits::ELEMENTS / SIDE;
        if is_large || (window.dilation[1] > 1 && window.size[1] > 1) {
            return Err(format!("its channels are no multiple of {SIDE}, and it is dilated or very large"));
        }
        let padded = |this: &mut Self, tensor: &str, shape: &[usize], at: Vec<Affine>| {
            let (dtype, outside) = (this.ty(tensor).dtype, Some(Scalar::Float(0.0)));
            this.mapped(command, shape, |body| body.push(dtype, Expr::Read { tensor: tensor.into(), at, outside }))
        };
        let mut at = Affine::identity(4);
        at[2].offset = -(window.pad_before[1] as i64);
        let lines = padded(self, &op.input, &[batch, height, reach, channels], at);
        let lines = self.view(command, &lines, &[batch * height, reach * channels]);
        let along = Affine { terms: vec![(1, (window.stride[1] * channels) as i64), (2, 1)], offset: 0 };
        let input = self.mapped(command, &[batch * height, positions, run], |body| {
            body.read(image.dtype, lines, vec![Affine::of_loop(0), along])
        });
        let input = self.view(command, &input, &[batch, height, positions, run]);

        let weights = self.view(command, &op.weights, &[window.size[0], 1, window.size[1] * channels, filters]);
        let weights = padded(self, &weights, &[window.size[0], 1, run, filters], Affine::identity(4));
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
