//! Turns each device into a module of upstream dialects, where a core is a function that calls the runtime.

use crate::design::{Design, entry, malformed, number};
use merlin_mlir::{Attribute, Block, Document, Operation, Outcome, Region, Rewriter, Type, Value};
use merlin_plugin::Result;
use std::collections::HashSet;
use std::mem::take;

const RUNTIME: &str = "llvm.func @aie_address(i32) -> !llvm.ptr
llvm.func @aie_take(i32, i32, i32) -> !llvm.ptr
llvm.func @aie_give(i32, i32, i32)
llvm.func @aie_access(!llvm.ptr, !llvm.ptr, i32, i32)";

/// One module for each device, since two devices may use the same symbols.
pub fn devices(mut document: Document, design: &mut Design) -> Result<Vec<Document>> {
    let ops = take(&mut document.operations).into_iter().flat_map(into_children);
    let (devices, shared): (Vec<_>, Vec<_>) = ops.partition(|op| op.name == "aie.device");
    let lower = |device| {
        let ops: Vec<_> = into_children(device).collect();
        let mut core = design.cores.len();
        design.add_device(&ops)?;
        let mut operations = vec![RUNTIME.to_owned().into()];
        operations.extend(shared.iter().cloned());
        for op in &ops {
            if op.name == "aie.core" {
                operations.push(function(op, &ops, core, design)?);
                core += 1;
            } else if op.dialect() != "aie" && op.results.is_empty() {
                operations.push(op.clone());
            }
        }
        Ok(Document { operations, ..document.clone() })
    };
    devices.into_iter().map(lower).collect()
}

fn into_children(op: Operation) -> impl Iterator<Item = Operation> {
    op.regions.into_iter().flat_map(|region| region.blocks).flat_map(|block| block.operations)
}

fn function(op: &Operation, device_ops: &[Operation], core: usize, design: &mut Design) -> Result<Operation> {
    let mut blocks: Vec<Block> = op.regions.iter().flat_map(|region| region.blocks.clone()).collect();
    let first = blocks.first_mut().ok_or_else(|| malformed(op, "has no body"))?;
    first.operations.splice(..0, captures(op, device_ops));
    let signature = Attribute::Type(Type::Function { inputs: Vec::new(), results: Vec::new() });
    let function = Operation {
        name: "func.func".into(),
        properties: [("sym_name".into(), Attribute::String(entry(core))), ("function_type".into(), signature)].into(),
        regions: vec![Region { blocks }],
        location: op.location.clone(),
        ..Operation::default()
    };
    let mut document = Document { operations: vec![function], ..Document::default() };
    document.rewrite(|op, rewriter| lower(op, rewriter, core, design))?;
    Ok(document.operations.remove(0))
}

/// The device's ops whose values a core uses. A function cannot see outside itself, so it gets copies.
fn captures(core: &Operation, device_ops: &[Operation]) -> Vec<Operation> {
    let mut used = HashSet::new();
    core.children().for_each(|op| op.walk(&mut |op| used.extend(&op.operands)));
    let mut captured = Vec::new();
    for op in device_ops.iter().rev() {
        if op.result_values().iter().any(|value| used.contains(&value.name)) {
            used.extend(&op.operands);
            captured.push(op.clone());
        }
    }
    captured.reverse();
    captured
}

fn lower(op: &Operation, rewriter: &mut Rewriter, core: usize, design: &mut Design) -> Result<Outcome> {
    let result = match op.name.as_str() {
        "aie.tile" => rewriter.define(Type::named("index"), "arith.constant 0 : index"),
        "aie.buffer" => {
            let (device, value) = (design.cores[core].device, op.result(0).name);
            let index = design.buffers.iter().position(|buffer| buffer.device == device && buffer.value == value);
            let index = index.ok_or_else(|| malformed(op, "stands inside a core"))?;
            design.buffers[index].users.push(core);
            let index = constant(rewriter, index);
            let address = rewriter.define(pointer(), format!("llvm.call @aie_address({index}) : (i32) -> !llvm.ptr"));
            memref(op, rewriter, &address)?
        }
        "aie.objectfifo.acquire" => {
            let arguments = fifo_arguments(op, rewriter, core, design)?;
            rewriter.define(pointer(), format!("llvm.call @aie_take{arguments} -> !llvm.ptr"))
        }
        "aie.objectfifo.subview.access" => {
            let (objects, index) = (op.operand(0), number::<u32>(op, "index")?);
            let place = format!("llvm.getelementptr {objects}[{index}] : (!llvm.ptr) -> !llvm.ptr, !llvm.ptr");
            let place = rewriter.define(pointer(), place);
            let address = rewriter.define(pointer(), format!("llvm.load {place} : !llvm.ptr -> !llvm.ptr"));
            memref(op, rewriter, &address)?
        }
        "aie.objectfifo.release" => {
            let arguments = fifo_arguments(op, rewriter, core, design)?;
            rewriter.text(format!("llvm.call @aie_give{arguments} -> ()"));
            return Ok(Outcome::ERASE);
        }
        "aie.end" => {
            rewriter.text("func.return");
            return Ok(Outcome::ERASE);
        }
        _ if op.dialect() == "aie" => return Err(malformed(op, "is not among the ops that a core may use")),
        _ => return Ok(Outcome::Keep),
    };
    Ok(Outcome::Replace(vec![result]))
}

/// The end, the count and the source line, with their types.
fn fifo_arguments(op: &Operation, rewriter: &mut Rewriter, core: usize, design: &mut Design) -> Result<String> {
    let end = design.end(core, op)?;
    let [end, count, site] = [end, number(op, "size")?, design.site(op)].map(|value| constant(rewriter, value));
    Ok(format!("({end}, {count}, {site}) : (i32, i32, i32)"))
}

/// The memref that is `op`'s result, at `address`.
fn memref(op: &Operation, rewriter: &mut Rewriter, address: &Value) -> Result<Value> {
    let ty = op.result(0).ty;
    let shape = ty.memref().and_then(|memref| memref.static_shape());
    let shape = shape.ok_or_else(|| malformed(op, "needs a memref with a static shape"))?;
    let arrays = if shape.is_empty() { String::new() } else { format!(", array<{} x i64>", shape.len()).repeat(2) };
    let descriptor = Type::named(format!("!llvm.struct<(ptr, ptr, i64{arrays})>"));

    let mut fields = vec![("0".to_owned(), address.clone()), ("1".to_owned(), address.clone())];
    for (axis, &extent) in shape.iter().enumerate() {
        for (field, value) in [(3, extent), (4, shape[axis + 1..].iter().product())] {
            let value = rewriter.define(Type::named("i64"), format!("llvm.mlir.constant({value} : i64) : i64"));
            fields.push((format!("{field}, {axis}"), value));
        }
    }
    let zero = rewriter.define(descriptor.clone(), format!("llvm.mlir.zero : {descriptor}"));
    let filled = fields.into_iter().fold(zero, |before, (field, value)| {
        rewriter.define(descriptor.clone(), format!("llvm.insertvalue {value}, {before}[{field}] : {descriptor}"))
    });
    Ok(rewriter.op("builtin.unrealized_conversion_cast").operands([&filled]).value(ty))
}

pub fn constant(rewriter: &mut Rewriter, value: usize) -> Value {
    rewriter.define(Type::named("i32"), format!("llvm.mlir.constant({value} : i32) : i32"))
}

pub fn pointer() -> Type {
    Type::named("!llvm.ptr")
}
