//! A block-scaled product on the MX Gemmini.
//!
//! Each tile of the result takes slices of the depth in turn. While the array multiplies one slice, the next one's
//! operands arrive in the other buffer, and its scales in the other half of theirs.

use crate::EVERYONE;
use crate::residence::{Residence, shared};
use crate::transfer::{self, Side, Window, sides, tile_start};
use merlin_buffer::op::Scaled;
use merlin_buffer::reference::scalar::bitcast;
use merlin_buffer::{DType, Scalar, TensorType};
use merlin_codegen::LayerBuilder;
use merlin_codegen::ir::{Address, Argument, Arithmetic, Base, Builder, Compute, Index};
use merlin_radiance_hardware::array::{self, ACCUMULATOR, Format, SCALE_HALF, SIDE, command, configure, skip};
use merlin_radiance_hardware::{BANK_BYTES, HOST_OFFSET, LINE_BYTES};

/// A slice fills a bank at most.
const SCALE_BYTES: usize = BANK_BYTES / Scaled::BLOCK;
/// Each operand's scales on their way, and then its table of fp8 codes. The array reads no operand from this bank.
pub const ROOM: usize = 2 * (SCALE_BYTES + LINE_BYTES);
/// With more, a slice of one block would not fit half a bank.
const MOST_COLUMNS_IN_PLACE: usize = 256;

/// Whether the array can write a result, which it stores in whole rows of whole tiles, to its place in shared memory.
pub fn can_store_in_place(result: &TensorType) -> bool {
    matches!(result.shape[..], [.., m, n] if m % SIDE == 0 && n % SIDE == 0 && n <= MOST_COLUMNS_IN_PLACE)
}

/// One operand, as a batch of matrices.
struct Operand {
    address: Address,
    ty: TensorType,
    scales: Address,
    scale_type: TensorType,
    /// For a format of under eight bits: the table of the fp8 codes of its values.
    widening: Option<Address>,
}

struct Product {
    operands: [Operand; 2],
    result: Address,
    result_type: TensorType,
    /// Along M, N and K: the whole, and a slice.
    extents: [usize; 3],
    slice: [usize; 3],
    /// Of each of the two buffers.
    buffer_bytes: usize,
    room: usize,
}

/// The matrix of the batch, and the first row and column of a tile.
struct Tile {
    matrix: Index,
    start: [Index; 2],
}

pub fn compile<'a>(layer: &mut LayerBuilder<'_, 'a>, op: &'a Scaled, residence: &Residence<'a>) {
    let program = layer.program();
    let batched = |name: &str| {
        let ty = program.type_of(name);
        let (batch, &[rows, columns]) = ty.shape.split_last_chunk().expect("the verifier compares ranks");
        TensorType::new([batch.iter().product(), rows, columns], ty.dtype)
    };
    let operands = [(&op.lhs, &op.scales[0]), (&op.rhs, &op.scales[1])].map(|(name, scales)| {
        let ty = batched(name);
        let fp8 = |code: i64| {
            bitcast(bitcast(Scalar::Int(code), DType::U8, ty.dtype), DType::F8E4M3, DType::U8).as_i64() as u8
        };
        let widening = (ty.dtype != DType::F8E4M3)
            .then(|| layer.constant("widening", Vec::from_iter((0..LINE_BYTES as i64).map(fp8))));
        Operand {
            address: residence.operand(layer, name),
            scales: residence.operand(layer, scales),
            scale_type: batched(scales),
            ty,
            widening,
        }
    });
    let (result, result_type) = (residence.result(layer), batched(&layer.command.dst));
    let extents = [result_type.shape[1], result_type.shape[2], operands[0].ty.shape[2]];
    // The cores read other things meanwhile, so the buffers have whole banks to themselves.
    let buffer_bytes = (residence.workspace(layer.command) / BANK_BYTES).min(2) * BANK_BYTES / 2;
    let slice = slice(extents, buffer_bytes, result.base == Base::Shared);
    Product { operands, result, result_type, extents, slice, buffer_bytes, room: residence.array_room }
        .emit(&mut layer.code);
}

