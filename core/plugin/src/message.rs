//! The requests and replies of the stages. Their JSON forms are part of the ABI.
//!
//! | Stage | Request | Reply |
//! |---|---|---|
//! | `describe` | `null` | [`Description`] |
//! | `import` | [`Source`] | [`Imported`] |
//! | `rewrite` | [`Rewrite`] | [`Rewritten`] |
//! | `emit` | [`Emit`] | [`Artifact`] |
//! | `compile` | [`Job`] | [`Artifact`] |
//! | `run` | [`Run`] | [`Execution`] |
//! | `parse` | [`Transcript`] | [`Readings`] |
//! | `gate` | [`Comparison`] | [`Verdict`] |
//! | `claim` | [`Source`] | [`Claim`] |
//! | `translate` | [`Translation`] | [`Artifact`] |
//! | `reference` | [`Source`] | [`Execution`] |
//!
//! In JSON a file is a blob's index, a tensor is `{"shape", "dtype", "blob"}` with little-endian
//! values in row-major order, and a program is `{"buffer", "blobs"}`: a command buffer with its
//! data detached.

use crate::Timing;
use crate::wire::{ProgramText, attached};
use bytes::Bytes;
use merlin_buffer::passes::Accuracy;
use merlin_buffer::{CommandBuffer, Tensor, TensorType, Verified};
use serde::{Deserialize, Serialize};
use serde_json::Value;
use std::collections::BTreeMap;
use std::path::PathBuf;

/// Counts by name, such as `instructions`. `cycles` appears only where something models time.
pub type Metrics = BTreeMap<String, u64>;

/// The metric of the cycles in which any part of the accelerator works. The host reports the rest as the CPU's.
pub const ACCELERATOR_CYCLES: &str = "accelerator_cycles";

/// The home that a plugin serves and the user's settings; every stage receives it.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Target {
    /// The contract's `name`, as the user gives it.
    pub name: String,
    /// Absent for a home that is embedded in the host.
    pub home: Option<PathBuf>,
    /// The whole of `target_contract.yaml`, keys unknown to the host included.
    pub contract: Value,
    /// The body of the home's facts file, or null.
    pub facts: Value,
    /// Values for the options that `describe` declared.
    pub options: BTreeMap<String, String>,
    /// Where the user says that LLVM's programs are.
    pub llvm_directory: Option<PathBuf>,
}

/// What a plugin offers and wants.
///
/// ```
/// use merlin_plugin::{Description, TargetOption, external};
///
/// let lanes = TargetOption { name: "lanes".into(), help: "the array's width".into(), choices: Vec::new() };
/// let description = Description {
///     artifact: "elf".into(),
///     simulators: vec!["builtin".into(), external::COMMAND.into()],
///     options: vec![lanes, external::rtl_option()],
///     ..Description::default()
/// };
/// assert!(!description.links_kernels);
/// ```
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Description {
    /// The kind of file that `compile` makes and `run` takes, such as `elf`.
    pub artifact: String,
    /// The kinds of file that `emit` makes.
    pub emits: Vec<String>,
    /// The file extensions, without a dot, that go to `import`.
    pub sources: Vec<String>,
    /// The file extensions, without a dot, that go to `claim` before anything imports them.
    pub claims: Vec<String>,
    /// The names that `run` knows. A name may be followed by `:` and an argument.
    pub simulators: Vec<String>,
    /// The host's optional passes that should run before `compile`.
    pub passes: Vec<String>,
    /// The plugin's own, which run after those. [`export!`](crate::export!) lists [`Plugin::PASSES`](crate::Plugin::PASSES) here.
    pub own_passes: Vec<PassInfo>,
    /// The [forms](merlin_buffer::passes::forms) and the names of composites that `compile` wants to see as they are.
    pub keeps: Vec<String>,
    /// The options that the user may set.
    pub options: Vec<TargetOption>,
    /// Whether `compile` honours [`Job::kernel`].
    pub links_kernels: bool,
}

/// One of a plugin's own passes.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct PassInfo {
    /// What dumps and reports call it.
    pub name: String,
    /// The host runs it only where the user allows that much, and holds it to that.
    #[serde(default)]
    pub accuracy: Accuracy,
}

/// A request to run one of the plugin's own passes.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Rewrite {
    /// One of [`Description::own_passes`].
    pub pass: String,
    /// As the passes before it left it.
    #[serde(with = "attached")]
    pub program: Verified,
    /// The tensors whose values it may move.
    pub movable: Vec<String>,
}

/// What a pass made of a program.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Rewritten {
    /// It has the same inputs and results, and a name that it keeps has the same value. Absent if nothing changed.
    #[serde(default, with = "attached", skip_serializing_if = "Option::is_none")]
    pub program: Option<CommandBuffer>,
    /// The exceptions, from among [`Rewrite::movable`].
    #[serde(default)]
    pub inexact: Vec<String>,
}

