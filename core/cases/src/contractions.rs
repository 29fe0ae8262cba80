//! Matrix products and convolutions of every form.

use crate::Program;
use fastrand::Rng;
use merlin_buffer::Scalar::{Float, Int};
use merlin_buffer::op::{Contract, Convolve, Stage, Window, ZeroPoints};
use merlin_buffer::{DType, Op};

#[derive(Clone, Debug)]
pub struct Case {
    pub form: Form,
    pub batch: usize,
    pub channels: usize,
    pub filters: usize,
    pub operands: [DType; 2],
    pub zero_points: ZeroPoints,
    pub known_weights: bool,
    pub bias: bool,
    pub stages: Vec<Stage>,
    pub result: DType,
}

#[derive(Clone, Debug)]
pub enum Form {
    Product { rows: usize, batched_weights: bool },
    Convolution { image: [usize; 2], window: Window, groups: usize },
}

impl Case {
    pub fn product(rows: usize, channels: usize, filters: usize) -> Self {
        Self {
            form: Form::Product { rows, batched_weights: false },
            batch: 1,
            channels,
            filters,
            operands: [DType::I8; 2],
            zero_points: ZeroPoints::default(),
            known_weights: false,
            bias: false,
            stages: Vec::new(),
            result: DType::I32,
        }
    }

    pub fn convolution(image: [usize; 2], channels: usize, filters: usize, window: Window) -> Self {
        Self { form: Form::Convolution { image, window, groups: 1 }, ..Self::product(1, channels, filters) }
    }

    pub fn random(random: &mut Rng) -> Self {
        let mut case =
            if random.u8(..3) == 0 { Self::random_product(random) } else { Self::random_convolution(random) };
        (case.batch, case.known_weights, case.bias) = (random.usize(1..=4).div_ceil(3), random.bool(), random.bool());
        if random.u8(..4) == 0 {
            case.operands = [(); 2].map(|()| if random.bool() { DType::U8 } else { DType::I8 });
            let [lhs, rhs] =
                case.operands.map(|dtype| dtype.range().unwrap()).map(|(low, high)| low as i32..=high as i32);
            let count = [0, 1, case.all_filters()][random.usize(..3)];
            case.zero_points =
                ZeroPoints { lhs: random.i32(lhs), rhs: (0..count).map(|_| random.i32(rhs.clone())).collect() };
        }
        case.add_random_stages(random);
        case
    }

    fn random_product(random: &mut Rng) -> Self {
        let form = Form::Product { rows: size(random, 200), batched_weights: random.bool() };
        Self { form, ..Self::product(1, size(random, 400), size(random, 150)) }
    }

    fn random_convolution(random: &mut Rng) -> Self {
        let (window, image) = loop {
            let mut pair = |low: usize, high: usize| [(); 2].map(|()| low + size(random, high + 1 - low) - 1);
            let (size, stride, dilation) = (pair(1, 6), pair(1, 3), pair(1, 3));
            let window = Window { size, stride, dilation, pad_before: pair(0, 3), pad_after: pair(0, 3) };
            let image = pair(1, 40);
            if window.positions(image).is_some() {
                break (window, image);
            }
        };
        let groups = if random.u8(..4) == 0 { size(random, 24) } else { 1 };
        let form = Form::Convolution { image, window, groups };
        Self { form, ..Self::product(1, size(random, 80 / groups), size(random, 80 / groups)) }
    }

    fn add_random_stages(&mut self, random: &mut Rng) {
        // A scale that spreads full-range sums over int8, so that saturation does not hide wrong ones.
        let spread = 0.01 / (self.depth() as f32).sqrt();
        match random.u8(..10) {
            0 | 1 => {}
            2 => self.stages.push(Stage::Shift(-spread.log2() as u32)),
            3 => self.stages.extend([
                Stage::Scale((0..self.all_filters()).map(|_| spread * (0.5 + random.f32())).collect()),
                Stage::Offset(random.i32(-20..20)),
            ]),
            // A power of two makes ties.
            4 => self.stages.push(Stage::Scale(vec![spread.log2().round().exp2()])),
            _ => self.stages.push(Stage::Scale(vec![spread * (0.5 + random.f32())])),
        }
        self.result = if self.stages.is_empty() { DType::I32 } else { DType::I8 };
        if random.bool() {
            self.stages.push(Stage::Clamp { min: Some(Int(0)), max: None });
        }
        let (size, stride) = (random.usize(2..=3), random.usize(1..=3));
        let mut pads = || [(); 2].map(|()| random.usize(..size));
        let pool = Window { stride: [stride; 2], pad_before: pads(), pad_after: pads(), ..Window::dense([size; 2]) };
        if self.image().and_then(|image| pool.positions(image)).is_some() && random.u8(..3) == 0 {
            self.stages.push(Stage::MaxPool { window: pool, pad_value: Int(if random.bool() { 0 } else { -128 }) });
        }
    }

