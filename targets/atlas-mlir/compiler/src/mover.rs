//! The mover: the code that feeds the DMA. It is a coroutine, which runs in the turns that kernels leave it.
//!
//! A job is one call of a [`Transfer`]. It goes through the channels in rounds, waiting on each before it launches there, and
//! ends on a whole round. So once its first round is over, the job before it has arrived.

use crate::code::registers::mover::{BYTES, COUNTER, DRAM, LINK, OWN, SPARE, VMEM};
use crate::code::registers::{JOBS_DONE, JOBS_LAUNCHED, KERNEL_PC, MOVER_PC, NOT_BEFORE, ZERO};
use crate::code::{self, IMMEDIATES, NOP, TURN, WORD, add_immediate, branch, of, with};
use merlin_atlas_hardware::op::{Alu, Condition, Update};
use merlin_atlas_hardware::{CHANNELS, Instruction, LINE_BYTES, LONGEST_TRANSFER, Op};

const CYCLE_COUNTER: i32 = 0xc00;
/// The jumps to the mover and back.
const JUMPS: usize = 4;

/// The memory that code is tuned for. It is right on any.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Dram {
    /// A little under the time of a line, so that the DMA's queue tends to fill.
    line_cycles: f64,
    /// As many as the DMA takes in a turn, or the mover can launch in one.
    lines_per_turn: usize,
}

impl Dram {
    pub const SOC: Self = Self { line_cycles: 21.0, lines_per_turn: 2 };
    pub const IDEAL: Self = Self { line_cycles: 0.5, lines_per_turn: 6 };
}

/// Its arguments are an address in VMEM and one in DRAM, both in bytes.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Transfer {
    Walk(Walk),
    Patches(Patches),
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Walk {
    pub is_load: bool,
    /// Of each launch.
    pub bytes: usize,
    /// Outer, then inner: a count, and the bytes from one step to the next in VMEM and in DRAM.
    pub loops: [(usize, [usize; 2]); 2],
}

/// Loads some lines of the pixel that one cell of a window covers, for a run of the window's positions.
/// It also takes the [`PATCH_ARGUMENTS`].
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Patches {
    /// A multiple of the channels of the DMA.
    pub pixels: usize,
    pub lines: usize,
    /// In VMEM, from one line of a pixel to the next.
    pub plane_bytes: usize,
    pub pixel_bytes: usize,
    pub image: [usize; 2],
    pub stride: [usize; 2],
    /// The positions in a row.
    pub across: usize,
}

/// The first pixel's row and column, the positions left in its row, and the address of lines of padding.
pub const PATCH_ARGUMENTS: [u8; 4] = [OWN[0], OWN[1], OWN[2], OWN[3]];

pub fn wait(channel: usize) -> Instruction {
    with(Op::DmaWait, 0, 0, channel as i32)
}

pub fn read_cycles(register: u8) -> Instruction {
    with(Op::Csr(Update::Set), register, ZERO, CYCLE_COUNTER)
}

/// Ends a turn that had no work in it.
pub const IDLE: Instruction = with(Op::Jalr, MOVER_PC, KERNEL_PC, 1);

impl Transfer {
    pub fn is_load(&self) -> bool {
        !matches!(self, Self::Walk(Walk { is_load: false, .. }))
    }

    pub fn name(&self) -> &'static str {
        match self {
            Self::Walk(Walk { is_load, .. }) => ["store", "load"][usize::from(*is_load)],
            Self::Patches(_) => "patches",
        }
    }

    pub fn instructions(&self, dram: Dram) -> Vec<Instruction> {
        let mut writer = Writer { words: Vec::new(), dram, channel: 0, turn_start: 0, lines_in_turn: 0 };
        match self {
            Self::Walk(walk) => writer.walk(walk),
            Self::Patches(patches) => writer.patches(patches),
        }
        writer.words.extend([with(Op::Jalr, ZERO, LINK, 1), add_immediate(JOBS_LAUNCHED, JOBS_LAUNCHED, 1)]);
        writer.words
    }
}

struct Writer {
    words: Vec<Instruction>,
    dram: Dram,
    /// That of the next launch.
    channel: usize,
    /// All the words from here on run in the present turn.
    turn_start: usize,
    lines_in_turn: usize,
}