/// One of a target's own options.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct TargetOption {
    /// What stands before the `=`.
    pub name: String,
    /// What it does, in one line.
    pub help: String,
    /// Empty if any text may be given.
    #[serde(default)]
    pub choices: Vec<String>,
}

/// A file of a kind that the plugin claimed.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Source {
    /// For messages, and for finding the files beside it.
    pub path: PathBuf,
    /// The file's bytes.
    #[serde(with = "attached")]
    pub contents: Bytes,
}

/// What `import` makes of a source.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Imported {
    /// The host lowers it, and computes the expected results from it.
    #[serde(with = "attached")]
    pub program: Verified,
}

/// An [`Imported`] as the host receives it.
#[derive(Clone, Debug, Deserialize)]
pub struct ImportedText {
    /// Nobody has verified it.
    #[serde(with = "attached")]
    pub program: ProgramText,
}

/// What a plugin makes of one source by itself. The default is nothing: the source is imported as usual.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Claim {
    /// Whether it is a program with its own data and output, and no command buffer. `translate` then compiles it.
    pub whole: bool,
    /// The other kinds of file that `translate` makes of it. They win over [`Description::emits`].
    pub emits: Vec<String>,
    /// If `reference` can run this whole program: what that is, in words that follow "matches".
    pub reference: Option<String>,
    /// Whether the results of its command buffer are what the source prints, so that a report shows them in full.
    pub prints_results: bool,
}

/// A request for a file made straight from a claimed source.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Translation {
    /// The source that `claim` saw.
    pub source: Source,
    /// One of [`Claim::emits`] or, for a whole program, [`Description::artifact`].
    pub kind: String,
    /// An existing folder in which the user wants the program after each step, even if a later one fails.
    #[serde(default)]
    pub dump_folder: Option<PathBuf>,
}

/// A lowered program, and the inputs that its artifact holds.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Job {
    /// It has been through the passes of the plugin's [`Description`].
    #[serde(with = "attached")]
    pub program: Verified,
    /// For each call of the kernel, one tensor for each of the program's inputs.
    #[serde(with = "attached")]
    pub samples: Vec<Vec<Tensor>>,
    /// To link in place of the plugin's own code. Sent only to a plugin that `links_kernels`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub kernel: Option<ForeignKernel>,
}

/// A kernel for a job's program that a champion package wrote, and how to call it.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ForeignKernel {
    /// The package's target artifact, such as MLIR in the LLVM dialect.
    pub source: String,
    /// A C identifier.
    pub entry: String,
    /// One for each buffer.
    pub types: Vec<TensorType>,
    /// For each buffer, what it holds at the start of each sample; empty if the kernel only writes it.
    #[serde(with = "attached")]
    pub values: Vec<Vec<Tensor>>,
    /// The buffer that each of the kernel's pointers points to.
    pub arguments: Vec<usize>,
    /// The buffer that holds each of the program's results.
    pub results: Vec<usize>,
    /// Whether buffers are zero-padded by the target's rule, as in version 1 of the kernel ABI, or dense.
    pub padded: bool,
    /// Whether an unmeasured call precedes each measured one.
    pub warm_up: bool,
}

/// A request for another view of a job than its artifact, such as C or MLIR.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Emit {
    /// One of [`Description::emits`].
    pub kind: String,
    /// A C identifier with which the names of global symbols and of companions start.
    #[serde(default)]
    pub prefix: String,
    /// What `compile` would receive.
    pub job: Job,
}

/// A file that means nothing to the host, and how it came about.
///
/// ```
/// use merlin_plugin::{Artifact, Layer, Placement};
///
/// let layers = vec![
///     Layer { command: 0, placement: Placement::Accelerator, reason: None },
///     Layer { command: 1, placement: Placement::Host, reason: Some("the array has no floats".into()) },
/// ];
/// let artifact = Artifact { contents: "load; multiply; store".into(), layers, ..Artifact::default() };
/// assert!(artifact.companions.is_empty());
/// ```
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Artifact {
    /// The file's bytes.
    #[serde(with = "attached")]
    pub contents: Bytes,
    /// Files that belong beside this one, such as a library's header. Only `emit` and `translate` make any.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub companions: Vec<Companion>,
    /// The rows of the report's table.
    #[serde(default)]
    pub layers: Vec<Layer>,
    /// What the console calls each result; empty if results go by their own names.
    #[serde(default)]
    pub console_names: Vec<String>,
    /// Whatever the plugin's `run` should know about this artifact.
    #[serde(default)]
    pub notes: Value,
    /// For each of the job's samples, the offset in `contents` of each input's bytes. With these, the host runs other
    /// inputs without compiling again. Empty if the file does not hold them as they are.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub inputs: Vec<Vec<usize>>,
}

