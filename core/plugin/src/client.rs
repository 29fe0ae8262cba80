//! The host's side of the boundary: safe calls into any plugin's table, with every reply checked.

use crate::message::*;
use crate::plugin::LEVELS;
use crate::wire::{self, Packet};
use crate::{Context, Error, ErrorKind, Host, Plugin, Result, abi, console, gate};
use serde::{Serialize, de::DeserializeOwned};
use std::ffi::{CStr, c_void};
use std::mem::offset_of;
use std::sync::Mutex;

/// A plugin whose version has been agreed, whether it is linked in or loaded.
///
/// A plugin's tests can call it as the host does, through the C table:
///
/// ```
/// use merlin_plugin::{Client, Context, ErrorKind, Source, Target};
/// # use merlin_plugin::{Artifact, Description, Execution, Job, Plugin, Result, Run};
/// # struct Abacus;
/// # impl Plugin for Abacus {
/// #     fn describe(_: &Context) -> Result<Description> {
/// #         Ok(Description { artifact: "beads".into(), ..Description::default() })
/// #     }
/// #     fn compile(_: &Context, _: Job) -> Result<Artifact> { Ok(Artifact::default()) }
/// #     fn run(_: &Context, _: Run) -> Result<Execution> { Ok(Execution::default()) }
/// # }
///
/// let client = Client::linked::<Abacus>()?;
/// let context = Context { target: &Target::default(), host: &() };
/// assert_eq!(client.describe(&context)?.artifact, "beads");
///
/// let source = Source { path: "sum.txt".into(), contents: "1 + 1".into() };
/// assert_eq!(client.import(&context, &source).unwrap_err().kind, ErrorKind::Refused);
/// # Ok::<(), merlin_plugin::Error>(())
/// ```
#[derive(Clone, Copy, Debug)]
pub struct Client {
    api: abi::Api,
}

impl Client {
    /// Connects to a plugin that is linked into this program.
    pub fn linked<P: Plugin>() -> Result<Self> {
        // SAFETY: our own tables obey the ABI, and linked code is never unloaded.
        unsafe { Self::connect(crate::query::<P>) }
    }

    /// Connects to a loaded library's plugin, and refuses another major version.
    ///
    /// # Safety
    /// `query` and its table must obey the rules of [`abi`], and stay loaded while the client is in use.
    pub unsafe fn connect(query: abi::Query) -> Result<Self> {
        let ours = format!("this merlin speaks plugin ABI {}.{}", abi::MAJOR, abi::MINOR);
        // SAFETY: the caller's promise.
        let table = unsafe { query(abi::MAJOR, abi::MINOR) };
        if table.is_null() {
            return Err(Error::refused(format!("{ours}, which the plugin declines; rebuild the plugin")));
        }
        let mut api = abi::Api::default();
        // SAFETY: every version of the table starts with its size. We copy no more than that, in whole
        // words, so the stages that an older table lacks stay null.
        unsafe {
            let size = table.cast::<usize>().read().min(size_of::<abi::Api>());
            table.cast::<usize>().copy_to_nonoverlapping((&raw mut api).cast(), size / size_of::<usize>());
        }
        if api.struct_size < offset_of!(abi::Api, error_free) {
            return Err(Error::defect("the plugin's table does not start with its size"));
        }
        if api.major != abi::MAJOR {
            let theirs = format!("{}.{}", api.major, api.minor);
            return Err(Error::refused(format!("{ours} but the plugin speaks {theirs}; rebuild the plugin")));
        }
        Ok(Self { api })
    }

    /// Calls [`Plugin::describe`].
    pub fn describe(&self, context: &Context) -> Result<Description> {
        self.call("describe", self.api.describe, context, &(), |_| Ok(()))
    }

    /// Calls [`Plugin::import`]. The text is for a front end to read, since it may hold upstream's opcodes.
    pub fn import(&self, context: &Context, source: &Source) -> Result<ImportedText> {
        self.call("import", self.api.import, context, source, |_| Ok(()))
    }

    pub(crate) fn rewrite(&self, context: &Context, request: &Rewrite) -> Result<Rewritten> {
        self.call("rewrite", self.api.rewrite, context, request, |_| Ok(()))
    }

    /// Calls [`Plugin::emit`], and checks that the artifact fits the job.
    pub fn emit(&self, context: &Context, request: &Emit) -> Result<Artifact> {
        self.call("emit", self.api.emit, context, request, |artifact| check_artifact(artifact, &request.job))
    }

    /// Calls [`Plugin::compile`], and checks that the artifact fits the job.
    pub fn compile(&self, context: &Context, job: &Job) -> Result<Artifact> {
        self.call("compile", self.api.compile, context, job, |artifact| check_artifact(artifact, job))
    }

