//! A schedule as flat steps over numbered cells, each with the instructions that it stands for.

use merlin_codegen::ir::IndexOp;

const MULTIPLIER_WAIT: u64 = 3;

pub type Cell = usize;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Formula {
    Copy(Cell),
    Op(IndexOp, Cell, Cell),
    Select(Cell, Cell, Cell),
}

impl Formula {
    pub fn operands(self) -> [Cell; 3] {
        match self {
            Self::Copy(a) => [a; 3],
            Self::Op(_, a, b) => [a, b, b],
            Self::Select(a, b, c) => [a, b, c],
        }
    }

    pub fn evaluate(self, cells: &[i64]) -> i64 {
        match self {
            Self::Copy(cell) => cells[cell],
            Self::Select(condition, then, otherwise) => cells[if cells[condition] != 0 { then } else { otherwise }],
            Self::Op(op, a, b) => {
                let (a, b) = (cells[a], cells[b]);
                match op {
                    IndexOp::Add => a.wrapping_add(b),
                    IndexOp::Sub => a.wrapping_sub(b),
                    IndexOp::Mul => a.wrapping_mul(b),
                    IndexOp::Div => a.checked_div(b).unwrap_or(0),
                    IndexOp::Rem => a.checked_rem(b).unwrap_or(0),
                    IndexOp::Min => a.min(b),
                    IndexOp::Max => a.max(b),
                    IndexOp::Less => (a < b).into(),
                    IndexOp::Equal => (a == b).into(),
                    IndexOp::And => a & b,
                }
            }
        }
    }
}

#[derive(Clone, Copy)]
pub enum Action {
    Set(Cell, Formula),
    /// Reads memory at the address in a cell. The value plays no part in time.
    Load(Cell),
    /// Goes on at another step if the cell is zero.
    Unless(Cell, usize),
    Command(u8, [Cell; 2]),
    Fence,
}

#[derive(Clone, Copy)]
pub struct Step {
    pub action: Action,
    pub instructions: u64,
}

impl Step {
    pub fn cycles(self) -> u64 {
        let is_product =
            matches!(self.action, Action::Set(_, Formula::Op(IndexOp::Mul | IndexOp::Div | IndexOp::Rem, ..)));
        self.instructions + if is_product && self.instructions > 1 { MULTIPLIER_WAIT } else { 0 }
    }
}

#[derive(Default)]
pub struct Listing {
    pub steps: Vec<Step>,
    /// What each cell holds at the start.
    pub cells: Vec<i64>,
}

impl Listing {
    pub fn drop_unused(&mut self) {
        let mut is_used = vec![false; self.cells.len()];
        // A counter may be set after its last use, in a loop.
        for step in self.steps.iter().rev().chain(self.steps.iter().rev()) {
            let read = match step.action {
                Action::Set(cell, _) if !is_used[cell] => continue,
                Action::Fence => continue,
                Action::Set(_, formula) => formula.operands(),
                Action::Load(a) | Action::Unless(a, _) => [a; 3],
                Action::Command(_, [a, b]) => [a, b, b],
            };
            read.into_iter().for_each(|cell| is_used[cell] = true);
        }
        for step in self.steps.iter_mut().filter(|step| matches!(step.action, Action::Set(cell, _) if !is_used[cell])) {
            step.instructions = 0;
        }
    }
}
