//! The third step: a function for each region, with the fences and the markers that it needs.

use super::calls::{self, Call};
use super::dataflow::Dataflow;
use super::plan::{Memory, Storage};
use super::sharing::Functions;
use super::{Claim, Copier, CpuFeature, LayerError, Offer};
use crate::arena::Lifetime;
use crate::ir::{
    Address, Builder, Caller, Constant, Cpu, Function, FunctionKind, Kernel, Layer, Marker, Placement, Prefetcher,
};
use merlin_buffer::{Command, Op, Verified};
use std::collections::BTreeSet;

pub(super) struct Emitter<'f, 'a> {
    flow: &'f Dataflow<'a>,
    memory: Memory<'a>,
    functions: Functions,
    cpu_feature: Option<&'a dyn CpuFeature>,
    pub prefetcher: Option<&'a dyn Prefetcher>,
    /// The position of the command whose step this is. That one layer is charged with all of its cycles.
    pub scan: Option<usize>,
    markers: BTreeSet<Marker>,
    layers: Vec<Layer>,
    calls: Vec<Call>,
}

/// A program's functions, and how to call them.
pub(super) struct Emitted {
    functions: Vec<Function>,
    pub layers: Vec<Layer>,
    pub calls: Vec<Call>,
    pub constants: Vec<Constant>,
    pub arena_bytes: usize,
    cpu: Cpu,
}

impl Emitted {
    pub fn into_kernel(self, entry: &str, program: &Verified) -> Kernel {
        let Self { mut functions, layers, calls, constants, arena_bytes, cpu } = self;
        functions.extend(calls::entry(entry, program, calls));
        Kernel { entry: entry.to_owned(), layers, functions, constants, arena_bytes, cpu, ..Kernel::default() }
    }
}

impl<'f, 'a> Emitter<'f, 'a> {
    pub fn new(
        flow: &'f Dataflow<'a>,
        memory: Memory<'a>,
        functions: Functions,
        cpu_feature: Option<&'a dyn CpuFeature>,
    ) -> Self {
        let (markers, layers, calls) = Default::default();
        Self { flow, memory, functions, cpu_feature, prefetcher: None, scan: None, markers, layers, calls }
    }

    /// Adds the next region, whose body `write` gives.
    pub fn region(
        &mut self,
        commands: &[usize],
        write: impl FnOnce(&mut LayerBuilder<'_, 'a>) -> Result<Placement, LayerError>,
    ) -> Result<(), LayerError> {
        let first = self.flow.command(commands[0]);
        let mut layer = LayerBuilder {
            command: first,
            code: Builder::default(),
            is_planned_for_loops: false,
            is_in_scan: self.scan.is_some(),
            flow: self.flow,
            memory: &mut self.memory,
            cpu_feature: self.cpu_feature,
            commands,
            turn: self.calls.len(),
            arguments: Vec::new(),
            written: Vec::new(),
            markers: Vec::new(),
            mistake: None,
            note: None,
        };
        let placement = write(&mut layer)?;
        // The functions that a scan calls use the device too.
        let is_idle =
            placement != Placement::Accelerator && !layer.code.has_tasks() && !matches!(first.op, Op::Scan(_));
        if let Some(device) = self.prefetcher.filter(|_| is_idle) {
            layer.code.prefetch(device);
        }
        layer.check()?;
        let LayerBuilder { code, arguments, markers, note, .. } = layer;
        for marker in markers.into_iter().filter(|&marker| self.markers.insert(marker)) {
            self.functions.add(marker.function());
        }
        let names: Vec<_> = commands.iter().map(|&position| self.flow.command(position).name()).collect();
        let name = format!("layer{}_{}", self.layers.len(), first.op.kind());
        let function = self.call(code, name, &names.join(", "), arguments);
        self.layers.extend(commands.iter().enumerate().map(|(number, &command)| Layer {
            command,
            symbol: if number == 0 { function.clone() } else { Marker(number).symbol() },
            placement: placement.clone(),
            note: note.clone(),
        }));
        Ok(())
    }

    /// Takes over the functions of a scan's step. None is shared, since a layer's function marks its start.
    pub fn adopt(&mut self, step: &mut Emitted) {
        self.functions.add_apart(std::mem::take(&mut step.functions));
    }

    pub fn finish(mut self, copy: Copier) -> Emitted {
        self.copy_shared_results(copy);
        Emitted {
            functions: self.functions.into_list(),
            layers: self.layers,
            calls: self.calls,
            constants: self.memory.constants,
            arena_bytes: self.memory.arena.size(),
            cpu: self.cpu_feature.map_or(Cpu::ROCKET, CpuFeature::cpu),
        }
    }

    /// A result that is an input, a constant or another result has not been written to its own buffer yet.
    fn copy_shared_results(&mut self, copy: Copier) {
        let program = self.flow.program;
        for (number, name) in program.results().iter().enumerate() {
            let from = self.memory.tensor(self.flow, name, self.calls.len());
            let to = Storage::Argument(program.inputs().len() + number);
            if from != to {
                let mut code = Builder::default();
                let (source, result) = (code.pointer_parameter("in", false), code.pointer_parameter("out", true));
                copy(&mut code, &source, &result, program.type_of(name).bytes());
                self.call(code, format!("copy_result{number}"), name, vec![from, to]);
            }
        }
    }

    /// Returns the name of the function that is called, which may be an earlier one.
    fn call(&mut self, mut code: Builder, name: String, summary: &str, arguments: Vec<Storage>) -> String {
        code.insert_fences(Caller::Kernel);
        let name = self.scan.map(|scan| format!("scan{scan}_{name}")).unwrap_or(name);
        let function = self.functions.add(code.finish(name, FunctionKind::Layer, summary));
        self.calls.push(Call { function: function.clone(), arguments });
        function
    }
}

