//! Runs an ELF on our model of a cluster, and shares its counts out among the layers.

use merlin_plugin::{
    ACCELERATOR_CYCLES, Bandwidth, Context, Error, ErrorKind, Execution, Host, Metrics, Oracle, Peaks, Result, Run,
    Span, Timeline, Timing,
};
use merlin_radiance_compiler::DONE;
use merlin_radiance_device::{Cluster, Counts, DMA_BYTES_A_CYCLE, Fault, Image, Observer};
use merlin_radiance_hardware::CORES;
use merlin_radiance_hardware::array::SIDE;

/// The counts at the start of each layer of the kernel's first call, and at its end.
struct Profile<'a> {
    host: &'a dyn Host,
    starts: Vec<Counts>,
    end: Option<Counts>,
}

impl Observer for Profile<'_> {
    fn print(&mut self, text: &[u8]) {
        self.host.console(text);
    }

    fn enter(&mut self, function: &str, counts: Counts) {
        let is_layer =
            function.strip_prefix("layer").is_some_and(|rest| rest.starts_with(|c: char| c.is_ascii_digit()));
        if self.end.is_none() {
            // Starting the warps is part of the first layer.
            self.starts.extend(is_layer.then(|| if self.starts.is_empty() { Counts::default() } else { counts }));
            self.end = (function == DONE).then_some(counts);
        }
    }

    fn wants_to_stop(&mut self) -> bool {
        self.host.cancelled()
    }
}

pub fn run(context: &Context, run: &Run, is_timed: bool) -> Result<Execution> {
    let image = Image::of_elf(&run.artifact.contents).map_err(Error::refused)?;
    let mut profile = Profile { host: context.host, starts: Vec::new(), end: None };
    let outcome = Cluster::new(image).run(&mut profile).map_err(|fault| {
        Error::new(
            if fault.what == Fault::Stopped { ErrorKind::Cancelled } else { ErrorKind::Failed },
            fault.to_string(),
        )
    })?;
    let whole = profile.end.unwrap_or(outcome.counts);
    let mut marks = if profile.starts.len() == run.artifact.layers.len() { profile.starts } else { Vec::new() };
    marks.push(whole);
    let layers = Vec::from_iter(marks.windows(2).map(|pair| pair[1].since(pair[0])));

    let metrics = |counts: &Counts| {
        let timed = [("cycles", counts.cycles), (ACCELERATOR_CYCLES, counts.cycles), ("dram_bytes", counts.dram_bytes)];
        named([("instructions", counts.instructions)].into_iter().chain(timed.into_iter().filter(|_| is_timed)))
    };
    let busy = |counts: &Counts| {
        named([
            ("cores", counts.instructions / CORES as u64),
            ("array", counts.array_cycles),
            ("DMA", counts.dma_cycles),
        ])
    };
    let spans = marks.windows(2).map(|pair| Some(Span::between(pair[0].cycles, pair[1].cycles)));
    let dma = Bandwidth { name: "DMA".into(), bytes_per_cycle: DMA_BYTES_A_CYCLE };
    let classes = [
        ("integer", whole.instructions - whole.float_instructions),
        ("float", whole.float_instructions),
        ("array_loop", whole.array_loops),
    ];
    Ok(Execution {
        exit_status: outcome.status.into(),
        oracle: Oracle { kind: crate::BUILTIN.into(), derived_from_rtl: false },
        metrics: metrics(&whole),
        layers: layers.iter().map(metrics).collect(),
        instruction_classes: Some(named(classes)),
        timing: is_timed.then(|| Timing {
            peaks: Some(Peaks { macs_per_cycle: (SIDE * SIDE) as f64, bandwidths: vec![dma] }),
            busy: layers.iter().map(busy).collect(),
            timeline: run.timeline.then(|| Timeline { layers: spans.collect(), tracks: Vec::new() }),
        }),
        hazards: outcome.hazards.iter().map(ToString::to_string).collect(),
        ..Execution::default()
    })
}

fn named<'n>(counts: impl IntoIterator<Item = (&'n str, u64)>) -> Metrics {
    counts.into_iter().map(|(name, count)| (name.into(), count)).collect()
}
