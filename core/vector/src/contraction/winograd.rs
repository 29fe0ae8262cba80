//! 3x3 convolutions of bytes by Winograd's F(2x2, 3x3): 16 products for four results, instead of 36.
//!
//! Bytes are multiplied as 16 bits anyway, and the transformed values still fit those. With the weights' transform doubled
//! along each axis everything stays an integer, and the sums are exactly four times the true ones.

use super::epilogue::Epilogue;
use super::padding;
use super::product::Product;
use super::source::Source;
use super::tiling::Tiling;
use super::workload::Workload;
use crate::isa::{Lanes, Lmul, Type, Vector, VectorCode};
use merlin_buffer::op::{Stage, Window, ZeroPoints};
use merlin_buffer::{DType, Tensor, TensorType};
use merlin_codegen::ir::{Builder, Index};
use merlin_codegen::{Contraction, LayerBuilder};
use std::array::from_fn;

/// The values of a transformed *patch*: the 4x4 pixels under 2x2 results.
const POINTS: usize = 16;
/// Channels times filters. Transformed weights take 32 bytes for each 9, so larger layers would swell the program.
const MOST_PAIRS: usize = 256 * 256;
/// With more channels, four times a sum might outgrow 32 bits.
const MOST_CHANNELS: usize = i32::MAX as usize / (4 * 9 * 255 * 255);
/// Half of the L2 cache, for a block's transformed patches and sums.
const BLOCK_BYTES: usize = 256 << 10;
static NO_ZERO_POINTS: ZeroPoints = ZeroPoints { lhs: 0, rhs: Vec::new() };

pub(super) struct Winograd {
    /// The patches that are transformed together. The last block overlaps its neighbour.
    block: usize,
    tiling: Tiling,
    pub cycles: f64,
}

impl Winograd {
    pub fn cheapest(workload: &Workload) -> Option<Self> {
        let op = &workload.op;
        let is_byte = |dtype: DType, zero_point: i32| {
            dtype.size() == 1 && dtype.range().is_some_and(|(low, high)| (low..=high).contains(&zero_point.into()))
        };
        let has_bytes = is_byte(workload.input, op.zero_points.lhs)
            && op.zero_points.rhs.iter().chain(&[0]).all(|&it| is_byte(workload.weights, it));
        let is_plain = [op.window.size, op.window.stride, op.window.dilation] == [[3; 2], [1; 2], [1; 2]]
            && op.groups == 1
            && !workload.depthwise;
        let fits = op.channels <= MOST_CHANNELS
            && op.channels * op.filters <= MOST_PAIRS
            && op.positions.iter().all(|&it| it > 1);
        let weights = workload.known_weights.as_ref().filter(|_| has_bytes && is_plain && fits)?;
        let patches = patches(op).iter().product::<usize>();
        let blocks = [6, 7, 12, 14, 24, 28, 49].map(|block| block.min(patches));
        let blocks = blocks
            .into_iter()
            .filter(|&block| block <= 7 || POINTS * block * (2 * op.channels + 4 * op.filters) <= BLOCK_BYTES);
        let choices = blocks.map(|block| {
            // Only their being known matters here.
            let (tiling, products) = Tiling::cheapest(&products(workload, block, weights.clone()));
            let lanes = Type::new(DType::I16, Lmul::M1).lanes(workload.vectors.vlen);
            let pace = workload.vectors.core.pace();
            let transforms = pace * block * (170 * op.channels.div_ceil(lanes) + 230 * op.filters.div_ceil(lanes));
            Self {
                block,
                tiling,
                cycles: (op.batch * patches.div_ceil(block)) as f64 * (products + transforms as f64) + 2000.0,
            }
        });
        choices.min_by(|a, b| a.cycles.total_cmp(&b.cycles))
    }

