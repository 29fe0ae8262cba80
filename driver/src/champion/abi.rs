//! The kernel ABI: which tensors a package's kernel takes, and in which order.

use crate::error::{Context, Result, bail, ensure};
use merlin_buffer::Verified;
use merlin_upstream::Document;
use merlin_upstream::op::UpstreamOp;
use serde::Deserialize;
use serde_json::Value;

#[derive(Debug, PartialEq)]
pub struct Call {
    pub arguments: Vec<String>,
    pub padded: bool,
    pub warm_up: bool,
}

/// `interface` is what the package was handed, `emitted` what it made of that, and `harness` is from the contract.
pub fn call(harness: &Value, interface: &Verified, emitted: &Document) -> Result<Call> {
    if harness["kind"] == "logical_pointer" || harness["version"] == 2 {
        return Ok(Call {
            arguments: [interface.inputs(), interface.results()].concat(),
            padded: false,
            warm_up: false,
        });
    }
    Ok(match emitted.buffer.extra.get("kernel_abi").filter(|abi| !abi.is_null()) {
        Some(abi) => {
            Call { arguments: whole_program(abi, emitted).context("`kernel_abi`")?, padded: true, warm_up: true }
        }
        None => Call { arguments: implied(emitted), padded: true, warm_up: false },
    })
}

#[derive(Deserialize)]
struct Declared {
    kind: String,
    args: Vec<Argument>,
    outputs: Vec<String>,
}

#[derive(Deserialize)]
struct Argument {
    tensor: String,
    access: Access,
}

#[derive(Clone, Copy, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Access {
    Read,
    Write,
    ReadWrite,
}

fn whole_program(abi: &Value, emitted: &Document) -> Result<Vec<String>> {
    use merlin_buffer::Role::{Intermediate, Output};
    let abi = Declared::deserialize(abi)?;
    ensure!(abi.kind == "whole_program", "the kind {:?} is not known", abi.kind);
    ensure!(emitted.recipes().unwrap_or_default().is_empty(), "a whole program may have no im2col recipe");
    for (name, tensor) in &emitted.buffer.tensors {
        let uses: Vec<_> = abi.args.iter().filter(|argument| argument.tensor == *name).collect();
        let [argument] = uses[..] else { bail!("{name:?} must appear in `args` once, not {} times", uses.len()) };
        let unfit = if matches!(tensor.role, Some(Output | Intermediate)) { Access::Read } else { Access::Write };
        ensure!(argument.access != unfit, "the `access` of {name:?} does not suit its role");
        let is_output = tensor.role == Some(Output);
        ensure!(abi.outputs.contains(name) == is_output, "`outputs` and the role of {name:?} disagree");
    }
    let names: Vec<_> = abi.args.into_iter().map(|argument| argument.tensor).collect();
    match names.iter().chain(&abi.outputs).find(|name| !emitted.buffer.tensors.contains_key(*name)) {
        Some(name) => bail!("{name:?} is not declared"),
        None => Ok(names),
    }
}

