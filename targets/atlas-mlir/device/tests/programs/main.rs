//! Small programs, in which `;` or a line break ends an instruction.

mod hazards;
mod random;
mod scalar;
mod tensors;
mod transfers;

use merlin_atlas_device::{Atlas, DramTiming, Fault, Run, Window};
use merlin_atlas_hardware::Instruction;

const DRAM: u64 = 0x9000_0000;
/// Puts the start of DRAM in x1, and the bytes of a tile in x2.
const SET_UP: &str = "lui x1, 0x90000; addi x2, x0, 1024";

fn words(program: &str) -> Vec<u32> {
    let lines = program.split([';', '\n']).map(str::trim).filter(|line| !line.is_empty());
    lines.map(|line| line.parse::<Instruction>().unwrap().encode().unwrap()).collect()
}

struct Bench {
    atlas: Atlas,
    dram: Window,
}

impl Bench {
    fn new(timing: DramTiming) -> Self {
        Self { atlas: Atlas::new(timing), dram: Window { start: DRAM, bytes: vec![0; 1 << 16] } }
    }

    fn try_run(&mut self, program: &str) -> Result<Run, Fault> {
        self.atlas.run(&words(&format!("{program}; ecall")), &mut self.dram, 100_000)
    }

    #[track_caller]
    fn run(&mut self, program: &str) -> Run {
        let run = self.try_run(program).unwrap();
        assert_eq!(run.hazards.first().map(ToString::to_string), None, "{program}");
        run
    }
}

fn bench() -> Bench {
    Bench::new(DramTiming::IDEAL)
}
