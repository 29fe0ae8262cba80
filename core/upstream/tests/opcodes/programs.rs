//! Random valid programs.

use crate::{command, program, tensor};
use proptest::prelude::*;
use proptest::sample::{select, subsequence};
use serde_json::{Value, json};

/// One that uses every upstream opcode and stage, on integers or floats, with full-range inputs.
pub fn upstream() -> impl Strategy<Value = Value> {
    let stages = subsequence(vec!["bias_add", "requant", "acc_scale", "relu", "maxpool"], 0..=5).prop_shuffle();
    let types = select(vec![
        ["i8", "i32", "i8"],
        ["i8", "i32", "i32"],
        ["u8", "i16", "u8"],
        ["i32", "i32", "i16"],
        ["i8", "i8", "f32"],
        ["bf16", "f32", "f16"],
    ]);
    let sizes = (prop::array::uniform5(1..5usize), prop::array::uniform6(1..3usize), prop::array::uniform4(0..3usize));
    (stages, types, sizes, -0.02..0.02, -1..9).prop_map(|(mut stages, types, sizes, scale, shift): (_, _, _, f64, i32)| {
        let ([dtype, bias, output], ([n, h, w, c, f], [kh, kw, sh, sw, dh, dw], padding)) = (types, sizes);
        let (h, w, is_float) = (h + 2, w + 2, dtype == "bf16");
        stages.retain(|&stage| !(is_float && stage == "requant"));
        let ho = (h + padding[0] + padding[2] - dh * (kh - 1) - 1) / sh + 1;
        let wo = (w + padding[1] + padding[3] - dw * (kw - 1) - 1) / sw + 1;
        let (rows, depth, sums) = (n * ho * wo, kh * kw * c, if is_float { "f32" } else { "i32" });
        let only = |allowed: &[&str]| Vec::from_iter(stages.iter().filter(|stage| allowed.contains(stage)));
        let tail = json!({
            "epilogue": stages, "output_dtype": output, "acc_scale": scale, "bias": "b", "pool_in_dims": [ho, wo],
            "pool_size": [kw, kh], "pool_stride": [sw, sh], "pool_padding": [1, 0, 0, 1], "pool_pad_value": -3,
        });
        let with = |more: Value| Value::from_iter([&tail, &more].into_iter().flat_map(|x| x.as_object().unwrap().clone()));
        let sliding = json!({"kernel": [kh, kw, c, f], "stride": [sh, sw], "padding": padding, "dilation": [dh, dw]});
        let attention = with(json!({"epilogue": only(&["requant", "acc_scale", "relu"])}));
        let residual = json!({"lhs_scale": scale * 40.0, "rhs_scale": 0.5, "bound_lsb": 1, "output_dtype": output,
                              "epilogue": only(&["relu"])});
        let tensors = json!({
            "image": tensor(dtype, &[n, h, w, c]), "w": tensor(dtype, &[depth, f]), "b": tensor(bias, &[f]),
            "x": tensor(dtype, &[rows, f]), "k": tensor(dtype, &[3, depth]), "s": tensor("f32", &[[depth, f][kh - 1]]),
            "l": tensor(dtype, &[n, h, c]), "r": tensor(dtype, &[n, c, f]), "lr": tensor(sums, &[n * h, f]),
            "pairs": tensor(dtype, &[n, h, 2 * c]), "gamma": tensor("f32", &[1, 2 * c]), "acc": tensor(sums, &[rows, f]),
        });
        let commands = [
            command("RES_PACK", "src=w dst=handle", json!({"layout": "packed_rhs"})),
            command("MATMUL_RESIDENT", "lhs=patches rhs=handle dst=acc", json!({})),
            command("COMMIT", "src=acc dst=y", with(json!({}))),
            command("COMMIT", "src=acc dst=again", json!({"output_dtype": sums})),
            command("CONV2D", "ifm=image weight=handle dst=conv", with(sliding)),
            command("EVICT", "handle=handle", json!({})),
            command("RES_PACK", "src=w scale=s dst=scaled", json!({"dequant_axis": kh - 1})),
            command("MATMUL", "lhs=patches rhs=scaled dst=mixed", json!({})),
            command("COMMIT", "src=x dst=unfused", with(json!({"requant_shift": 2}))),
            command("BATCHED_MATMUL", "a=l w=r dst=lr", json!({})),
            command("ATTENTION_QK", "q=patches k=k dst=qk", attention.clone()),
            command("ATTENTION_PV", "p=patches v=w dst=pv", attention),
            command("BIAS_ADD", "src=x bias=b dst=biased", json!({"output_dtype": output})),
            command("RESIDUAL_ADD", "lhs=x rhs=again dst=residual", residual),
            command("MOVEMENT", "src=x dst=moved", json!({"output_dtype": sums})),
            command("VECTOR_MAP", "lhs=x rhs=again dst=map", json!({"combine": (["add", "mul"][kw - 1]), "activation": only(&["relu"])})),
            command("VECTOR_MAP", "lhs=x dst=same", json!({"combine": "identity", "activation": only(&["relu"])})),
            command("VREDUCE", "src=x dst=total", json!({"op": "sum"})),
            command("MAXPOOL2D", "src=x dst=pooled", with(json!({"epilogue": null}))),
            command("ROW_MAJOR_VIEW", "src=x dst=x", json!({"source_shape": [rows, f], "shape": [f, rows]})),
            command("SOFTMAX", "src=x dst=softmax", json!({})),
            command("RMSNORM", "src=pairs gamma=gamma dst=norm", json!({"eps": 0.25})),
            command("GELU", "src=norm dst=gelu", json!({"output_dtype": "bf16"})),
            command("SOFTCAP", "src=pairs dst=capped", json!({"cap": 50})),
            command("ROPE", "src=pairs dst=rope", json!({"rope_theta": 100})),
        ];
        let mut program = program(tensors, &commands);
        let dsts = commands.iter().filter_map(|command| command["operands"]["dst"].as_str());
        program["outputs"] = dsts.filter(|dst| sh == 1 || !["acc", "handle", "scaled"].contains(dst)).collect();
        program["params"] = json!({"stimulus_range": [-128, 127], "requant_shift": shift, "im2col_recipes": [{
            "source": "image", "target": "patches", "kh": kh, "kw": kw, "ci": c, "stride": [sh, sw],
            "padding": padding, "dilation": [dh, dw], "layout": "nhwc",
        }]});
        program
    })
}
