//! Rewrites upstream's opcodes as ours, keeping the names, shapes and values of the results.

mod emit;
mod maps;
mod rows;

use crate::document::{Instruction, Step};
use crate::op::{DEFAULT_EPS, Im2colRecipe, RowFunction, StageName, UpstreamOp};
use emit::{Emitter, Value};
use merlin_buffer::op::{Contract, Convolve, Stage, Window, ZeroPoints};
use merlin_buffer::{CommandBuffer, DType, Op, Scalar, TensorType};
use serde_json::json;
use std::collections::{HashMap, HashSet};

/// Gives `buffer`, whose `outputs` are explicit, the commands that these recipes and steps stand for.
pub fn lower(
    buffer: CommandBuffer,
    steps: &[Step],
    recipes: &[Im2colRecipe],
    shift: i64,
    types: &HashMap<String, TensorType>,
) -> CommandBuffer {
    let checked = buffer.checks.iter().map(|check| &check.tensor);
    let mut pinned: HashSet<_> = buffer.outputs.iter().flatten().chain(checked).cloned().collect();
    let mut read_whole = pinned.clone();
    for step in steps {
        let is_commit = matches!(step, Step::Upstream(Instruction { op: UpstreamOp::Commit { .. }, .. }));
        read_whole.extend(step.operands().into_iter().skip(is_commit.into()).map(String::from));
        if let Step::Ours(command) = step {
            pinned.extend(command.op.operands().into_iter().map(String::from));
        }
    }
    let (out, (aliases, products)) = (Emitter::new(buffer, types), Default::default());
    let mut lowering = Lowering { types, shift, out, pinned, read_whole, aliases, products };
    for recipe in recipes {
        lowering.out.begin(&recipe.target, &recipe.target, "im2col");
        let patches = lowering.out.patches(&lowering.value(&recipe.source), &recipe.window());
        lowering.out.finish(&patches);
    }
    for step in steps {
        match step {
            Step::Upstream(Instruction { op, dst, .. }) => {
                lowering.out.begin(dst, step.name(), op.opcode());
                lowering.lower(op, dst);
            }
            Step::Ours(command) => lowering.out.keep(command),
        }
    }
    lowering.out.into_buffer(&steps.iter().flat_map(Step::defines).collect())
}

struct Lowering<'a> {
    types: &'a HashMap<String, TensorType>,
    /// That of the `requant` stages that name none.
    shift: i64,
    out: Emitter<'a>,
    /// Results, and what our own ops read: these must exist under their own names.
    pinned: HashSet<String>,
    /// Names that something other than a `COMMIT` reads.
    read_whole: HashSet<String>,
    /// What handles, and names viewed in place, now stand for.
    aliases: HashMap<&'a str, Value>,
    /// The operands of each accumulator, so that a `COMMIT` can fuse its stages.
    products: HashMap<&'a str, [Value; 2]>,
}

impl<'a> Lowering<'a> {
    fn value(&self, name: &str) -> Value {
        let plain = || Value { name: name.into(), ty: self.types[name].clone() };
        self.aliases.get(name).cloned().unwrap_or_else(plain)
    }

    fn lower(&mut self, op: &'a UpstreamOp, dst: &'a str) {
        let operands: Vec<_> = op.keyed_operands().into_iter().map(|(_, name)| self.value(name)).collect();
        let is_float = operands.iter().any(|operand| operand.ty.dtype.is_float());
        let sums = if is_float { DType::F32 } else { DType::I32 };
        let (result, stages) = (&self.types[dst], self.stages(op, sums));
        let image = op.epilogue().and_then(|epilogue| epilogue.pool_in_dims);
        let tail = Tail { sums, stages, image, dtype: result.dtype };

        let value = match op {
            UpstreamOp::Evict => return,
            UpstreamOp::RowMajorView { src, shape, .. } if src == dst => {
                let view = self.out.view(&operands[0], shape);
                self.products.remove(dst);
                self.aliases.insert(dst, view);
                return;
            }
            UpstreamOp::ResPack { scale: None, .. } if !self.pinned.contains(dst) => {
                let handle = self.out.view(&operands[0], &result.shape);
                self.aliases.insert(dst, handle);
                return;
            }
            UpstreamOp::ResPack { scale: None, .. } | UpstreamOp::RowMajorView { .. } | UpstreamOp::Movement { .. } => {
                self.out.cast(&operands[0], result.dtype)
            }
            UpstreamOp::ResPack { dequant_axis, .. } => {
                self.out.dequantize(&operands[0], &operands[1], dequant_axis.unwrap_or(1))
            }
            UpstreamOp::Matmul { .. } => {
                self.products.insert(dst, [operands[0].clone(), operands[1].clone()]);
                if !self.read_whole.contains(dst) {
                    return;
                }
                self.contract(&operands[0], &operands[1], tail)
            }
            UpstreamOp::Commit { src, .. } if self.products.contains_key(src.as_str()) => {
                let [lhs, rhs] = self.products[src.as_str()].clone();
                self.contract(&lhs, &rhs, tail)
            }
            UpstreamOp::Commit { .. } | UpstreamOp::BiasAdd { .. } | UpstreamOp::MaxPool2d { .. } => {
                self.out.staged(&operands[0], &tail)
            }
            UpstreamOp::BatchedMatmul { .. } | UpstreamOp::AttentionPv { .. } => {
                self.contract(&operands[0], &operands[1], tail)
            }
            UpstreamOp::AttentionQk { .. } => {
                let keys = self.out.transpose(&operands[1]);
                self.contract(&operands[0], &keys, tail)
            }
            UpstreamOp::Conv2d { kernel, sliding, .. } => {
                let weights = self.out.view(&operands[1], kernel);
                self.convolve(&operands[0], &weights, sliding.window([kernel[0], kernel[1]]), tail)
            }
            UpstreamOp::ResidualAdd { scales, .. } => self.out.residual([&operands[0], &operands[1]], *scales, &tail),
            UpstreamOp::VectorMap { combine, .. } => self.out.combine(&operands, combine.unwrap_or_default(), &tail),
            UpstreamOp::Vreduce { .. } => self.out.total(&operands[0], sums),
            UpstreamOp::RowWise { function, .. } => self.out.row_wise(function, &operands, result.dtype),
        };
        let value = self.out.cast(&value, result.dtype);
        self.out.finish(&value);
        match op {
            UpstreamOp::RowWise { function: RowFunction::Softmax { scale: None, softcap: None }, .. } => {
                self.out.name("softmax", &operands, json!({"axis": -1}));
            }
            UpstreamOp::RowWise { function: RowFunction::RmsNorm { eps, .. }, .. } => {
                self.out.name("rms_norm", &operands, json!({"axis": -1, "epsilon": eps.unwrap_or(DEFAULT_EPS)}));
            }
            _ => {}
        }
    }

