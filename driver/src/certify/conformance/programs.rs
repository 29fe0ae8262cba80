//! The programs of the conformance suite. Every operand that is not said to be constant is an input.

use crate::certify::stimulus;
use merlin_buffer::generic::{Affine, Binary, Body, Expr, Generic};
use merlin_buffer::op::{Contract, Convolve, Stage, Window, ZeroPoints};
use merlin_buffer::{Command, CommandBuffer, DType, Declaration, Op, Role, Scalar, TensorType};
use merlin_upstream::Document;
use serde_json::json;

/// A multiple of the side of any usual array or vector.
pub const ALIGNED: usize = 32;

/// Brings sums of a few dozen full-range bytes back to about a byte, with some saturating.
const SCALE: f32 = 1.0 / 512.0;

#[derive(Default)]
struct Program(CommandBuffer);

impl Program {
    fn input(mut self, name: &str, shape: &[usize], dtype: DType) -> Self {
        let role = match name {
            "W" => Role::Weight,
            "bias" => Role::Bias,
            _ => Role::Input,
        };
        self.0.tensors.insert(name.into(), Declaration::new(TensorType::new(shape, dtype), role));
        self
    }

    fn step(mut self, name: &str, shape: &[usize], dtype: DType, op: Op) -> Self {
        self.0.tensors.insert(name.into(), Declaration::new(TensorType::new(shape, dtype), Role::Intermediate));
        self.0.commands.push(Command::new(op, name));
        self
    }

    fn result(self, shape: &[usize], dtype: DType, op: Op) -> Document {
        let mut buffer = self.step("Y", shape, dtype, op).0;
        buffer.tensors["Y"].role = Some(Role::Output);
        CommandBuffer { outputs: Some(vec!["Y".into()]), ..buffer }.into()
    }
}

fn product(lhs: &str, rhs: &str, epilogue: Vec<Stage>) -> Op {
    Op::Contract(Contract { lhs: lhs.into(), rhs: rhs.into(), zero_points: ZeroPoints::default(), epilogue })
}

fn operands(dtype: DType, [m, k, n]: [usize; 3]) -> Program {
    Program::default().input("A", &[m, k], dtype).input("W", &[k, n], dtype)
}

pub fn matmul(dtype: DType, [m, k, n]: [usize; 3]) -> Document {
    operands(dtype, [m, k, n]).result(&[m, n], dtype.of_sums(), product("A", "W", Vec::new()))
}

pub fn constant_weights(dtype: DType) -> Document {
    let mut buffer = matmul(dtype, [ALIGNED, 2 * ALIGNED, ALIGNED]);
    let weights = &mut buffer.buffer.tensors["W"];
    *weights = Declaration::constant(stimulus::spread(&weights.ty, &mut fastrand::Rng::with_seed(1)));
    buffer
}

pub fn batched(dtype: DType) -> Document {
    let shape = [3, ALIGNED, ALIGNED];
    let program = Program::default().input("A", &shape, dtype).input("W", &shape, dtype);
    program.result(&shape, dtype.of_sums(), product("A", "W", Vec::new()))
}

pub fn bias_relu(dtype: DType) -> Document {
    let sums = dtype.of_sums();
    let epilogue = vec![Stage::Bias("bias".into()), Stage::Clamp { min: Some(Scalar::Int(0).cast(sums)), max: None }];
    let program = operands(dtype, [ALIGNED; 3]).input("bias", &[ALIGNED], sums);
    program.result(&[ALIGNED; 2], sums, product("A", "W", epilogue))
}

/// With one factor, or one for each of the [`ALIGNED`] channels.
pub fn scaled(dtype: DType, factors: usize) -> Document {
    let scale = Stage::Scale((0..factors).map(|channel| SCALE * (1.0 + channel as f32 / 10.0)).collect());
    operands(dtype, [ALIGNED; 3]).result(&[ALIGNED; 2], dtype, product("A", "W", vec![scale]))
}

/// The second product reads what the first one stores, which shows a missing fence.
pub fn chained(dtype: DType) -> Document {
    let first = product("A", "W", vec![Stage::Scale(vec![SCALE])]);
    let program = operands(dtype, [ALIGNED; 3]).step("hidden", &[ALIGNED; 2], dtype, first);
    program.result(&[ALIGNED; 2], dtype.of_sums(), product("hidden", "W", Vec::new()))
}

pub fn convolution(dtype: DType, window: Window) -> Document {
    let (image, channels, filters) = ([9, 11], 5, 19);
    let [rows, columns] = window.positions(image).expect("the window fits the image");
    let program = Program::default().input("A", &[2, image[0], image[1], channels], dtype);
    let program = program.input("W", &[window.size[0], window.size[1], channels, filters], dtype);
    let (input, weights, zero_points) = ("A".into(), "W".into(), ZeroPoints::default());
    let op = Convolve { input, weights, window, groups: 1, zero_points, epilogue: Vec::new() };
    program.result(&[2, rows, columns, filters], dtype.of_sums(), Op::Convolve(op))
}

