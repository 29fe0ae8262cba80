//! Command buffers on the AIE target.

use crate::corpus::with_upstream;
use crate::support::*;

#[test]
fn the_contract_decides_what_fits() {
    let mut sandbox = Sandbox::new();
    let provider = "{schema: merlin.provider.v2, id: tiny, target: tiny, role: support, extends: {target: aie}}";
    sandbox.write("tiny/provider.yaml", provider);
    sandbox.write("tiny/contracts/overlay.yaml", "device: {compute: {memory_bytes: 1024}}");
    sandbox.merlin("contract compose tiny --write").exits(0);
    sandbox.set("MERLIN_TARGET_PATH", "tiny");
    for (target, placement) in [("aie", "accelerator"), ("tiny", "host")] {
        let report = sandbox.merlin(&format!("run matmul.mlir --target {target} --json")).exits(0).json();
        assert_eq!([&report["status"], &report["layers"][0]["placement"]], ["verified", placement]);
        assert!(report["metrics"].get("cycles").is_none(), "{report}");
    }
    let refusal = sandbox.merlin("run matmul.mlir --target tiny --require-offload").exits(1).stderr();
    assert_contains(&refusal, &["Y would run on the CPU", "the contract's tile memory"]);
}

#[test]
#[ignore = "a long sweep"]
fn sweep_of_what_the_contract_claims() {
    Sandbox::new().merlin("target test aie").exits(0);
}

#[test]
#[ignore = "needs the corpus"]
fn the_corpus_has_its_integer_products_on_the_array() {
    let sandbox = with_upstream();
    let capsules = "A0_config_smoke B1s_linear_relu_signed_i8 B5_matmul_bias_seed_i8 C7_attention_qk_i8 \
                    FE01_fused_epilogue_tail_15x32x17 GB0_batched_matmul_i8 GM1_deep_k_spills_i8 \
                    GP1_matmul_maxpool_tail_i8 G_matmul_m3136k64n64_raw SY_carried_relu_i8 SY_epilogue_requant";
    let models = "batch_matmul_i8 matmul_i8 matmul_i8_large matmul_i8_memref matmul_i8_to_i8_memref \
                  matmul_requantize_tail matmul_transposed_b_i8 quantized_matmul";
    let capsules = capsules.split(' ').map(|name| format!("upstream/capsules/{name}"));
    let models = models.split(' ').map(|name| {
        let folder = format!("upstream/../models/linalg_{name}");
        let inputs = (0..).map(|number| format!("{folder}/input_{number}.npy"));
        let inputs = inputs.take_while(|file| sandbox.path(file).exists()).map(|file| format!(" --input {file}"));
        format!("{folder}/model.mlir{}", inputs.collect::<String>())
    });
    for case in capsules.chain(models) {
        let report = sandbox.merlin(&format!("run {case} --target aie --require-offload --json")).exits(0).json();
        assert_eq!(report["status"], "verified", "{case}");
        assert!(report["metrics"]["macs_on_accelerator"].as_u64() > Some(0), "{case}");
    }
}
