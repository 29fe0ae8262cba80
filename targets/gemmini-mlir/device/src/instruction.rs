//! Gemmini's instructions as typed values. Decoding needs no device state.

use crate::fault::Fault;

/// `mvin`, `mvin2` and `mvin3` each have a configuration of their own.
pub const LOAD_SLOTS: usize = 3;

/// The bit of a local address that asks for int32.
pub const FULL_WIDTH_BIT: u32 = 29;

/// What the reservation station takes, from the CPU or from a loop.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Instruction {
    Flush,
    ConfigExecute(ExecuteConfig),
    ConfigLoad {
        slot: usize,
        config: LoadConfig,
    },
    ConfigStore(StoreConfig),
    ConfigNormaliser(NormaliserConfig),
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
    /// A store to the scratchpad, at row `to` and every `stride` rows after it.
    StoreLocal {
        from: Tile,
        to: usize,
        stride: usize,
    },
    /// A store that only feeds the normaliser, and writes nothing.
    Measure {
        from: Tile,
        statistic: Statistic,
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

impl LocalAddress {
    #[inline]
    pub fn is_accumulator(self) -> bool {
        matches!(self, Self::Accumulator { .. })
    }

    #[inline]
    pub fn accumulates(self) -> bool {
        matches!(self, Self::Accumulator { accumulate: true, .. })
    }

    #[inline]
    pub fn is_full_width(self) -> bool {
        matches!(self, Self::Accumulator { full_width: true, .. })
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct ExecuteConfig {
    /// Local rows between consecutive rows of A.
    pub a_stride: usize,
    /// Likewise for the result.
    pub result_stride: usize,
    /// Absent when the instruction sets only the strides.
    pub mode: Option<ExecuteMode>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct ExecuteMode {
    pub dataflow: Dataflow,
    pub transpose_a: bool,
    pub transpose_b: bool,
    /// Applies to results that go to the scratchpad, and to operands in the accumulator.
    pub relu: bool,
    /// The rounding right shift of output-stationary results.
    pub shift: u32,
    /// Applies to operands in the accumulator.
    pub scale: f32,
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

impl LoadConfig {
    #[inline]
    pub fn reads_int32(&self, to: Tile) -> bool {
        to.address.is_accumulator() && !self.shrunk
    }

    /// How many times a row is written. Repeats that would leave its half of the scratchpad are dropped.
    #[inline]
    pub fn repeats_at(&self, row: usize, half: usize) -> usize {
        self.pixel_repeats.clamp(1, row.checked_sub(half).unwrap_or(row) + 1)
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct StoreConfig {
    /// Bytes between rows in main memory.
    pub stride: u64,
    /// Like the activation before it, it applies to int8 stores from the accumulator only.
    pub scale: f32,
    pub activation: Activation,
    pub pooling: Option<Pooling>,
}

impl StoreConfig {
    /// A scale of all ones leaves the earlier one in place.
    pub const KEEP_SCALE: f32 = f32::from_bits(u32::MAX);

    pub fn update(&mut self, config: Self) {
        let keeps_scale = config.scale.to_bits() == Self::KEEP_SCALE.to_bits();
        *self = Self { scale: if keeps_scale { self.scale } else { config.scale }, ..config };
    }
}

/// Softmax is `None`, followed by a [`NormaliserConfig`] that asks for it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Activation {
    #[default]
    None,
    Relu,
    LayerNorm,
    Gelu,
}

impl Activation {
    pub fn decode(two_bits: usize) -> Self {
        [Self::None, Self::Relu, Self::LayerNorm, Self::Gelu][two_bits]
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct NormaliserConfig {
    /// The set of statistics that later stores use.
    pub set: usize,
    pub constants: Option<NormaliserConstants>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct NormaliserConstants {
    pub is_softmax: bool,
    /// The polynomial is `(x + b)^2 + c`.
    pub b: i32,
    pub c: i32,
    /// The logarithm of 2 in the data's scale, or its inverse.
    pub ln2: i32,
    pub is_ln2_inverse: bool,
}

/// What the normaliser does with a row. `Mean`, `Deviation` and `ExponentialTotal` finish what the one before each adds up.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Statistic {
    Sum,
    Mean,
    Squares,
    Deviation,
    Max,
    Exponentials,
    ExponentialTotal,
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
    /// The image leaves as it is, which the hardware does not count as pooling.
    pub is_whole_image: bool,
}

impl Pooling {
    pub fn rows_read(&self) -> usize {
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
                2 => Self::ConfigStore(store_config(rs1, rs2)),
                _ => Self::ConfigNormaliser(normaliser_config(rs1, rs2)),
            },
            1 => load(1),
            2 => load(0),
            14 => load(2),
            3 => match (tile(rs2), statistic(rs2)) {
                (Tile { address: LocalAddress::Accumulator { .. }, .. }, Some(statistic)) => {
                    Self::Measure { from: tile(rs2 & !(0b111 << 26)), statistic }
                }
                (from, _) => Self::Store { from, to: rs1 },
            },
            4 | 5 => Self::Compute { a: tile(rs1), streamed: tile(rs2), uses_preload: funct == 4 },
            6 => Self::Preload { stationary: tile(rs1), result: tile(rs2) },
            7 => Self::Flush,
            23 if flag(rs1, 31) => {
                return Err(Fault::Unsupported("a local store to the accumulator; store to the scratchpad"));
            }
            23 => Self::StoreLocal { from: tile(rs2), to: field(rs1, 31, 0), stride: field(rs1, 63, 32) },
            _ => return Err(Fault::UnknownFunct(funct)),
        })
    }
}

fn tile(bits: u64) -> Tile {
    let row = field(bits, 28, 0);
    let address = match bits as u32 {
        u32::MAX => LocalAddress::Nowhere,
        _ if flag(bits, 31) => {
            LocalAddress::Accumulator { row, accumulate: flag(bits, 30), full_width: flag(bits, FULL_WIDTH_BIT) }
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
            Err(Fault::Unsupported("transposing both A and B when weights are stationary; transpose one in memory"))
        }
        (Dataflow::OutputStationary, false, true) => {
            Err(Fault::Unsupported("transposing only B when outputs are stationary; transpose it in memory"))
        }
        _ if shift >= 32 => Err(Fault::Unsupported("a result shift of 32 or more; shift by less")),
        _ => Ok(ExecuteMode {
            dataflow,
            transpose_a,
            transpose_b,
            relu: field(rs1, 4, 3) == 1,
            shift,
            scale: scale(rs1),
        }),
    }
}

fn load_config(rs1: u64, rs2: u64) -> Result<Instruction, Fault> {
    let slot = field(rs1, 4, 3);
    if slot >= LOAD_SLOTS {
        return Err(Fault::Unsupported("a fourth load configuration; use slot 0, 1 or 2"));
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

fn store_config(rs1: u64, rs2: u64) -> StoreConfig {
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
        is_whole_image: field(rs1, 5, 4) == 0,
    };
    let pooling = match (pooling.stride, pooling.window) {
        (0, 0) => None,
        // A window with no stride stores a whole image as it is.
        (0, _) => {
            let (output_rows, output_cols) = (pooling.input_rows, pooling.input_cols);
            Some(Pooling { window: 1, stride: 1, pad_top: 0, pad_left: 0, output_rows, output_cols, ..pooling })
        }
        _ => Some(pooling),
    };
    let activation = Activation::decode(field(rs1, 3, 2));
    StoreConfig { stride: (rs2 as u32).into(), scale: scale(rs2), activation, pooling }
}

fn normaliser_config(rs1: u64, rs2: u64) -> NormaliserConfig {
    let constants = NormaliserConstants {
        is_softmax: flag(rs1, 16),
        b: rs2 as i32,
        c: (rs2 >> 32) as i32,
        ln2: (rs1 >> 32) as i32,
        is_ln2_inverse: flag(rs1, 18),
    };
    NormaliserConfig { set: field(rs1, 15, 8), constants: (!flag(rs1, 17)).then_some(constants) }
}

fn statistic(address: u64) -> Option<Statistic> {
    use Statistic::*;
    let number = field(address, 28, 26).checked_sub(1)?;
    Some([Sum, Mean, Squares, Deviation, Max, Exponentials, ExponentialTotal][number])
}

fn scale(bits: u64) -> f32 {
    f32::from_bits((bits >> 32) as u32)
}

pub fn field(bits: u64, high: u32, low: u32) -> usize {
    (bits << (63 - high) >> (63 - high + low)) as usize
}

pub fn flag(bits: u64, bit: u32) -> bool {
    field(bits, bit, bit) == 1
}
