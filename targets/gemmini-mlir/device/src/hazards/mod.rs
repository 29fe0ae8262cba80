//! Finds what the hardware does not order or check, whichever way the race would go on this run, and what stops it.
//!
//! It sees each instruction once the device has carried it out, and knows nothing of values or time.

mod adder;
mod doubt;
mod loads;
mod memory;
mod order;
mod passes;
mod report;
mod stops;
mod stores;

use crate::fault::Fault;
use crate::instruction::{Instruction, LOAD_SLOTS, LoadConfig, LocalAddress, StoreConfig, Tile};
use adder::Adder;
use doubt::Doubts;
use loads::{Arrival, Load};
use memory::{Loaded, Stored, hull};
use merlin_gemmini_hardware::Hardware;
use merlin_sim::{CoreAccess, Memory};
use order::{Clock, Order, WINDOW};
use passes::Array;
use report::{Findings, Hazard, Kind, Site};
use std::collections::VecDeque;
use std::fmt::Display;
use std::ops::Range;
use stops::Stops;
use stores::Untracked;

pub(crate) struct Hazards {
    /// Of the command in hand. The steps of a hardware loop share the loop's.
    pub pc: u64,
    dim: usize,
    scratchpad_rows: usize,
    /// Of the accumulator.
    bank_rows: usize,
    load_configs: [Option<(LoadConfig, Site)>; LOAD_SLOTS],
    store_config: Option<(StoreConfig, Site)>,
    execute_config: Option<Site>,
    array: Array,
    adder: Adder,
    order: Order,
    doubts: Doubts,
    /// A ring of the latest loads.
    loads: Vec<Load>,
    /// For each row, the loads that may be on their way to it, and the pc of the last compute to write it.
    arrivals: Vec<Vec<Arrival>>,
    computed_by: Vec<u32>,
    untracked: VecDeque<Untracked>,
    loaded: Loaded,
    stored: Stored,
    stops: Stops,
    findings: Findings,
}

impl Hazards {
    pub fn new(hardware: &Hardware) -> Self {
        let scratchpad_rows = hardware.scratchpad.rows();
        let rows = scratchpad_rows + hardware.accumulator.rows();
        Self {
            pc: 0,
            dim: hardware.dim,
            scratchpad_rows,
            bank_rows: hardware.accumulator.bank_rows,
            load_configs: Default::default(),
            store_config: None,
            execute_config: None,
            array: Array::default(),
            adder: Adder::default(),
            order: Order::new(rows),
            doubts: Doubts::new(scratchpad_rows, rows),
            loads: vec![Load::default(); WINDOW],
            arrivals: vec![Vec::new(); rows],
            computed_by: vec![0; rows],
            untracked: VecDeque::new(),
            loaded: Loaded::new(),
            stored: Stored::default(),
            stops: Stops::new(hardware),
            findings: Findings::default(),
        }
    }

    /// Takes note of an instruction that the device has tried, and watches the memory that it leaves in flight.
    pub fn observe(&mut self, instruction: &Instruction, outcome: &Result<(), Fault>, memory: &mut Memory) {
        match outcome {
            Ok(()) => self.follow(instruction),
            Err(fault) => self.observe_fault(instruction, fault),
        }
        memory.watched = hull(&self.loaded.hull, &self.stored.hull);
    }

    fn follow(&mut self, instruction: &Instruction) {
        let site = self.site(instruction);
        self.check_stops(site, instruction);
        match *instruction {
            Instruction::ConfigLoad { slot, config } => self.load_configs[slot] = Some((config, site)),
            Instruction::ConfigStore(config) => self.store_config = Some((config, site)),
            Instruction::ConfigExecute(config) => {
                (self.array.a_stride, self.array.result_stride) = (config.a_stride, config.result_stride);
                if let Some(mode) = config.mode {
                    (self.array.mode, self.execute_config) = (mode, Some(site));
                }
            }
            Instruction::Load { slot, from, to } => {
                let (config, set_by) = self.load_configs[slot].unzip();
                self.require(set_by, "config_ld for its slot", site);
                self.load(site, config.unwrap_or_default(), from, to);
            }
            Instruction::Store { from, to } => {
                let (config, set_by) = self.store_config.unzip();
                self.require(set_by, "config_st", site);
                self.store(site, config.unwrap_or_default(), from, to);
            }
            Instruction::StoreLocal { from, to, stride } => {
                self.require(self.store_config.unzip().1, "config_st", site);
                self.store_local(site, from, to, stride);
            }
            Instruction::Measure { from, .. } => self.read_out(site, from),
            Instruction::Preload { stationary, result } => self.preload(site, stationary, result),
            Instruction::Compute { a, streamed, uses_preload } => {
                self.require(self.execute_config, "config_ex", site);
                self.compute(site, a, streamed, uses_preload);
            }
            Instruction::Flush | Instruction::ConfigNormaliser(_) => {}
        }
    }

