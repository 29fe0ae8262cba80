//! Each rule on upstream's opcodes can fail, and what passes is safe to run.

use crate::{command, damage, program, programs, tensor};
use merlin_buffer::reference;
use merlin_upstream::Document;
use serde_json::{Value, json};

#[track_caller]
fn check(text: &str, expected: &str) {
    let message = Document::from_json(text).unwrap().verify().unwrap_err().to_string();
    assert!(message.contains(expected), "{message}");
}

#[test]
fn upstream_opcodes_are_checked() {
    let check = |commands: &[Value], expected| {
        check(&program(json!({"x": tensor("i32", &[3, 3])}), commands).to_string(), expected);
    };
    let (pack, evict) = (command("RES_PACK", "src=x dst=h", json!({})), command("EVICT", "src=h", json!({})));
    check(
        &[pack, evict, command("MATMUL", "lhs=x rhs=h dst=y", json!({}))],
        "command 2 (MATMUL `y`): `h` is used after",
    );
    check(&[command("EVICT", "handle=x", json!({}))], "`x` is not a handle");
    let pool = |dims, padding| json!({"epilogue": ["maxpool"], "pool_in_dims": dims, "pool_size": [1, 1], "pool_stride": [1, 1], "pool_padding": padding});
    for (opcode, operands, attributes, expected) in [
        ("COMMIT", "src=x", json!({"epilogue": ["acc_scale"]}), "needs the attribute `acc_scale`"),
        ("COMMIT", "src=x", json!({"epilogue": ["bias_add"]}), "the `bias_add` stage needs `bias`"),
        ("COMMIT", "src=x", pool([2, 1], [0, 0, 0, 0]), "3 rows are not whole images of 2x1"),
        ("COMMIT", "src=x", pool([3, 1], [1, 0, 0, 0]), "`pool_padding` needs `pool_pad_value`"),
        ("COMMIT", "src=x", json!({"epilogue": vec!["relu"; 257]}), "257 stages are over the limit of 256"),
        ("MOVEMENT", "src=x", json!({"output_dtype": "i8"}), "nothing here narrows i32 values to i8"),
        ("ATTENTION_QK", "q=x k=x", json!({"epilogue": ["maxpool"]}), "this opcode takes no \"maxpool\" stage"),
        ("ATTENTION_QK", "q=x k=x", json!({"block_scale": "e8m0"}), "a block-scaled product takes minifloats"),
        ("BATCHED_MATMUL", "a=x w=x", json!({}), "need the same rank, of 3 or more"),
        ("SOFTMAX", "src=x", json!({"axis": 0}), "only the last `axis`"),
        ("RMSNORM", "src=x gamma=x", json!({"axis": 0}), "only the last `axis`"),
        ("SOFTMAX", "src=x", json!({"softcap": 0}), "`softcap` is 0"),
        ("SOFTMAX", "src=x", json!({"causal": true}), "does not know what `causal` does here"),
        ("MOVEMENT", "src=x", json!({"scale": 0.5}), "if it is only a remark, name it `x_scale`"),
        ("MATMUL", "lhs=x rhs=x", json!({"transpose_rhs": true}), "does not know what `transpose_rhs`"),
        ("VECTOR_MAP", "lhs=x rhs=x", json!({"op": "mul"}), "does not know what `op`"),
        ("ATTENTION_QK", "q=x k=x", json!({"scale": 0.5}), "does not know what `scale`"),
        ("COMMIT", "src=x", json!({"requant_shfit": 2}), "does not know what `requant_shfit`"),
        ("ROPE", "src=x", json!({}), "an even number of columns"),
    ] {
        check(&[command(opcode, &format!("{operands} dst=y"), attributes)], expected);
    }
}

#[test]
fn every_problem_is_reported_once() {
    let commands = [
        command("MOVEMENT", "src=nothing dst=a", json!({})),
        command("MOVEMENT", "src=a dst=y", json!({})),
        command("MOVEMENT", "src=missing dst=b", json!({})),
    ];
    let problems = crate::parse(&program(json!({}), &commands)).verify().unwrap_err().0;
    assert_eq!(Vec::from_iter(problems.iter().map(|problem| problem.command)), [Some(0), Some(2)]);
}

#[test]
fn a_damaged_program_is_refused_or_lowers_to_the_same_values() {
    damage(800, programs::upstream(), |text| {
        let Some(program) = Document::from_json(text).ok().and_then(|document| document.verify().ok()) else {
            return false;
        };
        let inputs = program.lowered().default_inputs();
        let values = [program.evaluate(&inputs), reference::run(program.lowered(), &inputs)];
        assert_eq!(format!("{:?}", values[0]), format!("{:?}", values[1]));
        true
    });
}
