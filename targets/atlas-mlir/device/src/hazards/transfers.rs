//! The DMA's rules. DRAM may take any time, so a transfer is under way until the program has waited for it.

use super::{Conflict, Cure, Place, Rule, overlap};
use crate::dma::Transfer;
use merlin_atlas_hardware::CHANNELS;
use std::ops::Range;

struct Launch {
    place: Place,
    transfer: Transfer,
    /// The launches before it.
    number: usize,
}

#[derive(Default)]
pub(super) struct Transfers {
    pending: [Option<Launch>; CHANNELS],
    launches: usize,
}

impl Transfers {
    pub fn touching(&self, bytes: &Range<usize>, writes: bool) -> Option<Conflict> {
        self.find(Rule::Bytes, |it| (writes || it.transfer.is_load) && overlap(bytes, &it.transfer.vmem))
    }

    pub fn launch(&mut self, place: Place, transfer: Transfer) -> Option<Conflict> {
        let shares_dram =
            |other: &Transfer| !(other.is_load && transfer.is_load) && overlap(&other.dram(), &transfer.dram());
        let conflict = (self.find(Rule::Channel, |it| it.transfer.channel == transfer.channel))
            .or_else(|| self.find(Rule::Ring, |it| it.number + CHANNELS == self.launches))
            .or_else(|| self.find(Rule::Bytes, |it| shares_dram(&it.transfer)));
        let channel = transfer.channel;
        self.pending[channel] = Some(Launch { place, transfer, number: self.launches });
        self.launches += 1;
        conflict
    }

    pub fn wait(&mut self, channel: usize) {
        self.pending[channel] = None;
    }

    pub fn unfinished(&self) -> Option<Conflict> {
        self.find(Rule::Halt, |_| true)
    }

    fn find(&self, rule: Rule, breaks: impl Fn(&Launch) -> bool) -> Option<Conflict> {
        self.pending.iter().flatten().find(|it| breaks(it)).map(|it| (it.place, rule, Cure::Wait(it.transfer.channel)))
    }
}
