//! The microkernel: one tile's sums, from their start to their epilogue.

use super::epilogue::Epilogue;
use super::pixels::Tile;
use super::source::Source;
use super::tiling::Tiling;
use super::weights::Panel;
use super::workload::Workload;
use crate::Core;
use crate::cores::LINE_BYTES;
use crate::isa::{Lanes, Operand, Vector, VectorCode, touch, touch_at};
use merlin_codegen::ir::{Builder, Compute, Index};
use std::collections::{BTreeMap, VecDeque};

/// Cycles from a load, or a short instruction, to its use.
const LATENCY: usize = 4;
/// How many trips before its use a line of the input is touched. One outlasts a fetch from DRAM.
const TOUCH_TRIPS: usize = 1;

pub(super) struct Microkernel<'p> {
    pub workload: &'p Workload<'p>,
    pub tiling: &'p Tiling,
    pub input: Source,
    pub start: Option<Source>,
    pub epilogue: Epilogue,
}

/// A distance in the input and in the weights, in elements.
type Step = [usize; 2];

/// One of the loops over the products of a sum.
struct Loop {
    count: Index,
    step: Step,
}

/// A tile in the making.
struct Sums<'k> {
    kernel: &'k Microkernel<'k>,
    vl: &'k Index,
    rows: Vec<Vector>,
    /// The elements from one pixel's input to the next's, if neighbours are to share what they load.
    sliding: Option<usize>,
    /// The bytes from what a depthwise tile loads to what it touches.
    ahead: Option<Index>,
}

impl Microkernel<'_> {
    pub fn emit(&self, code: &mut Builder, tile: &Tile, panel: &Panel) {
        let (op, ty) = (&self.workload.op, self.tiling.sums);
        let channel = if self.workload.depthwise { panel.first_filter.clone() } else { &panel.group * op.channels };
        let sliding =
            tile.grid.as_ref().filter(|_| Tiling::slides(self.workload)).map(|grid| grid.0 / self.input.dtype.size());
        let ahead = self.ahead(tile, panel).map(|bytes| code.bind("ahead", bytes));
        // A layer of one tile waits for DRAM throughout, which must not idle while an epilogue waits for its tables.
        if op.batch * op.positions[0] * op.positions[1] <= tile.inputs.len() && self.workload.vectors.core == Core::X60
        {
            let lanes = (0..self.tiling.width).step_by(LINE_BYTES / ty.element.size());
            let filters: Vec<_> = lanes.map(|lane| (&panel.first_filter + lane).min(op.all_filters() - 1)).collect();
            touch(
                code,
                self.epilogue.tables().flat_map(|table| filters.iter().map(|filter| table.from(filter).address)),
            );
        }
        let mut v = code.lanes(&panel.filters);
        let start = match &self.start {
            Some(start) => start.from(&panel.first_filter).read(&mut v, ty),
            None => v.splat(ty, 0),
        };
        let mut rows = vec![v.code.mutable(start)];
        while rows.len() < tile.inputs.len() {
            // Adding nothing copies twice as fast as moving, but small groups would wait for each other.
            let adds = ty.registers() >= LATENCY && !ty.element.is_float();
            let copy = if adds { v.add(rows[rows.len() - 1], 0) } else { start };
            rows.push(v.code.mutable(copy));
        }
        let sums = Sums { kernel: self, vl: &panel.filters, rows, sliding, ahead };

        let inputs: Vec<_> = tile.inputs.iter().map(|offset| self.input.from(&channel).plus(offset)).collect();
        let weights = panel.weights.from(&tile.first_tap * (op.channels * panel.pitch));
        sums.add_loops(code, &self.loops(tile, panel), &inputs, &weights);
        self.epilogue.emit(&mut code.lanes(&panel.filters), sums.rows, &panel.first_filter, &tile.results);
    }

    /// A depthwise tile reads too many places for a prefetcher, so it asks for the lines of a later panel or tile.
    fn ahead(&self, tile: &Tile, panel: &Panel) -> Option<Index> {
        let (workload, size) = (self.workload, self.input.dtype.size());
        if !workload.depthwise || workload.vectors.core != Core::X60 {
            return None;
        }
        let (at, pixel, reach) = (&panel.first_filter * size, workload.pixel_channels * size, self.tiling.width * size);
        let step = reach.max(LINE_BYTES);
        // No touch may leave the tensor, so the last in a pixel stays within it.
        let within = (&at + step).min(pixel - reach) - &at;
        Some(match &tile.grid {
            Some((_, next)) => (&at + step).less(pixel).select(within, next - &at),
            None if pixel > step => within,
            None => return None,
        })
    }

    /// Over rows of taps, columns of taps and channels, but merged where one runs on into the next.
    fn loops(&self, tile: &Tile, panel: &Panel) -> Vec<Loop> {
        let (op, pixel) = (&self.workload.op, self.workload.pixel_channels);
        let (window, tap) = (&op.window, op.channels * panel.pitch);
        let nest = [
            Loop {
                count: tile.taps[0].clone(),
                step: [window.dilation[0] * op.image[1] * pixel, window.size[1] * tap],
            },
            Loop { count: tile.taps[1].clone(), step: [window.dilation[1] * pixel, tap] },
            Loop { count: op.channels.into(), step: [1, panel.pitch] },
        ];
        let mut loops = Vec::<Loop>::new();
        for mut inner in nest.into_iter().filter(|it| it.count.constant() != Some(1)) {
            let span = inner.count.constant().map(|count| inner.step.map(|step| step * count as usize));
            if let Some(outer) = loops.pop_if(|outer| outer.count.constant().is_some() && Some(outer.step) == span) {
                inner.count = inner.count * outer.count;
            }
            loops.push(inner);
        }
        loops
    }
}

