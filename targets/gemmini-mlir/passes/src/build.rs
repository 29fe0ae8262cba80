//! Upstream's ops that several passes build.

use merlin_mlir::{MemRef, Rewriter, Type, Value};

/// A dense memref that starts on a cache line.
pub fn allocate(rewriter: &mut Rewriter, shape: &[usize], element: &Type) -> Value {
    let ty = MemRef::dense(shape, element.clone()).to_type();
    rewriter.define(ty.clone(), format!("memref.alloc() {{alignment = 64}} : {ty}"))
}

pub fn pointer(rewriter: &mut Rewriter, address: &Value) -> Value {
    rewriter.op("llvm.inttoptr").operands([address]).value(Type::named("!llvm.ptr"))
}

pub fn constant(rewriter: &mut Rewriter, value: usize, ty: &str) -> Value {
    rewriter.define(Type::named(ty), format!("arith.constant {value} : {ty}"))
}

pub fn arithmetic(rewriter: &mut Rewriter, mnemonic: &str, lhs: &Value, rhs: &Value) -> Value {
    rewriter.op(&format!("arith.{mnemonic}")).operands([lhs, rhs]).value(lhs.ty.clone())
}

pub fn compare(rewriter: &mut Rewriter, predicate: &str, lhs: &Value, rhs: &Value) -> Value {
    rewriter.define(Type::named("i1"), format!("arith.cmpi {predicate}, {lhs}, {rhs} : {}", lhs.ty))
}
