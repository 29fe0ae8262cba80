//! Gemmini's instructions as one table: each op of the dialect, its parameters, and the bits that they occupy.
//!
//! The table is the only encoding. [`definitions`] turns it into functions that kernels call, and the dialect is
//! printed and lowered by walking it.

mod calls;
mod loops;
mod singles;

pub(crate) use calls::*;
pub use calls::{ACCUMULATOR, ADD_TO_ACCUMULATOR, Activation, FULL_WIDTH, MEASURE, NOWHERE, task};
pub(crate) use loops::{LOOP_CONV_WS, LOOP_WS};

use merlin_codegen::ir::{Builder, Function, FunctionKind, Register};
use merlin_gemmini_hardware::{Hardware, Isa};
use singles::*;

pub const OPS: &[&Op] = &[
    &FENCE,
    &FLUSH,
    &CONFIG_EX,
    &CONFIG_LD,
    &CONFIG_ST,
    &CONFIG_ST_POOLED,
    &CONFIG_NORM,
    &MVIN,
    &MVIN2,
    &MVIN3,
    &MVOUT,
    &PRELOAD,
    &PRELOAD_ZEROS,
    &COMPUTE_PRELOADED,
    &COMPUTE_ACCUMULATED,
    &LOOP_WS,
    &LOOP_CONV_WS,
];

const FUNCTION_PREFIX: &str = "gemmini_";

/// An op of the dialect: one instruction, or the several that set up and start a loop.
#[derive(Debug)]
pub struct Op {
    pub name: &'static str,
    summary: &'static str,
    /// The `funct` of each instruction, in the order of issue. The CPU's own fence has none.
    pub functs: &'static [u32],
    /// Bits of the last instruction's `rs1` that no parameter sets.
    fixed: i64,
    /// Operands in the dialect's order, and then attributes.
    pub parameters: &'static [Parameter],
}

#[derive(Debug)]
pub struct Parameter {
    pub name: &'static str,
    pub role: Role,
    place: Place,
    /// Its place in version 0.7, or the parameter that it has to equal for want of one.
    former: Result<Place, &'static str>,
}

/// How the dialect spells a parameter.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    Pointer {
        writes: bool,
    },
    /// An `i64`, which is written inside `group(...)` unless that is empty.
    Operand {
        group: &'static str,
    },
    /// An attribute, which is required if it has no default.
    Integer {
        default: Option<i64>,
    },
    /// A boolean attribute.
    Flag,
    /// An `f32` attribute, passed as its bits.
    Float,
    /// As `Float` when it is constant, and otherwise the operand `scale_bits(...)`.
    Scale,
}

/// Some bits of one of an op's source registers.
#[derive(Clone, Copy, Debug)]
struct Place {
    instruction: usize,
    register: usize,
    low: u32,
    bits: u32,
}

/// One always-inlined function for each op, with the op's parameters.
pub fn definitions(isa: Isa) -> Vec<Function> {
    OPS.iter().map(|op| op.definition(isa)).collect()
}

impl Op {
    pub fn named(name: &str) -> Option<&'static Self> {
        OPS.iter().copied().find(|op| op.name == name)
    }

    pub fn of_function(function: &str) -> Option<&'static Self> {
        Self::named(function.strip_prefix(FUNCTION_PREFIX)?)
    }

    /// The name of its definition.
    pub fn function(&self) -> String {
        format!("{FUNCTION_PREFIX}{}", self.name)
    }

    /// Turns the constants that a program gives, one place for each parameter, into the values of their fields.
    pub fn resolve(&self, values: &mut [Option<i64>], hardware: &Hardware) -> Result<(), String> {
        for (position, parameter) in self.parameters.iter().enumerate() {
            let (name, Some(value)) = (parameter.name, values[position]) else { continue };
            values[position] = Some(match parameter.place(hardware.isa) {
                Err(other) if values[self.position(other)] != Some(value) => {
                    return Err(format!("Gemmini 0.7 needs {name} to equal {other}; for today's, --set isa=current"));
                }
                Err(_) | Ok(Place { bits: 64, .. }) => value,
                Ok(_) if value == -1 && parameter.role.default() == Some(-1) => hardware.dim as i64,
                Ok(Place { bits: 32, .. }) if i32::try_from(value).is_ok() => (value as u32).into(),
                Ok(place) if (0..=place.most()).contains(&value) => value,
                Ok(place) => return Err(format!("{name} is {value}, but its field holds 0 to {}", place.most())),
            });
        }
        Ok(())
    }

    /// Fails unless these parameters can have these values.
    pub(crate) fn holds(&self, constants: &[(&str, usize)], hardware: &Hardware) -> Result<(), String> {
        let mut values = vec![None; self.parameters.len()];
        constants.iter().for_each(|&(name, value)| values[self.position(name)] = Some(value as i64));
        self.resolve(&mut values, hardware)
    }

    fn position(&self, name: &str) -> usize {
        let position = self.parameters.iter().position(|parameter| parameter.name == name);
        position.unwrap_or_else(|| panic!("{} has no {name}", self.name))
    }

    fn definition(&self, isa: Isa) -> Function {
        let mut code = Builder::default();
        let mut instructions = vec![[(); 2].map(|()| Register::Fields(Vec::new())); self.functs.len()];
        if let Some([Register::Fields(fields), _]) = instructions.last_mut().filter(|_| self.fixed != 0) {
            fields.push((self.fixed.into(), 0));
        }
        for parameter in self.parameters {
            if let Role::Pointer { writes } = parameter.role {
                let Place { instruction, register, .. } = parameter.place;
                instructions[instruction][register] = Register::Address(code.pointer_parameter(parameter.name, writes));
                continue;
            }
            let value = code.index_parameter(parameter.name);
            if let Ok(place) = parameter.place(isa)
                && let Register::Fields(fields) = &mut instructions[place.instruction][place.register]
            {
                fields.push((value, place.low));
            }
        }
        for (funct, registers) in self.functs.iter().zip(instructions) {
            let registers = registers.map(|register| match register {
                Register::Fields(fields) if fields.is_empty() => Register::Fields(vec![(0.into(), 0)]),
                register => register,
            });
            code.assembly(format!(".insn r 0x7b, 3, {funct}, x0, %0, %1"), registers);
        }
        if self.functs.is_empty() {
            code.assembly("fence", []);
        }
        code.finish(self.function(), FunctionKind::TargetOp, self.summary)
    }
}

