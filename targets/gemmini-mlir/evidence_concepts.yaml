# What `merlin target evidence gemmini` looks for in Gemmini's sources, by what the backend depends on.
concepts:
  instruction_encoding: [gemminiisa, rocc, funct7]
  parameters: [configs, gemmini_params]
  array: [mesh, systolic, /pe.scala, /tile.scala]
  local_memories: [scratchpad, accumulatormem, localaddr]
  transfers: [dma, loadcontroller, storecontroller, mvin, mvout]
  readout: [accumulatorscale, activation, pooling]
  ordering: [reservationstation, reservation station, fence]
  hardware_loops: [loopmatmul, loopconv, loop_ws]
  counters: [counterfile, gemmini_counter]
  simulators: [spike, libgemmini, verilator, firesim]
