//! For a target's tests: runs the programs of `merlin-cases`, and compares every bit with the reference.

pub use merlin_cases::*;

use crate::Board;
use crate::link::Landmarks;
use crate::simulate::{Extent, Simulation};
use crate::timing::Settings;
use merlin_buffer::{Command, Tensor, Verified, reference};
use merlin_codegen::{Executable, Kernel, LayerError, Placement, Route, Toolchain};
use merlin_plugin::{Execution, Host, Output, Reading, Transcript, console};
use std::fmt::Debug;
use std::path::PathBuf;
use std::sync::Mutex;

/// A compiler and the hardware that it is tested on. A failure shows its `Debug` form.
pub trait Subject: Debug {
    fn compile(&self, program: &Verified) -> Result<Kernel, LayerError>;

    fn board(&self) -> impl Board;
}

/// Compiles and runs a [`Program`], and panics at the first value that differs from the reference's.
pub trait Check {
    /// Where each command ran.
    fn check(&self, subject: &impl Subject) -> Vec<Placement>;

    /// The estimated cycles of each command.
    fn cycles(&self, subject: &impl Subject) -> Vec<u64>;
}

impl Check for Program {
    fn check(&self, subject: &impl Subject) -> Vec<Placement> {
        run(self, subject, None).0.layers.into_iter().map(|layer| layer.placement).collect()
    }

    fn cycles(&self, subject: &impl Subject) -> Vec<u64> {
        run(self, subject, Some(Settings::default())).1.layers.iter().map(|layer| layer["cycles"]).collect()
    }
}

fn run(case: &Program, subject: &impl Subject, timing: Option<Settings>) -> (Kernel, Execution) {
    let program = case.verified();
    let kernel = subject.compile(&program).unwrap_or_else(|error| panic!("{error}"));
    let inputs = program.default_inputs();
    let expected = reference::run(&program, &inputs);
    let check = |route| check_kernel(subject, (&program, &kernel), [&inputs, &expected], route, timing);
    let execution = check(Route::C);
    if case.both_printers {
        check(Route::Mlir);
    }
    (kernel, execution)
}

/// Panics at the first value that differs, and at any hazard. LLVM is in `MERLIN_LLVM_BIN`, or else on `PATH`.
pub fn check_kernel(
    subject: &impl Subject,
    (program, kernel): (&Verified, &Kernel),
    [inputs, expected]: [&[Tensor]; 2],
    route: Route,
    timing: Option<Settings>,
) -> Execution {
    let setting = format!("on {subject:?} through {route:?}");
    let toolchain = Toolchain::find(std::env::var_os("MERLIN_LLVM_BIN").map(PathBuf::from).as_deref());
    let elf = toolchain.and_then(|tools| Executable::new(kernel, program, &[inputs.into()]).elf(&tools.through(route)));
    let elf = &elf.unwrap_or_else(|error| panic!("{setting}: {error}"));

    let (board, host) = (&subject.board(), &Recorder::default());
    let simulation = Simulation { board, elf, landmarks: Landmarks::of(kernel, 1), traced: false, host };
    let layers: Vec<_> = program.commands().iter().map(Command::name).enumerate().collect();
    let execution =
        simulation.run(timing, Extent::Whole).unwrap_or_else(|error| panic!("{error} {setting} in {layers:#?}"));
    let console = host.0.lock().unwrap().clone();
    assert_eq!(execution.exit_status, 0, "{setting}: {}", String::from_utf8_lossy(&console));
    assert!(execution.hazards.is_empty(), "{:#?} {setting} in {layers:#?}", execution.hazards);

    let names = merlin_codegen::console_names(program).into_iter();
    let outputs = names.zip(expected).map(|(name, tensor)| Output { name, ty: tensor.ty().clone() }).collect();
    let readings = console::parse(&Transcript { console: console.into(), outputs, samples: 1 }).unwrap();
    for ((result, expected), actual) in program.results().iter().zip(expected).zip(&readings.samples[0]) {
        let name = program.commands().iter().find(|command| command.dst == *result).map_or(&result[..], Command::name);
        let Reading::Values(actual) = actual else { panic!("{name} was printed as a digest") };
        if actual.bytes() == expected.bytes() {
            continue;
        }
        for (index, (expected, actual)) in expected.values().zip(actual.values()).enumerate() {
            // As text, so that NaN equals NaN and zero has a sign.
            let same = format!("{expected:?}") == format!("{actual:?}");
            assert!(same, "{name} {setting}: [{index}] is {actual}, not {expected}");
        }
    }
    execution
}

#[derive(Default)]
struct Recorder(Mutex<Vec<u8>>);

impl Host for Recorder {
    fn console(&self, text: &[u8]) {
        self.0.lock().unwrap().extend(text);
    }
}
