//! Runs an ELF on the built-in simulator, and measures its kernel and each layer.

use crate::profile::{Counts, Profile, Stretch};
use crate::timing;
use merlin_codegen::Kernel;
use merlin_gemmini_device::{Gemmini, Timing};
use merlin_gemmini_hardware::Hardware;
use merlin_plugin::{Context, Error, ErrorKind, Execution, Host, Oracle, Result, Run};
use merlin_sim::{EventKind, Machine};
use serde::{Deserialize, Serialize};
use std::io;
use std::ops::ControlFlow;

pub const NAME: &str = "builtin";

/// The functions worth watching in an ELF that we linked.
#[derive(Default, Serialize, Deserialize)]
pub struct Landmarks {
    entry: Option<String>,
    layers: Vec<String>,
    samples: usize,
}

impl Landmarks {
    pub fn of(kernel: &Kernel, samples: usize) -> Self {
        let layers = kernel.layers.iter().map(|layer| layer.symbol.clone()).collect();
        Self { entry: Some(kernel.entry.clone()), layers, samples }
    }

    pub fn of_foreign(entry: &str, calls: usize) -> Self {
        Self { entry: Some(entry.into()), layers: Vec::new(), samples: calls }
    }
}

pub fn run(hardware: &Hardware, request: &Run, context: &Context) -> Result<Execution> {
    let (artifact, host) = (&request.artifact, context.host);
    // Someone else's ELF comes with no notes.
    let landmarks = Option::<Landmarks>::deserialize(&artifact.notes).map_err(Error::failed)?.unwrap_or_default();
    let mut machine = Machine::load(&artifact.contents).map_err(Error::failed)?;
    // The compiler may drop a function that does nothing.
    let functions = landmarks.entry.iter().chain(&landmarks.layers);
    let watched = functions.filter(|function| machine.watch(function).is_ok()).count();

    let mut gemmini = Gemmini::new(hardware).with_timing(start_clock(&mut machine, request, context)?);
    let (mut returns, mut profile) = (0, Profile::default());
    let exit = machine.run(&mut gemmini, &mut Console(host), |event, device| {
        let now = Counts { instructions: event.instructions, cycles: event.cycles, device: device.counters() };
        match event.kind {
            EventKind::Entered(function) => profile.enter(function, now),
            EventKind::Returned(function) => {
                profile.leave(function, now);
                returns += 1;
            }
            EventKind::Progress => {}
        }
        host.progress(returns, (watched * landmarks.samples) as u64, "simulating");
        if host.cancelled() { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
    });
    let hazards = gemmini.hazards(|pc| machine.locate(pc));
    let exit = exit.map_err(|error| match error {
        merlin_sim::Error::Stopped { .. } => Error::new(ErrorKind::Cancelled, error),
        // A hazard may be the fault itself, or its cause.
        _ => Error::failed([&[error.to_string()], &hazards[..]].concat().join("\n")),
    })?;
    let end = Counts { instructions: exit.instructions, cycles: exit.cycles, device: gemmini.counters() };
    // With no kernel to look for, the whole program is measured.
    let kernel = landmarks.entry.map_or(Some(Stretch { start: Counts::default(), end }), |entry| profile.call(&entry));
    let layers: Vec<_> = landmarks.layers.iter().map(|layer| profile.call(layer)).collect();
    Ok(Execution {
        exit_status: exit.code,
        oracle: Oracle { kind: NAME.into(), derived_from_rtl: false },
        metrics: kernel.map(Stretch::metrics).unwrap_or_default(),
        layers: layers.iter().map(|layer| layer.map(Stretch::metrics).unwrap_or_default()).collect(),
        hazards,
        instruction_classes: kernel.map(Stretch::classes),
        timing: kernel.and_then(Stretch::span).map(|window| merlin_plugin::Timing {
            peaks: Some(timing::peaks(hardware)),
            busy: layers.iter().map(|layer| layer.map(Stretch::busy).unwrap_or_default()).collect(),
            timeline: request.timeline.then(|| timing::timeline(&gemmini, window, &layers)),
        }),
    })
}

/// Times the machine if the user wants that, and returns the setting for the device.
fn start_clock(machine: &mut Machine, request: &Run, context: &Context) -> Result<Timing> {
    match timing::chosen(context.target)? {
        None if request.timeline => Err(Error::refused("--trace needs the timing model; drop --set timing=off")),
        None => Ok(Timing::Off),
        Some(settings) => {
            machine.set_timing(settings);
            Ok(if request.timeline { Timing::Traced } else { Timing::On })
        }
    }
}

struct Console<'a>(&'a dyn Host);

impl io::Write for Console<'_> {
    fn write(&mut self, text: &[u8]) -> io::Result<usize> {
        self.0.console(text);
        Ok(text.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