/// The extents that are estimated to take the fewest cycles. The depth's divides the whole, as bounds must not change.
fn slice([m, n, k]: [usize; 3], buffer_bytes: usize, in_place: bool) -> [usize; 3] {
    /// Cycles for a slice's commands, barriers and waits.
    const OVERHEAD: usize = 700;
    let lengths = |whole: usize| (SIDE..=whole.next_multiple_of(SIDE).min(ACCUMULATOR / SIDE)).step_by(SIDE);
    let tiles = lengths(m).flat_map(|rows| lengths(n).map(move |columns| [rows, columns]));
    let fits = |&[rows, columns]: &[usize; 2]| {
        rows * columns <= ACCUMULATOR && if in_place { columns == n } else { 2 * rows * columns <= buffer_bytes }
    };
    let depths = |[rows, columns]: [usize; 2]| {
        let depths = (Scaled::BLOCK..=k.min(buffer_bytes / (rows + columns))).step_by(Scaled::BLOCK);
        depths.filter(|depth| k % depth == 0).map(move |depth| [rows, columns, depth])
    };
    let cycles = |&[rows, columns, depth]: &[usize; 3]| {
        let (products, loads) = (rows * columns * depth / (SIDE * SIDE), (rows + columns) * depth * 2 / 11);
        let stores = if in_place { 0 } else { rows * columns };
        m.div_ceil(rows)
            * n.div_ceil(columns)
            * (loads + (k / depth - 1) * products.max(loads) + products + k / depth * OVERHEAD + stores)
    };
    tiles.filter(fits).flat_map(depths).min_by_key(cycles).expect("one block of the least tile fits")
}

impl Product {
    fn emit(&self, code: &mut Builder) {
        let ([m, n, _], [rows, columns, _]) = (self.extents, self.slice);
        self.drive(code, |code| {
            issue(code, command::FLUSH, [0, 0, 0, 0].map(Index::from));
            let formats = configure::FORMATS | (Format::Bf16 as u32) << configure::FORMAT_BITS[2];
            issue(code, command::CONFIGURE, [formats, 0, 0, 1 << 16].map(Index::from));
            for (which, bytes) in
                configure::STRIDES.into_iter().zip(self.strides()).chain([(configure::RESULT_STRIDE, 2 * columns)])
            {
                issue(code, command::CONFIGURE, [which as usize, 0, bytes, 0].map(Index::from));
            }
        });
        for (side, table) in
            self.operands.iter().enumerate().filter_map(|(side, it)| Some((side, it.widening.as_ref()?)))
        {
            let ty = TensorType::new([LINE_BYTES], DType::U8);
            Window { tensor: table, ty: &ty, origin: vec![0.into()], sides: sides(&ty.shape, 1, 0) }.load(
                code,
                &self.table(side),
                0,
            );
        }
        code.nest(&[self.result_type.shape[0], m.div_ceil(rows), n.div_ceil(columns)], |code, at| {
            let tile =
                Tile { matrix: at[0].clone(), start: [tile_start(&at[1], rows, m), tile_start(&at[2], columns, n)] };
            self.multiply(code, &tile);
            if self.result.base != Base::Shared {
                let mut sides = sides(&[1, rows, columns], 2, 0);
                (sides[1].extent, sides[2].extent) = (rows.min(m), columns.min(n));
                let origin = [&tile.matrix, &tile.start[0], &tile.start[1]].map(Index::clone).into();
                Window { tensor: &self.result, ty: &self.result_type, origin, sides }
                    .store(code, &shared(self.buffer_bytes));
                transfer::publish(code);
            }
        });
    }

