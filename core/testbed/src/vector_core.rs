//! A core with a vector unit, as the built-in simulator runs and measures it.

use crate::timing::Settings;
use crate::{Board, CPU, Detail, Totals};
use merlin_plugin::{Bandwidth, Peaks};
use merlin_sim::{Core, Event, Machine, MatrixUnit, MemorySystem, NoCoprocessor, Timing, VectorTiming};

/// Products are summed in f32 or i32.
const SUM_BITS: u32 = 32;
const CHIPYARD_DRAM_BYTES: f64 = 8.0;

#[derive(Clone, Copy, Debug)]
pub struct VectorCore {
    /// The bits in a vector register.
    pub vlen: usize,
    /// The bits in the datapath.
    pub dlen: usize,
    /// Whether it is Saturn, on Chipyard's memory. Otherwise it is the X60, on its board's.
    pub is_saturn: bool,
    pub matrix: Option<MatrixUnit>,
}

impl VectorCore {
    /// An X60 with no matrix unit.
    pub fn with_vlen(vlen: usize) -> Self {
        let dlen = VectorTiming::for_vlen(vlen as u32).datapath_bits as usize;
        Self { vlen, dlen, is_saturn: false, matrix: None }
    }

    pub fn timing(self) -> VectorTiming {
        VectorTiming { datapath_bits: self.dlen as u32, ..VectorTiming::for_vlen(self.vlen as u32) }
    }

    /// For a board that puts it on another memory system.
    pub fn core(self) -> Core {
        let datapath_bits = self.dlen as u32;
        if self.is_saturn { Core::Saturn { datapath_bits } } else { Core::X60 { datapath_bits } }
    }

    /// Of the matrix unit if there is one.
    fn macs_per_cycle(self) -> f64 {
        match self.matrix {
            Some(MatrixUnit::Ime) => self.dlen.min(128) as f64,
            Some(MatrixUnit::Opu) => (self.dlen / 8).pow(2) as f64,
            None => self.timing().macs_per_cycle(SUM_BITS) / if self.is_saturn { 2.0 } else { 1.0 },
        }
    }
}

impl Board for VectorCore {
    type Device = NoCoprocessor;

    fn attach(&self, machine: &mut Machine, _: Detail) -> NoCoprocessor {
        let added = machine.add_vector_unit_with(self.vlen as u32, self.matrix);
        added.expect("the simulator has every VLEN that the compiler has");
        NoCoprocessor
    }

    fn start_timing(&self, machine: &mut Machine, settings: Settings) {
        let on_its_board = Timing { memory_latency: settings.latency.unwrap_or(self.timing().memory_latency) };
        let memory = if self.is_saturn {
            MemorySystem::new(settings.of_chipyard())
        } else {
            MemorySystem::streaming(on_its_board)
        };
        machine.start_timing(self.core(), memory);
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
            ("matrix unit", vector.matrix),
            (CPU, (now.instructions - vector.instructions) / VectorTiming::ISSUE_WIDTH),
        ];
        Totals {
            metrics: [("dram_bytes".into(), dram_bytes), ("vector_instructions".into(), vector.instructions)].into(),
            busy: units
                .into_iter()
                .filter(|unit| unit.0 != "matrix unit" || self.matrix.is_some())
                .map(|(name, cycles)| (name.into(), cycles))
                .collect(),
            ..Totals::default()
        }
    }

    fn peaks(&self) -> Option<Peaks> {
        let bytes_per_cycle = if self.is_saturn { CHIPYARD_DRAM_BYTES } else { VectorTiming::DRAM_BYTES_PER_CYCLE };
        let memory = Bandwidth { name: "main memory".into(), bytes_per_cycle };
        Some(Peaks { macs_per_cycle: self.macs_per_cycle(), bandwidths: vec![memory] })
    }
}
