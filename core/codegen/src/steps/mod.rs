//! The three steps from a lowered program to a kernel: [`claim`] regions, [`plan`] order and memory, then [`emit`].

mod calls;
mod claim;
mod dataflow;
mod emit;
mod layout;
mod plan;
mod scan;
mod sharing;

pub use claim::{Claim, CpuFeature, Decline, Offer, Unit};
pub use emit::LayerBuilder;
pub use layout::Layout;
pub(crate) use layout::coordinates;

use crate::host;
use crate::ir::{Address, Builder, Function, Kernel, Placement};
use dataflow::Dataflow;
use emit::{Emitted, Emitter};
use merlin_buffer::{Command, Op, Verified, one_line};
use plan::Plan;
use sharing::Functions;

/// A command that cannot be compiled correctly on any unit, nor on the CPU.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{}: {}", one_line(.layer), one_line(.reason))]
pub struct LayerError {
    pub layer: String,
    /// The cause and the next step.
    pub reason: String,
}

impl LayerError {
    pub fn new(command: &Command, reason: impl Into<String>) -> Self {
        Self { layer: command.name().to_owned(), reason: reason.into() }
    }
}

/// Compiles a lowered program for a CPU and its units.
pub struct KernelBuilder<'a> {
    program: &'a Verified,
    functions: Functions,
    units: Vec<&'a dyn Unit>,
    cpu_feature: Option<&'a dyn CpuFeature>,
    copy: Copier,
}

/// Writes the copy of so many bytes from one of the kernel's buffers to another.
pub type Copier = fn(&mut Builder, &Address, &Address, usize);

impl<'a> KernelBuilder<'a> {
    /// `target_ops` are the functions that layers may call.
    pub fn new(program: &'a Verified, target_ops: Vec<Function>) -> Self {
        Self { program, functions: Functions::new(target_ops), units: Vec::new(), cpu_feature: None, copy: host::copy }
    }

    /// Adds an accelerator. Each command is offered to the units in the order in which they were added.
    pub fn offloading_to(mut self, unit: &'a dyn Unit) -> Self {
        self.units.push(unit);
        self
    }

    /// Compiles for a CPU with this feature, which [`host::compile`] then prefers to scalar loops.
    pub fn with_cpu_feature(self, feature: &'a dyn CpuFeature) -> Self {
        Self { cpu_feature: Some(feature), ..self }
    }

    /// For a result that is an input, a constant or another result, where the CPU's own loop will not do.
    pub fn copying_with(self, copy: Copier) -> Self {
        Self { copy, ..self }
    }

    /// Gives regions that differ only in their data one function. LLVM compiles less, and the instruction cache holds
    /// more, but a fault names the first of them.
    pub fn sharing_functions(mut self) -> Self {
        self.functions.share();
        self
    }

    /// The kernel in which the CPU runs whatever no unit claims.
    pub fn compile(self, entry: &str) -> Result<Kernel, LayerError> {
        let by_loops = self.cpu_feature.is_none();
        self.run(entry, by_loops, |layer, decline| {
            host::compile(layer).map(|()| Placement::Host { reason: decline.to_string() })
        })
    }

    /// The kernel in which `schedule` writes each command that no unit claims. It meets only the views that copy.
    pub fn build(
        self,
        entry: &str,
        mut schedule: impl FnMut(&mut LayerBuilder<'_, 'a>) -> Result<Placement, LayerError>,
    ) -> Result<Kernel, LayerError> {
        self.run(entry, false, |layer, _| schedule(layer))
    }

    /// If `by_loops`, what no unit claims goes to the scalar loops of [`host`], and the plan may count on their ways.
    fn run(
        self,
        entry: &str,
        by_loops: bool,
        mut unclaimed: impl FnMut(&mut LayerBuilder<'_, 'a>, Decline) -> Result<Placement, LayerError>,
    ) -> Result<Kernel, LayerError> {
        if let Some(command) = self.program.commands().iter().find(|command| !command.further.is_empty()) {
            return Err(LayerError::new(command, "it has several results; take those out of the plugin's `keeps`"));
        }
        let machine = Machine { units: self.units, cpu_feature: self.cpu_feature, by_loops, copy: self.copy };
        Ok(machine.emit(self.program, self.functions, None, &mut unclaimed)?.into_kernel(entry, self.program))
    }
}

type Unclaimed<'u, 'a> = dyn FnMut(&mut LayerBuilder<'_, 'a>, Decline) -> Result<Placement, LayerError> + 'u;

/// What a program, and the step of each of its scans, is compiled for.
struct Machine<'a> {
    units: Vec<&'a dyn Unit>,
    cpu_feature: Option<&'a dyn CpuFeature>,
    by_loops: bool,
    copy: Copier,
}

impl<'a> Machine<'a> {
    /// `scan` is the position of the command whose step the program is.
    fn emit(
        &self,
        program: &'a Verified,
        functions: Functions,
        scan: Option<usize>,
        unclaimed: &mut Unclaimed<'_, 'a>,
    ) -> Result<Emitted, LayerError> {
        let mut flow = Dataflow::of(program);
        let regions = claim::regions(&flow, &self.units, self.by_loops)?;
        let Plan { regions, memory } = Plan::new(&mut flow, regions, self.by_loops)?;
        let mut emitter = Emitter::new(&flow, memory, functions, self.cpu_feature);
        (emitter.prefetcher, emitter.scan) = (self.units.iter().find_map(|unit| unit.prefetcher()), scan);
        for region in regions {
            if let Op::Scan(op) = &flow.command(region.commands[0]).op {
                let step = self.emit(&op.step, Functions::new(Vec::new()), Some(region.commands[0]), unclaimed);
                let mut step = step.map_err(|error| LayerError::new(flow.command(region.commands[0]), error.reason))?;
                emitter.adopt(&mut step);
                emitter.region(&region.commands, |layer| Ok(scan::emit(layer, op, step)))?;
                continue;
            }
            emitter.region(&region.commands, |layer| match region.claim {
                Ok(claim) => {
                    claim.emit(layer);
                    Ok(Placement::Accelerator)
                }
                Err(decline) if layer.command.accumulation.narrow.is_some() => {
                    Err(layer.refusal(format!("it has narrow sums, which the CPU does not compute, and {decline}")))
                }
                Err(decline) => {
                    layer.is_planned_for_loops = self.by_loops;
                    unclaimed(layer, decline)
                }
            })?;
        }
        Ok(emitter.finish(self.copy))
    }
}
