//! What each op does to values and memory.

use super::Host;
use super::contents::{Byte, Contents};
use super::control::Frame;
use super::memory::{Origin, TRACKED_BYTES};
use super::value::{self, Value};
use crate::ir;
use merlin_mlir::Operation;
use merlin_plugin::Result;

const MAX_STEPS: usize = 2_000_000;

impl<'m> Host<'m> {
    /// False if nothing more bears on the design.
    pub fn execute(&mut self, frame: &mut Frame<'m>, op: &'m Operation, is_followed: bool) -> Result<bool> {
        let name = op.name.strip_prefix("llvm.").unwrap_or_default();
        let describes_variable = name == "intr.dbg.declare" || name.starts_with("intr.lifetime.");
        if ir::is_hint(op) && !describes_variable {
            return Ok(true);
        }
        self.count_step(op)?;
        let value = if ir::is_call(op) {
            let Some(value) = self.call(frame, op, is_followed)? else { return Ok(false) };
            value
        } else {
            let operands = frame.get(&op.operands);
            let value = self.access(frame, name, op, &operands).or_else(|| self.derive(name, op, &operands));
            value.unwrap_or_else(|| {
                operands.iter().for_each(|operand| self.memory.escape(operand));
                if op.operand_types.iter().any(|ty| ty.is("!llvm.ptr")) {
                    self.memory.forget_escaped();
                }
                Value::Unknown
            })
        };
        if let Some(name) = ir::result(op) {
            self.assign(frame, name, value);
        }
        Ok(true)
    }

    pub fn count_step(&mut self, op: &Operation) -> Result<()> {
        self.steps += 1;
        if self.steps <= MAX_STEPS {
            return Ok(());
        }
        let cause = format!("the host's code takes over {MAX_STEPS} steps to evaluate before the design is complete");
        Err(self.refuse(op, cause, "make the tiles, buffers and programs first, outside long loops"))
    }

    /// The ops that touch memory.
    fn access(&mut self, frame: &mut Frame<'m>, name: &str, op: &'m Operation, operands: &[Value]) -> Option<Value> {
        let size = |value: &Value| value.bits().and_then(|bits| usize::try_from(bits).ok());
        match (name, operands) {
            ("load", [address]) => return Some(self.memory.load(address, &*self.module.layout(&op.result_types[0])?)),
            ("store", [value, address]) => {
                self.memory.store(address, &*self.module.layout(&op.operand_types[0])?, value)
            }
            ("alloca", [count]) => {
                let earlier = frame.values.get(ir::result(op)?).filter(|_| self.doubt.is_some());
                return Some(earlier.cloned().unwrap_or_else(|| self.allocate_local(op, size(count))));
            }
            ("intr.memcpy" | "intr.memmove", [to, from, length]) => {
                let contents = self.memory.read(from, size(length));
                self.memory.write(to, size(length), contents);
            }
            ("intr.memset", [to, byte, length]) => {
                let fill = byte.bits().zip(size(length).filter(|&length| length <= TRACKED_BYTES));
                let contents = fill.map(|(byte, length)| Contents::filled(Byte::Known(byte as u8), length));
                self.memory.write(to, size(length), contents);
            }
            ("intr.dbg.declare", [address]) => {
                let object = address.pointer().map(|pointer| &mut self.memory.objects[pointer.object]);
                if let Some(object) =
                    object.filter(|object| object.origin == Origin::Stack && object.variable.is_none())
                {
                    object.variable = self.module.variable(op);
                }
            }
            ("intr.lifetime.start", [address]) => self.revive(frame, &op.operands[0], address),
            ("intr.lifetime.end", [address]) => self.end_life(address),
            _ => return None,
        }
        Some(Value::Unset)
    }

    fn allocate_local(&mut self, alloca: &Operation, count: Option<usize>) -> Value {
        let size = self.module.layout_in(alloca, "elem_type").and_then(|layout| layout.size.checked_mul(count?));
        Value::start_of(self.memory.allocate(Origin::Stack, size))
    }

