//! Commands, and the opcodes of `abi_version` 0.2.

use super::body;
use super::fields::{Fields, Result};
use crate::generic::{Binary, Generic};
use crate::op::{Contract, Convolve, Pool, PoolKind, Scaled, Scan, Stage, Update, Window, ZeroPoints};
use crate::{Accumulation, Command, CommandBuffer, Op, Scalar, Verified};
use indexmap::IndexSet;
use serde_json::Value;

pub const OPCODES: [&str; 8] = ["CONTRACT", "CONVOLVE", "POOL", "VIEW", "GENERIC", "UPDATE", "SCAN", "SCALED_CONTRACT"];

/// One of a buffer's `commands`, whatever its opcode.
#[derive(Default)]
pub struct Entry {
    pub opcode: String,
    pub operands: Fields,
    pub attributes: Fields,
}

impl TryFrom<Value> for Entry {
    type Error = String;

    fn try_from(value: Value) -> Result<Self> {
        let mut fields = Fields::of(value)?;
        let opcode = fields.need("opcode")?;
        let (operands, attributes) = (fields.object("operands")?, fields.object("attributes")?);
        fields.only("key of a command", &[]).map(|()| Self { opcode, operands, attributes })
    }
}

impl From<Entry> for Value {
    fn from(entry: Entry) -> Self {
        let mut fields = Fields::default();
        fields.put("opcode", entry.opcode);
        fields.nest("operands", entry.operands);
        fields.nest("attributes", entry.attributes);
        fields.into()
    }
}

impl TryFrom<Entry> for Command {
    type Error = String;

    fn try_from(Entry { opcode, mut operands, mut attributes }: Entry) -> Result<Self> {
        let (layer, operator) = (attributes.take("layer")?, attributes.take("operator")?);
        let op = read_op(&opcode, &mut operands, &mut attributes)?;
        let (dst, further) = (operands.need("dst")?, numbered(&mut operands, "dst", 1)?);
        operands.only("operand", &[])?;
        let mut accumulation = Accumulation::default();
        if matches!(op, Op::Contract(_) | Op::Convolve(_)) {
            accumulation.fused = attributes.take("fused_multiply_add")?.unwrap_or(false);
            accumulation.narrow = attributes.take("accumulate_in")?;
            accumulation.flushes = attributes.take("flush_subnormals")?.unwrap_or(false);
            accumulation.tree = attributes.take("tree")?;
        }
        Ok(Self { op, dst, further, layer, operator, accumulation, extra: attributes.0 })
    }
}

/// The names under the keys that are `stem` and a number, from `first` up.
fn numbered(operands: &mut Fields, stem: &str, first: usize) -> Result<Vec<String>> {
    let keys = (first..).map(|index| format!("{stem}{index}"));
    let names = keys.map_while(|key| operands.0.swap_remove(&key).map(|name| (key, name)));
    names
        .map(|(key, name)| name.as_str().map(String::from).ok_or_else(|| format!("`{key}`: expected a name")))
        .collect()
}

fn read_op(opcode: &str, operands: &mut Fields, attributes: &mut Fields) -> Result<Op> {
    Ok(match opcode {
        "CONTRACT" => Op::Contract(Contract {
            lhs: operands.need("lhs")?,
            rhs: operands.need("rhs")?,
            zero_points: read_zero_points(attributes)?,
            epilogue: read_epilogue(attributes)?,
        }),
        "CONVOLVE" => Op::Convolve(Convolve {
            input: operands.need("input")?,
            weights: operands.need("weights")?,
            window: read_window(attributes)?,
            groups: attributes.take("groups")?.unwrap_or(1),
            zero_points: read_zero_points(attributes)?,
            epilogue: read_epilogue(attributes)?,
        }),
        "SCALED_CONTRACT" => Op::Scaled(Scaled {
            lhs: operands.need("lhs")?,
            rhs: operands.need("rhs")?,
            scales: [operands.need("lhs_scales")?, operands.need("rhs_scales")?],
        }),
        "POOL" => Op::Pool(Pool {
            input: operands.need("input")?,
            kind: match attributes.need::<String>("kind")?.as_str() {
                "max" => PoolKind::Max,
                "sum" => PoolKind::Sum,
                other => return Err(format!("`kind`: expected \"max\" or \"sum\", found {other:?}")),
            },
            window: read_window(attributes)?,
            pad_value: attributes.need("pad_value")?,
        }),
        "VIEW" => Op::View { src: operands.need("src")? },
        "GENERIC" => {
            let tensors = numbered(operands, "in", 0)?;
            let parse =
                |key, lines: Vec<String>| body::parse(&lines, &tensors).map_err(|cause| format!("`{key}`: {cause}"));
            Op::Generic(Generic {
                reduce: attributes.take("reduce")?.unwrap_or_default(),
                init: parse("init", attributes.take("init")?.unwrap_or_default())?,
                body: parse("body", attributes.need("body")?)?,
            })
        }
        "UPDATE" => Op::Update(Update {
            base: operands.need("base")?,
            slices: operands.need("slices")?,
            starts: operands.need("starts")?,
            combine: attributes.take::<String>("combine")?.as_deref().map(combination).transpose()?,
        }),
        "SCAN" => Op::Scan(Scan {
            initial: operands.need("initial")?,
            sequence: operands.need("sequence")?,
            shared: numbered(operands, "in", 0)?,
            step: read_step(attributes)?.into(),
        }),
        _ => return Err(format!("`{opcode}` is none of {}; `merlin_upstream` reads upstream's", OPCODES.join(", "))),
    })
}

