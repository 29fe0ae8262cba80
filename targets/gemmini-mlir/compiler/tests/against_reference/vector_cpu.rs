//! Gemmini beside a CPU that has vectors.

use merlin_buffer::{DType, Verified};
use merlin_codegen::{Kernel, LayerError, Placement};
use merlin_gemmini::Chip;
use merlin_gemmini_compiler::{Accelerator, Claims, Loops};
use merlin_gemmini_hardware::Hardware;
use merlin_testbed::cases::{Case, Check, Program, Subject};
use merlin_testbed::{Board, VectorCore};
use merlin_vector::{Core, Vectors};

const VECTORS: Vectors = Vectors { core: Core::Saturn, ..Vectors::new(256) };

#[derive(Clone, Copy, Debug)]
struct System<'a>(&'a Hardware);

impl Subject for System<'_> {
    fn compile(&self, program: &Verified) -> Result<Kernel, LayerError> {
        Accelerator::new(self.0, Claims::ALL, Loops::default()).compile_beside(Some(&VECTORS), program)
    }

    fn board(&self) -> impl Board {
        Chip(self.0, Some(VectorCore { is_saturn: true, ..VectorCore::with_vlen(VECTORS.vlen) }))
    }
}

#[test]
fn what_the_array_declines_is_vectorised() {
    let (hardware, mut program) = (Hardware::chipyard_default(), Program::new(0).through_both_printers());
    let product = Case::product(9, 40, 33);
    [product.clone(), product.in_floats(DType::F32)].iter().for_each(|case| case.add_to(&mut program));
    let on_the_cpu = Placement::Host { reason: "the array multiplies 8-bit integers, not f32".into() };
    assert_eq!(program.check(&System(&hardware)), [Placement::Accelerator, on_the_cpu]);
    assert!(System(&hardware).compile(&program.verified()).unwrap().to_c().contains("__riscv_vfmul"));
}
