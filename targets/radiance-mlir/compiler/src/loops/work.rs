//! Every op of the cores as one kind of loop nest: start some accumulators, step them, and finish each result.

use merlin_buffer::elementary::{COEFFICIENTS, Function, ROWS};
use merlin_buffer::formula::{Formulas, Term, Value};
use merlin_buffer::generic::{Affine, Body, Comparison, Expr, Generic, NodeId};
use merlin_buffer::op::{Pool, PoolKind, Stage, ZeroPoints};
use merlin_buffer::{Command, DType, Op, Scalar, Tensor, TensorType, Verified};
use merlin_codegen::nest::{Bounds, affine_nodes, bounds_of};
use merlin_radiance_lowering::finished;

/// In [`Block::follows`]: the node depends on an accumulator.
pub const CARRIED: u32 = 1 << 31;

pub struct Work<'a> {
    /// The parallel loops, which run over the result, and then those of the reduction.
    pub extents: Vec<usize>,
    pub result: TensorType,
    /// A map has no accumulators, and so only the last.
    pub start: Block,
    pub step: Block,
    pub finish: Block,
    pub accesses: Vec<Access<'a>>,
    /// Whether the step's product joins its sum with one rounding.
    pub fuses: bool,
}

pub struct Block {
    pub code: Body,
    pub bounds: Vec<Option<Bounds>>,
    /// For each node, a bit for each loop that changes it.
    pub follows: Vec<u32>,
    /// For each node that reads memory, its place among the work's accesses.
    pub accesses: Vec<Option<usize>>,
}

#[derive(PartialEq)]
pub struct Access<'a> {
    pub tensor: Operand<'a>,
    pub ty: TensorType,
    /// `None` for a coordinate that is computed.
    pub at: Vec<Option<Affine>>,
    /// Only if it may leave the tensor.
    pub outside: Option<Scalar>,
}

#[derive(Clone, PartialEq)]
pub enum Operand<'a> {
    Named(&'a str),
    Table(Tensor),
}

/// The tensors that a nest may name.
struct Scope<'a> {
    program: &'a Verified,
    command: &'a Command,
    tables: Vec<Tensor>,
}

impl<'a> Work<'a> {
    pub fn of(program: &'a Verified, command: &'a Command) -> Self {
        let (mut scope, mut result) =
            (Scope { program, command, tables: Vec::new() }, program.type_of(&command.dst).clone());
        let (rank, dtype) = (result.shape.len(), result.dtype);
        let (nest, finish) = match &command.op {
            Op::Generic(map) if map.reduce.is_empty() => (Generic::default(), map.body.clone()),
            Op::Generic(nest) => (nest.clone(), scope.finish(nest, &[], &Affine::default(), dtype)),
            Op::Pool(op) => {
                let nest = pool(op, &scope.value(&op.input), dtype);
                let finish = scope.finish(&nest, &[], &Affine::default(), dtype);
                (nest, finish)
            }
            Op::Contract(op) => {
                let ([lhs, rhs], column) =
                    ([&op.lhs, &op.rhs].map(|name| scope.value(name)), Affine::of_loop(rank - 1));
                let left = (0..rank - 1).chain([rank]).map(Affine::of_loop).collect();
                let right = (0..rhs.rank() - 2).chain([rank, rank - 1]).map(Affine::of_loop).collect();
                let nest =
                    scope.products(&[lhs.ty.as_matrix().1], [(&lhs, left), (&rhs, right)], &op.zero_points, &column);
                let finish = scope.finish(&nest, &op.epilogue, &column, dtype);
                (nest, finish)
            }
            Op::Convolve(op) => {
                // The loops: image, row, column, group, filter; then the window's row and column, and the channel.
                let [input, weights] = [&op.input, &op.weights].map(|name| scope.value(name));
                let (channels, filters) = (weights.shape()[2], weights.shape()[3] / op.groups);
                result.shape.splice(3.., [op.groups, filters]);
                let grouped =
                    |each: usize, inner: usize| Affine { terms: vec![(3, each as i64), (inner, 1)], offset: 0 };
                let filter = grouped(filters, 4);
                let right = vec![Affine::of_loop(5), Affine::of_loop(6), Affine::of_loop(7), filter.clone()];
                let operands = [(&input, op.window.cell(5, grouped(channels, 7))), (&weights, right)];
                let nest = scope.products(&weights.shape()[..3], operands, &op.zero_points, &filter);
                let finish = scope.finish(&nest, &op.epilogue, &filter, dtype);
                (nest, finish)
            }
            _ => unreachable!("the plugin keeps no other form for the cores"),
        };
        let (extents, mut accesses) = ([&result.shape[..], &nest.reduce].concat(), Vec::new());
        let [start, step, finish] =
            [nest.init, nest.body, finish].map(|code| scope.block(code, &extents, result.shape.len(), &mut accesses));
        Self { extents, result, start, step, finish, accesses, fuses: command.accumulation.fused }
    }

