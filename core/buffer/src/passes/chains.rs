//! Finds tensors that are a function of one 8-bit tensor, element by element. Such a function has 256 cases,
//! so a pass learns what it does by trying them all, however the front end spelt it.

use super::bodies::{Credit, MAX_NODES, as_aligned_read, as_map, is_byte, rebuild};
use super::rewriter::Rewriter;
use crate::generic::{Affine, Binary, Body, Expr, Generic, Node, NodeId, Unary};
use crate::{Command, DType, Op, Scalar, Tensor, TensorType, reference};
use std::collections::HashMap;

/// How many 8-bit tensors back two branches may have parted. A GELU that is quantised node by node takes eight.
const MOST_GENERATIONS: usize = 12;
/// The nodes of a dequantisation with a zero point.
const SHORT_NODES: usize = 8;

#[derive(Clone)]
pub struct Chain {
    pub root: String,
    pub root_dtype: DType,
    pub(super) credit: Credit,
    function: Function,
}

/// A function of one element. Its one read has no coordinates and stands for that, and it looks up only constants.
#[derive(Clone)]
pub struct Function(Body);

/// The chain that ends at each tensor. An 8-bit value is also the root of new ones.
#[derive(Default)]
pub struct Chains(HashMap<String, Chain>);

impl Chains {
    /// The chain that ends at `name`, if its values are wider than 8 bits.
    pub fn wide(&self, name: &str) -> Option<&Chain> {
        self.0.get(name).filter(|chain| !is_byte(chain.function.dtype()))
    }

    /// The chain that ends at this command, if there is one. Its root is the nearest that all operands come from.
    pub fn follow(&mut self, rewriter: &Rewriter, command: &Command) -> Option<Chain> {
        let (map, Op::Generic(nest)) = (as_map(command)?, &command.op) else { return None };
        let operands = aligned_operands(rewriter, command)?;
        let comes_from = |root: &&str| operands.iter().all(|name| self.lineage(name).any(|it| it == *root));
        let root = self.lineage(operands.first()?).filter(|it| is_byte(rewriter.ty(it).dtype)).find(comes_from)?;
        let mut credit = Credit::of(rewriter, command, nest);
        operands.iter().filter_map(|name| self.wide(name)).for_each(|chain| credit.absorb(&chain.credit));
        let function = Function(rebuild(map, |into, node| {
            let Expr::Read { tensor, .. } = &node.expr else { return None };
            let path: Vec<&str> = self.lineage(tensor).take_while(|it| *it != root).collect();
            let element = into.read(rewriter.ty(root).dtype, "", Vec::new());
            Some(path.iter().rev().fold(element, |value, name| self.0[*name].function.apply(into, value)))
        }));
        let chain = Chain { root: root.to_owned(), root_dtype: rewriter.ty(root).dtype, credit, function };
        if !rewriter.is_boundary(&command.dst) && chain.function.0.nodes.len() <= MAX_NODES {
            self.0.insert(command.dst.clone(), chain.clone());
        }
        Some(chain)
    }

    /// The tensor, the root of its chain, the root of that one's, and so on.
    fn lineage<'a>(&'a self, name: &'a str) -> impl Iterator<Item = &'a str> {
        std::iter::successors(Some(name), |name| Some(&self.0.get(*name)?.root)).take(MOST_GENERATIONS)
    }
}

/// The tensors that a map reads, if it reads each where it writes, and otherwise only looks up constants.
fn aligned_operands<'c>(rewriter: &Rewriter, command: &'c Command) -> Option<Vec<&'c str>> {
    let mut operands = Vec::new();
    for node in &as_map(command)?.nodes {
        match &node.expr {
            Expr::Read { .. } => operands.push(as_aligned_read(rewriter, node, &rewriter.ty(&command.dst).shape)?),
            Expr::Lookup { tensor, .. } => drop(rewriter.constant(tensor)?),
            Expr::Index(_) => return None,
            _ => {}
        }
    }
    Some(operands)
}

impl Chain {
    /// The whole chain as one map over another tensor of the root's element type.
    pub fn over(&self, tensor: &str, rank: usize) -> Op {
        self.function.over(tensor, rank)
    }

