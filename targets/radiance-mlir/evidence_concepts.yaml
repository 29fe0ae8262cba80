# What `merlin target evidence radiance` looks for in the hardware's sources, by what the backend depends on.
concepts:
  warps: [warp, lane, split, barrier]
  registers: [rename, physical]
  floats: [cvfpu, bf16, fexp]
  memory: [smem, bank, fence, flush]
  array: [gemmini, scale, requant]
