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
    let timing = timing::chosen(context.target)?;
    if request.timeline && timing.is_none() {
        return Err(Error::refused("--trace needs the timing model; drop --set timing=off"));
    }
    // Someone else's ELF comes with no notes.
    let notes = Option::<Landmarks>::deserialize(&request.artifact.notes).map_err(Error::failed)?;
    let simulation = Simulation { hardware, request, landmarks: notes.unwrap_or_default(), host: context.host };
    if timing.is_none() || simulation.landmarks.samples <= 1 {
        return simulation.run(timing, Extent::Whole);
    }
    // Only the first call is measured, so a set of samples need not pay for timing.
    let Execution { metrics, layers, timing, .. } = simulation.run(timing, Extent::FirstCall)?;
    Ok(Execution { metrics, layers, timing, ..simulation.run(None, Extent::Whole)? })
}

struct Simulation<'a> {
    hardware: &'a Hardware,
    request: &'a Run,
    landmarks: Landmarks,
    host: &'a dyn Host,
}

#[derive(Clone, Copy, PartialEq)]
enum Extent {
    Whole,
    /// Silently, and only until the kernel first returns.
    FirstCall,
}

impl Simulation<'_> {
    fn run(&self, timing: Option<merlin_sim::Timing>, extent: Extent) -> Result<Execution> {
        let Self { landmarks, host, .. } = self;
        let mut machine = Machine::load(&self.request.artifact.contents).map_err(Error::failed)?;
        // The compiler may drop a function that does nothing.
        let functions = landmarks.entry.iter().chain(&landmarks.layers);
        let watched = functions.filter(|function| machine.watch(function).is_ok()).count();
        let mut gemmini = Gemmini::new(self.hardware).with_timing(match timing {
            None => Timing::Off,
            Some(_) if self.request.timeline => Timing::Traced,
            Some(_) => Timing::On,
        });
        if let Some(timing) = timing {
            machine.set_timing(timing);
        }

        let (mut returns, mut profile, mut done) = (0, Profile::default(), false);
        let mut console = Console(if extent == Extent::Whole { *host } else { &() });
        let exit = machine.run(&mut gemmini, &mut console, |event, device| {
            let now = Counts { instructions: event.instructions, cycles: event.cycles, device: device.counters() };
            match event.kind {
                EventKind::Entered(function) => profile.enter(function, now),
                EventKind::Returned(function) => {
                    profile.leave(function, now);
                    returns += 1;
                    done = extent == Extent::FirstCall && landmarks.entry.as_deref() == Some(function);
                }
                EventKind::Progress => {}
            }
            host.progress(returns, (watched * landmarks.samples) as u64, "simulating");
            if done || host.cancelled() { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
        });
        let hazards = gemmini.hazards(|pc| machine.locate(pc));
        let exit = match exit {
            Ok(exit) => Some(exit),
            Err(_) if done => None,
            Err(error @ merlin_sim::Error::Stopped { .. }) => return Err(Error::new(ErrorKind::Cancelled, error)),
            // A hazard may be the fault itself, or its cause.
            Err(error) => return Err(Error::failed([&[error.to_string()], &hazards[..]].concat().join("\n"))),
        };
        // With no kernel to look for, the whole program is measured.
        let whole = exit.map(|exit| Stretch {
            start: Counts::default(),
            end: Counts { instructions: exit.instructions, cycles: exit.cycles, device: gemmini.counters() },
        });
        let kernel = landmarks.entry.as_ref().map_or(whole, |entry| profile.call(entry));
        let exit_status = exit.map_or(0, |exit| exit.code);
        Ok(Execution { exit_status, hazards, ..self.measurements(kernel, &profile, &gemmini) })
    }

    fn measurements(&self, kernel: Option<Stretch>, profile: &Profile, gemmini: &Gemmini) -> Execution {
        let layers: Vec<_> = self.landmarks.layers.iter().map(|layer| profile.call(layer)).collect();
        Execution {
            oracle: Oracle { kind: NAME.into(), derived_from_rtl: false },
            metrics: kernel.map(Stretch::metrics).unwrap_or_default(),
            layers: layers.iter().map(|layer| layer.map(Stretch::metrics).unwrap_or_default()).collect(),
            instruction_classes: kernel.map(Stretch::classes),
            timing: kernel.and_then(Stretch::span).map(|window| merlin_plugin::Timing {
                peaks: Some(timing::peaks(self.hardware)),
                busy: layers.iter().map(|layer| layer.map(Stretch::busy).unwrap_or_default()).collect(),
                timeline: self.request.timeline.then(|| timing::timeline(gemmini, window, &layers)),
            }),
            ..Execution::default()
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
