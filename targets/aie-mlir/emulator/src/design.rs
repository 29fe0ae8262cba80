//! The cores, buffers and FIFOs of a module, numbered as the runtime knows them.

use indexmap::IndexSet;
use merlin_aie_device::Tile;
use merlin_mlir::{Attribute, Operation, Scalar, Type};
use merlin_plugin::{Error, Result};
use std::collections::HashMap;
use std::fmt::Display;

#[derive(Default)]
pub struct Design {
    pub devices: usize,
    pub cores: Vec<Core>,
    pub buffers: Vec<Buffer>,
    pub fifos: Vec<Fifo>,
    pub ends: Vec<End>,
    /// The source lines that messages may name.
    pub sites: IndexSet<String>,
}

#[derive(Clone, Copy)]
pub struct Core {
    pub device: usize,
    pub tile: Tile,
    pub site: usize,
    /// Whether no path leads to its end.
    pub is_endless: bool,
}

pub struct Buffer {
    pub device: usize,
    pub tile: Tile,
    /// The SSA value that stands for it.
    pub value: String,
    pub name: String,
    pub bytes: usize,
    pub initial: Option<Vec<u8>>,
    pub users: Vec<usize>,
}

pub struct Fifo {
    pub device: usize,
    pub symbol: String,
    pub name: String,
    pub depth: usize,
    pub bytes: usize,
    /// The producer's end, which those of the consumers follow.
    pub first_end: usize,
    pub consumers: usize,
}

pub struct End {
    pub fifo: usize,
    pub tile: Tile,
}

impl Design {
    /// Adds a device from the ops directly inside it.
    pub fn add_device(&mut self, ops: &[Operation]) -> Result<()> {
        let device = self.devices;
        self.devices += 1;
        let definitions: HashMap<_, _> = ops.iter().filter_map(|op| Some((&op.results.first()?.0, op))).collect();
        let tile = |op: &Operation, index: usize| {
            let tile = op.operands.get(index).and_then(|value| definitions.get(value));
            let tile = tile.ok_or_else(|| malformed(op, "lacks a tile"))?;
            Ok::<_, Error>(Tile { column: number(tile, "col")?, row: number(tile, "row")? })
        };
        for op in ops {
            match op.name.as_str() {
                "aie.core" => {
                    let site = self.site(op);
                    self.cores.push(Core { device, tile: tile(op, 0)?, site, is_endless: false });
                }
                "aie.buffer" => {
                    let (tile, bytes) = (tile(op, 0)?, bytes(op, op.result_types.first())?);
                    let (value, name, initial) = (op.result(0).name, name(op), initial_contents(op, bytes)?);
                    self.buffers.push(Buffer { device, tile, value, name, bytes, initial, users: Vec::new() });
                }
                "aie.objectfifo" => {
                    let tiles = (0..op.operands.len().max(2)).map(|index| tile(op, index));
                    self.add_fifo(device, op, tiles.collect::<Result<_>>()?)?;
                }
                "aie.tile" | "aie.end" => {}
                _ if op.dialect() == "aie" => return Err(malformed(op, "is not among the ops that are emulated")),
                _ => {}
            }
        }
        Ok(())
    }

    fn add_fifo(&mut self, device: usize, op: &Operation, tiles: Vec<Tile>) -> Result<()> {
        let object = match op.attribute("elemType") {
            Some(Attribute::Type(Type::Named(ty))) => ty.strip_prefix("!aie.objectfifo<"),
            _ => None,
        };
        let object = object.and_then(|ty| Type::parse(ty.strip_suffix('>')?).ok());
        let (fifo, first_end) = (self.fifos.len(), self.ends.len());
        let (depth, bytes) = (number(op, "elemNumber")?, bytes(op, object.as_ref())?);
        let symbol = op.symbol().filter(|_| depth > 0).ok_or_else(|| malformed(op, "needs a name and a depth"))?.into();
        self.fifos.push(Fifo { device, symbol, name: name(op), depth, bytes, first_end, consumers: tiles.len() - 1 });
        self.ends.extend(tiles.into_iter().map(|tile| End { fifo, tile }));
        Ok(())
    }

    /// The end of a FIFO that a core's acquire or release names.
    pub fn end(&self, core: usize, op: &Operation) -> Result<usize> {
        let (Core { device, tile, .. }, produces) = (self.cores[core], number::<u8>(op, "port")? == 0);
        let is_named = |fifo: &&Fifo| op.attribute("objFifo_name") == Some(&Attribute::symbol(&fifo.symbol));
        let fifo = self.fifos.iter().filter(|fifo| fifo.device == device).find(is_named);
        let fifo = fifo.ok_or_else(|| malformed(op, "names no FIFO"))?;
        let fits = |&end: &usize| self.ends[end].tile == tile && produces == (end == fifo.first_end);
        let end = (fifo.first_end..=fifo.first_end + fifo.consumers).find(fits);
        end.ok_or_else(|| malformed(op, format!("uses an end of {} that is not at {tile}", fifo.symbol)))
    }

    pub fn site(&mut self, op: &Operation) -> usize {
        self.sites.insert_full(line_of(op)).0
    }
}

/// The function that holds a core's body.
pub fn entry(core: usize) -> String {
    format!("aie_core_{core}")
}

pub fn number<T: TryFrom<i64>>(op: &Operation, name: &str) -> Result<T> {
    let value = op.attribute(name).and_then(Attribute::as_i64).and_then(|value| value.try_into().ok());
    value.ok_or_else(|| malformed(op, format!("needs a number for `{name}`")))
}

pub fn malformed(op: &Operation, problem: impl Display) -> Error {
    Error::refused(format!("{}: {} {problem}", line_of(op), op.name))
}

fn line_of(op: &Operation) -> String {
    op.source().map_or("an unknown line".into(), |place| format!("{}:{}", place.file, place.line))
}

fn bytes(op: &Operation, ty: Option<&Type>) -> Result<usize> {
    let size = ty.and_then(Type::memref).filter(|memref| memref.is_dense()).and_then(|memref| {
        let (Scalar::Integer { bits, .. } | Scalar::Float { bits }) = memref.element.scalar()? else { return None };
        memref.static_shape()?.into_iter().try_fold(bits.div_ceil(8) as usize, usize::checked_mul)
    });
    size.filter(|&size| size > 0).ok_or_else(|| malformed(op, "needs a dense memref of numbers with a static shape"))
}

/// What messages call a buffer or a FIFO, whose symbol the user never wrote.
fn name(op: &Operation) -> String {
    let line = op.source().map(|place| format!(" (line {})", place.line)).unwrap_or_default();
    format!("{}{line}", op.symbol().unwrap_or("a buffer").escape_debug())
}

fn initial_contents(buffer: &Operation, bytes: usize) -> Result<Option<Vec<u8>>> {
    let Some(value) = buffer.attribute("initial_value") else { return Ok(None) };
    let digits = match value {
        Attribute::Typed(dense, _) => match &**dense {
            Attribute::Dense(Some(items)) => items.as_str().and_then(|text| text.strip_prefix("0x")),
            _ => None,
        },
        _ => None,
    };
    let listed = || Some(value.as_integers()?.into_iter().map(|byte| byte as u8).collect());
    let contents = digits.map_or_else(listed, |digits| hex::decode(digits).ok()).filter(|all| all.len() == bytes);
    contents.map(Some).ok_or_else(|| malformed(buffer, "needs its initial value as bytes"))
}
