//! Writes each device with its parts in program order.

use crate::cores::Core;
use crate::design::{Array, Design, Kind, PartId};
use crate::emitter::{Emitter, value};
use merlin_aie_device::Tile;
use merlin_mlir::{Attribute, Block, Document, Operation, Region, Type, Value};
use std::collections::{BTreeMap, BTreeSet};

pub fn module(design: &Design, mut cores: BTreeMap<PartId, Core>) -> Document {
    let mut devices = Vec::new();
    for (id, part) in design.parts.iter().enumerate().filter(|(_, part)| matches!(part.kind, Kind::Device)) {
        let mut emitter = Emitter::new(&part.place);
        let body = device_body(design, id, &mut cores);
        emitter.op("aie.device", &[], [("device", integer(design.hardware.code()))], None);
        emitter.last().regions.push(region(body));
        devices.extend(emitter.take());
    }
    let module = Operation { name: "builtin.module".into(), regions: vec![region(devices)], ..Operation::default() };
    Document { operations: vec![module], ..Document::default() }
}

fn device_body(design: &Design, device: PartId, cores: &mut BTreeMap<PartId, Core>) -> Vec<Operation> {
    let mut ids: Vec<_> = (device + 1..design.parts.len()).filter(|&id| design.parts[id].device == device).collect();
    ids.sort_by_key(|id| cores.get(id).map_or((*id, false), |core| (core.last_part, true)));
    let (mut emitter, mut constants, mut helpers) = (Emitter::new(&design.parts[device].place), 0, BTreeSet::new());
    for id in ids {
        emitter.locate(&design.parts[id].place);
        match &design.parts[id].kind {
            Kind::Device => {}
            Kind::Tile(at) => {
                emitter.op("aie.tile", &[], [("col", integer(at.column)), ("row", integer(at.row))], Some(tile(*at)));
            }
            Kind::Buffer { tile, array } => buffer(&mut emitter, *tile, &design.symbol(id), design.symbol(id), array),
            Kind::Channel(channel) => {
                let fifo = Type::named(format!("!aie.objectfifo<{}>", channel.object.memref()));
                let properties = [
                    ("sym_name", Attribute::String(design.symbol(id))),
                    ("elemNumber", integer(channel.depth as i64)),
                    ("elemType", Attribute::Type(fifo)),
                    ("dimensionsToStream", Attribute::Opaque("#aie<bd_dim_layout_array[]>".into())),
                    (
                        "dimensionsFromStreamPerConsumer",
                        Attribute::Opaque("#aie<bd_dim_layout_array_array[[]]>".into()),
                    ),
                ];
                emitter.op("aie.objectfifo", &[tile(channel.from), tile(channel.to)], properties, None);
            }
            Kind::Core(at) => {
                let core = cores.remove(&id).expect("each core was extracted");
                for (name, data) in &core.constants {
                    let array = Array::of_bytes(data.len() as u64);
                    buffer(&mut emitter, *at, name, format!("constant{constants}"), &array);
                    let initial = format!("dense<\"0x{}\"> : tensor<{}xi8>", hex::encode_upper(data), data.len());
                    emitter.last().properties.insert("initial_value".into(), Attribute::Opaque(initial));
                    constants += 1;
                }
                let result = value(&format!("core_{}_{}", at.column, at.row), "index");
                emitter.op("aie.core", &[tile(*at)], [("stack_size", integer(core.stack_bytes as i64))], Some(result));
                emitter.last().regions.push(core.body);
                let is_new = |helper: &Operation| helpers.insert(helper.symbol().map(String::from));
                emitter.extend(core.helpers.into_iter().filter(is_new));
            }
        }
    }
    emitter.take()
}

fn buffer(emitter: &mut Emitter, at: Tile, name: &str, symbol: String, array: &Array) {
    let result = Value { name: name.into(), ty: array.memref() };
    emitter.op("aie.buffer", &[tile(at)], [("sym_name", Attribute::String(symbol))], Some(result));
}

fn region(operations: Vec<Operation>) -> Region {
    // Without a label, an empty block would read as no block.
    let label = operations.is_empty().then(|| "bb0".into());
    Region { blocks: vec![Block { label, operations, ..Block::default() }] }
}

fn tile(at: Tile) -> Value {
    value(&format!("tile_{}_{}", at.column, at.row), "index")
}

fn integer(value: impl Into<i64>) -> Attribute {
    Attribute::integer(value.into(), "i32")
}
