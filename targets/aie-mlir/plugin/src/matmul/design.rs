//! The `aie.device` that carries out a tiling.

use super::body::{Body, Port, object_type, vector_type};
use super::tiling::{Fifo, Tiling};
use merlin_aie_device::{Device, ops};
use merlin_buffer::DType;
use merlin_buffer::op::Stage;
use merlin_mlir::Rewriter;
use std::collections::BTreeSet;

/// Whether a stage reads a row of the tiling's `vectors`. The rows are in the order of the stages.
pub fn has_vector(stage: &Stage) -> bool {
    matches!(stage, Stage::Bias(_)) || matches!(stage, Stage::Scale(factors) if factors.len() > 1)
}

pub fn design(device: &Device, tiling: &Tiling, stages: &[Stage]) -> String {
    let out = &mut Rewriter::default();
    BTreeSet::from_iter(tiling.fifos().flat_map(Fifo::tiles)).into_iter().for_each(|tile| ops::tile(out, tile));
    for fifo in tiling.fifos() {
        ops::fifo(out, &fifo.name, &Vec::from_iter(fifo.tiles()), fifo.depth as i64, object_type(fifo));
    }
    for (column, fifos) in tiling.sums.iter().enumerate() {
        for (lhs, sums) in tiling.lhs.iter().zip(fifos) {
            let body = Body::write(|body| multiply(body, tiling, [lhs, &tiling.rhs[column], sums]));
            ops::core(out, sums.producer, None, body);
        }
        ops::core(out, tiling.results[column].producer, None, Body::write(|body| finish(body, tiling, column, stages)));
    }
    let parts = out.take();
    ops::device(out, device, parts);
    out.take().remove(0).to_string()
}

fn multiply(out: &mut Body, tiling: &Tiling, [lhs, rhs, sums]: [&Fifo; 3]) {
    let ([rows, depth, columns], lanes) = (tiling.block, tiling.lanes());
    let vector = vector_type(lanes, DType::I32);
    out.repeat(tiling.product.batches, |out, _| {
        let (totals, zero) = (out.acquire(sums, Port::Produce), out.constant(0, "i32"));
        out.each_element(sums.shape, |out, at| out.store(zero, &totals, at));
        out.repeat(tiling.steps(), |out, _| {
            let [left, right] = [lhs, rhs].map(|fifo| out.acquire(fifo, Port::Consume));
            out.each_element([rows, columns / lanes], |out, [row, group]| {
                let column = &out.with("muli", group, lanes, "index");
                let before = out.load_vector(&totals, [row, column], lanes);
                let after = out.fold(depth, (&before, &vector), |out, term, total| {
                    let (x, y) = (out.load(&left, [row, term]), out.load_vector(&right, [term, column], lanes));
                    let x = out.value(format!("vector.broadcast {x} : i32 to {vector}"));
                    let product = out.value(format!("arith.muli {x}, {y} : {vector}"));
                    out.value(format!("arith.addi {total}, {product} : {vector}"))
                });
                out.store_vector(&after, &totals, [row, column], lanes);
            });
            out.release(lhs, Port::Consume);
            out.release(rhs, Port::Consume);
        });
        out.release(sums, Port::Produce);
    });
}

fn finish(out: &mut Body, tiling: &Tiling, column: usize, stages: &[Stage]) {
    let results = &tiling.results[column];
    let vectors = tiling.vectors.as_ref().map(|fifo| out.acquire(fifo, Port::Consume));
    out.repeat(tiling.product.batches, |out, _| {
        for sums in &tiling.sums[column] {
            let (from, to) = (out.acquire(sums, Port::Consume), out.acquire(results, Port::Produce));
            out.each_element(sums.shape, |out, at| {
                let (mut value, mut rows) = (out.load(&from, at), 0..);
                for stage in stages {
                    let operand = vectors.as_ref().filter(|_| has_vector(stage)).map(|vectors| {
                        let row = out.constant(rows.next().expect("the range has no end"), "index");
                        let channel = out.with("addi", at[1], column * tiling.block[2], "index");
                        out.load(vectors, [&row, &channel])
                    });
                    value = apply(out, stage, value, operand);
                }
                if to.dtype != DType::I32 {
                    value = confine(out, &value, to.dtype, "i32");
                }
                out.store(value, &to, at);
            });
            out.release(sums, Port::Consume);
            out.release(results, Port::Produce);
        }
    });
    tiling.vectors.iter().for_each(|fifo| out.release(fifo, Port::Consume));
}

/// From an i32 to an i32. `operand` is the channel's element of the stage's vector.
fn apply(out: &mut Body, stage: &Stage, value: String, operand: Option<String>) -> String {
    let wide = match stage {
        Stage::Bias(_) => {
            return out.value(format!("arith.addi {value}, {} : i32", operand.expect("a bias has a vector")));
        }
        Stage::Clamp { min, max } => {
            let limits = [("maxsi", min), ("minsi", max)].into_iter().filter_map(|(op, limit)| Some((op, (*limit)?)));
            return limits.fold(value, |value, (op, limit)| out.with(op, &value, limit.as_i64(), "i32"));
        }
        Stage::Scale(factors) => {
            let factor = match operand {
                Some(bits) => out.value(format!("arith.bitcast {bits} : i32 to f32")),
                None => out.constant(float(factors[0]), "f32"),
            };
            scale(out, &value, &factor)
        }
        Stage::Shift(bits) => {
            let wide = out.resize(value, DType::I32, DType::I64);
            let rounded = out.with("addi", &wide, 1i64 << (bits - 1), "i64");
            out.with("shrsi", &rounded, bits, "i64")
        }
        Stage::Offset(offset) => {
            let wide = out.resize(value, DType::I32, DType::I64);
            out.with("addi", &wide, offset, "i64")
        }
        Stage::MaxPool { .. } | Stage::Rescale(_) => unreachable!("the host pools and rescales"),
    };
    let confined = confine(out, &wide, DType::I32, "i64");
    out.resize(confined, DType::I64, DType::I32)
}

/// The nearest integer to the product, as an i64; 0 for a NaN.
fn scale(out: &mut Body, value: &str, factor: &str) -> String {
    let value = out.value(format!("arith.sitofp {value} : i32 to f32"));
    let product = out.value(format!("arith.mulf {value}, {factor} : f32"));
    let is_nan = out.value(format!("arith.cmpf uno, {product}, {product} : f32"));
    let zero = out.constant(float(0.0), "f32");
    let number = out.value(format!("arith.select {is_nan}, {zero}, {product} : f32"));
    // Converting a float that the integer cannot hold is undefined.
    let number = out.with("maxnumf", &number, float(i32::MIN as f32), "f32");
    let number = out.with("minnumf", &number, float(i32::MAX as f32), "f32");
    let whole = out.value(format!("math.roundeven {number} : f32"));
    out.value(format!("arith.fptosi {whole} : f32 to i64"))
}

/// Limits a value of type `ty` to the range of `dtype`.
fn confine(out: &mut Body, value: &str, dtype: DType, ty: &str) -> String {
    let (low, high) = dtype.range().expect("the cores compute integers");
    let value = out.with("maxsi", value, low, ty);
    out.with("minsi", &value, high, ty)
}

fn float(value: f32) -> String {
    format!("0x{:08X}", value.to_bits())
}
