//! Writes each device with its parts in program order.

use crate::cores::Core;
use crate::design::{Array, Design, Kind, PartId};
use merlin_aie_device::{Tile, ops};
use merlin_mlir::{Attribute, Document, Operation, Rewriter, Value};
use std::collections::{BTreeMap, BTreeSet};

pub fn module(design: &Design, mut cores: BTreeMap<PartId, Core>) -> Document {
    let mut out = Rewriter::default();
    for (id, part) in design.parts.iter().enumerate().filter(|(_, part)| matches!(part.kind, Kind::Device)) {
        out.locate(&part.place);
        ops::device(&mut out, design.hardware, device_body(design, id, &mut cores));
    }
    let module = Operation { name: "builtin.module".into(), regions: vec![out.take().into()], ..Operation::default() };
    Document { operations: vec![module], ..Document::default() }
}

fn device_body(design: &Design, device: PartId, cores: &mut BTreeMap<PartId, Core>) -> Vec<Operation> {
    let mut ids: Vec<_> = (device + 1..design.parts.len()).filter(|&id| design.parts[id].device == device).collect();
    ids.sort_by_key(|id| cores.get(id).map_or((*id, false), |core| (core.last_part, true)));
    let (out, mut constants, mut helpers) = (&mut Rewriter::default(), 0, BTreeSet::new());
    for id in ids {
        out.locate(&design.parts[id].place);
        match &design.parts[id].kind {
            Kind::Device => {}
            Kind::Tile(at) => ops::tile(out, *at),
            Kind::Buffer { tile, array } => buffer(out, *tile, &design.symbol(id), design.symbol(id), array, None),
            Kind::Channel(channel) => {
                let tiles = [channel.from, channel.to];
                ops::fifo(out, &design.symbol(id), &tiles, channel.depth as i64, channel.object.memref());
            }
            Kind::Core(at) => {
                let core = cores.remove(&id).expect("each core was extracted");
                for (name, data) in &core.constants {
                    let array = Array::of_bytes(data.len() as u64);
                    buffer(out, *at, name, format!("constant{constants}"), &array, Some(data));
                    constants += 1;
                }
                ops::core(out, *at, Some(core.stack_bytes as i64), core.body);
                let is_new = |helper: &Operation| helpers.insert(helper.symbol().map(String::from));
                core.helpers.into_iter().filter(is_new).for_each(|helper| out.insert(helper));
            }
        }
    }
    out.take()
}

fn buffer(out: &mut Rewriter, at: Tile, name: &str, symbol: String, array: &Array, contents: Option<&[u8]>) {
    let dense = |data: &[u8]| format!("dense<\"0x{}\"> : tensor<{}xi8>", hex::encode_upper(data), data.len());
    out.op("aie.buffer")
        .operands([&at.value()])
        .property("sym_name", Attribute::String(symbol))
        .properties(contents.map(|data| ("initial_value", Attribute::Opaque(dense(data)))))
        .giving([Value { name: name.into(), ty: array.memref() }]);
}