impl Writer {
    fn walk(&mut self, &Walk { is_load, bytes, loops: [(planes, plane_steps), (count, steps)] }: &Walk) {
        // A fast memory would be done with short launches before the next.
        let is_one = steps == [bytes; 2] && count * bytes <= LONGEST_TRANSFER && self.dram.line_cycles < 1.0;
        let (count, bytes) = if is_one { (1, count * bytes) } else { (count, bytes) };
        let [vmem_step, dram_step, planes_left, word_address, ..] = OWN;
        let is_in_words = [steps[0], plane_steps[0]].iter().all(|step| step.is_multiple_of(WORD as usize));
        let in_units = |[vmem, dram]: [i32; 2]| [if is_in_words { vmem / WORD } else { vmem }, dram];
        let to_words = |register| with(Op::AluImmediate(Alu::ShiftRight), register, VMEM, 2);
        self.words.extend(code::set(BYTES, bytes as i32).into_iter().chain(is_in_words.then(|| to_words(VMEM))));
        let [vmem, dram] = in_units(steps.map(|it| it as i32));
        let advance = [self.stepping(VMEM, vmem, vmem_step), self.stepping(DRAM, dram, dram_step)];
        let launches = |this: &mut Self, count| {
            for _ in 0..count {
                this.words.extend((!is_in_words).then(|| to_words(word_address)));
                this.launch(is_load, [if is_in_words { VMEM } else { word_address }, DRAM], bytes, &advance);
            }
        };
        // Three rounds of single lines fill whole turns.
        let unrolled = if bytes == LINE_BYTES { 3 * CHANNELS } else { CHANNELS };
        self.repeat(planes, planes_left, |this| {
            this.repeat(count / unrolled, COUNTER, |this| launches(this, unrolled));
            launches(this, count % unrolled);
            this.end_round();
            let back = in_units([0, 1].map(|it| plane_steps[it] as i32 - (count * steps[it]) as i32));
            for (pointer, amount) in [VMEM, DRAM].into_iter().zip(back).filter(|_| planes > 1) {
                this.words.extend(code::add(pointer, amount, SPARE));
            }
        });
    }

    fn patches(&mut self, patches: &Patches) {
        let &Patches { pixels, lines, plane_bytes, pixel_bytes, image, stride, across } = patches;
        let [y, x, left, padding, source, plane_step] = OWN;
        self.words.extend([
            add_immediate(BYTES, ZERO, LINE_BYTES as i32),
            with(Op::AluImmediate(Alu::ShiftRight), VMEM, VMEM, 2),
        ]);
        let advance = [
            self.stepping(VMEM, plane_bytes as i32 / WORD, plane_step),
            add_immediate(source, source, LINE_BYTES as i32),
        ];
        let add = |register, amount: i64| code::add(register, amount as i32, SPARE);
        let (row_span, pixel_step) = ((across * stride[1]) as i64, (stride[1] * pixel_bytes) as i64);
        let next_row = [
            add(y, stride[0] as i64),
            add(x, -row_span),
            add(DRAM, ((stride[0] * image[1]) as i64 - row_span) * pixel_bytes as i64),
            code::set(left, across as i32),
        ]
        .concat();
        let unrolled = (1..=CHANNELS).find(|pixels| (pixels * lines).is_multiple_of(CHANNELS)).unwrap_or(CHANNELS);
        self.repeat(pixels / unrolled, COUNTER, |this| {
            for _ in 0..unrolled {
                // A negative coordinate is a large unsigned one.
                let [height, width] = image.map(|extent| code::set(SPARE, extent as i32));
                let of_x =
                    [width, vec![branch(Condition::GeUnsigned, x, SPARE, 3), NOP, add_immediate(source, DRAM, 0)]]
                        .concat();
                this.words.extend(height);
                this.words.extend([
                    branch(Condition::GeUnsigned, y, SPARE, 2 + of_x.len() as i32),
                    add_immediate(source, padding, 0),
                ]);
                this.skippable(of_x);
                (0..lines).for_each(|_| this.launch(true, [VMEM, source], LINE_BYTES, &advance));
                this.words.extend(add(VMEM, (LINE_BYTES as i64 - (lines * plane_bytes) as i64) / i64::from(WORD)));
                this.words.extend([add(DRAM, pixel_step), add(x, stride[1] as i64), add(left, -1)].concat());
                this.words.extend([branch(Condition::Ne, left, ZERO, 2 + next_row.len() as i32), NOP]);
                this.skippable(next_row.clone());
            }
        });
    }

