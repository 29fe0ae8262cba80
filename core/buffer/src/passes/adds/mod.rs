//! Restates a quantised add with integer multipliers and one rounding, which an int8 array can compute.

mod scaled_sum;
mod search;

pub use scaled_sum::ScaledSum;

use super::Pass;
use super::bodies::as_aligned_read;
use super::pairs::PairMap;
use super::rewriter::Rewriter;
use crate::{Command, DType, Op};
use search::Surface;

/// Below this many elements, starting an accelerator takes about as long as the arithmetic.
const WORTHWHILE_ELEMENTS: usize = 64;
/// So few int8 terms take no longer than moving the operands.
const FREE_TERMS: u64 = 4;
const MAX_TERMS: u64 = 32;
/// A term uses one diagonal of an array, so 1 in 16 of a typical one's cells. Adds get a fifth of the products' time.
const MACS_FOR_A_TERM: u64 = 16 * 5;

pub fn linearise_adds(rewriter: &mut Rewriter) {
    let adds = rewriter.pending().iter().filter(|command| as_add(rewriter, command).is_some());
    let elements: u64 = adds.map(|command| rewriter.ty(&command.dst).elements() as u64).sum();
    let max_terms = (rewriter.macs() / MACS_FOR_A_TERM / elements.max(1)).clamp(FREE_TERMS, MAX_TERMS);
    while let Some(mut command) = rewriter.next_command() {
        if let Some(op) = restated(rewriter, &command, |surface| surface.exact(max_terms as i32)) {
            command.op = op;
        }
        rewriter.emit(command);
    }
}

pub fn approximate_adds(rewriter: &mut Rewriter) {
    while let Some(mut command) = rewriter.next_command() {
        if rewriter.may_be_inexact(&command.dst)
            && let Some(op) = restated(rewriter, &command, |surface| surface.closest(FREE_TERMS as i32))
        {
            command.op = op;
            rewriter.note_inexact(&command.dst, Pass::ApproximateAdds);
        }
        rewriter.emit(command);
    }
}

/// A map from two aligned i8 tensors to a third, and their names.
fn as_add<'c>(rewriter: &Rewriter, command: &'c Command) -> Option<(PairMap<'c>, [&'c str; 2])> {
    let (map, ty) = (PairMap::of(rewriter, command)?, rewriter.ty(&command.dst));
    let [a, b] = map.reads.map(|read| as_aligned_read(rewriter, read, &ty.shape).filter(|_| read.dtype == DType::I8));
    (ty.dtype == DType::I8 && ty.elements() >= WORTHWHILE_ELEMENTS).then_some((map, [a?, b?]))
}

fn restated(rewriter: &Rewriter, command: &Command, choose: impl Fn(&Surface) -> Option<ScaledSum>) -> Option<Op> {
    let (map, operands) = as_add(rewriter, command)?;
    let table = map.table();
    let bytes = table.bytes();
    let surface = Surface::fit(|a, b| bytes[usize::from(a as u8) * 256 + usize::from(b as u8)] as i8)?;
    Some(choose(&surface)?.op(operands, rewriter.ty(&command.dst).shape.len()))
}
