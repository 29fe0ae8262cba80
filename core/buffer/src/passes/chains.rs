//! Finds tensors that are a function of one 8-bit tensor, element by element. Such a function has 256 cases,
//! so a pass learns what it does by trying them all, however the front end spelt it.

use super::bodies::{Credit, MAX_NODES, as_aligned_read, as_map, is_byte, rebuild};
use super::rewriter::Rewriter;
use crate::generic::{Affine, Body, Expr, Generic};
use crate::{Command, DType, Op, Scalar, Tensor, TensorType, reference};
use std::collections::HashMap;

#[derive(Clone)]
pub struct Chain {
    pub root: String,
    pub root_dtype: DType,
    pub(super) credit: Credit,
    /// Its one read is of `root`.
    body: Body,
}

/// The chains that end in values wider than 8 bits. An 8-bit value is the root of new ones.
#[derive(Default)]
pub struct Chains(HashMap<String, Chain>);

impl Chains {
    pub fn get(&self, name: &str) -> Option<&Chain> {
        self.0.get(name)
    }

    /// The chain that ends at this command, if there is one.
    pub fn follow(&mut self, rewriter: &Rewriter, command: &Command) -> Option<Chain> {
        let (map, Op::Generic(nest)) = (as_map(command)?, &command.op) else { return None };
        let ty = rewriter.ty(&command.dst);
        let (mut root, mut credit) = (None, Credit::of(rewriter, command, nest));
        for node in &map.nodes {
            if let Expr::Read { .. } | Expr::Lookup { .. } | Expr::Index(_) = node.expr {
                let tensor = as_aligned_read(rewriter, node, &ty.shape)?;
                let source = self.get(tensor).inspect(|chain| credit.absorb(&chain.credit));
                let source = source.map_or(tensor, |chain| &chain.root);
                if *root.get_or_insert(source) != source {
                    return None;
                }
            }
        }
        let root = root.filter(|root| is_byte(rewriter.ty(root).dtype))?.to_owned();
        let body = rebuild(map, |into, node| {
            let Expr::Read { tensor, .. } = &node.expr else { return None };
            Some(match self.get(tensor) {
                Some(chain) => into.splice(&chain.body, |_, _| None)[0],
                None => into.read(node.dtype, tensor, Vec::new()),
            })
        });
        let chain = Chain { root_dtype: rewriter.ty(&root).dtype, root, credit, body };
        if !is_byte(ty.dtype) && !rewriter.is_boundary(&command.dst) && chain.body.nodes.len() <= MAX_NODES {
            self.0.insert(command.dst.clone(), chain.clone());
        }
        Some(chain)
    }
}

impl Chain {
    /// The least value of the root's type, at which the table starts.
    pub fn least(&self) -> i64 {
        self.root_dtype.range().map_or(0, |(least, _)| least)
    }

    /// The whole chain as one map over another tensor of the root's element type.
    pub fn over(&self, tensor: &str, rank: usize) -> Op {
        Op::Generic(Generic::map(rebuild(&self.body, |into, node| {
            matches!(node.expr, Expr::Read { .. }).then(|| into.read(node.dtype, tensor, Affine::identity(rank)))
        })))
    }

    /// The chain's value for each value of the root, in rising order.
    pub fn table(&self) -> Tensor {
        let column = |dtype| TensorType::new([256], dtype);
        let cases = Tensor::from_fn(column(self.root_dtype), |index| Scalar::Int(self.least() + index as i64));
        let command = Command::new(self.over("cases", 1), "table");
        reference::evaluate(&command, &column(self.body.dtype(self.body.yields[0])), &|_| &cases)
    }

    pub fn uses_floats(&self) -> bool {
        self.body.nodes.iter().any(|node| node.dtype.is_float())
    }
}
