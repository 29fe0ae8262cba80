//! `--emit lib` and `--emit c`, linked into a firmware that runs on the simulator.

use crate::support::*;
use std::fs;

const GCC: &str = "riscv64-unknown-elf-gcc";
const FLAGS: &str = "-march=rv64gc -mabi=lp64d -mcmodel=medany -ffreestanding -nostdlib -Wall -Werror \
                     -Wno-unused-variable -Wno-unused-but-set-variable -T link.ld -o firmware.elf firmware.c";
const SOURCES: &str = "digits.c digits_constants.c product.c product_constants.c functions.c functions_constants.c";

/// The firmware, with what `merlin run` gives for LeNet, a float product and some elementary functions.
fn firmware() -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.write("firmware.c", include_str!("../programs/firmware.c"));
    sandbox.write("link.ld", include_str!("../../core/codegen/runtime/link.ld"));
    sandbox.edit("matmul.mlir", "float.mlir", "i8", "f32");
    sandbox.edit("float.mlir", "float.mlir", "i32", "f32");
    sandbox.write_npy("w.npy", &[3, 2], &[0.1f32, 0.7, -0.3, 1.1, 0.17, -0.9]);
    sandbox.write_npy("a.npy", &[2, 3], &[3.3f32, 1.1, 0.007, 1.3, 2.9, 4.7]);
    sandbox.merlin(&format!("run {LENET} --target gemmini --input {DIGIT} --save scores")).exits(0);
    sandbox.merlin("run float.mlir --target gemmini --input w.npy --input a.npy --save sums").exits(0);
    sandbox.write("functions.json", include_str!("../programs/functions.json"));
    sandbox.merlin("run functions.json --target gemmini --input a.npy --save values").exits(0);
    let array = |(name, file): (&str, &str)| {
        let words: Vec<_> = sandbox.read_npy::<f32>(file).1.iter().map(|x| format!("{}u", x.to_bits())).collect();
        format!("static const _Alignas(64) uint32_t {name}[] = {{{}}};\n", words.join(", "))
    };
    let expected = [
        ("expected_scores", "scores/output_0.npy"),
        ("expected_sums", "sums/output_0.npy"),
        ("expected_values", "values/output_0.npy"),
    ];
    let arrays = [("digit", DIGIT), ("w", "w.npy"), ("a", "a.npy")].into_iter().chain(expected);
    sandbox.write("vectors.h", arrays.map(array).collect::<String>());
    sandbox
}

fn emit(sandbox: &Sandbox, kind: &str, [digits, product]: [&str; 2]) {
    sandbox.merlin(&format!("compile {LENET} --target gemmini --emit {kind} -o {digits}")).exits(0);
    sandbox.merlin(&format!("compile float.mlir --target gemmini --emit {kind} -o {product}")).exits(0);
    sandbox.merlin(&format!("compile functions.json --target gemmini --emit {kind}")).exits(0);
}

/// Builds the firmware with each compiler, and runs it.
#[track_caller]
fn check(sandbox: &Sandbox, words: &str, status: i32) {
    let clang = llvm("clang").display().to_string();
    let gcc = which::which(GCC).expect("the tests need GCC for RISC-V; `make test` installs it");
    for (compiler, own) in [(gcc.to_str().unwrap(), ""), (&clang, "--target=riscv64-unknown-elf -fuse-ld=lld")] {
        let words =
            words.replace("-Ofast", if own.is_empty() { "-Ofast" } else { "-O3 -ffast-math -fno-finite-math-only" });
        sandbox.run(compiler, &format!("{own} {FLAGS} {words}")).exits(0);
        println!("{compiler} {words}");
        sandbox.merlin("run firmware.elf --target gemmini").exits(status);
    }
}

#[test]
fn archives_that_came_through_mlir_link_too() {
    let sandbox = firmware();
    emit(&sandbox, "lib --set codegen=mlir", ["libdigits.a", "product.a"]);
    check(&sandbox, "-O2 libdigits.a product.a functions.a", 0);
}

#[test]
fn several_archives_link_into_one_firmware() {
    let sandbox = firmware();
    emit(&sandbox, "lib", ["libdigits.a", "product.a"]);
    check(&sandbox, "-O2 libdigits.a product.a functions.a", 0);

    let symbols = sandbox.run("riscv64-unknown-elf-nm", "--extern-only --just-symbols libdigits.a").exits(0).stdout();
    assert_contains(&symbols, &["digits_run"]);
    assert!(symbols.lines().all(|symbol| symbol.starts_with("digits_")), "{symbols}");
    let header = sandbox.text("digits.h");
    let call = "void digits_run(const float *input0, float *output0);";
    assert_contains(&header, &[call, "DIGITS_OUTPUT0_SHAPE {1, 10}", "DIGITS_OUTPUT0_BYTES 40", "DIGITS_ARENA_BYTES"]);

    sandbox.merlin(&format!("compile {LENET} --target gemmini --emit lib --prefix digits -o again/")).exits(0);
    assert_eq!(sandbox.read("again/digits.a"), sandbox.read("libdigits.a"));
    assert_eq!(sandbox.read("again/digits.h"), header.as_bytes());
}

