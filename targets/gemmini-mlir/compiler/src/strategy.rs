//! The ways to compute a problem: in one of its forms, by one kind of instruction.

use crate::emit::{self, Memory, PaddedRows};
use crate::isa::{Instructions, task};
use crate::known_terms::KnownTerms;
use crate::problem::{Axis, Correction, Problem, Readout, Strides, WeightStrides};
use crate::schedule::{self, LoopSchedule, Schedule};
use merlin_codegen::Decline;
use merlin_codegen::ir::{Address, Base, Builder, Constant, Function, FunctionKind};
use merlin_gemmini_hardware::Hardware;

/// Whether products and convolutions become single instructions or the hardware's loops.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Loops {
    Risc,
    /// Loops wherever they can express the work.
    Cisc,
    /// Whichever is estimated to be quicker.
    Auto,
    /// As `Auto`, without the convolution loop, whose encoding differs between versions of Gemmini.
    #[default]
    AutoPortable,
}

impl Loops {
    pub const NAMES: [&str; 3] = ["risc", "cisc", "auto"];

    /// `None` for an unknown name.
    pub fn chosen(name: Option<&str>, isa_is_given: bool) -> Option<Self> {
        match name.unwrap_or("auto") {
            "risc" => Some(Self::Risc),
            "cisc" => Some(Self::Cisc),
            "auto" => Some(if isa_is_given { Self::Auto } else { Self::AutoPortable }),
            _ => None,
        }
    }
}

pub const NO_ROOM: &str = "the scratchpad or the accumulator cannot hold two tiles";

#[derive(Clone)]
pub struct Strategy {
    tiles: Tiles,
    /// A copy of the input that the tiles read instead.
    padded: Option<PaddedRows>,
    /// Whether single transfers are spread among the passes.
    is_paced: bool,
}

#[derive(Clone)]
#[expect(clippy::large_enum_variant, reason = "a layer has only a few strategies")]
enum Tiles {
    Singles(Schedule),
    Loops(LoopSchedule),
}

impl Strategy {
    /// The cheapest of each kind, the lowest estimate first. There is none if no tile fits. `name` is for the log.
    pub fn candidates(name: &str, problem: &Problem, hardware: &Hardware, loops: Loops) -> Vec<Self> {
        let folded = with_kernel_rows_as_channels(problem);
        let forms: Vec<_> = [(problem.clone(), None)].into_iter().chain(folded).collect();
        let singles = || {
            let of_form = |(problem, padded): &(Problem, Option<PaddedRows>)| {
                Self::each(schedule::search(problem, hardware), Tiles::Singles, padded)
            };
            forms.iter().flat_map(of_form).collect::<Vec<_>>()
        };
        let mut strategies = match loops {
            Loops::Risc => singles(),
            Loops::Cisc => Self::looped(&forms, hardware, loops).unwrap_or_else(|reason| {
                tracing::debug!(layer = name, reason = reason.to_string(), "stays in single instructions");
                singles()
            }),
            Loops::Auto | Loops::AutoPortable => {
                [singles(), Self::looped(&forms, hardware, loops).unwrap_or_default()].concat()
            }
        };
        strategies.sort_by_cached_key(Self::cost);
        strategies
    }

    /// The strategies of loops, or why the first form has none.
    fn looped(
        forms: &[(Problem, Option<PaddedRows>)],
        hardware: &Hardware,
        loops: Loops,
    ) -> Result<Vec<Self>, Decline> {
        let (mut strategies, mut refusal) = (Vec::new(), None);
        for (problem, padded) in forms {
            match LoopSchedule::search(problem, hardware, loops != Loops::AutoPortable) {
                Ok(schedules) => strategies.extend(Self::each(schedules, Tiles::Loops, padded)),
                Err(reason) => refusal = refusal.or(Some(reason)),
            }
        }
        // Someone who asks for loops expects a convolution to use its own.
        let convolves = |it: &Self| matches!(&it.tiles, Tiles::Loops(schedule) if schedule.convolution.is_some());
        if loops == Loops::Cisc && strategies.iter().any(convolves) {
            strategies.retain(convolves);
        }
        refusal.filter(|_| strategies.is_empty()).map_or(Ok(strategies), Err)
    }

