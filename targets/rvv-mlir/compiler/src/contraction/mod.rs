//! Matrix products and convolutions, as tiles of sums that stay in registers.
//!
//! A tile is a few pixels (the rows of a product) by one *panel*: the filters that fill a register group. Each
//! lane owns one sum and adds its products in the reference's order, so floats keep their bits.

mod epilogue;
mod halves;
mod pixels;
mod plan;
mod pool;
mod problem;
mod source;
mod tile;
mod weights;

use epilogue::Epilogue;
use merlin_codegen::ir::{Builder, Index};
use merlin_codegen::{Contraction, LayerBuilder};
use pixels::Tiles;
use plan::Plan;
use pool::Pools;
use problem::Problem;
use source::Source;
use tile::Microkernel;
use weights::Weights;

/// Compiles the layer, or emits nothing and says why it is left to the scalar kernels.
pub(crate) fn compile<'a>(layer: &mut LayerBuilder<'_, 'a>, op: &Contraction<'a>, vlen: usize) -> Result<(), String> {
    let problem = Problem::new(layer, op, vlen)?;
    let plan = Plan::cheapest(&problem);
    let (stages, pools) = pool::split_at_pool(op.epilogue);
    let pools = Pools::new(layer, &problem, op.sums_shape(), pools);
    let (start, stages) = problem.start_of_sums(layer, stages);
    let epilogue = Epilogue::new(layer, stages, pools.input());
    let input = prepared_input(layer, &problem);
    let weights = Weights::new(layer, &problem, &plan);
    let pitch = [problem.pixel_channels * input.dtype.size(), op.all_filters() * epilogue.result.dtype.size()];
    let tiles = Tiles::new(layer, &problem.op, &plan.cover, pitch);
    let microkernel = Microkernel { problem: &problem, plan: &plan, input, start, epilogue };

    let images = problem.op.batch / problem.weight_sets();
    layer.code.repeat_rolled("set", problem.weight_sets(), |code, set| {
        weights.for_each_block(code, &set, |code, block| {
            code.repeat_rolled("image", images, |code, image| {
                tiles.for_each(code, &(&set * images + image), &|code: &mut Builder, tile| {
                    block.for_each_panel(code, |code, panel| microkernel.emit(code, tile, &panel));
                });
            });
        });
    });
    pools.emit(&mut layer.code);
    Ok(())
}

/// The input as the microkernel reads it, after a pass over it where the problem asks for one.
fn prepared_input<'a>(layer: &mut LayerBuilder<'_, 'a>, problem: &Problem<'a>) -> Source {
    let op = &problem.op;
    let input = Source { zero_point: problem.input_zero_point, ..Source::operand(layer, op.input) };
    if !problem.converts_input_first {
        return input;
    }
    let (count, copies) = (layer.program().type_of(op.input).elements(), problem.copies);
    let converted = Source::scratch(layer, "converted", count * copies, problem.factors);
    input.convert_into(&mut layer.code, &converted, Index::from(count), copies, problem.vlen);
    converted
}
