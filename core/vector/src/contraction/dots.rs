//! Integer layers with so few filters that lanes across them would idle. Here the lanes run along each sum instead, which
//! only integers allow: their order does not matter.

use super::epilogue::Epilogue;
use super::pixels::{Cover, Region, Tile, Tiles};
use super::source::Source;
use super::workload::Workload;
use crate::isa::{Lmul, Type, Vector, VectorCode};
use merlin_buffer::DType;
use merlin_buffer::op::Stage;
use merlin_codegen::LayerBuilder;
use merlin_codegen::ir::{Builder, Index};

const MOST_FILTERS: usize = 6;
/// The registers for sums, beside those for operands.
const SUM_REGISTERS: usize = 24;

pub(super) struct Dots {
    /// The partial sums of one pixel and filter.
    sums: Type,
    cover: Cover,
    pub cycles: f64,
}

impl Dots {
    pub fn cheapest(workload: &Workload) -> Option<Self> {
        let op = &workload.op;
        let is_one_run = op.groups == 1 && (op.window.size[1] == 1 || op.window.dilation[1] == 1);
        if workload.factors != DType::I16 || workload.depthwise || op.filters > MOST_FILTERS || !is_one_run {
            return None;
        }
        let regions = Region::all(op);
        let choices = [Lmul::M4, Lmul::M2].map(|lmul| {
            let sums = Type::new(DType::I32, lmul);
            let height = (SUM_REGISTERS / sums.registers() / op.filters).min(4).min(op.positions[1]);
            let cover = Cover::with_grid(op, &regions, height).unwrap_or_else(|| Cover::listed(&regions, height));
            let (rows, filters, group) = (height as f64, op.filters as f64, sums.registers() as f64);
            let strips =
                op.window.size[0] * (op.window.size[1] * op.channels).div_ceil(sums.lanes(workload.vectors.vlen));
            let strip = rows * (filters * group + 0.75 * group) + filters * (group - 1.0) + 8.0;
            let tile = strips as f64 * strip + rows * (filters * (4.0 * group + 8.0) + 16.0) + 40.0;
            let tiles = (op.batch * op.positions[0] * op.positions[1]) as f64 / rows;
            let pace = workload.vectors.core.pace() as f64;
            Self {
                sums,
                cover,
                cycles: pace * (tiles * tile + (2 * op.weight_sets() * op.depth() * op.filters) as f64),
            }
        });
        choices.into_iter().min_by(|a, b| a.cycles.total_cmp(&b.cycles))
    }

    pub fn emit<'a>(
        &self,
        layer: &mut LayerBuilder<'_, 'a>,
        workload: &Workload<'a>,
        stages: &'a [Stage],
        result: Source,
    ) {
        let op = &workload.op;
        let (start, stages) = workload.start_of_sums(layer, stages);
        let pitch = [op.channels * workload.input.size(), op.filters * result.dtype.size()];
        let (epilogue, tiles) = (Epilogue::new(layer, stages, result), Tiles::new(layer, op, &self.cover, pitch));
        let input = Source { zero_point: workload.input_zero_point, ..Source::operand(layer, op.input) };
        let weights = Source::operand(layer, op.weights);
        let columns = Source::scratch(layer, "columns", op.depth() * op.filters, DType::I16);
        let totals = Source::scratch(layer, "totals", self.cover.height * op.filters, DType::I32);
        let (ty, images) = (self.sums.of(DType::I16), op.batch / op.weight_sets());
        layer.code.repeat_rolled("set", op.weight_sets(), |code, set| {
            for filter in 0..op.filters {
                let from = Source {
                    zero_point: op.zero_points.of_channel(filter),
                    stride: op.filters,
                    ..weights.from(&set * (op.depth() * op.filters))
                };
                code.strips(op.depth(), ty.lanes(workload.vectors.vlen), |code, k, vl| {
                    let v = &mut code.lanes(vl);
                    let factors = from.from(&k * op.filters + filter).read(v, ty);
                    v.store(columns.from(k + filter * op.depth()).address, factors);
                });
            }
            code.repeat_rolled("image", images, |code, image| {
                tiles.for_each(code, &(&set * images + image), &|code, tile| {
                    for (number, sum) in
                        self.partial_sums(code, workload, tile, &input, &columns).into_iter().enumerate()
                    {
                        let total = code.lanes(self.sums.lanes(workload.vectors.vlen)).reduce_sum(sum, 0);
                        code.lanes(1).store(totals.from(number).address, total);
                    }
                    let (v, ty) =
                        (&mut code.lanes(op.filters), Type::fitting(DType::I32, op.filters, workload.vectors.vlen));
                    let mut rows: Vec<_> =
                        (0..tile.inputs.len()).map(|row| totals.from(row * op.filters).load(v, ty)).collect();
                    if let Some(start) = &start {
                        let start = start.read(v, ty);
                        rows.iter_mut().for_each(|row| *row = v.add(*row, start));
                    }
                    epilogue.emit(v, rows, &0.into(), &tile.results);
                });
            });
        });
    }

    /// For each pixel of the tile, those of each filter.
    fn partial_sums(
        &self,
        code: &mut Builder,
        workload: &Workload,
        tile: &Tile,
        input: &Source,
        columns: &Source,
    ) -> Vec<Vector> {
        let (op, ty, lanes) = (&workload.op, self.sums.of(DType::I16), self.sums.lanes(workload.vectors.vlen));
        let zeros = code.lanes(lanes).splat(self.sums, 0);
        let sums: Vec<_> = (0..tile.inputs.len() * op.filters).map(|_| code.mutable(zeros)).collect();
        code.repeat_rolled("tap", &tile.taps[0], |code, down| {
            let first = (&tile.first_tap + &down * op.window.size[1]) * op.channels;
            let row = down * (op.window.dilation[0] * op.image[1] * op.channels);
            let count = code.bind("run", &tile.taps[1] * op.channels);
            code.repeat_rolled("strip", count.div_ceil(lanes), |code, strip| {
                let k: Index = strip * lanes;
                let v = &mut code.lanes((&count - &k).min(lanes));
                let stored: Vec<_> =
                    tile.inputs.iter().map(|offset| input.from(&row + &k).plus(offset).load(v, ty)).collect();
                let inputs: Vec<_> = stored.into_iter().map(|it| input.converted(v, it, DType::I16)).collect();
                for filter in 0..op.filters {
                    let weights = columns.from(&first + &k + filter * op.depth()).load(v, ty);
                    for (&sum, &input) in sums[filter..].iter().step_by(op.filters).zip(&inputs) {
                        let next = v.keeping(sum).widening_mul_add(sum, input, weights);
                        v.code.set(sum, next);
                    }
                }
            });
        });
        sums
    }
}
