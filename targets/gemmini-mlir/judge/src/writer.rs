//! Turns a function of the kernel IR into a listing, folding, sharing and unrolling as a compiler would.

use crate::listing::{Action, Cell, Formula, Listing, Step};
use merlin_codegen::ir::{Address, Argument, Base, Compute, Function, Index, IndexKind, IndexOp};
use merlin_codegen::ir::{Parameter, Register, Stmt, Var};
use merlin_gemmini_compiler::isa;
use merlin_sim::{LINE_BYTES, MEMORY_BASE};
use std::collections::HashMap;

/// From the code to the first tensor, and from each to the next. The odd lines keep them out of each other's sets.
const TENSOR_BYTES: u64 = (16 << 20) + 101 * LINE_BYTES;
/// LLVM unrolls a loop whole if that takes no more instructions.
const MOST_UNROLLED: u64 = 150;
/// A counter lives across so much code that it is loaded and stored again.
const SPILL: u64 = 2;
const MOST_IMMEDIATE: i64 = 2047;

/// `None` if the function does more than issue commands. `ops` are the definitions that it calls.
pub fn listing(function: &Function, ops: &[Function]) -> Option<Listing> {
    let mut writer = Writer { ops, ..Writer::default() };
    for (parameter, number) in function.parameters.iter().zip(1..) {
        let Parameter::Pointer { var, .. } = parameter else { return None };
        let cell = writer.cell((MEMORY_BASE + number * TENSOR_BYTES) as i64);
        writer.vars.insert(*var, cell);
    }
    writer.block(&function.body)?;
    writer.listing.drop_unused();
    Some(writer.listing)
}

#[derive(Default)]
struct Writer<'a> {
    ops: &'a [Function],
    listing: Listing,
    vars: HashMap<Var, Cell>,
    constants: HashMap<i64, Cell>,
    /// What the enclosing blocks have worked out since a counter last changed.
    known: Vec<(Formula, Cell)>,
}

