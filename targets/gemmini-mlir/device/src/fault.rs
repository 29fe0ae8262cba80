//! The reasons for which the device stops a program.

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Fault {
    #[error("funct {0} is not an instruction; check the program against gemmini.h")]
    UnknownFunct(u8),
    #[error("funct {0} is not an instruction of Gemmini 0.7; try «set isa=current»")]
    NewerFunct(u8),
    #[error("this configuration has no {0}; do without it, or choose a Gemmini that has it with «set»")]
    Absent(&'static str),
    #[error(
        "{} signal {number} is not modelled; the counters follow the units' active cycles, the reservation station's counts \
         and the DMA's bytes",
        if *.is_external { "external" } else { "event" }
    )]
    UnmodelledSignal { number: usize, is_external: bool },
    #[error("this counter needs the timing model; try «set timing=on»")]
    NeedsTiming,
    #[error("the hardware does not support {0}")]
    Unsupported(&'static str),
    #[error("{memory} row {row} is out of range; there are {rows} rows")]
    RowOutOfRange { memory: &'static str, row: usize, rows: usize },
    #[error("{found} {unit} are too many for one instruction; the limit is {limit}")]
    Oversized { unit: &'static str, found: usize, limit: usize },
    #[error(transparent)]
    Memory(#[from] merlin_sim::Fault),
}

pub(crate) fn at_most(unit: &'static str, found: usize, limit: usize) -> Result<(), Fault> {
    if found <= limit { Ok(()) } else { Err(Fault::Oversized { unit, found, limit }) }
}