    fn stages(&self, op: &UpstreamOp, sums: DType) -> Vec<(Stage, Option<Value>)> {
        let zero = Scalar::Int(0).cast(sums);
        let stage = |name: &StageName| {
            let bias = op.bias().filter(|_| *name == StageName::BiasAdd).map(|bias| self.value(bias));
            let stage = match name {
                StageName::BiasAdd => Stage::Bias(bias.as_ref()?.name.clone()),
                StageName::Requant => Stage::Shift(Some(op.epilogue()?.shift(self.shift)).filter(|&shift| shift > 0)?),
                StageName::AccScale => Stage::Scale(vec![op.epilogue()?.acc_scale? as f32]),
                StageName::Relu => Stage::Clamp { min: Some(zero), max: None },
                StageName::Maxpool => {
                    let pad_value = op.epilogue()?.pool_pad_value.unwrap_or(zero).cast(sums);
                    Stage::MaxPool { window: op.epilogue()?.pooling()?.1, pad_value }
                }
            };
            Some((stage, bias))
        };
        op.stages().iter().filter_map(stage).collect()
    }

    /// The names of a product's operands, an integer converted if the other is a float.
    fn factors(&mut self, operands: [&Value; 2], sums: DType) -> [String; 2] {
        operands.map(|x| self.out.cast(x, if x.ty.dtype.of_sums() == sums { x.ty.dtype } else { sums }).name)
    }

    fn contract(&mut self, lhs: &Value, rhs: &Value, tail: Tail) -> Value {
        let ((rows, depth), (_, columns)) = (lhs.ty.as_matrix(), rhs.ty.as_matrix());
        if let Some((_, [height, width])) = tail.pooling() {
            let image = self.out.view(lhs, &[rows / (height * width), height, width, depth]);
            let weights = self.out.view(rhs, &[1, 1, depth, columns]);
            return self.convolve(&image, &weights, Window::dense([1, 1]), tail);
        }
        let ty = tail.product_type([&lhs.ty.shape[..lhs.ty.shape.len() - 1], &[columns]].concat());
        let [lhs, rhs] = self.factors([lhs, rhs], tail.sums);
        self.out
            .push(Op::Contract(Contract { lhs, rhs, zero_points: ZeroPoints::default(), epilogue: tail.fused() }), ty)
    }

    fn convolve(&mut self, image: &Value, weights: &Value, window: Window, tail: Tail) -> Value {
        let windows = [window].into_iter().chain(tail.pooling().map(|(window, _)| window));
        let mut shape = windows.fold(image.ty.shape.clone(), |shape, window| emit::swept(&shape, &window));
        shape[3] = weights.ty.shape[3];
        let [input, weights] = self.factors([image, weights], tail.sums);
        let op =
            Convolve { input, weights, window, groups: 1, zero_points: ZeroPoints::default(), epilogue: tail.fused() };
        self.out.push(Op::Convolve(op), tail.product_type(shape))
    }
}

/// What happens to a command's sums on their way to `dst`.
struct Tail {
    sums: DType,
    /// Each stage, with the tensor that it adds.
    stages: Vec<(Stage, Option<Value>)>,
    /// The image that a pooling stage sees in the rows.
    image: Option<[usize; 2]>,
    dtype: DType,
}

impl Tail {
    fn fused(&self) -> Vec<Stage> {
        self.stages.iter().map(|(stage, _)| stage.clone()).collect()
    }

    fn pooling(&self) -> Option<(Window, [usize; 2])> {
        self.stages.iter().find_map(|(stage, _)| match stage {
            Stage::MaxPool { window, .. } => Some((*window, self.image?)),
            _ => None,
        })
    }

    /// Integer sums that end as floats are converted by a command of their own.
    fn product_type(&self, shape: Vec<usize>) -> TensorType {
        TensorType::new(shape, if self.dtype.is_float() == self.sums.is_float() { self.dtype } else { self.sums })
    }
}