impl Writer<'_> {
    fn block(&mut self, statements: &[Stmt]) -> Option<()> {
        let outer = self.known.len();
        statements.iter().try_for_each(|statement| self.statement(statement))?;
        self.known.truncate(outer);
        Some(())
    }

    fn statement(&mut self, statement: &Stmt) -> Option<()> {
        match statement {
            // Only a counter starts as a constant.
            Stmt::Let(var, index) if index.constant().is_some() => _ = self.variable(*var, index)?,
            Stmt::Let(var, index) => {
                let cell = self.index(index)?;
                self.vars.insert(*var, cell);
            }
            Stmt::Set(var, index) => {
                let (counter, value) = (*self.vars.get(var)?, self.index(index)?);
                self.push(Action::Set(counter, Formula::Copy(value)), SPILL);
                self.known.clear();
            }
            Stmt::Define(_, Compute::Load(address)) => {
                let address = self.address(address)?;
                self.push(Action::Load(address), 1);
            }
            Stmt::LetValue(var, _) => {
                let cell = self.cell(0);
                self.vars.insert(*var, cell);
            }
            Stmt::For { var, start, end, rolled, body } => {
                if !rolled && self.unroll(*var, [start, end], body)? {
                    return Some(());
                }
                let (position, end, one) = (self.variable(*var, start)?, self.index(end)?, self.constant(1));
                let test = |this: &mut Self| Some(this.compute(Formula::Op(IndexOp::Less, position, end)));
                self.repeat(test, body, Some(Action::Set(position, Formula::Op(IndexOp::Add, position, one))))?;
            }
            Stmt::While { condition, body } => {
                self.known.clear();
                self.repeat(|this| this.index(condition), body, None)?;
            }
            Stmt::If { condition, then, otherwise } => {
                let (condition, never) = (self.index(condition)?, self.constant(0));
                if let Some(value) = self.value_of(condition) {
                    return self.block(if value != 0 { then } else { otherwise });
                }
                let branch = self.push(Action::Unless(condition, 0), 1);
                self.block(then)?;
                let jump = self.push(Action::Unless(never, 0), u64::from(!otherwise.is_empty()));
                self.land(branch);
                self.block(otherwise)?;
                self.land(jump);
            }
            Stmt::Call { function, arguments } => self.call(function, arguments)?,
            _ => return None,
        }
        Some(())
    }

    /// Writes a copy of the body for each round, if their number is known and they are short. Returns whether it did.
    fn unroll(&mut self, var: Var, ends: [&Index; 2], body: &[Stmt]) -> Option<bool> {
        let [start, end] = [self.index(ends[0])?, self.index(ends[1])?].map(|cell| self.value_of(cell));
        let Some((start, end)) = start.zip(end) else { return Some(false) };
        let (first, known) = (self.listing.steps.len(), self.known.clone());
        for round in start..end {
            let position = self.constant(round);
            self.vars.insert(var, position);
            body.iter().try_for_each(|statement| self.statement(statement))?;
            let size: u64 = self.listing.steps[first..].iter().map(|step| step.instructions).sum();
            if end - start > 1 && size.max(1) * (end - start) as u64 > MOST_UNROLLED * (round + 1 - start) as u64 {
                self.listing.steps.truncate(first);
                self.known = known;
                return Some(false);
            }
        }
        Some(true)
    }

    fn repeat(
        &mut self,
        test: impl FnOnce(&mut Self) -> Option<Cell>,
        body: &[Stmt],
        advance: Option<Action>,
    ) -> Option<()> {
        let mut sets_counter = false;
        Stmt::walk(body, &mut |statement| sets_counter |= matches!(statement, Stmt::Set(..)));
        if sets_counter {
            self.known.clear();
        }
        let (top, condition, never) = (self.listing.steps.len(), test(self)?, self.constant(0));
        let exit = self.push(Action::Unless(condition, 0), 1);
        self.block(body)?;
        advance.into_iter().for_each(|action| _ = self.push(action, 1));
        self.push(Action::Unless(never, top), 0);
        self.land(exit);
        Some(())
    }

    /// Writes an op's definition in place, with its constant fields as one.
    fn call(&mut self, name: &str, arguments: &[Argument]) -> Option<()> {
        let (definition, op) = (self.ops.iter().find(|op| op.name == name)?, isa::Op::of_function(name)?);
        let argument = |var: Var| {
            let is_it = |parameter: &Parameter| matches!(*parameter, Parameter::Index(it) | Parameter::Pointer { var: it, .. } if it == var);
            arguments.get(definition.parameters.iter().position(is_it)?)
        };
        if op.functs.is_empty() {
            self.push(Action::Fence, 1);
        }
        for (&funct, statement) in op.functs.iter().zip(&definition.body) {
            let Stmt::Assembly { operands, .. } = statement else { return None };
            let mut cells = [0; 2];
            for (cell, register) in cells.iter_mut().zip(operands) {
                *cell = match register {
                    Register::Address(Address { base: Base::Pointer(var), .. }) => {
                        let Argument::Address(address) = argument(*var)? else { return None };
                        self.address(address)?
                    }
                    Register::Address(_) => return None,
                    Register::Fields(fields) => {
                        let fields = fields.iter().map(|(field, low)| match field.kind() {
                            IndexKind::Var(var) => match argument(*var)? {
                                Argument::Index(index) => Some((index, *low)),
                                Argument::Address(_) => None,
                            },
                            _ => Some((field, *low)),
                        });
                        self.fields(&fields.collect::<Option<Vec<_>>>()?)?
                    }
                };
            }
            self.push(Action::Command(funct as u8, cells), 1);
        }
        Some(())
    }

    fn fields(&mut self, fields: &[(&Index, u32)]) -> Option<Cell> {
        let (mut fixed, mut others) = (0, Vec::new());
        for &(field, low) in fields {
            let field = self.index(field)?;
            match self.value_of(field) {
                Some(value) => fixed |= value << low,
                None => others.push((field, low)),
            }
        }
        let fixed = self.constant(fixed);
        let mut all = self.compute(Formula::Copy(fixed));
        for (mut field, low) in others {
            let shift = self.constant(1 << low);
            if low > 0 {
                field = self.compute(Formula::Op(IndexOp::Mul, field, shift));
            }
            all = self.compute(Formula::Op(IndexOp::Add, all, field));
        }
        Some(all)
    }

    fn address(&mut self, address: &Address) -> Option<Cell> {
        let base = match address.base {
            Base::Pointer(var) => *self.vars.get(&var)?,
            Base::Null | Base::Shared => self.constant(0),
            Base::Constant(_) | Base::Arena => return None,
        };
        let offset = self.index(&address.offset)?;
        Some(self.compute(Formula::Op(IndexOp::Add, base, offset)))
    }

    fn index(&mut self, index: &Index) -> Option<Cell> {
        let formula = match index.kind() {
            IndexKind::Const(value) => return Some(self.constant(*value)),
            IndexKind::Var(var) => return self.vars.get(var).copied(),
            IndexKind::Op(op, a, b) => Formula::Op(*op, self.index(a)?, self.index(b)?),
            IndexKind::Select(condition, a, b) => {
                Formula::Select(self.index(condition)?, self.index(a)?, self.index(b)?)
            }
        };
        Some(self.compute(formula))
    }

    fn value_of(&self, cell: Cell) -> Option<i64> {
        Some(self.listing.cells[cell]).filter(|value| self.constants.get(value) == Some(&cell))
    }

    fn compute(&mut self, formula: Formula) -> Cell {
        match (formula, formula.operands().map(|cell| self.value_of(cell))) {
            (Formula::Op(..), [Some(_), Some(_), _]) => return self.constant(formula.evaluate(&self.listing.cells)),
            (Formula::Select(_, then, otherwise), [Some(value), ..]) => {
                return if value != 0 { then } else { otherwise };
            }
            (Formula::Op(IndexOp::Add, cell, _), [_, Some(0), _])
            | (Formula::Op(IndexOp::Add, _, cell), [Some(0), ..]) => return cell,
            _ => {}
        }
        if let Some(&(_, cell)) = self.known.iter().rev().find(|(known, _)| *known == formula) {
            return cell;
        }
        let cell = self.cell(0);
        self.push(Action::Set(cell, formula), self.instructions(formula));
        self.known.push((formula, cell));
        cell
    }

    /// On RV64GC, which has no minimum and no conditional move. A comparison is part of its branch.
    fn instructions(&self, formula: Formula) -> u64 {
        let is_shift = |cell: Cell| self.listing.cells[cell].count_ones() == 1;
        match formula {
            Formula::Copy(constant) => 1 + u64::from(self.listing.cells[constant] > MOST_IMMEDIATE),
            Formula::Op(IndexOp::Less | IndexOp::Equal, ..) => 0,
            Formula::Op(IndexOp::Add | IndexOp::Sub | IndexOp::And, ..) => 1,
            Formula::Op(IndexOp::Mul | IndexOp::Div | IndexOp::Rem, _, by) if is_shift(by) => 1,
            Formula::Op(IndexOp::Mul, ..) => 2,
            Formula::Op(IndexOp::Min | IndexOp::Max, ..) | Formula::Select(..) => 3,
            Formula::Op(IndexOp::Div, ..) => 4,
            Formula::Op(IndexOp::Rem, ..) => 6,
        }
    }

    fn variable(&mut self, var: Var, start: &Index) -> Option<Cell> {
        let (start, cell) = (self.index(start)?, self.cell(0));
        self.push(Action::Set(cell, Formula::Copy(start)), 1);
        self.vars.insert(var, cell);
        Some(cell)
    }

    fn constant(&mut self, value: i64) -> Cell {
        let cells = &mut self.listing.cells;
        *self.constants.entry(value).or_insert_with(|| {
            cells.push(value);
            cells.len() - 1
        })
    }

    fn cell(&mut self, value: i64) -> Cell {
        self.listing.cells.push(value);
        self.listing.cells.len() - 1
    }

    fn push(&mut self, action: Action, instructions: u64) -> usize {
        self.listing.steps.push(Step { action, instructions });
        self.listing.steps.len() - 1
    }

    /// Aims a branch at the next step.
    fn land(&mut self, branch: usize) {
        let here = self.listing.steps.len();
        if let Action::Unless(_, target) = &mut self.listing.steps[branch].action {
            *target = here;
        }
    }
}
