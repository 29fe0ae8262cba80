//! The calls that `aie++.hpp` makes for each construct.

use super::Host;
use super::flow::Effect;
use super::memory::Origin;
use super::value::{Value, signed};
use crate::design::{Array, Channel, Kind, Part, PartId};
use merlin_aie_device::{Tile, TileKind};
use merlin_mlir::Operation;
use merlin_plugin::{Error, Result};

impl<'m> Host<'m> {
    pub fn marker(&mut self, op: &Operation, name: &str, effect: Effect, arguments: &[Value]) -> Result<Value> {
        let what = name.trim_start_matches("aie_");
        match (effect, arguments) {
            (Effect::Builds, _) => return self.build(op, what, arguments),
            (Effect::Runs, [device, ..]) => {
                let device = self.part(device).ok_or_else(|| self.unknown(op, "which device this runs"))?;
                self.started.insert(device);
                self.recorder.run(&self.memory, &self.design, device);
            }
            (Effect::Acquires, [channel, Value::Bits(port), ..]) => self.check_host_end(op, channel, *port)?,
            _ => {}
        }
        Ok(Value::Unknown)
    }

    fn build(&mut self, op: &Operation, what: &str, arguments: &[Value]) -> Result<Value> {
        if let Some(doubt) = &self.doubt {
            let cause =
                format!("whether this {what} is made is known only at run time, by the branch at {}", doubt.place);
            return Err(self.refuse(
                op,
                cause,
                "a design is fixed when it is compiled, so make the condition a constant",
            ));
        }
        let owner = match arguments.first().filter(|_| what != "device") {
            Some(owner) => Some(self.part(owner).ok_or_else(|| self.unknown(op, &format!("where this {what} is")))?),
            None => None,
        };
        let device = owner.map_or(self.design.parts.len(), |owner| self.design.parts[owner].device);
        let kind = self.describe(what, arguments).ok_or_else(|| match what {
            "channel" => self.unknown(op, "this channel's depth, or the tile that it leads to,"),
            _ => self.unknown(op, &format!("this {what}")),
        })?;
        let named_before = if let Kind::Tile(tile) = kind { self.design.tile(device, tile) } else { None };
        let id = match named_before {
            Some(id) => id,
            None if self.started.contains(&device) => {
                let cause = format!("this {what} is added after its device has run");
                return Err(self.refuse(
                    op,
                    cause,
                    "complete the design before the first `run()`, or use a second device",
                ));
            }
            None => {
                self.visits.clear();
                self.design.add(Part { device, place: self.place(op), kind })?
            }
        };
        if let ("program", [_, entry, closure]) = (what, arguments) {
            self.record_program(op, id, entry, closure)?;
        }
        Ok(Value::start_of(self.memory.allocate(Origin::Part(id), None)))
    }

    fn describe(&self, what: &str, arguments: &[Value]) -> Option<Kind> {
        let number = |position: usize| arguments.get(position)?.bits();
        let tile = |position: usize| match self.design.parts[self.part(arguments.get(position)?)?].kind {
            Kind::Tile(tile) => Some(tile),
            _ => None,
        };
        let array = |first: usize| Some(Array::new(number(first)? as u8, number(first + 1)?, number(first + 2)?));
        Some(match what {
            "device" => Kind::Device,
            "tile" => Kind::Tile(Tile { column: signed(number(1)?, 32), row: signed(number(2)?, 32) }),
            "buffer" => Kind::Buffer { tile: tile(0)?, array: array(1)? },
            "channel" => Kind::Channel(Channel { from: tile(0)?, to: tile(1)?, object: array(2)?, depth: number(5)? }),
            _ => Kind::Core(tile(0)?),
        })
    }

    fn record_program(&mut self, op: &Operation, core: PartId, entry: &Value, closure: &Value) -> Result<()> {
        let (Some(Origin::Function(entry)), Some(closure)) = (self.memory.origin(entry), closure.pointer()) else {
            return Err(self.unknown(op, "this program"));
        };
        let contents = &self.memory.objects[closure.object].contents;
        if contents.bytes.is_empty() {
            let cause = "what this program captures by value would not fit a tile's memory";
            return Err(self.refuse(op, cause, "send the data through a channel, a piece at a time"));
        }
        if !contents.is_known() {
            let cause = "this program captures a value that is known only at run time";
            return Err(self.refuse(op, cause, "have the host write it to a buffer, and read it there"));
        }
        self.recorder.program(&self.memory, core, entry, closure.object);
        Ok(())
    }

    fn check_host_end(&self, op: &Operation, channel: &Value, port: u64) -> Result<()> {
        let Some(Kind::Channel(channel)) = self.part(channel).map(|id| &self.design.parts[id].kind) else {
            return Ok(());
        };
        let end = channel.end(port);
        if self.design.hardware.kind(end) == Some(TileKind::Shim) {
            return Ok(());
        }
        let cause = format!("the host uses the end of a channel that belongs to {end}");
        Err(self.refuse(op, cause, "move this into that tile's program, or put this end on a shim tile, in row 0"))
    }

    fn part(&self, handle: &Value) -> Option<PartId> {
        let Origin::Part(id) = self.memory.origin(handle)? else { return None };
        Some(id)
    }

    fn unknown(&self, op: &Operation, what: &str) -> Error {
        let cause = format!("{what} is known only at run time");
        self.refuse(op, cause, "a design is fixed when it is compiled, so make it from constants")
    }
}
