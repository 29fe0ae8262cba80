//! Scalar arithmetic that takes no branch, wherever Muon allows that. A narrow float is held as its bits.

use super::work::Block;
use merlin_buffer::DType::{self, Bf16, F32, F64, I32, I64, U32};
use merlin_buffer::Scalar;
use merlin_buffer::elementary::{COEFFICIENTS, Function, ROWS, Steps, Table};
use merlin_buffer::generic::{Binary, Comparison, Expr, NodeId, Unary};
use merlin_buffer::reference::scalar::bitcast;
use merlin_codegen::host::stored_type;
use merlin_codegen::ir::{Address, Arithmetic, Base, Builder, Compute, Value};

/// An f32 holds every integer up to this.
const EXACT_IN_F32: f64 = (1 << 24) as f64;

impl Block {
    /// Whether a node calls a function that branches, which each lane must run by itself.
    pub fn parts_lanes(&self, node: NodeId) -> bool {
        let (dtype, expr) = (self.code.dtype(node), &self.code.nodes[node.0].expr);
        let is_double = dtype == F64 || expr.arguments().iter().any(|&argument| self.code.dtype(argument) == F64);
        match *expr {
            Expr::Const(_)
            | Expr::Accumulator(_)
            | Expr::Read { .. }
            | Expr::Lookup { .. }
            | Expr::Select { .. }
            | Expr::Bitcast(_) => false,
            _ if is_double => true,
            Expr::Unary(op, _) => matches!(op, Unary::Log | Unary::Sin | Unary::Cos),
            Expr::Binary(Binary::Pow, _, power) => self.bounds[power.0].and_then(|it| it.constant()) != Some(2.0),
            Expr::Binary(Binary::Div | Binary::Rem, a, b) => dtype == I64 && !(self.is_short(a) && self.is_short(b)),
            Expr::Cast(x) => match (self.code.dtype(x).is_float(), dtype.is_float()) {
                (true, false) => dtype == I64 && !self.is_short(x),
                (false, true) if dtype == F32 => self.code.dtype(x) == I64 && !self.is_short(x),
                (false, true) => !self.bounds[x.0].is_some_and(|it| it.within(-EXACT_IN_F32, EXACT_IN_F32)),
                _ => false,
            },
            _ => false,
        }
    }

    /// Whether an i32 holds every value, and its negation.
    fn is_short(&self, node: NodeId) -> bool {
        self.bounds[node.0].is_some_and(|it| it.within((-i32::MAX).into(), i32::MAX.into()))
    }

    /// A node that only computes. `table` is that of a function which has one.
    pub fn compute(&self, code: &mut Builder, node: NodeId, arguments: &[Value], table: Option<&Address>) -> Value {
        let (dtype, expr, is_slow) = (self.code.dtype(node), &self.code.nodes[node.0].expr, self.parts_lanes(node));
        let types = Vec::from_iter(expr.arguments().into_iter().map(|argument| self.code.dtype(argument)));
        match *expr {
            Expr::Const(value) => return constant(code, dtype, value),
            Expr::Select { .. } => return code.select(arguments[0], arguments[1], arguments[2]),
            Expr::Bitcast(_) => return code.define(stored_type(dtype), Compute::Bitcast(arguments[0])),
            Expr::Binary(op, ..) if dtype == Bf16 => {
                let native = [
                    (Binary::Add, "bf16_add"),
                    (Binary::Sub, "bf16_sub"),
                    (Binary::Mul, "bf16_mul"),
                    (Binary::Div, "bf16_div"),
                ];
                if let Some((_, name)) = native.into_iter().find(|it| it.0 == op) {
                    return code.define(arguments[0].dtype, Compute::Runtime(name, arguments.into()));
                }
            }
            _ => {}
        }
        let x = Vec::from_iter(types.iter().zip(arguments).map(|(&dtype, &bits)| code.unpacked(dtype, bits)));
        let call = |code: &mut Builder, name, operands: &[Value]| {
            code.define(operands[0].dtype, Compute::Runtime(name, operands.into()))
        };
        let value = match *expr {
            Expr::Compare(op, ..) => code.compare(op, x[0], x[1]),
            Expr::Binary(op @ (Binary::Min | Binary::Max), ..) if dtype.is_float() => {
                let wins = code.compare(if op == Binary::Min { Comparison::Lt } else { Comparison::Gt }, x[0], x[1]);
                let is_nan = code.compare(Comparison::Ne, x[0], x[0]);
                let takes_first = code.arithmetic(Arithmetic::Or, wins, is_nan);
                return code.select(takes_first, arguments[0], arguments[1]);
            }
            Expr::Unary(op, _) if is_slow => code.unary(op, dtype, x[0]),
            Expr::Binary(op, ..) if is_slow => code.binary(op, dtype, x[0], x[1]),
            Expr::Cast(_) if is_slow => code.cast(dtype, x[0]),
            Expr::Unary(op, _) => match (op, Function::of(op, dtype)) {
                (_, Some(function)) => function.apply(&mut OneLane { code, table }, &x[0]),
                (Unary::Sqrt, _) => call(code, "lane_sqrt", &x),
                (Unary::Floor, _) => call(code, "lane_floor", &x),
                (Unary::Ceil, _) => call(code, "lane_ceil", &x),
                (Unary::RoundEven, _) => call(code, "lane_roundeven", &x),
                _ => code.unary(op, x[0].dtype, x[0]),
            },
            Expr::Binary(Binary::Pow, ..) => code.arithmetic(Arithmetic::Mul, x[0], x[0]),
            Expr::Binary(op @ (Binary::Div | Binary::Rem), ..) if !dtype.is_float() => {
                let (word, names) = if dtype == U32 {
                    (U32, ["lane_div_unsigned", "lane_rem_unsigned"])
                } else {
                    (I32, ["lane_div", "lane_rem"])
                };
                let operands = [code.cast(word, x[0]), code.cast(word, x[1])];
                let result = call(code, names[usize::from(op == Binary::Rem)], &operands);
                code.cast(dtype, result)
            }
            Expr::Binary(op, ..) => code.binary(op, x[0].dtype, x[0], x[1]),
            Expr::Cast(_) if dtype.is_float() => {
                let word = if x[0].dtype == I64 { code.cast(I32, x[0]) } else { x[0] };
                code.cast(F32, word)
            }
            Expr::Cast(_) if types[0].is_float() => {
                let (word, name) = if dtype == U32 { (U32, "lane_truncate_unsigned") } else { (I32, "lane_truncate") };
                let whole = code.define(word, Compute::Runtime(name, x));
                code.saturate(dtype, whole)
            }
            Expr::Cast(_) => code.cast(dtype, x[0]),
            _ => unreachable!("the caller supplies positions, accumulators and elements"),
        };
        code.packed(dtype, value)
    }
}

