//! Why a layer takes the time that it does, and what would shorten it. The words hold no figure, so layers share them.

use super::{CYCLES, Layer};
use merlin_buffer::{Command, Verified};
use merlin_plugin::{Peaks, Placement};

/// A layer that keeps the accelerator at least this full is not slow.
const WELL_USED: f64 = 0.6;
/// A layer of fewer cycles is over before its code and its first operands have settled in.
const BRIEF: u64 = 1500;

/// What a layer computes on, as far as that decides the cure.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Work {
    /// It turns a float input of the program into integers.
    QuantisesInput,
    /// It turns integers into a float result of the program.
    DequantisesResult,
    Floats,
    Integers,
}

impl Work {
    pub fn of(program: &Verified, command: &Command) -> Self {
        let is_float = |name: &str| program.type_of(name).dtype.is_float();
        let mut operands = command.op.operands();
        operands.retain(|name| program.constant(name).is_none() && is_float(name));
        let reads_inputs = operands.iter().all(|name| program.inputs().iter().any(|input| input == name));
        match (!operands.is_empty(), is_float(&command.dst)) {
            (false, false) => Self::Integers,
            (true, false) if reads_inputs => Self::QuantisesInput,
            (false, true) if program.results().contains(&command.dst) => Self::DequantisesResult,
            _ => Self::Floats,
        }
    }
}

/// `None` for a layer that was not timed, or of which nothing is known to help.
pub(crate) fn advice(layer: &Layer, peaks: &Peaks) -> Option<&'static str> {
    let cycles = *layer.metrics.get(CYCLES)?;
    if layer.placement == Placement::Host {
        return Some(on_the_cpu(layer));
    }
    if layer.utilisation.is_some_and(|share| share >= WELL_USED) {
        return None;
    }
    let is_cpu_bound = layer.cpu_cycles.is_some_and(|alone| 2 * alone > cycles);
    Some(match () {
        () if cycles < BRIEF => "it is over so soon that starting takes most of it; a larger batch would share that",
        () if is_cpu_bound => "the accelerator mostly waits for the CPU's part; its note, if any, says what that is",
        () if layer.macs == 0 => "it moves or adds values, at the speed of memory; only smaller tensors would help",
        () if is_starved(layer, peaks) => {
            "it multiplies each byte too few times to keep up with memory; a larger batch would reuse the weights"
        }
        () if layer.reason.is_some() => "it takes extra steps, which its note explains",
        () => "its tiles are partly empty or short; more channels in each group, or more rows, would fill them",
    })
}

fn on_the_cpu(layer: &Layer) -> &'static str {
    match layer.work {
        Work::QuantisesInput => "the CPU quantises the input; a model that takes 8-bit input would skip that",
        Work::DequantisesResult => "the CPU turns the result into floats; a model with 8-bit results would skip that",
        Work::Floats if layer.macs > 0 => "the CPU multiplies floats; quantise both operands to offload the product",
        Work::Floats => {
            "the CPU computes in floats, a value at a time; a smaller tensor or a simpler operator would help"
        }
        Work::Integers => "the CPU computes it a value at a time; its note says why it was not offloaded",
    }
}

/// Whether its bytes take the slowest link at least half of its time.
fn is_starved(layer: &Layer, peaks: &Peaks) -> bool {
    let metric = |name| layer.metrics.get(name).map_or(0.0, |&count| count as f64);
    let slowest = peaks.bandwidths.iter().map(|link| link.bytes_per_cycle).fold(f64::INFINITY, f64::min);
    2.0 * metric("dram_bytes") / slowest >= metric(CYCLES)
}
