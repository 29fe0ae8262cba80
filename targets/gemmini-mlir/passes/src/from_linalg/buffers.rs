//! Views and copies that give memrefs the form that a tile op takes.

use crate::build::{allocate, constant};
use merlin_mlir::{Attribute, MemRef, Rewriter, Scalar, Type, Value};
use std::cmp::Ordering;

/// A memref whose sizes are static.
#[derive(Clone)]
pub struct Operand {
    pub value: Value,
    pub shape: Vec<usize>,
    pub element: Type,
}

impl Operand {
    fn new(value: Value, shape: &[usize], element: &Type) -> Self {
        Self { value, shape: shape.into(), element: element.clone() }
    }

    /// Whether a tile op can address it.
    pub fn is_strided(&self) -> bool {
        self.value.ty.memref().is_some()
    }

    /// Whether it has the default layout, so that its axes can be merged.
    pub fn is_plain(&self) -> bool {
        self.value.ty == dense(&self.shape, &self.element)
    }
}

fn dense(shape: &[usize], element: &Type) -> Type {
    MemRef::dense(shape, element.clone()).to_type()
}

pub fn bits(element: &Type) -> u32 {
    if let Some(Scalar::Integer { bits, .. }) = element.scalar() { bits } else { 0 }
}

/// The coordinates that are simply these loops.
pub fn along(loops: impl IntoIterator<Item = usize>) -> Vec<String> {
    loops.into_iter().map(|index| format!("d{index}")).collect()
}

fn map(loops: usize, coordinates: &[String]) -> String {
    format!("({}) -> ({})", along(0..loops).join(", "), coordinates.join(", "))
}

/// Builds the ops for one linalg op, and frees at the end what it allocated.
pub struct Workspace<'a> {
    pub rewriter: &'a mut Rewriter,
    allocated: Vec<Value>,
}

impl<'a> Workspace<'a> {
    pub fn with(rewriter: &'a mut Rewriter, build: impl FnOnce(&mut Self)) {
        let mut workspace = Self { rewriter, allocated: Vec::new() };
        build(&mut workspace);
        for buffer in workspace.allocated {
            workspace.rewriter.op("memref.dealloc").operands([&buffer]).done();
        }
    }

    pub fn allocate(&mut self, shape: &[usize], element: &Type) -> Operand {
        let value = allocate(self.rewriter, shape, element);
        self.allocated.push(value.clone());
        Operand::new(value, shape, element)
    }

    /// Seeds for sums that start from nothing.
    pub fn zeros(&mut self, shape: &[usize]) -> Operand {
        let (zero, buffer) = (constant(self.rewriter, 0, "i32"), self.allocate(shape, &Type::named("i32")));
        self.rewriter.text(format!("linalg.fill ins({zero} : i32) outs({} : {})", buffer.value, buffer.value.ty));
        buffer
    }

    /// A plain buffer of this shape, each element of which is the one of `source` at coordinates over its loops.
    pub fn gather(&mut self, source: &Operand, at: &[String], shape: &[usize]) -> Operand {
        let copy = self.allocate(shape, &source.element);
        self.each_element(source, at, &copy, |_, from, _| from.clone());
        copy
    }

    /// Adds to each element of `output` the sum at coordinates over its loops, wrapping.
    pub fn add_sums(&mut self, sums: &Operand, at: &[String], output: &Operand) {
        self.each_element(sums, at, output, |rewriter, sum, old| {
            let sum = match bits(&old.ty).cmp(&bits(&sum.ty)) {
                Ordering::Less => rewriter.op("arith.trunci").operands([sum]).value(old.ty.clone()),
                Ordering::Equal => sum.clone(),
                Ordering::Greater => rewriter.op("arith.extsi").operands([sum]).value(old.ty.clone()),
            };
            rewriter.op("arith.addi").operands([old, &sum]).value(old.ty.clone())
        });
    }

