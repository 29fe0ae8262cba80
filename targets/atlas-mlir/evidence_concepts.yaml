# What `merlin target evidence atlas` looks for in the hardware's sources, by what the backend depends on.
concepts:
  matrix_units: [mxu, systolic, accumulat]
  vector_unit: [vpu, lane, lut]
  formats: [e4m3, bf16, scale]
  registers: [mreg, bank, port]
  memory: [vmem, dma, channel]
  scheduling: [delay, sequencer, latency]
