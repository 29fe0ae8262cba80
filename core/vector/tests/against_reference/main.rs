//! Compiles seeded programs, runs them on the simulator, and compares every bit with the reference.

mod builder;
mod contractions;
mod maps;
mod methods;
mod plain_loops;
mod random_nests;

use merlin_buffer::Verified;
use merlin_codegen::{Kernel, KernelBuilder, LayerError};
use merlin_testbed::Board;
use merlin_testbed::VectorCore;
use merlin_testbed::cases::{Case, Check, Program, Subject, nests};
use merlin_vector::Vectors;

/// Code that is tuned for one VLEN, on a core that has another or the same.
#[derive(Clone, Copy, Debug)]
struct Machine {
    tuned: usize,
    actual: usize,
}

impl Machine {
    fn at(vlen: usize) -> Self {
        Self { tuned: vlen, actual: vlen }
    }
}

impl Subject for Machine {
    fn compile(&self, program: &Verified) -> Result<Kernel, LayerError> {
        let vectors = Vectors::new(self.tuned);
        let builder = KernelBuilder::new(program, Vec::new()).offloading_to(&vectors).with_cpu_feature(&vectors);
        builder.sharing_functions().compile("kernel")
    }

    fn board(&self) -> impl Board {
        VectorCore::with_vlen(self.actual)
    }
}

#[test]
fn every_scalar_operation() {
    nests::operations().iter().for_each(|program| _ = program.check(&Machine::at(256)));
}

#[test]
fn loop_nests_on_a_wider_core() {
    nests::loops().iter().for_each(|program| _ = program.check(&Machine { tuned: 128, actual: 512 }));
}

#[test]
fn identical_layers_share_a_function_and_keep_their_own_data() {
    let mut program = Program::new(0).through_both_printers();
    for rows in [5, 6, 5] {
        Case { known_weights: true, ..Case::product(rows, 20, 30) }.add_to(&mut program);
    }
    let layers = Machine::at(256).compile(&program.verified()).unwrap().layers;
    assert!(layers[0].symbol == layers[2].symbol && layers[0].symbol != layers[1].symbol, "{layers:?}");
    assert!(program.cycles(&Machine::at(256)).into_iter().all(|cycles| cycles > 0));
}
