//! Takes one of IREE's executables if the target accelerates it, and declines it otherwise.

use crate::call;
use crate::dispatch::Dispatch;
use crate::executable::{self, Executable};
use anyhow::{Result, anyhow, bail, ensure};
use merlin_driver::{CompileOptions, Dumps, Error, LoadOptions, Lowered, Report, Session};
use merlin_llvm::Llvm;
use merlin_plugin::{Metrics, Placement};
use serde::Serialize;
use sha2::{Digest, Sha256};
use std::fs;
use std::path::Path;
use std::sync::Arc;

const LIBRARY: &str = "lib";

pub struct Hook {
    pub(crate) session: Session,
    options: CompileOptions,
}

/// What became of an executable.
#[derive(Default, Serialize)]
pub struct Offer {
    pub name: String,
    /// Why it is left to IREE.
    pub declined: Option<String>,
    /// How many places in the model call it.
    pub calls: u64,
    /// Of one call. A dispatch that Merlin cannot read has none.
    pub metrics: Metrics,
    #[serde(skip)]
    pub report: Option<Report>,
    #[serde(skip)]
    pub replacement: Option<String>,
    /// The function that the replacement calls, and its program.
    #[serde(skip)]
    pub(crate) kernel: Option<(String, Lowered)>,
}

/// Where the code of a dispatch that is taken will run.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Linkage {
    InModule,
    /// On our simulator, while the rest of the module runs on this machine.
    Forwarded,
}

impl Hook {
    /// Fails for what would make every dispatch fail. Each dispatch's dumps go in a folder named after it.
    pub fn new(session: Session, options: CompileOptions) -> Result<Self> {
        if !session.description().emits.iter().any(|kind| kind == LIBRARY) {
            let (name, next) = (session.name(), "choose a target that has `--emit lib`, or use `merlin compile`");
            bail!(Error::usage(format!("{name} makes no library for IREE to link; {next}")));
        }
        for tool in ["mlir-opt", "clang", "ld.lld", "llvm-ar"] {
            Llvm::from_environment().find(tool)?;
        }
        Ok(Self { session, options })
    }

    /// `text` is a `hal.executable`. Any other text is declined.
    pub fn offer(&self, text: &str) -> Offer {
        self.offer_as(text, Linkage::InModule)
    }

    pub(crate) fn offer_as(&self, text: &str, linkage: Linkage) -> Offer {
        let mut offer = Offer { name: executable::name(text).unwrap_or_default().into(), calls: 1, ..Offer::default() };
        if let Err(cause) = self.take(text, linkage, &mut offer) {
            offer.declined = Some(format!("{cause:#}"));
            offer.metrics.entry("macs_on_accelerator".into()).and_modify(|macs| *macs = 0);
        }
        offer
    }

    fn take(&self, text: &str, linkage: Linkage, offer: &mut Offer) -> Result<()> {
        ensure!(!offer.name.is_empty(), "it is no hal.executable");
        let executable = Executable::new(text)?;
        if linkage == Linkage::InModule {
            executable.check_linkable()?;
        }
        let (dispatch, prefix) = (Dispatch::new(&executable)?, prefix(&offer.name));
        let dumps = self.options.dumps.clone().map(|keep| -> Dumps {
            let folder = Path::new(&identifier(&offer.name)).to_owned();
            Arc::new(move |name, contents| keep(&folder.join(name), contents))
        });
        let dump = |name: &str, contents: &[u8]| dumps.iter().try_for_each(|keep| keep(name.as_ref(), contents));
        dump("executable.mlir", text.as_bytes())?;
        dump("linalg.mlir", dispatch.linalg.as_bytes())?;

        let folder = tempfile::tempdir()?;
        let file = folder.path().join("linalg.mlir");
        let without_path = |error: Error| anyhow!(error.message.replace(&format!("{}: ", file.display()), ""));
        fs::write(&file, &dispatch.linalg)?;
        let model = self.session.load(&file, &LoadOptions::default()).map_err(without_path)?;
        let counts = [model.program().inputs().len(), model.program().results().len()];
        ensure!(counts == [dispatch.inputs.len(), dispatch.outputs.len()], "it stores one value twice");
        let samples = model.bind(Vec::new()).map_err(without_path)?;
        let options = CompileOptions { dumps: dumps.clone(), ..self.options.clone() };
        let lowered = self.session.lower(model, &options).map_err(without_path)?;
        let library = lowered.emit(LIBRARY, &prefix, &samples).map_err(without_path)?;
        let report = lowered.report(&library, &samples);
        offer.metrics.clone_from(&report.metrics);
        if report.layers.iter().all(|layer| layer.placement == Placement::Host) {
            let heaviest = report.layers.iter().filter(|layer| layer.reason.is_some()).max_by_key(|layer| layer.macs);
            bail!(
                heaviest.and_then(|layer| layer.reason.clone()).unwrap_or("it has no work for the accelerator".into())
            );
        }

        let (symbol, linked) =
            (format!("{prefix}_run"), (linkage == Linkage::InModule).then_some(&library.contents[..]));
        let replacement = call::replacement(&executable, &dispatch, &symbol, linked);
        dump("replacement.mlir", replacement.as_bytes())?;
        offer.kernel = (linkage == Linkage::Forwarded).then_some((symbol, lowered));
        (offer.report, offer.replacement) = (Some(report), Some(replacement));
        Ok(())
    }
}

fn identifier(name: &str) -> String {
    name.replace(|letter: char| !letter.is_ascii_alphanumeric(), "_")
}

/// IREE links all executables into one library, and allows duplicate symbols, so no two names may share a prefix.
fn prefix(name: &str) -> String {
    format!("merlin_{}", hex::encode(&Sha256::digest(name)[..8]))
}