    pub fn rank(&self) -> usize {
        self.result.shape.len()
    }

    pub fn blocks(&self) -> [&Block; 3] {
        [&self.start, &self.step, &self.finish]
    }

    pub fn accumulators(&self) -> impl Iterator<Item = DType> {
        self.start.code.yields.iter().map(|&node| self.start.code.dtype(node))
    }
}

impl<'a> Scope<'a> {
    fn value(&self, name: &str) -> Value {
        Value { name: name.into(), ty: self.program.type_of(name).clone() }
    }

    fn table(&mut self, values: Tensor) -> Value {
        // No name of the program's can be longer than all that the command reads.
        let longest = self.command.op.operands().into_iter().map(str::len).max().unwrap_or(0);
        let value = Value { name: format!("{:0>1$}", self.tables.len(), longest + 1), ty: values.ty().clone() };
        self.tables.push(values);
        value
    }

    fn operand(&self, name: &str) -> (Operand<'a>, TensorType) {
        match self.command.op.operands().into_iter().find(|it| *it == name) {
            Some(name) => (Operand::Named(name), self.program.type_of(name).clone()),
            None => {
                let table = &self.tables[name.parse::<usize>().expect("a table goes by its number")];
                (Operand::Table(table.clone()), table.ty().clone())
            }
        }
    }

    fn products(
        &mut self,
        reduce: &[usize],
        [lhs, rhs]: [(&Value, Vec<Affine>); 2],
        zeros: &ZeroPoints,
        channel: &Affine,
    ) -> Generic {
        let sums = lhs.0.dtype().of_sums();
        let listed = (zeros.rhs.len() > 1).then(|| {
            self.table(Tensor::from_fn(TensorType::new([zeros.rhs.len()], sums), |at| {
                Scalar::Int(zeros.rhs[at].into())
            }))
        });
        Generic::iterating(reduce, [(sums, Scalar::Int(0))], |nest, [sum]| {
            let a = less(padded(nest, lhs.0, lhs.1, Scalar::Int(zeros.lhs.into()), sums), zeros.lhs);
            let b = nest.read(rhs.0, rhs.1, None).cast(sums);
            [sum + a * listed.map_or_else(
                || less(b, zeros.of_channel(0)),
                |listed| b - nest.read(&listed, vec![channel.clone()], None),
            )]
        })
    }

    /// From the nest's first accumulator to the result.
    fn finish(&mut self, nest: &Generic, stages: &[Stage], channel: &Affine, dtype: DType) -> Body {
        let program = self.program;
        let finishing = Generic::iterating(&[], [(nest.dtype(), Scalar::Int(0))], |formulas, [sum]| {
            [finished(formulas, sum, stages, channel, dtype, &|name| program.type_of(name).clone(), &mut |values| {
                self.table(values)
            })]
        });
        finishing.body
    }