    pub fn function(&self) -> &Function {
        &self.function
    }

    pub fn table(&self, rewriter: &Rewriter) -> Tensor {
        self.function.table(rewriter, self.root_dtype)
    }

    /// Whether it costs about as little as reading its result would.
    pub fn is_short(&self) -> bool {
        let nodes = &self.function.0.nodes;
        nodes.len() <= SHORT_NODES && !nodes.iter().any(|node| matches!(node.expr, Expr::Unary(..)))
    }
}

impl Function {
    /// The tensor of which a command is a function, and that function.
    pub fn of<'c>(rewriter: &Rewriter, command: &'c Command) -> Option<(&'c str, Self)> {
        let (map, operands) = (as_map(command)?, aligned_operands(rewriter, command)?);
        let operand = *operands.first().filter(|first| operands.iter().all(|it| it == *first))?;
        let body = rebuild(map, |into, node| {
            matches!(node.expr, Expr::Read { .. }).then(|| into.read(node.dtype, "", Vec::new()))
        });
        (body.nodes.len() <= MAX_NODES).then_some((operand, Self(body)))
    }

    pub fn dtype(&self) -> DType {
        self.0.dtype(self.0.yields[0])
    }

    pub fn after(&self, earlier: &Self) -> Self {
        let mut body = earlier.0.clone();
        let value = self.apply(&mut body, earlier.0.yields[0]);
        Self(body.pruned(&[value]))
    }

    fn apply(&self, into: &mut Body, value: NodeId) -> NodeId {
        into.splice(&self.0, |_, node| matches!(node.expr, Expr::Read { .. }).then_some(value))[0]
    }

    /// The function as a map over a tensor.
    pub fn over(&self, tensor: &str, rank: usize) -> Op {
        Op::Generic(Generic::map(rebuild(&self.0, |into, node| {
            matches!(node.expr, Expr::Read { .. }).then(|| into.read(node.dtype, tensor, Affine::identity(rank)))
        })))
    }

    /// Its value for each element of a list.
    pub fn at(&self, rewriter: &Rewriter, cases: &Tensor) -> Tensor {
        // Longer than the name of any table, so it is none of theirs.
        let name = Generic::map(self.0.clone()).operands().collect::<String>() + "cases";
        let (command, ty) = (Command::new(self.over(&name, 1), "table"), TensorType::new(cases.shape(), self.dtype()));
        let constant = |table: &str| rewriter.constant(table).expect("a function looks up only constants");
        reference::evaluate(&command, &ty, &|operand| if operand == name { cases } else { constant(operand) })
    }

    /// Its value for each value of an 8-bit type, in rising order.
    pub fn table(&self, rewriter: &Rewriter, dtype: DType) -> Tensor {
        let least = dtype.lowest().as_i64();
        self.at(rewriter, &Tensor::from_fn(TensorType::new([256], dtype), |index| Scalar::Int(least + index as i64)))
    }

    pub fn lookups(&self) -> usize {
        self.0.nodes.iter().filter(|node| matches!(node.expr, Expr::Lookup { .. })).count()
    }

    /// Whether it takes longer than a lookup even in a vector unit, or looks up a float already.
    pub fn is_dear(&self) -> bool {
        use Unary::*;
        let is_dear = |node: &Node| match node.expr {
            Expr::Unary(Sqrt | Exp | Log | Tanh | Erf | Sin | Cos, _) | Expr::Binary(Binary::Pow, ..) => true,
            Expr::Lookup { .. } => node.dtype.is_float(),
            _ => false,
        };
        self.0.nodes.iter().any(is_dear)
    }

    /// Whether it takes longer than a lookup: it uses floats, or does more than look up once.
    pub fn is_slow(&self) -> bool {
        let last = &self.0.nodes[self.0.yields[0].0].expr;
        self.0.nodes.iter().any(|node| node.dtype.is_float())
            || self.lookups() > usize::from(matches!(last, Expr::Lookup { .. }) && self.0.nodes.len() <= SHORT_NODES)
    }
}
