//! Cuts a nest into tiles whose operands fit shared memory.

use super::work::{Access, Work};
use crate::EVERYONE;
use crate::transfer::{Side, sides};
use merlin_buffer::generic::Affine;
use merlin_radiance_hardware::LINE_BYTES;

/// Cycles for a tile's barriers and its first misses.
const TILE_OVERHEAD: f64 = 600.0;
/// The bytes a cycle that the cores stream.
const BANDWIDTH: f64 = 2.0;
/// A warp's cycles for one step of one result.
const STEP_CYCLES: f64 = 12.0;

pub struct Tiling<'w> {
    work: &'w Work<'w>,
    /// For each loop.
    pub tile: Vec<usize>,
}

impl<'w> Tiling<'w> {
    pub fn least(work: &'w Work<'w>) -> Self {
        Self { work, tile: vec![1; work.extents.len()] }
    }

    /// `None` if even one element's operands do not fit.
    pub fn within(work: &'w Work<'w>, staged: &[&Access], stages_result: bool, capacity: usize) -> Option<Self> {
        let bytes = |it: &Self| {
            let result = if stages_result { it.result_bytes() } else { 0 };
            staged
                .iter()
                .map(|access| it.bytes(access))
                .sum::<usize>()
                .saturating_add(result)
                .saturating_add(it.partial_bytes(it.results()))
        };
        let mut best = Self { work, tile: work.extents.clone() };
        while bytes(&best) > capacity {
            // Sums keep their order, so only the outermost loop of the reduction that still has several steps is cut.
            let cut = (work.rank()..work.extents.len()).find(|&axis| best.tile[axis] > 1);
            let halved = (0..work.rank()).filter(|&axis| best.tile[axis] > 1).chain(cut).map(|axis| best.halved(axis));
            let price = |it: &Self| {
                it.cycles(staged)
                    * (bytes(it) as f64).max(capacity as f64).sqrt()
                    * if bytes(it) < bytes(&best) { 1.0 } else { 4.0 }
            };
            best = halved.min_by(|a, b| price(a).total_cmp(&price(b)))?;
        }
        Some(best)
    }

    pub fn count(&self, axis: usize) -> usize {
        self.work.extents[axis].div_ceil(self.tile[axis])
    }

    pub fn cuts_reduction(&self) -> bool {
        (self.work.rank()..self.tile.len()).any(|axis| self.count(axis) > 1)
    }

    /// In one tile.
    pub fn results(&self) -> usize {
        self.tile[..self.work.rank()].iter().product()
    }

    pub fn result_bytes(&self) -> usize {
        (self.results() * self.work.result.dtype.size()).next_multiple_of(LINE_BYTES)
    }

    /// For the accumulators of so many results, between slices of the reduction.
    pub fn partial_bytes(&self, results: usize) -> usize {
        let words: usize = self.work.accumulators().map(|dtype| dtype.size().div_ceil(4)).sum();
        if self.cuts_reduction() { 4 * words * results } else { 0 }
    }

    /// How many of the loops over tiles, from the outermost, must have begun before an operand's tile is known.
    pub fn depth(&self, access: &Access) -> usize {
        (0..self.tile.len())
            .rfind(|&axis| access.loops() >> axis & 1 == 1 && self.count(axis) > 1)
            .map_or(0, |axis| axis + 1)
    }

    /// Of the box that holds all that one tile reads.
    pub fn sides(&self, access: &Access) -> Vec<Side> {
        let extent = |(at, &whole): (&Option<Affine>, _)| {
            at.as_ref().map(|at| at.bounds(&self.tile)).map_or(whole, |(low, high)| (high - low + 1) as usize)
        };
        let (extents, size) =
            (Vec::from_iter(access.at.iter().zip(&access.ty.shape).map(extent)), access.ty.dtype.size());
        // Lanes that read down a column would all wait for one column of the bank, but for a gap after each row.
        let along = (0..self.work.rank()).rfind(|&axis| self.tile[axis] > 1);
        let reads_down =
            access.at.iter().rev().skip(1).flatten().any(|at| at.terms.iter().any(|term| Some(term.0) == along));
        sides(&extents, size, if reads_down && extents[extents.len() - 1] * size % 16 == 0 { 4 } else { 0 })
    }

    pub fn bytes(&self, access: &Access) -> usize {
        let bytes =
            self.sides(access).first().map_or(access.ty.dtype.size(), |side| side.extent.saturating_mul(side.pitch));
        bytes.min(1 << 40).next_multiple_of(LINE_BYTES)
    }

    /// Long tiles stay multiples of 16, so that their rows start on words and fill warps.
    fn halved(&self, axis: usize) -> Self {
        let (mut tile, even) = (self.tile.clone(), self.work.extents[axis].div_ceil(2 * self.count(axis)));
        let rounded = even.next_multiple_of(if even > 32 {
            16
        } else if even > 8 {
            4
        } else {
            1
        });
        tile[axis] = rounded.min(tile[axis] - 1);
        Self { work: self.work, tile }
    }

    /// An estimate, which serves only to compare tilings.
    fn cycles(&self, staged: &[&Access]) -> f64 {
        let tiles = |depth: usize| (0..depth).map(|axis| self.count(axis) as f64).product::<f64>();
        let (rank, result) = (self.work.rank(), &self.work.result);
        let loads = staged.iter().map(|access| {
            let extents = Vec::from_iter(self.sides(access).iter().map(|side| side.extent));
            tiles(self.depth(access)) * traffic(&extents, &access.ty.shape, access.ty.dtype.size())
        });
        let stores = tiles(rank) * traffic(&self.tile[..rank], &result.shape, result.dtype.size());
        let steps = self.results().div_ceil(EVERYONE.warps * EVERYONE.lanes) as f64
            * self.tile[rank..].iter().map(|&it| it as f64).product::<f64>();
        (loads.sum::<f64>() + stores) / BANDWIDTH + tiles(self.tile.len()) * (TILE_OVERHEAD + steps * STEP_CYCLES)
    }
}

/// The bytes of the lines that a box touches, on average.
fn traffic(extents: &[usize], shape: &[usize], size: usize) -> f64 {
    let partial = (0..shape.len()).rfind(|&axis| extents[axis] < shape[axis]).unwrap_or(0);
    let [rows, row] =
        [&extents[..partial], &extents[partial..]].map(|extents| extents.iter().map(|&it| it as f64).product::<f64>());
    rows * (row * size as f64 + LINE_BYTES as f64 / 2.0)
}
