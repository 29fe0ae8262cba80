# Written by `merlin contract derive --write`; change residual.yaml or the facts instead.
name: rvv
version: '0.1'
family: cpu_vector
features:
- vector_unit
native_plugin:
  cargo: dylib
vector:
  isa: rv64gcv_zvfh
  elen: 64
  vlen_default: 256
capabilities:
  ops:
  - matmul
  - conv2d
  - elementwise
  - reduce
  harts: 1
compute_units:
- name: vector
  kind: vector
  dtypes:
  - int8
  - fp16
  - bf16
  - fp32
  ops:
  - matmul
  - conv2d
  - elementwise
  - reduce
  - movement
  - attention
  scaling: per_channel
  accumulate:
  - in: int8
    weight: int8
    acc: i32
  - in: fp16
    weight: fp16
    acc: f32
  - in: bf16
    weight: bf16
    acc: f32
  - in: fp32
    weight: fp32
    acc: f32
  semantic_capabilities:
  - family: contraction
    dtypes:
    - int8
    - int16
    - int32
    - fp16
    - bf16
    - fp32
  - family: normalization
    dtypes:
    - fp16
    - bf16
    - fp32
memory_model:
  resident: false
harness_abi:
  entry_symbol: rvv_kernel
runner:
  tier_sim:
    L2: builtin
  suite: rvv-capsule-bench
oracle_ladder:
  level_0:
    name: reference
    derived_from_rtl: false
  level_1:
    name: builtin
    derived_from_rtl: false
compiler_obligations:
- never_read_agnostic_elements
- stay_right_on_longer_registers
hardware_promises:
- ieee_float
- widening_integer_accumulate
runtime_promises:
- command_buffer
- metrics
endpoint_kind: upstream_target
runtime:
  backends:
  - simulator
legality: []