impl Artifact {
    /// A copy with these samples in the place of its first ones.
    ///
    /// # Panics
    /// If they are larger than those that it was compiled with.
    pub fn holding(&self, samples: &[Vec<Tensor>]) -> Self {
        let mut contents = self.contents.to_vec();
        for (&offset, tensor) in
            self.inputs.iter().zip(samples).flat_map(|(offsets, sample)| offsets.iter().zip(sample))
        {
            contents[offset..][..tensor.bytes().len()].copy_from_slice(tensor.bytes());
        }
        Self { contents: contents.into(), ..self.clone() }
    }
}

/// A file that the host writes beside an artifact.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Companion {
    /// A file name with no folder.
    pub name: String,
    /// The file's bytes.
    #[serde(with = "attached")]
    pub contents: Bytes,
}

/// Where one command of the program runs.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Layer {
    /// An index into the program's commands.
    pub command: usize,
    /// What computes it.
    pub placement: Placement,
    /// Why it is left to the CPU, or what slows it on the accelerator, in words for the report.
    #[serde(default)]
    pub reason: Option<String>,
}

/// What computes a layer.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Placement {
    /// The target's own hardware.
    Accelerator,
    /// The CPU beside it.
    Host,
}

/// A request to run an artifact.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Run {
    /// From `compile` or `translate`, or the contents alone of a file that the user brought.
    pub artifact: Artifact,
    /// One of [`Description::simulators`], perhaps followed by `:` and an argument.
    pub simulator: String,
    /// Whether the user wants [`Timing::timeline`].
    #[serde(default)]
    pub timeline: bool,
}

/// How a run ended. What it printed went to the host's console.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Execution {
    /// The program's own; 0 is success.
    pub exit_status: u64,
    /// What ran it.
    pub oracle: Oracle,
    /// What the simulator measured over the first call of the kernel.
    pub metrics: Metrics,
    /// The same for each of [`Artifact::layers`], or empty.
    pub layers: Vec<Metrics>,
    /// The accelerator's instructions over that call, by class, if the simulator counts them.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub instruction_classes: Option<Metrics>,
    /// Where the cycles went, if the simulator models time.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub timing: Option<Timing>,
    /// What the program left to chance on real hardware, a line each. Any one fails the gate.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub hazards: Vec<String>,
    /// What a whole program left in memory. The host compares them, in order, with those of `reference`.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub buffers: Vec<FinalBuffer>,
}

/// A whole program's buffer when it ended.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct FinalBuffer {
    /// What a mismatch calls it.
    pub name: String,
    /// Its contents.
    #[serde(with = "attached")]
    pub values: Tensor,
}

/// What ran the program.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Oracle {
    /// The simulator's name in reports, such as `builtin`.
    pub kind: String,
    /// Only such a run certifies, and only its cycles are not called an estimate.
    pub derived_from_rtl: bool,
}

/// What a run printed, and what it should have printed.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Transcript {
    /// All that `run` passed to [`crate::Host::console`].
    #[serde(with = "attached")]
    pub console: Bytes,
    /// The program's results under their console names.
    pub outputs: Vec<Output>,
    /// How often each result should appear.
    pub samples: usize,
}

/// A result that the console should hold.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Output {
    /// What the console calls it.
    pub name: String,
    /// Its shape and element type.
    #[serde(flatten)]
    pub ty: TensorType,
}

/// What `parse` finds in a transcript.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Readings {
    /// For each sample, one reading for each output.
    pub samples: Vec<Vec<Reading>>,
    /// As the program printed them.
    #[serde(default)]
    pub metrics: Metrics,
}

/// What is known of one result.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Reading {
    /// Every element.
    Values(#[serde(with = "attached")] Tensor),
    /// Sixteen hexadecimal digits in lower case, for a result too long to print.
    Digest(String),
}

/// A run's results beside the reference's.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Comparison {
    /// The results' names in the program.
    pub names: Vec<String>,
    /// For each sample, one tensor for each name.
    #[serde(with = "attached")]
    pub expected: Vec<Vec<Tensor>>,
    /// For each sample, one reading for each name.
    pub actual: Vec<Vec<Reading>>,
}

/// The gate passes if there is no mismatch.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Verdict {
    /// At most one for each result of each sample.
    pub mismatches: Vec<Mismatch>,
}

/// The first wrong value of one result of one sample.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Mismatch {
    /// The result's name.
    pub tensor: String,
    /// Counted from 0.
    pub sample: usize,
    /// Absent when the tensor is wrong as a whole: its digest or its type.
    pub index: Option<Vec<usize>>,
    /// The reference's value, as text.
    pub expected: String,
    /// The target's value, as text.
    pub actual: String,
    /// How many of the tensor's values are wrong, if that is known.
    pub count: Option<usize>,
}
