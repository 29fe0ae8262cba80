//! A document as JSON, and the operands and attributes of upstream's opcodes.

use crate::document::{Document, Instruction, Step};
use crate::op::{Epilogue, Im2colRecipe, RowFunction, Sliding, UpstreamOp};
use bytes::Bytes;
use merlin_buffer::JsonError;
use merlin_buffer::json::{self, Entry, Fields, OPCODES, Result};
use serde_json::Value;

impl Document {
    pub fn from_json(text: &str) -> Result<Self, JsonError> {
        Self::from_json_detached(text, &[])
    }

    /// Reads a text in which `data_payload` is an index into `payloads`.
    pub fn from_json_detached(text: &str, payloads: &[Bytes]) -> Result<Self, JsonError> {
        let (buffer, steps) = json::read(text, payloads, Step::try_from)?;
        let document = Self { buffer, steps };
        let params = document.shift().and(document.recipes());
        params.map_err(|cause| JsonError { place: "top level".into(), cause: format!("`params`: {cause}") })?;
        Ok(document)
    }

    pub fn to_json(&self) -> String {
        json::write(&self.buffer, self.steps.iter().map(Entry::from), None)
    }
}

impl TryFrom<Entry> for Step {
    type Error = String;

    fn try_from(entry: Entry) -> Result<Self> {
        if OPCODES.contains(&&*entry.opcode) {
            return entry.try_into().map(Self::Ours);
        }
        let Entry { opcode, mut operands, mut attributes } = entry;
        let layer = attributes.take("layer")?;
        let op = read(&opcode, &mut operands, &mut attributes)?;
        let dst = match op {
            UpstreamOp::Evict => operands.take("src")?.map_or_else(|| operands.need("handle"), Ok)?,
            _ => operands.need("dst")?,
        };
        operands.only("operand", &[]).map(|()| Self::Upstream(Instruction { op, dst, layer, extra: attributes.0 }))
    }
}

impl From<&Step> for Entry {
    fn from(step: &Step) -> Self {
        let Instruction { op, dst, layer, extra } = match step {
            Step::Ours(command) => return command.into(),
            Step::Upstream(instruction) => instruction,
        };
        let (mut operands, mut attributes) = (Fields::default(), Fields::default());
        op.keyed_operands().into_iter().for_each(|(key, name)| operands.put(key, name));
        operands.put(if *op == UpstreamOp::Evict { "handle" } else { "dst" }, dst);
        attributes.put("layer", layer);
        write(op, &mut attributes);
        Self { opcode: op.opcode().into(), operands, attributes: attributes.with(extra) }
    }
}

/// Upstream names these opcodes and attributes, but none of its engines says what they compute.
#[rustfmt::skip]
const UNCONFIRMED: [&str; 15] = [
    "K_CHAIN", "DEPTHWISE_CONV2D", "LAYERNORM", "GEGLU", "ATTENTION_FULL", "CONV", "MATMUL_BATCHED", "FENCE",
    "AFFINE_MAP", "CONCAT", "INSERT_SLICE", "FILL", "WINDOW_SUM", "form", "acc_scale_by_column",
];

