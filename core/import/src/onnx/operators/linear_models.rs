//! scikit-learn's linear models, and the scalers before them.

use super::functions::sigmoid;
use super::{Node, Operator, products, reductions};
use crate::builder::{Result, Value};
use crate::onnx::tensors::{integers, list};
use merlin_buffer::DType;
use merlin_buffer::generic::Comparison;

const CLASSIFIER: &[&str] =
    &["classlabels_ints", "classlabels_strings", "coefficients", "intercepts", "multi_class", "post_transform"];

pub(super) fn operator(qualified_type: &str) -> Option<Operator> {
    let row = |most_inputs, attributes, translate| Some(Operator { most_inputs, attributes, translate });
    match qualified_type {
        "ai.onnx.ml.LinearClassifier" => row(1, CLASSIFIER, classifier),
        "ai.onnx.ml.LinearRegressor" => row(1, &["coefficients", "intercepts", "post_transform", "targets"], regressor),
        "ai.onnx.ml.Normalizer" => row(1, &["norm"], normalizer),
        "ai.onnx.ml.Scaler" => row(1, &["offset", "scale"], scaler),
        // Each row stands for the map from the classes, in their order, to its values.
        "ai.onnx.ml.ZipMap" => row(1, &["classlabels_int64s", "classlabels_strings"], |node| node.input(0)),
        _ => None,
    }
}

fn scaler(node: &mut Node) -> Result<Value> {
    let (input, offset, scale) = (floats(node)?, listed(node, "offset")?, listed(node, "scale")?);
    node.builder().formula([&input, &offset, &scale], |[x, offset, scale]| (x - offset) * scale)
}

/// A row whose norm is zero stays as it is.
fn normalizer(node: &mut Node) -> Result<Value> {
    let input = floats(node)?;
    let norm = match node.string("norm")?.as_deref() {
        None | Some("MAX") => reductions::max,
        Some("L1") => reductions::l1,
        Some("L2") => reductions::l2,
        Some(other) => return Err(format!("attribute 'norm' has the unknown value '{other}'")),
    };
    let norm = norm(node.builder(), &input, &[input.rank().saturating_sub(1)])?;
    node.builder().formula([&input, &norm], |[x, norm]| norm.is(Comparison::Ne, 0.0).select(x / norm, x))
}

fn regressor(node: &mut Node) -> Result<Value> {
    scores(node).and_then(|scores| transformed(node, scores))
}

fn classifier(node: &mut Node) -> Result<Value> {
    let labels =
        node.ints("classlabels_ints")?.ok_or("its classes have names, and tensors hold no text; number them")?;
    let mut scores = scores(node)?;
    if (scores.shape()[1], labels.len()) == (1, 2) {
        let negated = node.builder().formula([&scores], |[score]| -score)?;
        scores = node.builder().concatenate(vec![negated, scores], 1)?;
    }
    if scores.shape()[1] != labels.len() {
        return Err(format!("it has {} classes, but scores {}", labels.len(), scores.shape()[1]));
    }
    let builder = node.builder();
    let (best, labels) = (
        reductions::find(builder, &scores, 1, Comparison::Gt, false)?,
        builder.unnamed_constant(integers(&[labels.len()], &labels)),
    );
    let best = builder.formula([&best], |[best]| best.look_up(&labels))?;
    let shown = transformed(node, scores)?;
    node.define_output(1, shown)?;
    node.builder().view(&best, &best.shape()[..1])
}

fn scores(node: &mut Node) -> Result<Value> {
    let (input, weights) = (floats(node)?, listed(node, "coefficients")?);
    let bias = (!node.floats("intercepts")?.is_empty()).then(|| listed(node, "intercepts")).transpose()?;
    let ((rows, features), builder) = (input.ty.as_matrix(), node.builder());
    let weights = builder.view(&weights, &[weights.ty.elements() / features, features])?;
    let operands = [builder.view(&input, &[rows, features])?, builder.transpose(&weights, &[1, 0])?];
    products::plain(builder, operands.map(Into::into), bias)
}

fn transformed(node: &mut Node, scores: Value) -> Result<Value> {
    match node.string("post_transform")?.as_deref() {
        None | Some("NONE") => Ok(scores),
        Some("LOGISTIC") => node.builder().formula([&scores], |[score]| sigmoid(score)),
        Some("SOFTMAX") => reductions::shares(node.builder(), &scores, 1),
        Some(other) => Err(format!("attribute 'post_transform' is not supported as '{other}'")),
    }
}

fn floats(node: &mut Node) -> Result<Value> {
    node.input(0).and_then(|input| node.builder().cast(&input, DType::F32))
}

fn listed(node: &mut Node, name: &str) -> Result<Value> {
    let values = Some(node.floats(name)?).filter(|values| !values.is_empty());
    let values = list(DType::F32, values.ok_or_else(|| format!("attribute '{name}' is missing"))?, f32::to_le_bytes)?;
    Ok(node.builder().unnamed_constant(values))
}
