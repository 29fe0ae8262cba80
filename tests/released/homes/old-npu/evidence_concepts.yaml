# What `merlin target evidence old-npu DIR` looks for in your hardware's sources, by what the compiler depends on.
concepts:
  encoding: [opcode, funct, custom0, rocc]
  datapath: [dot, multiplier, accumulat]
  simulators: [spike, qemu, verilator]
