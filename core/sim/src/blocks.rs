//! The cache of predecoded code. A block runs through untaken branches, up to the next jump.

use crate::decode::decode;
use crate::op::{Kind, Op, Scalars, field};
use crate::timing::Usage;
use crate::vector::IME_OPCODE;
use crate::watch::Watcher;
use crate::{Fault, Memory};
use std::collections::HashMap;

const MAX_BLOCK_LENGTH: u8 = 128;
/// The cache starts afresh past this many operations, which bounds it at some 110 MiB.
const MAX_OPS: usize = 4 << 20;
const RECENT_SLOTS: usize = 1 << 14;

#[derive(Clone, Copy)]
pub(crate) struct Block {
    pc: u64,
    start: u32,
    end: u32,
}

/// No jump reaches an odd address.
const VACANT: Block = Block { pc: 1, start: 0, end: 0 };

pub(crate) struct Blocks {
    ops: Vec<Op>,
    /// Beside `ops`, so that an untimed run does not load them.
    usages: Vec<Usage>,
    all: HashMap<u64, Block>,
    /// A direct-mapped index for the interpreter. Watched addresses stay out, so reaching one pauses it.
    recent: Box<[Block; RECENT_SLOTS]>,
    /// Whether the vector unit takes `custom-1` from the coprocessor.
    pub has_ime: bool,
}

impl Blocks {
    pub fn new() -> Self {
        Self {
            ops: Vec::new(),
            usages: Vec::new(),
            all: HashMap::new(),
            recent: Box::new([VACANT; RECENT_SLOTS]),
            has_ime: false,
        }
    }

    pub fn clear(&mut self) {
        self.ops.clear();
        self.usages.clear();
        for (pc, _) in self.all.drain() {
            self.recent[slot(pc)] = VACANT;
        }
    }

    #[inline(always)]
    pub fn recent(&self, pc: u64) -> Option<Block> {
        Some(self.recent[slot(pc)]).filter(|block| block.pc == pc)
    }

    #[inline(always)]
    pub fn ops(&self, block: Block) -> &[Op] {
        &self.ops[block.start as usize..block.end as usize]
    }

    #[inline(always)]
    pub fn usages(&self, block: Block) -> &[Usage] {
        &self.usages[block.start as usize..block.end as usize]
    }

    /// Finds or decodes the block at `pc`.
    pub fn prepare(&mut self, pc: u64, memory: &Memory, watcher: &Watcher) -> Result<Block, Fault> {
        let block = match self.all.get(&pc) {
            Some(&block) => block,
            None => self.translate(pc, memory, watcher)?,
        };
        if !watcher.stops_at(pc) {
            self.recent[slot(pc)] = block;
        }
        Ok(block)
    }

    fn decode(&self, bits: u32, pc: u32, position: u8) -> Op {
        let op = decode(bits, pc, position);
        if self.has_ime && field(bits, 6, 0) == IME_OPCODE {
            Op { kind: Kind::Vector(Scalars::None), ..op }
        } else {
            op
        }
    }

    fn translate(&mut self, pc: u64, memory: &Memory, watcher: &Watcher) -> Result<Block, Fault> {
        if self.ops.len() > MAX_OPS {
            self.clear();
        }
        let start = self.ops.len() as u32;
        let mut op = self.decode(memory.fetch(pc)?, pc as u32, 0);
        while !op.kind.ends_block() {
            self.ops.push(op);
            let (next, position) = (op.next_pc(), op.position + 1);
            match memory.fetch(next) {
                Ok(bits) if position < MAX_BLOCK_LENGTH && !watcher.stops_at(next) => {
                    op = self.decode(bits, next as u32, position);
                }
                // It takes the place of the last instruction, which is thereby counted once.
                _ => {
                    op.kind = Kind::FallThrough;
                    break;
                }
            }
        }
        self.ops.push(op);
        self.usages.extend(Usage::of_block(&self.ops[start as usize..]));
        let block = Block { pc, start, end: self.ops.len() as u32 };
        self.all.insert(pc, block);
        Ok(block)
    }
}

#[inline(always)]
fn slot(pc: u64) -> usize {
    (pc >> 1) as usize % RECENT_SLOTS
}
