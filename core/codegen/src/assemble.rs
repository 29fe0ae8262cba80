//! Joins one function for each layer into a kernel, and decides where every tensor lives.

use crate::arena::{self, Lifetime};
use crate::host;
use crate::ir::{Address, Argument, Base, Builder, Function, FunctionKind, Kernel, Layer, Placement};
use bytes::Bytes;
use merlin_buffer::{Command, Op, Verified, one_line};
use std::collections::{HashMap, HashSet};

/// A command that cannot be compiled correctly.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{}: {}", one_line(.layer), one_line(.reason))]
pub struct Refusal {
    pub layer: String,
    /// The cause and the next step.
    pub reason: String,
}

/// Collects the layers of a lowered program.
pub struct KernelBuilder<'a> {
    program: &'a Verified,
    /// The tensor whose memory each view shares.
    roots: HashMap<&'a str, &'a str>,
    homes: HashMap<&'a str, Home>,
    constants: Vec<Bytes>,
    lifetimes: Vec<Lifetime>,
    functions: Vec<Function>,
    layers: Vec<Layer>,
    calls: Vec<(String, Vec<Home>)>,
}

#[derive(Clone, Copy, PartialEq)]
enum Home {
    Argument(usize),
    Constant(usize),
    Arena(usize),
}

impl<'a> KernelBuilder<'a> {
    /// `target_ops` are the functions that layers may call.
    pub fn new(program: &'a Verified, target_ops: Vec<Function>) -> Self {
        let arguments = || program.inputs().iter().chain(program.results()).map(String::as_str).enumerate();
        let results: HashSet<_> = program.results().iter().collect();
        // The caller's buffers cannot share memory, so a result that views one of them is a copy.
        let mut owned: HashSet<_> = arguments().map(|(_, name)| name).collect();
        let mut roots = HashMap::new();
        for Command { op, dst, .. } in program.commands() {
            let Op::View { src } = op else { continue };
            let root = roots.get(src.as_str()).copied().unwrap_or(src.as_str());
            if !results.contains(dst) || (program.constant(root).is_none() && owned.insert(root)) {
                roots.insert(dst.as_str(), root);
            }
        }
        let mut homes = HashMap::new();
        for (position, name) in arguments().filter(|(_, name)| program.constant(name).is_none()) {
            homes.entry(roots.get(name).copied().unwrap_or(name)).or_insert(Home::Argument(position));
        }
        let (constants, lifetimes, layers, calls) = Default::default();
        Self { program, roots, homes, constants, lifetimes, functions: target_ops, layers, calls }
    }

    /// Compiles the commands with `schedule`, and finishes the kernel. It meets only the views that copy.
    pub fn build(
        mut self,
        entry: &str,
        mut schedule: impl FnMut(&mut LayerBuilder<'_, 'a>) -> Result<Placement, Refusal>,
    ) -> Result<Kernel, Refusal> {
        for (position, command) in self.program.commands().iter().enumerate() {
            if self.roots.contains_key(command.dst.as_str()) {
                continue;
            }
            let symbol = format!("layer{}_{}", self.layers.len(), command.op.kind());
            let mut layer = LayerBuilder { command, code: Builder::default(), kernel: &mut self, homes: Vec::new() };
            let placement = schedule(&mut layer)?;
            let LayerBuilder { code, homes, .. } = layer;
            self.add_call(code.finish(&symbol, FunctionKind::Layer, command.name()), homes);
            self.layers.push(Layer { command: position, symbol, placement });
        }
        self.copy_shared_results();
        Ok(self.finish(entry))
    }

    fn add_call(&mut self, function: Function, arguments: Vec<Home>) {
        self.calls.push((function.name.clone(), arguments));
        self.functions.push(function);
    }

    /// A result that is an input, a constant or another result has not been written to its own buffer yet.
    fn copy_shared_results(&mut self) {
        for (number, name) in self.program.results().iter().enumerate() {
            let (from, to) = (self.home(name), Home::Argument(self.program.inputs().len() + number));
            if from != to {
                let mut code = Builder::default();
                let (source, result) = (code.pointer_parameter("in", false), code.pointer_parameter("out", true));
                host::copy(&mut code, &source, &result, self.program.type_of(name).bytes());
                self.add_call(code.finish(format!("copy_result{number}"), FunctionKind::Layer, name), vec![from, to]);
            }
        }
    }

