//! Refuses what a core cannot do: call a library, or touch memory out of its reach.

use super::pointers::Root;
use super::{Program, pointer_operands};
use crate::design::{Kind, PartId};
use crate::host::{Capture, TRACKED_BYTES};
use crate::ir::{self, Function, is_hint};
use merlin_aie_device::{Tile, TileKind};
use merlin_mlir::Operation;
use merlin_plugin::Result;

const ON_THE_HOST: &str = "do that on the host, before or after `run()`";
const BY_POINTER: &str = "calls through a pointer that is known only at run time";
const BY_NAME: &str = "call each function by its name";

impl<'m> Program<'m> {
    pub fn check(&self) -> Result<()> {
        let functions = self.functions.iter();
        let mut ops: Vec<_> = functions.flat_map(|f| f.op.children().map(move |op| (*f, op))).collect();
        // A fault shows in many ops, so those that have a line of the user's get the blame. Calls explain most.
        ops.retain(|(_, op)| !is_hint(op));
        ops.sort_by_cached_key(|(_, op)| self.module.place(op).is_none());
        ops.iter().try_for_each(|(function, op)| self.check_call(function, op))?;
        ops.iter().try_for_each(|(_, op)| self.check_roots(op))?;
        ops.iter().try_for_each(|(function, op)| self.check_op(function, op))?;
        self.check_channels()
    }

    fn check_call(&self, function: &Function, op: &'m Operation) -> Result<()> {
        let Some(name) = ir::callee(op).filter(|name| self.module.defined(name).is_none()) else { return Ok(()) };
        let starts = |prefixes: &[&str]| prefixes.iter().any(|prefix| name.starts_with(prefix));
        let (deed, next_step) = match name {
            "aie_acquire" | "aie_object" | "aie_only_object" | "aie_release" => {
                if function.name == self.function().name {
                    return Ok(());
                }
                ("uses a channel in a recursive function".into(), "acquire in its caller, and pass the object")
            }
            _ if starts(&["aie_"]) => ("builds or runs a device".into(), ON_THE_HOST),
            _ if starts(&["_Zn", "_Zd"])
                || ["malloc", "calloc", "realloc", "aligned_alloc", "free"].contains(&name) =>
            {
                ("uses the heap, which a core does not have".into(), "use a buffer, or a local array")
            }
            _ if name.contains("__throw_") || starts(&["__cxa_allocate_exception", "__cxa_throw", "__assert"]) => {
                ("may throw or assert, which a core cannot".into(), "write an error code to a buffer instead")
            }
            _ if starts(&["__cxa_guard"]) => ("has a static variable, which is host memory".into(), "use a buffer"),
            _ => {
                let callee = if starts(&["_Z"]) { "a function".into() } else { format!("`{name}`") };
                let deed = format!("calls {callee} of the host's libraries or of another file, which a core cannot");
                (deed, "write results to a buffer for the host to print, and define helpers in this file or a header")
            }
        };
        Err(self.refuse(op, deed, next_step))
    }

    fn check_op(&self, function: &Function, op: &'m Operation) -> Result<()> {
        let (deed, next_step) = match op.name.trim_start_matches("llvm.") {
            "call" if ir::callee(op).is_none() => (BY_POINTER, BY_NAME),
            "inline_asm" | "call_intrinsic" | "indirectbr" | "va_arg" | "intr.vastart" => (
                "uses assembly, a built-in of the host's processor or `...`",
                "write it in standard C++ with fixed parameters",
            ),
            "atomicrmw" | "cmpxchg" | "fence" => {
                ("uses an atomic operation, which a core does not have", "use a channel")
            }
            "alloca" if function.integer(&op.operands[0]).is_none() => {
                ("has an array whose size is known only at run time", "give it a constant size")
            }
            "mlir.addressof" if function.name != self.function().name => {
                ("names a global in a recursive function", "pass it as an argument")
            }
            "load" => return self.check_access(op, 0, false),
            "store" => return self.check_access(op, 1, true),
            "intr.memset" => return self.check_access(op, 0, true),
            "intr.memcpy" | "intr.memmove" => {
                return self.check_access(op, 0, true).and(self.check_access(op, 1, false));
            }
            _ => return Ok(()),
        };
        Err(self.refuse(op, deed, next_step))
    }