/// `takes` orders its inputs, so that a tool that sorts the file's keys cannot swap the state and the item.
fn read_step(attributes: &mut Fields) -> Result<Verified> {
    let step = CommandBuffer::from_json(&attributes.need::<Value>("step")?.to_string());
    let mut step = step.map_err(|error| format!("`step`: {error}"))?;
    let takes: Vec<String> = attributes.need("takes")?;
    let places: IndexSet<_> = takes.iter().collect();
    step.tensors.sort_by_cached_key(|name, _| places.get_index_of(name).unwrap_or(usize::MAX));
    let step = step.verify().map_err(|error| format!("`step`: {error}"))?;
    if step.inputs() != takes {
        return Err(format!("`takes` must list each input of the step once: {}", step.inputs().join(", ")));
    }
    Ok(step)
}

fn combination(name: &str) -> Result<Binary> {
    let found = Update::COMBINATIONS.into_iter().find(|(known, _)| *known == name);
    found.map(|(_, op)| op).ok_or_else(|| format!("`combine`: expected add, mul, min or max, found {name:?}"))
}

impl From<&Command> for Entry {
    fn from(command: &Command) -> Self {
        let (mut operands, mut attributes) = (Fields::default(), Fields::default());
        attributes.put("layer", &command.layer);
        attributes.put("operator", &command.operator);
        let opcode = write_op(&command.op, &mut operands, &mut attributes).into();
        attributes.put("fused_multiply_add", unless(command.accumulation.fused, false));
        attributes.put("accumulate_in", command.accumulation.narrow);
        attributes.put("flush_subnormals", unless(command.accumulation.flushes, false));
        attributes.put("tree", command.accumulation.tree);
        operands.put("dst", &command.dst);
        command.further.iter().zip(1..).for_each(|(name, index)| operands.put(&format!("dst{index}"), name));
        Self { opcode, operands, attributes: attributes.with(&command.extra) }
    }
}

fn write_op(op: &Op, operands: &mut Fields, attributes: &mut Fields) -> &'static str {
    match op {
        Op::Contract(op) => {
            operands.put("lhs", &op.lhs);
            operands.put("rhs", &op.rhs);
            write_sums(&op.zero_points, &op.epilogue, attributes);
            "CONTRACT"
        }
        Op::Convolve(op) => {
            operands.put("input", &op.input);
            operands.put("weights", &op.weights);
            write_window(&op.window, attributes);
            attributes.put("groups", unless(op.groups, 1));
            write_sums(&op.zero_points, &op.epilogue, attributes);
            "CONVOLVE"
        }
        Op::Scaled(op) => {
            let keys = ["lhs", "rhs", "lhs_scales", "rhs_scales"];
            keys.into_iter()
                .zip([&op.lhs, &op.rhs].into_iter().chain(&op.scales))
                .for_each(|(key, name)| operands.put(key, name));
            "SCALED_CONTRACT"
        }
        Op::Pool(op) => {
            operands.put("input", &op.input);
            attributes.put("kind", if op.kind == PoolKind::Max { "max" } else { "sum" });
            write_window(&op.window, attributes);
            attributes.put("pad_value", op.pad_value);
            "POOL"
        }
        Op::View { src } => {
            operands.put("src", src);
            "VIEW"
        }
        Op::Generic(op) => {
            let tensors: IndexSet<_> = op.operands().collect();
            tensors.iter().enumerate().for_each(|(index, name)| operands.put(&format!("in{index}"), name));
            attributes.put("reduce", unless(&op.reduce[..], &[]));
            attributes.put("init", unless(body::print(&op.init, &tensors), Vec::new()));
            attributes.put("body", body::print(&op.body, &tensors));
            "GENERIC"
        }
        Op::Update(op) => {
            operands.put("base", &op.base);
            operands.put("slices", &op.slices);
            operands.put("starts", &op.starts);
            attributes.put("combine", Update::COMBINATIONS.iter().find(|it| Some(it.1) == op.combine).map(|it| it.0));
            "UPDATE"
        }
        Op::Scan(op) => {
            operands.put("initial", &op.initial);
            operands.put("sequence", &op.sequence);
            op.shared.iter().enumerate().for_each(|(index, name)| operands.put(&format!("in{index}"), name));
            attributes.put("takes", op.step.inputs());
            attributes.put("step", op.step.buffer().to_json().parse::<Value>().expect("a buffer prints as JSON"));
            "SCAN"
        }
    }
}

