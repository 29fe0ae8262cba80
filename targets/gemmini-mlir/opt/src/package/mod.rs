//! The commands of one of upstream Merlin's compiler packages, which take a `merlin_iface` program.

mod padding;

use crate::arguments::Job;
use crate::diagnostics::{Diagnostic, Diagnostics};
use crate::pipeline::Products;
use anyhow::Result;
use merlin_buffer::passes::Accuracy;
use merlin_buffer::{CommandBuffer, Declaration, Role, Verified};
use merlin_gemmini::Gemmini;
use merlin_import::iface;
use merlin_llvm::Llvm;
use merlin_mlir::Location;
use merlin_plugin::{Artifact, Client, Context, Emit, ErrorKind, Placement, Plugin, Target};
use merlin_upstream::{Document, Program};
use serde_json::{Value, json};
use std::path::Path;

pub const CONVERT: &str = "convert-iface-to-gemmini";

/// How a harness passes tensors. In both, the kernel takes the inputs and then the results.
#[derive(Clone, Copy, Default, PartialEq)]
pub enum KernelAbi {
    /// Version 1, with an explicit `kernel_abi`: the orders that it can imply fit only some programs.
    #[default]
    Padded,
    /// Version 2.
    Dense,
}

impl KernelAbi {
    pub fn numbered(version: &str) -> Option<Self> {
        match version {
            "1" => Some(Self::Padded),
            "2" => Some(Self::Dense),
            _ => None,
        }
    }
}

pub struct Package<'a> {
    pub target: &'a Target,
    pub abi: KernelAbi,
    pub file: &'a Path,
}

enum Verdict {
    Compiled(Box<Compiled>),
    /// The program is well formed, but we cannot compile it, for this reason.
    Declined(String),
}

struct Compiled {
    interface: Program,
    lowered: Verified,
    artifact: Artifact,
}

