//! Writes the body of a core as text: `aie` ops in the generic form, which needs no plugin, and the rest as usual.

use super::tiling::Fifo;
use merlin_buffer::DType;
use merlin_mlir::{Operation, Writer};
use std::fmt::Display;

/// In the order of mlir-aie's numbers.
#[derive(Clone, Copy)]
pub enum Port {
    Produce,
    Consume,
}

/// An object that the core holds.
pub struct Object {
    name: String,
    ty: String,
    pub dtype: DType,
}

pub struct Body(Writer<'static>);

/// MLIR's integers have no sign.
fn element_type(dtype: DType) -> String {
    format!("i{}", 8 * dtype.size())
}

pub fn object_type(fifo: &Fifo) -> String {
    format!("memref<{}x{}x{}>", fifo.shape[0], fifo.shape[1], element_type(fifo.dtype))
}

pub fn vector_type(lanes: usize, dtype: DType) -> String {
    format!("vector<{lanes}x{}>", element_type(dtype))
}

impl Body {
    /// The ops that `fill` writes, and the one that ends a core.
    pub fn write(fill: impl FnOnce(&mut Self)) -> Vec<Operation> {
        let mut body = Self(Writer::new("", 0));
        fill(&mut body);
        body.0.line("\"aie.end\"() : () -> ()");
        vec![body.0.finish().into()]
    }

    /// Writes an op with one result, and returns its name.
    pub fn value(&mut self, op: impl Display) -> String {
        self.0.define("", op)
    }

    pub fn constant(&mut self, value: impl Display, ty: &str) -> String {
        self.0.constant(None, format!("arith.constant {value} : {ty}"))
    }

    /// An op of `arith` on a value and a constant.
    pub fn with(&mut self, op: &str, value: &str, constant: impl Display, ty: &str) -> String {
        let constant = self.constant(constant, ty);
        self.value(format!("arith.{op} {value}, {constant} : {ty}"))
    }

    /// Extends a signed integer, or truncates it.
    pub fn resize(&mut self, value: String, from: DType, to: DType) -> String {
        if from.size() == to.size() {
            return value;
        }
        let op = if from.size() < to.size() { "extsi" } else { "trunci" };
        self.value(format!("arith.{op} {value} : {} to {}", element_type(from), element_type(to)))
    }

    pub fn repeat(&mut self, count: usize, body: impl FnOnce(&mut Self, &str)) {
        let (index, range) = (self.0.name(""), self.range(count));
        self.0.line(format!("scf.for {index} = {range} {{"));
        body(self, &index);
        self.0.line("}");
    }

    /// A loop that carries a value, from `first` of type `ty`. The body has the index and the value so far.
    pub fn fold(
        &mut self,
        count: usize,
        (first, ty): (&str, &str),
        body: impl FnOnce(&mut Self, &str, &str) -> String,
    ) -> String {
        let (index, carried, range) = (self.0.name(""), self.0.name(""), self.range(count));
        let last = self.value(format!("scf.for {index} = {range} iter_args({carried} = {first}) -> {ty} {{"));
        let next = body(self, &index, &carried);
        self.0.line(format!("scf.yield {next} : {ty}\n}}"));
        last
    }

    pub fn each_element(&mut self, [rows, columns]: [usize; 2], body: impl FnOnce(&mut Self, [&str; 2])) {
        self.repeat(rows, |out, row| out.repeat(columns, |out, column| body(out, [row, column])));
    }

    pub fn acquire(&mut self, fifo: &Fifo, port: Port) -> Object {
        let ty = object_type(fifo);
        let subview = format!("!aie.objectfifosubview<{ty}>");
        let held = self.value(format!("\"aie.objectfifo.acquire\"() {} : () -> {subview}", one_of(fifo, port)));
        let access = format!("\"aie.objectfifo.subview.access\"({held}) <{{index = 0 : i32}}> : ({subview}) -> {ty}");
        Object { name: self.value(access), ty, dtype: fifo.dtype }
    }

    pub fn release(&mut self, fifo: &Fifo, port: Port) {
        self.0.line(format!("\"aie.objectfifo.release\"() {} : () -> ()", one_of(fifo, port)));
    }

    /// An element, as an i32.
    pub fn load(&mut self, object: &Object, [row, column]: [&str; 2]) -> String {
        let value = self.value(format!("memref.load {}[{row}, {column}] : {}", object.name, object.ty));
        self.resize(value, object.dtype, DType::I32)
    }

    /// Stores the low bits of an i32.
    pub fn store(&mut self, value: String, object: &Object, [row, column]: [&str; 2]) {
        let value = self.resize(value, DType::I32, object.dtype);
        self.0.line(format!("memref.store {value}, {}[{row}, {column}] : {}", object.name, object.ty));
    }

    /// Consecutive elements, as i32s.
    pub fn load_vector(&mut self, object: &Object, [row, column]: [&str; 2], lanes: usize) -> String {
        let [stored, wide] = [object.dtype, DType::I32].map(|dtype| vector_type(lanes, dtype));
        let value = self.value(format!("vector.load {}[{row}, {column}] : {}, {stored}", object.name, object.ty));
        if stored == wide { value } else { self.value(format!("arith.extsi {value} : {stored} to {wide}")) }
    }

    pub fn store_vector(&mut self, value: &str, object: &Object, [row, column]: [&str; 2], lanes: usize) {
        let ty = vector_type(lanes, object.dtype);
        self.0.line(format!("vector.store {value}, {}[{row}, {column}] : {}, {ty}", object.name, object.ty));
    }

    fn range(&mut self, count: usize) -> String {
        let [start, end, step] = [0, count, 1].map(|bound| self.constant(bound, "index"));
        format!("{start} to {end} step {step}")
    }
}

fn one_of(fifo: &Fifo, port: Port) -> String {
    format!("<{{objFifo_name = @{}, port = {} : i32, size = 1 : i32}}>", fifo.name, port as u8)
}
