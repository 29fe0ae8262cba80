//! `linalg.conv_2d_*`, as `tile_conv` where its window is square and otherwise as a product of patches.

use super::buffers::{Operand, Workspace, along, inverse};
use super::product::{self, Factor};
use crate::build::constant;
use merlin_mlir::{Attribute, Operation, Rewriter, Type};

const SAME: [usize; 4] = [0, 1, 2, 3];
const FILTERS_FIRST: [usize; 4] = [1, 2, 3, 0];

/// Where an op's operands have the axes of NHWC images and HWCF weights.
#[derive(Clone, Copy)]
pub struct Layout {
    pub op: &'static str,
    image: [usize; 4],
    weights: [usize; 4],
}

pub const LAYOUTS: [Layout; 3] = [
    Layout { op: "linalg.conv_2d_nhwc_hwcf", image: SAME, weights: SAME },
    Layout { op: "linalg.conv_2d_nhwc_fhwc", image: SAME, weights: FILTERS_FIRST },
    Layout { op: "linalg.conv_2d_nchw_fchw", image: [0, 2, 3, 1], weights: [2, 3, 1, 0] },
];

pub struct Convolution {
    layout: Layout,
    input: Operand,
    weights: Operand,
    output: Operand,
    /// Rows, then columns.
    strides: [usize; 2],
    dilations: [usize; 2],
}

impl Convolution {
    pub fn read(op: &Operation, layout: &Layout, [input, weights, output]: [Operand; 3]) -> Option<Self> {
        let steps = |name| {
            let steps = op.attribute(name).map_or(Some(vec![1, 1]), Attribute::as_integers)?;
            let positive = |step: i64| usize::try_from(step).ok().filter(|&step| step > 0);
            steps.into_iter().map(positive).collect::<Option<Vec<_>>>()?.try_into().ok()
        };
        Some(Self {
            layout: *layout,
            input,
            weights,
            output,
            strides: steps("strides")?,
            dilations: steps("dilations")?,
        })
    }

    pub fn depth(&self) -> usize {
        self.window().into_iter().fold(1, usize::saturating_mul)
    }

    /// Its rows, columns and channels.
    fn window(&self) -> [usize; 3] {
        [0, 1, 2].map(|axis| self.weights.shape[self.layout.weights[axis]])
    }

    /// That of the output, as NHWC.
    fn sums_shape(&self) -> [usize; 4] {
        self.layout.image.map(|axis| self.output.shape[axis])
    }

    pub fn build(&self, rewriter: &mut Rewriter) {
        Workspace::with(rewriter, |work| {
            let (weights, output) = (self.weight_matrix(work), &self.output);
            let in_place = self.layout.image == SAME && output.element.is("i32") && output.is_plain();
            let sums = if in_place { output.clone() } else { work.allocate(&self.sums_shape(), &Type::named("i32")) };
            let (matrix, [rows, columns, _]) = (work.as_matrix(&sums, 3), self.window());
            if [[rows, columns], self.strides, self.dilations].iter().all(|[down, across]| down == across) {
                self.slide(work, &weights, &matrix, in_place);
            } else {
                let factors = [self.patches(work), weights].map(|matrix| Factor { matrix, is_transposed: false });
                let zeros = (!in_place).then(|| work.zeros(&[1, matrix.shape[1]]));
                product::multiply(work, factors.each_ref(), &matrix, zeros.as_ref());
            }
            if !in_place {
                work.add_sums(&sums, &along(self.layout.image), output);
            }
        });
    }

    /// A row for each tap and channel, and a column for each filter.
    fn weight_matrix(&self, work: &mut Workspace) -> Operand {
        match self.layout.weights {
            SAME if self.weights.is_plain() => work.as_matrix(&self.weights, 3),
            FILTERS_FIRST if self.weights.is_plain() => {
                let filters = work.as_matrix(&self.weights, 1);
                work.permuted(&filters, &[1, 0])
            }
            order => {
                let copy = work.permuted_copy(&self.weights, &order);
                work.as_matrix(&copy, 3)
            }
        }
    }

    fn slide(&self, work: &mut Workspace, weights: &Operand, sums: &Operand, accumulate: bool) {
        let [_, rows, columns, filters] = self.sums_shape();
        let (input, bias) = (work.permuted(&self.input, &self.layout.image), work.zeros(&[filters]));
        let sizes = [rows, columns, self.window()[0]].map(|size| constant(work.rewriter, size, "i64"));
        let operands = [&input, weights, &bias, sums].map(|operand| &operand.value);
        work.rewriter
            .op("gemmini.tile_conv")
            .operands(operands.into_iter().chain(&sizes))
            .property("stride", Attribute::integer(self.strides[0] as i64, "i64"))
            .property("kernelDilation", Attribute::integer(self.dilations[0] as i64, "i64"))
            .property("accumulate", Attribute::Bool(accumulate))
            .done();
    }

    /// A row for each pixel of the output, which holds its window.
    fn patches(&self, work: &mut Workspace) -> Operand {
        let slid =
            |axis: usize| format!("d{} * {} + d{} * {}", 1 + axis, self.strides[axis], 3 + axis, self.dilations[axis]);
        let pixel = ["d0".into(), slid(0), slid(1), "d5".into()];
        let at: Vec<_> = inverse(&self.layout.image).into_iter().map(|axis| pixel[axis].clone()).collect();
        let patches = work.gather(&self.input, &at, &[&self.sums_shape()[..3], &self.window()].concat());
        work.as_matrix(&patches, 3)
    }
}
