//! The [steps](Steps) of `exp`, `tanh` and `erf` on the CPU, for several elements side by side.

use crate::LayerBuilder;
use crate::ir::{Address, Arithmetic, Builder, Compute, Value};
use merlin_buffer::DType::{self, F32, I32};
use merlin_buffer::elementary::{COEFFICIENTS, Function, ROWS, Steps, Table};
use merlin_buffer::generic::{Binary, Comparison, Expr, Generic};
use std::collections::HashMap;

/// Where the tables of a nest's functions are.
#[derive(Clone, Default)]
pub struct Tables(HashMap<Table, Address>);

impl Tables {
    pub fn of(layer: &mut LayerBuilder, op: &Generic) -> Self {
        let mut tables = HashMap::new();
        for node in op.init.nodes.iter().chain(&op.body.nodes) {
            if let Expr::Unary(op, _) = node.expr
                && let Some(Function::Piecewise(table)) = Function::of(op, node.dtype)
            {
                tables.entry(table).or_insert_with(|| layer.constant("cubics", table.bytes()));
            }
        }
        Self(tables)
    }

    /// For code that is only written to be measured.
    pub fn all_at(address: &Address) -> Self {
        Self([Table::Tanh, Table::Erf].map(|table| (table, address.clone())).into())
    }

    pub fn address(&self, table: Table) -> &Address {
        &self.0[&table]
    }
}

impl Builder {
    /// The function of each lane, with the reference's bits.
    pub fn elementary(&mut self, function: Function, dtype: DType, tables: &Tables, lanes: Vec<Value>) -> Vec<Value> {
        let results = function.apply(&mut SideBySide { code: self, tables, count: lanes.len() }, &lanes);
        results.into_iter().map(|result| self.cast(dtype, result)).collect()
    }
}

struct SideBySide<'a> {
    code: &'a mut Builder,
    tables: &'a Tables,
    count: usize,
}

impl SideBySide<'_> {
    fn each<T>(&mut self, step: impl Fn(&mut Builder, usize) -> T) -> Vec<T> {
        (0..self.count).map(|lane| step(self.code, lane)).collect()
    }

    fn bits(&mut self, x: &[Value]) -> Vec<Value> {
        self.each(|code, lane| code.define(I32, Compute::Runtime("bits_in_turn", vec![x[lane]])))
    }
}

impl Steps for SideBySide<'_> {
    type Floats = Vec<Value>;
    type Rows = Vec<Address>;

    fn constant(&mut self, value: f32) -> Vec<Value> {
        vec![self.code.held(value); self.count]
    }

    /// One comparison finds both a NaN and an argument that is too great.
    fn clamp(&mut self, x: &Vec<Value>, low: f32, high: f32) -> Vec<Value> {
        let [low, high] = [low, high].map(|limit| self.constant(limit)[0]);
        let are_usual = self.each(|code, lane| code.compare(Comparison::Lt, x[lane], high));
        let raised = self.each(|code, lane| code.extreme_of_numbers(Binary::Max, x[lane], low));
        let clamped = self.each(|code, lane| code.variable(raised[lane]));
        // A count, since LLVM would make a branch of each term of a conjunction and wait for it.
        let [none, all] = [0, self.count as i64].map(|count| self.code.integer(I32, count));
        let usual = self.each(|code, lane| code.cast(I32, are_usual[lane]));
        let usual = usual.into_iter().fold(none, |count, it| self.code.arithmetic(Arithmetic::Add, count, it));
        let any_unusual = self.code.compare(Comparison::Ne, usual, all);
        self.code.rarely(any_unusual, |code| {
            for (&clamped, &x) in clamped.iter().zip(x) {
                let (lowered, is_nan) =
                    (code.extreme_of_numbers(Binary::Min, clamped, high), code.compare(Comparison::Ne, x, x));
                let value = code.select(is_nan, x, lowered);
                code.assign(clamped, value);
            }
        });
        clamped
    }

    fn mul(&mut self, a: &Vec<Value>, b: &Vec<Value>) -> Vec<Value> {
        self.each(|code, lane| code.arithmetic(Arithmetic::Mul, a[lane], b[lane]))
    }

    fn add(&mut self, a: &Vec<Value>, b: &Vec<Value>) -> Vec<Value> {
        self.each(|code, lane| code.arithmetic(Arithmetic::Add, a[lane], b[lane]))
    }

    fn mul_add(&mut self, a: &Vec<Value>, b: &Vec<Value>, c: &Vec<Value>) -> Vec<Value> {
        self.each(|code, lane| code.multiply_add(a[lane], b[lane], c[lane]))
    }

    fn as_exponent(&mut self, x: &Vec<Value>) -> Vec<Value> {
        let (bits, factor) = (self.bits(x), self.code.integer(I32, 1 << 23));
        let shifted = self.each(|code, lane| code.arithmetic(Arithmetic::Mul, bits[lane], factor));
        self.each(|code, lane| code.bitcast(I32, F32, shifted[lane]))
    }

    fn rows(&mut self, table: Table, x: &Vec<Value>) -> Vec<Address> {
        let (bits, mask, table) = (self.bits(x), self.code.integer(I32, ROWS as i64 - 1), self.tables.address(table));
        self.each(|code, lane| {
            let row = code.arithmetic(Arithmetic::And, bits[lane], mask);
            table.plus(code.index_of(row) * (COEFFICIENTS * F32.size()))
        })
    }

    fn coefficient(&mut self, rows: &Vec<Address>, degree: usize) -> Vec<Value> {
        self.each(|code, lane| code.read_element(F32, rows[lane].plus(degree * F32.size())))
    }
}
