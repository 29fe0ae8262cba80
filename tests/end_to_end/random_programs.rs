//! Seeded whole programs through `merlin run`, on many configurations of each target. `docs/fuzzing.md` has the method.

use crate::support::*;
use merlin_buffer::DType::*;
use merlin_buffer::{CommandBuffer, DType, Tensor, reference, stimulus};
use merlin_testbed::cases::whole::{Palette, Whole, is_varied, joined};
use serde_json::Value;
use std::collections::BTreeSet;
use std::ops::Range;
use std::path::Path;
use std::{env, fs};

/// So many seeds in a row share a configuration and an ELF, since starting LLVM takes as long as ten programs.
const BATCH: u64 = 50;

/// The variable that chooses a part of a sweep.
const SEEDS: &str = "MERLIN_SEEDS";

/// The configuration of each batch, by its number.
type Target = fn(usize) -> Configuration;

struct Configuration {
    /// For `merlin run`.
    flags: String,
    /// What they call `params.h`.
    header: String,
    palette: Palette<'static>,
}

/// The lengths of a target's lists have no common factor, so that each choice meets the others.
fn cycle<T: Copy>(choices: &[T], batch: usize) -> T {
    choices[batch % choices.len()]
}

fn gemmini(batch: usize) -> Configuration {
    const TYPES: &[DType] = &[I8, I8, I8, I8, I8, I8, I8, I8, I8, I8, I8, I8, U8, U8, U8, F32];
    let (dim, hardware, removed) = cycle(
        &[
            (16, "", ""),
            (4, "--set params=params.h", ""),
            (32, "--set dim=32", ""),
            (16, "--set params=params.h", ""),
            (8, "--set dim=8", ""),
            (32, "--set params=params.h", ""),
            (16, "--set pooling=off", ""),
            (8, "--set params=params.h", ""),
            (4, "--set dim=4", ""),
            (16, "--set params=params.h", "#define ACC_READ_FULL_WIDTH"),
            (8, "--set params=params.h", "#define ACC_READ_SMALL_WIDTH"),
        ],
        batch,
    );
    // Memories so small that modest operands outgrow them.
    let header = include_str!("../programs/scratchpad_32k.h")
        .split_once('\n')
        .map_or("", |(_comment, rest)| rest)
        .replace("DIM 16", &format!("DIM {dim}"))
        .replace("BANK_ROWS 512", &format!("BANK_ROWS {}", 8 * dim))
        .replace("ACC_ROWS 256", &format!("ACC_ROWS {}", 8 * dim))
        .replace(removed, "");
    let loops = cycle(&["auto", "cisc", "risc"], batch);
    let isa = cycle(&["", "--set isa=0.7", "--set isa=current", "--set isa=0.7", "--set isa=current"], batch);
    let codegen = cycle(&["c", "c", "mlir", "c"], batch);
    let cpu = cycle(&["", "", "", "--set cpu=vector", "", "", "--set cpu=vector --set core=saturn"], batch);
    let flags = format!("--target gemmini {hardware} --set loops={loops} {isa} --set codegen={codegen} {cpu}");
    Configuration { flags, header, palette: Palette { types: TYPES, edge: dim } }
}

fn rvv(batch: usize) -> Configuration {
    const TYPES: &[DType] =
        &[I8, I8, I8, I8, I8, I8, U8, U8, I16, U16, I32, F16, Bf16, F32, F32, F32, F32, F32, F32, F64];
    let vlen = cycle(&[256, 128, 1024, 512], batch);
    let codegen = cycle(&["c", "mlir", "c"], batch);
    let exact = cycle(&["", "", "--exact", "", ""], batch);
    let unit = if vlen == 256 { "matrix=ime" } else { "matrix=opu" };
    let core = cycle(&[unit, "zvfh=off", "core=saturn", "core=x60", unit, "core=x60", "zvfh=off"], batch);
    let flags = format!("--target rvv --set vlen={vlen} --set codegen={codegen} --set {core} {exact}");
    Configuration { flags, header: String::new(), palette: Palette { types: TYPES, edge: vlen / 32 } }
}

