//! What each core's L0 may hold since its last fence. No line is assumed to leave it sooner.

use crate::hazard::{Hazard, Hazards};
use merlin_radiance_hardware::{CORES, STREAMING_WARPS, WARPS};
use std::collections::HashMap;

/// A warp streams once it has been the first to load so many lines with no barrier between.
const STREAM_LINES: u32 = 8;

#[derive(Clone, Copy, PartialEq)]
enum Line {
    Clean,
    /// The other core has written it since.
    Stale,
    Dirty,
}

#[derive(Default)]
pub struct Coherence {
    lines: [HashMap<u32, Line>; CORES],
    /// Since the last barrier: the lines that each warp has brought in, and the warp that has fenced.
    fetched: [[u32; WARPS]; CORES],
    fencers: [Option<usize>; CORES],
}

impl Coherence {
    pub fn load(&mut self, core: usize, warp: usize, line: u32, hazards: &mut Hazards) {
        hazards.note(self.lines[1 - core].get(&line) == Some(&Line::Dirty), Hazard::Incoherent);
        let fetched = &mut self.fetched[core];
        let state = self.lines[core].entry(line).or_insert_with(|| {
            fetched[warp] += 1;
            hazards.note(
                fetched.iter().filter(|&&lines| lines >= STREAM_LINES).count() > STREAMING_WARPS,
                Hazard::Streaming,
            );
            Line::Clean
        });
        hazards.note(*state == Line::Stale, Hazard::Incoherent);
    }

    pub fn store(&mut self, core: usize, line: u32, hazards: &mut Hazards) {
        let own = self.lines[core].insert(line, Line::Dirty);
        let other = self.lines[1 - core].get_mut(&line).map(|state| std::mem::replace(state, Line::Stale));
        hazards.note(own == Some(Line::Stale) || other == Some(Line::Dirty), Hazard::Incoherent);
    }

    pub fn is_dirty(&self, line: u32) -> bool {
        self.lines.iter().any(|lines| lines.get(&line) == Some(&Line::Dirty))
    }

    pub fn dirty_lines(&self, core: usize) -> usize {
        self.lines[core].values().filter(|&&state| state == Line::Dirty).count()
    }

    pub fn fence(&mut self, core: usize, warp: usize, hazards: &mut Hazards) {
        hazards.note(self.fencers[core].replace(warp).is_some_and(|other| other != warp), Hazard::RivalFences);
        self.lines[core] = HashMap::new();
    }

    pub fn barrier(&mut self) {
        (self.fetched, self.fencers) = Default::default();
    }
}
