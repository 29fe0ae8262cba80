//! A bare-metal RISC-V simulator with HTIF and a coprocessor port.
