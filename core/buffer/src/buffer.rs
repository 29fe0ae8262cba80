//! The buffer itself: declarations and a straight line of commands.

use crate::checks::Check;
use crate::upstream::Im2colRecipe;
use crate::{Op, Tensor, TensorType};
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
    /// The results, in order. Without it, upstream's rule on results applies.
    pub outputs: Option<Vec<String>>,
    /// What must hold of the inputs. The host evaluates them, and lowering drops them.
    pub checks: Vec<Check>,
    pub params: Params,
    /// Keys that only describe the program, kept as they were read.
    pub extra: Map<String, Value>,
}

/// A named tensor. Every `dst` of one of our own ops is declared; upstream's may go without.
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
    /// The tensor, handle or accumulator that the command defines. For `EVICT`, the handle it ends.
    pub dst: String,
    /// The node of the user's program that this came from, when that is not simply `dst`.
    pub layer: Option<String>,
    /// In a float contraction or convolution, each product joins its sum with one rounding rather than two.
    pub fused: bool,
    /// The attributes that the op does not read. The verifier allows only those that change no value.
    pub extra: Map<String, Value>,
}

impl Command {
    pub fn new(op: Op, dst: impl Into<String>) -> Self {
        Self { op, dst: dst.into(), layer: None, fused: false, extra: Map::new() }
    }

    /// What reports and messages call this command.
    pub fn name(&self) -> &str {
        self.layer.as_deref().unwrap_or(&self.dst)
    }
}

/// Settings of the whole program.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Params {
    /// The bounds of inputs that are generated from their names.
    pub stimulus_range: Option<[i64; 2]>,
    /// An output with more values than this prints a digest instead.
    pub console_value_cap: Option<usize>,
    /// The shift of upstream's `requant` stages that name none.
    pub requant_shift: Option<i64>,
    /// Patch matrices that exist before the first command. Lowering turns them into commands.
    pub im2col_recipes: Vec<Im2colRecipe>,
    pub extra: Map<String, Value>,
}
