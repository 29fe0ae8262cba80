//! Turns the lower store of a [bracket](crate::rounding::Bracket) into the right values.
//!
//! The two stores differ in about the share of their values that the scale is. The array finds them, by a product that
//! gives one *flag* for each group of values: zero if all agree, and the position if just one differs. The CPU mends one
//! chunk while the hardware's loops flag the next.

use crate::emit::piece;
use crate::isa::{Feeding, Instructions, LOOP_WS, Narrowing, Slot};
use crate::strategy::Loops;
use merlin_buffer::DType::{F64, I64, U8};
use merlin_buffer::generic::Binary;
use merlin_codegen::LayerBuilder;
use merlin_codegen::ir::{Address, Arithmetic, Base, Builder, Compute, Index, Value};
use merlin_gemmini_hardware::Hardware;

/// Values in a group. The one at `position` weighs `GROUP + position`, so any two weigh more than any one.
const GROUP: usize = 32;
/// Flags in a row of the product, and the values that they stand for.
const FLAGS: usize = 4;
const ROW: usize = FLAGS * GROUP;
const WORD: usize = 8;
/// For fewer values, starting the array takes longer than comparing them all.
const WORTH_FLAGGING: usize = 4096;
/// Nothing overlaps with flagging the first chunk, or with mending the last.
const CHUNKS: usize = 6;
const MOST_CHUNK_ROWS: usize = 256;

/// Roughly the cycles for each value to be flagged, or compared, and for each that differs.
const FLAGGING: f64 = 0.17;
const COMPARING: f64 = 1.0;
const MENDING: f64 = 45.0;

/// `share` of the values differ.
pub fn cost(values: usize, share: f64) -> u64 {
    let finding = (values as f64 * COMPARING).min(WORTH_FLAGGING as f64 * COMPARING / 2.0 + values as f64 * FLAGGING);
    (500.0 + finding + values as f64 * share * MENDING) as u64
}

pub struct Mender {
    /// The results of the lower store, which are mended in place, and of the upper.
    stores: [Address; 2],
    values: usize,
    raises: Address,
    /// Values take these tables in turn, each for a `run` of them.
    tables: usize,
    run: usize,
    flagger: Option<Flagger>,
}

struct Flagger {
    flags: Address,
    /// `[2, ROW, FLAGS]`: for the lower store, then the upper.
    weights: Address,
    rows: usize,
    chunk_rows: usize,
    dim: usize,
}

impl Mender {
    pub fn new(
        layer: &mut LayerBuilder,
        (stores, values): ([Address; 2], usize),
        (raises, run): (&[u8], usize),
        (hardware, loops): (&Hardware, Loops),
    ) -> Self {
        let flagger = (loops != Loops::Risc).then(|| Flagger::new(layer, values, hardware)).flatten();
        Self {
            stores,
            values,
            raises: layer.constant("raises", raises.to_vec()),
            tables: raises.len() / 32,
            run,
            flagger,
        }
    }

    /// For so few values that the array is no help, and one table.
    pub fn of_run(stores: [Address; 2], values: usize, raises: Address) -> Self {
        Self { stores, values, raises, tables: 1, run: values, flagger: None }
    }

    /// Within the task of the stores. It finds the accelerator idle, and leaves it so.
    pub fn emit(&self, code: &mut Builder) {
        let done = match &self.flagger {
            Some(flagger) => {
                self.mend_flagged(code, flagger);
                flagger.rows * ROW
            }
            None => {
                self.compare_words(code, &0.into(), self.values / WORD);
                self.values / WORD * WORD
            }
        };
        code.repeat_rolled("value", self.values - done, |code, number| {
            let at = number + done;
            let [lower, upper] = self.stores.each_ref().map(|store| load_byte(code, store.plus(&at)));
            code.branch(lower.equals(upper), |_| {}, |code| self.mend(code, at));
        });
    }

    fn mend_flagged(&self, code: &mut Builder, flagger: &Flagger) {
        let chunks = flagger.rows.div_ceil(flagger.chunk_rows);
        flagger.configure(code);
        code.repeat_rolled("chunk", chunks + 1, |code, next| {
            code.when(next.less(chunks), |code| flagger.flag(code, &self.stores, &next.min(chunks - 1)));
            code.when(Index::from(0).less(&next), |code| {
                let chunk = code.bind("chunk", (&next - 1).max(0));
                let words = piece(flagger.rows, &chunk, flagger.chunk_rows) * FLAGS / WORD;
                code.repeat_rolled("word", words, |code, word| {
                    let first = code.bind("first", &chunk * (flagger.chunk_rows * FLAGS) + word * WORD);
                    let flags = code.define(I64, Compute::Load(flagger.flags.plus(&first)));
                    for_each_nonzero_byte(code, flags, |code, number, flag| {
                        let group = code.bind("group", (first + number) * GROUP);
                        let alone = |code: &mut Builder| self.mend(code, &group + &flag - GROUP);
                        code.branch(flag.less(2 * GROUP), alone, |code| self.compare_words(code, &group, GROUP / WORD));
                    });
                });
            });
            code.fence();
        });
    }

    fn compare_words(&self, code: &mut Builder, first: &Index, words: usize) {
        code.repeat_rolled("word", words, |code, word| {
            let at = code.bind("at", first + word * WORD);
            let [lower, upper] = self.stores.each_ref().map(|store| code.define(I64, Compute::Load(store.plus(&at))));
            // Values one step apart differ in their lowest bit.
            let (different, lowest) =
                (code.arithmetic(Arithmetic::Xor, lower, upper), code.integer(I64, 0x0101_0101_0101_0101));
            let different = code.arithmetic(Arithmetic::And, different, lowest);
            for_each_nonzero_byte(code, different, |code, number, _| self.mend(code, at + number));
        });
    }

