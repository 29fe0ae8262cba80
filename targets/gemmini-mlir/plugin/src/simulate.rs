//! Runs an ELF on the built-in simulator, and measures its kernel and each layer.

use merlin_codegen::Kernel;
use merlin_gemmini_device::{Class, Counters, Gemmini};
use merlin_gemmini_hardware::Hardware;
use merlin_plugin::{Artifact, Error, ErrorKind, Execution, Host, Metrics, Oracle, Result};
use merlin_sim::{EventKind, Machine};
use serde::{Deserialize, Serialize};
use std::collections::HashMap;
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

pub fn run(hardware: &Hardware, artifact: &Artifact, host: &dyn Host) -> Result<Execution> {
    // Someone else's ELF comes with no notes.
    let landmarks = Option::<Landmarks>::deserialize(&artifact.notes).map_err(Error::failed)?.unwrap_or_default();
    let mut machine = Machine::load(&artifact.contents).map_err(Error::failed)?;
    // The compiler may drop a function that does nothing.
    let functions = landmarks.entry.iter().chain(&landmarks.layers);
    let watched = functions.filter(|function| machine.watch(function).is_ok()).count();

    let (mut returns, mut profile) = (0, Profile::default());
    let exit = machine.run(&mut Gemmini::new(hardware), &mut Console(host), |event, device| {
        let now = Counts { instructions: event.instructions, device: device.counters() };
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
    let exit = exit.map_err(|error| match error {
        merlin_sim::Error::Stopped { .. } => Error::new(ErrorKind::Cancelled, error),
        _ => Error::failed(error),
    })?;
    let kernel = landmarks.entry.and_then(|entry| profile.finished.get(&entry));
    Ok(Execution {
        exit_status: exit.code,
        oracle: Oracle { kind: NAME.into(), derived_from_rtl: false },
        metrics: kernel.map(Counts::metrics).unwrap_or_default(),
        layers: landmarks.layers.iter().map(|layer| profile.metrics(layer)).collect(),
        instruction_classes: kernel.map(Counts::classes),
    })
}

/// What the CPU and the device have done, since reset or over one call.
#[derive(Clone, Copy)]
struct Counts {
    instructions: u64,
    device: Counters,
}

impl Counts {
    fn metrics(&self) -> Metrics {
        let dram_bytes = self.device.dram_bytes_read + self.device.dram_bytes_written;
        [("instructions".into(), self.instructions), ("dram_bytes".into(), dram_bytes)].into()
    }

    fn classes(&self) -> Metrics {
        Class::ALL.into_iter().map(|class| (class.name().into(), self.device.instructions(class))).collect()
    }
}

/// What the first call of each watched function cost.
#[derive(Default)]
struct Profile {
    started: HashMap<String, Counts>,
    finished: HashMap<String, Counts>,
}

impl Profile {
    fn enter(&mut self, function: &str, now: Counts) {
        if !self.finished.contains_key(function) {
            self.started.insert(function.into(), now);
        }
    }

    fn leave(&mut self, function: &str, now: Counts) {
        if let Some((function, start)) = self.started.remove_entry(function) {
            let cost =
                Counts { instructions: now.instructions - start.instructions, device: now.device - start.device };
            self.finished.insert(function, cost);
        }
    }

    fn metrics(&self, function: &str) -> Metrics {
        self.finished.get(function).map(Counts::metrics).unwrap_or_default()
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