    /// A variable in a loop is a new object each time, so that what referred to the last one still dangles.
    fn revive(&mut self, frame: &mut Frame<'m>, name: &'m str, address: &Value) {
        let Some(old) = address.pointer().filter(|pointer| self.memory.objects[pointer.object].is_dead) else { return };
        let Some(alloca) = frame.function.definitions.get(name) else { return };
        let count = frame.get(&alloca.operands).first().and_then(Value::bits);
        let address = self.allocate_local(alloca, count.map(|count| count as usize));
        let variable = self.memory.objects[old.object].variable.clone();
        self.memory.objects.last_mut().expect("one was just made").variable = variable;
        frame.values.insert(name, address);
    }

    pub fn end_life(&mut self, address: &Value) {
        let Some(pointer) = address.pointer() else { return };
        let object = &mut self.memory.objects[pointer.object];
        match &mut self.doubt {
            Some(doubt) => doubt.dying.push(pointer.object),
            None => (object.is_dead, object.contents) = (true, Contents::default()),
        }
    }

    /// The ops that only make a value from others.
    fn derive(&mut self, name: &str, op: &Operation, operands: &[Value]) -> Option<Value> {
        let is_wide = || op.result_types.first().and_then(value::width) == Some(64);
        Some(match (name, operands) {
            (_, []) => self.memory.constant(self.module, op)?,
            ("getelementptr", _) => value::displace(self.module, op, operands),
            ("ptrtoint" | "inttoptr", [value]) if is_wide() => value.clone(),
            ("freeze" | "intr.threadlocal.address", [value]) => value.clone(),
            ("select", [Value::Bits(bit), one, other]) => if *bit == 0 { other } else { one }.clone(),
            ("select", [_, one, other]) if op.operand_types[0].is("i1") => self.memory.join(one, other),
            ("extractvalue", [whole]) => {
                ir::integers(op, "position").iter().fold(whole, |value, &index| value.member(index as usize)).clone()
            }
            ("extractelement", [whole, Value::Bits(index)]) => whole.member(*index as usize).clone(),
            ("insertvalue" | "insertelement", [whole, member, index @ ..]) => {
                let path = match index {
                    [index] => vec![index.bits()? as i64],
                    _ => ir::integers(op, "position"),
                };
                let mut whole = whole.clone();
                whole.insert(&*self.module.layout(&op.result_types[0])?, &path, member.clone());
                whole
            }
            ("icmp", [one, other])
                if one.pointer().or(other.pointer()).is_some() || op.operand_types[0].is("!llvm.ptr") =>
            {
                compare_addresses(op, one, other).map_or(Value::Unknown, |holds| Value::Bits(holds.into()))
            }
            ("sub", [Value::Pointer(one), Value::Pointer(other)]) if one.object == other.object => {
                let distance = one.offset.zip(other.offset).map(|(one, other)| one.wrapping_sub(other) as u64);
                distance.map_or(Value::Unknown, Value::Bits)
            }
            _ => {
                let bits = |value: &Value| if *value == Value::Unset { Some(0) } else { value.bits() };
                Value::Bits(value::compute(op, &operands.iter().map(bits).collect::<Option<Vec<_>>>()?)?)
            }
        })
    }
}

fn compare_addresses(op: &Operation, one: &Value, other: &Value) -> Option<bool> {
    let order = match (one, other) {
        (Value::Bits(one), Value::Bits(other)) => one.cmp(other),
        (Value::Pointer(one), Value::Pointer(other)) if one.object == other.object => one.offset?.cmp(&other.offset?),
        // Of two objects, we know that they are not the same, but not which comes first.
        (Value::Pointer(_), Value::Pointer(_) | Value::Bits(0)) | (Value::Bits(0), Value::Pointer(_)) => {
            op.attribute("predicate")?.as_i64().filter(|&predicate| predicate < 2)?;
            std::cmp::Ordering::Less
        }
        _ => return None,
    };
    value::compare(op, order, order)
}
