//! What the hardware does. It shares no code with the compiler, so that a mistake in either fails the gate.

use merlin_sim::{Clock, Command, Coprocessor, Machine, Memory, Refusal, Response};
use merlin_testbed::{Board, Detail};

/// A RISC-V core with our device on its coprocessor port.
pub struct Chip;

impl Board for Chip {
    type Device = Device;

    fn attach(&self, _: &mut Machine, _: Detail) -> Device {
        Device
    }
}

/// Registers or memories of the device's own would be fields here.
pub struct Device;

impl Coprocessor for Device {
    fn execute(&mut self, command: Command, _: &mut Memory, _: Option<Clock>) -> Result<Response, Refusal> {
        let result = match (command.custom, command.funct) {
            (0, 0) => dot(command.rs1, command.rs2),
            // Decode your own instruction here.
            _ => return Err(Refusal::Illegal),
        };
        // The answer is ready at once. To model a slower unit, set `accepted` to a later cycle of the clock.
        Ok(Response { result, ..Response::default() })
    }
}

fn dot(a: u64, b: u64) -> u64 {
    let lanes = |register: u64| register.to_le_bytes().map(|byte| i64::from(byte as i8));
    let sum: i64 = lanes(a).into_iter().zip(lanes(b)).map(|(x, y)| x * y).sum();
    sum as u64
}
