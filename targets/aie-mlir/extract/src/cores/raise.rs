//! Rewrites a core from the LLVM dialect into `aie`, `memref`, `arith` and `cf`, wherever they can say the same.

use super::channels::Port;
use super::{Core, Program};
use crate::design::{Array, Kind, PartId};
use crate::ir::{self, Function, is_hint};
use merlin_mlir::{Attribute, Block, Operation, Region, Rewriter, Type, Value};
use merlin_plugin::Result;
use std::collections::HashMap;

/// Ops that mean the same on scalars, with the same operands and predicates.
const ARITHMETIC: &str = "mlir.constant:constant add:addi sub:subi mul:muli sdiv:divsi udiv:divui srem:remsi \
                          urem:remui and:andi or:ori xor:xori shl:shli lshr:shrui ashr:shrsi fadd:addf fsub:subf \
                          fmul:mulf fdiv:divf fneg:negf icmp:cmpi fcmp:cmpf select:select sext:extsi zext:extui \
                          trunc:trunci fpext:extf fptrunc:truncf sitofp:sitofp uitofp:uitofp fptosi:fptosi \
                          fptoui:fptoui bitcast:bitcast";

/// What only the host's optimiser reads.
const METADATA: [&str; 7] =
    ["tbaa", "alias_scopes", "noalias_scopes", "access_groups", "loop_annotation", "branch_weights", "TailCallKind"];

/// An address as some bytes into a memref, plus values times strides.
struct Address {
    memref: Value,
    array: Array,
    bytes: i64,
    terms: Vec<(Value, i64)>,
}

impl<'m> Program<'m> {
    pub fn raise(&self) -> Result<Core> {
        let out = &mut Rewriter::default();
        out.locate(&self.design.parts[self.id].place);
        self.link_constants(out);
        let mut body = self.rewrite(self.function(), out, |op, out| self.raise_op(op, out))?;
        remove_unused(&mut body);
        let symbols = self.symbols();
        let constant = |symbol: &&str| Some((self.memref(symbol)?.0.name, self.constant(symbol)?.data()));
        let parts = symbols.iter().filter_map(|symbol| self.part(symbol)).map(|(id, _)| id);
        Ok(Core {
            body,
            stack_bytes: self.stack_bytes(),
            constants: symbols.iter().filter_map(constant).collect(),
            helpers: self.functions[1..].iter().map(|helper| self.helper(helper, out)).collect::<Result<_>>()?,
            last_part: parts.fold(self.id, PartId::max),
        })
    }