/// The order that version 1 derives from the commands.
fn implied(emitted: &Document) -> Vec<String> {
    use UpstreamOp::*;
    let ops: Vec<_> = emitted.instructions().map(|command| (&command.op, &command.dst)).collect();
    let work: Vec<_> = ops.iter().filter(|(op, _)| !matches!(op, ResPack { .. } | Evict)).collect();
    match work[..] {
        [(Movement { src, .. } | VectorMap { lhs: src, rhs: None, .. }, dst)] => {
            return vec![src.clone(), dst.to_string()];
        }
        [(Conv2d { .. } | BatchedMatmul { .. } | AttentionQk { .. } | AttentionPv { .. }, _)] => {
            return emitted.buffer.tensors.keys().cloned().collect();
        }
        _ => {}
    }
    let [mut weights, mut lefts, mut outputs, mut biases]: [Vec<&str>; 4] = Default::default();
    for &(op, handle) in &ops {
        let ResPack { src: weight, .. } = op else { continue };
        weights.push(weight);
        for &(op, sums) in &ops {
            let Matmul { lhs, rhs, .. } = op else { continue };
            if rhs == handle {
                lefts.push(lhs);
                for (commit, output) in ops.iter().filter(|(op, _)| matches!(op, Commit { src, .. } if src == sums)) {
                    outputs.push(output);
                    biases.extend(commit.operands().into_iter().skip(1));
                }
            }
        }
    }
    [weights, lefts, outputs, biases].concat().into_iter().map(String::from).collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use serde_json::json;

    fn command(opcode: &str, operands: Value, attributes: Value) -> Value {
        json!({"opcode": opcode, "operands": operands, "attributes": attributes})
    }

    fn buffer(tensors: &[(&str, &str)], commands: Vec<Value>) -> Document {
        let declare =
            |&(name, role): &(&str, &str)| (name.into(), json!({"shape": [2, 2], "dtype": "i8", "role": role}));
        let tensors: serde_json::Map<_, _> = tensors.iter().map(declare).collect();
        let text = json!({"abi_version": "0.1", "target": "t", "tensors": tensors, "commands": commands});
        Document::from_json(&text.to_string()).unwrap()
    }

    #[test]
    fn operands_are_grouped_by_weight() {
        let pack = |src, dst| command("RES_PACK", json!({"src": src, "dst": dst}), json!({}));
        let mut commands = vec![pack("W0", "h0"), pack("W1", "h1")];
        for (number, handle, stages) in
            [(0, "h1", json!(["bias_add"])), (1, "h0", json!([])), (2, "h1", json!(["bias"]))]
        {
            let [lhs, sums, dst, bias] = ["A", "s", "Y", "B"].map(|letter| format!("{letter}{number}"));
            commands.push(command("MATMUL_RESIDENT", json!({"lhs": lhs, "rhs": handle, "dst": sums}), json!({})));
            commands.push(command(
                "COMMIT",
                json!({"src": sums, "dst": dst}),
                json!({"epilogue": stages, "bias": bias}),
            ));
        }
        assert_eq!(implied(&buffer(&[], commands)).join(" "), "W0 W1 A1 A0 A2 Y1 Y0 Y2 B0 B2");
    }

    #[test]
    fn a_movement_goes_by_role_and_a_lone_op_by_declaration() {
        let tensors = [("Y", "output"), ("K", "input"), ("Q", "input")];
        let movement = command("MOVEMENT", json!({"src": "Q", "dst": "Y"}), json!({}));
        assert_eq!(implied(&buffer(&tensors, vec![movement])), ["Q", "Y"]);
        let attention = command("ATTENTION_QK", json!({"q": "Q", "k": "K", "dst": "Y"}), json!({}));
        assert_eq!(implied(&buffer(&tensors, vec![attention])), ["Y", "K", "Q"]);
    }

    #[test]
    fn a_whole_program_must_agree_with_its_declarations() {
        let emitted = buffer(&[("A", "input"), ("Y", "output")], Vec::new());
        for (arguments, outputs, expected) in [
            (&[("Y", "write"), ("A", "read")][..], "Y", "Y A"),
            (&[("Y", "write")], "Y", r#""A" must appear in `args` once, not 0 times"#),
            (&[("Y", "read"), ("A", "read")], "Y", r#"the `access` of "Y" does not suit its role"#),
            (&[("Y", "write"), ("A", "read")], "A", r#"`outputs` and the role of "A" disagree"#),
            (&[("Y", "write"), ("A", "read"), ("Z", "read")], "Y", r#""Z" is not declared"#),
        ] {
            let args: Vec<_> =
                arguments.iter().map(|(name, access)| json!({"tensor": name, "access": access})).collect();
            let outcome =
                whole_program(&json!({"kind": "whole_program", "args": args, "outputs": [outputs]}), &emitted);
            assert_eq!(outcome.map_or_else(|error| error.to_string(), |names| names.join(" ")), expected);
        }
    }
}
