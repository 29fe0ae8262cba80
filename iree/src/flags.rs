//! The flags of `iree-compile`: ours, and which of the user's may join them.

use crate::hook::Linkage;
use merlin_driver::Error;

const COMMON: [&str; 7] = [
    "--iree-hal-target-device=local",
    "--iree-hal-local-target-device-backends=llvm-cpu",
    // With these two, weights and biases are constants of their dispatch, so that its tail can fuse.
    "--iree-flow-inline-constants-max-byte-length=2000000000",
    "--iree-opt-const-expr-hoisting=false",
    // Debug information names temporary files, so two builds would differ.
    "--iree-llvmcpu-debug-symbols=false",
    "--iree-hal-executable-debug-level=0",
    "--iree-vm-bytecode-module-strip-source-map=true",
];
const CPU: &str = "iree-llvmcpu-target-";
const RISCV: [&str; 4] = [
    "--iree-llvmcpu-target-triple=riscv64-unknown-elf",
    "--iree-llvmcpu-target-cpu=generic-rv64",
    "--iree-llvmcpu-target-abi=lp64d",
    "--iree-llvmcpu-target-cpu-features=+m,+a,+f,+d,+c",
];
const THIS_MACHINE: [&str; 1] = ["--iree-llvmcpu-target-cpu=generic"];
const PREPROCESSING: &str = "iree-preprocessing-";
const JOIN: &str = "--iree-preprocessing-pass-pipeline=builtin.module(util.func(\
                    iree-dispatch-creation-remove-tensor-barriers,iree-preprocessing-make-single-dispatch))";

/// With any of these, dispatches would not reach the hook, or what it returns would not reach the module.
const REFUSED: [&str; 14] = [
    "o",
    "compile-to",
    "compile-from",
    "compile-mode",
    "iree-hal-target-device",
    "iree-hal-target-backends",
    "iree-hal-local-target-device-backends",
    "iree-hal-dump-executable-sources-to",
    "iree-hal-substitute-executable-source",
    "iree-hal-substitute-executable-sources-from",
    "iree-hal-substitute-executable-configurations-from",
    "iree-hal-substitute-executable-objects-from",
    "iree-llvmcpu-link-static",
    "iree-llvmcpu-static-library-output-path",
];

/// Ours, less those that the user gives.
pub fn merged(given: &[String], linkage: Linkage) -> Result<Vec<String>, Error> {
    for flag in given {
        let name = name(flag);
        // `@FILE` holds flags that cannot be checked here.
        if REFUSED.contains(&name)
            || flag.starts_with('@')
            || name == "iree-execution-model" && flag.contains("inline-static")
        {
            return Err(Error::usage(format!("{flag} would keep dispatches from Merlin; drop it")));
        }
    }
    let cpu = if linkage == Linkage::InModule { &RISCV[..] } else { &THIS_MACHINE[..] };
    let given = without(given, |name| linkage == Linkage::Forwarded && name.starts_with(CPU));
    let ours = COMMON.iter().chain(cpu).filter(|ours| given.iter().all(|flag| name(flag) != name(ours)));
    Ok(ours.map(|&flag| flag.to_owned()).chain(given.iter().cloned()).collect())
}

/// The flags that make one dispatch of each function, in a module that `flags` have already preprocessed.
pub fn joining(flags: &[String]) -> Vec<String> {
    [without(flags, |name| name.starts_with(PREPROCESSING) || name == "iree-input-type"), vec![JOIN.into()]].concat()
}

/// A flag's value may be the next word.
fn without(flags: &[String], is_dropped: impl Fn(&str) -> bool) -> Vec<String> {
    let each = flags.chunk_by(|_, next| !next.starts_with('-'));
    each.filter(|words| !is_dropped(name(&words[0]))).flatten().cloned().collect()
}

/// LLVM takes a flag with one dash or two.
fn name(flag: &str) -> &str {
    let name = flag.strip_prefix('-').unwrap_or_default().trim_start_matches('-');
    name.split('=').next().unwrap_or_default()
}
