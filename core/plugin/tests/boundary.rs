//! Calls plugins through the C table: one behind the trait, and tables filled in as C would.

// Half of these tests stand on the plugin's side of the ABI.
#![allow(unsafe_code)]

use merlin_buffer::{CommandBuffer, DType, Declaration, Role, Scalar, Tensor, TensorType};
use merlin_plugin::*;
use std::mem::offset_of;
use std::sync::Mutex;

/// Echoes what it is given, approves everything, and panics when asked to emit.
struct Parrot;

impl Plugin for Parrot {
    fn describe(context: &Context) -> Result<Description> {
        Err(Error::refused(format!("{} says\0no", context.target.name)))
    }

    fn compile(_: &Context, job: Job) -> Result<Artifact> {
        let tensors = [job.program.constant("w").unwrap(), &job.samples[0][0]];
        Ok(Artifact { contents: tensors.map(|tensor| &tensor.bytes()[..]).concat().into(), ..Artifact::default() })
    }

    fn emit(_: &Context, request: Emit) -> Result<Artifact> {
        assert!(request.kind == "layers", "no {} today", request.kind);
        let layers = vec![Layer { command: 7, placement: Placement::Host, reason: None }];
        Ok(Artifact { layers, ..Artifact::default() })
    }

    fn run(context: &Context, run: Run) -> Result<Execution> {
        tracing::warn!(count = 2, "squawk");
        context.host.progress(1, 2, "flying");
        context.host.console(&run.artifact.contents);
        if context.host.cancelled() {
            Err(Error::new(ErrorKind::Cancelled, "landed"))
        } else {
            // Replies with the simulator's name, taken as JSON.
            serde_json::from_str(&run.simulator).map_err(Error::failed)
        }
    }

    fn gate(_: &Context, _: Comparison) -> Result<Verdict> {
        Ok(Verdict::default())
    }
}

/// Notes every callback, and always cancels.
#[derive(Default)]
struct Diary(Mutex<Vec<String>>);

impl Host for Diary {
    fn log(&self, level: tracing::Level, text: &str) {
        self.0.lock().unwrap().push(format!("{level} {text}"));
    }

    fn progress(&self, done: u64, total: u64, activity: &str) {
        self.0.lock().unwrap().push(format!("{activity} {done}/{total}"));
    }

    fn cancelled(&self) -> bool {
        true
    }

    fn console(&self, text: &[u8]) {
        self.0.lock().unwrap().push(format!("printed {}", text.escape_ascii()));
    }
}

fn with_context<T>(host: &dyn Host, call: impl FnOnce(&Context) -> T) -> T {
    call(&Context { target: &Target { name: "polly".into(), ..Target::default() }, host })
}

fn parrot() -> Client {
    Client::linked::<Parrot>().unwrap()
}

fn pair(first: i64) -> Tensor {
    Tensor::from_fn(TensorType::new([2], DType::I8), |index| Scalar::Int(first + index as i64))
}

fn job() -> Job {
    let mut buffer = CommandBuffer { outputs: Some(vec!["w".into(), "x".into()]), ..CommandBuffer::default() };
    buffer.tensors.insert("w".into(), Declaration::constant(pair(1)));
    buffer.tensors.insert("x".into(), Declaration::new(pair(0).ty().clone(), Role::Input));
    Job { program: buffer.verify().unwrap(), samples: vec![vec![pair(3)]], kernel: None }
}

#[test]
fn tensors_and_files_cross_in_both_directions() {
    let artifact = with_context(&(), |context| parrot().compile(context, &job())).unwrap();
    assert_eq!(artifact.contents[..], [1, 2, 3, 4]);
}

#[test]
fn errors_keep_their_kind_and_words() {
    let error = with_context(&(), |context| parrot().describe(context)).unwrap_err();
    assert_eq!(error, Error::refused("polly says\\0no"));
}

