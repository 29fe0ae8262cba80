//! Statements as `scf` ops and calls. What a region assigns to becomes what it yields.

use super::Operand;
use super::expression::POINTER;
use super::unit::{Callees, Unit};
use super::value::{float, mlir_type};
use super::vector::vector_type;
use crate::ir::{Argument, Function, FunctionKind, Index, Parameter, Stmt, Var};
use merlin_buffer::DType;
use merlin_mlir::Writer;
use std::mem::replace;

pub(super) struct Printer<'a> {
    pub unit: &'a Unit<'a>,
    pub out: Writer<'a>,
    callees: &'a Callees<'a>,
    /// The function whose statements are being printed, which may be inlined in another.
    function: &'a Function,
    /// What each of its variables holds at this point.
    bindings: Vec<Option<Operand>>,
}

/// A variable that a region changes, and its type.
type Carried = (Var, String);

/// A call of one of the target's ops, for its [`Dialect`](super::Dialect) to spell.
pub struct Call<'p, 'a> {
    printer: &'p mut Printer<'a>,
    function: &'a Function,
    arguments: &'p [Argument],
}

impl<'a> Call<'_, 'a> {
    pub fn function(&self) -> &'a Function {
        self.function
    }

    /// The argument, if it is a number that is known.
    pub fn constant(&self, position: usize) -> Option<i64> {
        match &self.arguments[position] {
            Argument::Index(index) => index.constant(),
            Argument::Address(_) => None,
        }
    }

    /// The argument as an `f32` attribute, if it is the known bits of one.
    pub fn float(&self, position: usize) -> Option<String> {
        Some(float(DType::F32, f32::from_bits(self.constant(position)? as u32).into()) + " : f32")
    }

    /// The argument as an SSA value. The ops that compute it are printed before the call.
    pub fn operand(&mut self, position: usize) -> String {
        let operand = self.printer.argument(&self.arguments[position]);
        self.printer.out.materialise(operand, "i64")
    }

    pub fn type_of(&self, position: usize) -> &'static str {
        parameter_type(&self.function.parameters[position]).1
    }
}

impl<'a> Printer<'a> {
    pub fn new(unit: &'a Unit, callees: &'a Callees, function: &'a Function, prefix: &'a str, depth: usize) -> Self {
        Self { unit, out: Writer::new(prefix, depth), callees, function, bindings: Vec::new() }
    }

    /// Prints the body of a function here.
    pub fn expand(&mut self, function: &'a Function, arguments: Vec<Operand>) {
        assert_eq!(arguments.len(), function.parameters.len(), "the arguments of {}", function.name);
        let caller =
            (replace(&mut self.function, function), replace(&mut self.bindings, vec![None; function.names.len()]));
        for (parameter, argument) in function.parameters.iter().zip(arguments) {
            self.bindings[parameter_type(parameter).0.0] = Some(argument);
        }
        self.block(&function.body);
        (self.function, self.bindings) = caller;
    }

    pub fn binding(&self, var: Var) -> Operand {
        self.bindings[var.0].clone().expect("a variable is defined before it is used")
    }

    fn block(&mut self, block: &[Stmt]) {
        for statement in block {
            match statement {
                Stmt::Let(var, index) | Stmt::Set(var, index) => {
                    self.bindings[var.0] = Some(self.index(self.stem(*var), index));
                }
                Stmt::LetValue(var, value) => {
                    let name = self.value(*value);
                    let name = self.convert(self.stem(*var), name, value.dtype, DType::I64);
                    self.bind(*var, name);
                }
                Stmt::Define(value, compute) => {
                    let name = self.compute(self.stem(value.var), value.dtype, compute);
                    self.bind(value.var, name);
                }
                Stmt::Assign { variable, value } => self.bindings[variable.var.0] = Some(self.binding(value.var)),
                Stmt::Store { address, value } => self.store(address, *value),
                Stmt::For { var, start, end, rolled, body } => self.repeat(*var, [start, end], *rolled, body),
                Stmt::While { condition, body } => self.repeat_while(condition, body),
                Stmt::If { condition, then, otherwise } => self.branch(condition, then, otherwise),
                Stmt::Call { function, arguments } => self.call(function, arguments),
                Stmt::Assembly { text, operands, clobbers, result } => {
                    self.assembly(text, operands, clobbers, result.as_ref())
                }
                Stmt::Instruction { instruction, operands, result } => {
                    self.instruction(*instruction, operands, *result)
                }
                Stmt::Intrinsic(output, intrinsic) => self.intrinsic(output.as_ref(), &intrinsic.llvm),
                Stmt::VectorVariable { variable, initial: value } | Stmt::AssignVector { variable, value } => {
                    self.bindings[variable.var.0] = Some(self.binding(*value));
                }
            }
        }
    }

