//! The hardware loops, which unroll a tile of a matmul or a convolution into ordinary instructions.

mod convolution;
mod convolution_operands;
mod matmul;
mod matmul_operands;

use crate::fault::{Fault, at_most};
use crate::instruction::{Instruction, LocalAddress, Tile, field};
use merlin_gemmini_hardware::{Hardware, Isa};

/// There is one unroller for each kind, and it runs two loops at once.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum LoopKind {
    Matmul,
    Convolution,
}

impl LoopKind {
    pub fn name(self) -> &'static str {
        match self {
            Self::Matmul => "LOOP_WS",
            Self::Convolution => "LOOP_CONV_WS",
        }
    }
}

/// A command that sets a pair of a loop's operands. The last pair also starts the loop.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct LoopCommand {
    pub kind: LoopKind,
    /// Which pair, where 0 starts the loop.
    register: usize,
    operands: [u64; 2],
}

impl LoopCommand {
    pub(crate) fn decode(funct: u8, rs1: u64, rs2: u64) -> Option<Self> {
        let (kind, register) = match funct {
            8..=13 => (LoopKind::Matmul, funct - 8),
            24..=25 => (LoopKind::Matmul, funct - 17),
            15..=21 => (LoopKind::Convolution, funct - 15),
            _ => return None,
        };
        Some(Self { kind, register: register.into(), operands: [rs1, rs2] })
    }
}

/// One loop as three streams, each in the order in which it enters the reservation station.
///
/// The streams advance side by side, as far as their steps allow. Where several could, a store goes first and a load last.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Unrolled {
    pub loads: Vec<Step>,
    pub executes: Vec<Step>,
    pub stores: Vec<Step>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Step {
    pub instruction: Instruction,
    /// How many of this loop's loads must have entered the reservation station first.
    pub after_loads: usize,
    /// Likewise for its executes.
    pub after_executes: usize,
}

impl Unrolled {
    /// The instructions in an order that gives the loop's result when each takes effect at once.
    pub fn instructions(&self) -> impl Iterator<Item = Instruction> {
        self.loads.iter().chain(&self.executes).chain(&self.stores).map(|step| step.instruction)
    }

    fn load(&mut self, instruction: Instruction) {
        self.loads.push(Step { instruction, after_loads: 0, after_executes: 0 });
    }

    fn execute(&mut self, instruction: Instruction, after_loads: usize) {
        self.executes.push(Step { instruction, after_loads, after_executes: 0 });
    }

    /// Multiplies `a` by the `weights`, or by those already in the array if they are [`LocalAddress::Nowhere`].
    fn multiply(&mut self, a: Tile, weights: Tile, result: Tile, after_loads: usize) {
        let streamed = Tile { address: LocalAddress::Nowhere, ..result };
        let uses_preload = weights.address != LocalAddress::Nowhere;
        self.execute(Instruction::Preload { stationary: weights, result }, after_loads);
        self.execute(Instruction::Compute { a, streamed, uses_preload }, after_loads);
    }

    /// Adds a store that waits for all loads and executes.
    fn store_last(&mut self, instruction: Instruction) {
        self.stores.push(Step { instruction, after_loads: self.loads.len(), after_executes: self.executes.len() });
    }
}

/// The state of both unrollers.
pub(crate) struct Loops {
    hardware: Hardware,
    matmul: Unroller,
    convolution: Unroller,
}

impl Loops {
    pub fn new(hardware: &Hardware) -> Self {
        Self { hardware: hardware.clone(), matmul: Unroller::new(hardware), convolution: Unroller::new(hardware) }
    }

    /// Takes a command, and unrolls the loop if the command starts one.
    pub fn accept(&mut self, command: LoopCommand) -> Result<Option<Unrolled>, Fault> {
        let (unroller, unroll): (_, fn(&mut Unroller, &Hardware) -> _) = match command.kind {
            LoopKind::Matmul => (&mut self.matmul, matmul::unroll),
            LoopKind::Convolution => (&mut self.convolution, convolution::unroll),
        };
        unroller.registers[unroller.turn][command.register] = command.operands;
        if command.register != 0 {
            return Ok(None);
        }
        let unrolled = unroll(unroller, &self.hardware)?;
        unroller.turn ^= 1;
        Ok(Some(unrolled))
    }
}

