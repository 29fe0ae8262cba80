//! Makes a straight line of ops, for a device's body or a core's block.

use merlin_mlir::{Attribute, Location, Operation, Type, Value};

/// Collects ops, each at the place that was last given.
pub struct Emitter {
    ops: Vec<Operation>,
    location: String,
    values: usize,
}

impl Emitter {
    pub fn new(place: &Location) -> Self {
        Self { ops: Vec::new(), location: location(place), values: 0 }
    }

    pub fn locate(&mut self, place: &Location) {
        self.location = location(place);
    }

    pub fn take(&mut self) -> Vec<Operation> {
        std::mem::take(&mut self.ops)
    }

    pub fn push(&mut self, op: Operation) {
        self.ops.push(Operation { location: Some(self.location.clone()), ..op });
    }

    /// Adds ops that have places of their own.
    pub fn extend(&mut self, ops: impl IntoIterator<Item = Operation>) {
        self.ops.extend(ops);
    }

    /// Makes the last op give the result of `original`.
    pub fn rename(&mut self, original: &Operation) {
        self.last().results.clone_from(&original.results);
    }

    pub fn last(&mut self) -> &mut Operation {
        self.ops.last_mut().expect("an op was just made")
    }

    pub fn op<'k>(
        &mut self,
        name: &str,
        operands: &[Value],
        properties: impl IntoIterator<Item = (&'k str, Attribute)>,
        result: Option<Value>,
    ) {
        let (operands, operand_types) = operands.iter().cloned().map(|value| (value.name, value.ty)).unzip();
        let (results, result_types) = result.into_iter().map(|value| ((value.name, 1), value.ty)).unzip();
        let properties = properties.into_iter().map(|(key, value)| (key.into(), value)).collect();
        let name = name.into();
        self.push(Operation {
            name,
            operands,
            operand_types,
            results,
            result_types,
            properties,
            ..Operation::default()
        });
    }

    pub fn value<'k>(
        &mut self,
        name: &str,
        operands: &[Value],
        properties: impl IntoIterator<Item = (&'k str, Attribute)>,
        ty: &str,
    ) -> Value {
        self.values += 1;
        let result = value(&format!("v{}", self.values), ty);
        self.op(name, operands, properties, Some(result.clone()));
        result
    }

    pub fn constant(&mut self, number: i64, ty: &str) -> Value {
        self.value("arith.constant", &[], [("value", Attribute::integer(number, ty))], ty)
    }

    /// The LLVM pointer to a byte of a memref.
    pub fn address(&mut self, memref: &Value, offset: i64) -> Value {
        let mut index =
            self.value("memref.extract_aligned_pointer_as_index", std::slice::from_ref(memref), [], "index");
        if offset != 0 {
            let operands = [index, self.constant(offset, "index")];
            index = self.value("arith.addi", &operands, [], "index");
        }
        let number = self.value("arith.index_cast", &[index], [], "i64");
        self.value("llvm.inttoptr", &[number], [], "!llvm.ptr")
    }
}

pub fn value(name: &str, ty: &str) -> Value {
    Value { name: name.into(), ty: Type::named(ty) }
}

pub fn location(place: &Location) -> String {
    format!("{}:{}:{}", Attribute::String(place.file.clone()), place.line, place.column)
}