    fn repeat(&mut self, var: Var, range: [&Index; 2], rolled: bool, body: &[Stmt]) {
        let [start, end] = range.map(|index| self.index_value("", index));
        let (step, carried) = (self.out.integer(1, "i64"), self.carried(&[body]));
        let (results, position) = (self.fresh(&carried), self.out.name(self.stem(var)));
        let (initial, types) = self.enter(&carried);
        let state = if carried.is_empty() { String::new() } else { format!(" iter_args({initial}) -> ({types})") };
        self.out.open(format_args!(
            "{}scf.for {position} = {start} to {end} step {step}{state} : i64 {{",
            defining(&results)
        ));
        self.bind(var, position);
        self.region(body, &carried);
        self.out.line(if rolled {
            "} {loop_annotation = #llvm.loop_annotation<unroll = <disable = true>>}"
        } else {
            "}"
        });
        self.rebind(&carried, &results);
    }

    fn repeat_while(&mut self, condition: &Index, body: &[Stmt]) {
        let carried = self.carried(&[body]);
        let results = self.fresh(&carried);
        let (initial, types) = self.enter(&carried);
        self.out.open(format_args!("{}scf.while ({initial}) : ({types}) -> ({types}) {{", defining(&results)));
        let (condition, seldom) = (self.condition(condition), self.out.integer(0, "i1"));
        let condition = self.out.materialise(condition, "i1");
        // Registers should go to the code around such a loop, which usually has nothing to do.
        let condition = self.out.define("", format_args!("llvm.intr.expect {condition}, {seldom} : i1"));
        let state = self.state(&carried);
        self.out.line(format_args!("scf.condition({condition}){state}"));
        self.out.leave();
        self.out.line("} do {");
        let names = self.fresh(&carried);
        let arguments: Vec<_> = names.iter().zip(&carried).map(|(name, (_, ty))| format!("{name}: {ty}")).collect();
        self.out.open(format_args!("^bb0({}):", arguments.join(", ")));
        self.rebind(&carried, &names);
        self.block(body);
        let state = self.state(&carried);
        self.out.line(format_args!("scf.yield{state}"));
        self.out.leave();
        self.out.line("}");
        self.rebind(&carried, &results);
    }

    fn branch(&mut self, condition: &Index, then: &[Stmt], otherwise: &[Stmt]) {
        let condition = match self.condition(condition) {
            Operand::Constant(known) => return self.block(if known == 0 { otherwise } else { then }),
            Operand::Value(name) => name,
        };
        let carried = self.carried(&[then, otherwise]);
        let (results, before) = (self.fresh(&carried), self.values(&carried));
        let types = if carried.is_empty() { String::new() } else { format!(" -> ({})", lists(&before).1) };
        self.out.open(format_args!("{}scf.if {condition}{types} {{", defining(&results)));
        self.region(then, &carried);
        if !(otherwise.is_empty() && carried.is_empty()) {
            self.out.open("} else {");
            self.rebind(&carried, &before.into_iter().map(|(name, _)| name).collect::<Vec<_>>());
            self.region(otherwise, &carried);
        }
        self.out.line("}");
        self.rebind(&carried, &results);
    }

