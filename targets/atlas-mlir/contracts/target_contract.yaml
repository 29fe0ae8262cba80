# Written by `merlin contract derive --write`; change residual.yaml or the facts instead.
name: atlas
version: '0.1'
family: tensor_resident
endpoint_kind: external_backend
features:
- systolic_array
- fp8_mxu
- bf16_accumulate
native_plugin:
  cargo: dylib
capabilities:
  ops:
  - matmul
  - conv2d
  - elementwise
  - reduce
  mesh:
    rows: 32
    cols: 32
compute_units:
- name: mxu
  kind: systolic
  dtypes:
  - fp8_e4m3
  - bf16
  ops:
  - matmul
  - conv2d
  - attention
  scaling: per_channel
  accumulate:
  - in: fp8_e4m3
    weight: fp8_e4m3
    acc: bf16
- name: vpu
  kind: vector
  dtypes:
  - bf16
  ops:
  - movement
  semantic_capabilities:
  - family: movement
    dtypes:
    - fp8_e4m3
    - bf16
  - family: elementwise_map
    dtypes:
    - bf16
  - family: reduction
    dtypes:
    - bf16
  - family: normalization
    dtypes:
    - bf16
  - family: softmax
    dtypes:
    - bf16
memory_model:
  resident: true
  accumulators: true
  hazard_resolution: explicit
harness_abi:
  entry_symbol: atlas_kernel
runner:
  tier_sim:
    L2: builtin
  suite: atlas-capsule-bench
oracle_ladder:
  level_0:
    name: reference
    derived_from_rtl: false
  level_1:
    name: builtin
    derived_from_rtl: false
compiler_obligations:
- keep_every_latency
- wait_for_each_transfer
- clamp_before_narrowing
hardware_promises:
- fp8_multiply
- bf16_accumulate
runtime_promises:
- command_buffer
- metrics
runtime:
  backends:
  - simulator
legality: []
