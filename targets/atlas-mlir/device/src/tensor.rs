//! The tensor registers, and the units that work on them.

use merlin_atlas_hardware::arithmetic::{UNIT_SCALE, pack, pop, widen};
use merlin_atlas_hardware::op::{MatrixOp, Region, Unit, VectorOp};
use merlin_atlas_hardware::{Instruction, Op, SIDE, TENSOR_REGISTERS};
use std::array::from_fn;

type Tile<T> = [[T; SIDE]; SIDE];
/// The bf16 of two registers, in the order in which they are stored.
type Pair = [u16; SIDE * SIDE];
/// The bf16 in a row of one register.
const LANES: usize = SIDE / 2;

#[derive(Default)]
struct MatrixUnit {
    weights: [Tile<u8>; 2],
    sums: [Tile<u16>; 2],
}

pub(crate) struct Tensors {
    registers: Vec<Tile<u8>>,
    units: [MatrixUnit; 2],
}

impl Default for Tensors {
    fn default() -> Self {
        Self { registers: vec![Tile::default(); TENSOR_REGISTERS], units: Default::default() }
    }
}

impl Tensors {
    /// `memory` is what a load or a store touches.
    pub fn execute(&mut self, instruction: Instruction, scales: &[u8; 32], memory: &mut [u8]) {
        let fields @ [d, a, _] = [instruction.d, instruction.a, instruction.b].map(usize::from);
        let scale = scales[a % scales.len()];
        match instruction.op {
            Op::LoadTile => self.registers[d].as_flattened_mut().copy_from_slice(memory),
            Op::StoreTile => memory.copy_from_slice(self.registers[d].as_flattened()),
            Op::Transpose => self.registers[d] = tile(|row, column| self.registers[a][column][row]),
            Op::Matrix(unit, op) => self.on_matrix_unit(unit, op, fields, scale),
            Op::Vector(op) => self.on_vector_unit(op, fields, scale, instruction.immediate as u16),
            _ => {}
        }
    }

    fn on_matrix_unit(&mut self, unit: Unit, op: MatrixOp, [d, a, b]: [usize; 3], scale: u8) {
        let (registers, MatrixUnit { weights, sums }) = (&mut self.registers, &mut self.units[unit as usize]);
        match op {
            MatrixOp::PushWeights => weights[d] = registers[a],
            MatrixOp::PushFp8 => sums[d] = registers[a].map(|row| row.map(|x| widen(x, UNIT_SCALE))),
            MatrixOp::PushBf16 => sums[d] = rows(&read_pair(&registers[a..])),
            MatrixOp::PopFp8 => registers[d] = sums[b].map(|row| row.map(|x| pop(x, scale))),
            MatrixOp::PopBf16 => write_halves(&mut registers[d..d + 2], split(|row, column| sums[b][row][column])),
            MatrixOp::Multiply | MatrixOp::Accumulate => {
                let start = if op == MatrixOp::Accumulate { sums[d] } else { Tile::default() };
                sums[d] = tile(|row, column| unit.dot(start[row][column], &registers[a][row], &weights[b][column]));
            }
        }
    }

    fn on_vector_unit(&mut self, op: VectorOp, [d, a, b]: [usize; 3], scale: u8, immediate: u16) {
        let pair = |first: usize| read_pair(&self.registers[first..]);
        let result = match op {
            VectorOp::Binary(op) => {
                let (first, second) = (pair(a), pair(b));
                from_fn(|at| op.apply(first[at], second[at]))
            }
            VectorOp::Unary(function) => pair(a).map(|x| function.apply(x)),
            VectorOp::FoldRows(fold) => {
                let results = rows(&pair(a)).map(|row| fold.row(row));
                split(|row, _| results[row])
            }
            VectorOp::FoldColumns(fold) => {
                let source = pair(a);
                let results: [_; LANES] = from_fn(|lane| fold.column(from_fn(|row| source[row * LANES + lane])));
                from_fn(|at| results[at % LANES])
            }
            VectorOp::Pack => {
                let packed = pair(b).map(|x| pack(x, scale));
                return self.registers[d].as_flattened_mut().copy_from_slice(&packed);
            }
            VectorOp::Unpack => from_fn(|at| widen(self.registers[b].as_flattened()[at], scale)),
            VectorOp::Fill(region) => split(|row, column| match (region, row, column) {
                (Region::All, ..) | (Region::FirstRow, 0, _) => immediate,
                (Region::FirstColumn, _, 0) | (Region::FirstElement, 0, 0) => immediate,
                _ => 0,
            }),
        };
        let registers = if matches!(op, VectorOp::Fill(Region::FirstColumn | Region::FirstElement)) { 1 } else { 2 };
        write_halves(&mut self.registers[d..d + registers], result);
    }
}

fn tile<T>(element: impl Fn(usize, usize) -> T) -> Tile<T> {
    from_fn(|row| from_fn(|column| element(row, column)))
}

/// A tile with its left half in the first register, and its right half in the second.
fn split(element: impl Fn(usize, usize) -> u16) -> Pair {
    from_fn(|at| element(at / LANES % SIDE, at / (LANES * SIDE) * LANES + at % LANES))
}

/// Undoes [`split`].
fn rows(pair: &Pair) -> Tile<u16> {
    tile(|row, column| pair[(column / LANES * SIDE + row) * LANES + column % LANES])
}

fn read_pair(registers: &[Tile<u8>]) -> Pair {
    let halves = registers.as_flattened().as_flattened().as_chunks().0;
    from_fn(|at| u16::from_le_bytes(halves[at]))
}

/// As many as fit.
fn write_halves(registers: &mut [Tile<u8>], values: Pair) {
    let halves = registers.as_flattened_mut().as_flattened_mut().as_chunks_mut().0;
    halves.iter_mut().zip(values).for_each(|(half, value)| *half = value.to_le_bytes());
}
