//! Random quantised networks keep their results through any sequence of passes.

use super::*;
use merlin_buffer::passes::{Pass, lower};
use merlin_buffer::{reference, stimulus};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

#[derive(Clone, Copy, Debug)]
enum Layer {
    Conv {
        size: usize,
        filters: usize,
    },
    Pool {
        stride: i64,
    },
    Relu,
    Negate,
    Requantize {
        scale: f64,
        zero_point: Option<u8>,
    },
    /// Adds the earliest value of the same shape.
    Residual,
    SwapAxes,
    Average,
    /// Makes the value so far an output as well.
    Expose,
}

struct Network {
    model: Model,
    /// The name and NCHW shape of each value so far.
    values: Vec<(String, [usize; 4])>,
    exposed: Vec<String>,
}

impl Network {
    fn weights(&mut self, shape: &[usize]) -> String {
        let integers = stimulus::generate("weights", &TensorType::new(shape, DType::I8), [-9, 9]);
        let [integers, scale] = [integers, floats(&[], &[0.03])].map(|constant| self.model.constant(&constant));
        self.model.node("DequantizeLinear", &[&integers, &scale], &[])
    }

    fn requantize(&mut self, value: &str, scale: f64, zero_point: Option<u8>) -> String {
        let zero_point = zero_point.map_or(tensor(DType::I8, &[], &[0.]), |it| tensor(DType::U8, &[], &[it.into()]));
        let [scale, zero_point] = [floats(&[], &[scale]), zero_point].map(|constant| self.model.constant(&constant));
        let integers = self.model.node("QuantizeLinear", &[value, &scale, &zero_point], &[]);
        self.model.node("DequantizeLinear", &[&integers, &scale, &zero_point], &[])
    }

    fn add(&mut self, layer: Layer) {
        let (x, mut shape) = self.values.last().unwrap().clone();
        let y = match layer {
            Layer::Conv { size, filters } => {
                let weights = self.weights(&[filters, shape[1], size, size]);
                shape[1] = filters;
                self.model.node("Conv", &[&x, &weights], &[string("auto_pad", "SAME_UPPER")])
            }
            Layer::Pool { stride } => {
                shape[2..].iter_mut().for_each(|extent| *extent = extent.div_ceil(stride as usize));
                let window = [ints("kernel_shape", &[3, 3]), ints("pads", &[1; 4]), ints("strides", &[stride; 2])];
                self.model.node("MaxPool", &[&x], &window)
            }
            Layer::Relu => self.model.node("Relu", &[&x], &[]),
            Layer::Negate => {
                let factor = self.model.constant(&floats(&[], &[-1.]));
                self.model.node("Mul", &[&x, &factor], &[])
            }
            Layer::Requantize { scale, zero_point } => self.requantize(&x, scale, zero_point),
            Layer::Residual => {
                let (earlier, _) = self.values.iter().find(|(_, earlier)| *earlier == shape).unwrap();
                self.model.node("Add", &[&x, earlier], &[])
            }
            Layer::SwapAxes => {
                shape[1..].rotate_left(1);
                self.model.node("Transpose", &[&x], &[ints("perm", &[0, 2, 3, 1])])
            }
            Layer::Average => {
                shape[2..].fill(1);
                self.model.node("GlobalAveragePool", &[&x], &[])
            }
            Layer::Expose => return self.exposed.push(x),
        };
        self.values.push((y, shape));
    }
}

/// The layers, between a quantised input and a quantised classifier.
fn network(layers: &[Layer]) -> Model {
    let values = vec![("x".into(), [2, 3, 5, 4])];
    let mut network = Network { model: Model::new(&[2, 3, 5, 4]), values, exposed: Vec::new() };
    let requantize = Layer::Requantize { scale: 0.5, zero_point: None };
    [&[requantize], layers, &[requantize]].concat().into_iter().for_each(|layer| network.add(layer));

    let (features, shape) = network.values.last().unwrap().clone();
    let flat = network.model.node("Flatten", &[&features], &[]);
    let (flat, weights) = (network.requantize(&flat, 0.5, None), network.weights(&[4, shape[1..].iter().product()]));
    let scores = network.model.node("Gemm", &[&flat, &weights], &[int("transB", 1)]);
    network.requantize(&scores, 0.5, None);
    network.model.graph.output.extend(network.exposed.into_iter().map(|name| proto::ValueInfo { name, ty: None }));
    network.model
}

pub fn example() -> Model {
    let requantize = Layer::Requantize { scale: 0.5, zero_point: None };
    network(&[Layer::Conv { size: 3, filters: 2 }, requantize, Layer::Relu, Layer::Pool { stride: 2 }])
}

#[test]
fn a_convolutional_block_becomes_one_command() {
    let lowered = lower(&example().import(&Options::default()).unwrap(), &Pass::standard(), &mut |_, _| {}).unwrap();
    let kinds: Vec<&str> = lowered.program.commands().iter().map(|command| command.op.kind()).collect();
    assert_eq!(kinds, ["map", "conv", "view", "matmul", "map"]);
}

#[test]
fn a_u8_network_lowers_to_the_commands_of_an_i8_one() {
    let lowered = |zero_point| {
        let (conv, grid) = (Layer::Conv { size: 3, filters: 3 }, |scale| Layer::Requantize { scale, zero_point });
        let layers = [conv, grid(0.3), Layer::Pool { stride: 1 }, grid(0.3), Layer::Residual, grid(0.4), conv];
        let imported = network(&layers).import(&Options::default()).unwrap();
        let program = lower(&imported, &Pass::standard(), &mut |_, _| {}).unwrap().program;
        let describe = |it: &merlin_buffer::Command| {
            let mut op = it.op.clone();
            op.operands_mut().into_iter().for_each(String::clear);
            (op, program.type_of(&it.dst).clone())
        };
        program.commands().iter().map(describe).collect::<Vec<_>>()
    };
    assert_eq!(lowered(Some(128)), lowered(None));
}

fn layer() -> impl Strategy<Value = Layer> {
    let grid = (prop::sample::select(&[0.5, 0.5, 0.3]), prop::option::weighted(0.25, any::<u8>()));
    prop_oneof![
        3 => (1..4usize, 1..4usize).prop_map(|(size, filters)| Layer::Conv { size, filters }),
        2 => (1..3i64).prop_map(|stride| Layer::Pool { stride }),
        6 => grid.prop_map(|(scale, zero_point)| Layer::Requantize { scale, zero_point }),
        4 => prop::sample::select(&[Layer::Relu, Layer::Residual]),
        3 => prop::sample::select(&[Layer::Negate, Layer::SwapAxes, Layer::Average, Layer::Expose]),
    ]
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 400,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn passes_change_no_bit(
        layers in prop::collection::vec(layer(), 0..14),
        shuffled in prop::collection::vec(prop::sample::select(Pass::standard()), 0..10),
    ) {
        let imported = network(&layers).import(&Options::default()).unwrap();
        let inputs = [stimulus::generate("x", imported.type_of("x"), [-70, 70])];
        let expected = reference::run(&imported, &inputs);
        for passes in [Pass::standard(), shuffled] {
            let lowered = lower(&imported, &passes, &mut |_, _| {}).unwrap();
            prop_assert_eq!(lowered.check(&imported, &inputs), Ok(expected.clone()));
        }
    }
}
