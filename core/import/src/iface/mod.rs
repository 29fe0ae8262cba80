//! Upstream's `merlin_iface` dialect, and the capsule folders that hold it.
//!
//! An op becomes the JSON that upstream would write for it, so both spellings have one reader.

pub(crate) mod capsule;
mod print;
mod raise;

pub use print::{Inexpressible, print};

use crate::ImportError;
use merlin_buffer::json::Entry;
use merlin_buffer::{CommandBuffer, Declaration};
use merlin_mlir::{Attribute, Document, Operation, ParseError, Parser, Type};
use merlin_upstream::Step;
use serde_json::{Map, Value};
use std::collections::HashMap;
use std::path::Path;

pub(crate) const PREFIX: &str = "merlin_iface.";
const MOST_OPERANDS: usize = 8;

/// Each op, its opcode, and the keys of its operands.
const OPS: [(&str, &str, &[&str]); 15] = [
    ("resident_pack", "RES_PACK", &["src"]),
    ("matmul", "MATMUL_RESIDENT", &["lhs", "rhs"]),
    ("commit", "COMMIT", &["src"]),
    ("evict", "EVICT", &["handle"]),
    ("conv2d", "CONV2D", &["ifm", "weight"]),
    ("matmul_batched", "BATCHED_MATMUL", &["a", "w"]),
    ("attention_qk", "ATTENTION_QK", &["q", "k"]),
    ("attention_pv", "ATTENTION_PV", &["p", "v"]),
    ("movement", "MOVEMENT", &["src"]),
    ("bias_add", "BIAS_ADD", &["src", "bias"]),
    ("residual_add", "RESIDUAL_ADD", &["lhs", "rhs"]),
    ("rmsnorm", "RMSNORM", &["src", "gamma"]),
    ("softmax", "SOFTMAX", &["src"]),
    ("rope", "ROPE", &["src"]),
    ("maxpool2d", "MAXPOOL2D", &["src"]),
];

/// Whether MLIR text has an op of this dialect.
pub fn is_iface(text: &str) -> bool {
    merlin_mlir::has_op_of(text, PREFIX.trim_end_matches('.'))
}

/// Reads a module in the dialect's own syntax or the generic one. `file` is only for messages.
pub fn import(file: &Path, text: &str) -> Result<merlin_upstream::Document, ImportError> {
    let document = Document::parse_with(text, custom_syntax)
        .map_err(|error| ImportError::new(file, error.cause).at(error.position.to_string()))?;
    let module = match &document.operations[..] {
        [module] if module.name == "builtin.module" => module,
        _ => return Err(ImportError::new(file, "expected one `module` around the whole program")),
    };
    let at = |op: &Operation, cause| ImportError::new(file, cause).at(format!("line {}", op.position.line));
    let target = target(module).map_err(|cause| at(module, cause))?;
    let buffer = CommandBuffer { target, ..CommandBuffer::default() };
    let mut importer = Importer { document: &document, buffer, steps: Vec::new(), names: HashMap::new() };
    for op in module.children() {
        importer.add(op).map_err(|cause| at(op, format!("{}: {cause}", op.name)))?;
    }
    Ok(merlin_upstream::Document { buffer: importer.buffer, steps: importer.steps })
}

/// `operands {attributes} : type`, where the type is a signature or that of the one result.
fn custom_syntax(parser: &mut Parser, op: &mut Operation) -> Result<bool, ParseError> {
    if !op.name.starts_with(PREFIX) {
        return Ok(false);
    }
    while if op.operands.is_empty() { parser.at("%") } else { parser.eat(",") } {
        // Each gets a copy of the type.
        if op.operands.len() == MOST_OPERANDS {
            return Err(parser.error("no op of this dialect has so many operands"));
        }
        op.operands.push(parser.operand()?);
    }
    op.attributes = parser.attributes()?;
    parser.expect(":")?;
    (op.operand_types, op.result_types) = match parser.ty()? {
        Type::Function { inputs, results } => (inputs, results),
        ty if op.results.is_empty() => (vec![ty; op.operands.len()], Vec::new()),
        ty => (vec![ty.clone(); op.operands.len()], vec![ty]),
    };
    Ok(true)
}

