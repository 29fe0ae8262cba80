//! Products and convolutions of bytes on a matrix unit.
//!
//! A block of the input is packed into planes that stay in the nearest cache, and every panel of weights streams past it.
//! Where whole pixels would not fit, a chunk of their channels does, and sums wait in memory for the next.
//!
//! With `x` and `w` as they are packed, and their zero points `a` and `b` shifted alike,
//! `Σ (x - a)(w - b)` is `Σ x w - b Σ x - a Σ (w - b)`.

mod pack;
mod plan;
mod window;

pub(super) use plan::Plan;

use super::epilogue::Epilogue;
use super::padding;
use super::source::Source;
use super::workload::Workload;
use crate::isa::{Lmul, MatrixTile, Product, Type, VectorCode};
use merlin_buffer::op::Stage;
use merlin_buffer::{DType, Scalar};
use merlin_codegen::LayerBuilder;
use merlin_codegen::ir::{Address, Builder, Compute, Index};

/// The registers that rows of sums may take in an epilogue.
const ROW_REGISTERS: usize = 24;

struct Layer<'p> {
    workload: &'p Workload<'p>,
    plan: &'p Plan,
    input: Source,
    padded: Option<Source>,
    planes: Address,
    /// The caller's, if they must be packed into `panels` for each set and group.
    weights: Option<Source>,
    panels: Address,
    sums: Address,
    /// For each filter, `-a Σ (w - b)` and any known bias. It holds every set's if the weights are known.
    start: Option<Source>,
    row_sums: Option<RowSums>,
    /// For each position of a block, the offset of its result, unless those are evenly spaced.
    offsets: Option<Address>,
    epilogue: Epilogue,
}

struct RowSums {
    ones: Address,
    /// `Σ x` at each position of a block.
    sums: Source,
    /// Each filter's `b`.
    zero_points: Source,
}

/// A tile that has had its last run.
struct Sums {
    tile: MatrixTile,
    memory: Address,
    /// Of its first row, in the block.
    position: Index,
}

/// Where in a layer's loops the code is.
struct Place {
    /// Of the weights and their starts.
    set: Index,
    group: Index,
    /// The offset of the block's first result.
    result: Index,
}

pub(super) fn emit<'a>(
    layer: &mut LayerBuilder<'_, 'a>,
    workload: &Workload<'a>,
    plan: &Plan,
    stages: &'a [Stage],
    result: Source,
) {
    let (op, tile) = (&workload.op, plan.tile);
    let zero_point = op.zero_points.lhs.wrapping_sub(pack::shift(workload.input));
    let (start, stages) = match &workload.known_weights {
        Some(_) if zero_point != 0 => workload.known_start(layer, stages, zero_point),
        _ => ((zero_point != 0).then(|| Source::scratch(layer, "start", op.all_filters(), DType::I32)), stages),
    };
    let panels = match &workload.known_weights {
        Some(weights) => layer.constant("weights", plan.packed_weights(op, weights.clone())),
        None => layer.scratch("panels", op.filters.div_ceil(tile.columns()) * plan.panel_bytes() + plan.step_bytes()),
    };
    let row_sums = pack::sums_rows(workload).then(|| {
        let point = |filter| op.zero_points.of_channel(filter).wrapping_sub(pack::shift(workload.weights));
        RowSums {
            ones: layer.constant("ones", plan.ones()),
            sums: Source::scratch(layer, "row_sums", plan.positions(), DType::I32),
            zero_points: Source::constant(layer, "zero_points", DType::I32, op.all_filters(), |at| {
                Scalar::Int(point(at).into())
            }),
        }
    });
    // A hole gets the place of the next result, which then overwrites it.
    let offset = |position: usize| {
        let (y, x) = (position / plan.pitch(), position % plan.pitch());
        let pixel = if x < plan.block[1] { y * op.positions[1] + x } else { (y + 1) * op.positions[1] };
        ((pixel * op.all_filters() * result.dtype.size()) as i32).to_le_bytes()
    };
    let is_even = plan.block[0] == 1 || (plan.pitch() == op.positions[1] && plan.block[1] == op.positions[1]);
    let waiting = if plan.chunk < plan.groups() { plan.panels(workload) * plan.strips() } else { 1 };
    let parts = Layer {
        input: Source::operand(layer, op.input),
        padded: padding::scratch(layer, workload),
        // The last step loads from one group more.
        planes: layer.scratch("planes", (plan.chunk + 1) * plan.group_bytes()),
        weights: workload.known_weights.is_none().then(|| Source::operand(layer, op.weights)),
        sums: layer.scratch("sums", waiting * tile.stored_bytes()),
        offsets: (!is_even)
            .then(|| layer.constant("offsets", (0..plan.positions()).flat_map(offset).collect::<Vec<_>>())),
        epilogue: Epilogue::new(layer, stages, result),
        workload,
        plan,
        panels,
        start,
        row_sums,
    };
    tile.check_vlen(&mut layer.code);
    layer.code.repeat_rolled("image", op.batch, |code, image| parts.image(code, &image));
}

