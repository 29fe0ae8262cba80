//! The forms that a target may keep: their values, their rules, and the nests that can replace them.

use crate::programs::edited;
use crate::{command, holding, parse, program, tensor};
use merlin_buffer::passes::{Lowering, forms};
use merlin_buffer::{CommandBuffer, DType, Op, Scalar, Tensor, TensorType, Verified, reference};
use serde_json::{Value, json};

pub fn every_form() -> Value {
    let tensors = json!({
        "base": holding("i8", &[3, 3], json!([0, 0, 0, 0, 0, 0, 0, 0, 9])), "y": tensor("i8", &[3, 3]),
        "slices": holding("i8", &[2, 1, 2], json!([1, 2, 3, 4])), "starts": holding("i32", &[2, 2], json!([-5, 0, 0, 7])),
        "most": tensor("i8", &[3]), "total": tensor("i32", &[3]),
        "a": holding("f32", &[1, 3], json!([1, 1, 1])), "b": holding("f32", &[3, 1], json!([1, 0.00390625, 0.00390625])),
        "sum": tensor("f32", &[1, 1]),
    });
    let init = ["%0 = const.i8 -128", "%1 = const.i32 0", "yield %0, %1"];
    #[rustfmt::skip]
    let body = [
        "%0 = read.i8 in0[d0, d1]", "%1 = acc.i8 0", "%2 = max.i8 %1, %0",
        "%3 = cast.i32 %0", "%4 = acc.i32 1", "%5 = add.i32 %4, %3", "yield %2, %5",
    ];
    let commands = [
        command("UPDATE", "base=base slices=slices starts=starts dst=y", json!({"operator": "ScatterND"})),
        command("GENERIC", "in0=y dst=most dst1=total", json!({"reduce": [3], "init": init, "body": body})),
        command("CONTRACT", "lhs=a rhs=b dst=sum", json!({"accumulate_in": "bf16"})),
    ];
    let mut program = program(tensors, &commands);
    program["outputs"] = json!(["y", "most", "total", "sum"]);
    program
}

fn lowered(program: &Verified, keeps: &[&str]) -> Result<Verified, String> {
    let (keeps, inputs) = (Vec::from_iter(keeps.iter().map(|form| form.to_string())), program.default_inputs());
    let lowered = Lowering::new(program, &keeps, &mut |_, _| {}).map_err(|error| error.to_string())?.finish();
    assert_eq!(lowered.check(program, &inputs), Ok(reference::run(program, &inputs)));
    Ok(lowered.program)
}

#[test]
fn each_form_has_its_values_whether_it_is_kept_or_not() {
    let program = parse(&every_form()).verify().unwrap();
    let results = reference::run(&program, &program.default_inputs());
    let expected = "[i8[3, 3]: 1 3 4 0 0 0 0 0 9, i8[3]: 4 0 9, i32[3]: 8 0 9, f32[1, 1]: 1]";
    assert_eq!(format!("{results:?}"), expected);
    assert_eq!(lowered(&program, &forms::ALL).unwrap().commands(), program.commands());
    let plain = lowered(&program, &[]).unwrap();
    assert!(plain.commands().iter().all(|command| matches!(command.op, Op::Generic(_)) && command.further.is_empty()));
    assert_eq!(plain.commands()[0].operator.as_deref(), Some("ScatterND"));
}

