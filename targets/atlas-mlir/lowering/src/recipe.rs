//! What the vector unit does to each tile of a command's result.

use merlin_atlas_hardware::op::{Binary, Fold, Function};
use merlin_atlas_hardware::{REGISTER_BANKS, TENSOR_REGISTERS};
use merlin_buffer::{Command, Composite, Verified};
use serde::{Deserialize, Serialize};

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
        /// How many of a fold's lanes have an element, and the bits that the others hold.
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

    pub(crate) fn renumbered(self, places: &[usize]) -> Self {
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

impl Recipe {
    pub fn folds(&self) -> bool {
        matches!(self.steps.last(), Some(Step::Fold(..)))
    }

    /// A pair of tensor registers for each step, if there are enough. Reads, constants, the result and the steps that are
    /// `kept` share theirs with no other, so a loop can fill and empty them at any time.
    pub fn registers(&self, kept: &[bool]) -> Option<Vec<u8>> {
        let steps = &self.steps;
        let last_use = |at: usize| steps.iter().rposition(|step| step.operands().contains(&at));
        let is_apart =
            |at: usize| kept.get(at) == Some(&true) || steps[at].operands().is_empty() || last_use(at).is_none();
        let mut registers = vec![None; steps.len()];
        let (apart, passing): (Vec<_>, Vec<_>) = (0..steps.len()).partition(|&at| is_apart(at));
        for at in apart.into_iter().chain(passing) {
            let is_free = |&register: &u8| {
                registers.iter().enumerate().filter_map(|(other, its)| Some((other, (*its)?))).all(
                    |(other, its): (_, u8)| {
                        // The two operands of an instruction cannot be in one bank.
                        let meets =
                            || steps.iter().any(|step| [at, other].iter().all(|it| step.operands().contains(it)));
                        let is_live = is_apart(other) || last_use(other) > Some(at);
                        if its == register {
                            !is_live
                        } else {
                            usize::from(its.abs_diff(register)) != REGISTER_BANKS || !meets()
                        }
                    },
                )
            };
            registers[at] = Some((0..TENSOR_REGISTERS as u8).step_by(2).find(is_free)?);
        }
        registers.into_iter().collect()
    }
}
