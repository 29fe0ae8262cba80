//! The [steps](Steps) of `exp`, `tanh` and `erf` on vectors.

use super::strip::Strip;
use crate::isa::{Operand, Vector, VectorCode};
use merlin_buffer::DType::{F32, U32};
use merlin_buffer::elementary::{COEFFICIENTS, ROWS, Steps, Table};
use merlin_buffer::generic::Comparison;

/// A constant stays a scalar where an instruction takes one.
#[derive(Clone, Copy)]
pub enum Floats {
    Constant(f32),
    Vector(Vector),
}

impl From<&Floats> for Operand {
    fn from(floats: &Floats) -> Self {
        match *floats {
            Floats::Constant(value) => value.into(),
            Floats::Vector(x) => x.into(),
        }
    }
}

impl Strip<'_> {
    pub fn lanes_of(&mut self, floats: &Floats) -> Vector {
        match *floats {
            Floats::Constant(value) => self.splat(F32, value),
            Floats::Vector(x) => x,
        }
    }
}

impl Steps for Strip<'_> {
    type Floats = Floats;
    /// Their offsets in bytes.
    type Rows = (Table, Vector);

    fn constant(&mut self, value: f32) -> Floats {
        Floats::Constant(value)
    }

    fn clamp(&mut self, x: &Floats, low: f32, high: f32) -> Floats {
        let limits = [(Comparison::Lt, low), (Comparison::Gt, high)].into_iter();
        Floats::Vector(limits.fold(self.lanes_of(x), |x, (passes, limit)| {
            let is_beyond = self.v().compare(passes, x, limit);
            self.v().select(is_beyond, limit, x)
        }))
    }

    fn mul(&mut self, a: &Floats, b: &Floats) -> Floats {
        let a = self.lanes_of(a);
        Floats::Vector(self.v().mul(a, b))
    }

    fn add(&mut self, a: &Floats, b: &Floats) -> Floats {
        let a = self.lanes_of(a);
        Floats::Vector(self.v().add(a, b))
    }

    fn mul_add(&mut self, a: &Floats, b: &Floats, c: &Floats) -> Floats {
        let (a, c) = (self.lanes_of(a), self.lanes_of(c));
        Floats::Vector(self.v().mul_add(c, b, a))
    }

    fn as_exponent(&mut self, x: &Floats) -> Floats {
        let x = self.lanes_of(x);
        let bits = self.code.reinterpret(x, U32);
        let shifted = self.v().shl(bits, 23);
        Floats::Vector(self.code.reinterpret(shifted, F32))
    }

    fn rows(&mut self, table: Table, x: &Floats) -> Self::Rows {
        let x = self.lanes_of(x);
        let bits = self.code.reinterpret(x, U32);
        let row = self.v().and(bits, ROWS as i64 - 1);
        (table, self.v().shl(row, i64::from((COEFFICIENTS * F32.size()).ilog2())))
    }

    fn coefficient(&mut self, &(table, offsets): &Self::Rows, degree: usize) -> Floats {
        let address = self.memory.tables.address(table).plus(degree * F32.size());
        Floats::Vector(self.v().load_indexed(F32, address, offsets))
    }
}
