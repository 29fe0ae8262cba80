//! Wraps a kernel in a harness that holds its inputs and prints its results, and builds the ELF.

use crate::arena::ALIGNMENT;
use crate::data::{self, Contents};
use crate::ir::Constant;
use crate::{Kernel, Record, Toolchain, ToolchainError};
use merlin_buffer::{Tensor, Verified};
use std::fs::{self, File};
use std::io::{self, Write};
use std::path::Path;

/// For a harness of a target's own: C that describes a result, and C that prints one.
pub const RESULT_HEADERS: [(&str, &str); 2] =
    [("harness.h", include_str!("../runtime/harness.h")), ("results.h", include_str!("../runtime/results.h"))];

const RUNTIME: [(&str, &str); 6] = [
    ("start.S", include_str!("../runtime/start.S")),
    ("link.ld", include_str!("../runtime/link.ld")),
    ("htif.h", include_str!("../runtime/htif.h")),
    RESULT_HEADERS[0],
    RESULT_HEADERS[1],
    ("harness.c", include_str!("../runtime/harness.c")),
];

/// The name under which each result is printed. A name that would not stay one word, or that would be
/// ambiguous, makes all of them positional.
pub fn console_names(program: &Verified) -> Vec<String> {
    let results = program.results();
    let is_word = |name: &String| !name.is_empty() && name.bytes().all(|c| c.is_ascii_alphanumeric() || c == b'_');
    let distinct = results.iter().collect::<std::collections::HashSet<_>>().len() == results.len();
    if distinct && results.iter().all(is_word) {
        results.to_vec()
    } else {
        (0..results.len()).map(|number| format!("y{number}")).collect()
    }
}

/// A bare-metal program that calls a kernel once for each sample.
pub struct Executable<'a> {
    kernel: &'a Kernel,
    program: &'a Verified,
    samples: &'a [Vec<Tensor>],
}

impl<'a> Executable<'a> {
    /// Each sample has one tensor for each of the program's inputs, of its type.
    pub fn new(kernel: &'a Kernel, program: &'a Verified, samples: &'a [Vec<Tensor>]) -> Self {
        Self { kernel, program, samples }
    }

    pub fn elf(&self, toolchain: &Toolchain) -> Result<Vec<u8>, ToolchainError> {
        let folder = tempfile::tempdir()?;
        let (folder, toolchain) = (folder.path(), toolchain.for_cpu(self.kernel.cpu));
        let kernel = toolchain.print(folder, self.kernel)?;
        self.write_main(folder, Contents::Room)?;
        link(&toolchain, folder, &kernel, &[])
    }

    /// Where the file that [`Self::elf`] made holds each input of each sample.
    pub fn input_offsets(&self, elf: &[u8]) -> Option<Vec<Vec<usize>>> {
        let offsets = data::offsets(elf)?;
        let offset = |sample: usize, (number, input): (usize, &Tensor)| {
            Some(offsets.get(&*format!("input{number}"))? + sample * input.bytes().len().next_multiple_of(ALIGNMENT))
        };
        let samples = self.samples.iter().enumerate();
        samples.map(|(sample, inputs)| inputs.iter().enumerate().map(|input| offset(sample, input)).collect()).collect()
    }

    /// Writes the same program in `folder` as sources for this machine, where it prints no metrics, and names those
    /// to compile. `prelude` is C that defines the functions which the kernel calls.
    pub fn write_hosted(&self, folder: &Path, prelude: &str) -> io::Result<Vec<&'static str>> {
        write_runtime(folder)?;
        fs::write(folder.join("kernel.c"), format!("{prelude}\n{}", self.kernel.to_c()))?;
        self.write_main(folder, Contents::Bytes)?;
        Ok(vec!["harness.c", "main.c", "kernel.c", "data.S"])
    }

    /// Writes `main.c` and the data that it names.
    fn write_main(&self, folder: &Path, contents: Contents) -> io::Result<()> {
        fs::write(folder.join("main.c"), self.main())?;
        let inputs = (0..self.program.inputs().len())
            .map(|number| input_symbol(number, self.samples.iter().map(|sample| &sample[number])));
        data::write(folder, self.kernel.constant_symbols().chain(inputs), contents)
    }

    /// The kernel alone, as the compiler leaves it.
    pub fn assembly(&self, toolchain: &Toolchain) -> Result<String, ToolchainError> {
        let folder = tempfile::tempdir()?;
        let kernel = toolchain.print(folder.path(), self.kernel)?;
        toolchain.for_cpu(self.kernel.cpu).clang(folder.path(), &[&["-S"], &kernel[..]].concat())?;
        Ok(fs::read_to_string(folder.path().join("kernel.s"))?)
    }

    fn main(&self) -> String {
        let program = self.program;
        let (mut declarations, mut arguments) = (String::new(), Vec::new());
        for (number, name) in program.inputs().iter().enumerate() {
            let stride = program.type_of(name).bytes().next_multiple_of(ALIGNMENT);
            declarations += &format!("extern char input{number}[][{stride}];\n");
            arguments.push(format!("input{number}[sample]"));
        }
        arguments.extend((0..program.results().len()).map(|number| format!("output{number}")));
        main_source(program, self.samples.len(), &declarations, &self.kernel.entry, &arguments, Default::default())
    }
}

