//! A command buffer that may hold upstream's opcodes, and that nobody has checked yet.

use crate::op::{DEFAULT_REQUANT_SHIFT, Im2colRecipe, UpstreamOp};
use merlin_buffer::{Command, CommandBuffer};
use serde_json::{Map, Value};

pub(crate) const RECIPES: &str = "im2col_recipes";
pub(crate) const SHIFT: &str = "requant_shift";

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Document {
    /// All but the commands. What one of upstream's opcodes writes need not be declared.
    pub buffer: CommandBuffer,
    pub steps: Vec<Step>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Step {
    Upstream(Instruction),
    Ours(Command),
}

/// A command with one of upstream's opcodes.
#[derive(Clone, Debug, PartialEq)]
pub struct Instruction {
    pub op: UpstreamOp,
    /// The tensor, handle or accumulator that it defines. For `EVICT`, the handle that it ends.
    pub dst: String,
    pub layer: Option<String>,
    /// The attributes that the op does not read. Only those that are known to change no value are allowed.
    pub extra: Map<String, Value>,
}

impl Instruction {
    pub fn new(op: UpstreamOp, dst: impl Into<String>) -> Self {
        Self { op, dst: dst.into(), layer: None, extra: Map::new() }
    }
}

impl From<CommandBuffer> for Document {
    fn from(mut buffer: CommandBuffer) -> Self {
        Self { steps: buffer.commands.drain(..).map(Step::Ours).collect(), buffer }
    }
}

impl Document {
    pub fn instructions(&self) -> impl Iterator<Item = &Instruction> {
        self.steps.iter().filter_map(|step| if let Step::Upstream(it) = step { Some(it) } else { None })
    }

    /// The patch matrices that exist before the first command.
    pub fn recipes(&self) -> Result<Vec<Im2colRecipe>, String> {
        let recipes: Vec<Value> = self.param(RECIPES)?.unwrap_or_default();
        let recipes = recipes.into_iter().map(crate::json::read_recipe).collect::<Result<_, _>>();
        recipes.map_err(|cause| format!("`{RECIPES}`: {cause}"))
    }

    /// The shift of the `requant` stages that name none.
    pub fn shift(&self) -> Result<i64, String> {
        Ok(self.param(SHIFT)?.unwrap_or(DEFAULT_REQUANT_SHIFT))
    }

    fn param<T: serde::de::DeserializeOwned>(&self, key: &str) -> Result<Option<T>, String> {
        let value = self.buffer.params.extra.get(key).cloned().unwrap_or_default();
        serde_json::from_value(value).map_err(|error| format!("`{key}`: {error}"))
    }
}

impl Step {
    /// What messages call it.
    pub fn name(&self) -> &str {
        match self {
            Self::Upstream(it) => it.layer.as_deref().unwrap_or(&it.dst),
            Self::Ours(command) => command.name(),
        }
    }

    pub fn operands(&self) -> Vec<&str> {
        match self {
            Self::Upstream(it) => it.op.operands(),
            Self::Ours(command) => command.op.operands(),
        }
    }

    /// The names that it defines. `EVICT`, and a view in place, only change what a name stands for.
    pub fn defines(&self) -> Vec<&str> {
        match self {
            Self::Upstream(Instruction { op: UpstreamOp::Evict, .. }) => Vec::new(),
            Self::Upstream(Instruction { op: UpstreamOp::RowMajorView { src, .. }, dst, .. }) if src == dst => {
                Vec::new()
            }
            Self::Upstream(it) => vec![&it.dst],
            Self::Ours(command) => command.results().collect(),
        }
    }
}