fn atlas(batch: usize) -> Configuration {
    const TYPES: &[DType] = &[F8E4M3, F8E4M3, F8E4M3, F8E4M3, F8E4M3, F8E4M3, F8E4M3, Bf16, Bf16, Bf16];
    let (memory, codegen) = (cycle(&["soc", "ideal"], batch), cycle(&["c", "c", "mlir"], batch));
    let flags = format!("--target atlas --set memory={memory} --set codegen={codegen} --dump-dir passes");
    let edge = cycle(&[32, 32, 64, 16, 32], batch);
    Configuration { flags, header: String::new(), palette: Palette { types: TYPES, edge } }
}

fn radiance(batch: usize) -> Configuration {
    const TYPES: &[DType] =
        &[I8, I8, I8, I8, U8, I16, I32, F8E4M3, F16, F16, Bf16, Bf16, Bf16, F32, F32, F32, F32, F32];
    const WIDE: &[DType] = &[I8, U16, I32, F32, F64];
    // Lanes take turns at f64, so its tensors stay small.
    let (types, edge) = cycle(&[(TYPES, 16), (TYPES, 8), (WIDE, 4), (TYPES, 32), (TYPES, 16)], batch);
    let flags = format!("--target radiance {}", cycle(&["--dump-dir passes", "--exact", "--dump-dir passes"], batch));
    Configuration { flags, header: String::new(), palette: Palette { types, edge } }
}

#[test]
fn a_slice_on_radiance() {
    check("radiance", radiance, slice().into_iter().filter(|seed| seed % BATCH < 8).collect());
}

#[test]
#[ignore = "a long sweep"]
fn sweep_on_radiance() {
    check("radiance", radiance, sweep(2_000));
}

#[test]
fn a_slice_on_atlas() {
    check("atlas", atlas, slice());
}

#[test]
#[ignore = "a long sweep"]
fn sweep_on_atlas() {
    check("atlas", atlas, sweep(2_000));
}

#[test]
fn a_slice_on_gemmini() {
    check("gemmini", gemmini, slice());
}

#[test]
fn a_slice_on_rvv() {
    check("rvv", rvv, slice());
}

#[test]
#[ignore = "a long sweep"]
fn sweep_on_gemmini() {
    check("gemmini", gemmini, sweep(10_000));
}

#[test]
#[ignore = "a long sweep"]
fn sweep_on_rvv() {
    check("rvv", rvv, sweep(10_000));
}

/// The start of each of the first batches.
fn slice() -> Vec<u64> {
    (0..4 * BATCH).filter(|seed| seed % BATCH < 20).collect()
}

fn sweep(count: u64) -> Vec<u64> {
    let range = |text: String| -> Option<Range<u64>> {
        let (start, end) = text.split_once("..")?;
        Some(start.parse().ok()?..end.parse().ok()?)
    };
    env::var(SEEDS).map_or(0..count, |text| range(text).expect("MERLIN_SEEDS is START..END")).collect()
}

#[test]
fn a_wrong_kernel_is_traced_to_one_program_whose_file_fails_alike() {
    let (mut sandbox, seeds) = (Sandbox::new(), [1, 2]);
    // Each layer of one program returns at once.
    sandbox.corrupt_kernels(&format!("/{}/,/[{{]$/s/[{{]$/{{ return;/", Whole::prefix(2)));
    let tally = Tally::of(&sandbox, &sandbox.path("failures"), gemmini, &seeds);
    assert_eq!((tally.programs, tally.failures.len()), (1, 1), "{tally:#?}");
    assert_contains(&tally.failures[0], &["seeds 2..3", "mismatch", "--set loops=auto"]);

    let replay = tally.failures[0].lines().find_map(|line| line.split_once("&& merlin ")).unwrap().1;
    let replay = replay.replace("program.json", "failures/2..3/program.json");
    assert_contains(&sandbox.merlin(&replay).exits(1).stderr(), &["differ from the reference"]);
    sandbox.corrupt_kernels("");
    sandbox.merlin(&replay).exits(0);
}