    /// One instruction that moves a pointer on. A large step is kept in a register.
    fn stepping(&mut self, pointer: u8, step: i32, register: u8) -> Instruction {
        if IMMEDIATES.contains(&step) {
            return add_immediate(pointer, pointer, step);
        }
        self.words.extend(code::set(register, step));
        of(Op::Alu(Alu::Add), pointer, pointer, register)
    }

    /// Words that a branch may go past, and that so count for nothing in the turn.
    fn skippable(&mut self, words: Vec<Instruction>) {
        self.turn_start += words.len();
        self.words.extend(words);
    }

    /// A wait would hold the kernel up for as long as a transfer takes. So long ones go by the clock, and short ones a few in a turn.
    fn launch(&mut self, is_load: bool, [vmem, dram]: [u8; 2], bytes: usize, advance: &[Instruction]) {
        let lines = bytes / LINE_BYTES;
        let is_long = lines > self.dram.lines_per_turn;
        if is_long {
            let early = branch(Condition::Lt, SPARE, ZERO, -4);
            self.words.extend([with(Op::Jal, ZERO, 0, 4), NOP, IDLE, NOP, read_cycles(SPARE)]);
            self.words.extend([of(Op::Alu(Alu::Sub), SPARE, SPARE, NOT_BEFORE), early, NOP]);
        }
        let launch = if is_load { of(Op::DmaLoad, vmem, dram, BYTES) } else { of(Op::DmaStore, dram, vmem, BYTES) };
        self.words.extend([wait(self.channel), Instruction { immediate: self.channel as i32, ..launch }]);
        self.words.extend(advance);
        self.next_channel();
        if is_long {
            self.words.push(read_cycles(NOT_BEFORE));
            self.words.extend(code::add(NOT_BEFORE, (lines as f64 * self.dram.line_cycles) as i32, SPARE));
            return;
        }
        self.lines_in_turn += lines;
        if self.lines_in_turn >= self.dram.lines_per_turn {
            let last = self.words.pop();
            self.end_turn(last);
        }
    }

    fn next_channel(&mut self) {
        self.channel = (self.channel + 1) % CHANNELS;
        self.words.extend((self.channel == 0).then(|| add_immediate(JOBS_DONE, JOBS_LAUNCHED, 0)));
    }

    fn end_round(&mut self) {
        while self.channel != 0 {
            self.words.push(wait(self.channel));
            self.next_channel();
        }
    }

    /// The kernel counts on a whole turn having passed. The `last` word goes into the jump's delay slot.
    fn end_turn(&mut self, last: Option<Instruction>) {
        let missing = (TURN as usize).saturating_sub(JUMPS + self.words.len() - self.turn_start);
        self.words.extend((missing > 0).then(|| with(Op::Delay, 0, 0, missing as i32 - 1)));
        self.words.extend([Instruction { immediate: 2, ..IDLE }, last.unwrap_or(NOP)]);
        (self.turn_start, self.lines_in_turn) = (self.words.len(), 0);
    }

    /// The body must end on a whole round.
    fn repeat(&mut self, count: usize, counter: u8, body: impl FnOnce(&mut Self)) {
        match count {
            0 => {}
            1 => body(self),
            _ => {
                self.words.extend(code::set(counter, count as i32 - 1));
                let start = self.words.len();
                (self.turn_start, self.lines_in_turn) = (start, 0);
                body(self);
                if self.lines_in_turn > self.dram.lines_per_turn / 2 {
                    self.end_turn(None);
                }
                self.words.extend(code::loop_end(
                    counter,
                    self.words.len() - start,
                    add_immediate(counter, counter, -1),
                ));
            }
        }
    }
}
