//! Most random loop nests and pools run on the vector unit.

use crate::Machine;
use merlin_codegen::Placement;
use merlin_testbed::cases::random_nests::{add_nest, add_pool};
use merlin_testbed::cases::{Check, Program};
use std::ops::Range;

#[test]
fn random_nests_and_pools() {
    check(0..4);
}

#[test]
#[ignore = "a long sweep"]
fn sweep_of_random_nests_and_pools() {
    check(100..160);
}

fn check(seeds: Range<u64>) {
    for seed in seeds {
        let (tuned, actual) = [(256, 256), (128, 128), (128, 1024), (1024, 1024), (512, 512)][seed as usize % 5];
        let mut program = if seed % 4 == 0 { Program::new(seed).through_both_printers() } else { Program::new(seed) };
        (0..40).for_each(|_| add_nest(&mut program));
        (0..6).for_each(|_| add_pool(&mut program));
        let placements = program.check(&Machine { tuned, actual });
        let vectorised = placements.iter().filter(|placement| **placement == Placement::Accelerator).count();
        assert!(vectorised >= 34, "seed {seed}: {placements:?}");
    }
}