    fn rewrite(
        &self,
        function: &Function<'m>,
        out: &mut Rewriter,
        rewrite: impl Fn(&'m Operation, &mut Rewriter) -> Result<()>,
    ) -> Result<Region> {
        let mut blocks = Vec::new();
        for block in function.blocks {
            for op in block.operations.iter().filter(|op| !is_hint(op)) {
                out.locate(&self.place(op));
                rewrite(op, out)?;
            }
            let mut arguments = block.arguments.clone();
            arguments.iter_mut().for_each(|argument| argument.location = None);
            blocks.push(Block { label: block.label.clone(), arguments, operations: out.take() });
        }
        Ok(Region { blocks })
    }

    fn helper(&self, function: &Function<'m>, out: &mut Rewriter) -> Result<Operation> {
        let body = self.rewrite(function, out, |op, out| {
            out.insert(bare(op));
            Ok(())
        })?;
        let mut properties = function.op.properties.clone();
        properties.retain(|name, _| {
            ["sym_name", "function_type", "CConv", "arg_attrs", "res_attrs"].contains(&name.as_str())
        });
        properties.insert("linkage".into(), Attribute::Opaque("#llvm.linkage<internal>".into()));
        out.locate(&self.place(function.op));
        out.op("llvm.func").properties(properties).region(body).done();
        Ok(out.take().remove(0))
    }

    /// The value that stands for a buffer or a constant.
    fn memref(&self, symbol: &str) -> Option<(Value, Array)> {
        let (name, array) = match self.part(symbol) {
            Some((id, part)) => {
                let Kind::Buffer { array, .. } = &part.kind else { return None };
                (self.design.symbol(id), array.clone())
            }
            None => {
                let array = Array::of_bytes(self.constant(symbol)?.bytes.len() as u64);
                (format!("constant_{}_{}", self.id, self.memory.symbols[symbol]), array)
            }
        };
        Some((Value { name, ty: array.memref() }, array))
    }

    /// A constant's initial value cannot hold addresses, so the core stores those that it needs when it starts.
    fn link_constants(&self, out: &mut Rewriter) {
        let symbols = self.symbols();
        let used = |symbol: &str| self.memref(symbols.get(symbol)?).map(|(memref, _)| memref);
        for (table, contents) in symbols.iter().filter_map(|symbol| used(symbol).zip(self.constant(symbol))) {
            for (&at, pointer) in &contents.pointers {
                let Some(target) = self.memory.objects[pointer.object].origin.symbol().and_then(used) else { continue };
                let operands = [(&target, pointer.offset.unwrap_or(0)), (&table, at as i64)]
                    .map(|(memref, offset)| pointer_to(out, memref, offset, None));
                out.op("llvm.store").operands(&operands).done();
            }
        }
    }

    fn raise_op(&self, op: &'m Operation, out: &mut Rewriter) -> Result<()> {
        let name = op.name.trim_start_matches("llvm.");
        let (operands, result) = (op.operand_values(), op.result_values().pop());
        match (name, ir::callee(op)) {
            (_, Some("aie_acquire")) => self.acquire(&self.port(op)?, &op.results[0].0, out),
            (_, Some("aie_release")) => {
                out.op("aie.objectfifo.release").properties(self.properties(&self.port(op)?)).done()
            }
            (_, Some("aie_object" | "aie_only_object")) => self.object(op, out)?,
            ("mlir.addressof", _) => match ir::addressed(op).and_then(|symbol| self.memref(symbol)) {
                Some((memref, _)) => _ = pointer_to(out, &memref, 0, result),
                // A handle, which only the markers looked at.
                None => out.op("llvm.mlir.zero").giving(result),
            },
            ("load" | "store", _) if self.access(op, out)? => {}
            ("return", _) => out.op("aie.end").done(),
            ("br" | "cond_br", _) => out.insert(Operation { name: format!("cf.{name}"), ..bare(op) }),
            _ => {
                let is_scalar = op.operand_types.iter().chain(&op.result_types).all(|ty| ty.scalar().is_some());
                let mut pairs = ARITHMETIC.split_whitespace().filter_map(|pair| pair.split_once(':'));
                match pairs.find(|(llvm, _)| is_scalar && *llvm == name) {
                    Some((_, arith)) => {
                        let kept = ["value", "predicate"]
                            .into_iter()
                            .filter_map(|key| Some((key, op.attribute(key)?.clone())));
                        out.op(&format!("arith.{arith}")).operands(&operands).properties(kept).giving(result);
                    }
                    None => out.insert(bare(op)),
                }
            }
        }
        Ok(())
    }

    fn properties(&self, port: &Port) -> [(&'static str, Attribute); 3] {
        let number = |value: u64| Attribute::integer(value as i64, "i32");
        let name = Attribute::symbol(self.design.symbol(port.id));
        [("objFifo_name", name), ("port", number(port.port)), ("size", number(port.count))]
    }

    fn acquire(&self, port: &Port, name: &str, out: &mut Rewriter) {
        let ty = Type::named(format!("!aie.objectfifosubview<{}>", port.channel.object.memref()));
        let view = Value { name: name.into(), ty };
        out.op("aie.objectfifo.acquire").properties(self.properties(port)).giving([view.clone()]);
        for index in 0..port.count as i64 {
            let access = out.op("aie.objectfifo.subview.access").operands([&view]);
            access.property("index", Attribute::integer(index, "i32")).giving([held_object(name, port, index)]);
        }
    }

    /// Which object an `aie_object` or `aie_only_object` gives, if that is known.
    fn object_index(&self, op: &Operation) -> Option<i64> {
        if ir::callee(op)? == "aie_only_object" { Some(0) } else { self.function().integer(op.operands.get(1)?) }
    }

    /// The dialect indexes a view only by constants, so any other index selects among all its objects.
    fn object(&self, op: &'m Operation, out: &mut Rewriter) -> Result<()> {
        let (port, known) = (self.viewed(op)?, self.object_index(op));
        let last = if known.is_some() { 0 } else { port.count as i64 - 1 };
        let first = held_object(&op.operands[0], &port, known.unwrap_or(0));
        let mut address = pointer_to(out, &first, 0, (last == 0).then(|| op.result(0)));
        for index in 1..=last {
            let operands = [op.operand(1), constant(out, index, "i64")];
            let equal = out.op("arith.cmpi").operands(&operands).property("predicate", Attribute::integer(0, "i64"));
            let is_chosen = equal.value(Type::named("i1"));
            let object = pointer_to(out, &held_object(&op.operands[0], &port, index), 0, None);
            let chosen = if index == last { op.result(0) } else { out.fresh(address.ty.clone()) };
            out.op("llvm.select").operands([&is_chosen, &object, &address]).giving([chosen.clone()]);
            address = chosen;
        }
        Ok(())
    }

    fn address(&self, pointer: &str) -> Option<Address> {
        let (mut op, mut bytes, mut terms) = (*self.function().definitions.get(pointer)?, 0i64, Vec::new());
        while op.name == "llvm.getelementptr" {
            let (constant, scaled) = self.module.displacement(op)?;
            bytes = bytes.checked_add(constant)?;
            for (position, stride) in scaled {
                match self.function().integer(&op.operands[position]) {
                    Some(index) => bytes = bytes.checked_add(index.checked_mul(stride)?)?,
                    None => terms.push((op.operand(position), stride)),
                }
            }
            op = self.function().definitions.get(op.operands[0].as_str())?;
        }
        let (memref, array) = match ir::callee(op) {
            Some("aie_object" | "aie_only_object") => {
                let port = self.viewed(op).ok()?;
                (held_object(&op.operands[0], &port, self.object_index(op)?), port.channel.object.clone())
            }
            _ => self.memref(ir::addressed(op)?)?,
        };
        Some(Address { memref, array, bytes, terms })
    }

    /// Makes a load or a store one of `memref`, if it is plainly of an element.
    fn access(&self, op: &'m Operation, out: &mut Rewriter) -> Result<bool> {
        let (mut operands, result) = (op.operand_values(), op.result_values().pop());
        let address = operands.pop().and_then(|pointer| self.address(&pointer.name));
        let Some(Address { memref, array, bytes, terms }) = address else { return Ok(false) };
        let size = array.element_bytes as i64;
        if terms.is_empty() && !(0..array.bytes() as i64).contains(&bytes) {
            let deed = format!("uses element {} of an array of {}", bytes.div_euclid(size), array.count);
            return Err(self.refuse(op, deed, "correct the index, or make the array larger"));
        }
        let is_element = result.as_ref().or(operands.first()).is_some_and(|element| element.ty == array.element);
        let is_ordered = op.attribute("ordering").and_then(Attribute::as_i64).unwrap_or(0) != 0;
        let is_aligned = bytes % size == 0 && terms.iter().all(|(_, stride)| stride % size == 0);
        if !is_element || !is_aligned || is_ordered || op.attribute("volatile_").is_some() {
            return Ok(false);
        }
        let mut index = (terms.is_empty() || bytes != 0).then(|| constant(out, bytes / size, "index"));
        for (factor, stride) in terms {
            let mut term = index_op(out, "arith.index_cast", &[factor]);
            if stride != size {
                let operands = [term, constant(out, stride / size, "index")];
                term = index_op(out, "arith.muli", &operands);
            }
            index = Some(index.map_or(term.clone(), |sum| index_op(out, "arith.addi", &[sum, term])));
        }
        operands.extend([memref].into_iter().chain(index));
        out.op(&op.name.replace("llvm.", "memref.")).operands(&operands).giving(result);
        Ok(true)
    }
}

fn constant(out: &mut Rewriter, number: i64, ty: &str) -> Value {
    out.op("arith.constant").property("value", Attribute::integer(number, ty)).value(Type::named(ty))
}

fn index_op(out: &mut Rewriter, name: &str, operands: &[Value]) -> Value {
    out.op(name).operands(operands).value(Type::named("index"))
}

/// The LLVM pointer to a byte of a memref. It is `result`, or else a new value.
fn pointer_to(out: &mut Rewriter, memref: &Value, offset: i64, result: Option<Value>) -> Value {
    let mut index = index_op(out, "memref.extract_aligned_pointer_as_index", std::slice::from_ref(memref));
    if offset != 0 {
        let operands = [index, constant(out, offset, "index")];
        index = index_op(out, "arith.addi", &operands);
    }
    let number = out.op("arith.index_cast").operands([&index]).value(Type::named("i64"));
    let result = result.unwrap_or_else(|| out.fresh(Type::named("!llvm.ptr")));
    out.op("llvm.inttoptr").operands([&number]).giving([result.clone()]);
    result
}

fn held_object(view: &str, port: &Port, index: i64) -> Value {
    Value { name: format!("object_{view}_{index}"), ty: port.channel.object.memref() }
}

fn bare(op: &Operation) -> Operation {
    let mut op = Operation { attributes: Default::default(), location: None, ..op.clone() };
    op.properties.retain(|name, _| !METADATA.contains(&name.as_str()));
    op
}

/// Removes the addresses and constants that raising left without a use.
fn remove_unused(body: &mut Region) {
    let pure =
        ["arith.", "llvm.mlir.", "llvm.getelementptr", "llvm.inttoptr", "memref.extract", "aie.objectfifo.subview"];
    let mut uses = HashMap::<String, usize>::new();
    for operand in body.blocks.iter().flat_map(|block| &block.operations).flat_map(|op| &op.operands) {
        *uses.entry(operand.clone()).or_default() += 1;
    }
    // Blocks come after those that dominate them, so one pass from the end sees each use before its definition.
    for block in body.blocks.iter_mut().rev() {
        block.operations.reverse();
        block.operations.retain(|op| {
            let is_unused = ir::result(op).is_some_and(|name| uses.get(name).is_none_or(|&count| count == 0));
            let is_removed = is_unused && pure.iter().any(|prefix| op.name.starts_with(prefix));
            for operand in op.operands.iter().filter(|_| is_removed) {
                uses.entry(operand.clone()).and_modify(|count| *count -= 1);
            }
            !is_removed
        });
        block.operations.reverse();
    }
}
