//! A core with a vector unit, as the built-in simulator runs and measures it.

use crate::timing::Settings;
use crate::{Board, CPU, Detail, Totals};
use merlin_plugin::{Bandwidth, Peaks};
use merlin_sim::{Event, Machine, NoCoprocessor, VectorTiming};

/// Products are summed in f32 or i32.
const SUM_BITS: u32 = 32;

#[derive(Clone, Copy, Debug)]
pub struct VectorCore {
    /// The bits in a vector register.
    pub vlen: usize,
    /// The bits in the datapath.
    pub dlen: usize,
}

impl VectorCore {
    pub fn with_vlen(vlen: usize) -> Self {
        Self { vlen, dlen: VectorTiming::for_vlen(vlen as u32).datapath_bits as usize }
    }

    pub fn timing(self) -> VectorTiming {
        VectorTiming { datapath_bits: self.dlen as u32, ..VectorTiming::for_vlen(self.vlen as u32) }
    }
}

impl Board for VectorCore {
    type Device = NoCoprocessor;

    fn attach(&self, machine: &mut Machine, _: Detail) -> NoCoprocessor {
        machine.add_vector_unit(self.vlen as u32).expect("the simulator has every VLEN that the compiler has");
        NoCoprocessor
    }

    fn start_timing(&self, machine: &mut Machine, settings: Settings) {
        let timing = self.timing();
        let memory_latency = settings.latency.unwrap_or(timing.memory_latency);
        machine.set_vector_timing(VectorTiming { memory_latency, ..timing });
    }

    /// Only the timing model counts these.
    fn totals(&self, _: &NoCoprocessor, now: &Event) -> Totals {
        if now.cycles.is_none() {
            return Totals::default();
        }
        let (vector, dram_bytes) = (now.vector, now.traffic.read + now.traffic.written);
        let units = [
            ("integer unit", vector.integer),
            ("float unit", vector.float),
            ("memory", vector.memory),
            (CPU, (now.instructions - vector.instructions) / VectorTiming::ISSUE_WIDTH),
        ];
        Totals {
            metrics: [("dram_bytes".into(), dram_bytes), ("vector_instructions".into(), vector.instructions)].into(),
            busy: units.map(|(name, cycles)| (name.into(), cycles)).into(),
            ..Totals::default()
        }
    }

    fn peaks(&self) -> Option<Peaks> {
        let memory = Bandwidth { name: "main memory".into(), bytes_per_cycle: VectorTiming::DRAM_BYTES_PER_CYCLE };
        Some(Peaks { macs_per_cycle: self.timing().macs_per_cycle(SUM_BITS), bandwidths: vec![memory] })
    }
}
