//! Replaces float arithmetic on two 8-bit values, such as a quantised product, by a table of all its cases.

use merlin_buffer::generic::{Affine, Body, Expr, Generic, Node};
use merlin_buffer::passes::Rewriter;
use merlin_buffer::passes::bodies::{as_map, as_plain_read, is_byte, rebuild};
use merlin_buffer::{Command, DType, Declaration, Op, Scalar, Tensor, TensorType, reference};

/// Below this many elements, fetching the table takes a scalar CPU longer than the arithmetic.
const WORTHWHILE_ELEMENTS: usize = 2048;

pub fn tabulate_pairs(rewriter: &mut Rewriter) {
    while let Some(mut command) = rewriter.next_command() {
        if let Some(op) = tabulated(rewriter, &command) {
            command.op = op;
        }
        rewriter.emit(command);
    }
}

/// A map from two bytes to one through floats, which no pass has named yet.
struct PairMap<'c> {
    body: &'c Body,
    reads: [&'c Node; 2],
    dtype: DType,
}

impl<'c> PairMap<'c> {
    fn of(rewriter: &Rewriter, command: &'c Command) -> Option<Self> {
        let (body, ty) = (as_map(command)?, rewriter.ty(&command.dst));
        let is_leaf = |node: &&Node| matches!(node.expr, Expr::Read { .. } | Expr::Lookup { .. } | Expr::Index(_));
        let reads: [&Node; 2] = body.nodes.iter().filter(is_leaf).collect::<Vec<_>>().try_into().ok()?;
        let suits = is_byte(ty.dtype)
            && reads.iter().all(|read| is_byte(read.dtype) && as_plain_read(read).is_some())
            && body.nodes.iter().any(|node| node.dtype.is_float())
            && !rewriter.is_named(&command.dst);
        suits.then_some(Self { body, reads, dtype: ty.dtype })
    }

    /// All 256x256 cases. A value's bits are its position, so neither signedness needs an offset.
    fn table(&self) -> Tensor {
        let bytes = Tensor::from_fn(TensorType::new([256], DType::U8), |bits| Scalar::Int(bits as i64));
        let cases = rebuild(self.body, |into, node| {
            let axis = self.reads.iter().position(|read| std::ptr::eq(*read, node))?;
            let bits = into.read(DType::U8, "bytes", vec![Affine::of_loop(axis)]);
            Some(into.cast(node.dtype, bits))
        });
        let cases = Command::new(Op::Generic(Generic::map(cases)), "table");
        reference::evaluate(&cases, &TensorType::new([256, 256], self.dtype), &|_| &bytes)
    }
}

fn tabulated(rewriter: &mut Rewriter, command: &Command) -> Option<Op> {
    let map = PairMap::of(rewriter, command).filter(|_| rewriter.ty(&command.dst).elements() >= WORTHWHILE_ELEMENTS)?;
    let mut body = Body::default();
    let at = map.reads.map(|read| {
        let value = body.push(read.dtype, read.expr.clone());
        body.cast(DType::U8, value)
    });
    let tensor = rewriter.declare(&command.dst, "table", Declaration::constant(map.table()));
    let value = body.push(map.dtype, Expr::Lookup { tensor, at: at.into() });
    Some(Op::Generic(Generic::map(body.yielding(value))))
}