/// The bits of a value, as an unsigned number.
pub fn bits(value: Scalar, dtype: DType) -> u64 {
    let bits = [DType::U8, DType::U16, U32, I64][dtype.size().ilog2() as usize];
    bitcast(value.cast(dtype), dtype, bits).as_i64() as u64
}

fn constant(code: &mut Builder, dtype: DType, value: Scalar) -> Value {
    match stored_type(dtype) {
        stored if stored == dtype => code.constant(dtype, value),
        stored => code.integer(stored, bits(value, dtype) as i64),
    }
}

/// Shared memory is reached an integer word at a time at most.
pub fn load(code: &mut Builder, dtype: DType, address: Address) -> Value {
    let bits = match stored_type(dtype) {
        stored if stored.size() == 8 && address.base == Base::Shared => {
            let [low, high] = [0, 4].map(|at| code.define(U32, Compute::Load(address.plus(at))));
            let ([low, high], shift) = ([low, high].map(|word| code.cast(I64, word)), code.integer(I64, 32));
            let high = code.binary(Binary::Shl, I64, high, shift);
            code.arithmetic(Arithmetic::Or, low, high)
        }
        F32 => code.define(I32, Compute::Load(address)),
        stored => return code.define(stored, Compute::Load(address)),
    };
    code.define(dtype, Compute::Bitcast(bits))
}

/// To shared memory.
pub fn store(code: &mut Builder, address: Address, value: Value) {
    if value.dtype.size() < 8 {
        return code.store(address, value);
    }
    let (low, shift) = (code.define(I64, Compute::Bitcast(value)), code.integer(I64, 32));
    for (at, word) in [(0, low), (4, code.binary(Binary::Shr, I64, low, shift))] {
        let word = code.cast(U32, word);
        code.store(address.plus(at), word);
    }
}

struct OneLane<'c> {
    code: &'c mut Builder,
    table: Option<&'c Address>,
}

impl Steps for OneLane<'_> {
    type Floats = Value;
    type Rows = Address;

    fn constant(&mut self, value: f32) -> Value {
        self.code.constant(F32, Scalar::Float(value.into()))
    }

    fn clamp(&mut self, x: &Value, low: f32, high: f32) -> Value {
        let operands = vec![*x, self.constant(low), self.constant(high)];
        self.code.define(F32, Compute::Runtime("lane_clamp", operands))
    }

    fn mul(&mut self, a: &Value, b: &Value) -> Value {
        self.code.arithmetic(Arithmetic::Mul, *a, *b)
    }

    fn add(&mut self, a: &Value, b: &Value) -> Value {
        self.code.arithmetic(Arithmetic::Add, *a, *b)
    }

    fn mul_add(&mut self, a: &Value, b: &Value, c: &Value) -> Value {
        self.code.multiply_add(*a, *b, *c)
    }

    fn as_exponent(&mut self, x: &Value) -> Value {
        let (bits, factor) = (self.code.bitcast(F32, I32, *x), self.code.integer(I32, 1 << 23));
        let shifted = self.code.arithmetic(Arithmetic::Mul, bits, factor);
        self.code.bitcast(I32, F32, shifted)
    }

    fn rows(&mut self, _: Table, x: &Value) -> Address {
        let bits = self.code.bitcast(F32, U32, *x);
        self.table
            .expect("the work lists the table")
            .plus(self.code.index_of(bits) % ROWS * (COEFFICIENTS * F32.size()))
    }

    fn coefficient(&mut self, row: &Address, degree: usize) -> Value {
        load(self.code, F32, row.plus(degree * F32.size()))
    }
}
