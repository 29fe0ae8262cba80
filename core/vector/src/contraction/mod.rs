//! Matrix products and convolutions, each by the method that should be quickest.

mod dots;
mod epilogue;
mod halves;
mod matrix;
mod padding;
mod pixels;
mod pool;
mod product;
mod rescale;
mod source;
mod tile;
mod tiling;
mod weights;
mod winograd;
mod workload;

use crate::Vectors;
use dots::Dots;
use merlin_codegen::ir::Index;
use merlin_codegen::{Claim, Contraction, Decline, LayerBuilder, Offer};
use pool::Pools;
use product::Product;
use source::Source;
use tiling::Tiling;
use winograd::Winograd;
use workload::Workload;

pub(crate) fn claim<'a>(offer: Offer<'_, 'a>, op: Contraction<'a>, vectors: Vectors) -> Result<Claim<'a>, Decline> {
    let workload = Workload::new(offer, &op, vectors)?;
    let (workload, method, layout) = match workload.in_place(offer.program).filter(|_| offer.may_read_earlier()) {
        Some((workload, layout)) => {
            let method = Method::Tiles(Tiling::cheapest(&workload).0);
            (workload, method, Some(layout))
        }
        None => {
            let method = Method::cheapest(&workload);
            (workload, method, None)
        }
    };
    let weights = op.weights;
    let claim = Claim::new(move |layer| {
        let (stages, pools) = pool::split_at_pool(op.epilogue);
        let pools = Pools::new(layer, &workload, op.sums_shape(), pools);
        let (workload, result) = (&workload, pools.input());
        match &method {
            Method::Tiles(tiling) => {
                let input = prepared_input(layer, workload);
                Product::new(layer, workload, tiling, input, stages, result).emit(&mut layer.code);
            }
            Method::Dots(dots) => dots.emit(layer, workload, stages, result),
            Method::Winograd(winograd) => winograd.emit(layer, workload, stages, result),
            Method::Matrix(plan) => matrix::emit(layer, workload, plan, stages, result),
        }
        pools.emit(&mut layer.code);
    });
    Ok(layout.iter().fold(claim, |claim, layout| claim.reading(weights, layout)))
}

enum Method {
    Tiles(Tiling),
    Dots(Dots),
    Winograd(Winograd),
    Matrix(matrix::Plan),
}

impl Method {
    fn cheapest(workload: &Workload) -> Self {
        let (tiling, cycles) = Tiling::cheapest(workload);
        let others = [
            Dots::cheapest(workload).map(|dots| (dots.cycles, Self::Dots(dots))),
            Winograd::cheapest(workload).map(|winograd| (winograd.cycles, Self::Winograd(winograd))),
            matrix::Plan::cheapest(workload).map(|plan| (plan.cycles, Self::Matrix(plan))),
        ];
        let quicker = |best: (f64, Self), other: (f64, Self)| if other.0 < best.0 { other } else { best };
        others.into_iter().flatten().fold((cycles, Self::Tiles(tiling)), quicker).1
    }
}

/// The input as the microkernel reads it, after a pass over it where the workload asks for one.
fn prepared_input<'a>(layer: &mut LayerBuilder<'_, 'a>, workload: &Workload<'a>) -> Source {
    let op = &workload.op;
    let input = Source {
        zero_point: workload.input_zero_point,
        zvfh: workload.vectors.zvfh,
        ..Source::operand(layer, op.input)
    };
    if !workload.converts_input_first {
        return input;
    }
    let (count, copies) = (layer.program().type_of(op.input).elements(), workload.copies);
    let converted = Source::scratch(layer, "converted", count * copies, workload.factors);
    input.convert_into(&mut layer.code, &converted, Index::from(count), copies, workload.vectors.vlen);
    converted
}
