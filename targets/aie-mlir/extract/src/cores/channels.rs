//! Checks that a core uses only its own ends of channels, and their objects only while it holds them.

use super::pointers::Root;
use super::{Program, pointer_operands};
use crate::design::{Channel, Kind, PartId};
use crate::ir::{self, is_hint};
use merlin_mlir::Operation;
use merlin_plugin::Result;
use std::collections::BTreeMap;

/// The arguments of an acquire or a release.
pub struct Port<'m> {
    pub id: PartId,
    pub channel: &'m Channel,
    pub port: u64,
    pub count: u64,
}

/// For each channel that is held, the value of its acquire.
type Held<'m> = BTreeMap<PartId, &'m str>;

impl<'m> Program<'m> {
    pub fn port(&self, op: &'m Operation) -> Result<Port<'m>> {
        let function = self.function();
        let symbol = function.definitions.get(op.operands[0].as_str()).and_then(|op| ir::addressed(op));
        let part = symbol.and_then(|symbol| self.part(symbol)).map(|(id, part)| (id, &part.kind));
        let (Some((id, Kind::Channel(channel))), Some(port)) = (part, function.integer(&op.operands[1])) else {
            let deed = "chooses a channel at run time";
            return Err(self.refuse(op, deed, "name each channel in a branch of its own"));
        };
        let Some(count) = function.integer(&op.operands[2]) else {
            return Err(self.refuse(
                op,
                "acquires a number of objects that is known only at run time",
                "use a constant",
            ));
        };
        let port = Port { id, channel, port: port as u64, count: count as u64 };
        if channel.end(port.port) != self.tile {
            let deed = if port.port == 0 { "writes to" } else { "reads from" };
            let deed = format!("{deed} a channel that leads from {} to {}", channel.from, channel.to);
            return Err(self.refuse(
                op,
                deed,
                "call out_acquire_release on the first, and in_acquire_release on the second",
            ));
        }
        if !(1..=channel.depth).contains(&port.count) {
            let outcome = if count == 0 { "" } else { ", so it would deadlock" };
            let deed = format!("acquires {count} objects of a channel that has room for {}{outcome}", channel.depth);
            return Err(self.refuse(op, deed, "acquire from 1 to that many, or raise the channel's depth"));
        }
        Ok(port)
    }

    /// The acquire whose objects an `aie_object` or `aie_only_object` gives.
    pub fn viewed(&self, op: &'m Operation) -> Result<Port<'m>> {
        let acquire = self.function().definitions.get(op.operands[0].as_str());
        let acquire = acquire.filter(|acquire| ir::callee(acquire) == Some("aie_acquire"));
        self.port(acquire.ok_or_else(|| self.refuse(op, "chooses an accessor at run time", "index each by its name"))?)
    }

    pub fn check_channels(&self) -> Result<()> {
        let function = self.function();
        let (mut entries, mut pending) = (BTreeMap::from([(0, Held::new())]), vec![0]);
        while let Some(block) = pending.pop() {
            let mut held = entries[&block].clone();
            for op in function.blocks[block].operations.iter().filter(|op| !is_hint(op)) {
                self.track(op, &mut held)?;
            }
            for &next in &function.successors[block] {
                let on_entry = entries.entry(next).or_insert_with(|| {
                    pending.push(next);
                    held.clone()
                });
                if *on_entry != held && function.terminator(next).name != "llvm.unreachable" {
                    let deed = "holds a channel's objects on only some of the ways to here";
                    return Err(self.refuse(
                        function.terminator(block),
                        deed,
                        "keep each accessor in a local variable",
                    ));
                }
            }
        }
        Ok(())
    }

    fn track(&self, op: &'m Operation, held: &mut Held<'m>) -> Result<()> {
        match ir::callee(op) {
            Some("aie_acquire") => {
                let earlier = held.insert(self.port(op)?.id, ir::result(op).unwrap_or_default());
                // In the dialect a second acquire would give the first one's objects again.
                if earlier.is_some() {
                    let deed = "acquires from a channel whose objects it still holds";
                    return Err(self.refuse(op, deed, "acquire them all at once, or end the first accessor's scope"));
                }
            }
            Some("aie_release") => drop(held.remove(&self.port(op)?.id)),
            Some("aie_only_object") if self.viewed(op)?.count > 1 => {
                let deed = "uses several objects of a channel as one array, but they do not lie side by side";
                return Err(self.refuse(op, deed, "pass them one at a time, as accessor[i]"));
            }
            Some("aie_object") => {
                let (count, index) = (self.viewed(op)?.count, self.function().integer(&op.operands[1]));
                if let Some(index) = index.filter(|&index| index as u64 >= count) {
                    let deed = format!("uses object {index} of a channel, but acquired {count}");
                    return Err(self.refuse(op, deed, "index the object and then its element, as accessor[0][i]"));
                }
            }
            _ if op.successors.is_empty() => {
                // A pointer that may lead to several views, as one that is reused, need only lead to one that is held.
                let is_released =
                    |root: &Root| matches!(root, Root::View(view) if !held.values().any(|own| own == view));
                let mut roots = pointer_operands(op).map(|operand| self.pointers.of(operand));
                if roots.any(|roots| !roots.is_empty() && roots.iter().all(is_released)) {
                    let deed = "uses a channel's object after releasing it";
                    return Err(self.refuse(
                        op,
                        deed,
                        "keep the accessor in a variable for as long as the object is used",
                    ));
                }
            }
            _ => {}
        }
        Ok(())
    }
}
