//! The ops on whole tensors and memrefs. `mlir-opt` has verified each, as far as static sizes allow.

use super::interpreter::{Interpreter, Item};
use super::memory::Step;
use super::module::{attribute, block, integer, items, list, naturals};
use super::nest::Nest;
use super::quantization::{Per, dequantize, quantize};
use super::region::assertion;
use super::slices::{Slice, mixed};
use super::{affine, types};
use crate::builder::{Result, Value};
use merlin_buffer::generic::{Binary, Comparison};
use merlin_buffer::{Scalar, Tensor, TensorType};
use merlin_mlir::{Attribute, Operation, Type};

type Results = Result<Vec<Item>>;
pub type Handler = fn(&mut Interpreter, &Operation, &[Item]) -> Results;

pub fn find(name: &str) -> Option<Handler> {
    Some(match name {
        "linalg.generic" => |this, op, x| this.generic(op, x),
        "linalg.softmax" => |this, op, x| this.softmax(op, x),
        "quant_ext.dequantize_per_tensor" => |this, op, x| dequantize(this, op, x, Per::Tensor),
        "quant_ext.dequantize_per_channel" => |this, op, x| dequantize(this, op, x, Per::Channel),
        "quant_ext.dequantize_per_group" => |this, op, x| dequantize(this, op, x, Per::Group),
        "quant_ext.quantize_per_tensor" => |this, op, x| quantize(this, op, x, Per::Tensor),
        "quant_ext.quantize_per_channel" => |this, op, x| quantize(this, op, x, Per::Channel),
        "arith.constant" => |this, op, _| Ok(vec![this.constant(attribute(op, "value")?)?]),
        "memref.get_global" => |this, op, _| global(this, op, "name", "initial_value"),
        "ml_program.global_load" | "ml_program.global_load_const" => |this, op, _| global(this, op, "global", "value"),
        "tensor.empty" | "memref.alloc" | "memref.alloca" | "ub.poison" => empty,
        "bufferization.alloc_tensor" => |this, op, x| match op.operand_types.first() {
            Some(Type::Shaped { .. }) => Ok(vec![x[0].clone()]),
            _ => empty(this, op, x),
        },
        "bufferization.to_tensor" | "bufferization.to_buffer" | "bufferization.clone" => |this, op, x| {
            let contents = this.tensor(&x[0])?;
            result(this, op, contents)
        },
        "memref.copy" | "bufferization.materialize_in_destination" => |this, _, x| {
            let contents = this.tensor(&x[0])?;
            this.deliver(&x[1], contents)
        },
        "memref.dealloc" | "bufferization.dealloc_tensor" => |_, _, _| Ok(Vec::new()),
        "tensor.cast" | "memref.cast" | "memref.assume_alignment" => |_, _, x| Ok(x.to_vec()),
        "tensor.rank" | "memref.rank" => |_, _, x| Ok(vec![Item::index(x[0].shape().len() as i64)]),
        "tensor.collapse_shape" | "memref.collapse_shape" => |this, op, x| {
            let extent = |group| naturals(items(group)).iter().map(|&axis| x[0].shape()[axis]).product();
            reshape(this, &x[0], list(op, "reassociation").iter().map(extent).collect())
        },
        "tensor.expand_shape" | "memref.expand_shape" => {
            |this, op, x| reshape(this, &x[0], sizes(&mixed(op, "static_output_shape", &mut x[1..].iter()))?)
        }
        "tensor.reshape" | "memref.reshape" => reshape_by_tensor,
        "memref.transpose" => transpose,
        "tensor.extract_slice" | "memref.subview" => |this, op, x| {
            let slice = this.inside(Slice::of(op, &x[1..], &op.result_types[0])?, x[0].shape())?;
            this.view(&x[0], Step::Slice(slice))
        },
        "tensor.insert_slice" => |this, op, x| insert(this, x, Slice::of(op, &x[2..], &op.operand_types[0])?),
        "tensor.insert" | "memref.store" => |this, _, x| insert(this, x, Slice::point(&x[2..])),
        "tensor.pad" => pad,
        "tensor.concat" => |this, op, x| {
            let parts = x.iter().map(|part| this.tensor(part)).collect::<Result<Vec<_>>>()?;
            Ok(vec![Item::Tensor(concatenate(this, &parts, integer(op, "dim")? as usize)?)])
        },
        "tensor.from_elements" => from_elements,
        "tensor.splat" => |this, op, x| {
            let shape = result_type(op, &x[1..])?.shape;
            Ok(vec![Item::Tensor(this.generate(&shape, |this, nest, _| this.element(nest, &x[0], &[]))?)])
        },
        "tensor.generate" => |this, op, x| Ok(vec![Item::Tensor(from_body(this, op, &result_type(op, x)?.shape)?)]),
        "cf.assert" => |this, op, x| match (&x[0], assertion(op)?) {
            (Item::Tensor(condition), rule) => this.builder.require(condition, rule).map(|()| Vec::new()),
            (known, rule) if known.integer()? == 0 => Err(format!("{}; check the shapes of the inputs", rule.fault(0))),
            _ => Ok(Vec::new()),
        },
        _ => return None,
    })
}

fn sizes(items: &[Item]) -> Result<Vec<usize>> {
    items.iter().map(Item::size).collect()
}

fn result_type(op: &Operation, dynamic: &[Item]) -> Result<TensorType> {
    types::fixed(&op.result_types[0], sizes(dynamic)?)
}

/// A new tensor or new storage, as the op's type says.
fn result(this: &mut Interpreter, op: &Operation, contents: Value) -> Results {
    Ok(vec![if types::is_memref(&op.result_types[0]) { this.allocate(contents) } else { Item::Tensor(contents) }])
}

