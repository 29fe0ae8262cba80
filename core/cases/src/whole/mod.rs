//! Whole programs: a few layers that feed each other, in any of the spellings that a front end may give them.
//!
//! Each command is evaluated as it is written. Scales are therefore fitted to the values that they meet, and a layer
//! whose result would hide a fault, being all zeros or all saturated, is drawn again.

mod draft;
mod maps;
mod products;
mod upstream;

use draft::Draft;
use merlin_buffer::{DType, Tensor};
use merlin_upstream::Document;

/// What makes programs worth running on some hardware.
#[derive(Clone, Copy, Debug)]
pub struct Palette<'a> {
    /// The types of inputs and operands. One that is repeated is chosen more often.
    pub types: &'a [DType],
    /// The side of an array, or the lanes of a register. Extents gather around it.
    pub edge: usize,
}

/// A program whose inputs hold their values, so that its JSON runs as it is.
#[derive(Clone, Debug, PartialEq)]
pub struct Whole {
    pub seed: u64,
    /// The name of each tensor starts with [`Self::prefix`].
    pub buffer: Document,
    /// What the reference makes of each output.
    pub results: Vec<Tensor>,
}

/// Adds a layer that reads the named tensor, and names its result.
type Layer = fn(&mut Draft, &str) -> String;

/// Each kind of layer, and how often it is drawn.
const LAYERS: [(Layer, usize); 11] = [
    (products::product, 6),
    (products::convolution, 6),
    (upstream::product, 3),
    (upstream::convolution, 1),
    (upstream::map, 2),
    (products::pool, 2),
    (maps::add, 3),
    (maps::movement, 2),
    (maps::activation, 1),
    (maps::reduction, 1),
    (maps::nest, 1),
];

impl Whole {
    pub fn random(seed: u64, palette: Palette) -> Self {
        let mut draft = Draft::new(seed, palette);
        let layers: Vec<_> = LAYERS.into_iter().flat_map(|(layer, count)| [layer].repeat(count)).collect();
        let mut chain = vec![draft.first_input()];
        let length = draft.pick(&[2, 2, 2, 2, 2, 2, 2, 3, 3, 5]);
        while chain.len() <= length {
            // Going back makes a branch, whose source has to outlive the layers between.
            let source = &chain[if draft.one_in(4) { draft.random().usize(..chain.len()) } else { chain.len() - 1 }];
            let layer = draft.pick(&layers);
            let result = draft.attempt(|draft| layer(draft, source));
            chain.extend(result);
        }
        let (buffer, results) = draft.finish(&chain[1..]);
        Self { seed, buffer, results }
    }

    pub fn prefix(seed: u64) -> String {
        format!("p{seed}_")
    }
}

/// One buffer that runs the programs in turn. They share only the arena, and whatever the hardware remembers.
pub fn joined(programs: &[Whole]) -> Document {
    let mut all = Document::default();
    for Document { buffer, steps } in programs.iter().map(|program| &program.buffer) {
        all.buffer.tensors.extend(buffer.tensors.clone());
        all.steps.extend_from_slice(steps);
        all.buffer.outputs.get_or_insert_default().extend(buffer.outputs.iter().flatten().cloned());
    }
    all
}

/// Whether a quarter of the elements, or more, are finite and neither zero, a limit of their type nor the first one.
pub fn is_varied(tensor: &Tensor) -> bool {
    let limits = tensor.dtype().range().filter(|_| tensor.dtype() != DType::I1).unwrap_or_default();
    let (count, first) = (tensor.ty().elements(), tensor.get(0).as_f64());
    let dull = [0.0, limits.0 as f64, limits.1 as f64, if count > 1 { first } else { 0.0 }];
    let values = tensor.values().map(|value| value.as_f64());
    4 * values.filter(|value| value.is_finite() && !dull.contains(value)).count() >= count
}

#[cfg(test)]
mod tests {
    use super::*;
    use merlin_buffer::DType::*;
    use merlin_buffer::{Scalar, TensorType};
    use merlin_upstream::Step;
    use std::collections::BTreeSet;

    const PALETTE: Palette = Palette { types: &[I8, I8, U8, I16, I32, F16, F32, F64], edge: 4 };

    #[test]
    fn programs_verify_keep_their_results_when_joined_and_use_every_op() {
        let programs: Vec<_> = (0..800).map(|seed| Whole::random(seed, PALETTE)).collect();
        assert_eq!(programs[7], Whole::random(7, PALETTE));
        let all = joined(&programs).verify().unwrap();
        let results: Vec<_> = programs.into_iter().flat_map(|program| program.results).collect();
        assert_eq!(all.evaluate(&all.lowered().default_inputs()), results);
        let kind = |step: &Step| match step {
            Step::Upstream(instruction) => instruction.op.opcode(),
            Step::Ours(command) => command.op.kind(),
        };
        let kinds: BTreeSet<_> = all.document().steps.iter().map(kind).collect();
        assert_eq!(kinds.len(), 7 + 21, "seven kinds are ours, and the others upstream's: {kinds:?}");
    }

    #[test]
    fn zeros_limits_and_repeats_are_not_varied() {
        let varied = |dtype, values: [f64; 5]| {
            is_varied(&Tensor::from_fn(TensorType::new([5], dtype), |index| Scalar::Float(values[index])))
        };
        assert!(varied(I8, [0.0, 0.0, 127.0, 5.0, -3.0]));
        assert!(!varied(I8, [0.0, -128.0, 127.0, 127.0, -3.0]));
        assert!(!varied(I8, [9.0; 5]));
        assert!(!varied(F32, [1.0, f64::NAN, f64::INFINITY, 0.0, 2.0]));
    }
}
