//! Upstream Merlin's opcodes.

/// One of the opcodes of `abi_version` 0.1.
#[derive(Clone, Debug, PartialEq)]
pub enum UpstreamOp {
    Evict,
}

impl UpstreamOp {
    pub fn opcode(&self) -> &'static str {
        "EVICT"
    }

    pub fn operands(&self) -> Vec<&str> {
        Vec::new()
    }
}
