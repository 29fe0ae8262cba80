//! Builds a program with its inputs, and checks the compiled code against the reference.

use merlin_buffer::{Command, CommandBuffer, DType, Declaration, Op, Role, Scalar, Tensor, TensorType, reference};
use merlin_codegen::{Executable, Placement, Toolchain};
use merlin_gemmini_compiler::Claims;
use merlin_gemmini_device::Gemmini;
use merlin_gemmini_hardware::Hardware;
use merlin_sim::Machine;
use std::ops::ControlFlow;
use std::path::PathBuf;

pub struct Program {
    pub random: fastrand::Rng,
    buffer: CommandBuffer,
    inputs: Vec<Tensor>,
}

impl Program {
    pub fn new(seed: u64) -> Self {
        Self { random: fastrand::Rng::with_seed(seed), buffer: CommandBuffer::default(), inputs: Vec::new() }
    }

    pub fn tensor(&mut self, value: Tensor, is_constant: bool) -> String {
        if is_constant {
            return self.declare(Declaration::constant(value));
        }
        self.inputs.push(value.clone());
        self.declare(Declaration::new(value.ty().clone(), Role::Input))
    }

    /// Bytes take their whole range. Wider integers are the size of biases.
    pub fn random_tensor(&mut self, shape: &[usize], dtype: DType, is_constant: bool) -> String {
        let value = Tensor::from_fn(TensorType::new(shape, dtype), |_| match dtype.range() {
            Some(_) => Scalar::Int(self.random.i64(-32768..32768)),
            None => Scalar::Float(self.random.f64() * 8.0 - 4.0),
        });
        self.tensor(value, is_constant)
    }

    pub fn result(&mut self, op: Op, shape: &[usize], dtype: DType, description: String) {
        let name = self.declare(Declaration::new(TensorType::new(shape, dtype), Role::Output));
        self.buffer.outputs.get_or_insert_default().push(name.clone());
        self.buffer.commands.push(Command { layer: Some(description), ..Command::new(op, name) });
    }

    fn declare(&mut self, declaration: Declaration) -> String {
        let name = format!("t{}", self.buffer.tensors.len());
        self.buffer.tensors.insert(name.clone(), declaration);
        name
    }

    /// Panics at the first value that differs, and otherwise says where each command ran.
    pub fn check(self, hardware: &Hardware) -> Vec<Placement> {
        let program = self.buffer.verify().unwrap_or_else(|error| panic!("{error}"));
        let kernel = merlin_gemmini_compiler::compile(&program, hardware, Claims::ALL).unwrap();
        let toolchain = Toolchain::find(std::env::var_os("MERLIN_LLVM_BIN").map(PathBuf::from).as_deref()).unwrap();
        let elf = Executable::new(&kernel, &program, std::slice::from_ref(&self.inputs)).elf(&toolchain);
        let (mut machine, mut console) = (Machine::load(&elf.unwrap_or_else(|e| panic!("{e}"))).unwrap(), Vec::new());
        let mut device = Gemmini::new(hardware);
        let exit = machine.run(&mut device, &mut console, |_, _| ControlFlow::Continue(()));
        assert_eq!(exit.unwrap_or_else(|error| panic!("{error}")).code, 0);
        let layers: Vec<_> = program.commands().iter().map(Command::name).enumerate().collect();
        let hazards = device.hazards(|pc| machine.locate(pc));
        assert!(hazards.is_empty(), "{hazards:#?} on {hardware:?} in {layers:#?}");

        let console = String::from_utf8(console).unwrap();
        let lines: Vec<_> = console.lines().filter(|line| line.starts_with("OUT ")).collect();
        assert_eq!(lines.len(), program.commands().len());
        for ((command, expected), line) in
            program.commands().iter().zip(reference::run(&program, &self.inputs)).zip(lines)
        {
            let printed = line.split(' ').skip(4).map(|value| value.parse::<i128>().unwrap().to_le_bytes());
            let bytes: Vec<_> = printed.flat_map(|bytes| bytes[..expected.dtype().size()].to_vec()).collect();
            let actual = Tensor::from_bytes(expected.ty().clone(), bytes).unwrap();
            for (index, (expected, actual)) in expected.values().zip(actual.values()).enumerate() {
                // As text, so that NaN equals NaN and zero has a sign.
                let same = format!("{expected:?}") == format!("{actual:?}");
                assert!(same, "{} on {hardware:?}: [{index}] is {actual}, not {expected}", command.name());
            }
        }
        kernel.layers.into_iter().map(|layer| layer.placement).collect()
    }
}