impl Sums<'_> {
    fn add_loops(&self, code: &mut Builder, loops: &[Loop], inputs: &[Source], weights: &Source) {
        let Some((Loop { count, step }, inner)) = loops.split_first() else {
            return self.add_run(code, 1, [0, 0], inputs, weights, None);
        };
        let after = |steps: Index| {
            (
                inputs.iter().map(|input| input.from(&steps * step[0])).collect::<Vec<_>>(),
                weights.from(&steps * step[1]),
            )
        };
        let Some(count) = count.constant().filter(|_| inner.is_empty()).map(|count| count as usize) else {
            let body = |code: &mut Builder, tap: Index| {
                let (inputs, weights) = after(tap);
                self.add_loops(code, inner, &inputs, &weights);
            };
            return match count.constant() {
                // LLVM sums floats into the registers of their operands, and would copy them back at the end of each trip.
                Some(count @ ..=3) if self.sliding.is_some() => (0..count).for_each(|tap| body(code, tap.into())),
                _ => code.repeat_rolled("tap", count, body),
            };
        };
        if let Some(spacing) = self.sliding.filter(|_| count <= self.kernel.workload.op.window.size[1]) {
            return self.add_sliding(code, count, [spacing, step[0]], step[1], &inputs[0], weights);
        }
        let unrolling = Tiling::unrolling(self.kernel.workload, count, self.rows.len());
        let touches = Tiling::touches_ahead(self.kernel.workload, count) && step[0] == 1;
        code.repeat_rolled("k", count / unrolling, |code, trip| {
            // The last trips touch the start again, which the next panel needs.
            let later = (&trip + TOUCH_TRIPS) % (count / unrolling);
            let touched = touches.then(|| after(later * unrolling).0);
            let (inputs, weights) = after(trip * unrolling);
            self.add_run(code, unrolling, *step, &inputs, &weights, touched);
        });
        let (inputs, weights) = after((count - count % unrolling).into());
        self.add_run(code, count % unrolling, *step, &inputs, &weights, None);
    }

    /// Straight code for `count` products in each sum. An in-order core overlaps only what is next to a long
    /// instruction, so each multiply-add is followed by a load for a later one.
    fn add_run(
        &self,
        code: &mut Builder,
        count: usize,
        step: Step,
        inputs: &[Source],
        weights: &Source,
        touched: Option<Vec<Source>>,
    ) {
        if count == 0 {
            return;
        }
        let (workload, ty) = (self.kernel.workload, self.kernel.tiling.sums);
        let v = &mut code.lanes(self.vl);
        let mut sources = (0..count).flat_map(|k| inputs.iter().map(move |input| input.from(k * step[0])));
        let mut rows_of_weights = (0..count).map(|k| weights.from(k * step[1]));
        let mut load_weights = |v: &mut Lanes| rows_of_weights.next().map(|row| row.load(v, ty));
        let converts = weights.dtype != workload.factors || weights.zero_point != 0;
        let mut stored = load_weights(v);
        let ahead = if workload.depthwise { 3 } else { LATENCY.div_ceil(ty.registers()) + 1 };
        let mut loaded: VecDeque<_> = sources.by_ref().take(ahead).map(|input| self.load(v, &input)).collect();
        if let Some(rows) = touched {
            touch(v.code, rows.into_iter().map(|row| row.address));
        }
        if let Some(ahead) = &self.ahead {
            let lines = (0..self.kernel.tiling.width * inputs[0].dtype.size()).step_by(LINE_BYTES);
            touch(v.code, lines.flat_map(|line| inputs.iter().map(move |it| it.address.plus(ahead + line))));
        }
        let mut next_input = loaded.pop_front().map(|input| self.converted(v, input));
        // Weights that are converted are loaded two steps ahead.
        let mut advance = |v: &mut Lanes| {
            let factors = stored.take().map(|row| weights.converted(v, row, workload.factors));
            stored = if converts { load_weights(v) } else { None };
            factors.or_else(|| load_weights(v))
        };
        let mut next_factors = advance(v);
        while let Some(factors) = next_factors {
            for (row, &sum) in self.rows.iter().enumerate() {
                let input = next_input.take().expect("the loads run ahead");
                next_input = loaded.pop_front().map(|input| self.converted(v, input));
                let next = self.multiply_add(v, sum, input, factors);
                v.code.set(sum, next);
                if row == 0 {
                    next_factors = advance(v);
                }
                loaded.extend(sources.next().map(|input| self.load(v, &input)));
            }
        }
    }

    /// One row of a depthwise window. Each pixel of the input is loaded once, for all the sums that need it.
    fn add_sliding(
        &self,
        code: &mut Builder,
        taps: usize,
        steps: Step,
        pitch: usize,
        input: &Source,
        weights: &Source,
    ) {
        let (workload, ty, v) = (self.kernel.workload, self.kernel.tiling.sums, &mut code.lanes(self.vl));
        let mut uses = BTreeMap::<usize, Vec<_>>::new();
        for (row, tap) in (0..self.rows.len()).flat_map(|row| (0..taps).map(move |tap| (row, tap))) {
            uses.entry(row * steps[0] + tap * steps[1]).or_default().push((self.rows[row], tap));
        }
        if let Some(ahead) = &self.ahead {
            let (size, mut end) = (input.dtype.size(), 0);
            let lines =
                uses.keys().flat_map(|at| (at * size..(at + self.kernel.tiling.width) * size).step_by(LINE_BYTES));
            let apart = lines.filter(|&at| {
                at >= end && {
                    end = at + LINE_BYTES;
                    true
                }
            });
            touch_at(v.code, &input.address.plus(ahead), apart);
        }
        let mut offsets = uses.keys();
        let mut load = |v: &mut Lanes| offsets.next().map(|&offset| self.load(v, &input.from(offset)));
        let stored: Vec<_> = (0..taps).map(|tap| weights.from(tap * pitch).load(v, ty)).collect();
        let mut loaded = load(v);
        let factors: Vec<_> = stored.into_iter().map(|it| weights.converted(v, it, workload.factors)).collect();
        let mut next = loaded.map(|it| self.converted(v, it));
        for uses in uses.values() {
            let input = next.take().expect("the loads run ahead");
            loaded = load(v);
            for (number, &(sum, tap)) in uses.iter().enumerate() {
                let total = self.multiply_add(v, sum, input.clone(), factors[tap]);
                v.code.set(sum, total);
                if number == 0 {
                    next = loaded.take().map(|it| self.converted(v, it));
                }
            }
        }
    }

    fn load(&self, v: &mut Lanes, input: &Source) -> Operand {
        if self.kernel.workload.depthwise {
            return input.load(v, self.kernel.tiling.sums).into();
        }
        let stored = v.code.define(input.dtype, Compute::Load(input.address.clone()));
        v.code.cast(self.kernel.workload.factors, stored).into()
    }

    fn converted(&self, v: &mut Lanes, input: Operand) -> Operand {
        match input {
            Operand::Vector(stored) => self.kernel.input.converted(v, stored, self.kernel.workload.factors).into(),
            scalar => scalar,
        }
    }

    fn multiply_add(&self, v: &mut Lanes, sum: Vector, input: Operand, weights: Vector) -> Vector {
        let workload = self.kernel.workload;
        if workload.factors != workload.sums {
            v.widening_mul_add(sum, input, weights)
        } else if workload.op.fused || !workload.sums.is_float() {
            v.mul_add(sum, input, weights)
        } else {
            let product = v.mul(weights, input);
            v.add(sum, product)
        }
    }
}