/// Leaves `dst` in `operands`, and in `attributes` whatever the op does not read.
fn read(opcode: &str, operands: &mut Fields, attributes: &mut Fields) -> Result<UpstreamOp> {
    if let Some(name) = UNCONFIRMED.iter().find(|&&name| name == opcode || attributes.0.contains_key(name)) {
        return Err(format!("upstream does not define the arithmetic of `{name}`; express it with other opcodes"));
    }
    let op = match opcode {
        "RES_PACK" => UpstreamOp::ResPack {
            src: operands.need("src")?,
            scale: operands.take("scale")?,
            dequant_axis: attributes.take("dequant_axis")?,
        },
        "MATMUL" | "MATMUL_RESIDENT" => {
            UpstreamOp::Matmul { lhs: operands.need("lhs")?, rhs: operands.need("rhs")?, resident: opcode != "MATMUL" }
        }
        "COMMIT" => UpstreamOp::Commit { src: operands.need("src")?, epilogue: read_epilogue(operands, attributes)? },
        "EVICT" => UpstreamOp::Evict,
        "CONV2D" => UpstreamOp::Conv2d {
            ifm: operands.need("ifm")?,
            weight: operands.need("weight")?,
            kernel: attributes.need("kernel")?,
            sliding: read_sliding(attributes)?,
            epilogue: read_epilogue(operands, attributes)?,
        },
        "BATCHED_MATMUL" => UpstreamOp::BatchedMatmul {
            a: operands.need("a")?,
            w: operands.need("w")?,
            output_dtype: attributes.take("output_dtype")?,
        },
        "ATTENTION_QK" => UpstreamOp::AttentionQk {
            q: operands.need("q")?,
            k: operands.need("k")?,
            epilogue: read_epilogue(operands, attributes)?,
        },
        "ATTENTION_PV" => UpstreamOp::AttentionPv {
            p: operands.need("p")?,
            v: operands.need("v")?,
            epilogue: read_epilogue(operands, attributes)?,
        },
        "BIAS_ADD" => UpstreamOp::BiasAdd {
            src: operands.need("src")?,
            bias: operands.need("bias")?,
            epilogue: read_epilogue(operands, attributes)?,
        },
        "RESIDUAL_ADD" => UpstreamOp::ResidualAdd {
            lhs: operands.need("lhs")?,
            rhs: operands.need("rhs")?,
            scales: [attributes.need("lhs_scale")?, attributes.need("rhs_scale")?],
            bound_lsb: attributes.need("bound_lsb")?,
            epilogue: read_epilogue(operands, attributes)?,
        },
        "MOVEMENT" => {
            UpstreamOp::Movement { src: operands.need("src")?, output_dtype: attributes.take("output_dtype")? }
        }
        "VECTOR_MAP" => UpstreamOp::VectorMap {
            lhs: operands.need("lhs")?,
            rhs: operands.take("rhs")?,
            combine: attributes.take("combine")?,
            activation: attributes.take("activation")?,
        },
        "VREDUCE" => UpstreamOp::Vreduce { src: operands.need("src")? },
        "MAXPOOL2D" => {
            UpstreamOp::MaxPool2d { src: operands.need("src")?, epilogue: read_epilogue(operands, attributes)? }
        }
        "ROW_MAJOR_VIEW" => UpstreamOp::RowMajorView {
            src: operands.need("src")?,
            source_shape: attributes.need("source_shape")?,
            shape: attributes.need("shape")?,
        },
        _ => UpstreamOp::RowWise {
            function: read_row_function(opcode, operands, attributes)?,
            src: operands.need("src")?,
            output_dtype: attributes.take("output_dtype")?,
        },
    };
    match opcode {
        "CONV2D" => fixed(attributes, "layout", "nhwc")?,
        "VREDUCE" => fixed(attributes, "op", "sum")?,
        _ => {}
    }
    let has_stages = attributes.0.get("epilogue").and_then(Value::as_array).is_some_and(|stages| !stages.is_empty());
    if has_stages { Err(format!("`epilogue`: {opcode} takes no stages")) } else { Ok(op) }
}

fn read_row_function(opcode: &str, operands: &mut Fields, attributes: &mut Fields) -> Result<RowFunction> {
    Ok(match opcode {
        "RMSNORM" => RowFunction::RmsNorm { gamma: operands.need("gamma")?, eps: attributes.take("eps")? },
        "SOFTMAX" => RowFunction::Softmax { scale: attributes.take("scale")?, softcap: attributes.take("softcap")? },
        "GELU" => RowFunction::Gelu,
        "SOFTCAP" => RowFunction::Softcap {
            cap: attributes.take("softcap")?.or(attributes.take("cap")?).ok_or("`softcap` is missing")?,
        },
        "ROPE" => RowFunction::Rope { theta: attributes.take("rope_theta")?.or(attributes.take("theta")?) },
        _ => return Err(format!("`{opcode}` is not a known opcode")),
    })
}

