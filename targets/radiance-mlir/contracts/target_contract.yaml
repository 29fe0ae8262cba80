# Written by `merlin contract derive --write`; change residual.yaml or the facts instead.
name: radiance
version: '0.1'
family: simt_tensor
endpoint_kind: external_backend
features:
- simt
- cvfpu
- systolic_array
- microscaling
native_plugin:
  cargo: dylib
capabilities:
  ops:
  - matmul
  - conv2d
  - elementwise
  - reduce
  mesh:
    rows: 16
    cols: 16
compute_units:
- name: simt_cluster
  kind: simt
  dtypes:
  - fp32
  - fp16
  - bf16
  - int8
  ops:
  - matmul
  - conv2d
  - attention
  - elementwise
  - reduce
  - movement
  scaling: none
  contains:
  - mx_pe
  accumulate:
  - in: fp32
    weight: fp32
    acc: f32
  - in: fp16
    weight: fp16
    acc: f32
  - in: bf16
    weight: bf16
    acc: f32
  - in: int8
    weight: int8
    acc: i32
- name: mx_pe
  kind: systolic
  dtypes:
  - mxfp8
  - mxfp6
  - mxfp4
  ops:
  - matmul
  - attention
  scaling: block_e8m0
  accumulate:
  - in: mxfp8
    weight: mxfp8
    acc: bf16
  - in: mxfp6
    weight: mxfp6
    acc: bf16
  - in: mxfp4
    weight: mxfp4
    acc: bf16
memory_model:
  resident: true
  shared_memory: true
  accumulators: true
  hazard_resolution: explicit
runner:
  tier_sim:
    L2: builtin
  suite: radiance-capsule-bench
oracle_ladder:
  level_0:
    name: reference
    derived_from_rtl: false
  level_1:
    name: builtin
    derived_from_rtl: false
compiler_obligations:
- must_map_to_warps
- branch_alike_in_all_lanes
- fence_between_cores
hardware_promises:
- ieee_float
- fp32_accumulate
- bf16_accumulate
runtime_promises:
- command_buffer
- metrics
runtime:
  backends:
  - simulator
legality: []
