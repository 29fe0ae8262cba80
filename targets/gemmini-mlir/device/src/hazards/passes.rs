//! Preloads and computes: the rows that they occupy, and the doubts that they carry from operands to results.

use super::Hazards;
use super::doubt::{Doubt, columns};
use super::report::{Hazard, Kind, Site};
use crate::instruction::{Dataflow, ExecuteMode, LocalAddress, Tile};

/// The doubts about a matrix, each with its row. It is empty in a sound program.
type Doubtful = Vec<(usize, Doubt)>;

#[derive(Default)]
pub(super) struct Array {
    pub mode: ExecuteMode,
    pub a_stride: usize,
    pub result_stride: usize,
    /// The latest preload, until a compute uses it.
    pub preload: Option<Site>,
    last_compute: Option<Site>,
    pub stationary: Tile,
    pub result: Tile,
    /// The rows and columns of B beyond which it is zero.
    b_size: (usize, usize),
    a: Doubtful,
    b: Doubtful,
    sums: Doubtful,
}

impl Hazards {
    pub(super) fn preload(&mut self, site: Site, stationary: Tile, result: Tile) {
        let written = self.span(result, result.rows * self.array.result_stride.max(1));
        self.order.issue_execute([self.span(stationary, stationary.rows), 0..0], written.clone());
        self.check_against_pooling(site, &written, self.order.execute);
        if result.address.accumulates() && !written.is_empty() {
            self.add_by_array(site, &written);
        }
        (self.array.preload, self.array.stationary, self.array.result) = (Some(site), stationary, result);
    }

    pub(super) fn compute(&mut self, site: Site, a: Tile, streamed: Tile, uses_preload: bool) {
        let Array { mode, a_stride, .. } = self.array;
        let a_rows = if mode.transpose_a { a.cols } else { a.rows };
        self.order.issue_execute([self.span(a, a_rows * a_stride.max(1)), self.span(streamed, streamed.rows)], 0..0);
        let preload = self.array.preload.take();
        match (preload, self.array.last_compute.replace(site)) {
            (Some(_), _) => {}
            (None, Some(first)) => self.findings.add(Hazard { kind: Kind::NoPreload, first, second: site }),
            (None, None) => self.require(None, "preload", site),
        }

        let stationary = uses_preload.then_some((self.array.stationary, preload.unwrap_or(site)));
        let (b, d) = match mode.dataflow {
            Dataflow::WeightStationary => (stationary, Some((streamed, site))),
            Dataflow::OutputStationary => (Some((streamed, site)), stationary),
        };
        self.gather(|array| &mut array.a, (a, site), a_stride, mode.transpose_a);
        if let Some(b @ (tile, _)) = b {
            self.gather(|array| &mut array.b, b, 1, mode.transpose_b);
            self.array.b_size = size(tile);
        }
        if let Some(d) = d {
            self.gather(|array| &mut array.sums, d, 1, false);
        }
        self.array.multiply(size(a));
        self.deliver(site);
    }

    #[inline]
    fn gather(
        &mut self,
        matrix: impl Fn(&mut Array) -> &mut Doubtful,
        (tile, reader): (Tile, Site),
        stride: usize,
        is_transposed: bool,
    ) {
        matrix(&mut self.array).clear();
        let Some(first_row) = self.first_row(tile) else { return };
        let (rows, cols) = if is_transposed { (tile.cols, tile.rows) } else { (tile.rows, tile.cols) };
        if stride == 1 && self.doubts.are_sound(self.span(tile, rows), columns(0..cols)) {
            return;
        }
        let matrix = matrix(&mut self.array);
        for index in 0..rows {
            let Some(doubt) = self.doubts.read(first_row + index * stride, columns(0..cols), reader) else { continue };
            if is_transposed {
                let turned = Doubt { columns: 1 << index, ..doubt };
                (0..cols).filter(|col| doubt.columns >> col & 1 == 1).for_each(|col| merge(matrix, col, turned));
            } else {
                matrix.push((index, doubt));
            }
        }
    }

    fn deliver(&mut self, site: Site) {
        let Array { result, result_stride, .. } = self.array;
        let Some(first_row) = self.first_row(result) else { return };
        let accumulates = result.address.accumulates();
        let (span, written) = (self.span(result, result.rows * result_stride.max(1)), columns(0..result.cols));
        self.computed_by[span.clone()].fill(site.pc as u32);
        if !self.doubts.are_sound(span, written) {
            (0..result.rows)
                .for_each(|index| self.doubts.write(first_row + index * result_stride, written, accumulates, site));
        }
        for (index, doubt) in self.array.sums.iter().filter(|(index, _)| *index < result.rows) {
            self.doubts.add(first_row + index * result_stride, Doubt { columns: doubt.columns & written, ..*doubt });
        }
    }
}

impl Array {
    /// An element that meets only the zeros beyond the other operand's edge does no harm.
    fn multiply(&mut self, (rows, depth): (usize, usize)) {
        let depth = depth.min(self.b_size.0);
        for (row, doubt) in self.a.iter().filter(|(_, doubt)| doubt.columns & columns(0..depth) != 0) {
            merge(&mut self.sums, *row, Doubt { columns: columns(0..self.b_size.1), ..*doubt });
        }
        let weights = self.b.iter().filter(|(row, _)| *row < depth).map(|(_, doubt)| *doubt);
        if let Some(doubt) = weights.reduce(|all, doubt| Doubt { columns: all.columns | doubt.columns, ..all }) {
            (0..rows).for_each(|row| merge(&mut self.sums, row, doubt));
        }
    }
}

fn merge(matrix: &mut Doubtful, row: usize, doubt: Doubt) {
    match matrix.iter_mut().find(|(other, _)| *other == row) {
        Some((_, known)) => known.columns |= doubt.columns,
        None => matrix.push((row, doubt)),
    }
}

fn size(tile: Tile) -> (usize, usize) {
    if tile.address == LocalAddress::Nowhere { (0, 0) } else { (tile.rows, tile.cols) }
}