#[test]
fn a_panic_or_a_bad_reply_is_an_error_that_names_the_plugin() {
    let emit = |kind: &str| {
        with_context(&(), |context| parrot().emit(context, &Emit { kind: kind.into(), prefix: "p".into(), job: job() }))
    };
    assert_eq!(emit("seeds").unwrap_err().message, "the polly plugin broke in `emit`: it panicked: no seeds today");
    assert!(
        emit("layers").unwrap_err().message.ends_with("a layer refers to a command that the program does not have")
    );
}

#[test]
fn timing_that_cannot_be_drawn_is_refused() {
    let check = |timing: &str, flaw: Option<&str>| {
        let run =
            Run { artifact: Artifact::default(), simulator: format!(r#"{{"timing": {timing}}}"#), timeline: true };
        let error = with_context(&(), |context| parrot().run(context, &run)).err();
        assert_eq!(error.as_ref().and_then(|error| error.message.rsplit(": ").next()), flaw);
    };
    check(r#"{"peaks": {"macs_per_cycle": 4}, "timeline": {}}"#, None);
    check(r#"{"peaks": {"macs_per_cycle": 0}}"#, Some("a peak rate is not positive"));
    check(r#"{"busy": [{}]}"#, Some("the timing does not have one entry for each layer"));
    check(r#"{"timeline": {"layers": [null]}}"#, Some("the timing does not have one entry for each layer"));
}

#[test]
fn callbacks_reach_the_host() {
    let diary = Diary::default();
    let artifact = Artifact { contents: "hello".into(), ..Artifact::default() };
    let run = Run { artifact, simulator: "cage".into(), timeline: false };
    let error = with_context(&diary, |context| parrot().run(context, &run)).unwrap_err();
    assert_eq!(error.kind, ErrorKind::Cancelled);
    assert_eq!(*diary.0.lock().unwrap(), ["WARN boundary: squawk count=2", "flying 1/2", "printed hello"]);
}

#[test]
fn a_gate_that_approves_wrong_values_is_overruled() {
    let mismatches = |first| {
        let actual = vec![vec![Reading::Values(pair(first))]];
        let comparison = Comparison { names: vec!["y".into()], expected: vec![vec![pair(1)]], actual };
        with_context(&(), |context| parrot().gate(context, &comparison)).unwrap().mismatches.len()
    };
    assert_eq!((mismatches(1), mismatches(2)), (0, 1));
}

/// Replies with the target's name, taken as JSON; or not at all if that is empty.
unsafe extern "C" fn describe(call: *const abi::Call) -> *mut abi::Error {
    // SAFETY: the host passes a valid call, and the message outlives the callback.
    unsafe {
        let target = std::slice::from_raw_parts((*call).target.data, (*call).target.size);
        let name = serde_json::from_slice::<Target>(target).unwrap().name;
        let json = abi::Bytes { data: name.as_ptr(), size: name.len() };
        let message =
            abi::Message { struct_size: size_of::<abi::Message>(), json, blobs: std::ptr::null(), blob_count: 0 };
        if !name.is_empty() {
            ((*call).reply)(call, &message);
        }
    }
    std::ptr::null_mut()
}

/// A table that ends after `describe`, with a stage beyond its end that must not be seen.
extern "C" fn short_table<const MAJOR: u32>(_: u32, _: u32) -> *const abi::Api {
    let (struct_size, stage) = (offset_of!(abi::Api, import), Some(describe as abi::Stage));
    let api = abi::Api { struct_size, major: MAJOR, describe: stage, compile: stage, ..abi::Api::default() };
    Box::leak(Box::new(api))
}

fn connect(query: abi::Query) -> Result<Client> {
    // SAFETY: the tables above obey the ABI, and are leaked.
    unsafe { Client::connect(query) }
}

#[test]
fn a_short_table_lacks_the_later_stages_and_gets_the_default_parser() {
    let client = connect(short_table::<{ abi::MAJOR }>).unwrap();
    let error = with_context(&(), |context| client.compile(context, &job())).unwrap_err();
    assert_eq!(error.message, "the polly plugin has no `compile` stage");
    let transcript = Transcript { console: "METRIC beads 3\nDONE".into(), outputs: Vec::new(), samples: 1 };
    assert_eq!(with_context(&(), |context| client.parse(context, &transcript)).unwrap().metrics["beads"], 3);
}

#[test]
fn replies_may_have_unknown_keys_but_must_be_json() {
    let client = connect(short_table::<{ abi::MAJOR }>).unwrap();
    let describe = |name: &str| {
        client.describe(&Context { target: &Target { name: name.into(), ..Target::default() }, host: &() })
    };
    assert_eq!(describe(r#"{"artifact": "bin", "from_the_future": 1}"#).unwrap().artifact, "bin");
    assert!(describe("{").unwrap_err().message.contains("its reply is malformed: EOF"));
    assert!(describe("").unwrap_err().message.ends_with("it returned neither a reply nor an error"));
}

#[test]
fn versions_must_agree() {
    extern "C" fn decline(_: u32, _: u32) -> *const abi::Api {
        std::ptr::null()
    }
    assert!(connect(short_table::<99>).unwrap_err().message.ends_with("the plugin speaks 99.0; rebuild the plugin"));
    assert!(connect(decline).unwrap_err().message.contains("which the plugin declines"));
}

/// Gives back the very bytes that it is given, and brings a pass that forgets the program's one view.
struct Mirror;

impl Plugin for Mirror {
    const PASSES: &[OwnPass] = &[OwnPass {
        name: "forget",
        accuracy: merlin_buffer::passes::Accuracy::OneStep,
        rewrite: |_, rewriter| rewriter.next_command().map(drop).ok_or_else(|| Error::refused("no command")),
    }];

    fn describe(_: &Context) -> Result<Description> {
        Ok(Description { passes: vec!["from-the-future".into()], ..Description::default() })
    }

    fn compile(_: &Context, job: Job) -> Result<Artifact> {
        Ok(Artifact { contents: job.program.constant("w").unwrap().bytes().clone(), ..Artifact::default() })
    }

    fn run(_: &Context, _: Run) -> Result<Execution> {
        Ok(Execution::default())
    }
}

fn view_of(weights: &bytes::Bytes) -> merlin_buffer::Verified {
    let weights = Tensor::from_bytes(TensorType::new([weights.len()], DType::I8), weights.clone()).unwrap();
    let result = Declaration::new(weights.ty().clone(), Role::Output);
    let tensors = [("w".into(), Declaration::constant(weights)), ("y".into(), result)].into();
    let commands = vec![merlin_buffer::Command::new(merlin_buffer::Op::View { src: "w".into() }, "y")];
    CommandBuffer { tensors, commands, ..CommandBuffer::default() }.verify().unwrap()
}

#[test]
fn blobs_cross_both_ways_on_loan_and_are_given_back() {
    let (weights, context) = (bytes::Bytes::from(vec![7; 64]), Context { target: &Target::default(), host: &() });
    let job = Job { program: view_of(&weights), samples: Vec::new(), kernel: None };
    let artifact = Client::linked::<Mirror>().unwrap().compile(&context, &job).unwrap();
    drop(job);
    assert_eq!((artifact.contents.as_ptr(), weights.is_unique()), (weights.as_ptr(), false));
    drop(artifact);
    assert!(weights.is_unique());
}

#[test]
fn a_plugins_own_pass_runs_only_where_it_is_allowed_and_must_leave_a_program() {
    let (client, diary, program) = (Client::linked::<Mirror>().unwrap(), Diary::default(), view_of(&vec![7].into()));
    let context = Context { target: &Target::default(), host: &diary };
    let description = client.describe(&context).unwrap();
    let lower = |allowed| client.lower(&context, &description, &program, &|_| allowed, &mut |_, _| {});
    assert_eq!(lower(false).unwrap().program.commands(), program.commands());
    assert!(diary.0.lock().unwrap()[0].starts_with("WARN the plugin wants a pass that this merlin lacks"));
    let error = lower(true).unwrap_err();
    assert!(error.message.contains("the pass forget is faulty"), "{error}");
}
