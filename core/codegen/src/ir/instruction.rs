//! A target's own RISC-V instructions.

/// An instruction in the RoCC format: it reads two registers, may write a third, and may touch any memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Instruction {
    /// The op of the target's dialect that stands for it, as in `%r = npu.dot %a, %b : (i64, !llvm.ptr) -> i32`.
    pub op: &'static str,
    /// Which of the opcodes `custom-0` to `custom-3` it uses.
    pub custom: u8,
    /// Below 128.
    pub funct: u8,
}

impl Instruction {
    /// As inline assembly, whose operands are any result and then the two registers.
    pub(crate) fn assembly(self, has_result: bool) -> String {
        let Self { op, custom, funct } = self;
        assert!(custom < 4 && funct < 128, "{op} needs a `custom` below 4 and a `funct` below 128");
        // Three bits say which of the registers the core passes on.
        let (passed, registers) = if has_result { (0b111, "%0, %1, %2") } else { (0b011, "x0, %0, %1") };
        format!(".insn r {:#04x}, {passed}, {funct}, {registers}", [0x0b, 0x2b, 0x5b, 0x7b][usize::from(custom)])
    }
}
