//! Warns of a program that outgrows the main memory which Gemmini's systems usually have.

use merlin_buffer::Verified;
use merlin_codegen::Kernel;
use merlin_plugin::{Artifact, Context};
use tracing::Level;

/// What a Chipyard system has, unless its configuration says otherwise.
const USUAL_BYTES: u64 = 256 << 20;

pub fn check_executable(context: &Context, executable: &Artifact) {
    check(context, merlin_sim::memory_needed(&executable.contents).unwrap_or(0));
}

/// Counts the buffers that its caller must bring, too.
pub fn check_kernel(context: &Context, kernel: &Kernel, program: &Verified) {
    let constants = kernel.constants.iter().map(|constant| constant.size());
    let buffers = program.inputs().iter().chain(program.results()).map(|name| program.type_of(name).bytes());
    check(context, (kernel.arena_bytes + constants.chain(buffers).sum::<usize>()) as u64);
}

fn check(context: &Context, bytes: u64) {
    if bytes > USUAL_BYTES {
        let warning = format!(
            "the program needs {} MiB of memory, more than Chipyard's default 256 MB; on hardware or its RTL, raise \
             that with WithExtMemSize",
            bytes.div_ceil(1 << 20)
        );
        context.host.log(Level::WARN, &warning);
    }
}
