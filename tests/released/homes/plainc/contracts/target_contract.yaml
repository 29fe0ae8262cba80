# An example target whose plugin is plain C. Its device multiplies int8 matrices, and it has no CPU for the rest.
name: plainc
version: "0.1"
family: tensor_resident

native_plugin: {library: plugin.so}

compute_units:
  - name: multiplier
    kind: systolic
    dtypes: [int8]
    ops: [matmul]
    accumulate: [{in: int8, weight: int8, acc: i32}]
    scaling: none
capabilities: {}
memory_model: {}
runtime:
  backends: [simulator]

compiler_obligations: []
hardware_promises:
  - sums_accumulate_in_32_bits
runtime_promises:
  - command_buffer
legality: []
