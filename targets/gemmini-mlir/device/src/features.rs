//! Refuses, by name, instructions that need a part which the generator left out.

use crate::fault::Fault;
use crate::instruction::{Activation, Dataflow, ExecuteConfig, Instruction, LocalAddress, Tile};
use merlin_gemmini_hardware::Features;

const NORMALISER: &str = "normaliser (layer norm, softmax, GELU)";

/// Returns the instruction as this hardware understands it.
#[inline]
pub(crate) fn admit(mut instruction: Instruction, features: &Features) -> Result<Instruction, Fault> {
    let need = |is_present: bool, name| if is_present { Ok(()) } else { Err(Fault::Absent(name)) };
    let read = |tile: &Tile| match tile.address {
        LocalAddress::Accumulator { full_width: true, .. } => {
            need(features.full_width_reads, "int32 reads of the accumulator")
        }
        LocalAddress::Accumulator { .. } => need(features.scaled_reads, "scaled reads of the accumulator"),
        _ => Ok(()),
    };
    match &mut instruction {
        Instruction::ConfigExecute(ExecuteConfig { mode: Some(mode), .. }) => match mode.dataflow {
            Dataflow::WeightStationary => need(features.dataflows.weight_stationary, "weight-stationary dataflow")?,
            Dataflow::OutputStationary => need(features.dataflows.output_stationary, "output-stationary dataflow")?,
        },
        Instruction::ConfigLoad { config, .. } => {
            // Gemmini's C library sends a scale of 0 to hardware that has none.
            if !features.load_scaling && config.scale == 0.0 {
                config.scale = 1.0;
            }
            need(features.load_scaling || config.scale == 1.0, "load scaling")?;
            let name = "first-layer optimisation (repeated pixels)";
            need(features.first_layer_optimisation || config.pixel_repeats <= 1, name)?;
        }
        Instruction::ConfigStore(config) => {
            need(features.normaliser || matches!(config.activation, Activation::None | Activation::Relu), NORMALISER)?;
            let pools = config.pooling.is_some_and(|pooling| (pooling.window, pooling.stride) != (1, 1));
            need(features.pooling || !pools, "pooling")?;
        }
        Instruction::ConfigNormaliser(_) | Instruction::Measure { .. } => need(features.normaliser, NORMALISER)?,
        Instruction::Store { from, .. } | Instruction::StoreLocal { from, .. } => read(from)?,
        Instruction::Preload { stationary, .. } => read(stationary)?,
        Instruction::Compute { a, streamed, .. } => read(a).and(read(streamed))?,
        Instruction::Flush | Instruction::ConfigExecute(_) | Instruction::Load { .. } => {}
    }
    Ok(instruction)
}