pub fn copy(dtype: DType, shape: [usize; 2]) -> Document {
    let mut body = Body::default();
    let value = body.read(dtype, "A", Affine::identity(2));
    let op = Op::Generic(Generic::map(body.yielding(value)));
    Program::default().input("A", &shape, dtype).result(&shape, dtype, op)
}

pub fn elementwise(dtype: DType, op: Binary) -> Document {
    let (shape, mut body) = ([ALIGNED; 2], Body::default());
    let [a, b] = ["A", "B"].map(|name| body.read(dtype, name, Affine::identity(2)));
    let value = body.binary(op, a, b);
    let program = Program::default().input("A", &shape, dtype).input("B", &shape, dtype);
    program.result(&shape, dtype, Op::Generic(Generic::map(body.yielding(value))))
}

pub fn bias_add(dtype: DType) -> Document {
    let (shape, mut body) = ([ALIGNED; 2], Body::default());
    let (value, bias) =
        (body.read(dtype, "A", Affine::identity(2)), body.read(dtype, "bias", vec![Affine::of_loop(1)]));
    let sum = body.binary(Binary::Add, value, bias);
    let program = Program::default().input("A", &shape, dtype).input("bias", &[ALIGNED], dtype);
    program.result(&shape, dtype, Op::Generic(Generic::map(body.yielding(sum))))
}

pub fn row_sums(dtype: DType) -> Document {
    let (sums, mut init, mut body) = (dtype.of_sums(), Body::default(), Body::default());
    let zero = init.constant(sums, Scalar::Int(0).cast(sums));
    let element = body.read(dtype, "A", Affine::identity(2));
    let (total, term) = (body.push(sums, Expr::Accumulator(0)), body.cast(sums, element));
    let total = body.binary(Binary::Add, total, term);
    let op = Generic { reduce: vec![ALIGNED], init: init.yielding(zero), body: body.yielding(total) };
    Program::default().input("A", &[ALIGNED; 2], dtype).result(&[ALIGNED], sums, Op::Generic(op))
}

/// One of upstream's opcodes, on operands that are each given by their role and their number of rows.
pub fn upstream(opcode: &str, dtype: DType, operands: &[(&str, usize)]) -> Document {
    let sums = dtype.of_sums();
    let mut tensors = json!({"Y": {"shape": [ALIGNED, ALIGNED], "dtype": sums, "role": "output"}});
    let mut roles = json!({"dst": "Y"});
    for &(role, rows) in operands {
        tensors[role] = json!({"shape": [rows, ALIGNED], "dtype": dtype, "role": "input"});
        roles[role] = role.into();
    }
    let command = json!({"opcode": opcode, "operands": roles, "attributes": {"output_dtype": sums}});
    let buffer = json!({"abi_version": "0.1", "target": "", "tensors": tensors, "commands": [command]});
    Document::from_json(&buffer.to_string()).expect("the buffer is well formed")
}

pub fn block_scaled_product(element: &str, batch: usize, [m, k, n]: [usize; 3]) -> Document {
    let operands = json!({"a": "A", "w": "W", "dst": "Y"});
    let product = json!({"opcode": "BATCHED_MATMUL", "operands": operands, "attributes": {"block_scale": "e8m0"}});
    of_inputs(element, &[("A", &[batch, m, k]), ("W", &[batch, k, n])], json!([product]))
}

pub fn block_scaled_attention(element: &str) -> Document {
    let scaled = json!({"block_scale": "e8m0", "output_dtype": "bf16"});
    let commands = json!([
        {"opcode": "ATTENTION_QK", "operands": {"q": "Q", "k": "K", "dst": "S"}, "attributes": scaled},
        {"opcode": "SOFTMAX", "operands": {"src": "S", "dst": "P"}, "attributes": {"scale": 0.125}},
        {"opcode": "ATTENTION_PV", "operands": {"p": "P", "v": "V", "dst": "Y"}, "attributes": scaled},
    ]);
    let keys = [2 * ALIGNED, ALIGNED];
    of_inputs(element, &[("Q", &[ALIGNED; 2]), ("K", &keys), ("V", &keys)], commands)
}

fn of_inputs(dtype: &str, inputs: &[(&str, &[usize])], commands: serde_json::Value) -> Document {
    let tensors =
        inputs.iter().map(|(name, shape)| (name.to_string(), json!({"shape": shape, "dtype": dtype, "role": "input"})));
    let tensors = serde_json::Map::from_iter(tensors);
    let text = json!({"abi_version": "0.1", "target": "", "tensors": tensors, "commands": commands}).to_string();
    Document::from_json(&text).expect("the suite's own programs are well formed")
}
