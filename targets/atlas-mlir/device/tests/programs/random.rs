//! Seeded programs that nobody scheduled.

use crate::{bench, words};
use merlin_atlas_device::Cure;
use merlin_atlas_hardware::{Instruction, Op};

#[test]
fn any_words_end_in_a_halt_or_a_fault() {
    let (mut random, mut bench, mut halts) = (fastrand::Rng::with_seed(2), bench(), 0);
    for _ in 0..2000 {
        let legal = std::iter::repeat_with(|| random.u32(..)).filter(|&word| Instruction::decode(word).is_some());
        let program: Vec<_> = legal.take(4).chain(words("ecall")).collect();
        halts += usize::from(bench.atlas.run(&program, &mut bench.dram, 10_000).is_ok());
    }
    assert!((100..1900).contains(&halts), "{halts}");
}

#[test]
fn cures_make_a_schedule_from_which_no_delay_can_go() {
    let mut random = fastrand::Rng::with_seed(3);
    for _ in 0..5 {
        // Few registers, so that they collide.
        let on_tensors = |it: &Instruction| matches!(it.op, Op::Matrix(..) | Op::Vector(_) | Op::Transpose);
        let decoded = std::iter::repeat_with(|| Instruction::decode(random.u32(..) & !(7 << 10 | 7 << 16 | 7 << 22)));
        let mut program: Vec<_> = decoded.flatten().filter(on_tensors).take(16).map(|it| (0, it)).collect();
        let first_hazard = |program: &[(u32, Instruction)]| {
            let lines: Vec<_> = program.iter().map(|(delay, it)| format!("delay {delay}; {it}")).collect();
            bench().try_run(&lines.join(";")).unwrap().hazards.into_iter().next()
        };
        while let Some(hazard) = first_hazard(&program) {
            let Cure::Later(cycles) = hazard.cure else { panic!("{hazard}") };
            program[hazard.place.pc as usize / 2].0 += cycles;
        }
        let delayed: Vec<_> = (0..program.len()).filter(|&at| program[at].0 > 0).collect();
        assert!(delayed.len() > 4);
        for at in delayed {
            let mut hurried = program.clone();
            hurried[at].0 = 0;
            assert_eq!(first_hazard(&hurried).map(|it| it.place.pc as usize / 2), Some(at));
        }
    }
}
