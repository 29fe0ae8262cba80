//! The buffer as JSON, `abi_version` 0.2. A front end with opcodes of its own shares all but the commands.

mod body;
mod command;
mod fields;
mod layout;
mod tensor;

pub use command::{Entry, OPCODES};
pub use fields::{Fields, Result};

use crate::{Command, CommandBuffer, Declaration, Params, Role, one_line};
use bytes::Bytes;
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
        let (buffer, commands) = read(text, &payloads, Command::try_from)?;
        Ok(Self { commands, ..buffer })
    }

    pub fn to_json(&self) -> String {
        self.print(None)
    }

    /// The text with an index in place of each tensor's values, and those values, uncopied.
    pub fn to_json_detached(&self) -> (String, Vec<Bytes>) {
        let mut payloads = Vec::new();
        (self.print(Some(&mut payloads)), payloads)
    }

    fn print(&self, payloads: Option<&mut Vec<Bytes>>) -> String {
        write(self, self.commands.iter().map(Entry::from), payloads)
    }
}

/// A buffer without its commands, and what `command` makes of each.
pub fn read<C>(
    text: &str,
    payloads: &[Bytes],
    command: fn(Entry) -> Result<C>,
) -> Result<(CommandBuffer, Vec<C>), JsonError> {
    let document = serde_json::from_str(text.trim_start_matches('\u{feff}')).map_err(|error| {
        let place = format!("line {} column {}", error.line(), error.column());
        let cause = error.to_string().replace(&format!(" at {place}"), "");
        JsonError { place, cause: format!("this is not valid JSON: {cause}") }
    })?;
    let (mut buffer, tensors, commands) = read_top_level(document).map_err(at("top level"))?;
    for (name, value) in tensors {
        let tensor = tensor::read(value, payloads).map_err(at(format!("tensor `{name}`")))?;
        buffer.tensors.insert(name, tensor);
    }
    let placed = |(index, value): (usize, Value)| {
        let opcode = value["opcode"].as_str().map(|opcode| format!(" ({opcode})")).unwrap_or_default();
        Entry::try_from(value).and_then(command).map_err(at(format!("command {index}{opcode}")))
    };
    Ok((buffer, commands.into_iter().enumerate().map(placed).collect::<Result<_, _>>()?))
}

/// A buffer with these commands in place of its own. If it needs nothing of 0.2, it is upstream Merlin's 0.1.
pub fn write(
    buffer: &CommandBuffer,
    commands: impl Iterator<Item = Entry>,
    mut payloads: Option<&mut Vec<Bytes>>,
) -> String {
    let tensors = buffer.tensors.iter().map(|(name, t)| (name.clone(), tensor::write(t, payloads.as_deref_mut())));
    let (tensors, commands): (Map<_, _>, Vec<_>) = (tensors.collect(), commands.collect());
    let is_extended = commands.iter().any(|it| OPCODES.contains(&&*it.opcode) || it.attributes.0.contains_key("layer"))
        || buffer.tensors.values().any(|tensor| tensor.role == Some(Role::Constant))
        || tensors.values().any(tensor::is_packed)
        || !(buffer.checks.is_empty() && buffer.composites.is_empty());

    let mut document = Fields::default();
    document.put("abi_version", if is_extended { "0.2" } else { "0.1" });
    document.put("target", &buffer.target);
    document.nest("tensors", tensors.into());
    document.0.insert("commands".into(), commands.into_iter().collect());
    document.nest("params", write_params(&buffer.params));
    document.put("outputs", &buffer.outputs);
    document.put("checks", (!buffer.checks.is_empty()).then_some(&buffer.checks));
    document.put("composites", (!buffer.composites.is_empty()).then_some(&buffer.composites));
    let document = document.with(&buffer.extra).into();
    if is_extended { layout::one_item_a_line(&document) } else { format!("{document:#}\n") }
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
    // In upstream's version these keys are free for anyone's notes.
    let (checks, composites) =
        if version == "0.1" { (None, None) } else { (fields.take("checks")?, fields.take("composites")?) };
    let (checks, composites) = (checks.unwrap_or_default(), composites.unwrap_or_default());
    let buffer =
        CommandBuffer { target, outputs, checks, composites, params, extra: fields.0, ..CommandBuffer::default() };
    Ok((buffer, tensors, commands))
}

fn read_params(mut fields: Fields) -> Result<Params> {
    Ok(Params {
        stimulus_range: fields.take("stimulus_range")?,
        console_value_cap: fields.take("console_value_cap")?,
        empty_inputs: fields.take("empty_inputs")?.unwrap_or_default(),
        extra: fields.0,
    })
}

fn write_params(params: &Params) -> Fields {
    let mut fields = Fields::default();
    fields.put("stimulus_range", params.stimulus_range);
    fields.put("console_value_cap", params.console_value_cap);
    fields.put("empty_inputs", (!params.empty_inputs.is_empty()).then_some(&params.empty_inputs));
    fields.with(&params.extra)
}
