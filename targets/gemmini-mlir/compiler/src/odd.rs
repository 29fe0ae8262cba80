//! What the CPU does for the few filters that their layer's correction does not suit.
//!
//! Among dithered filters an odd one has a bracket, whose upper store is kept. Otherwise its whole sums are.

use crate::emit::Odd;
use crate::isa::Activation;
use crate::layer::{floats, words};
use crate::mend::Mender;
use crate::method::Method;
use crate::problem::Correction;
use crate::rounding::Factor;
use crate::schedule::Schedule;
use merlin_buffer::DType::{F32, I8, I32, I64};
use merlin_buffer::generic::Binary;
use merlin_codegen::ir::{Address, Arithmetic, Builder, Compute, Index, Value};
use merlin_codegen::{LayerBuilder, host};

/// Sums that are scaled side by side, to hide the latency of the floats.
const LANES: usize = 4;

/// Roughly the cycles for each of an odd filter's values.
pub fn cost(method: &Method) -> u64 {
    match (method.correction, method.is_turned) {
        (Correction::Dither { .. }, _) => 3,
        (_, true) => 15,
        // Each sum and each result is in a cache line of its own.
        (_, false) => 40,
    }
}

pub struct OddFilters<'m> {
    pub memory: Odd,
    method: &'m Method,
    /// The `raises` or the factor of each.
    constants: Address,
    /// Each filter has a `run` of values in each of so many tiles.
    tiles: usize,
    run: usize,
}

impl<'m> OddFilters<'m> {
    pub fn of(layer: &mut LayerBuilder, method: &'m Method, schedule: &Schedule) -> Option<Self> {
        let (problem, count) = (&schedule.problem, Some(method.odd.len()).filter(|&count| count > 0)?);
        let (tiles, run) = match problem.is_turned {
            true => (schedule.pixel_tiles(), schedule.turned_run()),
            false => (1, problem.images * problem.axes[0].outputs * problem.axes[1].outputs),
        };
        let (constants, bytes) = match problem.correction {
            Correction::Dither { .. } => (layer.constant("raises", method.raises.clone()), 1),
            _ => (factors(layer, method), I32.size() * if problem.is_turned { 1 } else { schedule.dim }),
        };
        let before = |filter: usize| method.odd.partition_point(|odd| odd.0 < filter);
        let tile_filters = schedule.tiling.filter_blocks * schedule.dim;
        let memory = Odd {
            count,
            filters: words(layer, "odd", method.odd.iter().map(|odd| odd.0 as i32)),
            before: words(layer, "before", (0..=problem.instances * problem.filters).map(|it| before(it) as i32)),
            most: method.odd.iter().map(|odd| before(odd.0 + tile_filters) - before(odd.0)).max().unwrap_or(0),
            kept: layer.scratch("kept", tiles * count * run * bytes),
        };
        Some(Self { memory, method, constants, tiles, run })
    }

    /// Corrects what the stores of a band left in `stored`. The accelerator must be idle.
    pub fn finish(&self, code: &mut Builder, band: &Schedule, stored: &Address) {
        let (Self { memory: odd, run, .. }, problem) = (self, &band.problem);
        let filters = problem.instances * problem.filters;
        code.repeat_rolled("run", self.tiles * odd.count, |code, kept| {
            let [tile, number] = code.unflatten(&kept, [("tile", self.tiles), ("odd", odd.count)]);
            let filter = code.define(I32, Compute::Load(odd.filters.plus(&number * I32.size())));
            let filter = code.index_of(filter);
            let filter = code.bind_within("filter", filter, filters);
            let (kept, turned) = (kept * *run, stored.plus((tile * filters + &filter) * *run));
            if let Correction::Dither { .. } = problem.correction {
                return Mender::of_run([turned, odd.kept.plus(kept)], *run, self.constants.plus(number * 32))
                    .emit(code);
            }
            let is_float = matches!(self.method.odd[0].1, Factor::Float(_));
            let scale = is_float.then(|| code.define(F32, Compute::Load(self.constants.plus(&number * F32.size()))));
            let column = code.bind("column", &filter % problem.filters % band.dim);
            let places = |value: Index| match problem.is_turned {
                true => (odd.kept.plus((&kept + &value) * I32.size()), turned.plus(value)),
                false => (
                    odd.kept.plus(((&kept + &value) * band.dim + &column) * I32.size()),
                    stored.plus(value * filters + &filter),
                ),
            };
            for (first, groups, lanes) in [(0, run / LANES, LANES), (run - run % LANES, run % LANES, 1)] {
                code.repeat_rolled("value", groups, |code, group| {
                    let (sums, results): (Vec<_>, Vec<_>) =
                        (0..lanes).map(|lane| places(&group * lanes + (first + lane))).unzip();
                    let levels = self.levels(code, sums, scale, &number);
                    results.into_iter().zip(levels).for_each(|(result, level)| code.store(result, level));
                });
            }
        });
    }

    /// Without a scale, the odd filter of this number has a multiplier.
    fn levels(&self, code: &mut Builder, sums: Vec<Address>, scale: Option<Value>, number: &Index) -> Vec<Value> {
        let store = &self.method.store;
        let least = i64::from(if store.readout.activation() == Activation::Relu { 0 } else { i8::MIN });
        let mut lanes: Vec<_> = sums.into_iter().map(|sum| code.define(I32, Compute::Load(sum))).collect();
        let mut each =
            |step: &dyn Fn(&mut Builder, Value) -> Value| lanes.iter_mut().for_each(|lane| *lane = step(code, *lane));
        if let Some(scale) = scale {
            each(&|code, sum| code.cast(F32, sum));
            each(&|code, sum| code.arithmetic(Arithmetic::Mul, sum, scale));
            each(&|code, scaled| code.nearest_i32(scaled));
        } else {
            each(&|code, sum| host::rescaled(code, sum, &self.constants, number));
        }
        // The lower limit often binds, and a comparison with zero needs no branch.
        let above = i64::from(store.offset) - least;
        for (op, constant) in [(Binary::Add, above), (Binary::Max, 0), (Binary::Min, 127 - least), (Binary::Add, least)]
        {
            each(&|code, level| {
                let constant = code.integer(I64, constant);
                code.binary(op, I64, level, constant)
            });
        }
        each(&|code, level| code.cast(I8, level));
        lanes
    }
}

fn factors(layer: &mut LayerBuilder, method: &Method) -> Address {
    let factors = method.odd.iter().map(|odd| odd.1);
    let Factor::Fixed { rounds_twice, .. } = method.odd[0].1 else { return floats(layer, factors.map(Factor::scale)) };
    let multiplier = |factor| if let Factor::Fixed { multiplier, .. } = factor { Some(multiplier) } else { None };
    host::multipliers(layer, factors.filter_map(multiplier), rounds_twice)
}
