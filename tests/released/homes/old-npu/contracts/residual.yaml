# What the hardware can do. After a change, `merlin contract derive --write .` remakes target_contract.yaml.
name: "old-npu"
version: "0.1"
family: cpu_extension

# Merlin builds this Cargo package when it first needs it, and again whenever it changes.
native_plugin: {cargo: plugin}

# Claim only what works: each claim chooses cases for `merlin target test`.
compute_units:
  - name: dot
    kind: vector
    dtypes: [int8]
    ops: [matmul, conv2d]
    accumulate: [{in: int8, weight: int8, acc: i32}]
    scaling: per_channel
capabilities: {ops: [matmul, conv2d]}
endpoint_kind: inline_asm_insn
memory_model: {resident: false}