impl Layer<'_> {
    fn image(&self, code: &mut Builder, image: &Index) {
        let (op, plan) = (&self.workload.op, self.plan);
        let mut input = self.input.from(image * (op.image[0] * op.image[1] * op.all_channels()));
        if let Some(padded) = &self.padded {
            padding::pad(code, self.workload, &input, padded);
            input = padded.clone();
        }
        let set = if op.batched_weights { image.clone() } else { 0.into() };
        code.repeat_rolled("group", op.groups, |code, group| {
            if let Some(weights) = &self.weights {
                let is_new = if op.batched_weights || op.groups > 1 { true.into() } else { image.equals(0) };
                code.when(is_new, |code| {
                    self.prepare(code, &weights.from(&set * (op.depth() * op.all_filters())), &group)
                });
            }
            code.repeat_rolled("y", op.positions[0].div_ceil(plan.block[0]), |code, y| {
                code.repeat_rolled("x", op.positions[1].div_ceil(plan.block[1]), |code, x| {
                    let [y, x] = [(0, &y), (1, &x)].map(|(axis, at)| {
                        code.bind("first", (at * plan.block[axis]).min(op.positions[axis] - plan.block[axis]))
                    });
                    let pixel = &y * (op.window.stride[0] * padding::padded_size(op)[1]) + &x * op.window.stride[1];
                    let result = ((image * op.positions[0] + y) * op.positions[1] + x) * self.result_pitch();
                    let set = if self.weights.is_some() { 0.into() } else { set.clone() };
                    let place = Place { set, group: group.clone(), result: code.bind("result", result) };
                    self.block(code, &input.from(pixel * op.all_channels() + &group * op.channels), &place);
                });
            });
        });
    }

    /// Does for one group of the caller's weights what is done at compile time for known ones.
    fn prepare(&self, code: &mut Builder, weights: &Source, group: &Index) {
        let (op, first) = (&self.workload.op, group * self.workload.op.filters);
        self.plan.pack_weights(code, self.workload, &weights.from(&first), &self.panels);
        let Some(start) = &self.start else { return };
        let ty = Type::new(DType::I32, Lmul::M4);
        code.strips(op.filters, ty.lanes(self.workload.vectors.vlen), |code, filter, vl| {
            let (filter, depth) = (filter + &first, op.depth() as i32);
            let v = &mut code.lanes(&vl);
            let mut sums = v.splat(ty, depth.wrapping_mul(-pack::shift(weights.dtype)));
            if let Some(RowSums { zero_points, .. }) = &self.row_sums {
                let zero_points = zero_points.from(&filter).load(v, ty);
                sums = v.mul_sub(sums, depth, zero_points);
            }
            let sums = code.mutable(sums);
            code.repeat_rolled("k", op.depth(), |code, k| {
                let v = &mut code.lanes(&vl);
                let row = weights.from(k * op.all_filters() + &filter).read(v, ty.of(DType::I16));
                let next = v.widening_mul_add(sums, 1, row);
                code.set(sums, next);
            });
            let v = &mut code.lanes(&vl);
            let scaled = v.mul(sums, pack::shift(self.workload.input).wrapping_sub(op.zero_points.lhs));
            v.store(start.from(filter).address, scaled);
        });
    }

    fn block(&self, code: &mut Builder, input: &Source, place: &Place) {
        let (op, plan, tile) = (&self.workload.op, self.plan, self.plan.tile);
        let (chunks, panels, taps) =
            (plan.groups().div_ceil(plan.chunk), op.filters.div_ceil(tile.columns()), plan.taps());
        let chunk_bytes = plan.chunk * taps.len() * plan.step_bytes();
        code.repeat_rolled("chunk", chunks, |code, chunk| {
            let first = &chunk * (plan.chunk * tile.depth);
            let bytes = code.bind("bytes", (Index::from(plan.window.run) - &first).min(plan.chunk * tile.depth));
            plan.pack_input(code, self.workload, &input.from(first), &bytes, &self.planes);
            let multiply = |code: &mut Builder,
                            weights: Address,
                            next: Option<Address>,
                            panel: Index,
                            finish: &dyn Fn(&mut Builder, &Sums)| {
                let strip = |code: &mut Builder, strip: Index, tile: MatrixTile| {
                    let position = code.bind(
                        "position",
                        (&strip * plan.tile.rows()).min(plan.positions().saturating_sub(tile.rows())),
                    );
                    let memory = self
                        .sums
                        .plus((&panel * plan.strips() + &strip) * (plan.tile.stored_bytes() * usize::from(chunks > 1)));
                    let share = |bytes: usize| bytes / plan.strips();
                    let product = Product {
                        rows: self.planes.plus(&position * tile.depth),
                        taps: &taps,
                        group_bytes: plan.group_bytes(),
                        groups: bytes.div_ceil(tile.depth),
                        columns: weights.plus(&chunk * chunk_bytes),
                        sums: memory.clone(),
                        is_first: chunk.equals(0),
                        is_last: chunk.equals(chunks - 1),
                        touched: next
                            .as_ref()
                            .map(|next| (next.plus(strip * share(chunk_bytes)), share(plan.step_bytes()))),
                    };
                    tile.multiply(code, product);
                    code.when(chunk.equals(chunks - 1), |code| finish(code, &Sums { tile, memory, position }));
                };
                let whole = plan.strips() - usize::from(plan.last_tile().is_some());
                code.repeat_rolled("strip", whole, |code, number| strip(code, number, tile));
                plan.last_tile().into_iter().for_each(|last| strip(code, whole.into(), last));
            };
            if let Some(row_sums) = &self.row_sums {
                multiply(code, row_sums.ones.clone(), None, panels.into(), &|code, Sums { tile, memory, position }| {
                    self.for_each_batch(code, *tile, 1, |code, section, rows| {
                        let sum = tile.read(code, memory, [section, 0], rows[0].clone());
                        let at = position + &rows[0] + section * tile.section().0[0];
                        code.lanes(1).store(row_sums.sums.from(at).address, sum);
                    });
                });
            }
            let earlier =
                if self.weights.is_some() { 0.into() } else { (&place.set * op.groups + &place.group) * panels };
            code.repeat_rolled("panel", panels, |code, panel| {
                let first = self.panels.plus(earlier * plan.panel_bytes());
                // The strips of one panel fetch the weights that come next, so that none waits for the L2 cache.
                let next = plan.touches(self.workload).then(|| {
                    let wraps = panel.equals(panels - 1);
                    let next = wraps.select(
                        (&chunk + 1) % chunks * chunk_bytes,
                        (&panel + 1) * plan.panel_bytes() + &chunk * chunk_bytes,
                    );
                    first.plus(code.bind("next", next.min(panels * plan.panel_bytes() - chunk_bytes)))
                });
                let weights = first.plus(&panel * plan.panel_bytes());
                multiply(code, weights, next, panel.clone(), &|code, sums| self.finish(code, sums, &panel, place));
            });
        });
    }

    /// Takes a tile through the epilogue.
    fn finish(&self, code: &mut Builder, sums: &Sums, panel: &Index, place: &Place) {
        let (op, Sums { tile, memory, position }) = (&self.workload.op, sums);
        let ([height, width], ty) = tile.section();
        for column in 0..tile.columns().min(op.filters).div_ceil(width) {
            let within = panel * tile.columns() + column * width;
            code.when(within.less(op.filters), |code| {
                let vl = code.bind("vl", (Index::from(op.filters) - &within).clamp(1, width));
                let filter = code.bind("filter", &place.group * op.filters + &within);
                self.for_each_batch(code, *tile, ROW_REGISTERS / ty.registers(), |code, section, rows| {
                    let positions: Vec<_> = rows.iter().map(|row| position + row + section * height).collect();
                    let mut rows: Vec<_> =
                        rows.iter().map(|row| tile.read(code, memory, [section, column], row.clone())).collect();
                    let v = &mut code.lanes(&vl);
                    if let Some(start) = &self.start {
                        let start = start.from(&place.set * op.all_filters() + &filter).load(v, ty);
                        rows.iter_mut().for_each(|row| *row = v.add(*row, start));
                    }
                    if let Some(RowSums { sums, zero_points, .. }) = &self.row_sums {
                        let zero_points = zero_points.from(&filter).load(v, ty);
                        for (row, position) in rows.iter_mut().zip(&positions) {
                            let sum = v.code.define(DType::I32, Compute::Load(sums.from(position).address));
                            *row = v.mul_sub(*row, sum, zero_points);
                        }
                    }
                    let offsets: Vec<_> =
                        positions.iter().map(|position| &place.result + self.offset(v.code, position)).collect();
                    self.epilogue.emit(v, rows, &filter, &offsets);
                });
            });
        }
    }

    /// Runs `body` on the rows of each section of a tile that lie in the block, at most `most` at a time and in order.
    fn for_each_batch(
        &self,
        code: &mut Builder,
        tile: MatrixTile,
        most: usize,
        body: impl Fn(&mut Builder, usize, &[Index]),
    ) {
        let (rows, height) = (self.plan.positions().min(tile.rows()), tile.section().0[0]);
        for section in 0..rows.div_ceil(height) {
            let count = height.min(rows - section * height);
            let size =
                (most.div_ceil(2)..=most).rev().find(|&size| count.is_multiple_of(size)).unwrap_or(most).min(count);
            code.repeat_rolled("batch", count.div_ceil(size), |code, batch| {
                let first = code.bind("row", (batch * size).min(count - size));
                body(code, section, &(0..size).map(|row| &first + row).collect::<Vec<_>>());
            });
        }
    }

    fn offset(&self, code: &mut Builder, position: &Index) -> Index {
        let Some(offsets) = &self.offsets else { return position * self.result_pitch() };
        let offset = code.define(DType::I32, Compute::Load(offsets.plus(position * 4)));
        code.index_of(offset)
    }

    fn result_pitch(&self) -> usize {
        self.workload.op.all_filters() * self.epilogue.result.dtype.size()
    }
}