    pub fn emit<'a>(
        &self,
        layer: &mut LayerBuilder<'_, 'a>,
        workload: &Workload<'a>,
        stages: &'a [Stage],
        result: Source,
    ) {
        let (op, block) = (&workload.op, self.block);
        let (input, [_, width], [down, across]) =
            (Source::operand(layer, op.input), padding::padded_size(op), patches(op));
        let padded = padding::scratch(layer, workload);
        let points = Source::scratch(layer, "points", POINTS * block * op.channels, DType::I16);
        let sums = Source::scratch(layer, "sums", POINTS * block * op.filters, DType::I32);
        let (products, epilogue) =
            (products(workload, block, transformed(workload)), Epilogue::new(layer, stages, result));
        let product = Product::new(layer, &products, &self.tiling, points.clone(), &[], sums.clone());
        layer.code.repeat_rolled("image", op.batch, |code, image| {
            let mut input = input.from(&image * (op.image[0] * op.image[1] * op.channels));
            if let Some(padded) = &padded {
                padding::pad(code, workload, &input, padded);
                input = padded.clone();
            }
            input.zero_point = op.zero_points.lhs;
            code.repeat_rolled("block", (down * across).div_ceil(block), |code, number| {
                let first = code.bind("first", (number * block).min(down * across - block));
                let for_each_patch = |code: &mut Builder, body: &dyn Fn(&mut Builder, &Index, [Index; 2])| {
                    code.repeat_rolled("patch", block, |code, patch| {
                        let at = code.unflatten(&(&first + &patch), [("y", down), ("x", across)]);
                        let corner = from_fn(|axis| code.bind("corner", (&at[axis] * 2).min(op.positions[axis] - 2)));
                        body(code, &patch, corner);
                    });
                };
                for_each_patch(code, &|code, patch, [y, x]| {
                    self.spread(
                        code,
                        workload,
                        &input.from((y * width + x) * op.channels),
                        &points.from(patch * op.channels),
                    );
                });
                product.emit(code);
                for_each_patch(code, &|code, patch, [y, x]| {
                    let (corner, pitch) = (
                        (&image * op.positions[0] + y) * op.positions[1] + x,
                        op.filters * epilogue.result.dtype.size(),
                    );
                    let results = from_fn(|at| (&corner + (at / 2 * op.positions[1] + at % 2)) * pitch);
                    self.gather(code, workload, &sums.from(patch * op.filters), &epilogue, &results);
                });
            });
        });
    }

    /// Transforms one patch of the input.
    fn spread(&self, code: &mut Builder, workload: &Workload, patch: &Source, points: &Source) {
        let (channels, ty) = (workload.op.channels, Type::new(DType::I16, Lmul::M1));
        let row = padding::padded_size(&workload.op)[1] * channels;
        let transform = |v: &mut Lanes, [a, b, c, d]: [Vector; 4]| [v.sub(a, c), v.add(b, c), v.sub(c, b), v.sub(b, d)];
        strips(code, channels, ty.lanes(workload.vectors.vlen), |v, channel| {
            let stored: [_; POINTS] =
                from_fn(|at| patch.from(channel + (at / 4 * row + at % 4 * channels)).load(v, ty));
            let pixels = stored.map(|it| patch.converted(v, it, DType::I16));
            let rows: [_; 4] = from_fn(|y| transform(v, from_fn(|x| pixels[4 * y + x])));
            for x in 0..4 {
                for (y, point) in transform(v, rows.map(|row| row[x])).into_iter().enumerate() {
                    v.store(points.from(channel + (4 * y + x) * self.block * channels).address, point);
                }
            }
        });
    }

    /// Turns the sums of one patch's points into its four results.
    fn gather(
        &self,
        code: &mut Builder,
        workload: &Workload,
        sums: &Source,
        epilogue: &Epilogue,
        results: &[Index; 4],
    ) {
        let (filters, ty) = (workload.op.filters, Type::new(DType::I32, Lmul::M2));
        let transform = |v: &mut Lanes, [a, b, c, d]: [Vector; 4]| {
            let (sum, difference) = (v.add(b, c), v.sub(b, c));
            [v.add(sum, a), v.sub(difference, d)]
        };
        strips(code, filters, ty.lanes(workload.vectors.vlen), |v, filter| {
            let rows: [_; 4] = from_fn(|y| {
                let row = from_fn(|x| sums.from(filter + (4 * y + x) * self.block * filters).load(v, ty));
                transform(v, row)
            });
            let columns = [0, 1].map(|x| transform(v, rows.map(|row| row[x])));
            let quartered = (0..4).map(|at| v.shr(columns[at % 2][at / 2], 2)).collect();
            epilogue.emit(v, quartered, filter, results);
        });
    }
}

fn strips(code: &mut Builder, count: usize, lanes: usize, body: impl FnOnce(&mut Lanes, &Index)) {
    code.repeat_rolled("strip", count.div_ceil(lanes), |code, strip| {
        let first = code.bind("start", strip * lanes);
        body(&mut code.lanes((Index::from(count) - &first).min(lanes)), &first);
    });
}

/// Down and across. The last of each may overlap its neighbour.
fn patches(op: &Contraction) -> [usize; 2] {
    op.positions.map(|count| count.div_ceil(2))
}

/// For each point, the product of a block's patches and its own weights.
fn products<'a>(workload: &Workload<'a>, block: usize, weights: Tensor) -> Workload<'a> {
    let (window, row) = (Window::dense([1, 1]), [1, block]);
    let op = Contraction {
        batch: POINTS,
        batched_weights: true,
        image: row,
        positions: row,
        window,
        zero_points: &NO_ZERO_POINTS,
        ..workload.op.clone()
    };
    let (input, known_weights) = (DType::I16, Some(weights));
    Workload { op, input, weights: input, known_weights, input_zero_point: 0, converts_input_first: false, ..*workload }
}

/// The weights less their zero points, as `[point, channel, filter]`.
fn transformed(workload: &Workload) -> Tensor {
    let (op, weights) = (&workload.op, workload.known_weights.as_ref().expect("only known weights are transformed"));
    let pairs = op.channels * op.filters;
    let transform = |[a, b, c]: [i16; 3]| [2 * a, a + b + c, a - b + c, 2 * c];
    let mut points = vec![[0; 2]; POINTS * pairs];
    for pair in 0..pairs {
        let zero_point = i64::from(op.zero_points.of_channel(pair % op.filters));
        let rows: [_; 3] =
            from_fn(|y| transform(from_fn(|x| (weights.get((3 * y + x) * pairs + pair).as_i64() - zero_point) as i16)));
        for x in 0..4 {
            for (y, point) in transform(rows.map(|row| row[x])).into_iter().enumerate() {
                points[(4 * y + x) * pairs + pair] = point.to_le_bytes();
            }
        }
    }
    let ty = TensorType::new([POINTS, op.channels, op.filters], DType::I16);
    Tensor::from_bytes(ty, points.into_flattened()).expect("there is a value for each element")
}
