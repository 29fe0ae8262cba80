//! The buffer as JSON: upstream's `abi_version` 0.1, and 0.2, which adds our ops and constants.

mod body;
mod command;
mod fields;
mod layout;
mod tensor;
mod upstream;

use crate::{Command, CommandBuffer, Declaration, Op, Params, Role, one_line};
use bytes::Bytes;
use fields::{Fields, Result};
use serde_json::{Map, Value};

/// Why a text is not a command buffer.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{}: {}", one_line(.place), one_line(.cause))]
pub struct JsonError {
    /// A line, a command or a tensor.
    pub place: String,
    pub cause: String,
}

fn at(place: impl Into<String>) -> impl FnOnce(String) -> JsonError {
    |cause| JsonError { place: place.into(), cause }
}

impl CommandBuffer {
    pub fn from_json(text: &str) -> Result<Self, JsonError> {
        Self::from_json_detached(text, Vec::new())
    }

    /// Reads what [`Self::to_json_detached`] wrote. The tensors share the payloads' bytes.
    pub fn from_json_detached(text: &str, payloads: Vec<Bytes>) -> Result<Self, JsonError> {
        let document = serde_json::from_str(text.trim_start_matches('\u{feff}')).map_err(|error| {
            let place = format!("line {} column {}", error.line(), error.column());
            let cause = error.to_string().replace(&format!(" at {place}"), "");
            JsonError { place, cause: format!("this is not valid JSON: {cause}") }
        })?;
        let (mut buffer, tensors, commands) = read_top_level(document).map_err(at("top level"))?;
        for (name, value) in tensors {
            let tensor = tensor::read(value, &payloads).map_err(at(format!("tensor `{name}`")))?;
            buffer.tensors.insert(name, tensor);
        }
        for (index, value) in commands.into_iter().enumerate() {
            let opcode = value["opcode"].as_str().map(|opcode| format!(" ({opcode})")).unwrap_or_default();
            buffer.commands.push(command::read(value).map_err(at(format!("command {index}{opcode}")))?);
        }
        Ok(buffer)
    }

    pub fn to_json(&self) -> String {
        self.print(None)
    }

    /// The text with an index in place of each tensor's values, and those values, uncopied.
    pub fn to_json_detached(&self) -> (String, Vec<Bytes>) {
        let mut payloads = Vec::new();
        (self.print(Some(&mut payloads)), payloads)
    }

    fn print(&self, mut payloads: Option<&mut Vec<Bytes>>) -> String {
        let tensors = self.tensors.iter().map(|(name, t)| (name.clone(), tensor::write(t, payloads.as_deref_mut())));
        let tensors: Map<_, _> = tensors.collect();
        let is_extended = self.commands.iter().any(|c| !matches!(c.op, Op::Upstream(_)) || c.layer.is_some())
            || self.tensors.values().any(|tensor| tensor.role == Some(Role::Constant))
            || tensors.values().any(tensor::is_packed)
            || !self.checks.is_empty();

        let mut document = Fields::default();
        document.put("abi_version", if is_extended { "0.2" } else { "0.1" });
        document.put("target", &self.target);
        document.nest("tensors", tensors.into());
        document.0.insert("commands".into(), self.commands.iter().map(command::write).collect());
        document.nest("params", write_params(&self.params));
        document.put("outputs", &self.outputs);
        document.put("checks", (!self.checks.is_empty()).then_some(&self.checks));
        let document = document.with(&self.extra).into();
        if is_extended { layout::one_item_a_line(&document) } else { format!("{document:#}\n") }
    }
}

impl Command {
    /// Reads one entry of `commands`. The error is the cause alone, for the caller to place.
    pub fn from_json_value(value: Value) -> Result<Self> {
        command::read(value)
    }

    /// The inverse of [`Self::from_json_value`].
    pub fn to_json_value(&self) -> Value {
        command::write(self)
    }
}

impl Declaration {
    /// Reads one entry of `tensors`. The error is the cause alone, for the caller to place.
    pub fn from_json_value(value: Value) -> Result<Self> {
        tensor::read(value, &[])
    }
}

/// The buffer without its tensors and commands, and those still as JSON.
fn read_top_level(document: Value) -> Result<(CommandBuffer, Map<String, Value>, Vec<Value>)> {
    let mut fields = Fields::of(document)?;
    let version: String = fields.need("abi_version")?;
    if version != "0.1" && version != "0.2" {
        return Err(format!("`abi_version` is {version:?}, but only \"0.1\" and \"0.2\" are known"));
    }
    let (tensors, commands) = (fields.object("tensors")?.0, fields.need("commands")?);
    let params = read_params(fields.object("params")?).map_err(|cause| format!("`params`: {cause}"))?;
    let (target, outputs) = (fields.need("target")?, fields.take("outputs")?);
    // In upstream's version the key is free for anyone's notes.
    let checks = if version == "0.1" { None } else { fields.take("checks")? }.unwrap_or_default();
    let buffer = CommandBuffer { target, outputs, checks, params, extra: fields.0, ..CommandBuffer::default() };
    Ok((buffer, tensors, commands))
}

fn read_params(mut fields: Fields) -> Result<Params> {
    let recipes: Vec<Value> = fields.take("im2col_recipes")?.unwrap_or_default();
    let recipes = recipes.into_iter().map(upstream::read_recipe).collect::<Result<_>>();
    Ok(Params {
        stimulus_range: fields.take("stimulus_range")?,
        console_value_cap: fields.take("console_value_cap")?,
        requant_shift: fields.take("requant_shift")?,
        im2col_recipes: recipes.map_err(|cause| format!("`im2col_recipes`: {cause}"))?,
        extra: fields.0,
    })
}

fn write_params(params: &Params) -> Fields {
    let mut fields = Fields::default();
    fields.put("stimulus_range", params.stimulus_range);
    fields.put("requant_shift", params.requant_shift);
    fields.put("console_value_cap", params.console_value_cap);
    let recipes: Vec<_> = params.im2col_recipes.iter().map(upstream::write_recipe).collect();
    fields.put("im2col_recipes", (!recipes.is_empty()).then_some(recipes));
    fields.with(&params.extra)
}
