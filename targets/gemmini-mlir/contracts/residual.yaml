# Berkeley's Gemmini: a systolic array that a Rocket core drives through RoCC instructions.
# This file holds what the hardware's description cannot tell. Sizes and element types are in rtl_facts/facts.json.
# After changing either, run `merlin contract derive --write` on this home.
name: gemmini
version: "0.1"
family: tensor_resident
facts_source: rtl

# The bundled copy of this home is linked into merlin. With this folder on MERLIN_TARGET_PATH, it is built instead.
native_plugin: {cargo: dylib}

compute_units:
  - name: mesh
    kind: systolic
    ops: [matmul]
    scaling: per_tensor
    # The array multiplies. Loads and stores copy, widen, add a bias, scale and clamp.
    semantic_capabilities:
      - {family: contraction}
      - {family: elementwise_map}
      - {family: movement}
memory_model:
  resident: true
  accumulators: true
  dma: {max_transfer_bytes: 64}
encoding:
  addr_len: 32
  rocc_custom_slot: 3
harness_abi:
  entry_symbol: gemmini_kernel

runner:
  tier_sim: {L2: builtin, L3: verilator}
oracle_ladder:
  level_0: {name: reference, derived_from_rtl: false}
  level_1: {name: builtin, derived_from_rtl: false}
  level_2: {name: verilator, derived_from_rtl: true}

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
