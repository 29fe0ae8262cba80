//! Calls a schedule on memrefs.
//!
//! A schedule knows its strides, and needs a result that overlaps no operand. Where the types do not prove both, the
//! program tests them as it runs, and if need be works on copies.

use super::buffer::Buffer;
use super::origin::Origins;
use crate::build::{allocate, arithmetic, compare, constant, pointer};
use merlin_buffer::DType;
use merlin_gemmini_compiler::tile::View;
use merlin_mlir::{Attribute, MemRef, Operation, Rewriter, Scalar, Signedness, Value};

/// The most elements of an operand, and its greatest stride. Their product still fits an address.
const SIZE_LIMIT: usize = 1 << 30;

pub struct Operand {
    pub buffer: Buffer,
    /// What the schedule assumes: the memref's own strides if it is `known`, and otherwise dense ones.
    pub view: View,
    known: bool,
}

impl Operand {
    pub fn all(op: &Operation, rewriter: &Rewriter) -> Result<[Self; 4], String> {
        let operand = |index| Self::new(Buffer::of(rewriter, op.operand(index))?);
        Ok([operand(0)?, operand(1)?, operand(2)?, operand(3)?])
    }

    fn new(buffer: Buffer) -> Result<Self, String> {
        let Buffer { value, layout, element_bytes } = &buffer;
        let shape = layout.static_shape().ok_or_else(|| {
            format!("is tiled at compile time, so it needs static sizes, not {}; memref.cast it to them", value.ty)
        })?;
        if let Some(Scalar::Integer { signedness: Signedness::Unsigned, .. }) = layout.element.scalar() {
            return Err(format!("has {} elements, but Gemmini's are signed; subtract a zero point", layout.element));
        }
        let elements = shape.iter().fold(1, |count: usize, &extent| count.saturating_mul(extent.max(1)));
        if elements > SIZE_LIMIT || layout.strides.iter().flatten().any(|&stride| stride > SIZE_LIMIT as i64) {
            return Err(format!("takes {SIZE_LIMIT} elements at most, not {}; split it with memref.subview", value.ty));
        }
        let dense = View::dense(&shape, if *element_bytes == 1 { DType::I8 } else { DType::I32 });
        let strides: Option<Vec<_>> = layout.strides.iter().map(|stride| usize::try_from((*stride)?).ok()).collect();
        let known = strides.is_some() || layout.is_dense();
        let view = View { strides: strides.unwrap_or_else(|| dense.strides.clone()), ..dense };
        Ok(Self { buffer, view, known })
    }

    /// The elements from the first to the last.
    fn span(&self) -> usize {
        let axes = self.view.shape.iter().zip(&self.view.strides);
        let steps = axes.map(|(extent, stride)| extent.saturating_sub(1).saturating_mul(*stride));
        steps.fold(1, usize::saturating_add)
    }

    /// Conditions that all hold if the strides are those assumed.
    fn as_assumed(&self, rewriter: &mut Rewriter) -> Vec<Value> {
        let strides = if self.known { Vec::new() } else { self.buffer.strides(rewriter) };
        let matches = |(stride, assumed): (&Value, &usize)| {
            let assumed = constant(rewriter, *assumed, "index");
            compare(rewriter, "eq", stride, &assumed)
        };
        strides.iter().zip(&self.view.strides).map(matches).collect()
    }

    fn ends_before(&self, rewriter: &mut Rewriter, start: &Value, other: &Value) -> Value {
        let bytes = constant(rewriter, self.span().saturating_mul(self.buffer.element_bytes), "i64");
        let end = arithmetic(rewriter, "addi", start, &bytes);
        compare(rewriter, "ule", &end, other)
    }

    /// New memory, and a buffer in it with the assumed strides.
    fn allocate(&self, rewriter: &mut Rewriter) -> (Value, Buffer) {
        let View { shape, strides, .. } = &self.view;
        let memory = allocate(rewriter, &[self.span()], &self.buffer.layout.element);
        let assumed = strides.iter().map(|&stride| Some(stride as i64)).collect();
        let layout = MemRef { strides: assumed, offset: Some(0), ..self.buffer.layout.clone() };
        let (ty, place) = (layout.to_type(), format!("offset: [0], sizes: {shape:?}, strides: {strides:?}"));
        let value =
            rewriter.define(ty.clone(), format!("memref.reinterpret_cast {memory} to {place} : {} to {ty}", memory.ty));
        (memory, Buffer { value, layout, ..self.buffer })
    }
}

pub struct Call {
    pub function: String,
    pub operands: [Operand; 4],
    pub result: usize,
    /// Whether the function reads the result too.
    pub accumulates: bool,
}

impl Call {
    /// `sources` are the operands that the result must not overlap.
    pub fn build(&self, rewriter: &mut Rewriter, origins: &Origins, sources: &[usize]) {
        let addresses = self.operands.each_ref().map(|operand| operand.buffer.address(rewriter));
        let mut conditions: Vec<_> = self.operands.iter().flat_map(|operand| operand.as_assumed(rewriter)).collect();
        let origin = |index: usize| origins.of(&self.operands[index].buffer.value);
        for &source in sources.iter().filter(|&&source| origin(source).may_overlap(&origin(self.result))) {
            let [below, above] = [(source, self.result), (self.result, source)]
                .map(|(low, high)| self.operands[low].ends_before(rewriter, &addresses[low], &addresses[high]));
            conditions.push(arithmetic(rewriter, "ori", &below, &above));
        }
        let Some(is_direct) = conditions.into_iter().reduce(|all, one| arithmetic(rewriter, "andi", &all, &one)) else {
            return self.call(rewriter, &addresses);
        };
        let [direct, copied] = [Self::call, Self::call_on_copies].map(|call| {
            rewriter.block([], |rewriter, _| {
                call(self, rewriter, &addresses);
                rewriter.op("scf.yield").done();
            })
        });
        rewriter.op("scf.if").operands([&is_direct]).region(direct).region(copied).done();
    }

    fn call(&self, rewriter: &mut Rewriter, addresses: &[Value; 4]) {
        let pointers = addresses.each_ref().map(|address| pointer(rewriter, address));
        let callee = Attribute::symbol(&self.function);
        rewriter.op("func.call").operands(&pointers).property("callee", callee).done();
    }

    fn call_on_copies(&self, rewriter: &mut Rewriter, addresses: &[Value; 4]) {
        let (mut addresses, mut copies) = (addresses.clone(), Vec::new());
        for (index, operand) in self.operands.iter().enumerate() {
            if index == self.result || !operand.known {
                let (memory, buffer) = operand.allocate(rewriter);
                if index != self.result || self.accumulates {
                    copy(rewriter, &operand.buffer.value, &buffer.value);
                }
                addresses[index] = buffer.address(rewriter);
                copies.push((index, memory, buffer));
            }
        }
        self.call(rewriter, &addresses);
        for (index, memory, buffer) in copies {
            if index == self.result {
                copy(rewriter, &buffer.value, &self.operands[index].buffer.value);
            }
            rewriter.op("memref.dealloc").operands([&memory]).done();
        }
    }
}

/// Not `memref.copy`, which needs a run-time library for strided memrefs.
fn copy(rewriter: &mut Rewriter, from: &Value, to: &Value) {
    rewriter.text(format!("linalg.copy ins({from} : {}) outs({to} : {})", from.ty, to.ty));
}
