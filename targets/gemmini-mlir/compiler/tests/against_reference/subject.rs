//! Gemmini's compiler and device, as the testbed checks them.

use merlin_buffer::{DType, Op, Tensor, TensorType, Verified};
use merlin_codegen::ir::{Argument, Builder, Compute, Function, FunctionKind};
use merlin_codegen::{Kernel, LayerError, Route};
use merlin_gemmini::Chip;
use merlin_gemmini_compiler::{Accelerator, Claims, Loops, isa};
use merlin_gemmini_hardware::Hardware;
use merlin_gemmini_judge::Rehearsal;
use merlin_testbed::Board;
use merlin_testbed::cases::{Program, Subject, check_kernel};

#[derive(Debug)]
pub struct Gemmini<'a> {
    pub hardware: &'a Hardware,
    pub loops: Loops,
}

pub fn on(hardware: &Hardware) -> Gemmini<'_> {
    Gemmini { hardware, loops: Loops::default() }
}

impl Subject for Gemmini<'_> {
    fn compile(&self, program: &Verified) -> Result<Kernel, LayerError> {
        let judge = Rehearsal::on(self.hardware);
        Accelerator::new(self.hardware, Claims::ALL, self.loops).judged_by(&judge).compile(program)
    }

    fn board(&self) -> impl Board {
        Chip(self.hardware, None)
    }
}

/// Calls each kernel with four offsets into a memory that holds `before`, and then expects it to hold `after`.
pub fn check_calls(hardware: &Hardware, calls: Vec<(Kernel, [usize; 4])>, before: Vec<u8>, after: Vec<u8>) {
    let (mut carrier, bytes) = (Program::new(0), before.len());
    let [before, after] =
        [before, after].map(|x| Tensor::from_bytes(TensorType::new(&[bytes][..], DType::I8), x).unwrap());
    let src = carrier.tensor(before.clone(), false);
    carrier.result(Op::View { src }, &[bytes], DType::I8, "memory".into());
    let program = carrier.verified();

    let mut code = Builder::default();
    let (input, memory) = (code.pointer_parameter("in", false), code.pointer_parameter("out", true));
    code.repeat("i", bytes, |code, i| {
        let byte = code.define(DType::I8, Compute::Load(input.plus(&i)));
        code.store(memory.plus(i), byte);
    });
    let mut all = Kernel { entry: "all".into(), functions: isa::definitions(hardware.isa), ..Kernel::default() };
    for (mut kernel, offsets) in calls {
        code.call(kernel.entry, offsets.map(|offset| Argument::Address(memory.plus(offset))));
        all.functions.extend(kernel.functions.pop().map(|entry| Function { kind: FunctionKind::Layer, ..entry }));
        all.arena_bytes = all.arena_bytes.max(kernel.arena_bytes);
    }
    all.functions.push(code.finish("all", FunctionKind::Entry, ""));
    check_kernel(&on(hardware), (&program, &all), [&[before], &[after]], Route::C, None);
}
