//! A user's module on its way to the LLVM dialect. Every op keeps its place in their file.

use merlin_gemmini_dialect::DIALECT;
use merlin_gemmini_passes::{CONVERT_LINALG, LOWER, Options, Pass, Severity};
use merlin_llvm::{GENERIC_FORM, Llvm, MlirOpt};
use merlin_mlir::{Attribute, Document, Location, Operation, Type, check_nesting};
use merlin_plugin::{Context, Error, Host, Result, Translation};
use std::fmt::Display;
use std::fs;
use tracing::Level;

const BUFFERIZE: [&str; 2] = [
    "--convert-elementwise-to-linalg",
    "--one-shot-bufferize=bufferize-function-boundaries function-boundary-type-conversion=identity-layout-map",
];

pub struct Module<'a> {
    request: &'a Translation,
    host: &'a dyn Host,
    mlir_opt: MlirOpt,
    /// The same verified module twice: in the generic form, and as a tree.
    text: String,
    document: Document,
    steps: usize,
}

impl<'a> Module<'a> {
    pub fn read(context: &Context<'a>, request: &'a Translation) -> Result<Self> {
        let text = String::from_utf8_lossy(&request.source.contents).into_owned();
        check_nesting(&text).map_err(|error| {
            Error::refused(format!("{}:{}: {}", request.source.path.display(), error.position.line, error.cause))
        })?;
        let llvm = Llvm::new(context.target.llvm_directory.as_deref());
        let mlir_opt = llvm.mlir_opt(&[DIALECT]).map_err(Error::failed)?;
        let mut module = Self { request, host: context.host, mlir_opt, text, document: Document::default(), steps: 0 };
        module.step("parse", &[])?;
        let is_tensor = |ty: &Type| matches!(ty, Type::Shaped { kind, .. } if kind == "tensor");
        if module.find(|op| op.operand_types.iter().chain(&op.result_types).any(is_tensor)).is_some() {
            module.step("bufferize", &BUFFERIZE)?;
        }
        Ok(module)
    }

    /// How many bits of exit status `main` returns.
    pub fn status_bits(&self) -> Result<u32> {
        let Some(main) = self.symbol("main").filter(|op| op.children().next().is_some()) else {
            return Err(self.refuse(None, "there is no @main to run; add one, or compile with «emit asm» or llvm"));
        };
        let refusal =
            || self.refuse(Some(main), "@main must take no arguments, and return nothing or an integer exit status");
        let result = match main.attribute("function_type") {
            Some(Attribute::Type(Type::Function { inputs, results })) if inputs.is_empty() && results.len() <= 1 => {
                results.first().map_or("void".into(), Type::to_string)
            }
            Some(Attribute::Type(Type::Named(ty))) => {
                ty.strip_prefix("!llvm.func<").and_then(|ty| ty.strip_suffix(" ()>")).ok_or_else(refusal)?.into()
            }
            _ => return Err(refusal()),
        };
        match result.as_str() {
            "void" => Ok(0),
            "index" => Ok(64),
            ty => {
                ty.strip_prefix('i').and_then(|bits| bits.parse().ok()).filter(|&bits| bits <= 64).ok_or_else(refusal)
            }
        }
    }

    pub fn convert_linalg(&mut self, options: &Options) -> Result<()> {
        if self.find(|op| op.dialect() == "linalg").is_none() {
            return Ok(());
        }
        self.apply(&CONVERT_LINALG, options)
    }

    pub fn lower(&mut self, options: &Options) -> Result<()> {
        self.apply(&LOWER, options)?;
        // Casts are left around the op that is to blame.
        let is_left = |op: &Operation| op.dialect() != "llvm" && op.name != "builtin.module";
        let left = self.find(|op| is_left(op) && op.dialect() != "builtin").or_else(|| self.find(is_left));
        left.map_or(Ok(()), |op| {
            Err(self
                .refuse(Some(op), format!("Merlin has no lowering for '{}'; lower it with mlir-opt first", op.name)))
        })
    }

    pub fn text(&self) -> &str {
        &self.text
    }

    pub fn to_custom_form(&self) -> Result<String> {
        self.run(&[])
    }

    /// A function or global of the outermost module.
    pub fn symbol(&self, name: &str) -> Option<&Operation> {
        self.document.operations.iter().flat_map(Operation::children).find(|op| op.symbol() == Some(name))
    }

    pub fn refuse(&self, op: Option<&Operation>, cause: impl Display) -> Error {
        Error::refused(self.blame(op.and_then(Operation::source).as_ref(), cause))
    }

    fn blame(&self, location: Option<&Location>, cause: impl Display) -> String {
        let place = location.map_or_else(|| self.request.source.path.display().to_string(), Location::to_string);
        format!("{place}: {cause}")
    }

    fn find(&self, is_wanted: impl Fn(&Operation) -> bool) -> Option<&Operation> {
        let mut found = None;
        self.document.walk(&mut |op| found = found.or(is_wanted(op).then_some(op)));
        found
    }

    fn apply(&mut self, pass: &Pass, options: &Options) -> Result<()> {
        let mut errors = Vec::new();
        for diagnostic in (pass.run)(&mut self.document, options) {
            let message = self.blame(diagnostic.location.as_ref(), diagnostic.message);
            match diagnostic.severity {
                Severity::Error => errors.push(message),
                Severity::Remark => self.host.log(Level::WARN, &message),
            }
        }
        if !errors.is_empty() {
            return Err(Error::refused(errors.join("\n")));
        }
        self.text = self.document.to_string();
        self.step(pass.name, pass.then)
    }

    /// Has `mlir-opt` verify the text and run its passes.
    fn step(&mut self, name: &str, flags: &[&str]) -> Result<()> {
        self.text = self.run(&[flags, &GENERIC_FORM].concat())?;
        self.document = Document::parse(&self.text).map_err(|error| self.refuse(None, error.cause))?;
        if let Some(folder) = &self.request.dump_folder {
            let file = folder.join(format!("{:02}-{name}.mlir", self.steps));
            let unwritable = |error| Error::failed(format!("cannot write {}: {error}", file.display()));
            fs::write(&file, self.to_custom_form()?).map_err(unwritable)?;
        }
        self.steps += 1;
        Ok(())
    }

    fn run(&self, flags: &[&str]) -> Result<String> {
        match self.mlir_opt.run(&self.request.source.path, &self.text, flags) {
            Ok(printed) => Ok(printed.text),
            Err(error @ merlin_llvm::Error::Rejected { .. }) => Err(Error::refused(error)),
            Err(error) => Err(Error::failed(self.blame(None, error))),
        }
    }
}
