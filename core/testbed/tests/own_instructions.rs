//! Contractions built on a target's own dot product, which here goes through memory and takes two instructions.

use merlin_buffer::op::ZeroPoints;
use merlin_buffer::{DType, Verified};
use merlin_codegen::ir::{Argument, Instruction};
use merlin_codegen::{Contraction, Kernel, KernelBuilder, LayerError, Placement, host};
use merlin_sim::{Clock, Command, Coprocessor, Machine, Memory, Response};
use merlin_testbed::cases::{Case, Check, Form, Program, Subject};
use merlin_testbed::{Board, Detail};

const MULTIPLY: Instruction = Instruction { op: "test.multiply", custom: 1, funct: 127 };
const READ: Instruction = Instruction { op: "test.read", custom: 3, funct: 5 };

#[derive(Clone, Copy, Debug)]
struct Dot {
    lanes: usize,
    sum: i64,
}

impl Coprocessor for Dot {
    fn execute(&mut self, it: Command, memory: &mut Memory, _: Option<Clock>) -> Result<Response, merlin_sim::Refusal> {
        match (it.custom, it.funct, it.wants_result) {
            (1, 127, false) => {
                let [a, b] = [it.rs1, it.rs2].map(|address| memory.read(address, self.lanes).unwrap());
                self.sum = a.iter().zip(b).map(|(&x, &y)| i64::from(x as i8) * i64::from(y as i8)).sum();
            }
            (3, 5, true) => assert_eq!((it.rs1 as i64, it.rs2), (-1, 1 << 31)),
            _ => return Err(merlin_sim::Refusal::Illegal),
        }
        Ok(Response { result: self.sum as u64, ..Response::default() })
    }
}

impl Board for Dot {
    type Device = Self;

    fn attach(&self, _: &mut Machine, _: Detail) -> Self {
        *self
    }
}

impl Subject for Dot {
    fn compile(&self, program: &Verified) -> Result<Kernel, LayerError> {
        KernelBuilder::new(program, Vec::new()).build("kernel", |layer| {
            let op = Contraction::of(layer.program(), layer.command).unwrap();
            let outcome = host::by_dot_products(layer, &op, self.lanes, |code, addresses| {
                code.instruction(MULTIPLY, addresses.map(Argument::Address));
                code.instruction_with_result(
                    READ,
                    [-1i64, 1 << 31].map(|bits| Argument::Index(bits.into())),
                    DType::I32,
                )
            });
            match outcome {
                Ok(()) => Ok(Placement::Accelerator),
                Err(reason) => host::compile(layer).map(|()| Placement::Host { reason }),
            }
        })
    }

    fn board(&self) -> impl Board {
        *self
    }
}

#[test]
fn every_contraction_of_bytes_matches_the_reference() {
    for lanes in [3, 16] {
        let mut program = Program::new(lanes as u64).through_both_printers();
        for _ in 0..8 {
            let case = Case::random(&mut program.random);
            Case { channels: case.channels % 20 + 1, ..case }.add_to(&mut program);
        }
        for (known_weights, operands) in [(true, [DType::I8, DType::U8]), (false, [DType::U8, DType::U8])] {
            let (form, zero_points) =
                (Form::Product { rows: 2, batched_weights: true }, ZeroPoints { lhs: 7, rhs: vec![0, 128, 255] });
            Case { form, batch: 2, known_weights, operands, zero_points, ..Case::product(2, 19, 3) }
                .add_to(&mut program);
        }
        assert_eq!(program.check(&Dot { lanes, sum: 0 }), vec![Placement::Accelerator; 10]);
    }
}

#[test]
fn the_rest_stays_on_the_cpu_with_a_reason() {
    let (mut program, case) = (Program::new(0), Case::product(2, 3, 4));
    case.clone().in_floats(DType::F32).add_to(&mut program);
    Case { zero_points: ZeroPoints { lhs: 128, rhs: Vec::new() }, ..case }.add_to(&mut program);
    let reasons = ["the dot product takes 8-bit integers, not f32", "the input's zero point does not fit i8"];
    assert_eq!(program.check(&Dot { lanes: 8, sum: 0 }), reasons.map(|it| Placement::Host { reason: it.into() }));
}
