//! The instructions as the schedules speak of them.

use super::singles::*;
use super::{Op, Role};
use merlin_codegen::ir::{Address, Argument, Builder, Index};
pub use merlin_gemmini_lowering::POOL_LIMIT;

/// Flags of a local address. Without the first, it is a scratchpad row.
pub const ACCUMULATOR: i64 = 1 << 31;
pub const ADD_TO_ACCUMULATOR: i64 = 1 << 30;
pub const FULL_WIDTH: i64 = 1 << 29;
/// Times the number of a statistic, it makes a store feed the normaliser and write nothing.
pub const MEASURE: i64 = 1 << 26;
/// The local address that stands for no operand.
pub const NOWHERE: u32 = u32::MAX;

/// The greatest size, or distance between blocks, that an instruction can hold.
pub const COUNT_LIMIT: usize = u16::MAX as usize;
/// The greatest height or width that a pooling store can describe.
pub const POOL_EXTENT_LIMIT: usize = 255;

/// One of the three load configurations that the hardware keeps.
#[derive(Clone, Copy)]
pub enum Slot {
    Input,
    Weights,
    /// Biases and padding, which usually repeat one row.
    Broadcast,
}

impl Slot {
    pub const ALL: [Self; 3] = [Self::Input, Self::Weights, Self::Broadcast];
}

/// Some rows of a local memory.
#[derive(Clone)]
pub struct Block {
    pub row: Index,
    pub rows: Index,
    pub columns: Index,
}

impl Block {
    pub fn new(row: impl Into<Index>, rows: impl Into<Index>, columns: impl Into<Index>) -> Self {
        Self { row: row.into(), rows: rows.into(), columns: columns.into() }
    }

    fn nothing() -> Self {
        Self::new(NOWHERE, 1, 1)
    }
}

/// How the array takes its operands.
#[derive(Clone, Copy)]
pub struct Feeding {
    pub output_stationary: bool,
    /// Of the input, and of the weights.
    pub transposed: [bool; 2],
    /// Scratchpad rows from one row of the input to the next.
    pub input_stride: usize,
    /// The same for the sums, in the accumulator.
    pub sums_stride: usize,
}

impl Feeding {
    pub const PLAIN: Self = Self { output_stationary: false, transposed: [false; 2], input_stride: 1, sums_stride: 1 };
}

/// What a load does to each value.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Conversion {
    /// Multiplies int8 values, rounds to even and saturates.
    pub scale: f32,
    /// Reads int8 into the accumulator.
    pub widens: bool,
}

impl Conversion {
    pub const NONE: Self = Self { scale: 1.0, widens: false };
}

/// What a store applies to the sums, by the hardware's numbers.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Activation {
    #[default]
    None,
    Relu,
    LayerNorm,
    Gelu,
    Softmax,
}

impl Activation {
    pub fn numbered(number: i64) -> Option<Self> {
        [Self::None, Self::Relu, Self::LayerNorm, Self::Gelu, Self::Softmax].into_iter().find(|x| *x as i64 == number)
    }

    pub(crate) fn relu_if(relu: bool) -> Self {
        if relu { Self::Relu } else { Self::None }
    }

    /// The bits that a store's configuration holds. The normaliser keeps the third.
    pub(crate) fn low_bits(self) -> usize {
        self as usize % 4
    }
}

/// How stores narrow the accumulator, and the distance in bytes between the rows that they write.
#[derive(Clone)]
pub struct Narrowing {
    pub stride: usize,
    /// The bits of an f32.
    pub scale: Index,
    pub activation: Activation,
}

impl Narrowing {
    pub fn unscaled(stride: usize) -> Self {
        Self { stride, scale: 1f32.to_bits().into(), activation: Activation::None }
    }
}

/// A max pool over an image that has one pixel in each local row. Pairs are rows, then columns.
#[derive(Clone)]
pub struct Pooling {
    pub size: usize,
    pub stride: usize,
    pub padding: [Index; 2],
    pub image: [Index; 2],
    pub pooled: [usize; 2],
    /// Pixels from one row of the result to the next in memory.
    pub result_pitch: usize,
}

/// The constants of I-BERT's GELU and exponential, which both rest on the polynomial `(x + b)^2 + c`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Polynomial {
    pub b: i32,
    pub c: i32,
    /// For a softmax, the logarithm of 2 in the scale of the sums.
    pub ln2: Option<i32>,
}

pub trait Instructions {
    /// Calls an op's definition. The attributes that are not named take their defaults.
    fn issue(&mut self, op: &Op, pointers: &[Address], operands: &[Index], attributes: &[(&str, Index)]);

    /// Waits for the accelerator. A schedule needs it only for the local memories, within a [`task`].
    fn fence(&mut self) {
        self.issue(&FENCE, &[], &[], &[]);
    }

    /// Empties the accelerator's TLB.
    fn flush(&mut self) {
        self.issue(&FLUSH, &[], &[0.into()], &[]);
    }

