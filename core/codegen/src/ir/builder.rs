//! Writes the body of one function, leaving out what cannot run.

use super::fences::Task;
use super::*;
use merlin_buffer::Scalar;

/// A function in the making. Nested blocks are closures.
#[derive(Default)]
pub struct Builder {
    pub(super) parameters: Vec<Parameter>,
    pub(super) block: Vec<Stmt>,
    /// How many blocks lie around `block`.
    pub(super) depth: usize,
    /// Those whose fences are still to be placed.
    pub(super) tasks: Vec<Task>,
    names: Vec<&'static str>,
    keeps_turns: bool,
    /// What comes before the whole of `block`, and the constants that it defines.
    prologue: Vec<Stmt>,
    held: Vec<(u32, Value)>,
    /// The thread's warp and lane, once they have been asked for.
    pub(super) identities: Vec<(&'static str, Index)>,
}

/// An index that changes. An expression made from it means its value wherever that expression is used.
#[derive(Clone, Copy)]
pub struct Counter(Var);

impl Counter {
    pub fn get(self) -> Index {
        Index::variable(self.0, i64::MIN, i64::MAX)
    }
}

impl Builder {
    /// Any tasks get the fences that are right whatever the caller does, and wherever the pointers point.
    pub fn finish(mut self, name: impl Into<String>, kind: FunctionKind, summary: impl Into<String>) -> Function {
        self.insert_fences(Caller::Unknown);
        let Self { parameters, prologue: mut body, block, names, .. } = self;
        body.extend(block);
        Function { name: name.into(), kind, summary: summary.into(), parameters, body, names }
    }

    pub fn pointer_parameter(&mut self, name: &'static str, writable: bool) -> Address {
        let var = self.var(name);
        self.parameters.push(Parameter::Pointer { var, writable });
        Address::of(Base::Pointer(var))
    }

    pub fn index_parameter(&mut self, name: &'static str) -> Index {
        let var = self.var(name);
        self.parameters.push(Parameter::Index(var));
        Index::variable(var, i64::MIN, i64::MAX)
    }

    /// Computes an index once, here.
    pub fn bind(&mut self, name: &'static str, index: Index) -> Index {
        if matches!(index.kind(), IndexKind::Const(_) | IndexKind::Var(_)) {
            return index;
        }
        let (var, (low, high)) = (self.var(name), index.bounds());
        self.block.push(Stmt::Let(var, index));
        Index::variable(var, low, high)
    }

    /// Like [`bind`](Self::bind), for an index that the caller knows to lie in `0..extent`.
    pub fn bind_within(&mut self, name: &'static str, index: Index, extent: usize) -> Index {
        let (low, high) = index.bounds();
        let (low, high) = (low.max(0), high.min(extent as i64 - 1));
        if (low, high) == index.bounds() {
            return self.bind(name, index);
        }
        let var = self.var(name);
        if low < high {
            self.block.push(Stmt::Let(var, index));
        }
        Index::variable(var, low, high.max(low))
    }

