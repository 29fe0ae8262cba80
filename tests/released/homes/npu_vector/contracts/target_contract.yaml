# Written by `merlin contract compose --write`; change contracts/overlay.yaml instead.
# Its base is npu.
# contracts/composed.lock.yaml records what it was made from.
name: npu_vector
memory_model:
  resident: true
  scratchpad_bytes: 32768
hardware_promises:
- sums_never_saturate
- ieee_float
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
- name: lanes
  kind: vector
  dtypes:
  - fp16
  ops:
  - elementwise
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