    /// Where the device stops, the hardware would go on with the wrong rows.
    fn observe_fault(&mut self, instruction: &Instruction, fault: &Fault) {
        if !matches!(fault, Fault::RowOutOfRange { .. } | Fault::Oversized { .. }) {
            return;
        }
        let second = self.site(instruction);
        let set_by = match *instruction {
            Instruction::Load { slot, .. } => self.load_configs[slot].unzip().1,
            Instruction::Store { .. } | Instruction::StoreLocal { .. } | Instruction::Measure { .. } => {
                self.store_config.unzip().1
            }
            _ => self.array.preload.or(self.execute_config),
        };
        self.findings.fault = Some(fault.clone());
        self.findings.add(Hazard { kind: Kind::Fatal, first: set_by.unwrap_or(second), second });
    }

    pub fn observe_core(&mut self, access: CoreAccess) {
        let CoreAccess { pc, address, size, is_store } = access;
        let second = Site { name: if is_store { "CPU's store" } else { "CPU's load" }, pc };
        let (bytes, mut stored) = (address..address.saturating_add(size), None);
        self.stored.find(bytes.clone(), |address, pc| stored = stored.or(Some((address, pc))));
        if let Some((address, pc)) = stored {
            let kind = if is_store { Kind::WriteAfterWrite(address) } else { Kind::ReadAfterWrite(address) };
            self.findings.add(Hazard { kind, first: Site { name: "mvout", pc }, second });
        }
        if is_store {
            // Only a fence makes the CPU wait.
            self.overwrite(second, bytes, Clock::default());
        }
    }

    pub fn fence(&mut self, memory: &mut Memory) {
        self.order.fence();
        self.stops.drain_array();
        self.untracked.clear();
        self.stored.clear();
        (self.loaded.hull, memory.watched) = (0..0, 0..0);
    }

    /// One line for each hazard, with `locate` to name a pc.
    pub fn describe<L: Display>(&self, locate: impl Fn(u64) -> L) -> Vec<String> {
        self.findings.describe(locate)
    }

    #[inline]
    fn require(&mut self, found: Option<Site>, needed: &'static str, site: Site) {
        if found.is_none() {
            self.findings.add(Hazard { kind: Kind::Unconfigured(needed), first: site, second: site });
        }
    }

    fn site(&self, instruction: &Instruction) -> Site {
        let name = match *instruction {
            Instruction::ConfigExecute(_) => "config_ex",
            Instruction::ConfigLoad { .. } => "config_ld",
            Instruction::ConfigStore(_) => "config_st",
            Instruction::Load { slot, .. } => ["mvin", "mvin2", "mvin3"][slot],
            Instruction::Store { .. } | Instruction::Measure { .. } => "mvout",
            Instruction::StoreLocal { .. } => "mvout_spad",
            Instruction::Preload { .. } => "preload",
            Instruction::Compute { .. } => "compute",
            Instruction::ConfigNormaliser(_) => "config_norm",
            Instruction::Flush => "flush",
        };
        Site { name, pc: self.pc }
    }

    /// Rows are numbered through the scratchpad and on through the accumulator.
    #[inline]
    fn first_row(&self, tile: Tile) -> Option<usize> {
        match tile.address {
            LocalAddress::Nowhere => None,
            LocalAddress::Scratchpad { row } => Some(row),
            LocalAddress::Accumulator { row, .. } => Some(self.scratchpad_rows + row),
        }
    }

    /// `rows` rows from the start of `tile`, as far as its memory goes.
    #[inline]
    fn span(&self, tile: Tile, rows: usize) -> Range<usize> {
        let Some(first) = self.first_row(tile) else { return 0..0 };
        let is_scratchpad = matches!(tile.address, LocalAddress::Scratchpad { .. });
        let end = if is_scratchpad { self.scratchpad_rows } else { self.arrivals.len() };
        first.min(end)..(first + rows).min(end)
    }
}
