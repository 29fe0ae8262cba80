//! Residual adds on the array.

use crate::cramped;
use crate::subject::on;
use merlin_buffer::DType::I8;
use merlin_codegen::Placement;
use merlin_gemmini_hardware::Hardware;
use merlin_gemmini_lowering::ScaledSum;
use merlin_testbed::cases::{Check, Program};

fn offloaded(hardware: &Hardware, cases: &[(usize, [i32; 2], i32)]) -> Vec<bool> {
    let mut program = Program::new(0);
    for &(elements, multipliers, constant) in cases {
        let scale = 1.3 / (multipliers[0].abs() + multipliers[1]) as f32;
        let sum = ScaledSum { multipliers, constant, scale, relu: elements % 2 == 1 };
        let [a, b] = [(); 2].map(|()| program.random_tensor(&[elements], I8, false));
        program.result(sum.op([&a, &b], 1), &[elements], I8, format!("{sum:?} of {elements}"));
        program.name_result(|result| sum.composite([&a, &b], result));
    }
    program.check(&on(hardware)).into_iter().map(|placement| placement == Placement::Accelerator).collect()
}

#[test]
fn adds_of_any_length_run_on_any_array() {
    let cases = [
        (33, [1, 1], 0),
        (200, [127, 128], -900),
        (1024, [254, 3], 0),
        (2049, [817, 493], 0),
        (7000, [90, 300], 12345),
        (9216, [209, 237], 0),
    ];
    for hardware in [Hardware::chipyard_default(), cramped(4), cramped(8), cramped(32)] {
        assert_eq!(offloaded(&hardware, &cases), [true; 6]);
    }
}

#[test]
fn other_adds_stay_on_the_cpu() {
    let mut hardware = Hardware::chipyard_default();
    assert_eq!(offloaded(&hardware, &[(15, [1, 1], 0), (99, [-5, 1], 0), (99, [1 << 20, 1], 0)]), [false; 3]);
    hardware.features.scaled_reads = false;
    assert_eq!(offloaded(&hardware, &[(99, [1, 1], 0)]), [false]);
}
