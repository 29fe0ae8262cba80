//! The host's part of a tiling: it cuts the operands into blocks, runs the device, and puts the results in place.
//!
//! A block holds values less their zero point, and zeros beyond the matrix's edge. A convolution's left matrix has a
//! row for each position of its window.

use super::design::has_vector;
use super::tiling::{Fifo, Tiling};
use merlin_buffer::DType;
use merlin_buffer::op::Stage;
use merlin_codegen::ir::{Address, Argument, Arithmetic, Base, Builder, Index, Value};
use merlin_codegen::{Contraction, LayerBuilder};

/// The C function that runs device `number` once. Each argument holds its FIFOs' streams one after another.
pub fn launcher(tiling: &Tiling, number: usize) -> String {
    let transfers = |function: &str, argument: &str, fifos: &[Fifo], count: usize| -> String {
        let call = |(index, fifo): (usize, &Fifo)| {
            let offset = index * count * fifo.object_bytes();
            format!("  {function}(\"{}\", {argument} + {offset}, {count});\n", fifo.name)
        };
        fifos.iter().enumerate().map(call).collect()
    };
    let batches = tiling.product.batches;
    format!(
        "static void launch{number}(const char *lhs, const char *rhs, const char *vectors, char *results) {{\n\
         {}{}{}  aie_run({number});\n{}}}\n",
        transfers("aie_feed", "lhs", &tiling.lhs, batches * tiling.steps()),
        transfers("aie_feed", "rhs", &tiling.rhs, batches * tiling.steps()),
        transfers("aie_feed", "vectors", tiling.vectors.as_slice(), 1),
        transfers("aie_drain", "results", &tiling.results, batches * tiling.grid[0]),
    )
}

/// Fills the dense `result` by calls to the [`launcher`] of device `number`.
pub fn drive<'a>(
    layer: &mut LayerBuilder<'_, 'a>,
    op: &Contraction<'a>,
    (tiling, number): (&Tiling, usize),
    stages: &'a [Stage],
    result: &Address,
) {
    let (product, [m, k, n], [rows, columns]) = (tiling.product, tiling.block, tiling.grid);
    let (bands, panels) = (product.rows.div_ceil(rows * m), product.columns.div_ceil(columns * n));
    let (batches, steps) = (product.batches, tiling.steps());

    let rhs = Blocks::new(layer, "rhs", &[panels * columns, batches, steps, k, n], product.rhs);
    let weights = weights(layer, op);
    rhs.fill(&mut layer.code, |code, at, found| {
        let (term, column) = (&at[2] * k + &at[3], &at[0] * n + &at[4]);
        code.when(term.less(product.depth).and(column.less(product.columns)), |code| {
            let value = weights(code, &at[1] * product.depth + term, column);
            code.assign(found, value);
        });
    });
    let vectors = tiling.vectors.as_ref().map(|_| vectors(layer, tiling, panels, stages));

    let lhs = Blocks::new(layer, "lhs", &[rows, batches, steps, m, k], product.lhs);
    let results = Blocks::new(layer, "results", &[columns, batches, rows, m, n], product.result);
    let input = Dense::operand(layer, op.input);
    layer.code.repeat("band", bands, |code, band| {
        lhs.fill(code, |code, at, found| {
            let (row, term) = ((&band * rows + &at[0]) * m + &at[3], &at[2] * k + &at[4]);
            code.when(row.less(product.rows).and(term.less(product.depth)), |code| {
                gather(code, op, &input, [&at[1] * product.rows + row, term], found);
            });
        });
        code.repeat("panel", panels, |code, panel| {
            let vectors = vectors.as_ref().map_or(Address::of(Base::Null), |all| all.at(std::slice::from_ref(&panel)));
            let arguments = [lhs.at(&[]), rhs.at(&[&panel * columns]), vectors, results.at(&[])];
            code.call(format!("launch{number}"), arguments.map(Argument::Address));
            code.nest(&results.shape, |code, at| {
                let (row, column) = ((&band * rows + &at[2]) * m + &at[3], (&panel * columns + &at[0]) * n + &at[4]);
                code.when(row.less(product.rows).and(column.less(product.columns)), |code| {
                    let value = code.read_element(product.result, results.at(at));
                    let element = (&at[1] * product.rows + row) * product.columns + column;
                    code.store(result.plus(element * product.result.size()), value);
                });
            });
        });
    });
}