    fn finish(mut self, entry: &str) -> Kernel {
        let (offsets, arena_bytes) = arena::plan(&self.lifetimes);
        let mut code = Builder::default();
        let mut arguments: Vec<_> = self.program.inputs().iter().map(|_| code.pointer_parameter("in", false)).collect();
        arguments.extend(self.program.results().iter().map(|_| code.pointer_parameter("out", true)));
        for (function, homes) in self.calls {
            let address = |home| match home {
                Home::Argument(position) => Address::clone(&arguments[position]),
                Home::Constant(number) => Address::of(Base::Constant(number)),
                Home::Arena(number) => Address::of(Base::Arena).plus(offsets[number]),
            };
            code.call(function, homes.into_iter().map(address).map(Argument::Address).collect::<Vec<_>>());
        }
        let summary = "Takes the inputs, then the results: dense, row-major and aligned to 64 bytes.";
        self.functions.push(code.finish(entry, FunctionKind::Entry, summary));
        let Self { layers, functions, constants, .. } = self;
        Kernel { entry: entry.to_owned(), layers, functions, constants, arena_bytes, ..Kernel::default() }
    }

    /// Where a tensor lives. It stays live through the layer being built.
    fn home(&mut self, name: &'a str) -> Home {
        let root = self.roots.get(name).copied().unwrap_or(name);
        let home = match (self.homes.get(root), self.program.constant(root)) {
            (Some(&home), _) => home,
            (None, Some(value)) => self.add_constant(value.bytes().clone()),
            (None, None) => self.add_buffer(self.program.type_of(root).bytes()),
        };
        if let Home::Arena(number) = home {
            self.lifetimes[number].last = self.calls.len();
        }
        self.homes.insert(root, home);
        home
    }

    fn add_constant(&mut self, bytes: Bytes) -> Home {
        self.constants.push(bytes);
        Home::Constant(self.constants.len() - 1)
    }

    fn add_buffer(&mut self, bytes: usize) -> Home {
        self.lifetimes.push(Lifetime { bytes, first: self.calls.len(), last: self.calls.len() });
        Home::Arena(self.lifetimes.len() - 1)
    }
}

/// The function of one layer. Memory that it asks for becomes a parameter.
pub struct LayerBuilder<'k, 'a> {
    pub command: &'a Command,
    pub code: Builder,
    kernel: &'k mut KernelBuilder<'a>,
    homes: Vec<Home>,
}

impl<'a> LayerBuilder<'_, 'a> {
    pub fn program(&self) -> &'a Verified {
        self.kernel.program
    }

    /// A dense tensor that the command reads.
    pub fn operand(&mut self, name: &'a str) -> Address {
        let home = self.kernel.home(name);
        self.parameter("in", home, false)
    }

    /// The dense tensor that the command writes. Ask once.
    pub fn result(&mut self) -> Address {
        let home = self.kernel.home(&self.command.dst);
        self.parameter("out", home, true)
    }

    /// Read-only data made at compile time, such as packed weights.
    pub fn constant(&mut self, name: &'static str, bytes: impl Into<Bytes>) -> Address {
        let home = self.kernel.add_constant(bytes.into());
        self.parameter(name, home, false)
    }

    /// Memory that lasts for this layer only, and starts with any contents.
    pub fn scratch(&mut self, name: &'static str, bytes: usize) -> Address {
        let home = self.kernel.add_buffer(bytes);
        self.parameter(name, home, true)
    }

    pub fn refusal(&self, reason: impl Into<String>) -> Refusal {
        Refusal { layer: self.command.name().to_owned(), reason: reason.into() }
    }

    fn parameter(&mut self, name: &'static str, home: Home, writable: bool) -> Address {
        self.homes.push(home);
        self.code.pointer_parameter(name, writable)
    }
}