    /// Gives both axes the lesser stride and dilation, which leaves at least as many positions.
    pub fn even_out(&mut self) {
        if let Form::Convolution { window, .. } = &mut self.form {
            [window.stride, window.dilation] = [window.stride, window.dilation].map(|[y, x]| [y.min(x); 2]);
        }
    }

    pub fn in_floats(self, dtype: DType) -> Self {
        let stage = |stage: Stage| match stage {
            Stage::Shift(_) | Stage::Offset(_) => None,
            Stage::Clamp { .. } => Some(Stage::Clamp { min: Some(Float(0.0)), max: Some(Float(6.0)) }),
            Stage::MaxPool { window, .. } => Some(Stage::MaxPool { window, pad_value: Float(f64::NEG_INFINITY) }),
            stage => Some(stage),
        };
        let stages = self.stages.into_iter().filter_map(stage).collect();
        Self { operands: [dtype; 2], zero_points: ZeroPoints::default(), stages, result: dtype, ..self }
    }

    pub fn add_to(&self, program: &mut Program) {
        let (input_shape, weights_shape, result_shape) = match self.form {
            Form::Product { rows, batched_weights } => {
                let weights = [self.batch, self.channels, self.filters][usize::from(!batched_weights)..].to_vec();
                (vec![self.batch, rows, self.channels], weights, vec![self.batch, rows, self.filters])
            }
            Form::Convolution { image: [height, width], window, groups } => {
                let [rows, columns] = self.image().unwrap();
                let weights = vec![window.size[0], window.size[1], self.channels, self.all_filters()];
                let input = vec![self.batch, height, width, groups * self.channels];
                (input, weights, vec![self.batch, rows, columns, self.all_filters()])
            }
        };
        let input = program.random_tensor(&input_shape, self.operands[0], false);
        let weights = program.random_tensor(&weights_shape, self.operands[1], self.known_weights);
        let sums = if self.result == DType::F64 {
            DType::F64
        } else if self.result.is_float() {
            DType::F32
        } else {
            DType::I32
        };
        let bias =
            self.bias.then(|| Stage::Bias(program.random_tensor(&[self.all_filters()], sums, self.known_weights)));
        let (epilogue, zero_points) = (bias.into_iter().chain(self.stages.clone()).collect(), self.zero_points.clone());
        let op = match self.form {
            Form::Product { .. } => Op::Contract(Contract { lhs: input, rhs: weights, zero_points, epilogue }),
            Form::Convolution { window, groups, .. } => {
                Op::Convolve(Convolve { input, weights, window, groups, zero_points, epilogue })
            }
        };
        program.result(op, &result_shape, self.result, format!("{self:?}"));
    }

    fn all_filters(&self) -> usize {
        self.filters * if let Form::Convolution { groups, .. } = self.form { groups } else { 1 }
    }

    fn depth(&self) -> usize {
        self.channels * if let Form::Convolution { window, .. } = self.form { window.size.iter().product() } else { 1 }
    }

    /// The size of a convolution's result after the stages so far.
    fn image(&self) -> Option<[usize; 2]> {
        let Form::Convolution { image, window, .. } = self.form else { return None };
        self.stages.iter().try_fold(window.positions(image)?, |image, stage| match stage {
            Stage::MaxPool { window, .. } => window.positions(image),
            _ => Some(image),
        })
    }
}

/// From 1 to `most`, favouring small sizes.
fn size(random: &mut Rng, most: usize) -> usize {
    let bound = if random.u8(..3) == 0 { random.usize(1..=most) } else { most };
    random.usize(1..=bound)
}
