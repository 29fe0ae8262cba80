//! Reads an ONNX model. Its quirks (channels first, QDQ groups, optional operands) end here.

mod external;
mod fallible;
mod inline;
mod node;
mod operators;
pub mod proto;
mod scope;
pub(crate) mod signature;
mod stream;
mod tensors;
#[cfg(test)]
mod tests;
mod tidy;

pub use tidy::order;

pub(crate) use operators::{Grid, Operand, apply, filled};

use crate::{ImportError, Loaded, Options, file};
use bytes::Bytes;
use external::WeightFiles;
use merlin_buffer::CommandBuffer;
use prost::{DecodeError, Message};
use scope::Scope;
use std::fmt::Display;
use std::fs::File;
use std::path::Path;

const OLDEST_OPSET: i64 = 7;
/// A later one may change what an operator means. This is the newest that `make test-onnx` checks.
const NEWEST_OPSET: i64 = 29;
/// onnxruntime's own operators, of which there has been one version.
const RUNTIME_DOMAIN: &str = "com.microsoft";

/// The buffer's inputs and outputs have the model's names, shapes and types.
pub fn import(path: &Path, options: &Options) -> Result<CommandBuffer, ImportError> {
    Ok(load(path, options)?.buffer)
}

/// As [`import`], and names the model's weight files too. Each weight is read once, into memory of its own.
pub fn load(path: &Path, options: &Options) -> Result<Loaded, ImportError> {
    let decode = |length| stream::decode(File::open(path)?, length, |stream| proto::Model::decode(stream));
    let decoded =
        file::length(path, file::BINARY_LIMIT).and_then(decode).map_err(|error| ImportError::new(path, error))?;
    load_model(path, decoded.map_err(|error| undecoded(path, error))?, options)
}

/// As [`import`], for the bytes of a model that stands for the file at `path`. The buffer's weights share them.
pub fn translate(path: &Path, bytes: Bytes, options: &Options) -> Result<CommandBuffer, ImportError> {
    Ok(load_model(path, decode(path, bytes)?, options)?.buffer)
}

/// The model in `bytes`, which stand for the file at `path`. Its raw weights share them.
pub fn decode(path: &Path, bytes: Bytes) -> Result<proto::Model, ImportError> {
    proto::Model::decode(bytes).map_err(|error| undecoded(path, error))
}

/// The tensor in a file of ONNX's test data.
pub fn tensor(bytes: Bytes) -> Result<merlin_buffer::Tensor, String> {
    let tensor = proto::Tensor::decode(bytes).map_err(|error| format!("this is not an ONNX tensor ({error})"))?;
    tensors::constant(&tensor)
}

/// As [`load`], for a decoded model that stands for the file at `path`. The buffer shares its weights.
pub fn load_model(path: &Path, model: proto::Model, options: &Options) -> Result<Loaded, ImportError> {
    let refusal = |cause: String| ImportError::new(path, cause);
    let (mut graph, functions, opset) = check_versions(path, model)?;
    tidy::tidy(&mut graph, opset).map_err(refusal)?;
    inline::inline(&mut graph, &functions).map_err(refusal)?;
    operators::check_supported(&graph.node).map_err(|cause| {
        refusal(cause).next_step("replace these nodes, or cut the model before them with onnx.utils.extract_model")
    })?;
    let mut weights = WeightFiles::of(path);
    weights.load(&mut graph).map_err(refusal)?;
    let fault = |place: String| move |cause: String| refusal(cause).at(place);

    let mut scope = Scope::new(&graph, opset);
    // Older exporters list the weights among the inputs too.
    let inputs: Vec<_> = graph.input.iter().filter(|input| !scope.is_initializer(&input.name)).collect();
    for (input, ty) in inputs.iter().zip(signature::input_types(&inputs, options).map_err(refusal)?) {
        scope.declare_input(&input.name, ty).map_err(fault(format!("input '{}'", input.name)))?;
    }
    for node in &graph.node {
        operators::translate(&mut scope, node).map_err(fault(node.place()))?;
    }
    let mut outputs = Vec::new();
    for output in &graph.output {
        let value =
            scope.value(&output.name).and_then(|value| signature::check_output(output, &value.ty).map(|()| value));
        outputs.push(value.map_err(fault(format!("output '{}'", output.name)))?);
    }
    Ok(Loaded { buffer: scope.builder.finish(&outputs), files: weights.paths().chain([path.into()]).collect() })
}

fn undecoded(path: &Path, error: DecodeError) -> ImportError {
    // Its text is all that such an error shows.
    if !error.to_string().ends_with(fallible::OUT_OF_MEMORY) {
        return damaged(path, error);
    }
    ImportError::new(path, fallible::OUT_OF_MEMORY).next_step("give this process more, or save them as `raw_data`")
}

fn damaged(path: &Path, detail: impl Display) -> ImportError {
    ImportError::new(path, format!("this is not an ONNX model, or it is truncated ({detail})"))
        .next_step("export or download it again")
}

/// The graph, its functions and its opset, if we know that opset.
fn check_versions(path: &Path, model: proto::Model) -> Result<(proto::Graph, Vec<proto::Function>, i64), ImportError> {
    let (version, of_runtime) = (model.opset(proto::is_standard), model.opset(|domain| domain == RUNTIME_DOMAIN));
    let graph =
        model.graph.filter(|graph| !graph.output.is_empty()).ok_or_else(|| damaged(path, "it has no outputs"))?;
    let is_foreign = |node: &proto::Node| !proto::is_standard(&node.domain);
    let version = version.or((!graph.node.is_empty() && graph.node.iter().all(is_foreign)).then_some(NEWEST_OPSET));
    let version = version.ok_or_else(|| damaged(path, "it names no opset"))?;
    if version < OLDEST_OPSET {
        let error = ImportError::new(path, format!("opset {version} is too old"));
        return Err(error.next_step(format!("export the model with opset {OLDEST_OPSET} or later")));
    }
    if version > NEWEST_OPSET {
        let error = ImportError::new(path, format!("opset {version} is newer than this Merlin knows"));
        return Err(error.next_step(format!("export the model with opset {NEWEST_OPSET} or earlier")));
    }
    let is_used = || graph.with_subgraphs().iter().flat_map(|it| &it.node).any(|node| node.domain == RUNTIME_DOMAIN);
    if let Some(version) = of_runtime.filter(|&version| version > 1 && is_used()) {
        let error =
            ImportError::new(path, format!("opset {version} of {RUNTIME_DOMAIN} is newer than this Merlin knows"));
        return Err(error.next_step("save the model without onnxruntime's own operators"));
    }
    Ok((graph, model.functions, version))
}