impl Package<'_> {
    pub fn read(&self, text: &str, diagnostics: &mut Diagnostics) -> Result<Program> {
        let (location, cause) = match iface::import(self.file, text) {
            Ok(buffer) => match buffer.verify() {
                Ok(program) => return Ok(program),
                Err(error) => (None, error.to_string()),
            },
            Err(error) => (error.place.and_then(|place| self.location(&place)), error.cause),
        };
        Err(diagnostics.fail(location, cause))
    }

    /// The schedule in the dialect. A grader asks for this first, so to decline is not yet an error.
    pub fn convert(&self, text: &str, diagnostics: &mut Diagnostics) -> Result<Option<String>> {
        Ok(match self.compile(text, "mlir", diagnostics)? {
            Verdict::Compiled(compiled) => Some(String::from_utf8(compiled.artifact.contents.into())?),
            Verdict::Declined(reason) => {
                diagnostics.add(Diagnostic::new("warning", None, format!("the program is left as it is: {reason}")));
                None
            }
        })
    }

    /// The command buffer, the artifact or both. Only a command buffer has the words to decline.
    pub fn emit(&self, text: &str, job: &Job, diagnostics: &mut Diagnostics) -> Result<Products> {
        let (buffer, text) = match self.compile(text, if job.artifact { "llvm" } else { "mlir" }, diagnostics)? {
            Verdict::Compiled(compiled) if job.artifact => {
                (self.command_buffer(&compiled), self.in_generic_form(&compiled.artifact)?)
            }
            Verdict::Compiled(compiled) => (self.command_buffer(&compiled), String::new()),
            Verdict::Declined(reason) if job.command_buffer.is_some() => {
                let extra = [("declined".into(), json!({"reason": reason}))].into_iter().collect();
                (
                    CommandBuffer { target: self.target.name.clone(), extra, ..CommandBuffer::default() }.into(),
                    String::new(),
                )
            }
            Verdict::Declined(reason) => return Err(diagnostics.fail(None, reason)),
        };
        Ok(Products { text, command_buffer: Some(buffer.to_json()) })
    }

    /// Upstream reads the kernel with xDSL too, which knows the usual syntax of only some of LLVM's ops.
    fn in_generic_form(&self, artifact: &Artifact) -> Result<String> {
        let mlir_opt = Llvm::from_environment().mlir_opt(&[])?;
        Ok(mlir_opt.run(self.file, str::from_utf8(&artifact.contents)?, ["--mlir-print-op-generic"])?.text)
    }

    /// Takes the way of `merlin compile --emit KIND`.
    fn compile(&self, text: &str, kind: &str, diagnostics: &mut Diagnostics) -> Result<Verdict> {
        if !iface::is_iface(text) {
            return Ok(Verdict::Declined("it is not in merlin_iface; `merlin compile` takes linalg".into()));
        }
        let interface = self.read(text, diagnostics)?;
        let dense = interface.lowered();
        if let Some(name) = dense.results().iter().find(|name| dense.inputs().contains(name)) {
            return Ok(Verdict::Declined(format!("no op computes the result {name:?}; give it another role")));
        }
        let program = match self.abi {
            KernelAbi::Dense => dense.clone(),
            KernelAbi::Padded => match padding::on_padded_buffers(&interface) {
                Ok(program) => program,
                Err(error) => return Ok(Verdict::Declined(format!("once padded, {error}; try --kernel-abi=2"))),
            },
        };
        let context = Context { target: self.target, host: &() };
        let (client, is_exact) = (Client::linked::<Gemmini>()?, |accuracy| accuracy == Accuracy::Exact);
        let lowered = client.lower(&context, &client.describe(&context)?, &program, &is_exact, &mut |_, _| {})?.program;
        let job = merlin_plugin::Job { program: lowered.clone(), samples: Vec::new(), kernel: None };
        match Gemmini::emit(&context, Emit { kind: kind.into(), prefix: self.target.name.clone(), job }) {
            Ok(artifact) => Ok(Verdict::Compiled(Compiled { interface, lowered, artifact }.into())),
            Err(error) if error.kind == ErrorKind::Refused => Ok(Verdict::Declined(error.message)),
            Err(error) => Err(error.into()),
        }
    }

    /// The program in upstream's opcodes, with where each layer runs and how to call the kernel.
    fn command_buffer(&self, Compiled { interface, lowered, artifact }: &Compiled) -> Document {
        let (Document { mut buffer, steps }, interface) = (interface.document().into_owned(), interface.lowered());
        let lane = |layer: &merlin_plugin::Layer| {
            let lane = if layer.placement == Placement::Host { "host" } else { "on_mesh" };
            let region = lowered.commands()[layer.command].name();
            let reason = if region == padding::LAYER { Some(padding::REASON) } else { layer.reason.as_deref() };
            json!({"region": region, "lane": lane, "reason": reason.unwrap_or("Gemmini computes it exactly")})
        };
        buffer.params.extra.insert("lane_placement".into(), artifact.layers.iter().map(lane).collect());
        if self.abi == KernelAbi::Padded {
            for name in interface.results() {
                let output = || Declaration::new(interface.type_of(name).clone(), Role::Output);
                buffer.tensors.entry(name.clone()).or_insert_with(output);
            }
            let inputs = interface.inputs().iter().map(|name| (name, "read"));
            let arguments = inputs.chain(interface.results().iter().map(|name| (name, "write")));
            let arguments: Value = arguments.map(|(name, access)| json!({"tensor": name, "access": access})).collect();
            let abi = json!({"kind": "whole_program", "args": arguments, "outputs": interface.results()});
            buffer.extra.insert("kernel_abi".into(), abi);
        }
        Document { buffer, steps }
    }

    /// Reads the importer's `line 3` or `line 3 column 7`.
    fn location(&self, place: &str) -> Option<Location> {
        let mut numbers = place.split(' ').filter_map(|word| word.parse().ok());
        let file = self.file.display().to_string();
        Some(Location { file, line: numbers.next()?, column: numbers.next().unwrap_or(1) })
    }
}
