//! Contractions of bytes as dot products of rows, for a target that has an instruction for a piece of one.

use super::{Dense, finish_sums, window};
use crate::ir::{Address, Arithmetic, Builder, Index, Value};
use crate::{Contraction, LayerBuilder};
use merlin_buffer::DType::{self, I8, I32, U8};

/// Compiles a contraction of 8-bit operands around `dot`, or says why not without having written anything.
///
/// `dot` gives the i32 dot product of the `lanes` signed bytes at each of two addresses. If `lanes` is a power of two
/// up to 64, they are aligned to it. Windows, zero points, unsigned bytes and the epilogue are left to the CPU.
pub fn by_dot_products<'a>(
    layer: &mut LayerBuilder<'_, 'a>,
    op: &Contraction<'a>,
    lanes: usize,
    dot: impl Fn(&mut Builder, [Address; 2]) -> Value,
) -> Result<(), String> {
    let [input_type, weight_type] = [op.input, op.weights].map(|name| layer.program().type_of(name).dtype);
    if let Some(other) = [input_type, weight_type].into_iter().find(|dtype| !matches!(dtype, I8 | U8)) {
        return Err(format!("the dot product takes 8-bit integers, not {other}"));
    }
    let padding = i8::try_from(i64::from(op.zero_points.lhs) - centre(input_type))
        .map_err(|_| format!("the input's zero point does not fit {input_type}"))?;
    let rows = Rows { op, width: op.depth().next_multiple_of(lanes), padding: padding.into() };
    let input = Dense::operand(layer, op.input).viewed_as(&[op.batch, op.image[0], op.image[1], op.all_channels()]);
    let (filters, totals) = rows.filters(layer);
    let zero_points = weight_zero_points(layer, op, weight_type);
    let (row, shape) = (layer.scratch("row", rows.width), op.sums_shape());
    let sums = Dense::sums(layer, shape, I32);

    layer.code.nest(&[op.batch, op.positions[0], op.positions[1], op.groups], |code, at| {
        let input_total = rows.gather(code, &input, at, &row);
        code.repeat("filter", op.filters, |code, filter| {
            let filter = code.bind("filter", &at[3] * op.filters + filter);
            let number = &at[0] * op.batched_weights * op.all_filters() + &filter;
            let sum = accumulator(code);
            code.repeat("piece", rows.width / lanes, |code, piece| {
                let piece = piece * lanes;
                let part = dot(code, [row.plus(&piece), filters.plus(&number * rows.width + piece)]);
                update(code, sum, Arithmetic::Add, part);
            });
            // With zero points p and q, Σ(x − p)(w − q) = Σxw − pΣw − qΣ(x − p).
            let mut subtract = |table: &Address, entry: &Index, factor: &dyn Fn(&mut Builder) -> Value| {
                let (entry, factor) = (code.read_element(I32, table.plus(entry * I32.size())), factor(code));
                let product = code.arithmetic(Arithmetic::Mul, entry, factor);
                update(code, sum, Arithmetic::Sub, product);
            };
            if let Some(totals) = &totals {
                subtract(totals, &number, &|code| code.integer(I32, rows.padding));
            }
            if let Some(zero_points) = &zero_points {
                subtract(zero_points, &filter, &|_| input_total);
            }
            code.write(&sums, &[&at[..3], &[filter]].concat(), sum);
        });
    });
    finish_sums(layer, sums.address, shape, I32, op.epilogue);
    Ok(())
}

/// The operands of each sum as rows of signed bytes, which end in zeros.
struct Rows<'o, 'a> {
    op: &'o Contraction<'a>,
    width: usize,
    /// The input's zero point, as a signed byte.
    padding: i64,
}

