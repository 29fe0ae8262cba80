//! Reads an ONNX model. Its quirks (channels first, QDQ groups, optional operands) end here.

mod node;
mod operators;
mod proto;
mod scope;
mod tensors;
#[cfg(test)]
mod tests;

use crate::{ImportError, Options};
use bytes::Bytes;
use indexmap::IndexMap;
use merlin_buffer::CommandBuffer;
use prost::Message;
use scope::Scope;
use std::path::Path;

const OLDEST_OPSET: i64 = 11;

/// The buffer's inputs and outputs have the model's names, shapes and types.
pub fn import(path: &Path, options: &Options) -> Result<CommandBuffer, ImportError> {
    let bytes = std::fs::read(path).map_err(|error| ImportError::new(path, error))?;
    translate(path, bytes.into(), options)
}

fn translate(path: &Path, bytes: Bytes, options: &Options) -> Result<CommandBuffer, ImportError> {
    let (graph, opset) = decode(path, bytes)?;
    refuse_unsupported(path, &graph)?;
    let fault = |place: String| move |cause: String| ImportError::new(path, cause).at(place);

    let mut scope = Scope::new(&graph, opset);
    // Older exporters list the weights among the inputs too.
    let inputs: Vec<_> = graph.input.iter().filter(|input| !scope.is_initializer(&input.name)).collect();
    let mut unnamed = options.input_shapes.iter().filter(|(name, _)| name.is_none());
    for input in inputs {
        let named = options.input_shapes.iter().find(|(name, _)| name.as_ref() == Some(&input.name));
        let given = named.or_else(|| unnamed.next()).map(|(_, shape)| shape.as_slice());
        let declared = tensors::input_type(input, given).and_then(|ty| scope.declare_input(&input.name, ty));
        declared.map_err(fault(format!("input '{}'", input.name)))?;
    }
    for node in &graph.node {
        operators::translate(&mut scope, node).map_err(fault(format!("node '{}' ({})", node.label(), node.op_type)))?;
    }
    let mut outputs = Vec::new();
    for output in &graph.output {
        let value =
            scope.value(&output.name).and_then(|value| tensors::check_output(output, &value.ty).map(|()| value));
        outputs.push(value.map_err(fault(format!("output '{}'", output.name)))?);
    }
    Ok(scope.builder.finish(&outputs))
}

fn decode(path: &Path, bytes: Bytes) -> Result<(proto::Graph, i64), ImportError> {
    let damaged = |detail: &str| {
        ImportError::new(path, format!("this is not an ONNX model, or it is truncated ({detail})"))
            .next_step("export or download it again")
    };
    let model = proto::Model::decode(bytes).map_err(|error| damaged(&error.to_string()))?;
    let graph = model.graph.filter(|graph| !graph.output.is_empty()).ok_or_else(|| damaged("it has no outputs"))?;
    let opset = model.opset_import.iter().find(|opset| proto::is_standard(&opset.domain));
    let version = opset.ok_or_else(|| damaged("it names no opset"))?.version;
    if version < OLDEST_OPSET {
        let error = ImportError::new(path, format!("opset {version} is too old"));
        return Err(error.next_step(format!("export the model with opset {OLDEST_OPSET} or later")));
    }
    Ok((graph, version))
}

/// Lists every such node at once, so that the user does not meet them one compile at a time.
fn refuse_unsupported(path: &Path, graph: &proto::Graph) -> Result<(), ImportError> {
    let mut by_type: IndexMap<String, Vec<String>> = IndexMap::new();
    for node in graph.node.iter().filter(|node| !operators::is_supported(node)) {
        by_type.entry(node.qualified_type()).or_default().push(format!("'{}'", node.label()));
    }
    if by_type.is_empty() {
        return Ok(());
    }
    let list: Vec<String> = by_type.iter().map(|(ty, nodes)| format!("{ty} (at {})", nodes.join(", "))).collect();
    let error = ImportError::new(path, format!("unsupported operators: {}", list.join(", ")));
    Err(error.next_step("replace these nodes, or cut the model before them with onnx.utils.extract_model"))
}
