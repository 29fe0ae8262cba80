//! Turns the function that LLVM made of each program into the body of an `aie.core`.

mod channels;
mod check;
mod link;
mod pointers;
mod raise;

pub use link::link;

use crate::design::{Design, Footprint, Kind, Part, PartId};
use crate::host::{Capture, Captures, Contents, Memory};
use crate::ir::{Function, Module, is_hint};
use crate::refusal;
use merlin_aie_device::Tile;
use merlin_mlir::{Location, Operation, Region};
use merlin_plugin::{Error, Result};
use pointers::{Pointers, Root};
use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Display;

/// An estimate of what a compiler for the core adds to its local variables, for saved registers and spills.
const FRAME_BYTES: u64 = 256;

pub struct Core {
    pub body: Region,
    pub stack_bytes: u64,
    /// Tables that it reads, each with the name of its value. They become buffers on its tile.
    pub constants: Vec<(String, Vec<u8>)>,
    /// The functions that could not be inlined, being recursive.
    pub helpers: Vec<Operation>,
    /// The last part that it uses, or itself.
    pub last_part: PartId,
}

impl Core {
    pub fn footprint(&self) -> Footprint {
        Footprint { stack: self.stack_bytes, constants: self.constants.iter().map(|(_, data)| data.len() as u64).sum() }
    }
}

/// All that is known of one core.
struct Program<'m> {
    module: &'m Module<'m>,
    memory: &'m Memory<'m>,
    design: &'m Design<'m>,
    captures: &'m Captures,
    id: PartId,
    tile: Tile,
    /// The core's own comes first.
    functions: Vec<&'m Function<'m>>,
    pointers: Pointers<'m>,
}

pub fn extract<'m>(
    module: &'m Module<'m>,
    design: &'m Design<'m>,
    captures: &'m Captures,
) -> Result<BTreeMap<PartId, Core>> {
    let (memory, mut cores) = (Memory::new(module), BTreeMap::new());
    for (id, part) in design.parts.iter().enumerate() {
        let Kind::Core(tile) = part.kind else { continue };
        let functions = module.called_from(&link::core_symbol(id));
        let pointers = Pointers::new(module, &memory, &functions);
        let program = Program { module, memory: &memory, design, captures, id, tile, functions, pointers };
        program.check()?;
        cores.insert(id, program.raise()?);
    }
    Ok(cores)
}

impl<'m> Program<'m> {
    fn function(&self) -> &'m Function<'m> {
        self.functions[0]
    }

    fn ops(&self) -> impl Iterator<Item = &'m Operation> {
        self.functions.iter().flat_map(|function| function.op.children()).filter(|op| !is_hint(op))
    }

    /// The symbols that the core's pointers may lead to.
    fn symbols(&self) -> BTreeSet<&'m str> {
        let roots = self.ops().flat_map(pointer_operands).flat_map(|operand| self.pointers.of(operand));
        roots.filter_map(|root| if let Root::Symbol(name) = root { Some(name) } else { None }).collect()
    }

    fn part(&self, symbol: &str) -> Option<(PartId, &'m Part)> {
        let Capture::Part(id) = self.captures.captures.get(symbol)? else { return None };
        Some((*id, &self.design.parts[*id]))
    }

    /// The contents of a constant, if they are known.
    fn constant(&self, symbol: &str) -> Option<&'m Contents> {
        self.module.globals.get(symbol)?.attribute("constant")?;
        let contents = &self.memory.objects[self.memory.symbols[symbol]].contents;
        (contents.is_known() && !contents.bytes.is_empty()).then_some(contents)
    }

    fn stack_bytes(&self) -> u64 {
        let size = |function: &Function, op: &Operation| {
            let count = function.integer(op.operands.first().filter(|_| op.name == "llvm.alloca")?)?;
            Some((self.module.layout_in(op, "elem_type")?.size as u64).saturating_mul(count as u64))
        };
        let sizes =
            self.functions.iter().flat_map(|function| function.op.children().filter_map(|op| size(function, op)));
        sizes.fold(FRAME_BYTES, u64::saturating_add).max(self.design.hardware.stack_bytes.into())
    }

    fn place(&self, op: &Operation) -> Location {
        self.module.place(op).unwrap_or_else(|| self.design.parts[self.id].place.clone())
    }

    /// `deed` follows "the program of tile (1, 4)".
    fn refuse(&self, op: &Operation, deed: impl Display, next_step: impl Display) -> Error {
        refusal(&self.place(op), format!("the program of {} {deed}", self.tile), next_step)
    }
}

fn pointer_operands(op: &Operation) -> impl Iterator<Item = &str> {
    op.operands.iter().zip(&op.operand_types).filter(|(_, ty)| ty.is("!llvm.ptr")).map(|(name, _)| name.as_str())
}