impl Role {
    /// The value of an attribute that is left out.
    pub fn default(self) -> Option<i64> {
        match self {
            Self::Pointer { .. } | Self::Operand { .. } => None,
            Self::Integer { default } => default,
            Self::Flag => Some(0),
            Self::Float | Self::Scale => Some(1f32.to_bits().into()),
        }
    }
}

impl Parameter {
    fn place(&self, isa: Isa) -> Result<Place, &'static str> {
        if isa == Isa::V0_7 { self.former } else { Ok(self.place) }
    }

    const fn formerly(self, place: Place) -> Self {
        Self { former: Ok(place), ..self }
    }

    const fn formerly_same_as(self, other: &'static str) -> Self {
        Self { former: Err(other), ..self }
    }
}

impl Place {
    /// The same bits of another of the op's instructions than the first.
    const fn of(self, instruction: usize) -> Self {
        Self { instruction, ..self }
    }

    fn most(self) -> i64 {
        (1 << self.bits) - 1
    }

    const fn holds(self, name: &'static str, role: Role) -> Parameter {
        Parameter { name, role, place: self, former: Ok(self) }
    }

    const fn pointer(self, name: &'static str, writes: bool) -> Parameter {
        self.holds(name, Role::Pointer { writes })
    }

    const fn operand(self, group: &'static str, name: &'static str) -> Parameter {
        self.holds(name, Role::Operand { group })
    }

    const fn integer(self, name: &'static str, default: i64) -> Parameter {
        self.holds(name, Role::Integer { default: Some(default) })
    }

    const fn required(self, name: &'static str) -> Parameter {
        self.holds(name, Role::Integer { default: None })
    }

    const fn flag(self, name: &'static str) -> Parameter {
        self.holds(name, Role::Flag)
    }
}

const fn rs1(high: u32, low: u32) -> Place {
    Place { instruction: 0, register: 0, low, bits: high - low + 1 }
}

const fn rs2(high: u32, low: u32) -> Place {
    Place { register: 1, ..rs1(high, low) }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn resolve(op: &Op, isa: Isa, given: &[(&str, i64)]) -> Result<Vec<i64>, String> {
        let mut values = vec![None; op.parameters.len()];
        given.iter().for_each(|&(name, value)| values[op.position(name)] = Some(value));
        op.resolve(&mut values, &Hardware { isa, ..Hardware::chipyard_default() })?;
        Ok(values.into_iter().flatten().collect())
    }

    #[test]
    fn no_two_fields_overlap() {
        for (op, isa) in OPS.iter().flat_map(|op| [(op, Isa::V0_7), (op, Isa::Current)]) {
            let mut taken = vec![[0; 2]; op.functs.len()];
            taken.last_mut().into_iter().for_each(|last| last[0] = op.fixed as u64);
            for parameter in op.parameters {
                let Ok(Place { instruction, register, low, bits }) = parameter.place(isa) else { continue };
                let mask = u64::MAX >> (64 - bits) << low;
                assert_eq!(taken[instruction][register] & mask, 0, "{} of {} on {isa:?}", parameter.name, op.name);
                taken[instruction][register] |= mask;
            }
        }
    }

    #[test]
    fn constants_are_made_to_fit_their_fields_or_refused() {
        assert_eq!(resolve(&MVIN, Isa::Current, &[("address", -1)]), Ok(vec![0xffff_ffff]));
        assert_eq!(resolve(&CONFIG_LD, Isa::Current, &[("block_mvin_stride", -1)]), Ok(vec![16]));
        let refusal = resolve(&MVIN, Isa::Current, &[("rows", 65536)]).unwrap_err();
        assert_eq!(refusal, "rows is 65536, but its field holds 0 to 65535");
    }

    #[test]
    fn the_old_convolution_loop_has_square_images() {
        let oblong = [("inRowDim", 5), ("inColDim", 10)];
        assert_eq!(resolve(&LOOP_CONV_WS, Isa::Current, &oblong), Ok(vec![5, 10]));
        assert!(resolve(&LOOP_CONV_WS, Isa::V0_7, &oblong).unwrap_err().contains("inColDim to equal inRowDim"));
    }
}
