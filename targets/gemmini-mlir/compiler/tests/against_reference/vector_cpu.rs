//! Gemmini beside a CPU that has vectors.

use merlin_buffer::{DType, Verified};
use merlin_codegen::{Kernel, KernelBuilder, LayerError, Placement};
use merlin_gemmini::Chip;
use merlin_gemmini_compiler::{Accelerator, Claims, Loops, isa};
use merlin_gemmini_hardware::Hardware;
use merlin_sim::Machine;
use merlin_testbed::cases::{Case, Check, Program, Subject};
use merlin_testbed::{Board, Detail};
use merlin_vector::Vectors;

const VECTORS: Vectors = Vectors { vlen: 256 };

#[derive(Clone, Copy, Debug)]
struct System<'a>(&'a Hardware);

impl<'a> Board for System<'a> {
    type Device = <Chip<'a> as Board>::Device;

    fn attach(&self, machine: &mut Machine, detail: Detail) -> Self::Device {
        machine.add_vector_unit(VECTORS.vlen as u32).unwrap();
        Chip(self.0).attach(machine, detail)
    }

    fn hazards(&self, device: &Self::Device, machine: &Machine) -> Vec<String> {
        Chip(self.0).hazards(device, machine)
    }
}

impl Subject for System<'_> {
    fn compile(&self, program: &Verified) -> Result<Kernel, LayerError> {
        let accelerator = Accelerator::new(self.0, Claims::ALL, Loops::default());
        let builder = KernelBuilder::new(program, isa::definitions(self.0.isa));
        builder.offloading_to(&accelerator).with_cpu_feature(&VECTORS).compile("kernel")
    }

    fn board(&self) -> impl Board {
        *self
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
