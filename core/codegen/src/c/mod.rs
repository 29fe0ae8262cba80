//! Prints a kernel as freestanding C.

mod expression;
mod lockstep;
mod vector;

use crate::arena::ALIGNMENT;
use crate::ir::*;
use merlin_buffer::DType;
use std::fmt::{self, Display, Formatter, Write};

pub(crate) const SCALAR: &str = include_str!("../../runtime/scalar.h");
pub(crate) const MATH: &str = include_str!("../../runtime/math.c");

impl Kernel {
    /// One translation unit. Its constants are declared as `<entry>_constant<N>` and defined elsewhere.
    pub fn to_c(&self) -> String {
        self.with_runtime(Unit { kernel: self, lockstep: false }.to_string())
    }

    /// As [`Self::to_c`], for a 32-bit core whose lanes share their instructions. `prelude` comes first and supplies
    /// `merlin_warp()`, `merlin_lane()`, `merlin_barrier()` and the macros `MERLIN_CHOOSE(condition, then, otherwise)`,
    /// `MERLIN_UNIFORM(variable)`, `MERLIN_LOAD_SHARED(type, index, offset)` and `MERLIN_STORE_SHARED(index, offset,
    /// value)`. The kernel's own functions go in the section `.lockstep`.
    pub fn to_lockstep_c(&self, prelude: &str) -> String {
        let code = format!("\n#pragma clang section text = \".lockstep\"\n{}", Unit { kernel: self, lockstep: true });
        format!("{prelude}\n{}", self.with_runtime(code))
    }

    fn with_runtime(&self, code: String) -> String {
        let mut defined = MATH
            .lines()
            .filter_map(|line| line.strip_prefix("MERLIN_")?.split([' ', '(']).nth(2))
            .filter(|name| name.starts_with("merlin_"));
        let math = if defined.any(|function| code.contains(function)) { MATH } else { "" };
        format!("{SCALAR}\n{math}{code}")
    }

    pub fn constant_symbol(&self, number: usize) -> String {
        format!("{}_constant{number}", self.entry)
    }

    pub(crate) fn constant_symbols(&self) -> impl Iterator<Item = (String, Vec<Constant>)> {
        self.constants.iter().enumerate().map(|(number, data)| (self.constant_symbol(number), vec![data.clone()]))
    }
}

struct Unit<'a> {
    kernel: &'a Kernel,
    lockstep: bool,
}

impl Display for Unit<'_> {
    fn fmt(&self, out: &mut Formatter<'_>) -> fmt::Result {
        let Self { kernel, lockstep } = *self;
        if let Some(header) = kernel.cpu.header {
            writeln!(out, "#include <{header}>\n")?;
        }
        for (number, constant) in kernel.constants.iter().enumerate() {
            writeln!(out, "extern const char {}[{}];", kernel.constant_symbol(number), constant.size())?;
        }
        if kernel.arena_bytes > 0 {
            writeln!(out, "static _Alignas({ALIGNMENT}) char arena[{}];", kernel.arena_bytes)?;
        }
        kernel.functions.iter().try_for_each(|function| Printer { kernel, function, lockstep }.function(out))
    }
}

struct Printer<'a> {
    kernel: &'a Kernel,
    function: &'a Function,
    lockstep: bool,
}

