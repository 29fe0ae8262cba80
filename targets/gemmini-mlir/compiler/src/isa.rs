//! The instructions that we emit, and their encodings, which Gemmini v0.7.1 and today's agree on.

use merlin_codegen::ir::{Address, Argument, Builder, Function, FunctionKind, Index, Register};

/// Flags of a local address. Without the first, it is a scratchpad row.
pub const ACCUMULATOR: i64 = 1 << 31;
pub const ADD_TO_ACCUMULATOR: i64 = 1 << 30;
pub const FULL_WIDTH: i64 = 1 << 29;
/// The local address that stands for no operand.
const NOWHERE: u32 = u32::MAX;

/// The greatest pooling window, stride and padding.
pub const POOL_LIMIT: usize = 3;
/// The greatest height or width that a pooling store can describe.
pub const POOL_EXTENT_LIMIT: usize = 255;

/// One of the three load configurations that the hardware keeps.
#[derive(Clone, Copy)]
pub enum Slot {
    Input,
    Weights,
    /// Repeats one row: biases and padding.
    Broadcast,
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

    fn arguments(self) -> [Argument; 3] {
        [self.row, self.rows, self.columns].map(Argument::Index)
    }
}

/// How stores narrow the accumulator, and the distance in bytes between the rows that they write.
#[derive(Clone)]
pub struct Narrowing {
    pub stride: usize,
    /// The bits of an f32.
    pub scale: Index,
    pub relu: bool,
}

