# Berkeley's Gemmini: a systolic array that a Rocket core drives through RoCC instructions.
# Its sizes are in rtl_facts/facts.json.
name: gemmini
version: "0.1"
family: tensor_resident
endpoint_kind: inline_asm_insn

# The bundled copy of this home is linked into merlin. With this folder on MERLIN_TARGET_PATH, it is built instead.
native_plugin: {cargo: dylib}

compute_units:
  - name: mesh
    kind: systolic
    dtypes: [int8]
    ops: [matmul]
    accumulate: [{in: int8, weight: int8, acc: i32}]
    scaling: per_tensor
capabilities: {}
memory_model:
  resident: true
  accumulators: true
  dma: {max_transfer_bytes: 64}
runtime:
  backends: [simulator]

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
legality: []