    /// For a value on which the stores differ.
    fn mend(&self, code: &mut Builder, at: Index) {
        let at = code.bind_within("at", at, self.values);
        let lower = load_byte(code, self.stores[0].plus(&at));
        let bits = load_byte(code, self.raises.plus(&at / self.run % self.tables * 32 + &lower / 8));
        let [bits, bit] = [bits, &lower % 8].map(|index| code.define(I64, Compute::Index(index)));
        let bits = code.binary(Binary::Shr, I64, bits, bit);
        let bits = code.index_of(bits);
        let is_raised = code.bind_within("bits", bits, 256) % 2;
        code.when(is_raised, |code| {
            let upper = code.define(I64, Compute::Index(lower + 1));
            let upper = code.cast(U8, upper);
            code.store(self.stores[0].plus(at), upper);
        });
    }
}

impl Flagger {
    fn new(layer: &mut LayerBuilder, values: usize, hardware: &Hardware) -> Option<Self> {
        let dim = hardware.dim;
        if values < WORTH_FLAGGING || dim < FLAGS || !ROW.is_multiple_of(dim) {
            return None;
        }
        // A loop has half of each memory, and flags are read a whole word at a time.
        let rows = values / (WORD * GROUP) * (WORD / FLAGS);
        let room =
            (hardware.scratchpad.rows() / 2 / (ROW / dim)).saturating_sub(dim).min(hardware.accumulator.rows() / 2);
        let chunk_rows = rows.div_ceil(CHUNKS).next_multiple_of(2 * dim).min(MOST_CHUNK_ROWS).min(room / dim * dim);
        let weight = |sign: i8, cell: usize| {
            let (value, flag) = (cell / FLAGS, cell % FLAGS);
            if value / GROUP == flag { (sign * (GROUP + value % GROUP) as i8) as u8 } else { 0 }
        };
        (chunk_rows > 0).then(|| {
            let weights: Vec<_> =
                [-1, 1].into_iter().flat_map(|sign| (0..ROW * FLAGS).map(move |it| weight(sign, it))).collect();
            let (flags, weights) = (layer.scratch("flags", rows * FLAGS), layer.constant("positions", weights));
            Self { flags, weights, rows, chunk_rows, dim }
        })
    }

    fn configure(&self, code: &mut Builder) {
        code.configure_array(Feeding::PLAIN);
        code.configure_load(Slot::Input, ROW, self.dim);
        code.configure_load(Slot::Weights, FLAGS, self.dim);
        code.configure_store(Narrowing::unscaled(FLAGS), None);
    }

    /// The hardware queues two loops, so the CPU does not wait for either.
    fn flag(&self, code: &mut Builder, stores: &[Address; 2], chunk: &Index) {
        let (dim, null) = (self.dim, Address::of(Base::Null));
        let rows = code.bind("rows", piece(self.rows, chunk, self.chunk_rows));
        let (blocks, first) = (code.bind("blocks", rows.div_ceil(dim)), code.bind("first", chunk * self.chunk_rows));
        for (side, store) in stores.iter().enumerate() {
            let flags = if side == 0 { null.clone() } else { self.flags.plus(&first * FLAGS) };
            let pointers = [store.plus(&first * ROW), self.weights.plus(side * ROW * FLAGS), null.clone(), flags];
            let sizes = [blocks.clone(), 1.into(), (ROW / dim).into(), &blocks * dim - &rows];
            let rest = [dim - FLAGS, 0, ROW, FLAGS, 0, FLAGS, side].map(Index::from);
            code.issue(&LOOP_WS, &pointers, &[&sizes[..], &rest].concat(), &[]);
        }
    }
}

fn load_byte(code: &mut Builder, address: Address) -> Index {
    let byte = code.define(U8, Compute::Load(address));
    code.index_of(byte)
}

/// Visits the number and the value of each byte that is not zero. None may have its top bit set.
fn for_each_nonzero_byte(code: &mut Builder, word: Value, visit: impl FnOnce(&mut Builder, Index, Index)) {
    let (rest, word) = (code.counter("rest"), code.index_of(word));
    code.add_to(rest, word);
    code.repeat_while(Index::from(0).less(rest.get()), |code| {
        // RV64GC counts no leading zeros, but a float's exponent is the place of the highest bit.
        let word = code.define(I64, Compute::Index(rest.get()));
        let float = code.cast(F64, word);
        let bits = code.bitcast(F64, I64, float);
        let with = |code: &mut Builder, op, value, constant| {
            let constant = code.integer(I64, constant);
            code.binary(op, I64, value, constant)
        };
        let exponent = with(code, Binary::Shr, bits, 52);
        let highest = with(code, Binary::Sub, exponent, 1023);
        let shift = with(code, Binary::And, highest, 56);
        let byte = code.binary(Binary::Shr, I64, word, shift);
        let [taken, number] = [code.binary(Binary::Shl, I64, byte, shift), with(code, Binary::Shr, shift, 3)];
        let [taken, number, byte] = [taken, number, byte].map(|value| code.index_of(value));
        code.add_to(rest, Index::from(0) - taken);
        let (number, byte) = (code.bind_within("number", number, WORD), code.bind_within("byte", byte, 128));
        visit(code, number, byte);
    });
}
