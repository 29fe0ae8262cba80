//! Puts a kernel that another compiler wrote, in MLIR's LLVM dialect, into our harness.

use crate::arena::ALIGNMENT;
use crate::data::{self, Contents};
use crate::executable::{input_symbol, link, main_source};
use crate::{Toolchain, ToolchainError};
use merlin_buffer::{Tensor, TensorType, Verified};
use std::fs;

/// We plan our own kernels' memory, but someone else's may keep whole tensors on the stack.
const STACK_BYTES: usize = 8 << 20;

/// A bare-metal program that calls the kernel once for each sample, and prints `program`'s results.
pub struct ForeignExecutable<'a> {
    pub program: &'a Verified,
    pub source: &'a str,
    /// A C identifier.
    pub entry: &'a str,
    pub buffers: Vec<ForeignBuffer<'a>>,
    /// The kernel's pointers, as indices into `buffers`.
    pub arguments: &'a [usize],
    /// The buffer that holds each of the program's results.
    pub results: &'a [usize],
    pub samples: usize,
    /// Rows and columns are padded with zeros to a multiple of this. Without it, buffers are dense.
    pub padding: Option<usize>,
    /// Whether an unmeasured call comes first.
    pub warm_up: bool,
}

pub struct ForeignBuffer<'a> {
    pub ty: &'a TensorType,
    /// What it holds before the call, for each sample; empty if the kernel only writes it.
    pub values: &'a [Tensor],
}

impl ForeignExecutable<'_> {
    pub fn elf(&self, toolchain: &Toolchain) -> Result<Vec<u8>, ToolchainError> {
        let folder = tempfile::tempdir()?;
        let folder = folder.path();
        fs::write(folder.join("kernel.mlir"), self.source)?;
        toolchain.translate(folder, &["--mlir-to-llvmir", "kernel.mlir", "-o", "kernel.ll"])?;
        fs::write(folder.join("main.c"), self.main())?;
        let inputs = self.buffers.iter().enumerate();
        data::write(folder, inputs.map(|(number, buffer)| input_symbol(number, buffer.values)), Contents::Room)?;
        // The start-up code clears no memory, and the kernel may count on its globals being zero.
        let compile = ["-fno-zero-initialized-in-bss", "-Wno-override-module", "kernel.ll"];
        link(toolchain, folder, &compile, &[&format!("--defsym=stack_bytes={STACK_BYTES}")])
    }

    fn main(&self) -> String {
        let (mut declarations, mut fill) = (String::new(), String::new());
        for (number, buffer) in self.buffers.iter().enumerate() {
            let Layout { rows, row_bytes, pitch, bytes } = self.layout(buffer.ty);
            declarations += &format!("static _Alignas({ALIGNMENT}) char buffer{number}[{bytes}];\n");
            let byte = if self.padding.is_some() { 0 } else { 0xa5 };
            fill += &format!("  memset(buffer{number}, {byte}, {bytes});\n");
            if !buffer.values.is_empty() {
                let stride = buffer.ty.bytes().next_multiple_of(ALIGNMENT);
                declarations += &format!("extern char input{number}[][{stride}];\n");
                let input = format!("input{number}[sample]");
                fill += &format!(
                    "  merlin_copy_rows(buffer{number}, {pitch}, {input}, {row_bytes}, {rows}, {row_bytes});\n"
                );
            }
        }
        let collect = self.results.iter().enumerate().map(|(result, &number)| {
            let Layout { rows, row_bytes, pitch, .. } = self.layout(self.buffers[number].ty);
            format!("  merlin_copy_rows(output{result}, {row_bytes}, buffer{number}, {pitch}, {rows}, {row_bytes});\n")
        });
        let arguments: Vec<_> = self.arguments.iter().map(|number| format!("buffer{number}")).collect();
        let mut before = fill.clone();
        if self.warm_up {
            // Filled again, since the kernel may overwrite what it reads.
            before += &format!("  merlin_now();\n  {}({});\n  merlin_now();\n{fill}", self.entry, arguments.join(", "));
        }
        let around = [before, collect.collect()];
        main_source(self.program, self.samples, &declarations, self.entry, &arguments, around)
    }

    fn layout(&self, ty: &TensorType) -> Layout {
        let ((rows, columns), size, multiple) = (ty.as_matrix(), ty.dtype.size(), self.padding.unwrap_or(1));
        let pitch = columns.next_multiple_of(multiple) * size;
        Layout { rows, row_bytes: columns * size, pitch, bytes: rows.next_multiple_of(multiple) * pitch }
    }
}

struct Layout {
    rows: usize,
    row_bytes: usize,
    /// Bytes from one row to the next.
    pitch: usize,
    bytes: usize,
}
