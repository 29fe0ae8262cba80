# Written by `merlin contract derive --write`; change residual.yaml or the facts instead.
name: gemmini
version: '0.1'
family: tensor_resident
native_plugin:
  cargo: dylib
compute_units:
- name: mesh
  kind: systolic
  ops:
  - matmul
  scaling: per_tensor
  semantic_capabilities:
  - family: contraction
  - family: elementwise_map
  - family: movement
  dtypes:
  - int8
  accumulate:
  - in: int8
    weight: int8
    acc: i32
memory_model:
  resident: true
  accumulators: true
  dma:
    max_transfer_bytes: 64
  scratchpad_bytes: 262144
  accumulator_bytes: 65536
encoding:
  addr_len: 32
  rocc_custom_slot: 3
harness_abi:
  entry_symbol: gemmini_kernel
runner:
  tier_sim:
    L2: builtin
    L3: verilator
  suite: gemmini-capsule-bench
oracle_ladder:
  level_0:
    name: reference
    derived_from_rtl: false
  level_1:
    name: builtin
    derived_from_rtl: false
  level_2:
    name: verilator
    derived_from_rtl: true
compiler_obligations:
- keep_tiles_within_the_mesh
- keep_resident_data_within_local_memory
- fence_between_dependent_transfers
hardware_promises:
- weights_stay_in_the_mesh_between_computes
- sums_accumulate_in_32_bits
runtime_promises:
- command_buffer
- metrics
endpoint_kind: inline_asm_insn
runtime:
  backends:
  - simulator
capabilities:
  mesh:
    rows: 16
    cols: 16
legality: []
