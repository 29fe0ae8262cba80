//! Rewrites a core from the LLVM dialect into `aie`, `memref`, `arith` and `cf`, wherever they can say the same.

use super::channels::Port;
use super::{Core, Program};
use crate::design::{Array, Kind, PartId};
use crate::emitter::{Emitter, location, value};
use crate::ir::{self, Function, is_hint};
use merlin_mlir::{Attribute, Block, Operation, Region, Value};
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
        let mut emitter = Emitter::new(&self.design.parts[self.id].place);
        self.link_constants(&mut emitter);
        let mut body = self.rewrite(self.function(), &mut emitter, |op, emitter| self.raise_op(op, emitter))?;
        remove_unused(&mut body);
        let symbols = self.symbols();
        let constant = |symbol: &&str| Some((self.memref(symbol)?.0.name, self.constant(symbol)?.data()));
        let parts = symbols.iter().filter_map(|symbol| self.part(symbol)).map(|(id, _)| id);
        Ok(Core {
            body,
            stack_bytes: self.stack_bytes(),
            constants: symbols.iter().filter_map(constant).collect(),
            helpers: self.functions[1..]
                .iter()
                .map(|helper| self.helper(helper, &mut emitter))
                .collect::<Result<_>>()?,
            last_part: parts.fold(self.id, PartId::max),
        })
    }

    fn rewrite(
        &self,
        function: &Function<'m>,
        emitter: &mut Emitter,
        rewrite: impl Fn(&'m Operation, &mut Emitter) -> Result<()>,
    ) -> Result<Region> {
        let mut blocks = Vec::new();
        for block in function.blocks {
            for op in block.operations.iter().filter(|op| !is_hint(op)) {
                emitter.locate(&self.place(op));
                rewrite(op, emitter)?;
            }
            let mut arguments = block.arguments.clone();
            arguments.iter_mut().for_each(|argument| argument.location = None);
            blocks.push(Block { label: block.label.clone(), arguments, operations: emitter.take() });
        }
        Ok(Region { blocks })
    }

    fn helper(&self, function: &Function<'m>, emitter: &mut Emitter) -> Result<Operation> {
        let body = self.rewrite(function, emitter, |op, emitter| {
            emitter.push(bare(op));
            Ok(())
        })?;
        let mut properties = function.op.properties.clone();
        properties.retain(|name, _| {
            ["sym_name", "function_type", "CConv", "arg_attrs", "res_attrs"].contains(&name.as_str())
        });
        properties.insert("linkage".into(), Attribute::Opaque("#llvm.linkage<internal>".into()));
        let location = Some(location(&self.place(function.op)));
        Ok(Operation { name: "llvm.func".into(), properties, regions: vec![body], location, ..Operation::default() })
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
    fn link_constants(&self, emitter: &mut Emitter) {
        let symbols = self.symbols();
        let used = |symbol: &str| self.memref(symbols.get(symbol)?).map(|(memref, _)| memref);
        for (table, contents) in symbols.iter().filter_map(|symbol| used(symbol).zip(self.constant(symbol))) {
            for (&at, pointer) in &contents.pointers {
                let Some(target) = self.memory.objects[pointer.object].origin.symbol().and_then(used) else { continue };
                let operands =
                    [emitter.address(&target, pointer.offset.unwrap_or(0)), emitter.address(&table, at as i64)];
                emitter.op("llvm.store", &operands, [], None);
            }
        }
    }

    fn raise_op(&self, op: &'m Operation, emitter: &mut Emitter) -> Result<()> {
        let name = op.name.trim_start_matches("llvm.");
        let (operands, result) = (op.operand_values(), op.result_values().pop());
        match (name, ir::callee(op)) {
            (_, Some("aie_acquire")) => self.acquire(&self.port(op)?, &op.results[0].0, emitter),
            (_, Some("aie_release")) => {
                emitter.op("aie.objectfifo.release", &[], self.properties(&self.port(op)?), None)
            }
            (_, Some("aie_object" | "aie_only_object")) => self.object(op, emitter)?,
            ("mlir.addressof", _) => match ir::addressed(op).and_then(|symbol| self.memref(symbol)) {
                Some((memref, _)) => {
                    emitter.address(&memref, 0);
                    emitter.rename(op);
                }
                // A handle, which only the markers looked at.
                None => emitter.op("llvm.mlir.zero", &[], [], result),
            },
            ("load" | "store", _) if self.access(op, emitter)? => {}
            ("return", _) => emitter.op("aie.end", &[], [], None),
            ("br" | "cond_br", _) => emitter.push(Operation { name: format!("cf.{name}"), ..bare(op) }),
            _ => {
                let is_scalar = op.operand_types.iter().chain(&op.result_types).all(|ty| ty.scalar().is_some());
                let mut pairs = ARITHMETIC.split_whitespace().filter_map(|pair| pair.split_once(':'));
                match pairs.find(|(llvm, _)| is_scalar && *llvm == name) {
                    Some((_, arith)) => {
                        let kept = ["value", "predicate"]
                            .into_iter()
                            .filter_map(|key| Some((key, op.attribute(key)?.clone())));
                        emitter.op(&format!("arith.{arith}"), &operands, kept, result);
                    }
                    None => emitter.push(bare(op)),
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

    fn acquire(&self, port: &Port, name: &str, emitter: &mut Emitter) {
        let view = value(name, &format!("!aie.objectfifosubview<{}>", port.channel.object.memref()));
        emitter.op("aie.objectfifo.acquire", &[], self.properties(port), Some(view.clone()));
        for index in 0..port.count as i64 {
            let (position, object) = ([("index", Attribute::integer(index, "i32"))], held_object(name, port, index));
            emitter.op("aie.objectfifo.subview.access", std::slice::from_ref(&view), position, Some(object));
        }
    }

    /// Which object an `aie_object` or `aie_only_object` gives, if that is known.
    fn object_index(&self, op: &Operation) -> Option<i64> {
        if ir::callee(op)? == "aie_only_object" { Some(0) } else { self.function().integer(op.operands.get(1)?) }
    }

    /// The dialect indexes a view only by constants, so any other index selects among all its objects.
    fn object(&self, op: &'m Operation, emitter: &mut Emitter) -> Result<()> {
        let (port, known) = (self.viewed(op)?, self.object_index(op));
        let mut address = emitter.address(&held_object(&op.operands[0], &port, known.unwrap_or(0)), 0);
        for index in (1..port.count as i64).filter(|_| known.is_none()) {
            let (number, equal) = (emitter.constant(index, "i64"), [("predicate", Attribute::integer(0, "i64"))]);
            let is_chosen = emitter.value("arith.cmpi", &[op.operand(1), number], equal, "i1");
            let object = emitter.address(&held_object(&op.operands[0], &port, index), 0);
            address = emitter.value("llvm.select", &[is_chosen, object, address], [], "!llvm.ptr");
        }
        emitter.rename(op);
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
    fn access(&self, op: &'m Operation, emitter: &mut Emitter) -> Result<bool> {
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
        let mut index = (terms.is_empty() || bytes != 0).then(|| emitter.constant(bytes / size, "index"));
        for (factor, stride) in terms {
            let mut term = emitter.value("arith.index_cast", &[factor], [], "index");
            if stride != size {
                let operands = [term, emitter.constant(stride / size, "index")];
                term = emitter.value("arith.muli", &operands, [], "index");
            }
            index = Some(index.map_or(term.clone(), |sum| emitter.value("arith.addi", &[sum, term], [], "index")));
        }
        operands.extend([memref].into_iter().chain(index));
        emitter.op(&op.name.replace("llvm.", "memref."), &operands, [], result);
        Ok(true)
    }
}

fn held_object(view: &str, port: &Port, index: i64) -> Value {
    Value { name: format!("object_{view}_{index}"), ty: port.channel.object.memref() }
}

fn bare(op: &Operation) -> Operation {
    let mut op = Operation { attributes: Default::default(), ..op.clone() };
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
