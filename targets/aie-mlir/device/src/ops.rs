//! The ops that lay out an `aie.device`, for designs from C++ and from models alike.

use crate::{Device, Tile};
use merlin_mlir::{Attribute, Operation, Region, Rewriter, Type, Value};
use std::fmt::Display;

pub fn device(out: &mut Rewriter, device: &Device, body: Vec<Operation>) {
    out.op("aie.device").property("device", integer(device.code())).region(body).done();
}

pub fn tile(out: &mut Rewriter, at: Tile) {
    out.op("aie.tile").properties([("col", integer(at.column)), ("row", integer(at.row))]).giving([at.value()]);
}

/// `tiles` are the producer and then the consumers. `object` is a memref type.
pub fn fifo(out: &mut Rewriter, symbol: &str, tiles: &[Tile], depth: i64, object: impl Display) {
    let layouts = vec!["[]"; tiles.len() - 1].join(", ");
    out.op("aie.objectfifo")
        .operands(&Vec::from_iter(tiles.iter().map(|at| at.value())))
        .property("sym_name", Attribute::String(symbol.into()))
        .property("elemNumber", integer(depth))
        .property("elemType", Attribute::Type(Type::named(format!("!aie.objectfifo<{object}>"))))
        .property("dimensionsToStream", Attribute::Opaque("#aie<bd_dim_layout_array[]>".into()))
        .property(
            "dimensionsFromStreamPerConsumer",
            Attribute::Opaque(format!("#aie<bd_dim_layout_array_array[{layouts}]>")),
        )
        .done();
}

pub fn core(out: &mut Rewriter, at: Tile, stack_bytes: Option<i64>, body: impl Into<Region>) {
    let (stack, result) = (stack_bytes.map(|bytes| ("stack_size", integer(bytes))), named("core", at));
    out.op("aie.core").operands([&at.value()]).properties(stack).region(body).giving([result]);
}

impl Tile {
    /// The result of its `aie.tile`.
    pub fn value(self) -> Value {
        named("tile", self)
    }
}

fn named(kind: &str, at: Tile) -> Value {
    Value { name: format!("{kind}_{}_{}", at.column, at.row), ty: Type::named("index") }
}

fn integer(value: impl Into<i64>) -> Attribute {
    Attribute::integer(value.into(), "i32")
}
