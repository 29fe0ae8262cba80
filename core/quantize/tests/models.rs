//! Small models, quantised and compared with the reference's results for the float ones.

use merlin_buffer::{DType, Scalar, Tensor, TensorType, reference};
use merlin_import::onnx::proto::{self, Attribute, AttributeKind, Graph, Model, Node, OperatorSet, ValueInfo};
use merlin_import::{Options, onnx};
use merlin_quantize::{Format, Job, quantize};
use prost::Message;

/// A field of a model with the tag 1000, which ONNX does not have.
const UNKNOWN_FIELD: &[u8] = b"\xC2\x3E\x04kept";

/// Values of both signs, whose sizes differ along the last axis.
fn values(shape: &[usize], seed: usize) -> Tensor {
    let size = |index: usize| 1.0 + (index % shape[shape.len() - 1]) as f64;
    let value = |index: usize| ((index * index + 7 * seed) as f64).sin() * size(index);
    Tensor::from_fn(TensorType::new(shape, DType::F32), |index| Scalar::Float(value(index)))
}

fn node(op_type: &str, inputs: &[&str], output: &str, attributes: &[Attribute]) -> Node {
    let (input, output) = (inputs.iter().map(|&name| name.into()).collect(), vec![output.into()]);
    Node { op_type: op_type.into(), input, output, attribute: attributes.to_vec(), ..Node::default() }
}

fn attribute(name: &str, kind: AttributeKind) -> Attribute {
    Attribute { name: name.into(), kind: kind as i32, ..Attribute::default() }
}

fn graph(nodes: &[Node]) -> Graph {
    let output = vec![ValueInfo::new(&nodes[nodes.len() - 1].output[0], None)];
    Graph { node: nodes.to_vec(), output, ..Graph::default() }
}

#[track_caller]
fn check(shape: &[usize], nodes: &[Node]) {
    let error = error_in(Format::Int8, 29, shape, nodes).unwrap();
    assert!(error < 0.05, "the relative error is {error}");
}

/// The nodes read `x`, of this shape, and the constants `w[4, 4]`, `v[4, 4]`, `ones[4]`, `nan[4]` and `yes`.
fn error_in(format: Format, version: i64, shape: &[usize], nodes: &[Node]) -> Result<f64, String> {
    let filled = |shape: &[usize], dtype, it| Tensor::from_fn(TensorType::new(shape, dtype), |_| Scalar::Float(it));
    let constants = [
        ("w", values(&[4, 4], 1)),
        ("v", values(&[4, 4], 2)),
        ("ones", filled(&[4], DType::F32, 1.0)),
        ("nan", filled(&[4], DType::F32, f64::NAN)),
        ("yes", filled(&[], DType::I1, 1.0)),
    ];
    let initializer = constants.iter().map(|(name, value)| proto::Tensor::new(name, value)).collect();
    let graph = Some(Graph { initializer, input: vec![ValueInfo::new("x", Some(DType::F32))], ..graph(nodes) });
    let model = Model { graph, opset_import: vec![OperatorSet { version, domain: "".into() }], ..Model::default() };
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, [&model.encode_to_vec(), UNKNOWN_FIELD].concat()).unwrap();

    let (path, options) = (file.path(), Options { input_shapes: vec![(None, shape.into())], ..Options::default() });
    let program = onnx::import(path, &options).unwrap().verify().unwrap();
    let samples: Vec<_> = (3..11).map(|seed| vec![values(shape, seed)]).collect();
    let job = Job {
        path,
        program: &program,
        options: &options,
        samples: &samples,
        format,
        per_channel: false,
        excluded: &[],
    };
    let model = quantize(&job, &|_, _| {}).map_err(|error| error.to_string())?.model;
    assert!(model.ends_with(UNKNOWN_FIELD));

    let [expected, found] = [program, onnx::translate(path, model, &options).unwrap().verify().unwrap()].map(|it| {
        let results: Vec<_> = samples.iter().flat_map(|sample| reference::run(&it, sample)).collect();
        results.iter().flat_map(Tensor::values).map(Scalar::as_f64).collect::<Vec<_>>()
    });
    let error: f64 = expected.iter().zip(&found).map(|(expected, found)| (expected - found).powi(2)).sum();
    Ok((error / expected.iter().map(|value| value * value).sum::<f64>()).sqrt())
}

#[test]
fn an_old_opset_is_upgraded_for_fp8_unless_a_node_would_change_its_meaning() {
    let axes = |axis| [Attribute { ints: vec![axis], ..attribute("axes", AttributeKind::Ints) }];
    let error = |axis| {
        let nodes = [
            node("MatMul", &["x", "w"], "a", &[]),
            node("Unsqueeze", &["a"], "b", &axes(1)),
            node("Softmax", &["x"], "c", &[Attribute::int("axis", axis)]),
            node("ReduceMean", &["c"], "d", &axes(1)),
            node("Add", &["b", "d"], "e", &[]),
            node("ReduceSum", &["e"], "y", &axes(1)),
        ];
        error_in(Format::Fp8, 11, &[3, 5, 4], &nodes)
    };
    assert!((0.001..0.08).contains(&error(2).unwrap()));
    assert!(error(1).unwrap_err().contains("it spans several axes"));
}

#[test]
fn channels_that_a_pool_mixes_are_not_equalised() {
    let ints = |name, ints: &[i64]| Attribute { ints: ints.into(), ..attribute(name, AttributeKind::Ints) };
    let pool = node("MaxPool", &["a"], "b", &[ints("kernel_shape", &[3]), ints("pads", &[1, 1])]);
    check(&[1, 5, 4], &[node("MatMul", &["x", "w"], "a", &[]), pool, node("MatMul", &["b", "v"], "y", &[])]);
}

#[test]
fn a_normalisation_is_folded_only_if_it_scales_each_channel_by_a_constant() {
    let nodes = |training| {
        let mode = Attribute { i: training, ..attribute("training_mode", AttributeKind::Int) };
        let rows = Attribute { ints: vec![0], ..attribute("axes", AttributeKind::Ints) };
        let gains = node("ReduceSum", &["v"], "gains", &[rows, attribute("keepdims", AttributeKind::Int)]);
        let normalization = node("BatchNormalization", &["a", "gains", "ones", "ones", "ones"], "y", &[mode]);
        [gains, node("Gemm", &["x", "w"], "a", &[]), normalization]
    };
    check(&[6, 4], &nodes(0));
    check(&[6, 4], &nodes(1));
    check(&[2, 4, 4], &nodes(0));
}

#[test]
fn a_gemm_may_have_a_vector_and_an_addend_that_is_not_read() {
    check(&[4], &[node("Gemm", &["x", "w", "nan"], "y", &[attribute("beta", AttributeKind::Float)])]);
}

#[test]
fn a_branch_reads_the_values_around_it() {
    let body = graph(&[node("Add", &["a", "ones"], "inner", &[])]);
    let branch = |name| Attribute { g: Some(body.clone()), ..attribute(name, AttributeKind::Graph) };
    let choice = node("If", &["yes"], "y", &["then_branch", "else_branch"].map(branch));
    check(&[6, 4], &[node("MatMul", &["x", "w"], "a", &[]), choice]);
}

#[test]
fn a_layer_may_read_what_follows_from_shapes() {
    let nodes = [
        node("Shape", &["x"], "shape", &[]),
        node("Expand", &["ones", "shape"], "table", &[]),
        node("MatMul", &["table", "w"], "a", &[]),
        node("Add", &["x", "a"], "y", &[]),
    ];
    check(&[6, 4], &nodes);
}