/// The function of one region, which is often one command. Memory that it asks for becomes a parameter.
pub struct LayerBuilder<'k, 'a> {
    /// The command whose code is being written: the region's first, until [`begin`](Self::begin) names another.
    pub command: &'a Command,
    pub code: Builder,
    /// Whether the plan counted on the CPU's scalar loops for the region.
    pub(crate) is_planned_for_loops: bool,
    is_in_scan: bool,
    flow: &'k Dataflow<'a>,
    memory: &'k mut Memory<'a>,
    cpu_feature: Option<&'a dyn CpuFeature>,
    commands: &'k [usize],
    turn: usize,
    arguments: Vec<Storage>,
    /// The results so far. What is written through one pointer must not be read through another.
    written: Vec<(&'a str, Address)>,
    markers: Vec<Marker>,
    mistake: Option<LayerError>,
    pub(super) note: Option<String>,
}

impl<'a> LayerBuilder<'_, 'a> {
    pub fn program(&self) -> &'a Verified {
        self.flow.program
    }

    /// A dense tensor that the region reads.
    pub fn operand(&mut self, name: &'a str) -> Address {
        let root = self.flow.root(name);
        if self.memory.has_expired(root, self.turn) {
            self.mistake = Some(self.refusal(format!(
                "the target reads `{name}`, which is no operand of it; claim it in one region with the last reader"
            )));
        }
        // What is written through one pointer must not be read through another.
        if self.is_planned_for_loops && self.memory.in_place.get(self.command.dst.as_str()) == Some(&root) {
            return self.result();
        }
        self.written_to(root).unwrap_or_else(|| {
            let storage = self.memory.tensor(self.flow, name, self.turn);
            self.parameter("in", storage, false)
        })
    }

    /// The dense tensor that [`command`](Self::command) writes.
    pub fn result(&mut self) -> Address {
        let name = self.command.dst.as_str();
        self.written_to(name).unwrap_or_else(|| {
            let storage = self.memory.tensor(self.flow, name, self.turn);
            let address = self.parameter("out", storage, true);
            self.written.push((name, address.clone()));
            address
        })
    }

    /// Whether the command is an update whose result already holds its base.
    pub fn is_in_place(&self) -> bool {
        self.memory.in_place.contains_key(self.command.dst.as_str())
    }

    /// Read-only data made at compile time, such as packed weights.
    pub fn constant(&mut self, name: &'static str, bytes: impl Into<Constant>) -> Address {
        let storage = self.memory.constant(bytes.into());
        self.parameter(name, storage, false)
    }

    /// Memory that lasts for this region only, and starts with any contents.
    pub fn scratch(&mut self, name: &'static str, bytes: usize) -> Address {
        let storage = self.memory.buffer(Lifetime { bytes, first: self.turn, last: self.turn });
        self.parameter(name, storage, true)
    }

    /// Turns to another of the region's commands, and charges it with the cycles from here on.
    pub fn begin(&mut self, command: &'a Command) {
        if !self.is_in_scan {
            let marker = self.marker(command);
            self.code.mark(marker);
        }
        self.command = command;
    }

    /// The marker of one of the region's commands, for [`Builder::mark`] in a loop that alternates between them.
    ///
    /// # Panics
    ///
    /// If the command is not in the region.
    pub fn marker(&mut self, command: &Command) -> Marker {
        if self.is_in_scan {
            self.mistake = Some(self.refusal("the target marks layers within a scan; take `scan` out of its `keeps`"));
        }
        let number = self.commands.iter().position(|&position| self.flow.command(position).dst == command.dst);
        let marker = Marker(number.expect("a region marks only its own commands"));
        self.markers.push(marker);
        marker
    }

    pub fn refusal(&self, reason: impl Into<String>) -> LayerError {
        LayerError::new(self.command, reason)
    }

    pub(crate) fn may_skip(&self, position: usize) -> bool {
        self.is_planned_for_loops && !self.flow.spanned.contains(&position)
    }

    /// The second command of a region that no unit claimed.
    pub(crate) fn companion(&self) -> Option<&'a Command> {
        self.commands.get(1).filter(|_| self.is_planned_for_loops).map(|&position| self.flow.command(position))
    }

    /// What the CPU's feature, if it has one, makes of the command alone.
    pub(crate) fn claim_of_cpu_feature(&self) -> Option<Claim<'a>> {
        let offer = Offer { program: self.program(), command: self.command, flow: self.flow, free: &[] };
        self.cpu_feature?.claim(offer).ok()
    }

    /// A region of several commands may keep to itself only what nobody else reads.
    fn check(&mut self) -> Result<(), LayerError> {
        let is_wanted = |name: &str| {
            self.flow.is_external(name) || self.flow.readers(name).iter().any(|reader| !self.commands.contains(reader))
        };
        let mut commands = self.commands.iter().map(|&position| self.flow.command(position));
        match commands.find(|it| self.commands.len() > 1 && self.written_to(&it.dst).is_none() && is_wanted(&it.dst)) {
            Some(command) => Err(LayerError::new(command, "the target does not store its result, which others read")),
            None => self.mistake.take().map_or(Ok(()), Err),
        }
    }

    fn written_to(&self, root: &str) -> Option<Address> {
        self.written.iter().find(|(name, _)| *name == root).map(|(_, address)| address.clone())
    }

    fn parameter(&mut self, name: &'static str, storage: Storage, writable: bool) -> Address {
        self.arguments.push(storage);
        self.code.pointer_parameter(name, writable)
    }
}
