//! The CPU's own loops, on a core that has vectors.

use merlin_buffer::op::Window;
use merlin_buffer::passes::Pass;
use merlin_buffer::{DType, Verified};
use merlin_codegen::{CpuFeature, Executable, Kernel, KernelBuilder, LayerError, Route, Toolchain};
use merlin_llvm::Llvm;
use merlin_testbed::Board;
use merlin_testbed::VectorCore;
use merlin_testbed::cases::{Case, Check, Program, Subject};
use merlin_vector::Vectors;

const VECTORS: Vectors = Vectors::new(256);

#[derive(Debug)]
struct Plain;

impl Subject for Plain {
    fn compile(&self, program: &Verified) -> Result<Kernel, LayerError> {
        Ok(Kernel { cpu: VECTORS.left_to_llvm(), ..KernelBuilder::new(program, Vec::new()).compile("kernel")? })
    }

    fn board(&self) -> impl Board {
        VectorCore::with_vlen(256)
    }
}

fn fused(dtypes: &[DType]) -> Program {
    let mut program = Program::new(1).through_both_printers().lowered_by(&[Pass::FuseMultiplyAdd]);
    let padded = Window { pad_before: [1, 1], ..Window::dense([2, 2]) };
    for &dtype in dtypes {
        Case::product(3, 20, 16).in_floats(dtype).add_to(&mut program);
        Case::convolution([3, 3], 5, 3, padded).in_floats(dtype).add_to(&mut program);
    }
    program
}

#[test]
fn they_fuse_as_the_reference_does() {
    let program = fused(&[DType::Bf16, DType::F32, DType::F64]);
    assert!(program.verified().commands().iter().all(|command| command.accumulation.fused));
    program.check(&Plain);
}

#[test]
fn llvm_vectorises_them_only_for_the_baseline() {
    let program = fused(&[DType::F32]).verified();
    let baseline = Plain.compile(&program).unwrap();
    let usual = Kernel { cpu: VECTORS.cpu(), ..baseline.clone() };
    let toolchain = Toolchain::of(Llvm::from_environment()).unwrap();
    for route in [Route::C, Route::Mlir] {
        let assembly =
            |kernel| Executable::new(kernel, &program, &[]).assembly(&toolchain.clone().through(route)).unwrap();
        assert_eq!([&baseline, &usual].map(|kernel| assembly(kernel).contains("\tvfm")), [true, false], "{route:?}");
    }
}
