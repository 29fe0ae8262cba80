//! Elements whose values the hardware does not guarantee. They are a hazard only once a store sends them out.

use super::report::{Hazard, Kind, Row, Site};
use std::ops::Range;

/// A set of columns, one to a bit.
pub(super) type Columns = u64;

pub(super) fn columns(range: Range<usize>) -> Columns {
    let below = |count: usize| if count >= Columns::BITS as usize { Columns::MAX } else { (1 << count) - 1 };
    below(range.end) & !below(range.start)
}

/// Some columns of one row, and the reason to doubt them.
#[derive(Clone, Copy)]
pub(super) struct Doubt {
    pub columns: Columns,
    pub cause: Hazard,
}

/// The doubts about every local row.
pub(super) struct Doubts {
    scratchpad_rows: usize,
    doubtful: Vec<Columns>,
    /// Doubtful columns that are not among these were never written.
    blamed: Vec<Option<Doubt>>,
}

impl Doubts {
    pub fn new(scratchpad_rows: usize, rows: usize) -> Self {
        Self { scratchpad_rows, doubtful: vec![Columns::MAX; rows], blamed: vec![None; rows] }
    }

    pub fn name(&self, row: usize) -> Row {
        match row.checked_sub(self.scratchpad_rows) {
            Some(index) => Row { memory: "accumulator", index },
            None => Row { memory: "scratchpad", index: row },
        }
    }

    #[inline]
    pub fn are_sound(&self, rows: Range<usize>, columns: Columns) -> bool {
        self.doubtful[rows].iter().fold(0, |all, row| all | row) & columns == 0
    }

    #[inline]
    pub fn read(&self, row: usize, columns: Columns, reader: Site) -> Option<Doubt> {
        let columns = self.doubtful.get(row)? & columns;
        if columns == 0 {
            return None;
        }
        let unwritten = Hazard { kind: Kind::NeverWritten(self.name(row)), first: reader, second: reader };
        let blamed = self.blamed[row].filter(|doubt| doubt.columns & columns != 0);
        Some(Doubt { columns, cause: blamed.map_or(unwritten, |doubt| doubt.cause) })
    }

    /// An accumulating write reads what was there.
    #[inline]
    pub fn write(&mut self, row: usize, columns: Columns, accumulates: bool, writer: Site) {
        match self.read(row, columns, writer) {
            None => {}
            Some(doubt) if accumulates => self.add(row, doubt),
            Some(_) => {
                self.doubtful[row] &= !columns;
                self.blamed[row].iter_mut().for_each(|doubt| doubt.columns &= !columns);
            }
        }
    }

    pub fn add(&mut self, row: usize, doubt: Doubt) {
        let Some(doubtful) = self.doubtful.get_mut(row).filter(|_| doubt.columns != 0) else { return };
        *doubtful |= doubt.columns;
        let earlier = self.blamed[row].map_or(0, |doubt| doubt.columns);
        self.blamed[row] = Some(Doubt { columns: earlier | doubt.columns, ..doubt });
    }
}
