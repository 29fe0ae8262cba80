//! Everything that the cores compute: maps, reductions, pools, convolutions and products that are not block-scaled.

mod evaluate;
mod scalar;
mod spread;
mod tiling;
mod work;

use crate::residence::{Residence, shared};
use crate::transfer::{self, Window, sides, tile_start};
use crate::{EVERYONE, MOVERS};
use evaluate::{Evaluator, Source};
use merlin_buffer::generic::{Affine, NodeId};
use merlin_codegen::ir::{Address, Base, Builder, Index, Team, Value};
use merlin_codegen::{LayerBuilder, LayerError};
use spread::Spread;
use tiling::Tiling;
use work::{Access, Operand, Work};

/// A table is not worth bringing to shared memory for fewer reads than one in so many of its bytes.
const BYTES_A_READ: usize = 32;
/// A step of a reduction with fewer nodes, over all of a thread's results, is repeated within the loop's turn.
const SHORT_STEP: usize = 24;

/// Why only the warps that may load from global memory compute a layer.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Slowness {
    #[error("Muon has no f64, logarithm, sine or 64-bit division, so lanes take turns at them in software")]
    LanesApart,
    #[error("it looks up elements in global memory, which only four warps may do")]
    GlobalLookups,
}

struct Nest<'n> {
    work: &'n Work<'n>,
    tiling: Tiling<'n>,
    /// For each access: its tensor, and its tile if it has one.
    places: Vec<(Address, Option<Address>)>,
    result: (Address, Option<Address>),
    /// Where accumulators wait between slices of the reduction.
    partial: Address,
    team: Team,
}

pub fn compile<'a>(
    layer: &mut LayerBuilder<'_, 'a>,
    residence: &Residence<'a>,
) -> Result<Option<Slowness>, LayerError> {
    let (work, capacity) = (Work::of(layer.program(), layer.command), residence.workspace(layer.command));
    let reach = |at: &Affine| <[i64; 2]>::from(at.bounds(&work.extents));
    if work.accesses.iter().flat_map(|access| access.at.iter().flatten()).flat_map(reach).any(|it| it.abs() > 1 << 30) {
        return Err(
            layer.refusal("it reads over 2^30 elements outside a tensor, which 32 bits cannot address; pad it less")
        );
    }
    let tensors = Vec::from_iter(work.accesses.iter().map(|access| match &access.tensor {
        Operand::Named(name) => residence.operand(layer, name),
        Operand::Table(values) => layer.constant("table", values.bytes().clone()),
    }));
    let result = residence.result(layer);

    let (mut table_room, reads) = (capacity / 2, work.extents.iter().product::<usize>());
    let is_staged =
        Vec::from_iter(work.accesses.iter().zip(&tensors).map(|(access, tensor)| match access.at.contains(&None) {
            _ if tensor.base == Base::Shared => access.outside.is_some(),
            false => true,
            true => {
                let bytes = Tiling::least(&work).bytes(access);
                let left = table_room.checked_sub(bytes).filter(|_| bytes / BYTES_A_READ <= reads);
                left.inspect(|&left| table_room = left).is_some()
            }
        }));
    let staged = Vec::from_iter(work.accesses.iter().zip(&is_staged).filter(|it| *it.1).map(|it| it.0));
    let tiling = Tiling::within(&work, &staged, result.base != Base::Shared, capacity);
    let tiling =
        tiling.ok_or_else(|| layer.refusal("it reads too many tensors at once for shared memory; split it"))?;

    let mut used = 0;
    let mut room = |bytes: usize| {
        used += bytes;
        shared(used - bytes)
    };
    let tiles =
        work.accesses.iter().zip(is_staged).map(|(access, is_staged)| is_staged.then(|| room(tiling.bytes(access))));
    let places = Vec::from_iter(tensors.into_iter().zip(tiles));
    let result_tile = (result.base != Base::Shared).then(|| room(tiling.result_bytes()));

    let parts_lanes =
        work.blocks().iter().any(|block| (0..block.code.nodes.len()).any(|node| block.parts_lanes(NodeId(node))));
    let reads_global = places.iter().any(|(tensor, tile)| tensor.base != Base::Shared && tile.is_none());
    let slowness = parts_lanes.then_some(Slowness::LanesApart).or(reads_global.then_some(Slowness::GlobalLookups));
    let most_results = (capacity - used).checked_div(tiling.partial_bytes(1)).unwrap_or(usize::MAX);
    let nest = Nest {
        work: &work,
        tiling,
        places,
        result: (result, result_tile),
        partial: shared(used),
        team: if slowness.is_some() { MOVERS } else { EVERYONE },
    };
    let spread = nest.spread(if parts_lanes { 0 } else { most_results });
    nest.tiles(&mut layer.code, &spread, Vec::new());
    if nest.result.1.is_some() {
        transfer::publish(&mut layer.code);
    }
    Ok(slowness)
}

