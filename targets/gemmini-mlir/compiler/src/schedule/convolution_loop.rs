//! Describes a problem to the convolution loop.
//!
//! The loop works out its addresses from the sizes of a dense layer. Each loop here takes one image, so those sizes
//! only have to multiply to the problem's strides, which lets Gemmini 0.7's square layers stand for oblong ones.

use crate::isa::LOOP_CONV_WS;
use crate::problem::{Problem, Readout, WeightStrides};
use merlin_codegen::Decline;
use merlin_gemmini_hardware::{Hardware, Isa};

type Attributes = Vec<(&'static str, usize)>;

#[derive(Clone, Debug)]
pub struct ConvolutionLoop {
    /// Those that no tiling changes.
    pub attributes: Attributes,
    /// Whether a load may put neighbouring pixels side by side.
    pub(super) repeats_pixels: bool,
}

impl ConvolutionLoop {
    /// Fails with what the loop lacks.
    pub(super) fn of(problem: &Problem, hardware: &Hardware) -> Result<Self, Decline> {
        let Problem { axes: [rows, columns], input, output, weights, .. } = *problem;
        let lacks = [
            (problem.readout == Readout::Sums, "stores no int32 sums"),
            (problem.readout.needs_whole_rows(), "has no layer norm or softmax"),
            (problem.has_bias_for_each_pixel(), "has only a bias for each channel"),
            (rows.pool.pads_low, "pads its pool with zero"),
            (!problem.pads_with_zero && (rows.is_padded() || columns.is_padded()), "pads with zero, not a zero point"),
            ((rows.stride, rows.dilation) != (columns.stride, columns.dilation), "has one stride and one dilation"),
        ];
        if let Some((_, lack)) = lacks.into_iter().find(|(applies, _)| *applies) {
            return Err(Decline::cannot(format!("the convolution loop {lack}")));
        }
        let strange = || Decline::cannot("the convolution loop has no such layout");
        let input_columns = quotient(input.pixel[0], input.pixel[1]).ok_or_else(strange)?;
        let mut attributes = weight_layout(weights).ok_or_else(strange)?;
        let images = [
            (["inRowDim", "inColDim"], [rows.input, input_columns]),
            (["outRowDim", "outColDim"], [rows.sums, columns.sums]),
            (["poolOutRowDim", "poolOutColDim"], [rows.outputs, columns.outputs]),
        ];
        for (names, [height, width]) in images {
            attributes.extend(names.into_iter().zip([if hardware.isa == Isa::V0_7 { width } else { height }, width]));
        }
        if attributes.iter().all(|(name, _)| *name != "inChannels") {
            attributes.push(("inChannels", input.pixel[1]));
        }
        attributes.extend([
            ("batchSize", 1),
            ("inStride", input.pixel[1]),
            ("outStride", output.pixel[1]),
            ("stride", rows.stride),
            ("kernelDilation", rows.dilation),
            ("poolSize", rows.pool.size),
            ("poolStride", rows.pool.stride),
            ("act", problem.readout.activation().low_bits()),
            ("noBias", problem.bias.is_none().into()),
            ("noPool", (!problem.is_pooled()).into()),
            ("wrot180", weights.is_rotated.into()),
        ]);
        let [below, right] = [rows, columns].map(|axis| (axis.reach() + axis.stride).saturating_sub(axis.input));
        let padding = [("upad", rows.pad), ("lpad", columns.pad), ("dpad", below), ("rpad", right)];
        LOOP_CONV_WS
            .holds(&[&attributes[..], &padding].concat(), hardware)
            .map_err(|cause| Decline::cannot(format!("in the convolution loop, {cause}")))?;
        let is_plain = rows.dilation == 1 && !weights.is_rotated && !weights.is_transposed();
        Ok(Self { attributes, repeats_pixels: is_plain && hardware.features.first_layer_optimisation })
    }
}

/// The sizes under which one of the loop's three layouts of weights has these strides.
fn weight_layout(weights: WeightStrides) -> Option<Attributes> {
    let WeightStrides { tap, channel, filter, .. } = weights;
    let side = quotient(tap[0], tap[1])?;
    let (layout, filters) = if weights.is_transposed() {
        (vec![("transWeight0132", 1), ("inChannels", filter)], quotient(tap[1], filter)?)
    } else if let Some(channels) = quotient(tap[1], channel) {
        (vec![("inChannels", channels)], channel)
    } else {
        (channel == side * tap[0]).then(|| (vec![("transWeight1203", 1)], tap[1]))?
    };
    Some([layout, vec![("kernelDim", side), ("outChannels", filters), ("weightStride", filters)]].concat())
}

fn quotient(dividend: usize, divisor: usize) -> Option<usize> {
    (dividend.checked_rem(divisor)? == 0).then(|| dividend / divisor)
}
