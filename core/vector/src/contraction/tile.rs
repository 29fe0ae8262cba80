//! The microkernel: one tile's sums, from their start to their epilogue.

use super::epilogue::Epilogue;
use super::pixels::Tile;
use super::source::Source;
use super::tiling::Tiling;
use super::weights::Panel;
use super::workload::Workload;
use crate::isa::{Lanes, Operand, Vector, VectorCode};
use merlin_codegen::ir::{Builder, Compute, Index, Register};
use std::collections::VecDeque;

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
}

impl Microkernel<'_> {
    pub fn emit(&self, code: &mut Builder, tile: &Tile, panel: &Panel) {
        let (op, ty) = (&self.workload.op, self.tiling.sums);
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
        let sums = Sums { kernel: self, vl: &panel.filters, rows };

        let channel = if self.workload.depthwise { panel.first_filter.clone() } else { &panel.group * op.channels };
        let inputs: Vec<_> = tile.inputs.iter().map(|offset| self.input.from(&channel).plus(offset)).collect();
        let weights = panel.weights.from(&tile.first_tap * (op.channels * panel.pitch));
        sums.add_loops(code, &self.loops(tile, panel), &inputs, &weights);
        self.epilogue.emit(&mut code.lanes(&panel.filters), sums.rows, &panel.first_filter, &tile.results);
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
            return code.repeat_rolled("tap", count, |code, tap| {
                let (inputs, weights) = after(tap);
                self.add_loops(code, inner, &inputs, &weights);
            });
        };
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
        let mut next_weights = weights.load(v, ty);
        let ahead = if workload.depthwise { 3 } else { LATENCY / ty.registers() + 1 };
        let mut loaded: VecDeque<_> = sources.by_ref().take(ahead).map(|input| self.load(v, &input)).collect();
        if let Some(rows) = touched {
            touch(v.code, &rows);
        }
        let mut next_input = loaded.pop_front().map(|input| self.converted(v, input));
        for k in 0..count {
            let factors = weights.converted(v, next_weights, workload.factors);
            for (row, &sum) in self.rows.iter().enumerate() {
                let input = next_input.take().expect("the loads run ahead");
                next_input = loaded.pop_front().map(|input| self.converted(v, input));
                let next = self.multiply_add(v, sum, input, factors);
                v.code.set(sum, next);
                if row == 0 && k + 1 < count {
                    next_weights = weights.from((k + 1) * step[1]).load(v, ty);
                }
                loaded.extend(sources.next().map(|input| self.load(v, &input)));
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
            // Keeping the tail stops LLVM from summing into the weights' register and copying back, for two `vsetvli`.
            if sum.ty.registers() >= 4 {
                v.keeping(sum).mul_add(sum, input, weights)
            } else {
                v.mul_add(sum, input, weights)
            }
        } else {
            let product = v.mul(weights, input);
            v.add(sum, product)
        }
    }
}

/// Asks for lines without waiting for them. rv64gcv has no prefetch, but nothing waits for a load into `zero`.
fn touch(code: &mut Builder, places: &[Source]) {
    let loads: Vec<_> = (0..places.len()).map(|operand| format!("lb zero, 0(%{operand})")).collect();
    code.assembly(
        loads.join("; "),
        places.iter().map(|place| Register::Address(place.address.clone())).collect::<Vec<_>>(),
    );
}