/// Assigns an element of the left matrix to `found`, unless it lies in a convolution's padding.
fn gather(code: &mut Builder, op: &Contraction, input: &Dense, [row, term]: [Index; 2], found: Value) {
    let (window, [height, width]) = (&op.window, op.image);
    let [image, y, x] = code.unflatten(&row, [("image", op.batch), ("y", op.positions[0]), ("x", op.positions[1])]);
    let [dy, dx, channel] =
        code.unflatten(&term, [("dy", window.size[0]), ("dx", window.size[1]), ("channel", op.channels)]);
    let [y, x] = [(0, y, dy), (1, x, dx)].map(|(axis, position, tap)| {
        position * window.stride[axis] + tap * window.dilation[axis] - window.pad_before[axis]
    });
    code.when(y.within(height).and(x.within(width)), |code| {
        let value = input.read(code, ((image * height + y) * width + x) * op.channels + channel);
        let zero_point = code.integer(DType::I32, op.zero_points.lhs.into());
        let value = code.arithmetic(Arithmetic::Sub, value, zero_point);
        code.assign(found, value);
    });
}

/// Reads the right matrix at a row and a column.
fn weights<'a>(
    layer: &mut LayerBuilder<'_, 'a>,
    op: &Contraction<'a>,
) -> impl Fn(&mut Builder, Index, Index) -> Value + use<> {
    let (weights, filters) = (Dense::operand(layer, op.weights), op.filters);
    let zero_points = Dense::words(layer, "zero_points", (0..filters).map(|filter| op.zero_points.of_channel(filter)));
    move |code, row, column| {
        let (value, zero_point) = (weights.read(code, row * filters + &column), zero_points.read(code, column));
        code.arithmetic(Arithmetic::Sub, value, zero_point)
    }
}

/// For each panel, an object of the tiling's `vectors`. A scale travels as its bits.
fn vectors<'a>(layer: &mut LayerBuilder<'_, 'a>, tiling: &Tiling, panels: usize, stages: &'a [Stage]) -> Blocks {
    let source = |stage: &'a Stage| match stage {
        Stage::Bias(name) => Dense::operand(layer, name),
        Stage::Scale(factors) => Dense::words(layer, "scales", factors.iter().map(|factor| factor.to_bits() as i32)),
        _ => unreachable!("no other stage has a vector"),
    };
    let sources: Vec<_> = stages.iter().filter(|stage| has_vector(stage)).map(source).collect();
    let width = tiling.grid[1] * tiling.block[2];
    let vectors = Blocks::new(layer, "vectors", &[panels, sources.len(), width], DType::I32);
    vectors.fill(&mut layer.code, |code, at, found| {
        let column = &at[0] * width + &at[2];
        for (row, source) in sources.iter().enumerate() {
            code.when(at[1].equals(row).and(column.less(tiling.product.columns)), |code| {
                let value = source.read(code, column.clone());
                code.assign(found, value);
            });
        }
    });
    vectors
}

/// Integers that the layer reads.
struct Dense(Address, DType);

impl Dense {
    fn operand<'a>(layer: &mut LayerBuilder<'_, 'a>, name: &'a str) -> Self {
        Self(layer.operand(name), layer.program().type_of(name).dtype)
    }

    fn words(layer: &mut LayerBuilder, name: &'static str, words: impl Iterator<Item = i32>) -> Self {
        Self(layer.constant(name, words.flat_map(i32::to_le_bytes).collect::<Vec<_>>()), DType::I32)
    }

    fn read(&self, code: &mut Builder, element: Index) -> Value {
        let value = code.read_element(self.1, self.0.plus(element * self.1.size()));
        code.cast(DType::I32, value)
    }
}

/// Scratch memory in the order in which FIFOs carry it.
struct Blocks {
    address: Address,
    shape: Vec<usize>,
    dtype: DType,
}

impl Blocks {
    fn new(layer: &mut LayerBuilder, name: &'static str, shape: &[usize], dtype: DType) -> Self {
        Self {
            address: layer.scratch(name, shape.iter().product::<usize>() * dtype.size()),
            shape: shape.into(),
            dtype,
        }
    }

    /// Coordinates that are left out are 0.
    fn at(&self, at: &[Index]) -> Address {
        let step = |flat: Index, (axis, &extent): (usize, &usize)| flat * extent + at.get(axis).unwrap_or(&0.into());
        self.address.plus(self.shape.iter().enumerate().fold(0.into(), step) * self.dtype.size())
    }

    /// Each element is 0, unless `find` assigns another i32 to its last argument.
    fn fill(&self, code: &mut Builder, find: impl FnOnce(&mut Builder, &[Index], Value)) {
        code.nest(&self.shape, |code, at| {
            let zero = code.integer(DType::I32, 0);
            let found = code.variable(zero);
            find(code, at, found);
            let value = code.cast(self.dtype, found);
            code.store(self.at(at), value);
        });
    }
}
