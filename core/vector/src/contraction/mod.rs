//! Matrix products and convolutions, as tiles of sums that stay in registers.
//!
//! A tile is a few pixels (the rows of a product) by one *panel*: the filters that fill a register group. Each
//! lane owns one sum and adds its products in the reference's order, so floats keep their bits.

mod epilogue;
mod halves;
mod pixels;
mod pool;
mod rescale;
mod source;
mod tile;
mod tiling;
mod weights;
mod workload;

use epilogue::Epilogue;
use merlin_codegen::ir::{Builder, Index};
use merlin_codegen::{Claim, Contraction, Decline, LayerBuilder, Offer};
use pixels::Tiles;
use pool::Pools;
use source::Source;
use tile::Microkernel;
use tiling::Tiling;
use weights::Weights;
use workload::Workload;

pub(crate) fn claim<'a>(offer: Offer<'_, 'a>, op: Contraction<'a>, vlen: usize) -> Result<Claim<'a>, Decline> {
    let workload = Workload::new(offer, &op, vlen)?;
    let tiling = Tiling::cheapest(&workload);
    Ok(Claim::new(move |layer| emit(layer, &op, &workload, &tiling)))
}

fn emit<'a>(layer: &mut LayerBuilder<'_, 'a>, op: &Contraction<'a>, workload: &Workload<'a>, tiling: &Tiling) {
    let (stages, pools) = pool::split_at_pool(op.epilogue);
    let pools = Pools::new(layer, workload, op.sums_shape(), pools);
    let (start, stages) = workload.start_of_sums(layer, stages);
    let epilogue = Epilogue::new(layer, stages, pools.input());
    let input = prepared_input(layer, workload);
    let weights = Weights::new(layer, workload, tiling);
    let pitch = [workload.pixel_channels * input.dtype.size(), op.all_filters() * epilogue.result.dtype.size()];
    let tiles = Tiles::new(layer, &workload.op, &tiling.cover, pitch);
    let microkernel = Microkernel { workload, tiling, input, start, epilogue };

    let images = workload.op.batch / workload.op.weight_sets();
    layer.code.repeat_rolled("set", workload.op.weight_sets(), |code, set| {
        weights.for_each_block(code, &set, |code, block| {
            code.repeat_rolled("image", images, |code, image| {
                tiles.for_each(code, &(&set * images + image), &|code: &mut Builder, tile| {
                    block.for_each_panel(code, |code, panel| microkernel.emit(code, tile, &panel));
                });
            });
        });
    });
    pools.emit(&mut layer.code);
}

/// The input as the microkernel reads it, after a pass over it where the workload asks for one.
fn prepared_input<'a>(layer: &mut LayerBuilder<'_, 'a>, workload: &Workload<'a>) -> Source {
    let op = &workload.op;
    let input = Source { zero_point: workload.input_zero_point, ..Source::operand(layer, op.input) };
    if !workload.converts_input_first {
        return input;
    }
    let (count, copies) = (layer.program().type_of(op.input).elements(), workload.copies);
    let converted = Source::scratch(layer, "converted", count * copies, workload.factors);
    input.convert_into(&mut layer.code, &converted, Index::from(count), copies, workload.vlen);
    converted
}
