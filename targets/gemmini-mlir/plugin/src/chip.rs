//! A core with a Gemmini, as the built-in simulator runs and measures it.

use merlin_gemmini_device::{Class, Gemmini, Timing, Unit};
use merlin_gemmini_hardware::Hardware;
use merlin_plugin::{ACCELERATOR_CYCLES, Bandwidth, Peaks, Span};
use merlin_sim::{Core, Event, Machine, MemorySystem};
use merlin_testbed::timing::Settings;
use merlin_testbed::{Board, Detail, Totals, VectorCore};

/// Gemmini's bus to the L2 cache is 128 bits wide, and the bus from there to memory 64.
const BYTES_PER_CYCLE: [(&str, f64); 2] = [("L2 cache", 16.0), ("main memory", 8.0)];

/// The core is Rocket unless it has vectors.
pub struct Chip<'a>(pub &'a Hardware, pub Option<VectorCore>);

impl Board for Chip<'_> {
    type Device = Gemmini;

    fn attach(&self, machine: &mut Machine, detail: Detail) -> Gemmini {
        self.1.map(|core| core.attach(machine, detail));
        Gemmini::new(self.0).with_timing(match detail {
            Detail::Untimed => Timing::Off,
            Detail::Timed => Timing::On,
            Detail::Traced => Timing::Traced,
        })
    }

    fn start_timing(&self, machine: &mut Machine, settings: Settings) {
        let core = self.1.map_or(Core::Rocket, VectorCore::core);
        machine.start_timing(core, MemorySystem::new(settings.of_chipyard()));
    }

    fn totals(&self, device: &Gemmini, _: &Event) -> Totals {
        let counters = device.counters();
        let units = [("loads", Unit::Load), ("array", Unit::Execute), ("stores", Unit::Store)];
        Totals {
            metrics: [("dram_bytes".into(), counters.dram_bytes_read + counters.dram_bytes_written)].into(),
            rare_metrics: [
                ("hardware_loops".into(), counters.loops),
                (ACCELERATOR_CYCLES.into(), counters.active_cycles),
            ]
            .into(),
            classes: Class::ALL.map(|class| (class.name().into(), counters.instructions(class))).into(),
            busy: units.map(|(name, unit)| (name.into(), counters.busy_cycles(unit))).into(),
        }
    }

    fn peaks(&self) -> Option<Peaks> {
        let bandwidths =
            BYTES_PER_CYCLE.map(|(name, bytes_per_cycle)| Bandwidth { name: name.into(), bytes_per_cycle });
        Some(Peaks { macs_per_cycle: (self.0.dim * self.0.dim) as f64, bandwidths: bandwidths.into() })
    }

    fn activity(&self, device: &Gemmini) -> Vec<(&'static str, Vec<Span>)> {
        let spans = |unit| device.timeline().iter().filter(move |span| span.unit == unit);
        Unit::ALL
            .map(|unit| (unit.name(), spans(unit).map(|span| Span::between(span.start, span.end)).collect()))
            .into()
    }

    fn hazards(&self, device: &Gemmini, machine: &Machine) -> Vec<String> {
        device.hazards(|pc| machine.locate(pc))
    }
}
