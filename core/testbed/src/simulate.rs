//! Runs an ELF on the built-in simulator, and measures its kernel and each layer.

use crate::link::Landmarks;
use crate::profile::{Counts, Profile, Stretch};
use crate::{Board, Detail, timing};
use merlin_codegen::ir::Marker;
use merlin_plugin::{Context, Error, ErrorKind, Execution, Host, Oracle, Result, Run, Span, Timeline, Track};
use merlin_sim::{Event, EventKind, Machine};
use serde::Deserialize;
use std::collections::BTreeSet;
use std::io;
use std::ops::ControlFlow;

/// Its name among the simulators.
pub const SIMULATOR: &str = "builtin";

/// Keeps a trace to a few megabytes, whatever the model.
const SPANS_PER_TRACK: usize = 10_000;

/// A plugin's `run` stage.
pub fn run(board: &impl Board, context: &Context, request: &Run) -> Result<Execution> {
    let timing = timing::chosen(context.target)?;
    if request.timeline && timing.is_none() {
        return Err(Error::refused("«trace» needs the timing model; drop «set timing=off»"));
    }
    // Someone else's ELF comes with no notes.
    let notes = Option::<Landmarks>::deserialize(&request.artifact.notes).map_err(Error::failed)?;
    let (elf, landmarks) = (&request.artifact.contents, notes.unwrap_or_default());
    let simulation = Simulation { board, elf, landmarks, traced: request.timeline, host: context.host };
    if timing.is_none() || simulation.landmarks.samples <= 1 {
        return simulation.run(timing, Extent::Whole);
    }
    // Only the first call is measured, so a set of samples need not pay for timing.
    let Execution { metrics, layers, timing, .. } = simulation.run(timing, Extent::FirstCall)?;
    Ok(Execution { metrics, layers, timing, ..simulation.run(None, Extent::Whole)? })
}

pub(crate) struct Simulation<'a, B> {
    pub board: &'a B,
    pub elf: &'a [u8],
    pub landmarks: Landmarks,
    pub traced: bool,
    pub host: &'a dyn Host,
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Extent {
    Whole,
    /// Silently, and only until the kernel first returns.
    FirstCall,
}

impl<B: Board> Simulation<'_, B> {
    pub fn run(&self, timing: Option<timing::Settings>, extent: Extent) -> Result<Execution> {
        let Self { board, landmarks, host, .. } = self;
        let mut machine = Machine::load(self.elf).map_err(Error::failed)?;
        let markers: Vec<_> =
            machine.functions().filter(|it| Marker::of_symbol(it).is_some()).map(String::from).collect();
        let calls = || landmarks.calls().map(|(_, function)| function);
        let mut functions: BTreeSet<_> = calls().chain(markers.iter().map(String::as_str)).collect();
        // The compiler may drop a function that does nothing.
        functions.retain(|function| machine.watch(function).is_ok());
        let watched = calls().filter(|function| functions.contains(function)).count();
        let detail = match timing {
            None => Detail::Untimed,
            Some(_) if self.traced => Detail::Traced,
            Some(_) => Detail::Timed,
        };
        let mut device = board.attach(&mut machine, detail);
        if let Some(settings) = timing {
            board.start_timing(&mut machine, settings);
        }

        let (mut returns, mut profile, mut done) = (0, Profile::new(landmarks), false);
        let mut console = Console(if extent == Extent::Whole { *host } else { &() });
        let exit = machine.run(&mut device, &mut console, |event, device| {
            let now = || self.counts(device, &event);
            match event.kind {
                EventKind::Entered(function) => profile.enter(function, now),
                EventKind::Returned(function) => {
                    profile.leave(function, now);
                    returns += u64::from(Marker::of_symbol(function).is_none());
                    done = extent == Extent::FirstCall && landmarks.entry.as_deref() == Some(function);
                }
                EventKind::Progress => {}
            }
            host.progress(returns, (watched * landmarks.samples) as u64, "simulating");
            if done || host.cancelled() { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
        });
        let hazards = board.hazards(&device, &machine);
        let exit_status = match exit {
            Ok(exit) => exit.code,
            Err(_) if done => 0,
            Err(error @ merlin_sim::Error::Stopped { .. }) => return Err(Error::new(ErrorKind::Cancelled, error)),
            // A hazard may be the fault itself, or its cause.
            Err(error) => return Err(Error::failed([&[error.to_string()], &hazards[..]].concat().join("\n"))),
        };
        let (mut kernel, layers) = profile.finish();
        // With no kernel to look for, the whole program is measured.
        if landmarks.entry.is_none() {
            kernel = Some(Stretch::between(&Counts::default(), self.counts(&device, &machine.now())));
        }
        let layers = layers.into_iter().map(Option::unwrap_or_default).collect();
        Ok(Execution { exit_status, hazards, ..self.measurements(kernel.unwrap_or_default(), layers, &device) })
    }

    fn counts(&self, device: &B::Device, now: &Event) -> Counts {
        Counts { instructions: now.instructions, cycles: now.cycles, totals: self.board.totals(device, now) }
    }

    fn measurements(&self, kernel: Stretch, layers: Vec<Stretch>, device: &B::Device) -> Execution {
        Execution {
            oracle: Oracle { kind: SIMULATOR.into(), derived_from_rtl: false },
            metrics: kernel.metrics,
            instruction_classes: Some(kernel.classes).filter(|classes| !classes.is_empty()),
            timing: kernel.span.map(|window| merlin_plugin::Timing {
                peaks: self.board.peaks(),
                busy: layers.iter().map(|layer| layer.busy.clone()).collect(),
                timeline: self.traced.then(|| timeline(window, &layers, self.board.activity(device))),
            }),
            layers: layers.into_iter().map(|layer| layer.metrics).collect(),
            ..Execution::default()
        }
    }
}

/// What the `layers` and each unit did during `window`.
fn timeline(window: Span, layers: &[Stretch], activity: Vec<(&str, Vec<Span>)>) -> Timeline {
    let since = |cycle: u64| cycle.saturating_sub(window.start).min(window.cycles);
    let within = |span: Span| Span::between(since(span.start), since(span.start + span.cycles));
    let track = |(unit, spans): (&str, Vec<Span>)| {
        Track::merged(unit, spans.into_iter().map(within).filter(|span| span.cycles > 0).collect(), SPANS_PER_TRACK)
    };
    let layers = layers.iter().map(|layer| layer.span.map(within)).collect();
    Timeline { layers, tracks: activity.into_iter().map(track).collect() }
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
