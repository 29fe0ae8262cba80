//! Evaluates the host's code at compile time, to learn the design and what its cores capture.
//!
//! Code is followed step by step while its branches are known. From a branch on a run-time value, and in a long loop,
//! it is *in doubt* until the ways meet again: every way is swept until no value gains a possibility. A part of the
//! design that is made in doubt is refused. Nothing of the program is ever run, and no library is called.

mod calls;
mod captures;
mod contents;
mod control;
mod flow;
mod globals;
mod markers;
mod memory;
mod ops;
mod value;

pub use captures::{Capture, Captures};
pub use contents::Contents;
pub use memory::{Memory, TRACKED_BYTES};

use crate::design::{Design, PartId};
use crate::ir::Module;
use crate::refusal;
use flow::{Effects, Flow};
use merlin_aie_device::Device;
use merlin_mlir::{Location, Operation};
use merlin_plugin::{Error, Result};
use std::collections::{BTreeSet, HashMap};
use std::fmt::Display;
use std::rc::Rc;

struct Host<'m> {
    module: &'m Module<'m>,
    effects: Effects<'m>,
    flows: HashMap<(&'m str, bool), Rc<Flow>>,
    memory: Memory<'m>,
    design: Design<'m>,
    recorder: captures::Recorder<'m>,
    /// The devices that have run.
    started: BTreeSet<PartId>,
    /// The calls that led here, outermost first, each with its callee.
    stack: Vec<(&'m Operation, &'m str)>,
    /// How often each block ran since the last part was made.
    visits: HashMap<(&'m str, usize), usize>,
    steps: usize,
    doubt: Option<control::Doubt>,
    /// Blamed when nothing else is.
    start: Location,
}

pub fn evaluate<'m>(module: &'m Module<'m>, hardware: &'m Device, start: Location) -> Result<(Design<'m>, Captures)> {
    let mut host = Host {
        module,
        effects: Effects::new(module),
        flows: HashMap::new(),
        memory: Memory::new(module),
        design: Design { hardware, parts: Vec::new() },
        recorder: Default::default(),
        started: BTreeSet::new(),
        stack: Vec::new(),
        visits: HashMap::new(),
        steps: 0,
        doubt: None,
        start,
    };
    let main = module.defined("main");
    let main = main.ok_or_else(|| refusal(&host.start, "the file has no `main`", "make and run the device in one"))?;
    for constructor in module.constructors.iter().filter_map(|name| module.defined(name)) {
        host.follow(constructor, &[], true)?;
    }
    host.follow(main, &[], false)?;
    if host.design.parts.is_empty() {
        let next_step = "include Merlin's \"aie++.hpp\" and declare `aie::device<aie::npu1> d;`";
        return Err(host.refuse(main.op, "the program makes no device", next_step));
    }
    Ok((host.design, host.recorder.finish(&host.memory)))
}

impl Host<'_> {
    /// The user's line that led to `op`.
    fn place(&self, op: &Operation) -> Location {
        let mut ops = std::iter::once(op).chain(self.stack.iter().rev().map(|(call, _)| *call));
        ops.find_map(|op| self.module.place(op)).unwrap_or_else(|| self.start.clone())
    }

    fn refuse(&self, op: &Operation, cause: impl Display, next_step: impl Display) -> Error {
        refusal(&self.place(op), cause, next_step)
    }
}
