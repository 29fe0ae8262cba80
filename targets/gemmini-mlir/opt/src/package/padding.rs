//! Restates a program for version 1 of the kernel ABI, which pads each buffer's rows and columns with zeros.
//!
//! Zeros add nothing to a sum, so most programs can simply run on the wider tensors. The rest are given copies.

use merlin_buffer::generic::{Affine, Body, Expr, Generic};
use merlin_buffer::{Command, Declaration, Op, Role, Scalar, TensorType, Verified, VerifyError};
use merlin_upstream::op::UpstreamOp;
use merlin_upstream::{Instruction, Program, Step};
use std::collections::{HashMap, HashSet};

/// The ABI's, whatever the side of the array.
const MULTIPLE: usize = 16;

/// The layer that copies belong to, and why the CPU makes them.
pub const LAYER: &str = "kernel ABI";
pub const REASON: &str = "a copy between the harness's padded rows and dense ones";

/// A program whose inputs and results, dense, lie as those of `interface` do when they are padded.
pub fn on_padded_buffers(interface: &Program) -> Result<Verified, VerifyError> {
    with_copies(&widened(interface).unwrap_or_else(|| interface.lowered().clone()))
}

fn padded(ty: &TensorType) -> TensorType {
    let mut ty = ty.clone();
    ty.shape.last_mut().into_iter().for_each(|columns| *columns = columns.next_multiple_of(MULTIPLE));
    ty
}

/// The same ops with the padding as part of their operands, if that leaves the results' own columns as they were.
fn widened(program: &Program) -> Option<Verified> {
    use UpstreamOp::*;
    let (original, interface) = (program.document(), program.lowered());
    let mut document = original.clone().into_owned();
    let mut packed = HashMap::new();
    // Tensors whose last axis is summed over against rows that have no padding between them.
    let mut narrow = HashSet::new();
    // Matrices whose padding rows meet the padding columns of another.
    let mut tall = HashSet::new();
    for (step, wide) in original.steps.iter().zip(&mut document.steps) {
        let Step::Upstream(Instruction { op, dst, .. }) = step else { return None };
        // Only the padding of an input is known to be zero.
        if op.operands().iter().any(|&name| interface.results().iter().any(|result| result == name)) {
            return None;
        }
        let tensor = |name| packed.get(name).copied().unwrap_or(name);
        match op {
            ResPack { src, scale: None, .. } => _ = packed.insert(dst, src),
            Matmul { rhs: name, .. } | AttentionPv { v: name, .. } | AttentionQk { k: name, .. } => {
                tall.insert(tensor(name));
            }
            Conv2d { ifm: name, .. } | BatchedMatmul { a: name, .. } => _ = narrow.insert(tensor(name)),
            Commit { .. } | Evict | BiasAdd { .. } | ResidualAdd { .. } | Movement { .. } | MaxPool2d { .. } => {}
            _ => return None,
        }
        if let Step::Upstream(Instruction { op: Conv2d { kernel: [.., filters], .. }, .. }) = wide {
            *filters = filters.next_multiple_of(MULTIPLE);
        }
    }
    for (name, tensor) in document.buffer.tensors.iter_mut().filter(|(name, _)| !narrow.contains(name)) {
        tensor.ty = padded(&tensor.ty);
        if let (true, [rows, _]) = (tall.contains(name), &mut tensor.ty.shape[..]) {
            *rows = rows.next_multiple_of(MULTIPLE);
        }
    }
    // A tensor with two uses may have grown in a way that only one of them can take.
    let wide = document.verify().ok()?.into_lowered();
    let fits = |name: &String| *wide.type_of(name) == padded(interface.type_of(name));
    let is_integer = |name: &String| !interface.type_of(name).dtype.is_float();
    (interface.results().iter().all(fits) && interface.inputs().iter().all(is_integer)).then_some(wide)
}

/// Copies each input and result whose rows are not yet a whole number of tiles apart.
fn with_copies(program: &Verified) -> Result<Verified, VerifyError> {
    let mut buffer = program.buffer().clone();
    let is_ragged = |name: &&String| {
        let (rows, columns) = program.type_of(name).as_matrix();
        rows > 1 && !columns.is_multiple_of(MULTIPLE)
    };
    let mut suffix = " padded".to_owned();
    while buffer.tensors.keys().any(|name| name.ends_with(&suffix)) {
        suffix.push('_');
    }
    for name in program.inputs().iter().filter(is_ragged) {
        let (ty, wide) = (program.type_of(name), format!("{name}{suffix}"));
        let dense = Declaration::new(ty.clone(), Role::Intermediate);
        // The order of declaration is the order of the kernel's arguments.
        let (position, _) = buffer.tensors.insert_full(name.clone(), dense);
        buffer.tensors.shift_insert(position, wide.clone(), Declaration::new(padded(ty), Role::Input));
        buffer.commands.insert(0, copy(&wide, name, ty, None));
    }
    let mut outputs = program.results().to_vec();
    for name in outputs.iter_mut().filter(|name| is_ragged(&&**name)) {
        let (ty, wide) = (program.type_of(name), format!("{name}{suffix}"));
        let zero = if ty.dtype.is_float() { Scalar::Float(0.0) } else { Scalar::Int(0) };
        buffer.tensors.insert(wide.clone(), Declaration::new(padded(ty), Role::Output));
        buffer.commands.push(copy(name, &wide, ty, Some(zero)));
        *name = wide;
    }
    buffer.outputs = Some(outputs);
    buffer.verify()
}

fn copy(from: &str, to: &str, ty: &TensorType, outside: Option<Scalar>) -> Command {
    let mut body = Body::default();
    let element =
        body.push(ty.dtype, Expr::Read { tensor: from.into(), at: Affine::identity(ty.shape.len()), outside });
    Command { layer: Some(LAYER.into()), ..Command::new(Op::Generic(Generic::map(body.yielding(element))), to) }
}