    fn block(&self, code: Body, loops: &[usize], rank: usize, all: &mut Vec<Access<'a>>) -> Block {
        let mut code = code.pruned(&code.yields);
        let (affine, mut follows, mut accesses) = (affine_nodes(&code, loops), Vec::<u32>::new(), Vec::new());
        let moving = |at: &Affine| Affine {
            terms: at.terms.iter().copied().filter(|&(axis, step)| loops[axis] > 1 && step != 0).collect(),
            offset: at.offset,
        };
        let is_inside = |at: &Affine, extent: usize| at.bounds(loops).0 >= 0 && at.bounds(loops).1 < extent as i64;
        for node in &mut code.nodes {
            let access = match &mut node.expr {
                Expr::Read { tensor, at, outside } => {
                    let (tensor, ty) = self.operand(tensor);
                    let outside =
                        outside.filter(|_| !at.iter().zip(&ty.shape).all(|(at, &extent)| is_inside(at, extent)));
                    Some(Access { tensor, ty, at: at.iter().map(moving).map(Some).collect(), outside })
                }
                Expr::Lookup { tensor, at: nodes } => {
                    let (tensor, ty) = self.operand(tensor);
                    let known = |(node, &extent): (&NodeId, _)| {
                        affine[node.0].as_ref().filter(|at| is_inside(at, extent)).map(moving)
                    };
                    let at = Vec::from_iter(nodes.iter().zip(&ty.shape).map(known));
                    *nodes = nodes.iter().zip(&at).filter(|(_, at)| at.is_none()).map(|(node, _)| *node).collect();
                    Some(Access { tensor, ty, at, outside: None })
                }
                Expr::Unary(op, _) => match Function::of(*op, node.dtype) {
                    Some(Function::Piecewise(table)) => {
                        let ty = TensorType::new([ROWS, COEFFICIENTS], DType::F32);
                        let values = Tensor::from_bytes(ty.clone(), table.bytes()).expect("the table has these rows");
                        Some(Access { tensor: Operand::Table(values), ty, at: vec![None; 2], outside: None })
                    }
                    _ => None,
                },
                _ => None,
            };
            let own = match node.expr {
                Expr::Index(axis) => 1 << axis,
                Expr::Accumulator(_) => CARRIED | ((1 << rank) - 1),
                _ => access.as_ref().map_or(0, Access::loops),
            };
            follows.push(node.expr.arguments().iter().fold(own, |all, argument| all | follows[argument.0]));
            accesses.push(access.map(|access| {
                all.iter().position(|known| *known == access).unwrap_or_else(|| {
                    all.push(access);
                    all.len() - 1
                })
            }));
        }
        Block { bounds: bounds_of(&code, loops), code, follows, accesses }
    }
}

impl Access<'_> {
    /// A bit for each loop that moves it.
    pub fn loops(&self) -> u32 {
        self.at.iter().flatten().flat_map(|at| &at.terms).fold(0, |all, term| all | 1 << term.0)
    }
}

fn less(x: Term, zero_point: i32) -> Term {
    if zero_point == 0 { x } else { x - f64::from(zero_point) }
}

fn pool(op: &Pool, input: &Value, dtype: DType) -> Generic {
    let start = if op.kind == PoolKind::Max { dtype.lowest() } else { Scalar::Int(0) };
    Generic::iterating(&op.window.size, [(dtype, start)], |nest, [so_far]| {
        let x = padded(nest, input, op.window.cell(4, Affine::of_loop(3)), op.pad_value, dtype);
        [if op.kind == PoolKind::Max { so_far.max(x) } else { so_far + x }]
    })
}

/// An element as `dtype`, or `padding` outside the tensor.
fn padded<'n>(nest: &'n Formulas, tensor: &Value, at: Vec<Affine>, padding: Scalar, dtype: DType) -> Term<'n> {
    let (read, padding) = (|outside| nest.read(tensor, at.clone(), Some(outside)), padding.cast(dtype));
    if padding.cast(tensor.dtype()).cast(dtype) == padding {
        return read(padding).cast(dtype);
    }
    // The tensor's type cannot hold the padding. Only outside is a read that pads with 0 below one that pads with 1.
    let [zero, one] = [0, 1].map(Scalar::Int).map(read);
    zero.is(Comparison::Lt, one).select(nest.constant(dtype, padding), zero.cast(dtype))
}
