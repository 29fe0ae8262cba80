//! Times the inner loops that we emit on our vector core and on llvm-mca's model of the SpacemiT X60.
//!
//! llvm-mca knows neither caches nor predictors. Both therefore get each loop unrolled, with every access at one warm
//! address. `--nocapture` prints the cycles.

use merlin_buffer::generic::{Affine, Binary, Body, Generic};
use merlin_buffer::op::{Stage, Window};
use merlin_buffer::{DType, Op, Scalar};
use merlin_codegen::{Executable, KernelBuilder, Toolchain};
use merlin_llvm::Llvm;
use merlin_sim::{Machine, NoCoprocessor, VectorTiming};
use merlin_testbed::cases::{Case, Form, Program};
use merlin_vector::Vectors;
use std::fs;
use std::ops::{ControlFlow, RangeInclusive};

/// The X60's.
const VLEN: u32 = 256;
const TRIPS: usize = 16;

/// Our cycles over llvm-mca's. Float products are left out: boards take twice as long over them as it says.
const AGREEMENT: RangeInclusive<f64> = 0.8..=1.2;

#[test]
fn inner_loops_take_about_as_long_as_llvm_mca_says() {
    let (timing, mut outliers) = (VectorTiming::for_vlen(VLEN), Vec::new());
    for (name, program) in programs() {
        let inner = Loop::hottest(&assembly(program)).unwrap_or_else(|| panic!("{name} has no vector loop"));
        let (elf, peer) = (inner.executable(), inner.on_llvm_mca());
        let ours = on_our_core(&elf, timing);
        let result = format!("{name}: {ours:.1} against {peer:.1}, {:+.0}%", 100.0 * (ours / peer - 1.0));
        println!("{result}");
        if !AGREEMENT.contains(&(ours / peer)) {
            outliers.push(format!("{result}\n{}", inner.body.join("\n")));
        }
        let wrong = on_our_core(&elf, VectorTiming { datapath_bits: timing.datapath_bits / 2, ..timing });
        if AGREEMENT.contains(&(wrong / peer)) {
            outliers.push(format!("{name} would also pass with half the datapath"));
        }
    }
    assert!(outliers.is_empty(), "{}", outliers.join("\n\n"));
}

fn programs() -> Vec<(&'static str, Program)> {
    let layer = |case| Case { known_weights: true, bias: true, ..case };
    let requantised = |case| Case { stages: vec![Stage::Scale(vec![0.001])], result: DType::I8, ..layer(case) };
    let window = Window { pad_before: [1, 1], pad_after: [1, 1], ..Window::dense([3, 3]) };
    let (product, convolution) = (Case::product(256, 256, 256), Case::convolution([28, 28], 64, 64, window));
    let depthwise = Case { form: Form::Convolution { image: [28, 28], window, groups: 64 }, ..Case::product(1, 1, 1) };
    let cases = [
        ("int8 product", requantised(product)),
        ("int8 convolution", requantised(convolution)),
        ("int8 depthwise", requantised(depthwise.clone())),
        ("f32 depthwise", layer(depthwise).in_floats(DType::F32)),
    ];
    let alone = |(name, case): (_, Case)| {
        let mut program = Program::new(0);
        case.add_to(&mut program);
        (name, program)
    };
    cases.into_iter().map(alone).chain([("elementwise chain", chain())]).collect()
}

/// `max(x * y + x, 0)`.
fn chain() -> Program {
    let (mut program, mut body, shape) = (Program::new(0), Body::default(), [4096]);
    let [x, y] =
        [(); 2].map(|()| body.read(DType::F32, program.random_tensor(&shape, DType::F32, false), Affine::identity(1)));
    let (product, zero) = (body.binary(Binary::Mul, x, y), body.constant(DType::F32, Scalar::Float(0.0)));
    let sum = body.binary(Binary::Add, product, x);
    let value = body.binary(Binary::Max, sum, zero);
    program.result(Op::Generic(Generic::map(body.yielding(value))), &shape, DType::F32, "chain".into());
    program
}

fn assembly(program: Program) -> String {
    let program = program.lowered_by(&merlin_vector::passes()).verified();
    let vectors = Vectors::new(VLEN as usize);
    let kernel = KernelBuilder::new(&program, Vec::new()).with_cpu_feature(&vectors).compile("kernel").unwrap();
    Executable::new(&kernel, &program, &[]).assembly(&Toolchain::of(Llvm::from_environment()).unwrap()).unwrap()
}

struct Loop {
    /// The `vtype` on entry, as `vsetvli` spells it.
    vtype: String,
    body: Vec<String>,
}

