//! What the user can choose about a gate.

use crate::error::Result;
use crate::frontend::Dumps;
use crate::inputs::Input;
use crate::lowered::CompileOptions;
use crate::report::Report;
use merlin_registry::certification::Tier;
use std::num::NonZeroUsize;

/// Gives the place for the dumps of the case with this name.
pub type CaseDumps = Box<dyn Fn(&str) -> Dumps + Sync>;
/// Takes each run's report, with the name of its case.
pub type CaseResults = Box<dyn Fn(&str, &Report) -> Result<()> + Sync>;

pub struct GateOptions {
    /// Those that must run and pass. Empty for those that need no outside simulator.
    pub tiers: Vec<Tier>,
    /// Also runs on this simulator, as the tier that the contract gives it, or else as L2.
    pub simulator: Option<String>,
    /// How many seeded, full-range samples follow the default inputs.
    pub samples: usize,
    pub seed: u64,
    /// `(i, n)` takes every n-th case, starting with the i-th, from 1.
    pub shard: Option<(usize, usize)>,
    /// How many cases run at once. By default, one for each processor.
    pub jobs: Option<NonZeroUsize>,
    /// Whether the record is to certify a package. It is then made on a fresh copy, which may take long to build.
    pub certifies: bool,
    /// In place of every case's default inputs.
    pub inputs: Vec<Input>,
    /// Values for the sizes that ONNX models leave open.
    pub dimensions: Vec<(String, usize)>,
    /// Builds only this layer of each case.
    pub layer: Option<String>,
    pub compile: CompileOptions,
    pub dumps: Option<CaseDumps>,
    pub results: Option<CaseResults>,
}

impl Default for GateOptions {
    fn default() -> Self {
        Self {
            tiers: Vec::new(),
            simulator: None,
            samples: 3,
            seed: 0,
            shard: None,
            jobs: None,
            certifies: true,
            inputs: Vec::new(),
            dimensions: Vec::new(),
            layer: None,
            compile: CompileOptions::default(),
            dumps: None,
            results: None,
        }
    }
}