    fn call(&mut self, name: &str, arguments: &[Argument]) {
        let function = *self.callees.get(name).unwrap_or_else(|| panic!("the kernel has no function {name}"));
        let dialect = self.unit.dialect;
        let mut call = Call { printer: self, function, arguments };
        if function.kind != FunctionKind::TargetOp {
            let operands: Vec<_> = (0..arguments.len()).map(|at| (call.operand(at), call.type_of(at))).collect();
            let (symbol, (names, types)) = (self.unit.symbol(function), lists(&operands));
            self.out.line(format_args!("func.call @{symbol}({names}) : ({types}) -> ()"));
        } else if let Some(op) = dialect(&mut call) {
            self.out.line(op);
        } else {
            let arguments = arguments.iter().map(|argument| self.argument(argument)).collect();
            self.expand(function, arguments);
        }
    }

    pub fn argument(&mut self, argument: &Argument) -> Operand {
        match argument {
            Argument::Address(address) => Operand::Value(self.address(address)),
            Argument::Index(index) => self.index("", index),
        }
    }

    /// Prints a block in the region that is open, and ends it.
    fn region(&mut self, block: &[Stmt], carried: &[Carried]) {
        self.block(block);
        if !carried.is_empty() {
            let state = self.state(carried);
            self.out.line(format_args!("scf.yield{state}"));
        }
        self.out.leave();
    }

    /// The variables from outside that the blocks assign to.
    fn carried(&self, blocks: &[&[Stmt]]) -> Vec<Carried> {
        let mut carried = Vec::new();
        for block in blocks {
            Stmt::walk(block, &mut |statement| match statement {
                Stmt::Set(var, _) => carried.push((*var, "i64".into())),
                Stmt::Assign { variable, .. } => carried.push((variable.var, mlir_type(variable.dtype).into())),
                Stmt::AssignVector { variable, .. } => carried.push((variable.var, vector_type(&variable.ty))),
                _ => {}
            });
        }
        carried.retain(|(var, _)| self.bindings[var.0].is_some());
        carried.sort_by_key(|(var, _)| var.0);
        carried.dedup();
        carried
    }

    /// Gives the variables their names inside a loop, and returns `%inner = %outer, ...` and the types.
    fn enter(&mut self, carried: &[Carried]) -> (String, String) {
        let (outer, inner) = (self.values(carried), self.fresh(carried));
        self.rebind(carried, &inner);
        lists(
            &inner.iter().zip(outer).map(|(inner, (outer, ty))| (format!("{inner} = {outer}"), ty)).collect::<Vec<_>>(),
        )
    }

    /// The operands of a terminator that passes the variables on.
    fn state(&mut self, carried: &[Carried]) -> String {
        let (names, types) = lists(&self.values(carried));
        if carried.is_empty() { String::new() } else { format!(" {names} : {types}") }
    }

    fn values(&mut self, carried: &[Carried]) -> Vec<(String, String)> {
        carried.iter().map(|(var, ty)| (self.out.materialise(self.binding(*var), ty), ty.clone())).collect()
    }

    fn fresh(&mut self, carried: &[Carried]) -> Vec<String> {
        carried.iter().map(|&(var, _)| self.out.name(self.stem(var))).collect()
    }

    fn rebind(&mut self, carried: &[Carried], names: &[String]) {
        carried.iter().zip(names).for_each(|(&(var, _), name)| self.bind(var, name.clone()));
    }

    pub fn bind(&mut self, var: Var, name: String) {
        self.bindings[var.0] = Some(Operand::Value(name));
    }

    pub fn stem(&self, var: Var) -> &'static str {
        self.function.names[var.0]
    }
}

pub(super) fn parameter_type(parameter: &Parameter) -> (Var, &'static str) {
    match *parameter {
        Parameter::Pointer { var, .. } => (var, POINTER),
        Parameter::Index(var) => (var, "i64"),
    }
}

/// The names and the types, each separated by commas.
pub(super) fn lists(operands: &[(String, impl AsRef<str>)]) -> (String, String) {
    let (names, types): (Vec<_>, Vec<_>) = operands.iter().map(|(name, ty)| (name.as_str(), ty.as_ref())).unzip();
    (names.join(", "), types.join(", "))
}

fn defining(results: &[String]) -> String {
    if results.is_empty() { String::new() } else { results.join(", ") + " = " }
}