type Registers = [[u64; 2]; 9];

/// The pair that holds the scratchpad rows at which A starts and B ends. Only a matmul can set it.
const PLACES: usize = 7;

/// Loops take turns at two sets of registers, and so at the halves of the scratchpad.
struct Unroller {
    registers: [Registers; 2],
    turn: usize,
    /// The half of the accumulator that the bias, the products and the stores use next.
    accumulator_halves: [usize; 3],
}

impl Unroller {
    fn new(hardware: &Hardware) -> Self {
        let half = hardware.scratchpad.rows() as u64 / 2;
        let mut registers = [Registers::default(); 2];
        (registers[0][PLACES], registers[1][PLACES]) = ([0, half], [half, 2 * half]);
        Self { registers, turn: 0, accumulator_halves: [0; 3] }
    }

    fn registers(&self) -> &Registers {
        &self.registers[self.turn]
    }

    /// The row at which A starts and the one at which B ends, unless the loop names other halves.
    fn own_places(&self, hardware: &Hardware) -> (usize, usize) {
        let [a_start, b_end] = self.registers()[PLACES].map(|row| row as usize);
        (a_start % hardware.scratchpad.rows(), b_end % (2 * hardware.scratchpad.rows()))
    }

    /// As `own_places`, but a loop may pin an operand to half 1 or 2, to use it again in later loops.
    fn places(&self, hardware: &Hardware) -> (usize, usize) {
        let (a_start, b_end) = self.own_places(hardware);
        let half = hardware.scratchpad.rows() / 2;
        let options = if hardware.isa == Isa::Current { self.registers()[0][0] } else { 0 };
        let (a_half, b_half) = (field(options, 19, 18), field(options, 17, 16));
        (if a_half == 0 { a_start } else { (a_half - 1) * half }, if b_half == 0 { b_end } else { b_half * half })
    }

    /// The first accumulator rows of the bias, the products and the stores. Those that advance then change halves.
    fn take_accumulator(&mut self, advances: [bool; 3], hardware: &Hardware) -> [usize; 3] {
        let rows = self.accumulator_halves.map(|half| half * hardware.accumulator.rows() / 2);
        for (half, advances) in self.accumulator_halves.iter_mut().zip(advances) {
            *half ^= usize::from(advances);
        }
        rows
    }
}

/// A loop has half of each memory, as the next one runs in the other.
fn check_fit(scratchpad_rows: usize, accumulator_rows: usize, hardware: &Hardware) -> Result<(), Fault> {
    at_most("scratchpad rows", scratchpad_rows, hardware.scratchpad.rows() / 2)?;
    at_most("accumulator rows", accumulator_rows, hardware.accumulator.rows() / 2)
}

fn check_bounds(bounds: &[usize]) -> Result<(), Fault> {
    if bounds.contains(&0) {
        Err(Fault::Unsupported("a loop with a size, stride or dilation of zero; skip it"))
    } else {
        Ok(())
    }
}

/// The array-wide blocks that one transfer moves at most.
fn blocks_per_transfer(element_bytes: usize, hardware: &Hardware) -> usize {
    (hardware.dma_bytes / (hardware.dim * element_bytes)).max(1)
}

/// Cuts `0..total` into pieces of at most `size`, as starts and lengths.
fn pieces(total: usize, size: usize) -> impl Iterator<Item = (usize, usize)> + Clone {
    (0..total).step_by(size).map(move |start| (start, size.min(total - start)))
}

/// The unrollers compute offsets in 32 bits.
fn offset(base: u64, bytes: usize) -> u64 {
    base.wrapping_add(u64::from(bytes as u32))
}

fn scratchpad(row: usize, rows: usize, cols: usize) -> Tile {
    Tile { address: LocalAddress::Scratchpad { row }, rows, cols }
}

fn accumulator(row: usize, accumulate: bool, full_width: bool) -> LocalAddress {
    LocalAddress::Accumulator { row, accumulate, full_width }
}
