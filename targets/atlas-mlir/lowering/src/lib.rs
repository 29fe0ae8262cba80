//! Restates a program in Atlas's own arithmetic, so that the reference computes the very bits that the hardware does.
//!
//! A product declares how a matrix unit sums it. Any other work becomes a [`Recipe`] for the vector unit, which a composite
//! names, and whose body spells out each rounding. A tensor keeps its name and type, though its values may now be bf16.

mod algebra;
mod convolutions;
mod emitter;
mod folds;
mod maps;
mod meaning;
mod products;
mod reach;
mod recipe;

pub use convolutions::{cells, is_pointwise};
pub use products::unit_of;
pub use recipe::{Access, MOST_READS, Read, Recipe, Step, Work, registers_for};

use emitter::Emitter;
use merlin_buffer::passes::Rewriter;

/// The pass. It leaves alone a program with no fp8 or bf16 in it.
pub fn restate(rewriter: &mut Rewriter) {
    let near = reach::near_narrow_floats(rewriter);
    let mut emitter = Emitter::new(rewriter);
    while let Some(command) = emitter.rewriter.next_command() {
        if near.contains(&command.dst) { emitter.take(command) } else { emitter.keep(command) }
    }
}