fn target(module: &Operation) -> Result<String, String> {
    let text = |key: &str| {
        let value = module.attribute(&format!("{PREFIX}{key}")).and_then(Attribute::as_str);
        value.ok_or_else(|| format!("the module needs the string attribute `{PREFIX}{key}`"))
    };
    for key in ["version", "abi_version"] {
        let version = text(key)?;
        if version != "0.1" {
            return Err(format!("`{PREFIX}{key}` is {version:?}, but only \"0.1\" is known"));
        }
    }
    text("target").map(String::from)
}

struct Importer<'a> {
    document: &'a Document,
    buffer: CommandBuffer,
    steps: Vec<Step>,
    /// The buffer's name for each SSA value. Tools renumber values, but keep the `name` attribute.
    names: HashMap<&'a str, String>,
}

impl<'a> Importer<'a> {
    fn add(&mut self, op: &'a Operation) -> Result<(), String> {
        let mut attributes = Map::new();
        for (key, value) in op.properties.iter().chain(&op.attributes) {
            let value = self.document.resolve(value);
            attributes.insert(key.clone(), to_json(value).ok_or_else(|| format!("`{key}` cannot be {value}"))?);
        }
        let result = op.results.first().map(|(name, _)| name.as_str());
        let name = match attributes.shift_remove("name") {
            Some(Value::String(name)) => Some(name),
            Some(other) => return Err(format!("`name` must be a string, not {other}")),
            None => result.map(String::from),
        };
        let named = || name.as_deref().ok_or("its result has no name");

        let mnemonic = op.name.strip_prefix(PREFIX).unwrap_or_default();
        if mnemonic == "tensor" {
            self.operands(op, &[])?;
            self.declare(named()?, op, attributes)?;
        } else {
            let (_, opcode, keys) = OPS.iter().find(|entry| entry.0 == mnemonic).ok_or_else(|| {
                format!("this op is not known; the dialect has tensor, {}", OPS.map(|entry| entry.0).join(", "))
            })?;
            let mut operands = self.operands(op, keys)?;
            if mnemonic != "evict" {
                operands.insert("dst".into(), named()?.into());
            }
            let entry = Entry { opcode: opcode.to_string(), operands: operands.into(), attributes: attributes.into() };
            self.steps.push(entry.try_into()?);
            if !["resident_pack", "matmul", "commit", "evict"].contains(&mnemonic) {
                self.declare(named()?, op, Map::from_iter([("role".into(), "output".into())]))?;
            }
        }
        match result.zip(name) {
            Some((result, _)) if self.names.contains_key(result) => Err(format!("%{result} is defined twice")),
            definition => {
                self.names.extend(definition);
                Ok(())
            }
        }
    }

    fn operands(&self, op: &Operation, keys: &[&str]) -> Result<Map<String, Value>, String> {
        if op.operands.len() != keys.len() {
            return Err(format!("expected {} operands, found {}", keys.len(), op.operands.len()));
        }
        let entry = |(&key, operand): (&&str, &String)| match self.names.get(operand.as_str()) {
            Some(name) => Ok((key.into(), name.as_str().into())),
            None => Err(format!("%{operand} is not defined above")),
        };
        keys.iter().zip(&op.operands).map(entry).collect()
    }

    fn declare(&mut self, name: &str, op: &Operation, mut keys: Map<String, Value>) -> Result<(), String> {
        let ty = op.result_types.first().map(|ty| self.document.resolve_type(ty));
        let Some(Type::Shaped { shape, element, .. }) = ty else { return Err("its result must be a tensor".into()) };
        let shape: Vec<_> = shape.iter().copied().collect::<Option<_>>().ok_or("every extent must be fixed")?;
        keys.insert("shape".into(), shape.into());
        keys.insert("dtype".into(), self.document.resolve_type(element).to_string().into());
        match self.buffer.tensors.insert(name.into(), Declaration::from_json_value(keys.into())?) {
            Some(_) => Err(format!("the name `{name}` is already taken")),
            None => Ok(()),
        }
    }
}

fn to_json(attribute: &Attribute) -> Option<Value> {
    match attribute {
        Attribute::Bool(value) => Some((*value).into()),
        Attribute::String(text) => Some(text.as_str().into()),
        Attribute::Array(items) | Attribute::DenseArray(_, items) => items.iter().map(to_json).collect(),
        _ => attribute.as_i64().map(Value::from).or(attribute.as_f64().filter(|x| x.is_finite()).map(Value::from)),
    }
}