/// Contents that MLIR leaves undefined are zero.
fn empty(this: &mut Interpreter, op: &Operation, x: &[Item]) -> Results {
    let zeros = this.filled(result_type(op, x)?, Scalar::Int(0))?;
    result(this, op, zeros)
}

fn global(this: &mut Interpreter, op: &Operation, reference: &str, initial: &str) -> Results {
    let definition = this.module.symbol(op, reference)?;
    if let Some(known) = this.globals.get(&definition.position.line) {
        return Ok(vec![known.clone()]);
    }
    let item = match definition.attribute(initial).ok_or("the global has no value in this file")? {
        Attribute::Unit => empty(this, op, &[])?.remove(0),
        value => match this.constant(value)? {
            Item::Tensor(contents) => result(this, op, contents)?.remove(0),
            scalar => scalar,
        },
    };
    this.globals.insert(definition.position.line, item.clone());
    Ok(vec![item])
}

fn reshape(this: &mut Interpreter, source: &Item, shape: Vec<usize>) -> Results {
    let count = |shape: &[usize]| shape.iter().fold(1usize, |count, &extent| count.saturating_mul(extent));
    if count(&shape) != count(source.shape()) {
        return Err(format!("cannot reshape {:?} to {shape:?}; check the shapes of the inputs", source.shape()));
    }
    this.view(source, Step::Reshape(shape))
}

fn reshape_by_tensor(this: &mut Interpreter, op: &Operation, x: &[Item]) -> Results {
    let (mut nest, _) = Nest::new(&[]);
    let mut shape = Vec::new();
    for (axis, declared) in types::extents(&op.result_types[0]).iter().enumerate() {
        let at = [nest.index(axis as i64)];
        let extent = this.element(&mut nest, &x[1], &at)?;
        let known = nest.known(extent).map_or(x[1].clone(), |known| Item::index(known.as_i64()));
        shape.push(declared.map_or_else(|| known.size(), Ok)?);
    }
    reshape(this, &x[0], shape)
}

fn transpose(this: &mut Interpreter, op: &Operation, x: &[Item]) -> Results {
    let (mut nest, axes) = Nest::new(x[0].shape());
    let permuted = affine::apply(&mut nest, attribute(op, "permutation")?, &axes)?;
    let order = permuted.iter().filter_map(|axis| axes.iter().position(|other| other == axis));
    this.view(&x[0], Step::Transpose(order.collect()))
}

/// Puts the first operand into the second.
fn insert(this: &mut Interpreter, x: &[Item], slice: Slice) -> Results {
    let slice = &this.inside(slice, x[1].shape())?;
    let (part, whole) = (this.tensor(&x[0])?, this.tensor(&x[1])?);
    let updated = this.insert(&whole, slice, &part)?;
    this.deliver(&x[1], updated)
}

/// The tensor whose elements the op's body gives from their coordinates.
fn from_body(this: &mut Interpreter, op: &Operation, shape: &[usize]) -> Result<Value> {
    this.generate(shape, |this, nest, at| Ok(this.inline(nest, block(op)?, at, &[])?[0]))
}

fn pad(this: &mut Interpreter, op: &Operation, x: &[Item]) -> Results {
    let mut dynamic = x[1..].iter();
    let [low, high] = ["static_low", "static_high"].map(|name| mixed(op, name, &mut dynamic));
    let source = this.tensor(&x[0])?;
    let padded = |axis: usize| {
        let padding = low[axis].integer()?.saturating_add(high[axis].integer()?);
        Item::index(padding.saturating_add(source.shape()[axis] as i64)).size()
    };
    let background = from_body(this, op, &(0..source.rank()).map(padded).collect::<Result<Vec<_>>>()?)?;
    Ok(vec![Item::Tensor(this.insert(&background, &Slice::dense(&low, source.shape()), &source)?)])
}

fn concatenate(this: &mut Interpreter, parts: &[Value], axis: usize) -> Result<Value> {
    let across = |part: &Value| [&part.shape()[..axis], &part.shape()[axis + 1..]].concat();
    if let Some(other) = parts.iter().find(|part| across(part) != across(&parts[0])) {
        return Err(format!("cannot join {} and {}; check the shapes of the inputs", parts[0].ty, other.ty));
    }
    let mut shape = parts[0].shape().to_vec();
    shape[axis] = parts.iter().map(|part| part.shape()[axis]).sum();
    this.generate(&shape, |_, nest, at| {
        let (mut joined, mut start) = (nest.read(&parts[0], at, None), parts[0].shape()[axis] as i64);
        for part in &parts[1..] {
            let mut inside = at.to_vec();
            inside[axis] = nest.binary_with(Binary::Sub, at[axis], start);
            let (has_begun, element) =
                (nest.compare_with(Comparison::Ge, at[axis], start), nest.read(part, &inside, None));
            joined = nest.select(has_begun, element, joined);
            start += part.shape()[axis] as i64;
        }
        Ok(joined)
    })
}

fn from_elements(this: &mut Interpreter, op: &Operation, x: &[Item]) -> Results {
    let ty = result_type(op, &[])?;
    let known = |item: &Item| if let Item::Known(_, value) = item { Some(*value) } else { None };
    if let Some(values) = x.iter().map(known).collect::<Option<Vec<_>>>() {
        return Ok(vec![Item::Tensor(this.builder.unnamed_constant(Tensor::from_fn(ty, |index| values[index])))]);
    }
    let single = |item| this.tensor(item).and_then(|scalar| this.builder.view(&scalar, &[1]));
    let parts = x.iter().map(single).collect::<Result<Vec<_>>>()?;
    let flat = concatenate(this, &parts, 0)?;
    reshape(this, &Item::Tensor(flat), ty.shape)
}
