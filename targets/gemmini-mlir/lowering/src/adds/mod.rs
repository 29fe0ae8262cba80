//! Restates a quantised add with integer multipliers and one rounding, which an int8 array can compute.

mod scaled_sum;
mod search;

pub use scaled_sum::ScaledSum;

use crate::pairs::PairMap;
use merlin_buffer::passes::Rewriter;
use merlin_buffer::passes::bodies::as_aligned_read;
use merlin_buffer::{Command, DType, Op};
use search::Surface;

/// Below this many elements, starting an accelerator takes about as long as the arithmetic.
const WORTHWHILE_ELEMENTS: usize = 64;
/// So few int8 terms take no longer than moving the operands.
const FREE_TERMS: u64 = 4;
const MAX_TERMS: u64 = 32;
/// Adds get a fifth of the products' time.
const PRODUCTS_TO_ADDS: u64 = 5;

/// Gives each add the cheapest sum with the same values. A term uses one diagonal of an array of side `dim`.
pub fn linearise_adds(rewriter: &mut Rewriter, dim: usize) {
    let adds = rewriter.pending().iter().filter(|command| as_add(rewriter, command).is_some());
    let elements: u64 = adds.map(|command| rewriter.ty(&command.dst).elements() as u64).sum();
    let max_terms = (rewriter.macs() / (dim as u64 * PRODUCTS_TO_ADDS) / elements.max(1)).clamp(FREE_TERMS, MAX_TERMS);
    while let Some(mut command) = rewriter.next_command() {
        if let Some(op) = restated(rewriter, &command, |surface| surface.exact(max_terms as i32)) {
            command.op = op;
        }
        rewriter.emit(command);
    }
}

/// Gives the adds that are left a cheap sum that is within one step.
pub fn approximate_adds(rewriter: &mut Rewriter) {
    while let Some(mut command) = rewriter.next_command() {
        if rewriter.may_be_inexact(&command.dst)
            && let Some(op) = restated(rewriter, &command, |surface| surface.closest(FREE_TERMS as i32))
        {
            command.op = op;
            rewriter.note_inexact(&command.dst);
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

fn restated(rewriter: &mut Rewriter, command: &Command, choose: impl Fn(&Surface) -> Option<ScaledSum>) -> Option<Op> {
    let (map, operands) = as_add(rewriter, command)?;
    let table = map.table();
    let bytes = table.bytes();
    let surface = Surface::fit(|a, b| bytes[usize::from(a as u8) * 256 + usize::from(b as u8)] as i8)?;
    let sum = choose(&surface)?;
    rewriter.name(sum.composite(operands, &command.dst));
    Some(sum.op(operands, rewriter.ty(&command.dst).shape.len()))
}
