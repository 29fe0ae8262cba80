//! `linalg.matmul` and `linalg.batch_matmul`, with indexing maps that transpose or broadcast.

use super::buffers::{Operand, Workspace, along};
use crate::build::constant;
use merlin_mlir::{AffineExpr, Attribute, Operation, Rewriter, Type};

pub const NAMES: [&str; 2] = ["linalg.matmul", "linalg.batch_matmul"];

/// The loops of a batched product, in linalg's order.
const BATCH: usize = 0;
const ROW: usize = 1;
const COLUMN: usize = 2;
const DEPTH: usize = 3;

pub struct Product {
    left: Access,
    right: Access,
    output: Access,
    extents: [usize; 4],
}

/// An operand, and the loop along each of its axes.
struct Access {
    operand: Operand,
    loops: Vec<usize>,
}

/// An input of `tile_matmul`.
pub struct Factor {
    pub matrix: Operand,
    pub is_transposed: bool,
}

impl Product {
    pub fn read(op: &Operation, operands: [Operand; 3]) -> Option<Self> {
        let Attribute::Array(maps) = op.attribute("indexing_maps")? else { return None };
        let first_loop = if op.name == NAMES[0] { ROW } else { BATCH };
        let mut accesses = operands.into_iter().zip(maps).map(|(operand, map)| Access::read(operand, map, first_loop));
        let (left, right, output) = (accesses.next()??, accesses.next()??, accesses.next()??);
        let mut extents = [1; 4];
        for access in [&left, &right, &output] {
            access.loops.iter().zip(&access.operand.shape).for_each(|(&index, &extent)| extents[index] = extent);
        }
        let mut written = output.loops.clone();
        written.sort();
        let is_product = written.into_iter().eq(first_loop..DEPTH) && !left.has(COLUMN) && !right.has(ROW);
        is_product.then_some(Self { left, right, output, extents })
    }

    pub fn depth(&self) -> usize {
        self.extents[DEPTH]
    }

    pub fn build(&self, rewriter: &mut Rewriter) {
        Workspace::with(rewriter, |work| {
            let left = self.factor(work, &self.left, [ROW, DEPTH]);
            let right = self.factor(work, &self.right, [DEPTH, COLUMN]);
            let (output, loops) = (&self.output.operand, self.output.with_batch([ROW, COLUMN]));
            if output.element.is("i32") && output.is_strided() && self.output.loops == loops {
                return self.each_batch(work, [&left, &right], output, None);
            }
            let sums = work.allocate(&self.shape(&loops), &Type::named("i32"));
            let zeros = work.zeros(&[1, self.extents[COLUMN]]);
            self.each_batch(work, [&left, &right], &sums, Some(&zeros));
            work.add_sums(&sums, &coordinates(&loops, &self.output.loops), output);
        });
    }

    /// An input whose axes are any batch and then `axes`, in that order or transposed.
    fn factor(&self, work: &mut Workspace, input: &Access, axes: [usize; 2]) -> Factor {
        let loops = input.with_batch(axes);
        let is_transposed = input.loops == input.with_batch([axes[1], axes[0]]);
        if input.operand.is_strided() && (is_transposed || input.loops == loops) {
            return Factor { matrix: input.operand.clone(), is_transposed };
        }
        let matrix = work.gather(&input.operand, &coordinates(&input.loops, &loops), &self.shape(&loops));
        Factor { matrix, is_transposed: false }
    }

    fn each_batch(&self, work: &mut Workspace, factors: [&Factor; 2], sums: &Operand, zeros: Option<&Operand>) {
        if !self.output.has(BATCH) {
            return multiply(work, factors, sums, zeros);
        }
        let bounds = [0, self.extents[BATCH], 1].map(|bound| constant(work.rewriter, bound, "index"));
        let body = work.rewriter.block([Type::named("index")], |rewriter, index| {
            Workspace::with(rewriter, |work| {
                let [left, right] = factors.map(|it| Factor { matrix: work.slice(&it.matrix, &index[0]), ..*it });
                let sums = work.slice(sums, &index[0]);
                multiply(work, [&left, &right], &sums, zeros);
            });
            rewriter.op("scf.yield").done();
        });
        work.rewriter.op("scf.for").operands(&bounds).region(body).done();
    }

    fn shape(&self, loops: &[usize]) -> Vec<usize> {
        loops.iter().map(|&index| self.extents[index]).collect()
    }
}

/// Adds the product to `sums`, or with a row of `zeros` overwrites them.
pub fn multiply(work: &mut Workspace, [left, right]: [&Factor; 2], sums: &Operand, zeros: Option<&Operand>) {
    let operands = [&left.matrix, &right.matrix, sums, zeros.unwrap_or(sums)].map(|operand| &operand.value);
    let flags = [
        ("aTranspose", left.is_transposed),
        ("bTranspose", right.is_transposed),
        ("fullC", true),
        ("repeatingBias", zeros.is_some()),
    ];
    let op = work.rewriter.op("gemmini.tile_matmul").operands(operands);
    flags.into_iter().filter(|flag| flag.1).fold(op, |op, (name, _)| op.property(name, Attribute::Bool(true))).done();
}

/// Those of an operand whose axes follow `loops`, in a nest whose own loops are `nest`.
fn coordinates(loops: &[usize], nest: &[usize]) -> Vec<String> {
    along(loops.iter().filter_map(|index| nest.iter().position(|other| other == index)))
}

impl Access {
    /// `map` is like `affine_map<(d0, d1, d2) -> (d2, d0)>`.
    fn read(operand: Operand, map: &Attribute, first_loop: usize) -> Option<Self> {
        let index = |result: &AffineExpr| match *result {
            AffineExpr::Operand(position) => Some(first_loop + position).filter(|&index| index <= DEPTH),
            _ => None,
        };
        let loops: Vec<_> = map.affine_map().ok()?.results.iter().map(index).collect::<Option<_>>()?;
        (loops.len() == operand.shape.len()).then_some(Self { operand, loops })
    }

    fn has(&self, index: usize) -> bool {
        self.loops.contains(&index)
    }

    fn with_batch(&self, axes: [usize; 2]) -> Vec<usize> {
        self.has(BATCH).then_some(BATCH).into_iter().chain(axes).collect()
    }
}
