//! Upstream's opcodes give the values of their definitions, before and after lowering.

use crate::{command, for_all, holding, parse, program, programs, tensor};
use merlin_buffer::{DType, Tensor, TensorType, Verified, reference, stimulus};
use serde_json::{Value, json};

/// The results, and the lowered program that was shown to give them too.
fn run_both_ways(program: &Value) -> (Vec<Tensor>, Verified) {
    let program = parse(program).verify().unwrap_or_else(|error| panic!("{error}"));
    let (lowered, inputs) = (program.lowered().clone(), program.lowered().default_inputs());
    let expected = program.evaluate(&inputs);
    for ((name, expected), actual) in lowered.results().iter().zip(&expected).zip(&reference::run(&lowered, &inputs)) {
        assert_eq!(actual, expected, "{name}");
    }
    (expected, lowered)
}

#[track_caller]
fn check(opcode: &str, operands: &str, attributes: Value, x: Value, expected: &[f64]) {
    let tensors = json!({"x": x, "b": holding("i32", &[2], json!([10, -10]))});
    let results = run_both_ways(&program(tensors, &[command(opcode, &format!("{operands} dst=y"), attributes)])).0;
    let actual: Vec<_> = results[0].values().map(|value| value.as_f64()).collect();
    let is_close = actual.len() == expected.len() && actual.iter().zip(expected).all(|(a, b)| (a - b).abs() < 1e-6);
    assert!(is_close, "{actual:?}");
}

#[test]
fn lowering_changes_no_result() {
    for_all(300, programs::upstream(), |program| drop(run_both_ways(&program)));
}

#[test]
fn stages_round_and_run_in_the_order_listed() {
    let commit = |attributes, expected: &[f64]| {
        check("COMMIT", "src=x", attributes, holding("i32", &[3, 2], json!([-3, -1, 1, 3, 5, 999])), expected);
    };
    commit(json!({"epilogue": ["requant"], "requant_shift": 1}), &[-1., 0., 1., 2., 3., 500.]);
    commit(json!({"epilogue": ["requant"]}), &[0., 0., 0., 0., 0., 62.]);
    commit(json!({"epilogue": ["acc_scale"], "acc_scale": 0.5, "output_dtype": "i8"}), &[-2., 0., 0., 2., 2., 127.]);
    commit(json!({"epilogue": ["relu", "bias"], "bias": "b"}), &[10., -10., 11., -7., 15., 989.]);
    commit(json!({"epilogue": ["bias", "relu"], "bias": "b"}), &[7., 0., 11., 0., 15., 989.]);
    let pool = json!({"epilogue": ["maxpool"], "pool_in_dims": [3, 1], "pool_size": [2, 1], "pool_stride": [2, 1],
                      "pool_padding": [1, 0, 0, 0], "pool_pad_value": -2});
    commit(pool, &[-2., -1., 5., 999.]);
}

#[test]
fn vector_opcodes() {
    let x = || holding("i8", &[2, 2], json!([-100, 1, 3, 100]));
    let residual = json!({"lhs_scale": 1, "rhs_scale": 0.5, "bound_lsb": 0, "output_dtype": "i8"});
    check("RESIDUAL_ADD", "lhs=x rhs=x", residual, x(), &[-128., 2., 4., 127.]);
    check("VECTOR_MAP", "lhs=x rhs=x", json!({"activation": ["relu"]}), x(), &[0., 2., 6., 200.]);
    check("VECTOR_MAP", "lhs=x rhs=x", json!({"combine": "mul"}), x(), &[10000., 1., 9., 10000.]);
    check("VREDUCE", "src=x", json!({}), x(), &[4.]);
    check("RES_PACK", "src=x scale=b", json!({}), x(), &[-1000., -10., 30., -1000.]);
    check("RES_PACK", "src=x scale=b", json!({"dequant_axis": 0}), x(), &[-1000., 10., -30., -1000.]);
}