#[test]
fn sums_of_8_bit_floats_follow_what_they_declare() {
    let sum = |dtype: &str, attributes: Value| {
        // The products are 1, 1/256 twice, and 1/4 from a subnormal.
        let tensors = json!({
            "a": holding(dtype, &[1, 4], json!([1, 0.0625, 0.0625, 0.0078125])),
            "b": holding(dtype, &[4, 1], json!([1, 0.0625, 0.0625, 32])), "y": tensor("f32", &[1, 1]),
        });
        let program = parse(&program(tensors, &[command("CONTRACT", "lhs=a rhs=b dst=y", attributes)]));
        let program = program.verify().map_err(|problems| problems.to_string())?;
        // No nest spells these out.
        let refusal = lowered(&program, &[]).err().filter(|error| error.contains("some hardware's own way"));
        assert_eq!(refusal.is_some(), program.commands()[0].accumulation.flushes);
        Ok::<_, String>(reference::run(&program, &program.default_inputs())[0].get(0).as_f64())
    };
    let flushed = |tree: Value| json!({"accumulate_in": "bf16", "flush_subnormals": true, "tree": tree});
    assert_eq!(sum("f8E4M3FN", json!({})), Ok(1.2578125));
    assert_eq!(sum("f8E4M3FN", json!({"accumulate_in": "bf16"})), Ok(1.25));
    assert_eq!(sum("f8E4M3FN", json!({"accumulate_in": "bf16", "flush_subnormals": true})), Ok(1.0));
    assert_eq!(sum("f8E4M3FN", flushed(json!({"terms": 32, "bits": 24}))), Ok(1.0078125));
    assert_eq!(sum("f8E4M3FN", flushed(json!({"terms": 32, "bits": 7}))), Ok(1.0));
    assert_eq!(sum("f8E4M3FN", flushed(json!({"terms": 2, "bits": 24}))), Ok(1.0));
    assert!(sum("f8E4M3FN", flushed(json!({"terms": 0, "bits": 24}))).unwrap_err().contains("a tree needs a term"));
    assert!(sum("f16", flushed(json!({"terms": 2, "bits": 24}))).unwrap_err().contains("only narrow sums of 8-bit"));
}