    /// Step `s` fetches slice `s` and multiplies the one before, so that each part of the code stands once.
    fn multiply(&self, code: &mut Builder, tile: &Tile) {
        let slices = self.extents[2] / self.slice[2];
        // Unless the cores write the buffers, only the warp that drives the array waits for each slice.
        let writes_tiles = self.operands.iter().any(|it| it.widening.is_some() || it.address.base == Base::Shared);
        code.repeat("step", slices + 1, |code, step| {
            // The last slice is in the first buffer, which leaves the second for the result.
            let [fetched, multiplied] = [1, 0].map(|ahead| code.bind("buffer", (&step + (slices + ahead)) % 2));
            let (fetches, depth) = (step.less(slices), step.min(slices - 1) * self.slice[2]);
            self.drive(code, |code| {
                self.choose_scales(code, &multiplied);
                code.when(Index::from(0).less(&step), |code| {
                    let flags = skip::ON_CHIP | skip::A | skip::B | skip::BIAS;
                    let destination = if self.result.base == Base::Shared {
                        &self.result.offset + (&tile.matrix * self.extents[0] + &tile.start[0]) * (2 * self.extents[1])
                    } else {
                        self.buffer_bytes.into()
                    };
                    issue(
                        code,
                        command::LOOP,
                        [
                            Index::from(1).less(&step),
                            0.into(),
                            fetches.select(flags | skip::STORE, flags),
                            destination / SIDE,
                        ],
                    );
                });
                code.when(fetches.clone(), |code| self.start_loads(code, tile, &depth, &fetched));
            });
            code.when(fetches.clone(), |code| {
                (0..2).for_each(|side| self.stage(code, side, tile, &depth, &fetched));
                code.barrier();
                self.drive(code, |code| {
                    for (side, address) in array::SCALES.into_iter().enumerate() {
                        let bytes = self.slice[side] * self.slice[2] / Scaled::BLOCK;
                        code.call(
                            "array_scales",
                            [self.staged_scales(side).offset, &fetched * SCALE_HALF + address, bytes.into()]
                                .map(Argument::Index),
                        );
                    }
                    // Now, so that the array need not wait for it.
                    self.prepare_loop(code, &fetched);
                });
            });
            let wait = |code: &mut Builder| self.drive(code, |code| code.call("array_wait", []));
            if writes_tiles {
                wait(code);
                code.barrier();
                code.when(fetches, |code| self.widen(code, &fetched));
            } else {
                code.barrier();
                wait(code);
            }
        });
        if !writes_tiles {
            code.barrier();
        }
    }

    fn drive(&self, code: &mut Builder, commands: impl FnOnce(&mut Builder)) {
        let warp = code.warp(EVERYONE);
        code.when(warp.equals(0), commands);
    }

    /// The first step sets the bounds and multiplies nothing, so the array is waited for before a loop needs them.
    fn choose_scales(&self, code: &mut Builder, half: &Index) {
        let bounds =
            (0..3).fold(0, |all, axis| all | (self.slice[axis] / SIDE) << (array::SCALE_BOUND_BITS[axis] - 32));
        let halves = array::SCALE_HALF_BITS.into_iter().fold(0, |all, bit| all | 1 << (bit - 32));
        issue(code, command::SCALES, [0.into(), half * halves + bounds, 0.into(), 0.into()]);
    }

    /// The DMA reads whole tiles, and so may read past a matrix. No result of those rows or columns is kept.
    fn start_loads(&self, code: &mut Builder, tile: &Tile, depth: &Index, buffer: &Index) {
        let skips =
            [skip::A, skip::B].into_iter().zip(&self.operands).filter(|(_, it)| it.address.base == Base::Shared);
        let skips = skips.fold(0, |all, (bit, _)| all | bit);
        if skips == skip::A | skip::B {
            return;
        }
        let [a, b] = [0, 1].map(|side| match &self.operands[side] {
            Operand { address, .. } if address.base == Base::Shared => Argument::Index(0.into()),
            Operand { address, ty, .. } => {
                let origin = self.origin(side, tile, depth);
                Argument::Address(
                    origin
                        .iter()
                        .zip(ty.strides())
                        .fold(address.clone(), |address, (at, stride)| address.plus(at * stride)),
                )
            }
        });
        let [word, high] = [command::ADDRESSES, (HOST_OFFSET >> 32) as u32].map(|it| Argument::Index(it.into()));
        code.call("array_command", [word, a, high.clone(), b, high]);
        issue(code, command::STRIDES, [self.strides()[0], 0, self.strides()[1], 0].map(Index::from));
        self.prepare_loop(code, buffer);
        issue(
            code,
            command::LOOP,
            [0, 0, skip::ON_CHIP | skip::BIAS | skip::PRODUCT | skip::STORE | skips, 0].map(Index::from),
        );
    }

