//! Restates any table of one byte, such as an activation's, as a rounded polyline with few corners.
//!
//! A store saturates, so one step makes a *hinge*: `max(x - corner, 0)`, less 128. The last step adds the hinges up,
//! each times the change of slope at its corner, and divides. The sums that round to a value form its *band*, and the
//! search is for the path through all the bands that turns least often.

use super::{Cases, Recipe, Step};
use std::cmp::Reverse;
use std::ops::{Range, RangeInclusive};

/// With more, a lookup on the CPU is as quick.
const MOST_HINGES: usize = 18;
/// Every smaller divisor has a multiple among these, and a band of the greatest fits [`Sums`].
const DIVISORS: RangeInclusive<i32> = 65..=128;
/// How many of the most promising divisors are searched in full.
const SEARCHES: usize = 3;

/// A bit for each sum of a band, from the least up.
type Sums = u128;

/// Values with the height of their bands. A position is an index into the values.
struct Bands<'v> {
    values: &'v [i8],
    divisor: i32,
}

/// Where a straight piece starts, its sum there within the band, and its slope.
struct Piece {
    start: usize,
    sum: i32,
    slope: i32,
}

/// A recipe that has been checked in every case.
pub fn recipe(cases: &Cases) -> Option<Recipe> {
    let table = Some(&cases.values[..]).filter(|values| values.len() == 256)?;
    // A line that runs on into saturation needs no corner there, and mostly needs no telling either.
    (0..2).find_map(|margin| {
        let span = Some(unsaturated(table, margin)).filter(|span| span.len() > 1)?;
        let all = DIVISORS.map(|divisor| Bands { values: &table[span.clone()], divisor });
        let mut all: Vec<_> = all.map(|bands| (bands.least_pieces(), bands)).collect();
        all.sort_by_key(|(least, bands)| (*least, Reverse(bands.divisor)));
        let mut best: Option<Recipe> = None;
        for (least, bands) in &all[..SEARCHES] {
            let most = best.as_ref().map_or(MOST_HINGES + 1, |best| best.steps.len() - 1);
            let pieces = (*least <= most).then(|| bands.path(most)).flatten();
            let found = pieces.map(|pieces| bands.recipe(&pieces, span.start));
            best = found.filter(|found| found.misses(cases).next().is_none()).or(best);
        }
        best
    })
}

/// The positions between any saturated runs at the ends, with `margin` of each.
fn unsaturated(table: &[i8], margin: usize) -> Range<usize> {
    let run = |end: i8, values: &mut dyn Iterator<Item = &i8>| {
        values.take_while(|&&value| value == end && matches!(end, i8::MIN | i8::MAX)).count().saturating_sub(margin)
    };
    run(table[0], &mut table.iter())..table.len() - run(table[table.len() - 1], &mut table.iter().rev())
}

impl Bands<'_> {
    fn whole(&self) -> Sums {
        Sums::MAX >> (Sums::BITS as i32 - self.divisor)
    }

    /// From the band at a position to the next.
    fn rise(&self, at: usize) -> i32 {
        (i32::from(self.values[at + 1]) - i32::from(self.values[at])) * self.divisor
    }

    /// Those that can lead from the band at a position into the next.
    fn slopes(&self, at: usize) -> Range<i32> {
        self.rise(at) - self.divisor + 1..self.rise(at) + self.divisor
    }

    /// Each later position that lines from these sums reach without leaving a band, and their sums there.
    fn lines(&self, start: usize, mut sums: Sums, slope: i32) -> impl Iterator<Item = (usize, Sums)> {
        (start..self.values.len() - 1).map_while(move |at| {
            let by = slope - self.rise(at);
            sums = if by < 0 { sums.checked_shr(by.unsigned_abs()) } else { sums.checked_shl(by as u32) }?;
            sums &= self.whole();
            (sums != 0).then_some((at + 1, sums))
        })
    }

    /// How many pieces it would take if they did not have to meet.
    fn least_pieces(&self) -> usize {
        let next = |&start: &usize| {
            let reach = |slope| self.lines(start, self.whole(), slope).count();
            (start + 1 < self.values.len()).then(|| start + self.slopes(start).map(reach).max().unwrap_or(1))
        };
        std::iter::successors(Some(0), next).take(MOST_HINGES + 3).count() - 1
    }

    /// The fewest pieces, if `most` are enough.
    fn path(&self, most: usize) -> Option<Vec<Piece>> {
        let last = self.values.len() - 1;
        let mut seen = vec![0; last + 1];
        seen[0] = self.whole();
        // For each number of pieces, the sums that they reach and fewer do not.
        let mut fronts = vec![seen.clone()];
        while seen[last] == 0 {
            let (front, mut next) = (fronts.last().filter(|_| fronts.len() <= most)?, vec![0; last + 1]);
            for start in (0..last).filter(|&start| front[start] != 0) {
                for slope in self.slopes(start) {
                    self.lines(start, front[start], slope).for_each(|(at, sums)| next[at] |= sums & !seen[at]);
                }
            }
            seen.iter_mut().zip(&next).for_each(|(seen, next)| *seen |= next);
            fronts.push(next);
        }
        let (mut end, mut pieces) = ((last, seen[last].trailing_zeros() as i32), Vec::new());
        for front in fronts.iter().rev().skip(1) {
            let piece = self.piece_to(end, front)?;
            end = (piece.start, piece.sum);
            pieces.insert(0, piece);
        }
        Some(pieces)
    }

    fn piece_to(&self, (end, sum): (usize, i32), front: &[Sums]) -> Option<Piece> {
        self.slopes(end - 1).find_map(|slope| {
            let mut back = (0..end).rev().scan(sum, |sum, start| {
                *sum += self.rise(start) - slope;
                (0..self.divisor).contains(sum).then_some(Piece { start, sum: *sum, slope })
            });
            back.find(|piece| front[piece.start] >> piece.sum & 1 == 1)
        })
    }

    /// `first` is where the first value stands in the whole table.
    fn recipe(&self, pieces: &[Piece], first: usize) -> Recipe {
        // The middle of an even band lies between two sums, and doubling all of them makes it one.
        let factor = 2 - self.divisor % 2;
        let turns = pieces.windows(2).map(|pair| (pair[1].slope - pair[0].slope) * factor);
        let terms: Vec<_> = [pieces[0].slope * factor].into_iter().chain(turns).enumerate().collect();
        // At the first position every hinge is still at the least byte.
        let at_first = terms[0].1 * first as i32 + terms.iter().map(|term| term.1 * i32::from(i8::MIN)).sum::<i32>();
        let sum = (i32::from(self.values[0]) * self.divisor + pieces[0].sum) * factor - (self.divisor - 1) * factor / 2;
        let hinges = pieces[1..].iter().map(|piece| Step::shift(0, -((first + piece.start) as i32)));
        let total = Step::new(terms, vec![sum - at_first], 1.0 / (self.divisor * factor) as f32);
        Recipe { operands: 1, steps: hinges.chain([total]).collect() }
    }
}
