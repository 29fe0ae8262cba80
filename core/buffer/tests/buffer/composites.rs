//! A composite keeps its name through the passes, for a target that wants it.

use crate::programs::edited;
use crate::{command, parse, program, tensor};
use merlin_buffer::CommandBuffer;
use merlin_buffer::passes::{Lowering, Pass};
use serde_json::{Value, json};

/// Four negations in a row, of which the middle two have a name.
fn negations() -> Value {
    let names = ["x", "a", "b", "c", "y"];
    let body = json!({"body": ["%0 = read.f32 in0[d0]", "%1 = neg.f32 %0", "yield %1"]});
    let commands = names.windows(2).map(|it| command("GENERIC", &format!("in0={} dst={}", it[0], it[1]), body.clone()));
    let mut program =
        program(names.map(|name| (name, tensor("f32", &[4]))).into_iter().collect(), &Vec::from_iter(commands));
    program["composites"] = json!([{"name": "twice", "operands": ["a"], "results": ["c"]}]);
    program
}

#[test]
fn passes_rewrite_the_body_of_a_kept_composite_but_do_not_cross_it() {
    let (buffer, mut quiet) = (parse(&negations()), |_: &str, _: &_| {});
    assert_eq!(CommandBuffer::from_json(&buffer.to_json()).as_ref(), Ok(&buffer));
    let imported = buffer.verify().unwrap();
    for (keeps, expected) in [("twice", &[("a", false), ("c", true), ("y", false)][..]), ("other", &[("y", false)])] {
        let lowering = Lowering::new(&imported, &[keeps.into()], &mut quiet).unwrap();
        let program = Pass::standard().into_iter().try_fold(lowering, Lowering::run).unwrap().finish().program;
        let commands = program.commands().iter().map(|command| (&*command.dst, program.composite(command).is_some()));
        assert_eq!(commands.collect::<Vec<_>>(), expected);
    }
}

#[test]
fn a_composite_needs_a_body_of_its_own() {
    for (from, to, expected) in [
        (r#"["a"]"#, r#"["z"]"#, "the composite `twice`: `z` is not declared"),
        (r#"["a"]"#, "[]", "it depends on `x`, which is none of its operands"),
        (r#"["c"]"#, r#"["x"]"#, "it needs results that its commands compute"),
        (r#"["c"]}"#, r#"["c"]},{"name":"b","operands":["a"],"results":["b"]}"#, "`b` is part of another"),
    ] {
        let message =
            CommandBuffer::from_json(&edited(&negations(), from, to)).unwrap().verify().unwrap_err().to_string();
        assert!(message.contains(expected), "{message}");
    }
}
