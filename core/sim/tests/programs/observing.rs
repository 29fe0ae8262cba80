//! Watched calls, progress events and the coprocessor port.

use crate::support::load;
use merlin_sim::{Clock, Command, Coprocessor, Error, EventKind, Memory, NoCoprocessor, Refusal, Response};
use std::io::sink;
use std::ops::ControlFlow;

/// `expected` lists entries (`>`) and returns (`<`), with the instructions retired since the first entry.
#[track_caller]
fn check(code: &str, functions: &[&str], expected: &str) {
    let mut machine = load(code);
    functions.iter().for_each(|function| machine.watch(function).unwrap());
    let (mut events, mut start) = (Vec::new(), None);
    let outcome = machine.run(&mut NoCoprocessor, &mut sink(), |event, _| {
        let count = event.instructions - *start.get_or_insert(event.instructions);
        events.push(match event.kind {
            EventKind::Entered(function) => format!(">{function}@{count}"),
            EventKind::Returned(function) => format!("<{function}@{count}"),
            EventKind::Progress => return ControlFlow::Break(()),
        });
        ControlFlow::Continue(())
    });
    outcome.unwrap();
    assert_eq!(events.join(" "), expected);
}

#[test]
fn repeated_calls() {
    check("li s0, 2; 1: jal f; addi s0, s0, -1; bnez s0, 1b; j exit; f: nop; ret", &["f"], ">f@0 <f@2 >f@5 <f@7");
}

#[test]
fn a_return_to_code_that_has_already_run() {
    check("li s0, 2; j 2f; 1: jal f; 2: addi s0, s0, -1; bnez s0, 1b; j exit; f: ret", &["f"], ">f@0 <f@1");
}

#[test]
fn tail_calls_return_together() {
    check("jal f; j exit; f: j g; g: nop; h: ret", &["f", "g", "h"], ">f@0 >g@1 >h@2 <h@3 <g@3 <f@3");
}

#[test]
fn a_loop_to_the_first_instruction_is_one_call() {
    check("li a0, 3; jal f; j exit; f: addi a0, a0, -1; bnez a0, f; ret", &["f"], ">f@0 <f@7");
}

#[test]
fn recursion() {
    let f =
        "f: addi sp, sp, -16; sd ra, (sp); beqz a0, 1f; addi a0, a0, -1; jal f; 1: ld ra, (sp); addi sp, sp, 16; ret";
    check(&format!("li a0, 2; jal f; j exit; {f}"), &["f"], ">f@0 >f@5 >f@10 <f@16 <f@19 <f@22");
}

#[test]
fn functions_are_listed_and_an_unknown_one_is_refused() {
    let mut machine = load("nop; layer: nop");
    assert_eq!(machine.functions().collect::<Vec<_>>(), ["_start", "main", "layer", "exit"]);
    assert!(matches!(machine.watch("kernel"), Err(Error::MissingSymbol(name)) if name == "kernel"));
}

#[test]
fn a_stopped_run_resumes() {
    let mut machine = load("li t0, 3000000; spin: addi t0, t0, -1; bnez t0, spin; li a0, 5");
    let mut run = || machine.run(&mut NoCoprocessor, &mut sink(), |_, _| ControlFlow::Break(()));
    let error = run().unwrap_err().to_string();
    assert!(error.contains("(spin+0x0): stopped after"), "{error}");
    assert_eq!(run().unwrap().code, 5);
}

#[test]
fn a_loop_that_retires_nothing_can_be_stopped() {
    let mut machine = load("la t0, 1f; csrw mtvec, t0; .balign 4; 1: ecall");
    let outcome = machine.run(&mut NoCoprocessor, &mut sink(), |_, _| ControlFlow::Break(()));
    assert!(matches!(outcome, Err(Error::Stopped { .. })));
}

/// Adds its operands at great effort, and refuses funct 1.
#[derive(Default)]
struct Adder {
    commands: Vec<Command>,
    fences: usize,
}

impl Coprocessor for Adder {
    fn execute(&mut self, command: Command, _: &mut Memory, _: Option<Clock<'_>>) -> Result<Response, Refusal> {
        self.commands.push(command);
        match command.funct {
            1 => Err(Refusal::Fault("the adder is tired".into())),
            _ => Ok(Response { result: command.rs1 + command.rs2, effort: 1_000_000, accepted: 0 }),
        }
    }

    fn fence(&mut self, _: &mut Memory, _: Option<Clock<'_>>) -> Result<u64, Refusal> {
        self.fences += 1;
        Ok(0)
    }
}

fn run_with_adder(code: &str) -> (Result<u64, Error>, Adder) {
    let mut adder = Adder::default();
    let outcome = load(code).run(&mut adder, &mut sink(), |_, _| ControlFlow::Break(()));
    (outcome.map(|exit| exit.code), adder)
}

#[test]
fn the_coprocessor_gets_operands_and_fences() {
    let code = "li a1, 3; li a2, 4; .insn r 0x2b, 7, 9, a0, a1, a2; .insn r 0x7b, 2, 0, a0, a1, a2; fence";
    let (outcome, adder) = run_with_adder(code);
    assert_eq!((outcome.unwrap(), adder.fences), (7, 1));
    let seen: Vec<_> = adder.commands.iter().map(|c| (c.custom, c.funct, c.rs1, c.rs2, c.wants_result)).collect();
    assert_eq!(seen, [(1, 9, 3, 4, true), (3, 0, 3, 0, false)]);
}

#[test]
fn a_coprocessor_fault_has_a_place() {
    let error = run_with_adder("here: .insn r 0x0b, 0, 1, x0, x0, x0").0.unwrap_err().to_string();
    assert!(error.ends_with("(here+0x0): the adder is tired"), "{error}");
}

#[test]
fn coprocessor_effort_brings_progress_events() {
    let (outcome, adder) = run_with_adder("1: .insn r 0x0b, 0, 0, x0, x0, x0; j 1b");
    assert!(matches!(outcome, Err(Error::Stopped { .. })));
    assert!(adder.commands.len() < 10);
}
