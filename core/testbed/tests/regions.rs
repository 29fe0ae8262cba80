//! Regions of several commands, and programs of many regions.

use merlin_buffer::generic::{Affine, Binary, Body, Generic};
use merlin_buffer::{Command, CommandBuffer, DType, Declaration, Op, Role, TensorType, Verified, reference};
use merlin_codegen::ir::Arithmetic;
use merlin_codegen::{Claim, Decline, Kernel, KernelBuilder, LayerError, Offer, Placement, Route, Unit, host};
use merlin_sim::{Machine, NoCoprocessor};
use merlin_testbed::cases::{Subject, check_kernel};
use merlin_testbed::{Board, Detail};

const LENGTH: usize = 64;

/// Commands such as `a=x+x` on vectors of i32. `x` is the input, and the last one gives the result.
fn sums(commands: &[impl AsRef<str>]) -> Verified {
    let (mut buffer, ty) = (CommandBuffer::default(), TensorType::new([LENGTH], DType::I32));
    buffer.tensors.insert("x".into(), Declaration::new(ty.clone(), Role::Input));
    for command in commands {
        let (names, mut body) = (command.as_ref().split(['=', '+']).collect::<Vec<_>>(), Body::default());
        let [a, b] = [names[1], names[2]].map(|name| body.read(DType::I32, name, Affine::identity(1)));
        let sum = body.binary(Binary::Add, a, b);
        buffer.tensors.insert(names[0].into(), Declaration::new(ty.clone(), Role::Intermediate));
        buffer.commands.push(Command::new(Op::Generic(Generic::map(body.yielding(sum))), names[0]));
        buffer.outputs = Some(vec![names[0].into()]);
    }
    buffer.verify().unwrap()
}

/// Claims the commands with these names, of which the first is `a=x+x`.
#[derive(Clone, Copy, Debug)]
enum Joiner {
    /// With its reader, `b=a+a`, in one loop that never stores `a`.
    Fused,
    /// One after another.
    InTurn(&'static [&'static str]),
}

impl Unit for Joiner {
    fn claim<'a>(&'a self, offer: Offer<'_, 'a>) -> Result<Claim<'a>, Decline> {
        let first = offer.command;
        if first.dst != "a" {
            return Err(Decline::cannot("it is not a"));
        }
        if let Self::InTurn(names) = self {
            let later: Vec<_> = offer.program.commands().iter().filter(|it| names.contains(&&*it.dst)).collect();
            let commands = [&[first], &later[..]].concat();
            let claim = Claim::new(move |layer| {
                for command in commands {
                    layer.begin(command);
                    host::compile(layer).unwrap();
                }
            });
            return Ok(claim.spanning(later));
        }
        let second = offer.readers("a").unwrap()[0];
        let claim = Claim::new(move |layer| {
            let markers = [first, second].map(|command| layer.marker(command));
            layer.begin(second);
            let (from, to) = (layer.operand("x"), layer.result());
            layer.code.repeat("i", LENGTH, |code, i| {
                let mut value = code.read_element(DType::I32, from.plus(&i * 4));
                for marker in markers {
                    code.mark(marker);
                    value = code.arithmetic(Arithmetic::Add, value, value);
                }
                code.store(to.plus(i * 4), value);
            });
        });
        Ok(claim.spanning([second]))
    }
}

impl Board for Joiner {
    type Device = NoCoprocessor;

    fn attach(&self, _: &mut Machine, _: Detail) -> NoCoprocessor {
        NoCoprocessor
    }
}

impl Subject for Joiner {
    fn compile(&self, program: &Verified) -> Result<Kernel, LayerError> {
        KernelBuilder::new(program, Vec::new()).offloading_to(self).sharing_functions().compile("kernel")
    }

    fn board(&self) -> impl Board {
        *self
    }
}

/// Runs through both printers, and expects each layer to be charged at least an instruction for each element.
fn check(joiner: Joiner, program: &Verified) -> Kernel {
    let (kernel, inputs) = (joiner.compile(program).unwrap(), program.default_inputs());
    let expected = reference::run(program, &inputs);
    for route in [Route::C, Route::Mlir] {
        let execution = check_kernel(&joiner, (program, &kernel), [&inputs, &expected], route, None);
        let counts: Vec<_> = execution.layers.iter().map(|layer| layer["instructions"]).collect();
        assert!(counts.len() == program.commands().len() && counts.iter().all(|&n| n >= LENGTH as u64), "{counts:?}");
        assert!(counts.iter().sum::<u64>() <= execution.metrics["instructions"]);
    }
    kernel
}

#[test]
fn what_stays_within_a_region_takes_no_memory() {
    assert_eq!(check(Joiner::Fused, &sums(&["a=x+x", "b=a+a"])).arena_bytes, 0);
}

#[test]
fn a_region_runs_after_what_it_reads_and_before_its_readers() {
    let kernel = check(Joiner::InTurn(&["d"]), &sums(&["a=x+x", "b=a+x", "c=x+x", "d=a+c", "e=b+d"]));
    assert_eq!(kernel.layers.iter().map(|layer| layer.command).collect::<Vec<_>>(), [2, 0, 3, 1, 4]);
}

#[test]
fn a_region_that_would_be_wrong_is_refused() {
    let program = sums(&["a=x+x", "b=a+a", "c=a+b"]);
    for (joiner, message) in [
        (Joiner::Fused, "a: the target does not store its result, which others read"),
        (Joiner::InTurn(&["c"]), "a: the target's regions wait for each other's results"),
        (Joiner::InTurn(&["a"]), "a: the target claimed it when it was not free"),
    ] {
        assert_eq!(joiner.compile(&program).unwrap_err().to_string(), message);
    }
    let reaching_back = KernelBuilder::new(&sums(&["a=x+x", "b=a+a", "c=b+b"]), Vec::new()).build("kernel", |layer| {
        layer.operand("a");
        host::compile(layer).map(|()| Placement::Accelerator)
    });
    assert!(reaching_back.unwrap_err().to_string().starts_with("c: the target reads `a`"));
}

#[test]
fn the_report_prefers_a_unit_that_could_have_done_the_work() {
    struct Slow;

    impl Unit for Slow {
        fn claim<'a>(&'a self, _: Offer<'_, 'a>) -> Result<Claim<'a>, Decline> {
            Err(Decline::not_worth_it("it is short"))
        }
    }

    let program = sums(&["b=x+x"]);
    let kernel = KernelBuilder::new(&program, Vec::new()).offloading_to(&Joiner::Fused).offloading_to(&Slow);
    assert_eq!(kernel.compile("kernel").unwrap().layers[0].placement, Placement::Host { reason: "it is short".into() });
}

#[test]
fn no_function_of_a_deep_program_makes_all_its_calls() {
    let chain = (1..600).map(|number| format!("t{number}=t{}+x", number - 1));
    let kernel = check(Joiner::Fused, &sums(&["t0=x+x".into()].into_iter().chain(chain).collect::<Vec<_>>()));
    assert!(kernel.functions.len() < 10 && kernel.functions.iter().all(|function| function.body.len() < 300));
}
