//! Runs the passes in order: ours on the tree, and each run of upstream's in one call of `mlir-opt`.

use crate::arguments::{Action, Job, Step, Usage};
use crate::diagnostics::{Diagnostic, Diagnostics, Reported};
use crate::package::{self, Package};
use crate::say;
use crate::source::Source;
use anyhow::{Context, Result};
use merlin_gemmini_dialect::DIALECT;
use merlin_gemmini_passes::{Options, Pass, Severity};
use merlin_import::iface;
use merlin_llvm::{Error, GENERIC_FORM, Llvm};
use merlin_mlir::{Document, Location, ParseError, check_nesting};
use merlin_plugin::Target;
use std::mem::take;
use std::path::Path;

pub struct Pipeline<'a> {
    job: &'a Job,
    target: &'a Target,
    options: Options,
}

#[derive(Default)]
pub struct Products {
    pub text: String,
    pub command_buffer: Option<String>,
}

impl<'a> Pipeline<'a> {
    /// Checks the options of our passes, so that a slip does not wait for the passes before it.
    pub fn new(job: &'a Job, target: &'a Target) -> Result<Self> {
        let pipeline = Self { job, target, options: merlin_gemmini::pass_options(target)? };
        for step in &job.steps {
            if let Action::Own(pass, options) = &step.action {
                pipeline.options_of(pass, options)?;
            }
        }
        Ok(pipeline)
    }

    /// `None` after an error in the source.
    pub fn run(&self, source: &Source, diagnostics: &mut Diagnostics) -> Result<Option<Products>> {
        match self.products(source, diagnostics) {
            Err(error) if error.is::<Reported>() => Ok(None),
            outcome => outcome.map(Some),
        }
    }

    fn products(&self, source: &Source, diagnostics: &mut Diagnostics) -> Result<Products> {
        let (job, file, text) = (self.job, Path::new(&source.name), source.in_place());
        if let Err(ParseError { position, cause }) = check_nesting(&text) {
            let location = Location { file: source.name.clone(), line: position.line, column: position.column };
            return Err(diagnostics.fail(Some(location), cause));
        }
        let package = Package { target: self.target, abi: job.kernel_abi, file };
        if job.emits_for_package() {
            return package.emit(&text, job, diagnostics);
        }
        let mut module = Module { job, file, text, pending: Vec::new(), diagnostics };
        let mut steps = &job.steps[..];
        if let [step @ Step { action: Action::ConvertInterface, .. }, rest @ ..] = steps {
            if job.dump_before.wants(step) {
                dump("Before", step, &module.text);
            }
            match package.convert(&module.text, module.diagnostics)? {
                Some(converted) => module.text = converted,
                None if !rest.is_empty() => {
                    return Err(module.diagnostics.fail(None, "the passes after the conversion cannot run"));
                }
                None => {}
            }
            if job.dump_after.wants(step) {
                dump("After", step, &module.text);
            }
            // A grader has no need of the dialect's plugin.
            if rest.is_empty() && (job.printing.is_empty() || iface::is_iface(&module.text)) {
                return Ok(Products { text: module.text, command_buffer: None });
            }
            steps = rest;
        } else if iface::is_iface(&module.text) {
            package.read(&module.text, module.diagnostics)?;
            if !steps.is_empty() {
                return Err(module
                    .diagnostics
                    .fail(None, format!("no pass takes merlin_iface; put --{} first", package::CONVERT)));
            }
            return Ok(Products { text: module.text, command_buffer: None });
        }
        steps.iter().try_for_each(|step| self.apply(step, &mut module))?;
        let flags = [take(&mut module.pending), job.printing.clone()].concat();
        Ok(Products { text: module.through_mlir_opt(&flags)?, command_buffer: None })
    }

    fn apply(&self, step: &Step, module: &mut Module) -> Result<()> {
        if self.job.dump_before.wants(step) {
            dump("Before", step, &module.shown()?);
        }
        match &step.action {
            Action::Own(pass, options) => module.rewrite(pass, &self.options_of(pass, options)?)?,
            Action::Upstream(flag) => module.pending.push(flag.clone()),
            Action::Pipeline(flag) => {
                module.catch_up()?;
                module.pending.push(flag.clone());
                module.catch_up()?;
            }
            Action::ConvertInterface => unreachable!("it is only ever the first step"),
        }
        if self.job.dump_after.wants(step) {
            dump("After", step, &module.shown()?);
        }
        Ok(())
    }

    fn options_of(&self, pass: &Pass, options: &str) -> Result<Options, Usage> {
        self.options.with(options).map_err(|cause| Usage(format!("--{}: {cause}", pass.name)))
    }
}

fn dump(when: &str, step: &Step, text: &str) {
    say(format!("// -----// IR Dump {when} {} //----- //\n{}\n\n", step.name, text.trim()));
}

/// The IR between passes. `mlir-opt` verifies it whenever it reads it, and after each of its own passes.
struct Module<'a, 's> {
    job: &'a Job,
    file: &'a Path,
    text: String,
    /// Upstream's passes that have yet to run on `text`.
    pending: Vec<String>,
    diagnostics: &'a mut Diagnostics<'s>,
}

impl Module<'_, '_> {
    fn rewrite(&mut self, pass: &Pass, options: &Options) -> Result<()> {
        self.normalise()?;
        let mut document = Document::parse(&self.text)
            .with_context(|| format!("{}: --{} cannot read its generic form", self.file.display(), pass.name))?;
        let mut has_failed = false;
        for said in (pass.run)(&mut document, options) {
            has_failed |= said.severity == Severity::Error;
            let severity = if said.severity == Severity::Error { "error" } else { "remark" };
            self.diagnostics.add(Diagnostic::new(severity, said.location, said.message));
        }
        if has_failed {
            return Err(Reported.into());
        }
        self.text = document.to_string();
        self.pending.extend(pass.then.iter().map(|flag| flag.to_string()));
        Ok(())
    }

    fn shown(&mut self) -> Result<String> {
        self.catch_up()?;
        self.through_mlir_opt(&self.job.printing)
    }

    fn catch_up(&mut self) -> Result<()> {
        if self.pending.is_empty() { Ok(()) } else { self.normalise() }
    }

    /// Runs what is pending, and leaves the generic form with the user's locations.
    fn normalise(&mut self) -> Result<()> {
        let flags = [take(&mut self.pending), GENERIC_FORM.map(String::from).into()].concat();
        self.text = self.through_mlir_opt(&flags)?;
        Ok(())
    }

    fn through_mlir_opt(&mut self, flags: &[String]) -> Result<String> {
        let dialects = if self.text.contains(&format!("{}.", DIALECT.name)) { &[DIALECT][..] } else { &[] };
        // The op would be shown in the generic form, under a line that already shows it.
        let quiet = ["--mlir-print-op-on-diagnostic=false".into()];
        let flags = quiet.iter().chain(&self.job.reading).chain(flags);
        match Llvm::from_environment().mlir_opt(dialects)?.run(self.file, &self.text, flags) {
            Ok(printed) => {
                self.diagnostics.add_printed(&printed.messages);
                Ok(printed.text)
            }
            Err(Error::Rejected { messages, .. }) => {
                self.diagnostics.add_printed(&messages);
                Err(Reported.into())
            }
            Err(error) => match error.to_string().split("Unknown command line argument '").nth(1) {
                Some(rest) => {
                    let flag = rest.split('\'').next().unwrap_or_default();
                    Err(Usage(format!("neither gemmini-opt nor mlir-opt has the flag {flag}")).into())
                }
                None => Err(error.into()),
            },
        }
    }
}