#[test]
fn row_opcodes() {
    let x = || holding("f32", &[2, 2], json!([0, 1, 3, 4]));
    let (sin, cos) = 1f64.sin_cos();
    check("RMSNORM", "src=x gamma=b", json!({"eps": 3.5}), x(), &[0., -5., 7.5, -10.]);
    check("SOFTMAX", "src=x", json!({}), x(), &[0.2689414, 0.7310586, 0.2689414, 0.7310586]);
    check("SOFTMAX", "src=x", json!({"scale": 0.5}), x(), &[0.3775407, 0.6224593, 0.3775407, 0.6224593]);
    // The cap comes second: the rows are 2 tanh of [0, 0.25] and of [0.75, 1].
    let capped = json!({"scale": 0.5, "softcap": 2});
    check("SOFTMAX", "src=x", capped, x(), &[0.3799319, 0.6200681, 0.4371122, 0.5628878]);
    check("GELU", "src=x", json!({}), x(), &[0., 0.841192, 2.9963626, 3.9999298]);
    check("SOFTCAP", "src=x", json!({"softcap": 2}), x(), &[0., 0.9242343, 1.8102965, 1.9280552]);
    check("ROPE", "src=x", json!({}), x(), &[0., 1., 3. * cos - 4. * sin, 4. * cos + 3. * sin]);
}

#[test]
fn generated_inputs_and_the_digest_match_the_known_values() {
    let start = |name, range| -> Vec<_> {
        let values = stimulus::generate(name, &TensorType::new([16, 16], DType::I8), range);
        values.values().take(8).map(|value| value.as_i64()).collect()
    };
    assert_eq!(start("A0", [0, 3]), [1, 2, 1, 3, 3, 3, 0, 2]);
    assert_eq!(start("W", [-4, 3]), [-2, 1, 0, 0, -2, 1, 3, 1]);

    let tensors = json!({"W": tensor("i8", &[16, 16]), "A0": tensor("i8", &[16, 16])});
    let commands =
        [command("MATMUL", "lhs=A0 rhs=W dst=acc", json!({})), command("COMMIT", "src=acc dst=y", json!({}))];
    assert_eq!(stimulus::digest(&run_both_ways(&program(tensors, &commands)).0[0]), 0xd22b_a17e_56b5_8155);

    let of_bits =
        |dtype| stimulus::digest(&Tensor::from_bytes(TensorType::new([], dtype), vec![0, 0, 128, 191]).unwrap());
    assert_eq!(of_bits(DType::F32), of_bits(DType::U32));
}

#[test]
fn a_commit_that_pools_stays_fused_under_its_own_name() {
    let tail =
        json!({"epilogue": ["relu", "maxpool"], "pool_in_dims": [2, 2], "pool_size": [2, 2], "pool_stride": [1, 1]});
    let commands = [command("MATMUL", "lhs=x rhs=x dst=acc", json!({})), command("COMMIT", "src=acc dst=y", tail)];
    let lowered = run_both_ways(&program(json!({"x": tensor("i8", &[4, 4])}), &commands)).1;
    let steps: Vec<_> = lowered.commands().iter().map(|command| (command.op.kind(), command.name())).collect();
    assert_eq!(steps, [("view", "y"), ("view", "y"), ("conv", "y"), ("view", "y")]);
}

#[test]
fn results_follow_program_order_and_then_roles() {
    let tensors = json!({"sum": {"shape": [1], "dtype": "i32", "role": "output"}, "x": tensor("i8", &[2, 2])});
    let commands = [
        command("VREDUCE", "src=x dst=sum", json!({})),
        command("MOVEMENT", "src=x dst=b", json!({})),
        command("VECTOR_MAP", "lhs=x rhs=x dst=hidden", json!({})),
        command("COMMIT", "src=hidden dst=a", json!({})),
    ];
    let mut program = program(tensors, &commands);
    program["outputs"] = Value::Null;
    assert_eq!(run_both_ways(&program).1.results(), ["b", "a", "sum"]);
}

#[test]
fn our_ops_mix_with_upstreams_and_each_command_knows_its_opcode() {
    let tensors = json!({"x": tensor("f32", &[2, 3]), "y": tensor("f32", &[6])});
    let commands = [command("SOFTMAX", "src=x dst=p", json!({})), command("VIEW", "src=p dst=y", json!({}))];
    let lowered = run_both_ways(&program(tensors, &commands)).1;
    let (softmax, body) = lowered.composite(&lowered.commands()[0]).unwrap();
    assert_eq!((&*softmax.name, &*softmax.results[0], body), ("softmax", "p", &[0, 1, 2, 3][..]));
    let operators: Vec<_> = lowered.commands().iter().map(|command| command.operator.as_deref()).collect();
    assert_eq!(operators[3..], [Some("SOFTMAX"), None]);
}
