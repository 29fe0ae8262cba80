//! The buffer itself: declarations and a straight line of commands.

use crate::checks::Check;
use crate::{Composite, DType, Op, Tensor, TensorType};
use indexmap::IndexMap;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

/// A program that nobody has checked yet; see [`CommandBuffer::verify`].
///
/// Each name is written by one command at most, and before it is read.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct CommandBuffer {
    pub target: String,
    /// In declaration order, which is the order of the kernel's inputs.
    pub tensors: IndexMap<String, Declaration>,
    pub commands: Vec<Command>,
    /// The results, in order. Without it, the tensors whose role is `Output`.
    pub outputs: Option<Vec<String>>,
    /// What must hold of the inputs. The host evaluates them, and lowering drops them.
    pub checks: Vec<Check>,
    /// Names for what some of the commands compute together.
    pub composites: Vec<Composite>,
    pub params: Params,
    /// Keys that only describe the program, kept as they were read.
    pub extra: Map<String, Value>,
}

/// A named tensor.
#[derive(Clone, Debug, PartialEq)]
pub struct Declaration {
    pub ty: TensorType,
    pub role: Option<Role>,
    /// The value of a constant, or what any other leaf holds when the caller supplies nothing.
    pub data: Option<Tensor>,
    pub extra: Map<String, Value>,
}

impl Declaration {
    pub fn new(ty: TensorType, role: Role) -> Self {
        Self { ty, role: Some(role), data: None, extra: Map::new() }
    }

    pub fn constant(value: Tensor) -> Self {
        Self { data: Some(value.clone()), ..Self::new(value.ty().clone(), Role::Constant) }
    }

    /// The value, if a compiler may rely on it.
    pub fn constant_value(&self) -> Option<&Tensor> {
        self.data.as_ref().filter(|_| self.role == Some(Role::Constant))
    }
}

/// What a tensor is for. All leaves but constants, weights included, are inputs of the kernel.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Role {
    Input,
    Weight,
    Bias,
    Output,
    Scale,
    Intermediate,
    /// Ours: fixed at compile time, so it may be packed or folded.
    Constant,
}

/// One step of the program.
#[derive(Clone, Debug, PartialEq)]
pub struct Command {
    pub op: Op,
    /// The tensor that the command defines.
    pub dst: String,
    /// The other tensors that a nest defines, from its second yield on. They have the shape of `dst`.
    pub further: Vec<String>,
    /// The node of the user's program that this came from, when that is not simply `dst`.
    pub layer: Option<String>,
    /// That node's own operator, such as `Softmax`.
    pub operator: Option<String>,
    pub accumulation: Accumulation,
    /// The attributes that the op does not read. The verifier allows only those that change no value.
    pub extra: Map<String, Value>,
}

/// How a contraction or convolution of floats adds up its products, which it takes in order.
///
/// By default each product and each sum rounds to [`DType::of_sums`].
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Accumulation {
    /// Each product joins its sum with one rounding rather than two.
    pub fused: bool,
    /// A narrower float for those roundings, each made from the f64 result. Only with no epilogue.
    pub narrow: Option<DType>,
    /// Subnormal operands count as zero, and E4M3's NaN as 480. Only for narrow sums of 8-bit floats.
    pub flushes: bool,
    /// Several products join the sum at once. Only for narrow sums of 8-bit floats.
    pub tree: Option<Tree>,
}

/// Each run of `terms` products and the sum so far are cut towards zero, at `bits` below the highest bit among them.
/// They are then added exactly, and rounded once.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Tree {
    pub terms: u8,
    pub bits: u8,
}

impl Command {
    pub fn new(op: Op, dst: impl Into<String>) -> Self {
        let (further, accumulation) = Default::default();
        Self { op, dst: dst.into(), further, layer: None, operator: None, accumulation, extra: Map::new() }
    }

    /// Another command of this one's layer.
    pub fn beside(&self, op: Op, dst: impl Into<String>) -> Self {
        Self { layer: Some(self.name().into()), operator: self.operator.clone(), ..Self::new(op, dst) }
    }

    /// What reports and messages call this command.
    pub fn name(&self) -> &str {
        self.layer.as_deref().unwrap_or(&self.dst)
    }

    /// Every tensor that the command defines.
    pub fn results(&self) -> impl Iterator<Item = &str> {
        [&self.dst].into_iter().chain(&self.further).map(String::as_str)
    }
}

/// Settings of the whole program.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Params {
    /// The bounds of inputs that are generated from their names.
    pub stimulus_range: Option<[i64; 2]>,
    /// An output with more values than this prints a digest instead.
    pub console_value_cap: Option<usize>,
    /// The model's inputs that have no elements, and so are none of the program's: each one's place among all, and name.
    pub empty_inputs: Vec<(usize, String)>,
    pub extra: Map<String, Value>,
}
