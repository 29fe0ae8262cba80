# Written by `merlin contract derive --write`; change residual.yaml or the facts instead.
name: old-npu
version: '0.1'
family: cpu_extension
native_plugin:
  cargo: plugin
compute_units:
- name: dot
  kind: vector
  dtypes:
  - int8
  ops:
  - matmul
  - conv2d
  accumulate:
  - in: int8
    weight: int8
    acc: i32
  scaling: per_channel
capabilities:
  ops:
  - matmul
  - conv2d
endpoint_kind: inline_asm_insn
memory_model:
  resident: false
runner:
  suite: old-npu-capsule-bench
runtime:
  backends:
  - simulator
compiler_obligations: []
hardware_promises: []
runtime_promises: []
legality: []
