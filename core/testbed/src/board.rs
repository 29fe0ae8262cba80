//! What a target tells the testbed about its hardware.

use crate::timing::Settings;
use merlin_plugin::{Metrics, Peaks, Span};
use merlin_sim::{Coprocessor, Event, Machine};

/// A RISC-V core and whatever a target adds to it. Only [`Board::attach`] is needed to run and time a kernel.
pub trait Board {
    /// What receives the core's custom instructions.
    type Device: Coprocessor;

    /// Sets up a machine that has just been loaded, and returns its device as after reset.
    fn attach(&self, machine: &mut Machine, detail: Detail) -> Self::Device;

    /// Chooses the model of the core's time: Rocket's, unless the target has another.
    fn start_timing(&self, machine: &mut Machine, settings: Settings) {
        machine.set_timing(settings.of_chipyard());
    }

    /// What the hardware has counted since reset. Reports show the differences across each layer.
    fn totals(&self, _device: &Self::Device, _now: &Event) -> Totals {
        Totals::default()
    }

    /// What reports measure utilisation against.
    fn peaks(&self) -> Option<Peaks> {
        None
    }

    /// After a [`Detail::Traced`] run, when each unit worked, in cycles since reset.
    fn activity(&self, _device: &Self::Device) -> Vec<(&'static str, Vec<Span>)> {
        Vec::new()
    }

    /// What the program left to chance on real hardware, a line each.
    fn hazards(&self, _device: &Self::Device, _machine: &Machine) -> Vec<String> {
        Vec::new()
    }
}

/// How closely a run is followed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Detail {
    Untimed,
    Timed,
    /// Timed, and [`Board::activity`] will be asked for.
    Traced,
}

/// The unit that runs scalar instructions.
pub const CPU: &str = "CPU";

/// Counts that never fall. One that is missing is zero.
#[derive(Clone, Debug, Default)]
pub struct Totals {
    /// Reported beside instructions and cycles.
    pub metrics: Metrics,
    /// Likewise, but only where they are not zero.
    pub rare_metrics: Metrics,
    /// The accelerator's instructions, by class.
    pub classes: Metrics,
    /// The cycles in which each unit has worked. If [`CPU`] is missing, it takes a cycle for each instruction.
    pub busy: Metrics,
}
