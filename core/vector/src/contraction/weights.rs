//! Lays weights out in panels, each the rows of a few filters one after another, and walks them in blocks.

use super::source::Source;
use super::tiling::{Feed, Tiling};
use super::workload::{Strides, Workload};
use crate::Core;
use crate::cores::LINE_BYTES;
use crate::isa::{VectorCode, touch};
use merlin_buffer::{Scalar, Tensor};
use merlin_codegen::LayerBuilder;
use merlin_codegen::ir::{Builder, Constant, Index};

/// How many rows ahead staging asks for lines.
const TOUCHED_ROWS: usize = 4;

pub(super) struct Weights<'p> {
    workload: &'p Workload<'p>,
    tiling: &'p Tiling,
    /// Packed if they are known, and otherwise as the caller has them.
    stored: Source,
    /// Where a block is staged, if it is.
    staged: Option<Source>,
    /// For staging to subtract, if the filters differ in them.
    zero_points: Option<Source>,
}

/// The panels `first..first + count` of one set of weights.
pub(super) struct Block<'w> {
    weights: &'w Weights<'w>,
    set: Index,
    first: Index,
    count: Index,
}

pub(super) struct Panel {
    pub weights: Source,
    /// The elements from one row of weights to the next.
    pub pitch: usize,
    pub group: Index,
    pub first_filter: Index,
    pub filters: Index,
}

impl<'p> Weights<'p> {
    pub fn new<'a: 'p>(layer: &mut LayerBuilder<'_, 'a>, workload: &'p Workload<'a>, tiling: &'p Tiling) -> Self {
        let (op, zero_point, zvfh) = (&workload.op, workload.weight_zero_point().unwrap_or(0), workload.vectors.zvfh);
        let stored = match &workload.known_weights {
            Some(weights) if tiling.feed == Feed::Converted => {
                let packed = pack(workload, tiling, converted(workload, weights));
                Source::new(layer.constant("weights", packed), workload.factors)
            }
            Some(weights) => {
                let address = layer.constant("weights", pack(workload, tiling, weights.clone()));
                Source { zero_point, zvfh, ..Source::new(address, workload.weights) }
            }
            None => {
                let Strides { offset, filter: stride, .. } = workload.strides;
                Source { zero_point, zvfh, stride, ..Source::operand(layer, op.weights).from(offset) }
            }
        };
        let is_staged = tiling.feed == Feed::Staged;
        let block = tiling.block(workload) * op.depth() * tiling.width;
        let staged = is_staged.then(|| Source::scratch(layer, "staged", block, workload.factors));
        let zero_points = (is_staged && workload.weight_zero_point().is_none()).then(|| {
            let point = |filter| Scalar::Int(op.zero_points.of_channel(filter).into());
            Source::constant(layer, "zero_points", workload.factors, op.all_filters(), point)
        });
        Self { workload, tiling, stored, staged, zero_points }
    }

    pub fn for_each_block(&self, code: &mut Builder, set: &Index, body: impl FnOnce(&mut Builder, &Block)) {
        let (panels, size) = (self.tiling.panels(self.workload), self.tiling.block(self.workload));
        code.repeat_rolled("block", panels.div_ceil(size), |code, number| {
            let first = code.bind("first", number * size);
            let count = code.bind("panels", (Index::from(panels) - &first).min(size));
            let block = Block { weights: self, set: set.clone(), first, count };
            if let Some(staged) = &self.staged {
                block.stage(code, staged);
            }
            body(code, &block);
        });
    }
}

