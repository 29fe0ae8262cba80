//! Instruction encoders, and a device with memory to run them on.

use merlin_gemmini_device::Gemmini;
use merlin_gemmini_hardware::{Hardware, Isa};
use merlin_sim::{Command, Coprocessor, MEMORY_BASE, Memory, Refusal};
use proptest::test_runner::{Config, RngSeed};

pub const INPUT: u64 = MEMORY_BASE;
pub const OUTPUT: u64 = MEMORY_BASE + 0x8000;

pub const ACC: u64 = 1 << 31;
pub const ADD: u64 = 1 << 30;
pub const FULL: u64 = 1 << 29;
pub const NOWHERE: u64 = 0xffff_ffff;

// Options of `config_ex`, `config_ld` and `config_st`.
pub const WEIGHT_STATIONARY: u64 = 1 << 2;
pub const TRANSPOSE_A: u64 = 1 << 8;
pub const TRANSPOSE_B: u64 = 1 << 9;
pub const SHRUNK: u64 = 1 << 2;
/// The usual block stride.
pub const BLOCKS: u64 = 16 << 16;
pub const RELU: u64 = 1 << 2;

/// A funct and two operands.
pub type Encoded = (u8, u64, u64);

pub fn command((funct, rs1, rs2): Encoded) -> Command {
    Command { custom: 3, funct, rs1, rs2, ..Command::default() }
}

pub fn seeded(cases: u32) -> Config {
    Config { cases, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() }
}

pub fn tile(address: u64, rows: u64, cols: u64) -> u64 {
    rows << 48 | cols << 32 | address
}

pub fn config_ex(options: u64, a_stride: u64, result_stride: u64, shift: u64) -> Encoded {
    (0, a_stride << 16 | options, result_stride << 48 | shift)
}

pub fn config_ld(options: u64, stride: u64, scale: f32) -> Encoded {
    (0, u64::from(scale.to_bits()) << 32 | options | 1, stride)
}

pub fn config_st(options: u64, stride: u64, scale: f32) -> Encoded {
    (0, options | 2, u64::from(scale.to_bits()) << 32 | stride)
}

pub fn mvin(offset: u64, to: u64) -> Encoded {
    (2, INPUT + offset, to)
}

pub fn mvout(from: u64) -> Encoded {
    (3, OUTPUT, from)
}

pub fn preload(stationary: u64, result: u64) -> Encoded {
    (6, stationary, result)
}

pub fn compute_preloaded(a: u64, streamed: u64) -> Encoded {
    (4, a, streamed)
}

pub fn compute_accumulated(a: u64, streamed: u64) -> Encoded {
    (5, a, streamed)
}

/// Small values that follow no pattern of rows or columns.
pub fn noise(count: usize) -> Vec<i8> {
    (0..count as u32).map(|index| (index.wrapping_pow(2).wrapping_mul(2_654_435_761) >> 29) as i8 - 4).collect()
}

/// Packs 16-bit fields, lowest first.
pub fn quarters(fields: [u64; 4]) -> u64 {
    fields.iter().rev().fold(0, |bits, field| bits << 16 | field)
}

/// A matmul loop over `sizes` (rows, columns, depth), with A, B, D and C as addresses and strides.
pub fn loop_ws(dim: u64, sizes: [u64; 3], [a, b, d, c]: [(u64, u64); 4], options: u64, modes: u64) -> [Encoded; 6] {
    let bounds = |of: &dyn Fn(u64) -> u64| quarters([of(sizes[0]), of(sizes[1]), of(sizes[2]), 0]);
    let (padding, tiles) = (bounds(&|size| size.next_multiple_of(dim) - size), bounds(&|size| size.div_ceil(dim)));
    [(9, padding, tiles), (10, a.0, b.0), (11, d.0, c.0), (12, a.1, b.1), (13, d.1, c.1), (8, options, modes)]
}

pub fn int8(values: &[i8]) -> Vec<u8> {
    values.iter().map(|&value| value as u8).collect()
}

pub fn int32(values: &[i32]) -> Vec<u8> {
    values.iter().flat_map(|value| value.to_le_bytes()).collect()
}

/// Runs `program` with `input` at [`INPUT`].
pub fn run(dim: usize, input: &[u8], program: &[Encoded]) -> Result<(Gemmini, Memory), Refusal> {
    run_on(&hardware(dim, Isa::Current), input, program)
}

pub fn hardware(dim: usize, isa: Isa) -> Hardware {
    Hardware { dim, isa, ..Hardware::chipyard_default() }
}

pub fn run_on(hardware: &Hardware, input: &[u8], program: &[Encoded]) -> Result<(Gemmini, Memory), Refusal> {
    let mut device = Gemmini::new(hardware);
    let mut memory = Memory::new(0x10000);
    memory.write(INPUT, input.len()).unwrap().copy_from_slice(input);
    for &encoded in program {
        device.execute(command(encoded), &mut memory, None)?;
    }
    Ok((device, memory))
}

/// Checks that `program` leaves `expected` at [`OUTPUT`], and nothing just after it.
#[track_caller]
pub fn check(dim: usize, input: &[u8], program: &[Encoded], expected: &[u8]) {
    check_on(&hardware(dim, Isa::Current), input, program, expected);
}

#[track_caller]
pub fn check_on(hardware: &Hardware, input: &[u8], program: &[Encoded], expected: &[u8]) {
    let (_, memory) = run_on(hardware, input, program).unwrap();
    assert_eq!(memory.read(OUTPUT, expected.len() + 4).unwrap(), [expected, &[0; 4]].concat());
}
