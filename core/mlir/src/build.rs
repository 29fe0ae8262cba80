//! Makes new attributes and ops.

use crate::{Attribute, Block, Operation, Region, Rewriter, Type, Value};

impl Attribute {
    pub fn integer(value: i64, ty: &str) -> Self {
        Self::Typed(Self::Number(value.to_string()).into(), Type::named(ty))
    }

    /// An f32, by its bits, so that nothing is lost and infinities can be spelt.
    pub fn float(value: f32) -> Self {
        Self::Typed(Self::Number(format!("0x{:08X}", value.to_bits())).into(), Type::named("f32"))
    }

    pub fn symbol(name: impl Into<String>) -> Self {
        Self::Symbol(vec![name.into()])
    }

    /// `array<ty: ...>`.
    pub fn integers(ty: &str, values: impl IntoIterator<Item = i64>) -> Self {
        Self::DenseArray(Type::named(ty), values.into_iter().map(|value| Self::Number(value.to_string())).collect())
    }
}

/// An op in the making, from [`Rewriter::op`]. Naming its result types inserts it.
#[must_use = "finish the op with `value`, `values`, `giving` or `done`"]
pub struct OpBuilder<'r> {
    pub(crate) rewriter: &'r mut Rewriter,
    pub(crate) op: Operation,
}

impl OpBuilder<'_> {
    pub fn operands<'v>(mut self, values: impl IntoIterator<Item = &'v Value>) -> Self {
        for value in values {
            self.op.operands.push(value.name.clone());
            self.op.operand_types.push(value.ty.clone());
        }
        self
    }

    /// An attribute that the op's definition declares.
    pub fn property(mut self, name: &str, value: Attribute) -> Self {
        self.op.properties.insert(name.into(), value);
        self
    }

    pub fn attribute(mut self, name: &str, value: Attribute) -> Self {
        self.op.attributes.insert(name.into(), value);
        self
    }

    pub fn properties<K: Into<String>>(mut self, entries: impl IntoIterator<Item = (K, Attribute)>) -> Self {
        self.op.properties.extend(entries.into_iter().map(|(name, value)| (name.into(), value)));
        self
    }

    /// A region, a block from [`Rewriter::block`], or a list of ops.
    pub fn region(mut self, region: impl Into<Region>) -> Self {
        self.op.regions.push(region.into());
        self
    }

    /// Inserts the op, with results whose names the caller chose.
    pub fn giving(mut self, results: impl IntoIterator<Item = Value>) {
        (self.op.results, self.op.result_types) = results.into_iter().map(|it| ((it.name, 1), it.ty)).unzip();
        self.rewriter.insert(self.op);
    }

    pub fn values(self, types: impl IntoIterator<Item = Type>) -> Vec<Value> {
        let values: Vec<_> = types.into_iter().map(|ty| self.rewriter.fresh(ty)).collect();
        self.giving(values.clone());
        values
    }

    pub fn value(self, ty: Type) -> Value {
        self.values([ty]).remove(0)
    }

    pub fn done(self) {
        self.values([]);
    }
}

impl From<Block> for Region {
    fn from(block: Block) -> Self {
        Self { blocks: vec![block] }
    }
}

impl From<Vec<Operation>> for Region {
    fn from(operations: Vec<Operation>) -> Self {
        // Without a label, an empty block would read as no block.
        Block { label: operations.is_empty().then(|| "bb0".into()), operations, ..Block::default() }.into()
    }
}
