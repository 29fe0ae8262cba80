//! What the vector unit does to each tile of a command's result.

use merlin_atlas_hardware::op::{Binary, Fold, Function};
use merlin_atlas_hardware::{REGISTER_BANKS, TENSOR_REGISTERS};
use merlin_buffer::{Command, Composite, Verified};
use serde::{Deserialize, Serialize};
use std::collections::VecDeque;

/// Each takes one of the scalar registers.
pub const MOST_READS: usize = 8;
const COMPOSITE: &str = "atlas";

/// What the pass says of a command.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Work {
    Recipe(Recipe),
    /// Why it stays on the CPU.
    Declined(String),
}

/// Straight-line code whose last step is the result. A step refers to earlier ones by their positions.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Recipe {
    pub reads: Vec<Read>,
    pub steps: Vec<Step>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Step {
    /// An f32 loses its low 16 bits.
    Read(usize),
    /// The bits of a bf16.
    Constant(u16),
    Unary(Function, usize),
    Binary(Binary, usize, usize),
    /// From fp8 to bf16.
    Widen(usize),
    /// To fp8, times this power of two.
    Narrow(usize, i8),
    /// Only as the last step. The others then run in one more loop, of 32 lanes, over which this one reduces.
    Fold(Fold, usize),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Read {
    pub tensor: String,
    pub is_fp8: bool,
    pub access: Access,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Access {
    /// Of a flat tensor, with a stride for each loop.
    Strided {
        offset: usize,
        strides: Vec<usize>,
        /// For how many steps of the last loop there is an element, and the bits that fill the rest of its last tile.
        ragged: Option<(usize, u16)>,
    },
    /// Of an NHWC image: for each pixel of the result, the one at `start` plus `stride` times its position.
    Window { start: [i64; 2], stride: [usize; 2], padding: u16 },
}

impl Work {
    pub fn of(program: &Verified, command: &Command) -> Option<Self> {
        let (composite, _) = program.composite(command).filter(|it| it.0.name == COMPOSITE)?;
        Self::deserialize(&composite.attributes).ok()
    }

    pub(crate) fn composite(&self, operands: Vec<String>, result: &str) -> Composite {
        let attributes = serde_json::json!(self).as_object().cloned().unwrap_or_default();
        Composite { name: COMPOSITE.into(), operands, results: vec![result.into()], attributes }
    }
}

impl Step {
    pub fn operands(self) -> Vec<usize> {
        match self {
            Self::Read(_) | Self::Constant(_) => Vec::new(),
            Self::Unary(_, x) | Self::Widen(x) | Self::Narrow(x, _) | Self::Fold(_, x) => vec![x],
            Self::Binary(_, a, b) => vec![a, b],
        }
    }

    pub fn renumbered(self, places: &[usize]) -> Self {
        match self {
            Self::Read(_) | Self::Constant(_) => self,
            Self::Unary(function, x) => Self::Unary(function, places[x]),
            Self::Binary(op, a, b) => Self::Binary(op, places[a], places[b]),
            Self::Widen(x) => Self::Widen(places[x]),
            Self::Narrow(x, exponent) => Self::Narrow(places[x], exponent),
            Self::Fold(fold, x) => Self::Fold(fold, places[x]),
        }
    }
}

impl Read {
    pub fn ragged(&self) -> Option<(usize, u16)> {
        if let Access::Strided { ragged, .. } = self.access { ragged } else { None }
    }
}

impl Recipe {
    pub fn is_ragged(&self) -> bool {
        self.reads.iter().any(|read| read.ragged().is_some())
    }

    pub fn folds(&self) -> bool {
        matches!(self.steps.last(), Some(Step::Fold(..)))
    }
}

/// A pair of tensor registers for each step, if there are enough. A constant keeps its own throughout, for loops.
/// Any other step takes the pair that has been free longest, which leaves the most room to reorder them.
pub fn registers_for(steps: &[Step]) -> Option<Vec<u8>> {
    let operands = Vec::from_iter(steps.iter().map(|step| step.operands()));
    let is_constant = |at: usize| matches!(steps[at], Step::Constant(_));
    let last_use = |at: usize| operands.iter().rposition(|it| it.contains(&at)).unwrap_or(at);
    let mut free = VecDeque::from_iter((0..TENSOR_REGISTERS as u8).step_by(2));
    let mut registers = vec![None; steps.len()];
    let (constants, others): (Vec<_>, Vec<_>) = (0..steps.len()).partition(|&at| is_constant(at));
    for at in constants.into_iter().chain(others) {
        // The two operands of an instruction cannot be in one bank.
        let partners = operands.iter().filter(|it| it.contains(&at)).flatten().filter_map(|&other| registers[other]);
        let is_apart = |&own: &u8| partners.clone().all(|its: u8| usize::from(its.abs_diff(own)) != REGISTER_BANKS);
        registers[at] = free.remove(free.iter().position(is_apart)?);
        let dying = (0..=at).filter(|&it| (it == at || operands[at].contains(&it)) && last_use(it) == at);
        free.extend(dying.filter(|&it| !is_constant(it)).filter_map(|it| registers[it]));
    }
    registers.into_iter().collect()
}