impl Narrowing {
    pub fn unscaled(stride: usize) -> Self {
        Self { stride, scale: 1f32.to_bits().into(), relu: false }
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

/// Gemmini's instructions as calls of the functions in [`definitions`].
pub trait Instructions {
    /// Waits for the accelerator, and orders its memory accesses with the CPU's.
    fn fence(&mut self);
    /// Empties the accelerator's TLB.
    fn flush(&mut self);
    fn configure_weight_stationary(&mut self);
    /// `block_rows` separates the blocks of a load that is wider than the array.
    fn configure_load(&mut self, slot: Slot, stride: usize, block_rows: usize);
    /// Makes the slot's loads read int8 into the accumulator.
    fn configure_widening_load(&mut self, slot: Slot, stride: usize, block_rows: usize);
    fn configure_store(&mut self, narrowing: Narrowing, pooling: Option<Pooling>);
    fn mvin(&mut self, slot: Slot, from: Address, to: Block);
    fn mvout(&mut self, to: Address, from: Block);
    /// Multiplies `input` into `sums`, by new weights or by those already in the array.
    fn multiply(&mut self, input: Block, weights: Option<Block>, sums: Block);
}

const LOADS: [(&str, u32); 3] = [("gemmini_mvin", 2), ("gemmini_mvin2", 1), ("gemmini_mvin3", 14)];

impl Instructions for Builder {
    fn fence(&mut self) {
        self.assembly("fence", []);
    }

    fn flush(&mut self) {
        self.call("gemmini_flush", []);
    }

    fn configure_weight_stationary(&mut self) {
        self.call("gemmini_config_ex", []);
    }

    fn configure_load(&mut self, slot: Slot, stride: usize, block_rows: usize) {
        self.call("gemmini_config_ld", load_configuration(slot, stride, block_rows, false));
    }

    fn configure_widening_load(&mut self, slot: Slot, stride: usize, block_rows: usize) {
        self.call("gemmini_config_ld", load_configuration(slot, stride, block_rows, true));
    }

    fn configure_store(&mut self, narrowing: Narrowing, pooling: Option<Pooling>) {
        let mut fields = vec![narrowing.stride.into(), narrowing.scale, narrowing.relu.into()];
        let name = if pooling.is_some() { "gemmini_config_st_pooled" } else { "gemmini_config_st" };
        if let Some(Pooling { size, stride, padding, image, pooled, result_pitch }) = pooling {
            fields.extend([size, stride, pooled[0], pooled[1], result_pitch].map(Index::from));
            fields.extend(padding.into_iter().chain(image));
        }
        self.call(name, fields.into_iter().map(Argument::Index).collect::<Vec<_>>());
    }

    fn mvin(&mut self, slot: Slot, from: Address, to: Block) {
        self.call(LOADS[slot as usize].0, [&[Argument::Address(from)], &to.arguments()[..]].concat());
    }

    fn mvout(&mut self, to: Address, from: Block) {
        self.call("gemmini_mvout", [&[Argument::Address(to)], &from.arguments()[..]].concat());
    }

    fn multiply(&mut self, input: Block, weights: Option<Block>, sums: Block) {
        let compute = if weights.is_some() { "gemmini_compute_preloaded" } else { "gemmini_compute_accumulated" };
        let weights = weights.unwrap_or_else(nothing);
        self.call("gemmini_preload", [weights.arguments(), sums.arguments()].concat());
        self.call(compute, input.arguments());
    }
}

fn load_configuration(slot: Slot, stride: usize, block_rows: usize, widens: bool) -> [Argument; 4] {
    [slot as usize, stride, block_rows, widens.into()].map(|field| Argument::Index(field.into()))
}

fn nothing() -> Block {
    Block::new(NOWHERE, 1, 1)
}

/// One always-inlined function for each instruction.
pub fn definitions() -> Vec<Function> {
    let one = || Index::from(1);
    let unit_scale = || (Index::from(1f32.to_bits()), 32);
    let mut functions = vec![
        define("gemmini_flush", 7, "Empties the TLB.", |_| [0, 0].map(|zero| Register::Fields(vec![(zero.into(), 0)]))),
        define("gemmini_config_ex", 0, "Weight-stationary, with unit strides.", |_| {
            [vec![unit_scale(), (one(), 16), (one(), 2)], vec![(one(), 48)]].map(Register::Fields)
        }),
        define("gemmini_config_ld", 0, "Sets up one of the three kinds of load, unscaled.", |code| {
            let [slot, stride, block_rows, widens] =
                ["slot", "stride", "block_rows", "widens"].map(|name| code.index_parameter(name));
            [vec![unit_scale(), (block_rows, 16), (one(), 8), (slot, 3), (widens, 2), (one(), 0)], vec![(stride, 0)]]
                .map(Register::Fields)
        }),
        define("gemmini_config_st", 0, "Sets up stores.", |code| store_configuration(code, &[])),
        define("gemmini_config_st_pooled", 0, "Sets up stores that take a max pool.", |code| {
            let window = [("size", 6), ("step", 4), ("out_rows", 32), ("out_columns", 40), ("out_pitch", 24)];
            let image = [("top", 8), ("left", 10), ("rows", 48), ("columns", 56)];
            store_configuration(code, &[&window[..], &image[..]].concat())
        }),
        define("gemmini_mvout", 3, "Stores local rows.", |code| transfer(code, true)),
        define("gemmini_preload", 6, "Names the next weights and sums.", |code| [block(code), block(code)]),
    ];
    for (name, funct) in LOADS {
        functions.push(define(name, funct, "Loads local rows; zeros from address 0.", |code| transfer(code, false)));
    }
    for (name, funct) in [("gemmini_compute_preloaded", 4), ("gemmini_compute_accumulated", 5)] {
        functions.push(define(name, funct, "Streams rows through the array.", |code| [block(code), packed(nothing())]));
    }
    functions
}

fn define(name: &str, funct: u32, summary: &str, operands: impl FnOnce(&mut Builder) -> [Register; 2]) -> Function {
    let mut code = Builder::default();
    let operands = operands(&mut code);
    code.assembly(format!(".insn r 0x7b, 3, {funct}, x0, %0, %1"), operands);
    code.finish(name, FunctionKind::TargetOp, summary)
}

fn store_configuration(code: &mut Builder, pooling: &[(&'static str, u32)]) -> [Register; 2] {
    let [stride, scale, relu] = ["stride", "scale", "relu"].map(|name| code.index_parameter(name));
    let mut mode = vec![(relu, 2), (2.into(), 0)];
    mode.extend(pooling.iter().map(|&(name, bit)| (code.index_parameter(name), bit)));
    [mode, vec![(scale, 32), (stride, 0)]].map(Register::Fields)
}

fn transfer(code: &mut Builder, writes_memory: bool) -> [Register; 2] {
    [Register::Address(code.pointer_parameter("memory", writes_memory)), block(code)]
}

fn block(code: &mut Builder) -> Register {
    let [row, rows, columns] = ["row", "rows", "columns"].map(|name| code.index_parameter(name));
    packed(Block { row, rows, columns })
}

fn packed(block: Block) -> Register {
    Register::Fields(vec![(block.rows, 48), (block.columns, 32), (block.row, 0)])
}
