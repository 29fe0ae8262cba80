//! Any contraction, as tiles of sums that stay in registers.
//!
//! A tile is a few pixels (the rows of a product) by one *panel*: the filters that fill a register group. Each
//! lane owns one sum and adds its products in the reference's order, so floats keep their bits.

use super::epilogue::Epilogue;
use super::pixels::Tiles;
use super::source::Source;
use super::tile::Microkernel;
use super::tiling::Tiling;
use super::weights::Weights;
use super::workload::Workload;
use merlin_buffer::op::Stage;
use merlin_codegen::LayerBuilder;
use merlin_codegen::ir::Builder;

pub(super) struct Product<'p> {
    weights: Weights<'p>,
    tiles: Tiles<'p>,
    microkernel: Microkernel<'p>,
}

impl<'p> Product<'p> {
    pub fn new<'a: 'p>(
        layer: &mut LayerBuilder<'_, 'a>,
        workload: &'p Workload<'a>,
        tiling: &'p Tiling,
        input: Source,
        stages: &'a [Stage],
        result: Source,
    ) -> Self {
        let pitch = [workload.pixel_channels * input.dtype.size(), workload.op.all_filters() * result.dtype.size()];
        let (start, stages) = workload.start_of_sums(layer, stages);
        let epilogue = Epilogue::new(layer, stages, result);
        let (weights, tiles) =
            (Weights::new(layer, workload, tiling), Tiles::new(layer, &workload.op, &tiling.cover, pitch));
        Self { weights, tiles, microkernel: Microkernel { workload, tiling, input, start, epilogue } }
    }

    pub fn emit(&self, code: &mut Builder) {
        let (Self { weights, tiles, microkernel }, op) = (self, &self.microkernel.workload.op);
        let images = op.batch / op.weight_sets();
        code.repeat_rolled("set", op.weight_sets(), |code, set| {
            weights.for_each_block(code, &set, |code, block| {
                code.repeat_rolled("image", images, |code, image| {
                    tiles.for_each(code, &(&set * images + image), &|code: &mut Builder, tile| {
                        block.for_each_panel(code, |code, panel| microkernel.emit(code, tile, &panel));
                    });
                });
            });
        });
    }
}
