//! Stores constant weights as fp8 with a power of two for each 32 input channels, and leaves all else as it is.
//!
//! The elements stay within 4, not the usual 448, since the array sums them before it scales them.

use crate::float8::push_with_bias;
use crate::layer::Layer;
use crate::network::Network;
use crate::values::{float_tensor, floats};
use crate::writer::Writer;
use merlin_buffer::op::Scaled;
use merlin_buffer::{DType, Scalar, Tensor, TensorType};

/// Writes every node, and returns how many products are quantised.
pub fn scale_weights(network: &mut Network, writer: &mut Writer) -> usize {
    let mut products = 0;
    for index in 0..network.nodes.len() {
        let mut node = network.nodes[index].clone();
        match network.layers.remove(&index) {
            Some(layer) => {
                let (stem, [codes, scales]) = (node.input[1].clone(), in_blocks(&layer));
                node.input[1] = writer.dequantized_by_blocks(&stem, &codes, &scales, 1 - layer.output_axis);
                push_with_bias(writer, network, (index, node), &layer, &stem);
                products += 1;
            }
            None if network.folded.contains(&index) => {}
            None => writer.push(index, node),
        }
    }
    products
}

fn in_blocks(layer: &Layer) -> [Tensor; 2] {
    let (ty, axis) = (layer.weights.ty(), 1 - layer.output_axis);
    let mut blocks = TensorType::new(&ty.shape[..], DType::F32);
    blocks.shape[axis] = ty.shape[axis].div_ceil(Scaled::BLOCK);
    let (length, inner) = (ty.shape[axis], ty.strides()[axis]);
    let block_of = |at: usize| {
        (at / inner / length * blocks.shape[axis] + at / inner % length / Scaled::BLOCK) * inner + at % inner
    };
    // A target lays a window's cells end to end. If their channels are no whole blocks, a filter has one scale throughout.
    let is_ragged = ty.shape.len() > 2 && !length.is_multiple_of(Scaled::BLOCK);
    let of_filters = layer.output_peaks();
    let mut peaks = vec![0.0f32; blocks.elements()];
    for (at, peak) in
        layer.map(|weight, output, _| if is_ragged { of_filters[output] } else { weight.abs() }).into_iter().enumerate()
    {
        peaks[block_of(at)] = peak.max(peaks[block_of(at)]);
    }
    let scales = Vec::from_iter(peaks.into_iter().map(|peak| Scaled::factor(Scaled::scale_for(peak.into())) as f32));
    let weights = Vec::from_iter(floats(&layer.weights));
    let codes = Tensor::from_fn(TensorType::new(&ty.shape[..], DType::F8E4M3), |at| {
        Scalar::Float((weights[at] / scales[block_of(at)]).into())
    });
    [codes, float_tensor(&blocks.shape, scales.into_iter())]
}