fn unless<T: PartialEq>(value: T, default: T) -> Option<T> {
    (value != default).then_some(value)
}

fn read_window(fields: &mut Fields) -> Result<Window> {
    let (stride, padding, dilation) = (fields.take("stride")?, fields.take("padding")?, fields.take("dilation")?);
    Ok(Window::sliding(fields.need("size")?, stride, padding, dilation))
}

fn write_window(window: &Window, fields: &mut Fields) {
    let ([top, left], [bottom, right]) = (window.pad_before, window.pad_after);
    fields.put("size", window.size);
    fields.put("stride", unless(window.stride, [1, 1]));
    fields.put("padding", unless([top, left, bottom, right], [0; 4]));
    fields.put("dilation", unless(window.dilation, [1, 1]));
}

fn read_zero_points(fields: &mut Fields) -> Result<ZeroPoints> {
    let lhs = fields.take("lhs_zero_point")?.unwrap_or(0);
    Ok(ZeroPoints { lhs, rhs: fields.take("rhs_zero_points")?.unwrap_or_default() })
}

fn write_sums(zero_points: &ZeroPoints, epilogue: &[Stage], fields: &mut Fields) {
    fields.put("lhs_zero_point", unless(zero_points.lhs, 0));
    fields.put("rhs_zero_points", unless(&zero_points.rhs[..], &[]));
    fields.put("epilogue", unless(epilogue.iter().map(write_stage).collect(), Vec::new()));
}

fn read_epilogue(fields: &mut Fields) -> Result<Vec<Stage>> {
    let stages: Vec<Value> = fields.take("epilogue")?.unwrap_or_default();
    stages.into_iter().map(read_stage).collect::<Result<_>>().map_err(|cause| format!("`epilogue`: {cause}"))
}

/// A stage is an object whose one key is its name.
fn read_stage(value: Value) -> Result<Stage> {
    let mut fields = Fields::of(value)?;
    let name = fields.0.keys().next().cloned().unwrap_or_default();
    let mut inner = Fields::default();
    let stage = match name.as_str() {
        "bias" => Stage::Bias(fields.need(&name)?),
        "scale" => Stage::Scale(fields.need::<Vec<Scalar>>(&name)?.iter().map(|x| x.as_f64() as f32).collect()),
        "shift" => Stage::Shift(fields.need(&name)?),
        "rescale" => {
            inner = fields.object(&name)?;
            let pairs = inner.need::<Vec<(i32, u32)>>("multipliers")?;
            let multipliers = pairs.into_iter().map(|(factor, shift)| crate::Multiplier { factor, shift }).collect();
            Stage::Rescale(crate::Rescale { multipliers, rounds_twice: inner.need("rounds_twice")? })
        }
        "offset" => Stage::Offset(fields.need(&name)?),
        "clamp" => {
            inner = fields.object(&name)?;
            Stage::Clamp { min: inner.take("min")?, max: inner.take("max")? }
        }
        "maxpool" => {
            inner = fields.object(&name)?;
            Stage::MaxPool { window: read_window(&mut inner)?, pad_value: inner.need("pad_value")? }
        }
        _ => return Err(format!("`{name}` is not a known stage")),
    };
    fields.with(&inner.0).only("key of this stage", &[])?;
    Ok(stage)
}

fn write_stage(stage: &Stage) -> Value {
    let (mut fields, mut inner) = (Fields::default(), Fields::default());
    match stage {
        Stage::Bias(name) => fields.put("bias", name),
        Stage::Scale(factors) => fields.put("scale", Vec::from_iter(factors.iter().map(|&x| Scalar::Float(x.into())))),
        Stage::Shift(shift) => fields.put("shift", shift),
        Stage::Rescale(rescale) => {
            inner.put("multipliers", Vec::from_iter(rescale.multipliers.iter().map(|it| (it.factor, it.shift))));
            inner.put("rounds_twice", rescale.rounds_twice);
            fields.put("rescale", inner.0);
        }
        Stage::Offset(offset) => fields.put("offset", offset),
        Stage::Clamp { min, max } => {
            inner.put("min", min);
            inner.put("max", max);
            fields.put("clamp", inner.0);
        }
        Stage::MaxPool { window, pad_value } => {
            write_window(window, &mut inner);
            inner.put("pad_value", pad_value);
            fields.put("maxpool", inner.0);
        }
    }
    fields.into()
}