#[test]
fn the_c_of_tiled_layers_draws_no_warning() {
    let (sandbox, configuration) = (Sandbox::new(), gemmini(1));
    let programs: Vec<_> = (0..30).map(|seed| Whole::random(seed, configuration.palette)).collect();
    sandbox.write("program.json", joined(&programs).to_json());
    sandbox.write("params.h", configuration.header);
    sandbox.merlin(&format!("compile program.json {} --emit c -o kernel.c", configuration.flags)).exits(0);
    let flags = "--target=riscv64-unknown-elf -ffreestanding -fsyntax-only -Wall -Werror -Wno-unused";
    sandbox.run(llvm("clang").to_str().unwrap(), &format!("{flags} kernel.c")).exits(0);
}

fn check(name: &str, target: Target, seeds: Vec<u64>) {
    let folder = Path::new(env!("CARGO_TARGET_TMPDIR")).join("random_programs").join(name);
    let tally = Tally::of(&Sandbox::new(), &folder, target, &seeds);
    let (configurations, failures) = (tally.configurations.len(), tally.failures.len());
    let Tally { programs, commands, layers, macs, results, .. } = tally;
    println!("{name}: {programs} programs of {commands} commands pass on {configurations} configurations");
    println!("offloaded: {layers:?} layers, {macs:?} MACs; varied: {results:?} results");
    assert!(failures == 0, "{failures} failed or were refused:\n{}", tally.failures.join("\n"));
    assert_eq!(programs, seeds.len());
    // One large float layer can outweigh all the others in a part of a sweep.
    if env::var_os(SEEDS).is_none() {
        assert!(layers.exceeds(40) && macs.exceeds(70) && results.exceeds(95), "these programs test too little");
    }
}

#[derive(Debug, Default)]
struct Tally {
    /// Those that passed. The other counts are theirs.
    programs: usize,
    commands: usize,
    configurations: BTreeSet<(String, String)>,
    layers: Share,
    macs: Share,
    results: Share,
    /// Mismatches, hazards, crashes and refusals alike.
    failures: Vec<String>,
}

impl Tally {
    /// Each failure is saved in a folder under `failures`.
    fn of(sandbox: &Sandbox, failures: &Path, target: Target, seeds: &[u64]) -> Self {
        let mut tally = Self::default();
        for seeds in seeds.chunk_by(|a, b| a / BATCH == b / BATCH) {
            let batch = (seeds[0] / BATCH) as usize;
            let mut configuration = target(batch);
            tally.configurations.insert((configuration.flags.clone(), configuration.header.clone()));
            // Timing is slower, and hazards are found either way.
            configuration.flags += if batch % 7 == 6 { "" } else { " --set timing=off" };
            let programs: Vec<_> = seeds.iter().map(|&seed| Whole::random(seed, configuration.palette)).collect();
            tally.add(sandbox, failures, &configuration, &programs);
        }
        tally
    }