#[test]
fn sources_give_the_same_bits_whatever_the_flags() {
    let sandbox = firmware();
    emit(&sandbox, "c", ["digits.c", "product.c"]);
    for flags in ["-O0", "-Os -std=c11", "-Ofast -ffp-contract=fast -fstrict-aliasing -flto"] {
        check(&sandbox, &format!("{flags} {SOURCES}"), 0);
    }
    let finite =
        sandbox.run(llvm("clang").to_str().unwrap(), "--target=riscv64 -ffreestanding -ffast-math -c product.c");
    assert_contains(&finite.exits(1).stderr(), &["add -fno-finite-math-only"]);
    // Without the pragmas and the barriers, the firmware notices that the product fuses.
    sandbox.edit("product.c", "product.c", "MERLIN_IN_TURN(x); return x;", "return x;");
    sandbox.edit("product.c", "product.c", "#pragma", "//");
    check(&sandbox, &format!("-O2 -ffp-contract=fast {SOURCES}"), 2);
}

#[test]
fn a_firmware_says_which_gemmini_its_models_are_for() {
    let sandbox = firmware();
    for (kind, files, words) in [
        ("lib", ["libdigits.a", "product.a"], "libdigits.a product.a functions.a"),
        ("lib --set codegen=mlir", ["libdigits.a", "product.a"], "libdigits.a product.a functions.a"),
        ("c", ["digits.c", "product.c"], SOURCES),
    ] {
        emit(&sandbox, kind, files);
        // This one has no constants.
        sandbox
            .merlin(&format!("compile float.mlir --target gemmini --set dim=8 --emit {kind} -o {}", files[1]))
            .exits(0);
        sandbox.run(GCC, &format!("{FLAGS} -Wl,--gc-sections {words}")).exits(0);
        sandbox.check_error("run firmware.elf --target gemmini", 1, &["compiled for Gemmini with dim=8"]);
    }
}

#[test]
fn a_header_stops_a_build_for_another_gemmini() {
    let (sandbox, params) = (Sandbox::new(), include_str!("../programs/scratchpad_32k.h"));
    sandbox.write("ours.h", params);
    sandbox.merlin("compile matmul.mlir --target gemmini --set params=ours.h --emit c").exits(0);
    assert_contains(&sandbox.text("matmul.h"), &["MATMUL_GEMMINI_DIM 16", "MATMUL_GEMMINI_POOLING 1"]);
    sandbox.write("before.c", "#include \"gemmini_params.h\"\n#include \"matmul.h\"\n");
    sandbox.write("beside.c", "#include \"matmul.h\"\n");
    for (from, to, cause) in [
        ("", "", None),
        ("DIM 16", "DIM 8", Some("a Gemmini with DIM 16")),
        ("ACC_ROWS 256", "ACC_ROWS 512", Some("ACC_ROWS 256")),
        ("#define ACC_READ_FULL_WIDTH", "", Some("ACC_READ_FULL_WIDTH")),
    ] {
        sandbox.write("gemmini_params.h", format!("#include <stdint.h>\n{}", params.replace(from, to)));
        for file in ["before.c", "beside.c"] {
            let outcome = sandbox.run(GCC, &format!("-ffreestanding -fsyntax-only -Wall -Werror {file}"));
            assert_contains(&outcome.exits(cause.is_some().into()).stderr(), cause.as_slice());
        }
    }
}

#[test]
fn no_file_is_written_unless_all_can_be() {
    let sandbox = Sandbox::new();
    sandbox.write("matmul.c", "old");
    fs::create_dir(sandbox.path("matmul_constants.c")).unwrap();
    let words = "compile matmul.mlir --target gemmini --emit c -o matmul.c";
    sandbox.check_error(words, 1, &["cannot write matmul_constants.c"]);
    assert_eq!(sandbox.read("matmul.c"), b"old");
    sandbox.check_error("compile matmul.mlir --target gemmini --emit c -o x.h", 2, &["x.h is needed for another file"]);
}

#[test]
fn a_prefix_is_an_identifier_that_hides_no_standard_header() {
    let sandbox = Sandbox::new();
    for (file, header) in [("1/2é-b.c", "1/model_2__b.h"), ("1/math.c", "1/model_math.h")] {
        sandbox.write("1/keep", "");
        sandbox.merlin(&format!("compile matmul.mlir --target gemmini --emit c -o {file}")).exits(0);
        assert!(sandbox.path(header).exists(), "{:?}", sandbox.list("1"));
    }
    sandbox.check_error("compile matmul.mlir --target gemmini --emit c --prefix a;b", 2, &["C identifier", "a_b"]);
}
