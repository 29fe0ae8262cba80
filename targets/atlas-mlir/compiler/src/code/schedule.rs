//! Orders a kernel's instructions and places each delay. Where one would be long, the mover gets a turn instead.

use super::gaps::Item;
use super::registers::{KERNEL_PC, MOVER_PC};
use super::{Code, NOP, Node, loop_end, with};
use merlin_atlas_hardware::timing::{LOAD_WRITES, LONGEST};
use merlin_atlas_hardware::{Instruction, Op};

/// The least cycles of a turn. It fits between two products.
pub const TURN: u32 = 28;
/// Those of the jumps there and back and of one test, which is all that a waiting mover does.
const IDLE_TURN: u32 = 6;

/// The instructions, after the last of which nothing is under way.
pub fn scheduled(code: &Code) -> Vec<Instruction> {
    let mut stretch = Stretch::default();
    stretch.nodes(&code.nodes);
    // The return takes two cycles more.
    stretch.wait_until(
        stretch.issued.iter().map(|(item, cycle)| cycle + i64::from(item.lifetime()) - 2).fold(0, i64::max),
    );
    stretch.words
}

/// Scheduled code. Its cycles are the fewest that it can take.
#[derive(Default)]
struct Stretch {
    words: Vec<Instruction>,
    now: i64,
    /// What holds anything, and when it issued. Those before cycle 0 are not its own.
    issued: Vec<(Item, i64)>,
}

impl Stretch {
    fn nodes(&mut self, nodes: &[Node]) {
        for node in nodes {
            match node {
                Node::Straight(instructions) => self.straight(instructions),
                Node::Loop { count, counter, body } => self.repeat(*count, *counter, body),
                Node::Turn => {
                    self.settle_loads();
                    self.turn(NOP, IDLE_TURN);
                }
            }
        }
    }

    /// List scheduling: of those that can go soonest, the one with the longest way still to go.
    fn straight(&mut self, instructions: &[Instruction]) {
        let items = Vec::from_iter(instructions.iter().copied().map(Item::new));
        let followers =
            |at: usize| Vec::from_iter((at + 1..items.len()).filter(|&later| items[at].feeds(&items[later])));
        let followers = Vec::from_iter((0..items.len()).map(followers));
        let (mut heights, mut awaited) = (vec![0; items.len()], vec![0; items.len()]);
        for at in (0..items.len()).rev() {
            let through = |&later: &usize| items[at].gap(&items[later]) + heights[later];
            heights[at] = followers[at].iter().map(through).fold(items[at].lifetime(), u32::max);
            followers[at].iter().for_each(|&later| awaited[later] += 1);
        }
        let mut ready = Vec::from_iter((0..items.len()).filter(|&at| awaited[at] == 0));
        let soonest = |this: &Self, ready: &[usize]| {
            ready.iter().map(|&at| (this.earliest(&items[at]), std::cmp::Reverse(heights[at]), at)).min()
        };
        while let Some((cycle, _, at)) = soonest(self, &ready) {
            self.wait_until(cycle);
            self.words.push(items[at].instruction);
            self.issued.extend(
                (items[at].lifetime() > 0 || items[at].op().bank_cycles().is_some())
                    .then(|| (items[at].clone(), cycle)),
            );
            self.now += 1;
            ready.retain(|&other| other != at);
            for &later in &followers[at] {
                awaited[later] -= 1;
                ready.extend((awaited[later] == 0).then_some(later));
            }
        }
    }

    fn recent(&self) -> impl Iterator<Item = &(Item, i64)> + Clone {
        self.issued.iter().rev().take_while(|(_, cycle)| cycle + i64::from(LONGEST) > self.now)
    }

    fn load_writes(&self) -> impl Iterator<Item = i64> + Clone {
        self.recent().filter(|(item, _)| item.op().is_scalar_load()).map(|(_, cycle)| cycle + i64::from(LOAD_WRITES))
    }

    fn clear_at(&self, item: &Item) -> i64 {
        self.recent().map(|(earlier, cycle)| cycle + i64::from(earlier.gap(item))).fold(self.now, i64::max)
    }

    fn earliest(&self, item: &Item) -> i64 {
        let cycle = self.clear_at(item);
        cycle + i64::from(item.writes_scalar_at_once() && self.load_writes().any(|write| write == cycle))
    }

    /// The one rule that a longer distance can break is that of a load's write, so no jump comes before that.
    fn settle_loads(&mut self) {
        self.delay(self.load_writes().fold(self.now, |end, write| end.max(write + 1)) - self.now);
    }

    fn wait_until(&mut self, cycle: i64) {
        if cycle - self.now >= i64::from(TURN + LOAD_WRITES) {
            self.settle_loads();
        }
        while cycle - self.now >= TURN.into() && self.load_writes().all(|write| write < self.now) {
            self.turn(with(Op::Delay, 0, 0, (TURN - IDLE_TURN - 1) as i32), TURN);
        }
        self.delay(cycle - self.now);
    }

    /// A mover that has worked for a whole turn skips `if_idle`.
    fn turn(&mut self, if_idle: Instruction, cycles: u32) {
        self.words.extend([with(Op::Jalr, KERNEL_PC, MOVER_PC, 1), NOP, if_idle]);
        self.now += i64::from(cycles);
    }

    fn delay(&mut self, cycles: i64) {
        self.words.extend((cycles > 0).then(|| with(Op::Delay, 0, 0, cycles as i32 - 1)));
        self.now += cycles.max(0);
    }

    fn repeat(&mut self, count: usize, counter: u8, nodes: &[Node]) {
        const BRANCH: i64 = 2;
        let after = |earlier: Option<&Self>| {
            let tail =
                earlier.iter().flat_map(|it| it.own().map(|(item, cycle)| (item.clone(), cycle - it.now - BRANCH)));
            let mut body = Self { issued: tail.collect(), ..Self::default() };
            body.nodes(nodes);
            body.settle_loads();
            body
        };
        // A first try shows what one round leaves under way for the next.
        let mut body = after(Some(&after(None)));
        body.wait_until(body.start_of(&body) - BRANCH);
        self.settle_loads();
        self.wait_until(self.start_of(&body));

        let round = body.now + BRANCH;
        let rounds = [0, count as i64 - 1].map(|number| self.now + number * round);
        self.issued.extend(
            rounds.into_iter().flat_map(|start| body.own().map(move |(item, cycle)| (item.clone(), start + cycle))),
        );
        self.now += count as i64 * round;
        self.words.extend(&body.words);
        self.words.extend(loop_end(counter, body.words.len(), NOP));
    }

    fn own(&self) -> impl Iterator<Item = &(Item, i64)> {
        self.issued.iter().filter(|(_, cycle)| *cycle >= 0)
    }

    /// The first cycle at which other code can follow this.
    fn start_of(&self, later: &Self) -> i64 {
        let head = later.own().take_while(|(_, cycle)| *cycle < LONGEST.into());
        head.map(|(item, cycle)| self.clear_at(item) - cycle).fold(self.now, i64::max)
    }
}