/// Refuses an attribute with other than its one possible value.
fn fixed(fields: &Fields, key: &str, only: &str) -> Result<()> {
    let other = fields.0.get(key).filter(|&value| value != only);
    other.map_or(Ok(()), |value| Err(format!("`{key}` may only be {only:?}, found {value}")))
}

fn write(op: &UpstreamOp, attributes: &mut Fields) {
    match op {
        UpstreamOp::ResPack { dequant_axis, .. } => attributes.put("dequant_axis", dequant_axis),
        UpstreamOp::Conv2d { kernel, sliding, .. } => {
            attributes.put("kernel", kernel);
            write_sliding(sliding, attributes);
        }
        UpstreamOp::ResidualAdd { scales, bound_lsb, .. } => {
            attributes.put("lhs_scale", scales[0]);
            attributes.put("rhs_scale", scales[1]);
            attributes.put("bound_lsb", bound_lsb);
        }
        UpstreamOp::VectorMap { combine, activation, .. } => {
            attributes.put("combine", combine);
            attributes.put("activation", activation);
        }
        UpstreamOp::RowMajorView { source_shape, shape, .. } => {
            attributes.put("source_shape", source_shape);
            attributes.put("shape", shape);
        }
        UpstreamOp::RowWise { function: RowFunction::RmsNorm { eps, .. }, .. } => attributes.put("eps", eps),
        UpstreamOp::RowWise { function: RowFunction::Softmax { scale, softcap }, .. } => {
            attributes.put("scale", scale);
            attributes.put("softcap", softcap);
        }
        UpstreamOp::RowWise { function: RowFunction::Softcap { cap }, .. } => attributes.put("softcap", cap),
        UpstreamOp::RowWise { function: RowFunction::Rope { theta }, .. } => attributes.put("theta", theta),
        _ => {}
    }
    let epilogue = op.epilogue().cloned().unwrap_or_default();
    attributes.put("epilogue", epilogue.stages);
    attributes.put("output_dtype", op.output_dtype());
    attributes.put("acc_scale", epilogue.acc_scale);
    attributes.put("requant_shift", epilogue.requant_shift);
    attributes.put("bias", epilogue.bias);
    attributes.put("pool_in_dims", epilogue.pool_in_dims);
    attributes.put("pool_size", epilogue.pool_size);
    attributes.put("pool_stride", epilogue.pool_stride);
    attributes.put("pool_padding", epilogue.pool_padding);
    attributes.put("pool_pad_value", epilogue.pool_pad_value);
}

fn read_epilogue(operands: &mut Fields, attributes: &mut Fields) -> Result<Epilogue> {
    Ok(Epilogue {
        stages: attributes.take("epilogue")?,
        output_dtype: attributes.take("output_dtype")?,
        bias: attributes.take("bias")?.or(operands.take("bias")?),
        requant_shift: attributes.take("requant_shift")?,
        acc_scale: attributes.take("acc_scale")?,
        pool_in_dims: attributes.take("pool_in_dims")?,
        pool_size: attributes.take("pool_size")?,
        pool_stride: attributes.take("pool_stride")?,
        pool_padding: attributes.take("pool_padding")?,
        pool_pad_value: attributes.take("pool_pad_value")?,
    })
}

fn read_sliding(fields: &mut Fields) -> Result<Sliding> {
    Ok(Sliding { stride: fields.take("stride")?, padding: fields.take("padding")?, dilation: fields.take("dilation")? })
}

fn write_sliding(sliding: &Sliding, fields: &mut Fields) {
    fields.put("stride", sliding.stride);
    fields.put("padding", sliding.padding);
    fields.put("dilation", sliding.dilation);
}

pub(crate) fn read_recipe(value: Value) -> Result<Im2colRecipe> {
    let mut fields = Fields::of(value)?;
    fixed(&fields, "layout", "nhwc")?;
    Ok(Im2colRecipe {
        source: fields.need("source")?,
        target: fields.need("target")?,
        kernel: [fields.need("kh")?, fields.need("kw")?, fields.need("ci")?],
        sliding: read_sliding(&mut fields)?,
        extra: fields.0,
    })
}
