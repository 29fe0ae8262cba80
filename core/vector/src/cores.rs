//! The cores that code is tuned for. Their figures summarise `docs/vector-timing.md`, and only rank choices.

pub(crate) const LINE_BYTES: usize = 64;
/// From the L2 cache or from DRAM, which are about as quick.
pub(crate) const STREAMED_BYTES_PER_CYCLE: f64 = 4.0;

/// Code for one is right on the other.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Core {
    /// SpacemiT's, whose instructions issue one after another and take as long whatever `vl` is.
    #[default]
    X60,
    /// Chipyard's, whose units work side by side, at half the rate, and read the L2 cache directly.
    Saturn,
}

impl Core {
    /// The time of its arithmetic over the X60's.
    pub(crate) fn pace(self) -> usize {
        match self {
            Self::X60 => 1,
            Self::Saturn => 2,
        }
    }

    /// The first cache that vector loads meet.
    pub(crate) fn nearest_cache_bytes(self) -> usize {
        match self {
            Self::X60 => 32 << 10,
            Self::Saturn => 256 << 10,
        }
    }
}
