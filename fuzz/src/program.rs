//! What must hold of every command buffer, whichever front end made it.

use merlin_buffer::passes::{self, Pass};
use merlin_buffer::{Command, Verified, reference};
use merlin_upstream::{Document, Program};

/// A program with more elements or loop iterations than this is lowered, but not run.
const MOST_WORK: usize = 1 << 14;

/// Its JSON reads back as a buffer with the same JSON.
pub fn round_trip(buffer: &Document) {
    let printed = buffer.to_json();
    let again = Document::from_json(&printed).unwrap_or_else(|error| panic!("{error} in:\n{printed}"));
    assert_eq!(again.to_json(), printed);
}

/// The standard passes leave a program that verifies and, if it is small enough to try, has the same values.
pub fn exercise(read: &Program) {
    // Lowering drops what no result needs, but the reference computes it.
    let (imported, mut is_small) = (read.lowered(), work(read.lowered()) <= MOST_WORK);
    let lowered = passes::lower(imported, &Pass::standard(), &mut |_, program| is_small &= work(program) <= MOST_WORK);
    let lowered = lowered.unwrap_or_else(|error| panic!("{error}"));
    if is_small {
        round_trip(&lowered.program.buffer().clone().into());
        let inputs = imported.default_inputs();
        lowered
            .check(imported, &inputs)
            .and_then(|results| read.check(&inputs, &results))
            .unwrap_or_else(|mismatch| panic!("{mismatch}"));
    }
}

fn work(program: &Verified) -> usize {
    let steps =
        |command: &Command| reference::steps(command, program.type_of(&command.dst), &|name| program.type_of(name));
    let elements = program.buffer().tensors.values().map(|tensor| tensor.ty.elements());
    program.commands().iter().map(steps).chain(elements).fold(0, usize::saturating_add)
}
