//! What is spelt differently where lanes share their instructions, so that the compiler makes no branch of it.

use super::{Printer, c_type};
use crate::ir::{Address, Base, Compute, Index, IndexKind, IndexOp, Stmt};
use std::fmt::{self, Formatter};

impl Printer<'_> {
    /// Prints the statement and says so, unless it is spelt as usual.
    pub(super) fn in_lockstep(
        &self,
        out: &mut Formatter<'_>,
        statement: &Stmt,
        depth: usize,
    ) -> Result<bool, fmt::Error> {
        match statement {
            Stmt::Define(value, compute) => {
                let ty = c_type(value.dtype);
                let text = match compute {
                    Compute::Select(condition, then, otherwise) => {
                        choice([condition, then, otherwise].map(|x| self.value(x)))
                    }
                    Compute::Load(address) if address.base == Base::Shared => {
                        format!("MERLIN_LOAD_SHARED({ty}, {})", self.in_shared(address))
                    }
                    Compute::Load(address) => format!("*(const volatile any_{ty} *)({})", self.address(address)),
                    _ => return Ok(false),
                };
                write!(out, "{ty} {} = {text};", self.value(value))?;
            }
            Stmt::Store { address, value } if address.base == Base::Shared => {
                write!(out, "MERLIN_STORE_SHARED({}, {});", self.in_shared(address), self.value(value))?;
            }
            // The compiler would end a loop by comparing addresses that differ between lanes, which no check could follow.
            Stmt::For { var, start, end, body, .. } => {
                let (i, indent) = (self.name(*var), "  ".repeat(depth));
                writeln!(
                    out,
                    "for (int32_t {i} = {}, {i}_left = {}; {i}_left; {i}++, {i}_left--) {{",
                    self.index(start),
                    self.index(&(end - start).max(0))
                )?;
                writeln!(out, "{indent}  MERLIN_UNIFORM({i}_left);")?;
                self.block(out, body, depth + 1)?;
                write!(out, "{indent}}}")?;
            }
            _ => return Ok(false),
        }
        Ok(true)
    }

    pub(super) fn lockstep_index(&self, index: &Index) -> Option<String> {
        Some(match index.kind() {
            IndexKind::Select(condition, then, otherwise) => {
                choice([condition, then, otherwise].map(|x| self.index(x)))
            }
            IndexKind::Op(op, a, b) => {
                let name = match op {
                    IndexOp::Min => "lesser",
                    IndexOp::Max => "greater",
                    IndexOp::Div => "quotient32",
                    IndexOp::Rem => "remainder32",
                    _ => return None,
                };
                format!("merlin_{name}({}, {})", self.index(a), self.index(b))
            }
            _ => return None,
        })
    }

    /// With the constant apart, accesses that differ only in that share one register.
    fn in_shared(&self, address: &Address) -> String {
        let (varying, constant) = address.offset.split();
        format!("{}, {constant}", self.index(&varying))
    }
}

fn choice(operands: [String; 3]) -> String {
    format!("MERLIN_CHOOSE({})", operands.join(", "))
}
