//! Kernel IR, CPU kernels, memory planning, the C printer and the bare-metal runtime.