    fn configure_array(&mut self, feeding: Feeding) {
        let attributes = [
            ("dataflow", (!feeding.output_stationary).into()),
            ("aStride", feeding.input_stride.into()),
            ("cStride", feeding.sums_stride.into()),
            ("aTranspose", feeding.transposed[0].into()),
            ("bTranspose", feeding.transposed[1].into()),
        ];
        self.issue(&CONFIG_EX, &[], &[], &attributes);
    }

    /// `block_rows` separates the blocks of a load that is wider than the array.
    fn configure_load(&mut self, slot: Slot, stride: usize, block_rows: usize) {
        self.configure_converting_load(slot, stride, block_rows, Conversion::NONE);
    }

    fn configure_converting_load(&mut self, slot: Slot, stride: usize, block_rows: usize, conversion: Conversion) {
        let attributes = [
            ("scale", conversion.scale.to_bits().into()),
            ("shrunk", conversion.widens.into()),
            ("id", (slot as usize).into()),
            ("block_mvin_stride", block_rows.into()),
        ];
        self.issue(&CONFIG_LD, &[], &[stride.into()], &attributes);
    }

    fn configure_store(&mut self, narrowing: Narrowing, pooling: Option<Pooling>) {
        let mut operands = vec![narrowing.stride.into()];
        let mut attributes = vec![("scale", narrowing.scale), ("activation", narrowing.activation.low_bits().into())];
        let Some(Pooling { size, stride, padding, image, pooled: [rows, columns], result_pitch }) = pooling else {
            return self.issue(&CONFIG_ST, &[], &operands, &attributes);
        };
        operands.extend(padding.into_iter().chain(image));
        let names = ["poolSize", "poolStride", "outRows", "outCols", "outPitch"];
        attributes.extend(names.into_iter().zip([size, stride, rows, columns, result_pitch].map(Index::from)));
        self.issue(&CONFIG_ST_POOLED, &[], &operands, &attributes);
    }

    /// Selects the first set of statistics too. A softmax lasts only until stores are next configured.
    fn configure_normaliser(&mut self, polynomial: Polynomial) {
        let bits = |value: i32| Index::from(value as u32);
        let Polynomial { b, c, ln2 } = polynomial;
        let shared = [("igeluQb", bits(b)), ("igeluQc", bits(c)), ("actMsb", ln2.is_some().into())];
        let Some(ln2) = ln2 else { return self.issue(&CONFIG_NORM, &[], &[], &shared) };
        for (is_inverse, constant) in [(false, ln2), (true, (1 << 16) / ln2)] {
            let own = [("qConstType", is_inverse.into()), ("qConst", bits(constant))];
            self.issue(&CONFIG_NORM, &[], &[], &[&shared[..], &own].concat());
        }
    }

    fn mvin(&mut self, slot: Slot, from: Address, to: Block) {
        self.issue([&MVIN, &MVIN2, &MVIN3][slot as usize], &[from], &[to.row, to.rows, to.columns], &[]);
    }

    fn mvout(&mut self, to: Address, from: Block) {
        self.issue(&MVOUT, &[to], &[from.row, from.rows, from.columns], &[]);
    }

    /// Multiplies `input` into `sums`, by new weights or by those already in the array.
    fn multiply(&mut self, input: Block, weights: Option<Block>, sums: Block) {
        let compute = if weights.is_some() { &COMPUTE_PRELOADED } else { &COMPUTE_ACCUMULATED };
        self.issue(&PRELOAD, &[], &pair(weights.unwrap_or_else(Block::nothing), sums), &[]);
        self.issue(compute, &[], &pair(input, Block::nothing()), &[]);
    }

    /// The same when outputs are stationary, and so both operands stream.
    fn multiply_streams(&mut self, input: Block, weights: Block, sums: Block) {
        self.issue(&PRELOAD, &[], &pair(Block::nothing(), sums), &[]);
        self.issue(&COMPUTE_PRELOADED, &[], &pair(input, weights), &[]);
    }
}

/// Writes work for the accelerator. The fences around it follow from the memory that it uses.
pub fn task(code: &mut Builder, body: impl FnOnce(&mut Builder)) {
    let is_first = !code.has_tasks();
    code.task(Builder::fence, |code| {
        code.when(is_first.into(), Builder::flush);
        body(code);
    });
}

impl Instructions for Builder {
    fn issue(&mut self, op: &Op, pointers: &[Address], operands: &[Index], attributes: &[(&str, Index)]) {
        let mut arguments: Vec<_> = pointers.iter().cloned().map(Argument::Address).map(Some).collect();
        arguments.extend(operands.iter().cloned().map(Argument::Index).map(Some));
        let default = |role: Role| role.default().map(|value| Argument::Index(value.into()));
        arguments.extend(op.parameters[arguments.len()..].iter().map(|parameter| default(parameter.role)));
        for (name, value) in attributes {
            arguments[op.position(name)] = Some(Argument::Index(value.clone()));
        }
        let arguments: Option<Vec<_>> = arguments.into_iter().collect();
        self.call(op.function(), arguments.expect("a schedule gives every required parameter"));
    }
}

fn pair(first: Block, second: Block) -> [Index; 6] {
    [first.row, second.row, first.rows, first.columns, second.rows, second.columns]
}