/// Builds the folder's `main.c` and data with the runtime. `kernel` is what makes clang write `kernel.o`.
pub(crate) fn link(
    toolchain: &Toolchain,
    folder: &Path,
    kernel: &[&str],
    linker_flags: &[&str],
) -> Result<Vec<u8>, ToolchainError> {
    write_runtime(folder)?;
    append_record(toolchain.record(), &folder.join("data.S"))?;
    toolchain.clang(folder, &[&["-c", "start.S", "harness.c", "main.c", "data.S"], kernel].concat())?;
    let objects = ["start.o", "harness.o", "main.o", "kernel.o", "data.o"];
    toolchain
        .link(folder, &[linker_flags, &["-T", "link.ld", "--gc-sections", "-o", "program.elf"], &objects].concat())?;
    let mut elf = fs::read(folder.join("program.elf"))?;
    data::fill(folder, &mut elf)?;
    Ok(elf)
}

/// An input's name in the data, and its value in each sample.
pub(crate) fn input_symbol<'a>(number: usize, values: impl IntoIterator<Item = &'a Tensor>) -> (String, Vec<Constant>) {
    (format!("input{number}"), values.into_iter().map(|value| value.bytes().clone().into()).collect())
}

/// Adds to a file of assembly, which saves starting the assembler once more.
pub(crate) fn append_record(record: &Record, file: &Path) -> io::Result<()> {
    File::options().append(true).open(file)?.write_all(record.assembly().as_bytes())
}

fn write_runtime(folder: &Path) -> io::Result<()> {
    RUNTIME.iter().try_for_each(|(name, text)| fs::write(folder.join(name), text))
}

/// C that declares `output0` and so on for the results, and lists them in `merlin_results`.
pub fn results_source(program: &Verified) -> String {
    let cap = program.buffer().params.console_value_cap.unwrap_or(usize::MAX);
    let (mut buffers, mut results) = (String::new(), String::new());
    for (number, (name, label)) in program.results().iter().zip(console_names(program)).enumerate() {
        let ty = program.type_of(name);
        let ((rows, columns), size) = (ty.as_matrix(), ty.dtype.size());
        let is_signed = u8::from(ty.dtype.range().is_some_and(|(least, _)| least < 0));
        let digest = u8::from(ty.elements() > cap);
        buffers +=
            &format!("static _Alignas({ALIGNMENT}) char output{number}[{}];\n", ty.bytes().next_multiple_of(ALIGNMENT));
        results += &format!("  {{\"{label}\", output{number}, {rows}, {columns}, {size}, {is_signed}, {digest}}},\n");
    }
    format!("{buffers}const struct merlin_result merlin_results[] = {{\n{results}  {{0}},\n}};\n")
}

/// `before` and `after` run outside the measured call.
pub(crate) fn main_source(
    program: &Verified,
    samples: usize,
    declarations: &str,
    entry: &str,
    arguments: &[String],
    [before, after]: [String; 2],
) -> String {
    let results = results_source(program);
    let parameters = if arguments.is_empty() { "void".into() } else { vec!["char *"; arguments.len()].join(", ") };
    let arguments = arguments.join(", ");
    format!(
        "#include \"harness.h\"\n\n{declarations}{results}void {entry}({parameters});\n\n\
         const size_t merlin_samples = {samples};\n\n\
         struct merlin_counters merlin_call(size_t sample) {{\n{before}  \
           struct merlin_counters start = merlin_now();\n  \
           {entry}({arguments});\n  \
           struct merlin_counters taken = merlin_since(start);\n{after}  \
           return taken;\n\
         }}\n"
    )
}
