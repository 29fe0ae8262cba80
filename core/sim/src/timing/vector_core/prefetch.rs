//! Finds streams of constant stride among the lines that loads miss, and runs ahead of them.

const STREAMS: usize = 8;
/// In lines. A miss this near to a stream's last is taken to be part of it, so two that run close together hide each other.
const LONGEST_STRIDE: u32 = 32;
/// The strides by which a stream leads the loads: at first, and at most.
const FIRST_LEAD: u32 = 2;
const LONGEST_LEAD: u32 = 16;

#[derive(Clone, Copy, Default)]
struct Stream {
    last: u32,
    stride: i32,
    /// Zero until the stride has come twice.
    lead: u32,
    used: u64,
}

/// What to fetch: the lines from `requested + 1` to `lead` strides on are new.
pub(super) struct Advance {
    pub stride: i32,
    pub requested: u32,
    pub lead: u32,
}

#[derive(Default)]
pub(super) struct Prefetcher {
    streams: [Stream; STREAMS],
    observed: u64,
}

impl Prefetcher {
    /// Observes a load of a line that missed, or that would have without prefetching.
    pub fn observe(&mut self, line: u32) -> Option<Advance> {
        self.observed += 1;
        let distance = |stream: &Stream| line.abs_diff(stream.last);
        let rank = |stream: &&mut Stream| (distance(stream).min(LONGEST_STRIDE + 1), stream.used);
        let stream = self.streams.iter_mut().min_by_key(rank)?;
        let stride = if distance(stream) <= LONGEST_STRIDE { line.wrapping_sub(stream.last) as i32 } else { 0 };
        let requested = stream.lead.saturating_sub(1);
        let lead =
            if stride != 0 && stride == stream.stride { (stream.lead + 1).clamp(FIRST_LEAD, LONGEST_LEAD) } else { 0 };
        *stream = Stream { last: line, stride, lead, used: self.observed };
        (lead > 0).then_some(Advance { stride, requested, lead })
    }
}