    /// Calls [`Plugin::run`], and checks that the measurements fit the artifact's layers.
    pub fn run(&self, context: &Context, run: &Run) -> Result<Execution> {
        self.call("run", self.api.run, context, run, |execution| check_execution(execution, run))
    }

    /// Calls [`Plugin::parse`], and checks that the readings have the counts and types that the transcript asks for.
    pub fn parse(&self, context: &Context, transcript: &Transcript) -> Result<Readings> {
        let readings = match self.api.parse {
            None => console::parse(transcript),
            stage => self.call("parse", stage, context, transcript, |readings| check_readings(readings, transcript)),
        };
        readings.map_err(|error| match error.kind {
            ErrorKind::Failed => {
                Error::failed(format!("cannot read what the {} plugin's run printed: {error}", context.target.name))
            }
            _ => error,
        })
    }

    /// The host's own verdict, or the plugin's if the host finds nothing wrong.
    pub fn gate(&self, context: &Context, comparison: &Comparison) -> Result<Verdict> {
        let verdict = gate::judge(comparison);
        if !verdict.mismatches.is_empty() || self.api.gate.is_none() {
            return Ok(verdict);
        }
        self.call("gate", self.api.gate, context, comparison, |_| Ok(()))
    }

    /// Calls [`Plugin::claim`]. A table without this stage claims nothing.
    pub fn claim(&self, context: &Context, source: &Source) -> Result<Claim> {
        if self.api.claim.is_none() {
            return Ok(Claim::default());
        }
        self.call("claim", self.api.claim, context, source, |_| Ok(()))
    }

    /// Calls [`Plugin::translate`]. The artifact has no layers.
    pub fn translate(&self, context: &Context, request: &Translation) -> Result<Artifact> {
        self.call("translate", self.api.translate, context, request, |artifact: &Artifact| {
            check_companions(artifact)?;
            if artifact.layers.is_empty() { Ok(()) } else { Err("it lists layers, but there are no commands") }
        })
    }

    /// Calls [`Plugin::reference`].
    pub fn reference(&self, context: &Context, source: &Source) -> Result<Execution> {
        self.call("reference", self.api.reference, context, source, |_| Ok(()))
    }

    fn call<Reply: DeserializeOwned>(
        &self,
        name: &str,
        stage: Option<abi::Stage>,
        context: &Context,
        request: &impl Serialize,
        check: impl FnOnce(&Reply) -> Checked,
    ) -> Result<Reply> {
        let stage = stage.ok_or_else(|| Error::no_stage(context, name))?;
        let request = wire::encode(request).map_err(Error::failed)?;
        let reply = self.exchange(stage, context, &request).and_then(|reply| {
            let malformed = |why: String| Error::defect(format!("its reply is malformed: {why}"));
            let reply = wire::decode(reply).map_err(|error| malformed(error.to_string()))?;
            check(&reply).map_err(|why| malformed(why.into()))?;
            Ok(reply)
        });
        reply.map_err(|error| match error.kind {
            ErrorKind::Defect => {
                Error::defect(format!("the {} plugin broke in `{name}`: {error}", context.target.name))
            }
            _ => error,
        })
    }

    fn exchange(&self, stage: abi::Stage, context: &Context, request: &Packet) -> Result<Packet> {
        let target = serde_json::to_vec(context.target).map_err(Error::failed)?;
        let host = abi::Host {
            struct_size: size_of::<abi::Host>(),
            context: (&raw const context.host).cast(),
            log,
            progress,
            cancelled,
            console: print,
        };
        let exchange = Exchange { request, answer: Mutex::default() };
        let error = abi::Message::lend(request, |request| {
            let call = abi::Call {
                struct_size: size_of::<abi::Call>(),
                host: &host,
                target: abi::Bytes::of(&target),
                request,
                reply,
                reply_context: (&raw const exchange).cast_mut().cast(),
                borrow,
                reply_lending,
            };
            // SAFETY: all that the call points to outlives it, and `connect` was promised a sound stage.
            unsafe { stage(&call) }
        });
        if error.is_null() {
            let answer = exchange.answer.into_inner().unwrap_or_default();
            return answer.ok_or_else(|| Error::defect("it returned neither a reply nor an error"));
        }
        // SAFETY: the error is valid until we give it back, and its text is copied before that.
        unsafe {
            let text = if (*error).message.is_null() { c"no message" } else { CStr::from_ptr((*error).message) };
            let copy = Error::new(ErrorKind::from_code((*error).code), text.to_string_lossy());
            if let Some(free) = self.api.error_free {
                free(error);
            }
            Err(copy)
        }
    }
}

type Checked = std::result::Result<(), &'static str>;

fn check_companions(artifact: &Artifact) -> Checked {
    if artifact.companions.iter().any(|file| std::path::Path::new(&file.name).file_name() != Some(file.name.as_ref())) {
        return Err("a companion's name is not a plain file name");
    }
    Ok(())
}

