# Written by `merlin contract derive --write`; change residual.yaml or the facts instead.
name: npu
memory_model:
  resident: true
  scratchpad_bytes: 32768
hardware_promises:
- sums_never_saturate
version: '0.1'
compute_units:
- name: systolic_unit
  kind: systolic
  ops:
  - matmul
  dtypes:
  - int8
  accumulate:
  - in: int8
    weight: int8
    acc: i32
endpoint_kind: inline_asm_insn
runner:
  suite: npu-capsule-bench
runtime:
  backends:
  - simulator
capabilities:
  mesh:
    rows: 8
    cols: 8
encoding:
  custom_opcode: 11
  funct3: 3
  legal_funct:
  - 0
  - 1
  - 2
compiler_obligations: []
runtime_promises: []
legality: []