    /// The coordinates of a flat position in a row-major space, which it must lie within.
    pub fn unflatten<const RANK: usize>(&mut self, flat: &Index, axes: [(&'static str, usize); RANK]) -> [Index; RANK] {
        let mut stride: usize = axes.iter().map(|(_, extent)| extent).product();
        let flat = self.bind_within("position", flat.clone(), stride);
        axes.map(|(name, extent)| {
            stride /= extent;
            self.bind(name, &flat / stride % extent)
        })
    }

    pub fn counter(&mut self, name: &'static str) -> Counter {
        let var = self.var(name);
        self.block.push(Stmt::Let(var, 0.into()));
        Counter(var)
    }

    pub fn add_to(&mut self, counter: Counter, amount: impl Into<Index>) {
        self.block.push(Stmt::Set(counter.0, counter.get() + amount));
    }

    pub fn repeat_while(&mut self, condition: Index, body: impl FnOnce(&mut Self)) {
        let body = self.nested(body);
        self.block.push(Stmt::While { condition, body });
    }

    /// An integer value as an index.
    pub fn index_of(&mut self, value: Value) -> Index {
        let (var, (low, high)) = (self.var("at"), value.dtype.range().unwrap_or((i64::MIN, i64::MAX)));
        self.block.push(Stmt::LetValue(var, value));
        Index::variable(var, low, high)
    }

    /// Runs `body` for each position in `0..count`.
    pub fn repeat(&mut self, name: &'static str, count: impl Into<Index>, body: impl FnOnce(&mut Self, Index)) {
        self.repeat_from(name, 0, count, body);
    }

    /// Like [`repeat`](Self::repeat), for a loop that unrolling would only turn into more cold code.
    pub fn repeat_rolled(&mut self, name: &'static str, count: impl Into<Index>, body: impl FnOnce(&mut Self, Index)) {
        let (count, before) = (count.into(), self.block.len());
        self.repeat(name, &count, body);
        if let (2.., Some(Stmt::For { rolled, .. })) = (count.bounds().1, self.block[before..].last_mut()) {
            *rolled = true;
        }
    }

    pub fn repeat_from(
        &mut self,
        name: &'static str,
        start: impl Into<Index>,
        end: impl Into<Index>,
        body: impl FnOnce(&mut Self, Index),
    ) {
        let (start, end) = (start.into(), end.into());
        let (first, last) = (start.bounds().0, end.bounds().1 - 1);
        if first >= last {
            return self.when(start.less(end), |builder| body(builder, first.into()));
        }
        let (end, var) = (self.bind("end", end), self.var(name));
        let body = self.nested(|builder| body(builder, Index::variable(var, first, last)));
        if !body.is_empty() {
            self.block.push(Stmt::For { var, start, end, rolled: false, body });
        }
    }

    /// Runs `body` at each point of a row-major space.
    pub fn nest(&mut self, extents: &[usize], body: impl FnOnce(&mut Self, &[Index])) {
        fn descend(b: &mut Builder, extents: &[usize], mut at: Vec<Index>, body: impl FnOnce(&mut Builder, &[Index])) {
            match extents.get(at.len()) {
                None => body(b, &at),
                Some(&extent) => b.repeat("i", extent, |b, position| {
                    at.push(position);
                    descend(b, extents, at, body);
                }),
            }
        }
        descend(self, extents, Vec::new(), body);
    }

    pub fn when(&mut self, condition: Index, then: impl FnOnce(&mut Self)) {
        self.branch(condition, then, |_| {});
    }

    pub fn branch(&mut self, condition: Index, then: impl FnOnce(&mut Self), otherwise: impl FnOnce(&mut Self)) {
        match condition.constant() {
            Some(0) => otherwise(self),
            Some(_) => then(self),
            None => {
                let (then, otherwise) = (self.nested(then), self.nested(otherwise));
                if !(then.is_empty() && otherwise.is_empty()) {
                    self.block.push(Stmt::If { condition, then, otherwise });
                }
            }
        }
    }

    pub fn define(&mut self, dtype: DType, compute: Compute) -> Value {
        let name = if matches!(compute, Compute::Variable(_)) { "acc" } else { "v" };
        let is_computed = !matches!(compute, Compute::Variable(_) | Compute::Const(_));
        let value = Value { var: self.var(name), dtype };
        self.block.push(Stmt::Define(value, compute));
        if self.keeps_turns && is_computed && dtype.is_float() { self.taking_its_turn(value) } else { value }
    }

    fn taking_its_turn(&mut self, value: Value) -> Value {
        let function = if value.dtype == DType::F32 { "in_turnf" } else { "in_turn" };
        self.in_turn(false, |code| code.define(value.dtype, Compute::Runtime(function, vec![value])))
    }

    /// A constant that is made once, at the start. LLVM would make it anew within a loop, and stall the floats there.
    pub(crate) fn held(&mut self, number: f32) -> Value {
        if let Some(&(_, value)) = self.held.iter().find(|held| held.0 == number.to_bits()) {
            return value;
        }
        let value = self.at_start(|code| {
            let literal = code.define(DType::F32, Compute::Const(Literal(Scalar::Float(number.into()))));
            code.taking_its_turn(literal)
        });
        self.held.push((number.to_bits(), value));
        value
    }

    /// Writes at the start of the function.
    pub(super) fn at_start<T>(&mut self, write: impl FnOnce(&mut Self) -> T) -> T {
        std::mem::swap(&mut self.block, &mut self.prologue);
        let written = write(self);
        std::mem::swap(&mut self.block, &mut self.prologue);
        written
    }

    /// If `keeps_turns`, the floats that `write` defines are computed in that order, and none is hoisted or shared.
    /// LLVM would move each towards its use, where an in-order core waits for it.
    pub(crate) fn in_turn<T>(&mut self, keeps_turns: bool, write: impl FnOnce(&mut Self) -> T) -> T {
        let outer = std::mem::replace(&mut self.keeps_turns, keeps_turns);
        let written = write(self);
        self.keeps_turns = outer;
        written
    }

    pub fn assign(&mut self, variable: Value, value: Value) {
        self.block.push(Stmt::Assign { variable, value });
    }

    pub fn store(&mut self, address: Address, value: Value) {
        self.block.push(Stmt::Store { address, value });
    }

    pub fn call(&mut self, function: impl Into<String>, arguments: impl Into<Vec<Argument>>) {
        self.block.push(Stmt::Call { function: function.into(), arguments: arguments.into() });
    }

    pub fn assembly(&mut self, text: impl Into<String>, operands: impl Into<Vec<Register>>) {
        self.assembly_overwriting(text, operands, Vec::new());
    }

    /// For instructions that need registers of their own.
    pub fn assembly_overwriting(
        &mut self,
        text: impl Into<String>,
        operands: impl Into<Vec<Register>>,
        clobbers: Vec<String>,
    ) {
        self.block.push(Stmt::Assembly { text: text.into(), operands: operands.into(), clobbers, result: None });
    }

    /// The result is `%0`, and the operands follow.
    pub fn vector_assembly(&mut self, ty: VectorType, text: String, operands: impl Into<Vec<Register>>) -> Vector {
        let vector = Vector { var: self.var("vec"), ty };
        let (operands, result) = (operands.into(), Some(vector.clone()));
        self.block.push(Stmt::Assembly { text, operands, clobbers: Vec::new(), result });
        vector
    }

    pub fn instruction(&mut self, instruction: Instruction, operands: [Argument; 2]) {
        self.block.push(Stmt::Instruction { instruction, operands, result: None });
    }

    /// The result is an integer: the low bits of the register that the instruction writes.
    pub fn instruction_with_result(
        &mut self,
        instruction: Instruction,
        operands: [Argument; 2],
        dtype: DType,
    ) -> Value {
        assert!(!dtype.is_float() && dtype != DType::I1, "{} writes an integer register, not {dtype}", instruction.op);
        let value = Value { var: self.var("v"), dtype };
        self.block.push(Stmt::Instruction { instruction, operands, result: Some(value) });
        value
    }

    /// An intrinsic that has no result, such as a store.
    pub fn intrinsic(&mut self, intrinsic: Intrinsic) {
        self.block.push(Stmt::Intrinsic(None, intrinsic.into()));
    }

    pub fn scalar_intrinsic(&mut self, dtype: DType, intrinsic: Intrinsic) -> Value {
        let value = Value { var: self.var("v"), dtype };
        self.block.push(Stmt::Intrinsic(Some(Output::Value(value)), intrinsic.into()));
        value
    }

    pub fn vector_intrinsic(&mut self, ty: VectorType, intrinsic: Intrinsic) -> Vector {
        let vector = Vector { var: self.var(if ty.element == DType::I1 { "mask" } else { "vec" }), ty };
        self.block.push(Stmt::Intrinsic(Some(Output::Vector(vector.clone())), intrinsic.into()));
        vector
    }

    pub fn vector_variable(&mut self, initial: Vector) -> Vector {
        let variable = Vector { var: self.var("acc"), ty: initial.ty };
        self.block.push(Stmt::VectorVariable { variable: variable.clone(), initial: initial.var });
        variable
    }

    pub fn assign_vector(&mut self, variable: Vector, value: Vector) {
        assert_eq!(variable.ty, value.ty, "a variable keeps its type");
        self.block.push(Stmt::AssignVector { variable, value: value.var });
    }

    fn var(&mut self, name: &'static str) -> Var {
        self.names.push(name);
        Var(self.names.len() - 1)
    }

    pub(super) fn nested(&mut self, fill: impl FnOnce(&mut Self)) -> Vec<Stmt> {
        let outer = std::mem::take(&mut self.block);
        self.depth += 1;
        fill(self);
        self.depth -= 1;
        std::mem::replace(&mut self.block, outer)
    }
}
