//! Parallel loops, for a core on which many threads run one kernel.
//!
//! The lanes of a warp share their instructions, so no branch may depend on the lane. Such a kernel is printed by
//! [`Kernel::to_lockstep_c`](super::Kernel::to_lockstep_c).

use super::{Builder, Compute, Index};
use merlin_buffer::DType;

/// The warps that share a piece of work: the first few of those that run the kernel.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Team {
    pub warps: usize,
    pub all_warps: usize,
    pub lanes: usize,
}

impl Builder {
    /// The thread's warp among all.
    pub fn warp(&mut self, team: Team) -> Index {
        self.identity("warp", team.all_warps)
    }

    pub fn lane(&mut self, team: Team) -> Index {
        self.identity("lane", team.lanes)
    }

    /// Deals the positions in `0..count` out to the team's warps.
    pub fn by_warp(&mut self, team: Team, count: usize, body: impl FnOnce(&mut Self, Index)) {
        let (warp, working) = (self.warp(team), team.warps.min(count));
        self.when(warp.less(working), |code| {
            let warp = code.bind_within("warp", warp, working);
            code.repeat("turn", (Index::from(count) - &warp).div_ceil(working), |code, turn| {
                let position = code.bind_within("position", turn * working + warp, count);
                body(code, position);
            });
        });
    }

    /// Runs `body` for each position in `0..count`, in any order. Spare lanes of a warp repeat the last position.
    pub fn parallel(&mut self, team: Team, count: usize, body: impl FnOnce(&mut Self, Index)) {
        self.by_warp(team, count.div_ceil(team.lanes), |code, group| {
            let item = (group * team.lanes + code.lane(team)).min(count - 1);
            let item = code.bind("item", item);
            body(code, item);
        });
    }

    /// Waits for all warps, each of which then sees what the others have stored to shared memory.
    pub fn barrier(&mut self) {
        self.call("merlin_barrier", []);
    }

    fn identity(&mut self, which: &'static str, extent: usize) -> Index {
        if let Some((_, index)) = self.identities.iter().find(|known| known.0 == which) {
            return index.clone();
        }
        let index = self.at_start(|code| {
            let value = code.define(DType::I32, Compute::Runtime(which, Vec::new()));
            let index = code.index_of(value);
            code.bind_within(which, index, extent)
        });
        self.identities.push((which, index.clone()));
        index
    }
}
