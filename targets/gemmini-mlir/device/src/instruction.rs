//! Gemmini's instructions as typed values. Decoding needs no device state.

use crate::Fault;

/// `mvin`, `mvin2` and `mvin3` each have a configuration of their own.
pub(crate) const LOAD_SLOTS: usize = 3;

const NORMALISER: Fault = Fault::NotModelled("the normaliser (layer norm, softmax, GELU)");

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Instruction {
    Flush,
    ConfigExecute(ExecuteConfig),
    ConfigLoad {
        slot: usize,
        config: LoadConfig,
    },
    ConfigStore(StoreConfig),
    /// A load from address 0 writes zeros.
    Load {
        slot: usize,
        from: u64,
        to: Tile,
    },
    Store {
        from: Tile,
        to: u64,
    },
    /// `stationary` is B when weights are stationary, and D when outputs are.
    Preload {
        stationary: Tile,
        result: Tile,
    },
    /// `A * B + D`, where `streamed` is whichever of B and D is not stationary.
    Compute {
        a: Tile,
        streamed: Tile,
        uses_preload: bool,
    },
}

/// A matrix in local memory.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Tile {
    pub address: LocalAddress,
    pub rows: usize,
    pub cols: usize,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum LocalAddress {
    /// All ones: an operand of zeros, or a result to discard.
    #[default]
    Nowhere,
    Scratchpad {
        row: usize,
    },
    /// `accumulate` applies to writes, and `full_width` (int32, unscaled) to reads.
    Accumulator {
        row: usize,
        accumulate: bool,
        full_width: bool,
    },
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct ExecuteConfig {
    /// Local rows between consecutive rows of A.
    pub a_stride: usize,
    /// Likewise for the result.
    pub result_stride: usize,
    /// Absent when the instruction sets only the strides.
    pub mode: Option<ExecuteMode>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct ExecuteMode {
    pub dataflow: Dataflow,
    pub transpose_a: bool,
    pub transpose_b: bool,
    /// Applies to results that go to the scratchpad.
    pub relu: bool,
    /// The rounding right shift of output-stationary results that go to the scratchpad.
    pub shift: u32,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Dataflow {
    #[default]
    OutputStationary,
    WeightStationary,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct LoadConfig {
    /// Bytes between rows in main memory.
    pub stride: u64,
    /// Applies to int8 data only.
    pub scale: f32,
    /// Whether loads to the accumulator read int8 instead of int32.
    pub shrunk: bool,
    /// Local rows between the array-wide blocks of a wide load.
    pub block_stride: usize,
    /// Each row is also written into this many minus one rows before it, each time further right.
    pub pixel_repeats: usize,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct StoreConfig {
    /// Bytes between rows in main memory.
    pub stride: u64,
    /// Like `relu`, it applies to int8 stores from the accumulator only.
    pub scale: f32,
    pub relu: bool,
    pub pooling: Option<Pooling>,
}

/// Max pooling of an image that has one pixel per local row.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Pooling {
    pub window: usize,
    pub stride: usize,
    pub pad_top: usize,
    pub pad_left: usize,
    pub input_rows: usize,
    pub input_cols: usize,
    pub output_rows: usize,
    pub output_cols: usize,
    /// Pixels between output rows in main memory.
    pub output_pitch: usize,
}

impl Pooling {
    pub(crate) fn rows_read(&self) -> usize {
        self.output_rows * self.output_cols * self.window * self.window
    }
}

impl Instruction {
    pub fn decode(funct: u8, rs1: u64, rs2: u64) -> Result<Self, Fault> {
        let load = |slot| Self::Load { slot, from: rs1, to: tile(rs2) };
        Ok(match funct {
            0 => match field(rs1, 1, 0) {
                0 => Self::ConfigExecute(execute_config(rs1, rs2)?),
                1 => load_config(rs1, rs2)?,
                2 => Self::ConfigStore(store_config(rs1, rs2)?),
                _ => return Err(NORMALISER),
            },
            1 => load(1),
            2 => load(0),
            14 => load(2),
            3 => match tile(rs2) {
                Tile { address: LocalAddress::Accumulator { .. }, .. } if field(rs2, 28, 26) != 0 => {
                    return Err(NORMALISER);
                }
                from => Self::Store { from, to: rs1 },
            },
            4 | 5 => Self::Compute { a: tile(rs1), streamed: tile(rs2), uses_preload: funct == 4 },
            6 => Self::Preload { stationary: tile(rs1), result: tile(rs2) },
            7 => Self::Flush,
            8..=13 => return Err(Fault::NotModelled("the hardware matmul loop")),
            15..=21 => return Err(Fault::NotModelled("the hardware convolution loop")),
            126 => return Err(Fault::NotModelled("access to performance counters")),
            _ => return Err(Fault::UnknownFunct(funct)),
        })
    }
}

fn tile(bits: u64) -> Tile {
    let row = field(bits, 28, 0);
    let address = match bits as u32 {
        u32::MAX => LocalAddress::Nowhere,
        _ if flag(bits, 31) => {
            LocalAddress::Accumulator { row, accumulate: flag(bits, 30), full_width: flag(bits, 29) }
        }
        _ => LocalAddress::Scratchpad { row },
    };
    Tile { address, rows: field(bits, 63, 48), cols: field(bits, 47, 32) }
}

fn execute_config(rs1: u64, rs2: u64) -> Result<ExecuteConfig, Fault> {
    let mode = if flag(rs1, 7) { None } else { Some(execute_mode(rs1, rs2)?) };
    Ok(ExecuteConfig { a_stride: field(rs1, 31, 16), result_stride: field(rs2, 63, 48), mode })
}

fn execute_mode(rs1: u64, rs2: u64) -> Result<ExecuteMode, Fault> {
    let dataflow = if flag(rs1, 2) { Dataflow::WeightStationary } else { Dataflow::OutputStationary };
    let (transpose_a, transpose_b, shift) = (flag(rs1, 8), flag(rs1, 9), rs2 as u32);
    // There is one transposer, and stationary outputs need it for an A that is not transposed.
    match (dataflow, transpose_a, transpose_b) {
        (Dataflow::WeightStationary, true, true) => {
            Err(Fault::Unsupported("transposing both A and B when weights are stationary"))
        }
        (Dataflow::OutputStationary, false, true) => {
            Err(Fault::Unsupported("transposing only B when outputs are stationary"))
        }
        _ if shift >= 32 => Err(Fault::Unsupported("a result shift of 32 or more")),
        _ => Ok(ExecuteMode { dataflow, transpose_a, transpose_b, relu: relu(field(rs1, 4, 3))?, shift }),
    }
}

fn load_config(rs1: u64, rs2: u64) -> Result<Instruction, Fault> {
    let slot = field(rs1, 4, 3);
    if slot >= LOAD_SLOTS {
        return Err(Fault::Unsupported("a fourth load configuration"));
    }
    let config = LoadConfig {
        stride: rs2,
        scale: scale(rs1),
        shrunk: flag(rs1, 2),
        block_stride: field(rs1, 31, 16),
        pixel_repeats: field(rs1, 15, 8),
    };
    Ok(Instruction::ConfigLoad { slot, config })
}

fn store_config(rs1: u64, rs2: u64) -> Result<StoreConfig, Fault> {
    let pooling = Pooling {
        stride: field(rs1, 5, 4),
        window: field(rs1, 7, 6),
        pad_top: field(rs1, 9, 8),
        pad_left: field(rs1, 11, 10),
        output_pitch: field(rs1, 31, 24),
        output_rows: field(rs1, 39, 32),
        output_cols: field(rs1, 47, 40),
        input_rows: field(rs1, 55, 48),
        input_cols: field(rs1, 63, 56),
    };
    let pooling = (pooling.stride != 0).then_some(pooling);
    Ok(StoreConfig { stride: (rs2 as u32).into(), scale: scale(rs2), relu: relu(field(rs1, 3, 2))?, pooling })
}

fn relu(activation: usize) -> Result<bool, Fault> {
    if activation <= 1 { Ok(activation == 1) } else { Err(NORMALISER) }
}

fn scale(bits: u64) -> f32 {
    f32::from_bits((bits >> 32) as u32)
}

fn field(bits: u64, high: u32, low: u32) -> usize {
    (bits << (63 - high) >> (63 - high + low)) as usize
}

fn flag(bits: u64, bit: u32) -> bool {
    field(bits, bit, bit) == 1
}