    fn check_access(&self, op: &'m Operation, address: usize, writes: bool) -> Result<()> {
        let roots = self.pointers.of(&op.operands[address]);
        let is_shared = |root: &Root| match root {
            Root::Symbol(symbol) => self.part(symbol).is_some(),
            other => matches!(other, Root::View(_)),
        };
        if roots.is_empty() || (op.result_types.iter().any(|ty| ty.is("!llvm.ptr")) && roots.iter().any(is_shared)) {
            let deed = "uses an address that is null, made from a number or kept in a buffer";
            return Err(self.refuse(op, deed, "index a buffer instead"));
        }
        for root in roots {
            let Root::Symbol(symbol) = root else { continue };
            if writes && self.constant(symbol).is_some() {
                let name = match self.captures.captures.get(symbol) {
                    Some(Capture::Frozen { name, .. }) => name,
                    _ => "a constant",
                };
                let deed = format!("writes to {name}, which is host memory");
                return Err(self.refuse(op, deed, "write to a buffer, or to a copy made inside the program"));
            }
        }
        Ok(())
    }

    fn check_roots(&self, op: &'m Operation) -> Result<()> {
        if op.name == "llvm.getelementptr" {
            return Ok(());
        }
        for root in pointer_operands(op).flat_map(|operand| self.pointers.of(operand)) {
            let Root::Symbol(symbol) = root else { continue };
            let size =
                || self.module.layout_in(self.module.globals.get(symbol)?, "global_type").map(|layout| layout.size);
            match self.captures.captures.get(symbol) {
                Some(Capture::Forbidden { cause, next_step }) => {
                    return Err(self.refuse(op, format!("uses {cause}"), next_step));
                }
                Some(Capture::Part(id)) => self.check_reach(op, *id)?,
                _ if self.constant(symbol).is_some() => {}
                _ if self.module.functions.contains_key(symbol) => return Err(self.refuse(op, BY_POINTER, BY_NAME)),
                _ if size() > Some(TRACKED_BYTES) => {
                    let deed = "reads a constant that would not fit its memory";
                    return Err(self.refuse(op, deed, "send the data through a channel, a piece at a time"));
                }
                _ => {
                    let deed = "uses a global whose value is not known here, which is host memory";
                    return Err(self.refuse(op, deed, "copy the data to a buffer, and use that"));
                }
            }
        }
        Ok(())
    }

    fn check_reach(&self, op: &Operation, id: PartId) -> Result<()> {
        let (part, hardware) = (&self.design.parts[id], self.design.hardware);
        if part.device != self.design.parts[self.id].device {
            let deed = format!("uses a part of another device, from {}", part.place);
            return Err(self.refuse(op, deed, "have the host copy the data between the devices"));
        }
        let Kind::Buffer { tile, .. } = part.kind else { return Ok(()) };
        if hardware.reaches(self.tile, tile) {
            return Ok(());
        }
        let grid =
            (0..hardware.columns.into()).flat_map(|column| (0..hardware.rows()).map(move |row| Tile { column, row }));
        let reached: Vec<_> =
            grid.filter(|&tile| hardware.reaches(self.tile, tile)).map(|tile| tile.to_string()).collect();
        let kind = if hardware.kind(tile) == Some(TileKind::Memory) { "memory " } else { "" };
        let deed = format!("uses a buffer of {kind}{tile}, whose memory it cannot reach");
        Err(self.refuse(op, deed, format!("use a channel, or put the buffer on {}", reached.join(" or "))))
    }
}