impl Nest<'_> {
    fn spread(&self, most_results: usize) -> Spread {
        let origin = vec![Index::from(0); self.work.extents.len()];
        let (sources, result) = (self.sources(&origin), self.destination(&origin));
        let steps =
            Vec::from_iter(sources.iter().map(|it| if it.address.base == Base::Shared { &it.steps[..] } else { &[] }));
        Spread::choose(self.work, &self.tiling.tile, &steps, &result.steps, self.team, most_results)
    }

    /// Within the loops over tiles that have these `numbers`. An operand's tile is loaded as far out as it can be.
    fn tiles(&self, code: &mut Builder, spread: &Spread, numbers: Vec<Index>) {
        let (work, tile, depth) = (self.work, &self.tiling.tile, numbers.len());
        let start = |axis: usize| {
            numbers.get(axis).map_or(0.into(), |number| tile_start(number, tile[axis], work.extents[axis]))
        };
        let origin = Vec::from_iter((0..tile.len()).map(start));
        for (access, (tensor, staged)) in work.accesses.iter().zip(&self.places) {
            if let Some(staged) = staged.as_ref().filter(|_| self.tiling.depth(access) == depth) {
                let window = Window {
                    tensor,
                    ty: &access.ty,
                    origin: self.corner(access, &origin),
                    sides: self.tiling.sides(access),
                };
                window.load(code, staged, access.outside.map_or(0, |value| scalar::bits(value, access.ty.dtype)));
            }
        }
        if depth < tile.len() {
            code.repeat("tile", self.tiling.count(depth), |code, number| {
                self.tiles(code, spread, [&numbers[..], &[number]].concat())
            });
        } else {
            // A result's tile is not written again until it has been stored.
            if self.places.iter().any(|place| place.1.is_some()) || (self.result.1.is_some() && tile != &work.extents) {
                code.barrier();
            }
            code.parallel(self.team, spread.items(), |code, item| self.thread(code, spread, &item, &numbers, &origin));
            code.barrier();
        }
        if let Some(staged) = self.result.1.as_ref().filter(|_| depth == work.rank()) {
            let sides = sides(&tile[..depth], work.result.dtype.size(), 0);
            Window { tensor: &self.result.0, ty: &work.result, origin: origin[..depth].into(), sides }
                .store(code, staged);
        }
    }

    /// One thread's results, or one slice of their reductions.
    fn thread(&self, code: &mut Builder, spread: &Spread, item: &Index, numbers: &[Index], origin: &[Index]) {
        let (work, points, sources) = (self.work, spread.place(code, item), self.sources(origin));
        let evaluator = |block| Evaluator::new(work, block, &sources, origin);
        let slices = || (work.rank()..numbers.len()).map(|axis| (&numbers[axis], self.tiling.count(axis)));
        let is_first = slices().fold(Index::from(true), |all, (number, _)| all.and(number.equals(0)));
        let is_last = slices().fold(Index::from(true), |all, (number, count)| all.and(number.equals(count - 1)));

        let mut accumulators = Vec::new();
        evaluator(&work.start).each(code, &points, &[], |code, _, starts| {
            accumulators.push(Vec::from_iter(starts.into_iter().map(|it| code.variable(it))))
        });
        // Each thread has words of its own there, beside those of its neighbours.
        let mut waiting = self.partial.plus(item * 4);
        let waiting = Vec::from_iter(accumulators.iter().flatten().map(|&accumulator: &Value| {
            let words = accumulator.dtype.size().div_ceil(4);
            let address = waiting.plus(item * (4 * (words - 1)));
            waiting = waiting.plus(4 * words * spread.items());
            (accumulator, address)
        }));
        code.when(is_first.equals(0), |code| {
            for (accumulator, address) in &waiting {
                let value = scalar::load(code, accumulator.dtype, address.clone());
                code.assign(*accumulator, value);
            }
        });
        if !waiting.is_empty() {
            let mut hoisted = evaluator(&work.step);
            hoisted.hoist(code, &points);
            self.steps(code, numbers, points.len(), Vec::new(), &|code, step| {
                let points = Vec::from_iter(points.iter().map(|point| [point, step].concat()));
                hoisted.clone().each(code, &points, &accumulators, |code, point, next| {
                    accumulators[point].iter().zip(next).for_each(|(&it, next)| code.assign(it, next))
                });
            });
        }
        let result = self.destination(origin);
        code.branch(
            is_last,
            |code| {
                evaluator(&work.finish).each(code, &points, &accumulators, |code, point, values| {
                    scalar::store(code, result.at(&points[point]), values[0])
                })
            },
            |code| waiting.iter().for_each(|(accumulator, address)| scalar::store(code, address.clone(), *accumulator)),
        );
    }

    /// Visits the steps of one slice of the reduction in order. The last slice leaves out what the one before has done.
    fn steps(
        &self,
        code: &mut Builder,
        numbers: &[Index],
        points: usize,
        outer: Vec<Index>,
        visit: &dyn Fn(&mut Builder, &[Index]),
    ) {
        let (axis, extents) = (self.work.rank() + outer.len(), &self.work.extents);
        let Some(&length) = self.tiling.tile.get(axis) else { return visit(code, &outer) };
        let repeated = self.tiling.count(axis) * length - extents[axis];
        let inner: usize = self.tiling.tile[axis + 1..].iter().product();
        let most = if inner == 1 { (2 * SHORT_STEP / (points * self.work.step.code.nodes.len())).min(8) } else { 1 };
        let together = (1..=most).rfind(|&it| length.is_multiple_of(it) && repeated.is_multiple_of(it)).unwrap_or(1);
        let first = numbers[axis].equals(self.tiling.count(axis) - 1) * (repeated / together);
        code.repeat_from("step", first, length / together, |code, turn| {
            (0..together).for_each(|it| {
                self.steps(code, numbers, points, [&outer[..], &[&turn * together + it]].concat(), visit)
            });
        });
    }

    /// The least coordinates that a tile reads.
    fn corner(&self, access: &Access, origin: &[Index]) -> Vec<Index> {
        let least = |at: &Affine| {
            at.terms
                .iter()
                .fold(Index::from(at.bounds(&self.tiling.tile).0), |sum, &(axis, step)| sum + &origin[axis] * step)
        };
        access.at.iter().map(|at| at.as_ref().map_or(0.into(), least)).collect()
    }

    fn sources(&self, origin: &[Index]) -> Vec<Source> {
        let source = |(access, (tensor, staged)): (&Access, &(Address, Option<Address>))| {
            let sides = if staged.is_some() {
                self.tiling.sides(access)
            } else {
                sides(&access.ty.shape, access.ty.dtype.size(), 0)
            };
            let mut source = Source {
                address: staged.as_ref().unwrap_or(tensor).clone(),
                steps: vec![0; origin.len()],
                computed: Vec::new(),
            };
            for ((at, side), corner) in access.at.iter().zip(sides).zip(self.corner(access, origin)) {
                let Some(at) = at else {
                    source.computed.push((side.pitch, side.extent));
                    continue;
                };
                at.terms.iter().for_each(|&(axis, step)| source.steps[axis] += step * side.pitch as i64);
                let corner = if staged.is_some() { 0.into() } else { corner };
                source.address =
                    source.address.plus((corner + (at.offset - at.bounds(&self.tiling.tile).0)) * side.pitch);
            }
            source
        };
        self.work.accesses.iter().zip(&self.places).map(source).collect()
    }

    fn destination(&self, origin: &[Index]) -> Source {
        let ((tensor, staged), result) = (&self.result, &self.work.result);
        let shape = if staged.is_some() { &self.tiling.tile[..self.work.rank()] } else { &result.shape };
        let steps = sides(shape, result.dtype.size(), 0).iter().map(|side| side.pitch as i64).collect();
        let whole = Source { address: tensor.clone(), steps, computed: Vec::new() };
        Source { address: staged.clone().unwrap_or_else(|| whole.at(origin)), ..whole }
    }
}