    fn each<T>(schedules: Vec<T>, tiles: fn(T) -> Tiles, padded: &Option<PaddedRows>) -> Vec<Self> {
        schedules
            .into_iter()
            .map(|schedule| Self { tiles: tiles(schedule), padded: padded.clone(), is_paced: true })
            .collect()
    }

    /// The same for a problem that differs from its own only in its scales.
    pub fn with_scales_of(&self, problem: &Problem) -> Self {
        let mut strategy = self.clone();
        let (Tiles::Singles(Schedule { problem: own, .. }) | Tiles::Loops(LoopSchedule { problem: own, .. })) =
            &mut strategy.tiles;
        (own.readout, own.correction) = (problem.readout, problem.correction);
        strategy
    }

    /// The same with less code, if it has steps to overlap. No estimate tells whether that is quicker.
    pub fn unpaced(&self) -> Option<Self> {
        self.schedule().filter(|it| it.tiles() * it.chunks() > 1).map(|_| Self { is_paced: false, ..self.clone() })
    }

    pub fn log(&self, name: &str) {
        let estimate = self.cost();
        match &self.tiles {
            Tiles::Singles(schedule) => {
                tracing::debug!(layer = name, tiling = ?schedule.tiling, paced = self.is_paced, estimate, "scheduled")
            }
            Tiles::Loops(schedule) => {
                let (instruction, tiling) = (schedule.op().name, schedule.tiling);
                tracing::debug!(layer = name, instruction, ?tiling, estimate, "scheduled");
            }
        }
    }

    /// Its commands as a function to be timed, with a parameter for each tensor.
    pub fn rehearsal(&self, hardware: &Hardware) -> Function {
        let (Tiles::Singles(Schedule { problem, .. }) | Tiles::Loops(LoopSchedule { problem, .. })) = &self.tiles;
        let mut code = Builder::default();
        let mut tensor = || code.pointer_parameter("tensor", true);
        let memory = Memory {
            bias: problem.bias.map(|_| tensor()),
            padding: if problem.pads_with_zero { Address::of(Base::Null) } else { tensor() },
            scales: matches!(problem.readout, Readout::PerFilter { .. }).then(&mut tensor),
            fine_scales: (problem.correction == Correction::Dither { scale: None }).then(&mut tensor),
            least: problem.axes[0].pool.pads_low.then(&mut tensor),
            constant_terms: problem.has_constant_terms.then(&mut tensor),
            correction: (problem.correction != Correction::None).then(|| [tensor(), tensor()]),
            ..Memory::new(tensor(), tensor(), tensor())
        };
        let (turned, [copies @ .., identity, result]) = (memory.output.clone(), [(); 4].map(|()| tensor()));
        self.emit(&mut code, hardware, memory, copies, &|code, band| {
            if problem.is_turned {
                code.fence();
                emit::turn_back(code, band, [&turned, &identity, &result]);
            }
        });
        code.finish("rehearsal", FunctionKind::Layer, "")
    }

    /// `None` for the hardware's loops.
    pub fn schedule(&self) -> Option<&Schedule> {
        if let Tiles::Singles(schedule) = &self.tiles { Some(schedule) } else { None }
    }

    pub fn cost(&self) -> u64 {
        let tiles = match &self.tiles {
            Tiles::Singles(schedule) => schedule.cost(),
            Tiles::Loops(schedule) => schedule.cost(),
        };
        tiles + self.padded.as_ref().map_or(0, PaddedRows::cost)
    }