fn check_artifact(artifact: &Artifact, job: &Job) -> Checked {
    check_companions(artifact)?;
    if artifact.layers.iter().any(|layer| layer.command >= job.program.commands().len()) {
        return Err("a layer refers to a command that the program does not have");
    }
    if ![0, job.program.results().len()].contains(&artifact.console_names.len()) {
        return Err("there is not one console name for each result");
    }
    let holds = |(&offset, input): (&usize, &merlin_buffer::Tensor)| {
        artifact.contents.get(offset..).is_some_and(|bytes| bytes.starts_with(input.bytes()))
    };
    let is_there = |(offsets, sample): (&Vec<usize>, &Vec<_>)| {
        offsets.len() == sample.len() && offsets.iter().zip(sample).all(holds)
    };
    if ![0, job.samples.len()].contains(&artifact.inputs.len())
        || !artifact.inputs.iter().zip(&job.samples).all(is_there)
    {
        return Err("the inputs are not at the offsets that it gives");
    }
    Ok(())
}

fn check_execution(execution: &Execution, run: &Run) -> Checked {
    let fits = |count: usize| [0, run.artifact.layers.len()].contains(&count);
    if let Some(timing) = &execution.timing {
        if !fits(timing.busy.len()) || timing.timeline.as_ref().is_some_and(|timeline| !fits(timeline.layers.len())) {
            return Err("the timing does not have one entry for each layer");
        }
        if timing.peaks.as_ref().is_some_and(|peaks| !peaks.are_positive()) {
            return Err("a peak rate is not positive");
        }
    }
    if fits(execution.layers.len()) { Ok(()) } else { Err("there is not one set of metrics for each layer") }
}

fn check_readings(readings: &Readings, transcript: &Transcript) -> Checked {
    let fits = |(reading, output): (&Reading, &Output)| match reading {
        Reading::Values(tensor) => *tensor.ty() == output.ty,
        Reading::Digest(_) => true,
    };
    let outputs = &transcript.outputs;
    let whole = |sample: &Vec<Reading>| sample.len() == outputs.len() && sample.iter().zip(outputs).all(fits);
    let sound = readings.samples.len() == transcript.samples && readings.samples.iter().all(whole);
    if sound { Ok(()) } else { Err("the readings differ from the program's results in number or type") }
}

/// What a call's `reply_context` points to.
struct Exchange<'a> {
    request: &'a Packet,
    answer: Mutex<Option<Packet>>,
}

unsafe extern "C" fn borrow(call: *const abi::Call, blob: usize) -> abi::Loan {
    // SAFETY: the plugin passes back the call that `exchange` made.
    let exchange = unsafe { &*(*call).reply_context.cast::<Exchange>() };
    abi::Loan::of(exchange.request.blobs.get(blob).cloned().unwrap_or_default())
}

unsafe extern "C" fn reply(call: *const abi::Call, message: *const abi::Message) {
    // SAFETY: the plugin's promises are the same.
    unsafe { reply_lending(call, message, std::ptr::null()) }
}

unsafe extern "C" fn reply_lending(call: *const abi::Call, message: *const abi::Message, loans: *const abi::Loan) {
    // SAFETY: the plugin passes back the call that `exchange` made, a valid message or null, and a loan for each blob.
    unsafe {
        let packet = message.as_ref().map(|message| message.take(|blob| (!loans.is_null()).then(|| *loans.add(blob))));
        _ = (*(*call).reply_context.cast::<Exchange>()).answer.lock().map(|mut answer| *answer = packet);
    }
}

/// # Safety
/// `context` must be the one that a running `exchange` made.
unsafe fn host<'a>(context: *const c_void) -> &'a dyn Host {
    // SAFETY: the caller's promise.
    unsafe { *context.cast::<&dyn Host>() }
}

unsafe extern "C" fn log(context: *const c_void, level: u32, text: abi::Bytes) {
    let level = LEVELS[(level as usize).clamp(1, LEVELS.len()) - 1];
    // SAFETY: the plugin passes our context and valid bytes, while its stage runs.
    unsafe { host(context).log(level, &String::from_utf8_lossy(text.get())) }
}

unsafe extern "C" fn progress(context: *const c_void, done: u64, total: u64, activity: abi::Bytes) {
    // SAFETY: as in `log`.
    unsafe { host(context).progress(done, total, &String::from_utf8_lossy(activity.get())) }
}

unsafe extern "C" fn cancelled(context: *const c_void) -> bool {
    // SAFETY: as in `log`.
    unsafe { host(context).cancelled() }
}

unsafe extern "C" fn print(context: *const c_void, text: abi::Bytes) {
    // SAFETY: as in `log`.
    unsafe { host(context).console(text.get()) }
}