    /// A plain buffer as a matrix whose rows are its first `leading` axes.
    pub fn as_matrix(&mut self, plain: &Operand, leading: usize) -> Operand {
        let groups = [0..leading, leading..plain.shape.len()];
        let shape = groups.clone().map(|axes| plain.shape[axes].iter().product());
        let (ty, groups) = (dense(&shape, &plain.element), groups.map(Vec::from_iter));
        let op = format!("memref.collapse_shape {} {groups:?} : {} into {ty}", plain.value, plain.value.ty);
        Operand::new(self.rewriter.define(ty, op), &shape, &plain.element)
    }

    /// The same elements with axis `order[i]` as axis `i`. It is a view, unless the layout is not strided.
    pub fn permuted(&mut self, source: &Operand, order: &[usize]) -> Operand {
        let shape: Vec<_> = order.iter().map(|&axis| source.shape[axis]).collect();
        let Some(memref) = source.value.ty.memref() else { return self.permuted_copy(source, order) };
        if order.is_sorted() {
            return source.clone();
        }
        let strides = order.iter().map(|&axis| memref.strides[axis]).collect();
        let ty = MemRef { shape: shape.iter().copied().map(Some).collect(), strides, ..memref }.to_type();
        let map = map(order.len(), &along(order.iter().copied()));
        let op = format!("memref.transpose {} {map} : {} to {ty}", source.value, source.value.ty);
        Operand::new(self.rewriter.define(ty, op), &shape, &source.element)
    }

    /// As [`permuted`](Self::permuted), but always a plain copy.
    pub fn permuted_copy(&mut self, source: &Operand, order: &[usize]) -> Operand {
        let shape: Vec<_> = order.iter().map(|&axis| source.shape[axis]).collect();
        self.gather(source, &along(inverse(order)), &shape)
    }

    /// Matrix number `index` of a strided batch. A lone matrix stands for all of them.
    pub fn slice(&mut self, batch: &Operand, index: &Value) -> Operand {
        let (Some(memref), [_, rows, columns]) = (batch.value.ty.memref(), &batch.shape[..]) else {
            return batch.clone();
        };
        let (shape, strides) = (memref.shape[1..].into(), memref.strides[1..].into());
        let (from, ty) = (&batch.value, MemRef { shape, strides, offset: None, ..memref }.to_type());
        let op = format!("memref.subview {from}[{index}, 0, 0] [1, {rows}, {columns}] [1, 1, 1] : {} to {ty}", from.ty);
        Operand::new(self.rewriter.define(ty, op), &batch.shape[1..], &batch.element)
    }

    /// A `linalg.generic` over the axes of `output`. `body` takes an element of `input` and the old one of `output`.
    fn each_element(
        &mut self,
        input: &Operand,
        at: &[String],
        output: &Operand,
        body: impl FnOnce(&mut Rewriter, &Value, &Value) -> Value,
    ) {
        let loops = output.shape.len();
        let maps = [at, &along(0..loops)].map(|at| Attribute::Opaque(format!("affine_map<{}>", map(loops, at))));
        let parallel = Attribute::Opaque("#linalg.iterator_type<parallel>".into());
        let block = self.rewriter.block([input.element.clone(), output.element.clone()], |rewriter, elements| {
            let result = body(rewriter, &elements[0], &elements[1]);
            rewriter.op("linalg.yield").operands([&result]).done();
        });
        self.rewriter
            .op("linalg.generic")
            .operands([&input.value, &output.value])
            .property("indexing_maps", Attribute::Array(maps.into()))
            .property("iterator_types", Attribute::Array(vec![parallel; loops]))
            .property("operandSegmentSizes", Attribute::integers("i32", [1, 1]))
            .region(block)
            .done();
    }
}

/// Where each axis stands in a permutation.
pub fn inverse(order: &[usize]) -> Vec<usize> {
    let mut places: Vec<_> = (0..order.len()).collect();
    places.sort_by_key(|&place| order[place]);
    places
}