    /// Known weights, laid out as the tiles load them.
    pub fn arrange_weights(&self, terms: KnownTerms) -> Constant {
        match &self.tiles {
            Tiles::Singles(schedule) => {
                let schedule = schedule.clone();
                Constant::deferred(emit::packed_bytes(&schedule), move || emit::pack_weights(&schedule, &terms.bytes()))
            }
            Tiles::Loops(schedule) => {
                let past = schedule.bytes_read_past_weights();
                Constant::deferred(terms.size() + past, move || [&terms.bytes()[..], &vec![0; past]].concat())
            }
        }
    }

    /// The sizes of the copies that it makes of the input and of the weights. Zero is none.
    pub fn scratch_bytes(&self) -> [usize; 2] {
        let weights = match &self.tiles {
            Tiles::Singles(_) => None,
            Tiles::Loops(loops) => loops.copied_weight_bytes().map(|bytes| bytes + loops.bytes_read_past_weights()),
        };
        [self.padded.as_ref().map_or(0, |rows| rows.count * rows.pitch), weights.unwrap_or(0)]
    }

    /// Writes the accelerator's tasks. The two addresses have room for the copies. `finish` follows each band of single
    /// instructions.
    pub fn emit(
        &self,
        code: &mut Builder,
        hardware: &Hardware,
        mut memory: Memory,
        [input, weights]: [Address; 2],
        finish: &dyn Fn(&mut Builder, &Schedule),
    ) {
        if let Some(rows) = &self.padded {
            task(code, |code| rows.emit(code, hardware, &memory.input, &memory.padding, &input));
            memory.input = input;
        }
        match &self.tiles {
            Tiles::Singles(schedule) => task(code, |code| {
                code.repeat_rolled("band", schedule.bands(), |code, band| {
                    let mut schedule = schedule.clone();
                    schedule.band_start = Some(code.bind("band", schedule.first_tile_of(&band)));
                    let pipeline = if self.is_paced { emit::pipeline } else { emit::unpaced };
                    pipeline(code, &schedule, &memory);
                    finish(code, &schedule);
                });
            }),
            Tiles::Loops(schedule) => {
                if let Some(bytes) = schedule.copied_weight_bytes() {
                    PaddedRows::copy_bytes(code, hardware, &memory.weights, &weights, bytes);
                    memory.weights = weights;
                }
                task(code, |code| emit::loops(code, schedule, &memory));
            }
        }
    }
}

/// With few channels, the array is fuller if it takes a whole row of the window in one pass. That row is
/// contiguous in memory, once any padding at the sides is there too.
fn with_kernel_rows_as_channels(problem: &Problem) -> Option<(Problem, Option<PaddedRows>)> {
    let ([rows, columns], pixel, weights) = (problem.axes, problem.channels, problem.weights);
    let passes = |channels: usize| channels.div_ceil(problem.pass_depth);
    let is_contiguous = columns.dilation == 1
        && problem.input.pixel[1] == pixel
        && (weights.tap[1], weights.is_rotated) == (pixel * weights.channel, false)
        && (!columns.is_padded() || problem.input.is_one_run(problem.images, [rows.input, columns.input]));
    if !is_contiguous
        || problem.instances > 1
        || problem.is_diagonal
        || passes(columns.taps * pixel) >= columns.taps * passes(pixel)
    {
        return None;
    }
    let padded = columns.is_padded().then(|| {
        let count = problem.images * rows.input;
        PaddedRows::new(count, columns.pad * pixel, columns.input * pixel, columns.reach() * pixel)
    });
    let (image, pitch) = match &padded {
        Some(padded) => (rows.input * padded.pitch, padded.pitch),
        None => (problem.input.image, problem.input.pixel[0]),
    };
    let folded = Problem {
        axes: [rows, Axis { pool: columns.pool, outputs: columns.outputs, ..Axis::pointwise(columns.sums) }],
        channels: columns.taps * pixel,
        input: Strides { instance: 0, image, pixel: [pitch, columns.stride * pixel] },
        weights: WeightStrides { tap: [weights.tap[0]; 2], ..weights },
        ..problem.clone()
    };
    Some((folded, padded))
}