impl Block<'_> {
    pub fn for_each_panel(&self, code: &mut Builder, body: impl FnOnce(&mut Builder, Panel)) {
        let Weights { workload, tiling, staged, .. } = self.weights;
        code.repeat_rolled("panel", &self.count, |code, number| {
            let mut panel = self.stored(code, &number);
            if let Some(staged) = staged {
                (panel.weights, panel.pitch) =
                    (staged.from(number * (workload.op.depth() * tiling.width)), tiling.width);
            }
            body(code, panel);
        });
    }

    /// One of the block's panels, before any staging.
    fn stored(&self, code: &mut Builder, number: &Index) -> Panel {
        let Weights { workload, tiling, stored, .. } = self.weights;
        let (op, panels) = (&workload.op, tiling.panels(workload));
        let number = code.bind_within("panel", &self.first + number, panels);
        let [group, within] = code.unflatten(&number, [("group", op.groups), ("within", panels / op.groups)]);
        let first_filter = code.bind("filter", &group * op.filters + &within * tiling.width);
        let filters = code.bind("vl", (Index::from(op.filters) - within * tiling.width).min(tiling.width));
        let (first, pitch) = match &workload.known_weights {
            Some(_) => ((&self.set * panels + number) * (op.depth() * tiling.width), tiling.width),
            None => (&self.set * workload.strides.set + &first_filter * workload.strides.filter, workload.strides.row),
        };
        Panel { weights: stored.from(first), pitch, group, first_filter, filters }
    }

    /// Reads the stored weights in the order in which they lie, which is what a prefetcher can follow.
    fn stage(&self, code: &mut Builder, staged: &Source) {
        let Weights { workload, tiling, zero_points, .. } = self.weights;
        let (depth, ty) = (workload.op.depth(), tiling.sums.of(workload.factors));
        if workload.known_weights.is_some() && zero_points.is_none() {
            let packed = self.stored(code, &0.into()).weights;
            return packed.convert_into(code, staged, &self.count * (depth * tiling.width), 1, workload.vectors.vlen);
        }
        code.repeat_rolled("k", depth, |code, k| {
            code.repeat_rolled("panel", &self.count, |code, number| {
                let panel = self.stored(code, &number);
                // Where a block is only a part of each row, a prefetcher loses its way at every row's end.
                if workload.known_weights.is_none()
                    && workload.strides.filter == 1
                    && workload.vectors.core == Core::X60
                {
                    let later = panel.weights.from((&k + TOUCHED_ROWS).min(depth - 1) * panel.pitch);
                    let lanes = (0..tiling.width).step_by(LINE_BYTES / later.dtype.size());
                    touch(code, lanes.map(|lane| later.from((&panel.filters - 1).min(lane)).address));
                }
                let mut v = code.lanes(panel.filters);
                let mut row = panel.weights.from(&k * panel.pitch).read(&mut v, ty);
                if let Some(zero_points) = zero_points {
                    let zero_points = zero_points.from(panel.first_filter).read(&mut v, ty);
                    row = v.sub(row, zero_points);
                }
                v.store(staged.from((number * depth + k) * tiling.width).address, row);
            });
        });
    }
}

/// The weights less their zero points, as factors.
fn converted(workload: &Workload, weights: &Tensor) -> Tensor {
    let ty = merlin_buffer::TensorType::new(weights.shape(), workload.factors);
    Tensor::from_fn(ty, |index| match weights.get(index) {
        Scalar::Int(weight) => {
            let zero_point = workload.op.zero_points.of_channel(index % workload.op.all_filters());
            Scalar::Int((weight as i32).wrapping_sub(zero_point).into())
        }
        float => float,
    })
}

/// Every set's panels in turn. The last panel of a group is filled up with zeros.
fn pack(workload: &Workload, tiling: &Tiling, weights: Tensor) -> Constant {
    let (op, size) = (&workload.op, weights.dtype().size());
    let (depth, groups, filters, width) = (op.depth(), op.groups, op.filters, tiling.width);
    let (stored_row, packed_row) = (op.all_filters() * size, width * size);
    let packed_bytes = op.weight_sets() * tiling.panels(workload) * depth * packed_row;
    Constant::deferred(packed_bytes, move || {
        let mut packed = Vec::with_capacity(packed_bytes);
        for set in weights.bytes().chunks(depth * stored_row) {
            for group in 0..groups {
                for first in (0..filters).step_by(width) {
                    let (start, bytes) = ((group * filters + first) * size, packed_row.min((filters - first) * size));
                    for row in set.chunks(stored_row) {
                        packed.extend_from_slice(&row[start..start + bytes]);
                        packed.resize(packed.len() + packed_row - bytes, 0);
                    }
                }
            }
        }
        packed
    })
}