impl Loop {
    /// Of the loops that are one basic block, the one with most multiplications, and then the shortest.
    fn hottest(assembly: &str) -> Option<Self> {
        let lines: Vec<_> = (assembly.lines().filter_map(|line| Some(line.split('#').next()?.trim())))
            .filter(|line| line.ends_with(':') || !line.is_empty() && !line.starts_with('.'))
            .collect();
        let ending_at = |end: usize| {
            let start = lines[..end].iter().rposition(|line| line.starts_with(".LBB"))?;
            let is_loop =
                lines[end].starts_with('b') && lines[end].rsplit(' ').next() == lines[start].strip_suffix(':');
            let configuration = lines[..end].iter().rfind(|line| is_loop && line.starts_with("vset"))?;
            let body = lines[start + 1..=end].iter().filter(|line| !line.ends_with(':')).map(|line| detached(line));
            Some(Self { vtype: configuration.splitn(3, ", ").last()?.into(), body: body.collect() })
        };
        let loops = (0..lines.len()).filter_map(ending_at).filter(|found| found.multiplications() > 0);
        loops.max_by_key(|found| (found.multiplications(), std::cmp::Reverse(found.body.len())))
    }

    fn multiplications(&self) -> usize {
        let multiplies = |line: &str| ["macc", "madd", "mul"].iter().any(|name| line.contains(name));
        self.body.iter().filter(|line| line.starts_with('v') && multiplies(line)).count()
    }

    fn unrolled(&self) -> String {
        format!("vsetvli t0, zero, {}\n{}", self.vtype, (self.body.join("\n") + "\n").repeat(TRIPS))
    }

    /// The cycles of one trip.
    fn on_llvm_mca(&self) -> f64 {
        let flags = "-mtriple=riscv64 -mcpu=spacemit-x60 -iterations=1 -all-views=false -summary-view";
        let report = String::from_utf8(with_llvm("llvm-mca", flags, &self.unrolled())).unwrap();
        let total = report.lines().find_map(|line| line.strip_prefix("Total Cycles:")).expect(&report);
        total.trim().parse::<f64>().unwrap() / TRIPS as f64
    }

    /// A program that exits with the cycles of all trips.
    fn executable(&self) -> Vec<u8> {
        // Compiled code never touches `gp` or `tp`. The second run is warm.
        let source = format!(
            ".globl _start; _start: li t0, 0x2600; csrs mstatus, t0; la gp, data
             2: rdcycle tp; {}
             rdcycle a0; sub a0, a0, tp; csrrwi t0, mscratch, 1; bnez t0, 3f; j 2b
             3: slli a0, a0, 1; ori a0, a0, 1; sd a0, tohost, t0; j .
             .data; .balign 64; tohost: .zero 64; data: .zero 4096",
            self.unrolled()
        );
        let flags = "--target=riscv64-unknown-elf -march=rv64gcv -mno-relax -nostdlib -fuse-ld=lld \
                     -Wl,--image-base=0x80000000";
        with_llvm("clang", flags, &source)
    }
}

/// The cycles of one trip.
fn on_our_core(elf: &[u8], timing: VectorTiming) -> f64 {
    let mut machine = Machine::load(elf).unwrap();
    machine.add_vector_unit(VLEN).unwrap();
    machine.set_vector_timing(timing);
    let exit = machine.run(&mut NoCoprocessor, &mut std::io::sink(), |_, _| ControlFlow::Break(()));
    exit.unwrap().code as f64 / TRIPS as f64
}

/// An instruction that runs whatever its registers hold: a branch goes on to the next, and an access is at `gp`.
fn detached(line: &str) -> String {
    match (line.rsplit_once(", .LBB"), line.rsplit_once(", ").filter(|_| line.contains('('))) {
        (Some(_), _) => "j 1f; 1:".into(),
        (_, Some((before, "v0.t"))) => detached(before) + ", v0.t",
        (_, Some((before, address))) if address.ends_with(')') => format!("{before}, (gp)"),
        (_, Some((before, _stride))) => detached(before) + ", zero",
        _ => line.into(),
    }
}

/// What a tool makes of some assembly.
fn with_llvm(tool: &'static str, flags: &str, source: &str) -> Vec<u8> {
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("loop.s"), source).unwrap();
    let arguments = flags.split_whitespace().chain(["loop.s", "-o", "result"]);
    Llvm::from_environment().find(tool).unwrap().run(folder.path(), arguments).unwrap();
    fs::read(folder.path().join("result")).unwrap()
}