impl Printer<'_> {
    fn index_type(&self) -> &'static str {
        if self.lockstep { "int32_t" } else { "int64_t" }
    }

    fn function(&self, out: &mut Formatter<'_>) -> fmt::Result {
        let function = self.function;
        let linkage = match function.kind {
            FunctionKind::TargetOp => "static inline __attribute__((always_inline, unused)) ",
            FunctionKind::Layer => "static __attribute__((noinline)) ",
            FunctionKind::Entry => "",
        };
        let parameter = |parameter: &Parameter| match *parameter {
            Parameter::Pointer { var, writable } => {
                format!("{}char *restrict {}", if writable { "" } else { "const " }, self.name(var))
            }
            Parameter::Index(var) => format!("{} {}", self.index_type(), self.name(var)),
        };
        let parameters =
            if function.parameters.is_empty() { "void".into() } else { list(&function.parameters, parameter) };
        writeln!(out, "\n/* {} */", comment(&function.summary))?;
        writeln!(out, "{linkage}void {}({parameters}) {{", function.name)?;
        self.block(out, &function.body, 1)?;
        writeln!(out, "}}")
    }

    fn block(&self, out: &mut Formatter<'_>, block: &[Stmt], depth: usize) -> fmt::Result {
        let indent = "  ".repeat(depth);
        for statement in block {
            out.write_str(&indent)?;
            if self.lockstep && self.in_lockstep(out, statement, depth)? {
                out.write_char('\n')?;
                continue;
            }
            match statement {
                Stmt::Let(var, index) => {
                    write!(out, "{} {} = {};", self.index_type(), self.name(*var), self.index(index))?
                }
                Stmt::Set(var, index) => write!(out, "{} = {};", self.name(*var), self.index(index))?,
                Stmt::While { condition, body } => {
                    // Registers should go to the code around such a loop, which usually has nothing to do.
                    writeln!(out, "while (__builtin_expect({}, 0)) {{", self.index(condition))?;
                    self.block(out, body, depth + 1)?;
                    write!(out, "{indent}}}")?;
                }
                Stmt::LetValue(var, value) => {
                    write!(out, "{} {} = {};", self.index_type(), self.name(*var), self.value(value))?
                }
                // `?:` would widen both to `int`, and the compiler would keep them so.
                Stmt::Define(value, Compute::Select(condition, then, otherwise)) if value.dtype.size() < 4 => {
                    let [name, condition, then, otherwise] = [value, condition, then, otherwise].map(|x| self.value(x));
                    write!(out, "{} {name} = {otherwise}; if ({condition}) {name} = {then};", c_type(value.dtype))?;
                }
                Stmt::Define(value, compute) => {
                    let (ty, name) = (c_type(value.dtype), self.value(value));
                    write!(out, "{ty} {name} = {};", self.compute(value.dtype, compute))?;
                }
                Stmt::Assign { variable, value } => write!(out, "{} = {};", self.value(variable), self.value(value))?,
                Stmt::Store { address, value } => {
                    write!(
                        out,
                        "*(any_{} *)({}) = {};",
                        c_type(value.dtype),
                        self.address(address),
                        self.value(value)
                    )?;
                }
                Stmt::For { var, start, end, rolled, body } => {
                    if *rolled {
                        write!(out, "#pragma GCC unroll 1\n{indent}")?;
                    }
                    let (i, start, end) = (self.name(*var), self.index(start), self.index(end));
                    writeln!(out, "for (int64_t {i} = {start}; {i} < {end}; {i}++) {{")?;
                    self.block(out, body, depth + 1)?;
                    write!(out, "{indent}}}")?;
                }
                Stmt::If { condition, then, otherwise } => {
                    writeln!(out, "if ({}) {{", self.index(condition))?;
                    self.block(out, then, depth + 1)?;
                    if !otherwise.is_empty() {
                        writeln!(out, "{indent}}} else {{")?;
                        self.block(out, otherwise, depth + 1)?;
                    }
                    write!(out, "{indent}}}")?;
                }
                Stmt::Call { function, arguments } => {
                    write!(out, "{function}({});", list(arguments, |argument| self.argument(argument)))?;
                }
                Stmt::Assembly { text, operands, clobbers, result } => {
                    let operands = list(operands, |operand| format!("\"r\"({})", self.register(operand)));
                    if let Some(result) = result {
                        write!(out, "{} {}; ", result.ty.c_name, self.name(result.var))?;
                    }
                    let output = result.as_ref().map_or(String::new(), |it| format!("\"=vr\"({}) ", self.name(it.var)));
                    let clobbers: String = clobbers.iter().map(|name| format!(", {name:?}")).collect();
                    write!(out, "__asm__ volatile({text:?} : {output}: {operands} : \"memory\"{clobbers});")?;
                }
                Stmt::Instruction { instruction, operands, result } => {
                    let text = instruction.assembly(result.is_some());
                    let inputs = list(operands, |operand| format!("\"r\"((int64_t)({}))", self.argument(operand)));
                    if let Some(result) = result {
                        write!(out, "{} {}; ", c_type(result.dtype), self.value(result))?;
                    }
                    let output = result.map_or(String::new(), |result| format!("\"=r\"({}) ", self.value(&result)));
                    write!(out, "__asm__ volatile({text:?} : {output}: {inputs} : \"memory\");")?;
                }
                Stmt::Intrinsic(output, intrinsic) => out.write_str(&self.intrinsic(output.as_ref(), &intrinsic.c))?,
                Stmt::VectorVariable { variable, initial } => {
                    write!(out, "{} {} = {};", variable.ty.c_name, self.name(variable.var), self.name(*initial))?;
                }
                Stmt::AssignVector { variable, value } => {
                    write!(out, "{} = {};", self.name(variable.var), self.name(*value))?;
                }
            }
            out.write_char('\n')?;
        }
        Ok(())
    }
}

fn list<T>(items: &[T], print: impl Fn(&T) -> String) -> String {
    items.iter().map(print).collect::<Vec<_>>().join(", ")
}

/// Users' text, unable to end the comment or the line.
pub(crate) fn comment(text: &str) -> String {
    text.escape_default().to_string().replace('*', "\\x2a")
}

pub(crate) fn c_type(dtype: DType) -> &'static str {
    match dtype {
        DType::I8 => "int8_t",
        DType::I1 | DType::U8 => "uint8_t",
        DType::I16 => "int16_t",
        DType::U16 => "uint16_t",
        DType::I32 => "int32_t",
        DType::U32 => "uint32_t",
        DType::I64 => "int64_t",
        DType::F32 => "float",
        DType::F64 => "double",
        _ => unreachable!("the kernel IR has no {dtype} values"),
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_name_cannot_leave_its_comment() {
        assert_eq!(super::comment("a*/\n#error"), "a\\x2a/\\n#error");
    }
}