impl<'a> Rows<'_, 'a> {
    /// A row for each filter and, if the input's zero point calls for them, the sum of each row.
    fn filters(&self, layer: &mut LayerBuilder<'_, 'a>) -> (Address, Option<Address>) {
        let (op, width, wants_totals) = (self.op, self.width, self.padding != 0);
        let shape = [op.weight_sets(), op.depth(), op.all_filters()];
        let count = shape[0] * shape[2];
        if let Some(weights) = layer.program().constant(op.weights) {
            let (mut rows, centre) = (vec![0; count * width], centre(weights.ty().dtype) as u8);
            for (line, bytes) in weights.bytes().chunks(shape[2]).enumerate() {
                let first = line / shape[1] * shape[2] * width + line % shape[1];
                rows[first..].iter_mut().step_by(width).zip(bytes).for_each(|(to, byte)| *to = byte ^ centre);
            }
            let total = |row: &[u8]| row.iter().fold(0i32, |sum, &byte| sum.wrapping_add((byte as i8).into()));
            let totals: Option<Vec<_>> =
                wants_totals.then(|| rows.chunks(width).flat_map(|row| total(row).to_le_bytes()).collect());
            return (layer.constant("filters", rows), totals.map(|totals| layer.constant("totals", totals)));
        }
        let weights = Dense::operand(layer, op.weights).viewed_as(&shape);
        let rows = layer.scratch("filters", count * width);
        let totals = wants_totals.then(|| layer.scratch("totals", count * I32.size()));
        layer.code.nest(&[shape[0], shape[2]], |code, at| {
            let number = &at[0] * shape[2] + &at[1];
            let (row, total) = (rows.plus(&number * width), accumulator(code));
            code.repeat("k", shape[1], |code, k| {
                let weight = read_signed(code, &weights, &[at[0].clone(), k.clone(), at[1].clone()]);
                write_byte(code, row.plus(k), weight);
                update(code, total, Arithmetic::Add, weight);
            });
            self.end(code, &row);
            if let Some(totals) = &totals {
                code.store(totals.plus(number * I32.size()), total);
            }
        });
        (rows, totals)
    }

    /// Copies the window at `[image, y, x, group]` to `row`, and sums its differences from the zero point.
    fn gather(&self, code: &mut Builder, input: &Dense, at: &[Index], row: &Address) -> Value {
        let op = self.op;
        let (total, padding) = (accumulator(code), code.integer(I32, self.padding));
        window::for_each_cell(code, &op.window, op.image, [&at[1], &at[2]], |code, cell| {
            let to = row.plus(cell.tap * op.channels);
            let copy = |code: &mut Builder, channel: Index| {
                let x = read_signed(code, input, &[at[0].clone(), cell.y, cell.x, &at[3] * op.channels + &channel]);
                write_byte(code, to.plus(channel), x);
                let difference = code.arithmetic(Arithmetic::Sub, x, padding);
                update(code, total, Arithmetic::Add, difference);
            };
            let pad = |code: &mut Builder, channel: Index| write_byte(code, to.plus(channel), padding);
            code.branch(
                cell.inside,
                |code| code.repeat("channel", op.channels, copy),
                |code| code.repeat("channel", op.channels, pad),
            );
        });
        self.end(code, row);
        total
    }

    fn end(&self, code: &mut Builder, row: &Address) {
        code.repeat_from("k", self.op.depth(), self.width, |code, k| {
            let zero = code.integer(I8, 0);
            code.store(row.plus(k), zero);
        });
    }
}

/// The zero point of each filter's signed bytes, unless all are zero.
fn weight_zero_points(layer: &mut LayerBuilder, op: &Contraction, dtype: DType) -> Option<Address> {
    let points = (0..op.all_filters()).map(|at| op.zero_points.of_channel(at).wrapping_sub(centre(dtype) as i32));
    let bytes: Vec<_> = points.flat_map(i32::to_le_bytes).collect();
    bytes.iter().any(|&byte| byte != 0).then(|| layer.constant("zero_points", bytes))
}

/// What to subtract from a byte of this type to make it a signed one.
fn centre(dtype: DType) -> i64 {
    if dtype == U8 { 128 } else { 0 }
}

fn read_signed(code: &mut Builder, tensor: &Dense, at: &[Index]) -> Value {
    let byte = code.read(tensor, at);
    let value = code.cast(I32, byte);
    if tensor.dtype == I8 {
        return value;
    }
    let centre = code.integer(I32, centre(tensor.dtype));
    code.arithmetic(Arithmetic::Sub, value, centre)
}

fn write_byte(code: &mut Builder, address: Address, value: Value) {
    let byte = code.cast(I8, value);
    code.store(address, byte);
}

fn accumulator(code: &mut Builder) -> Value {
    let zero = code.integer(I32, 0);
    code.variable(zero)
}

fn update(code: &mut Builder, variable: Value, op: Arithmetic, value: Value) {
    let next = code.arithmetic(op, variable, value);
    code.assign(variable, next);
}