    /// A batch that fails is halved for as long as a half fails.
    fn add(&mut self, sandbox: &Sandbox, failures: &Path, configuration: &Configuration, programs: &[Whole]) {
        let files = [("program.json", &joined(programs).to_json()), ("params.h", &configuration.header)];
        files.iter().for_each(|(name, text)| sandbox.write(name, text));
        let words = format!("run program.json {}", configuration.flags);
        let cause = match run(sandbox, &words, programs) {
            Ok(report) => return self.count(programs, &report),
            Err(cause) => cause,
        };
        let earlier = self.failures.len();
        if programs.len() > 1 {
            programs
                .chunks(programs.len().div_ceil(2))
                .for_each(|half| self.add(sandbox, failures, configuration, half));
        }
        if self.failures.len() == earlier {
            let seeds = programs[0].seed..programs[programs.len() - 1].seed + 1;
            let folder = failures.join(format!("{seeds:?}"));
            fs::create_dir_all(&folder).unwrap();
            files.iter().for_each(|(name, text)| fs::write(folder.join(name), text).unwrap());
            let failure = format!("seeds {seeds:?}: cd '{}' && merlin {words}\n{cause}", folder.display());
            // A sweep has a long way to go.
            eprintln!("{failure}");
            self.failures.push(failure);
        }
    }

    fn count(&mut self, programs: &[Whole], report: &Value) {
        self.programs += programs.len();
        for program in programs {
            self.commands += program.buffer.steps.len();
            program.results.iter().for_each(|result| self.results.add(1, is_varied(result)));
        }
        for layer in report["layers"].as_array().unwrap() {
            let is_offloaded = layer["placement"] == "accelerator";
            self.layers.add(1, is_offloaded);
            self.macs.add(layer["macs"].as_u64().unwrap(), is_offloaded);
        }
    }
}

/// The report of a run that passes the gate, and whose integers are those of the programs as they were generated.
fn run(sandbox: &Sandbox, words: &str, programs: &[Whole]) -> Result<Value, String> {
    let merlin = env::var("MERLIN").unwrap_or(MERLIN.into());
    let outcome = sandbox.run(&merlin, &format!("{words} --json"));
    if !outcome.0.status.success() {
        // A refusal or a crash leaves no report.
        let report: Value = serde_json::from_slice(&outcome.0.stdout).unwrap_or_default();
        let mismatch = report["mismatches"].get(0).map_or(String::new(), |first| format!("mismatch: {first}\n"));
        return Err(format!("{mismatch}{}{}", outcome.stderr(), outcome.0.status));
    }
    let (report, results) = (outcome.json(), programs.iter().flat_map(|program| &program.results));
    // Sums that cancel take a few layers just past the bound on a target's own arithmetic.
    let is_near = report["precision"]["worst_layer_error"].as_f64().is_some_and(|error| error < 0.25);
    if report["status"] != "verified" && !is_near {
        return Err(format!(
            "{}: {} {}",
            report["status"], report["precision"]["worst_layer"], report["precision"]["worst_layer_error"]
        ));
    }
    // A target with its own arithmetic must give the very bits of the program that it has restated.
    let restated = (!report["precision"].is_null()).then(|| {
        let last = sandbox.text(&format!("passes/{}", sandbox.list("passes").last().unwrap()));
        let program = CommandBuffer::from_json(&last).unwrap().verify().unwrap();
        reference::run(&program, &program.default_inputs())
    });
    let results = restated.as_ref().map_or_else(|| Vec::from_iter(results), |all| all.iter().collect());
    let is_exact = |result: &Tensor| {
        !result.dtype().is_float() || restated.is_some() && !result.values().any(|value| value.as_f64().is_nan())
    };
    for (number, result) in results.into_iter().enumerate().filter(|(_, result)| is_exact(result)) {
        let (output, digest) = (&report["outputs"][number], format!("{:016x}", stimulus::digest(result)));
        if output["digest"] != digest {
            return Err(format!("the gate passed {output}, whose digest should be {digest}"));
        }
    }
    Ok(report)
}

#[derive(Clone, Copy, Default)]
struct Share {
    part: u64,
    whole: u64,
}

impl Share {
    fn add(&mut self, count: u64, is_part: bool) {
        self.part += count * u64::from(is_part);
        self.whole += count;
    }

    fn exceeds(self, percent: u64) -> bool {
        100 * self.part > percent * self.whole
    }
}

impl std::fmt::Debug for Share {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(f, "{} of {}", self.part, self.whole)
    }
}