    /// Two loop units take turns, so each loop is told everything.
    fn prepare_loop(&self, code: &mut Builder, buffer: &Index) {
        let [i, j, k] = self.slice.map(|extent| extent / SIDE);
        issue(code, command::BOUNDS, [0, 0, i + (j << 16), k].map(Index::from));
        let first = buffer * (self.buffer_bytes / SIDE);
        issue(code, command::SCRATCHPAD, [first.clone(), 0.into(), first + (i + j) * k * SIDE, 0.into()]);
    }

    /// The cores bring an operand's scales, and its elements too if they lie in shared memory, which the DMA cannot read.
    fn stage(&self, code: &mut Builder, side: usize, tile: &Tile, depth: &Index, buffer: &Index) {
        let (Operand { address, ty, scales, scale_type, .. }, origin) =
            (&self.operands[side], self.origin(side, tile, depth));
        let blocks = depth / self.slice[2] * (self.slice[2] / Scaled::BLOCK);
        let extents = [1, self.slice[2] / Scaled::BLOCK, self.slice[side]];
        let window = Window {
            tensor: scales,
            ty: scale_type,
            origin: vec![origin[0].clone(), blocks, tile.start[side].clone()],
            sides: sides(&extents, 1, 0),
        };
        window.load(code, &self.staged_scales(side), 0);
        if address.base == Base::Shared {
            let [rows, columns] = [[0, 2], [2, 1]][side].map(|axis| self.slice[axis]);
            // In the tensor's order, so that neighbouring lanes read neighbouring words.
            let sides = [
                (rows / SIDE, 1, SIDE, SIDE * columns),
                (SIDE, 1, 1, SIDE),
                (columns / SIDE, 2, SIDE, SIDE * SIDE),
                (SIDE, 2, 1, 1),
            ];
            let sides = sides.map(|(extent, axis, step, pitch)| Side { extent, axis, step, pitch }).into();
            Window { tensor: address, ty, origin, sides }.load(code, &self.tiles(side, buffer), 0);
        }
    }

    /// Every fp6 and fp4 value is an fp8 one, and the array's arithmetic is the same for all three.
    fn widen(&self, code: &mut Builder, buffer: &Index) {
        let narrow = Vec::from_iter((0..2).filter(|&side| self.operands[side].widening.is_some()));
        for &side in &narrow {
            code.parallel(EVERYONE, self.slice[side] * self.slice[2] / 4, |code, word| {
                let address = self.tiles(side, buffer).plus(word * 4);
                let (codes, mut widened) =
                    (code.define(DType::U32, Compute::Load(address.clone())), code.integer(DType::U32, 0));
                let codes = code.index_of(codes);
                for byte in 0..4 {
                    let entry = code.define(
                        DType::U8,
                        Compute::Load(self.table(side).plus(&codes / (1 << (8 * byte)) % LINE_BYTES)),
                    );
                    let (entry, place) = (code.cast(DType::U32, entry), code.integer(DType::U32, 1 << (8 * byte)));
                    let entry = code.arithmetic(Arithmetic::Mul, entry, place);
                    widened = code.arithmetic(Arithmetic::Or, widened, entry);
                }
                code.store(address, widened);
            });
        }
        if !narrow.is_empty() {
            code.barrier();
        }
    }

    fn origin(&self, side: usize, tile: &Tile, depth: &Index) -> Vec<Index> {
        let matrix = if self.operands[side].ty.shape[0] == 1 { 0.into() } else { tile.matrix.clone() };
        let [row, column] = [[&tile.start[0], depth], [depth, &tile.start[1]]][side].map(Index::clone);
        vec![matrix, row, column]
    }

    fn strides(&self) -> [usize; 2] {
        [self.extents[2], self.extents[1]]
    }

    fn tiles(&self, side: usize, buffer: &Index) -> Address {
        shared(side * self.slice[0] * self.slice[2]).plus(buffer * self.buffer_bytes)
    }

    fn staged_scales(&self, side: usize) -> Address {
        shared(self.room + side * SCALE_BYTES)
    }

    fn table(&self, side: usize) -> Address {
        shared(self.room + 2 * SCALE_BYTES + side * LINE_BYTES)
    }
}

/// The operands are the low and the high word of the first, and then of the second.
fn issue(code: &mut Builder, command: u32, operands: [Index; 4]) {
    code.call("array_command", Vec::from_iter([command.into()].into_iter().chain(operands).map(Argument::Index)));
}
