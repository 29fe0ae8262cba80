//! Atlas beside a Rocket core, and how a run's cycles are shared out among its layers.

use crate::link::Link;
use crate::usage::{UNITS, Usage};
use merlin_atlas_device::DramTiming;
use merlin_atlas_hardware::{LINE_BYTES, SIDE};
use merlin_plugin::{ACCELERATOR_CYCLES, Bandwidth, Execution, Host, Layer, Peaks, Placement, Span};
use merlin_sim::{Event, Machine};
use merlin_testbed::{Board, Detail, Totals};
use std::cell::{Cell, OnceCell, RefCell};
use std::rc::Rc;

const CYCLES: &str = "cycles";
const DRAM_BYTES: &str = "dram_bytes";

pub struct Chip<'a> {
    timing: DramTiming,
    host: &'a dyn Host,
    /// Of the timed run, which covers one call of the kernel, and the cycle at which that began.
    timed: OnceCell<Rc<RefCell<Usage>>>,
    first_cycle: Cell<Option<u64>>,
}

impl<'a> Board for Chip<'a> {
    type Device = Link<'a>;

    fn attach(&self, _: &mut Machine, detail: Detail) -> Link<'a> {
        let usage = Rc::new(RefCell::new(Usage::default()));
        usage.borrow_mut().activity = (detail == Detail::Traced).then(Default::default);
        if detail != Detail::Untimed {
            self.timed.get_or_init(|| usage.clone());
        }
        Link::new(self.timing, self.host, usage)
    }

    fn totals(&self, link: &Link, now: &Event) -> Totals {
        self.first_cycle.set(self.first_cycle.get().or(now.cycles));
        let usage = link.usage.borrow();
        let metrics = [(DRAM_BYTES.into(), usage.total.dram_bytes + now.traffic.read + now.traffic.written)].into();
        Totals { metrics, classes: usage.classes(), ..Totals::default() }
    }

    fn peaks(&self) -> Option<Peaks> {
        let dram = Bandwidth { name: "DRAM".into(), bytes_per_cycle: LINE_BYTES as f64 / self.timing.load_interval() };
        Some(Peaks { macs_per_cycle: (2 * SIDE * SIDE) as f64, bandwidths: vec![dram] })
    }

    fn activity(&self, link: &Link) -> Vec<(&'static str, Vec<Span>)> {
        UNITS.into_iter().zip(link.usage.borrow_mut().activity.take().unwrap_or_default()).collect()
    }

    fn hazards(&self, link: &Link, _: &Machine) -> Vec<String> {
        link.hazards.clone()
    }
}

impl<'a> Chip<'a> {
    pub fn new(timing: DramTiming, host: &'a dyn Host) -> Self {
        Self { timing, host, timed: OnceCell::new(), first_cycle: Cell::new(None) }
    }

    /// The host sees only whole regions. This gives their layers Atlas's own counts, which run from a program's first
    /// instruction to its halt. What the host takes to load and start the programs becomes a metric apart.
    pub fn attribute(&self, execution: &mut Execution, layers: &[Layer]) {
        let (Some(usage), Some(timing)) = (self.timed.get().map(|it| it.borrow()), &mut execution.timing) else {
            return;
        };
        if usage.commands.is_empty() || layers.len() != execution.layers.len() || layers.is_empty() {
            return;
        }
        for (at, layer) in layers.iter().enumerate().filter(|(_, it)| it.placement == Placement::Accelerator) {
            let counts = usage.commands.get(&layer.command).cloned().unwrap_or_default();
            let metrics =
                [(CYCLES, counts.cycles), (ACCELERATOR_CYCLES, counts.cycles), (DRAM_BYTES, counts.dram_bytes)];
            (execution.layers[at], timing.busy[at]) =
                (metrics.map(|(name, count)| (name.into(), count)).into(), counts.busy());
            if let Some(timeline) = &mut timing.timeline {
                timeline.layers[at] =
                    counts.span.map(|span| Span { start: span.start - self.first_cycle.get().unwrap_or(0), ..span });
            }
        }
        let total = |name: &str| execution.layers.iter().filter_map(|layer| layer.get(name)).sum::<u64>();
        let (cycles, bytes) = (total(CYCLES), total(DRAM_BYTES));
        let with_launches = execution.metrics.insert(CYCLES.into(), cycles).unwrap_or(cycles);
        execution
            .metrics
            .extend([("launch_cycles".into(), with_launches.saturating_sub(cycles)), (DRAM_BYTES.into(), bytes)]);
    }
}