#[test]
fn each_form_is_verified() {
    for (from, to, expected) in [
        (r#""slices":"slices""#, r#""slices":"base""#, "`base` is i8[3, 3], which is not 2 slices of i8[3, 3]"),
        (r#""starts":"starts""#, r#""starts":"base""#, "`base` is i8[3, 3], which are no coordinates in"),
        (r#""dst1":"total""#, r#""dst1":"most""#, "`most` is written a second time"),
        (r#""i32","shape":[3]"#, r#""i32","shape":[1,3]"#, "the results i8[3] and i32[1, 3] differ in shape"),
        (r#""dst":"sum""#, r#""dst":"sum","dst1":"base""#, "read before it is written"),
        ("bf16", "f64", "f64 is no narrower float than f32"),
        (r#""bf16""#, r#""bf16","epilogue":[{"scale":[2]}]"#, "no epilogue has narrow ones"),
    ] {
        let message =
            CommandBuffer::from_json(&edited(&every_form(), from, to)).unwrap().verify().unwrap_err().to_string();
        assert!(message.contains(expected), "{message}");
    }
}

#[test]
fn an_update_too_large_for_a_nest_is_refused_by_name() {
    let tensors = json!({
        "base": tensor("i8", &[1 << 20]), "y": tensor("i8", &[1 << 20]),
        "slices": tensor("i8", &[2048, 1]), "starts": tensor("i32", &[2048, 1]),
    });
    let update = command("UPDATE", "base=base slices=slices starts=starts dst=y", json!({"layer": "cache"}));
    let message = lowered(&parse(&program(tensors, &[update])).verify().unwrap(), &[]).unwrap_err();
    assert!(message.starts_with("cache: the target has no update"), "{message}");
}

#[test]
fn a_float_of_under_a_byte_has_a_byte_to_itself() {
    let values =
        Tensor::from_fn(TensorType::new([3], DType::F6E3M2), |index| Scalar::Float([-99.0, 0.0625, -0.75][index]));
    assert_eq!(values.bytes()[..], [0x3F, 0x01, 0x2A]);
    assert_eq!(Vec::from_iter(values.values().map(Scalar::as_f64)), [-28.0, 0.0625, -0.75]);
}

fn rescale_and_scan() -> Value {
    let sum = ["%0 = read.i8 in0[d0]", "%1 = read.i8 in1[d0]", "%2 = add.i8 %0, %1", "yield %2"];
    let mut step = program(
        json!({"a": tensor("i8", &[2]), "b": tensor("i8", &[2]), "c": tensor("i8", &[2])}),
        &[command("GENERIC", "in0=a in1=b dst=c", json!({"body": sum}))],
    );
    step["outputs"] = json!(["c"]);
    let tensors = json!({
        "x": holding("i8", &[1, 3, 2, 1], json!([-9, -2, 2, 1, 100, 0])), "w": holding("i8", &[1, 1, 1, 2], json!([1, -1])),
        "y": tensor("i8", &[1, 3, 1, 2]), "rows": tensor("i8", &[3, 2]),
        "start": holding("i8", &[2], json!([0, 1])), "totals": tensor("i8", &[3, 2]),
    });
    // Just under a quarter, and two.
    let rescale = json!({"multipliers": [[2061584302, 33], [1073741824, 29]], "rounds_twice": true});
    let stages = json!([{"rescale": rescale}, {"offset": 3}, {"clamp": {"max": 20}}, {"maxpool": {"size": [1, 2], "pad_value": 0}}]);
    let commands = [
        command("CONVOLVE", "input=x weights=w dst=y", json!({"size": [1, 1], "epilogue": stages})),
        command("VIEW", "src=y dst=rows", json!({})),
        command("SCAN", "initial=start sequence=rows dst=totals", json!({"takes": ["a", "b"], "step": step})),
    ];
    let mut program = program(tensors, &commands);
    program["outputs"] = json!(["y", "totals"]);
    program
}

#[test]
fn a_rescale_and_a_scan_have_their_values_whether_they_are_kept_or_not() {
    let buffer = parse(&rescale_and_scan());
    assert_eq!(CommandBuffer::from_json(&buffer.to_json()).unwrap().commands, buffer.commands);
    let program = buffer.verify().unwrap();
    let expected = "[i8[1, 3, 1, 2]: 2 20 4 1 20 3, i8[3, 2]: 2 21 6 22 26 25]";
    assert_eq!(format!("{:?}", reference::run(&program, &program.default_inputs())), expected);
    let [kept, plain] = [&forms::ALL[..], &[]].map(|keeps| lowered(&program, keeps).unwrap().buffer().to_json());
    assert!(["rescale", "SCAN"].iter().all(|form| kept.contains(form) && !plain.contains(form)));
}

#[test]
fn the_order_of_a_steps_keys_does_not_order_its_inputs() {
    let taking = |takes: Value| {
        let mut program = rescale_and_scan();
        program["commands"][2]["attributes"]["takes"] = takes;
        CommandBuffer::from_json(&program.to_string())
    };
    let buffer = taking(json!(["b", "a"])).unwrap();
    assert!(matches!(&buffer.commands[2].op, Op::Scan(scan) if scan.step.inputs() == ["b", "a"]));
    for takes in [json!(["a"]), json!(["a", "a"]), json!(["a", "b", "c"])] {
        let error = taking(takes).unwrap_err().to_string();
        assert!(error.contains("`takes` must list each input of the step once: a, b"), "{error}");
    }
}

#[test]
fn a_rescale_is_verified() {
    for (from, to, expected) in [
        ("1073741824,29", "1073741824,63", "a shift from 16 to 62"),
        ("1073741824,29", "5,29", "a factor of 0 or"),
        (r#"{"offset":3}"#, r#"{"shift":3}"#, "may follow a rescale"),
        (r#"[{"rescale""#, r#"[{"shift":3},{"rescale""#, "only a bias may come before"),
    ] {
        let buffer = CommandBuffer::from_json(&edited(&rescale_and_scan(), from, to)).unwrap();
        assert!(buffer.verify().unwrap_err().to_string().contains(expected), "{to}");
    }
}
