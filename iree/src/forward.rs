//! Serves the calls that IREE's runtime makes of our dispatches, through the plugin in `forward.c`.
//!
//! The plugin sends the symbol, ended by a zero. We answer with requests of three words: an action, which of the
//! call's buffers it is for, and how many bytes then travel.

use anyhow::{Context, Result, bail};
use merlin_buffer::Tensor;
use merlin_driver::{Compiled, Input, Report, RunOptions};
use merlin_llvm::Llvm;
use std::collections::HashMap;
use std::io::{BufRead, BufReader, Read, Write};
use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};

/// The symbol and the report of each call, in order.
pub type Calls = Vec<(String, Report)>;

#[derive(Clone, Copy)]
enum Action {
    Send,
    Receive,
    Done,
}

/// Builds the plugin for this machine in `folder`.
pub fn build_plugin(folder: &Path) -> Result<PathBuf> {
    let llvm = Llvm::from_environment();
    std::fs::write(folder.join("forward.c"), include_str!("forward.c"))?;
    llvm.find("clang")?.run(folder, ["-c", "-O1", "-fPIC", "-ffreestanding", "forward.c"])?;
    llvm.find("ld.lld")?.run(folder, ["-shared", "forward.o", "-o", "forward.so"])?;
    Ok(folder.join("forward.so"))
}

/// Simulates each call until the runtime ends.
pub fn serve(socket: UnixStream, kernels: &HashMap<String, Compiled>, options: &RunOptions) -> Result<Calls> {
    let (mut reader, mut calls) = (BufReader::new(&socket), Vec::new());
    let request = |action: Action, buffer: usize, bytes: usize| {
        (&socket).write_all([action as u64, buffer as u64, bytes as u64].map(u64::to_ne_bytes).as_flattened())
    };
    loop {
        let mut symbol = Vec::new();
        if reader.read_until(0, &mut symbol)? == 0 {
            return Ok(calls);
        }
        let symbol = String::from_utf8_lossy(&symbol).trim_end_matches('\0').to_owned();
        let Some(kernel) = kernels.get(&symbol) else { bail!("the model imports {symbol}, which is not Merlin's") };
        let (model, mut inputs) = (kernel.lowered().model(), Vec::new());
        for (buffer, name) in model.program().inputs().iter().enumerate() {
            let ty = model.program().type_of(name);
            let mut bytes = vec![0; ty.bytes()];
            request(Action::Send, buffer, bytes.len())?;
            reader.read_exact(&mut bytes)?;
            inputs.push(Input::new(Tensor::from_bytes(ty.clone(), bytes).context("a buffer is not valid")?));
        }
        let first_output = inputs.len();
        let report = kernel.run(&model.bind(inputs)?, options)?;
        for (output, buffer) in report.outputs.iter().zip(first_output..) {
            let bytes = output.values()?[0].bytes();
            request(Action::Receive, buffer, bytes.len())?;
            (&socket).write_all(bytes)?;
        }
        request(Action::Done, 0, 0)?;
        calls.push((symbol, report));
    }
}
