//! Pools over windows and over whole images.

use super::products::offer;
use super::window::{Slide, as_window, channels_last, image_extents, slides};
use super::{Node, byte_sums};
use crate::builder::{Builder, Result, Value, check_table};
use merlin_buffer::generic::{Affine, Binary, Body, Comparison, Expr, Generic, NodeId};
use merlin_buffer::{DType, Op, Scalar, Tensor, TensorType};

pub fn max(node: &mut Node) -> Result<Value> {
    let input = node.input(0)?;
    let slides = slides(node, &input, None)?;
    if node.wants_output(1) {
        let column_major = node.flag("storage_order")?;
        let indices = places_of_maxima(node.builder(), &input, &slides, column_major)?;
        node.define_output(1, indices)?;
    }
    match as_window(&slides) {
        Ok(window) => channels_last(node.builder(), &input, |builder, image| builder.max_pool(image, window)),
        Err(_) => reduce(node.builder(), &input, &slides, Binary::Max),
    }
}

pub fn global_max(node: &mut Node) -> Result<Value> {
    let input = node.input(0)?;
    reduce(node.builder(), &input, &whole(&input)?, Binary::Max)
}

pub fn average(node: &mut Node) -> Result<Value> {
    let input = node.float_input(0)?;
    let (slides, counts_padding) = (slides(node, &input, None)?, node.flag("count_include_pad")?);
    mean(node, &input, &slides, counts_padding)
}

/// onnxruntime's quantised pool, to which the overhang of `ceil_mode` is padding like any other.
pub fn average_with_overhang(node: &mut Node) -> Result<Value> {
    let input = node.float_input(0)?;
    let padded = |slide: Slide| Slide { after: slide.after + slide.overhang, overhang: 0, ..slide };
    let slides: Vec<Slide> = slides(node, &input, None)?.into_iter().map(padded).collect();
    let counts_padding = node.flag("count_include_pad")?;
    mean(node, &input, &slides, counts_padding)
}

pub fn global_average(node: &mut Node) -> Result<Value> {
    let input = node.float_input(0)?;
    let image = image_extents(&input)?;
    if let Some(mean) = byte_sums::mean(node, &Vec::from_iter(2..input.rank()))? {
        return Ok(mean);
    }
    let builder = node.builder();
    let sum = builder.sum_trailing(&input, 2)?;
    let mean = builder.binary_with(Binary::Div, &sum, image.iter().product::<usize>() as f64)?;
    let mean = builder.cast(&mean, input.dtype())?;
    builder.view(&mean, &[&input.shape()[..2], &vec![1; image.len()]].concat())
}

pub fn lp(node: &mut Node) -> Result<Value> {
    let input = node.float_input(0)?;
    let slides = slides(node, &input, None)?;
    norm(node, &input, &slides)
}

pub fn global_lp(node: &mut Node) -> Result<Value> {
    let input = node.float_input(0)?;
    norm(node, &input, &whole(&input)?)
}

fn whole(image: &Value) -> Result<Vec<Slide>> {
    Ok(image_extents(image)?.iter().map(|&size| Slide { size, ..Slide::STILL }).collect())
}

fn mean(node: &mut Node, input: &Value, slides: &[Slide], counts_padding: bool) -> Result<Value> {
    let builder = node.builder();
    let wide = builder.cast(input, input.dtype().of_sums())?;
    let mut sums = reduce(builder, &wide, slides, Binary::Add)?;
    check_table(&TensorType::new(&sums.shape()[2..], sums.dtype()))?;
    // The cells that count at each position of each axis. The overhang of `ceil_mode` never does.
    let along = slides.iter().zip(&input.shape()[2..]).zip(&sums.shape()[2..]).map(|((slide, &extent), &positions)| {
        let end = slide.before + extent;
        let counted = if counts_padding { [0, end + slide.after] } else { [slide.before, end] };
        let count = |position: usize| {
            let cells_before = |edge: usize| edge.saturating_sub(position * slide.stride).div_ceil(slide.dilation);
            cells_before(counted[1]).min(slide.size) - cells_before(counted[0]).min(slide.size)
        };
        (0..positions).map(count).collect::<Vec<_>>()
    });
    let along: Vec<Vec<usize>> = along.collect();
    let is_even = along.iter().flat_map(|counts| counts.windows(2)).all(|pair| pair[0] == pair[1]);
    // One count joins the scale of an integer product. Several divide its sums.
    let divisor = if is_even { along.iter().map(|counts| counts[0]).fold(1, usize::saturating_mul) } else { 1 };
    if let Some(window) = as_window(slides).ok().filter(|_| divisor > 0)
        && let Some(product) = byte_sums::window_mean(node, window, divisor)?
    {
        sums = product.reals(node.builder())?;
        if is_even {
            offer(node, Some(product));
            return Ok(sums);
        }
    }
    let builder = node.builder();
    let ty = TensorType::new(if is_even { vec![1; along.len()] } else { sums.shape()[2..].to_vec() }, sums.dtype());
    let strides = ty.strides();
    let counts = builder.unnamed_constant(Tensor::from_fn(ty, |index| {
        let factors = along.iter().zip(&strides).map(|(counts, stride)| counts[index / stride % counts.len()] as f64);
        Scalar::Float(factors.product())
    }));
    let mean = builder.binary(Binary::Div, &sums, &counts)?;
    builder.cast(&mean, input.dtype())
}

fn norm(node: &mut Node, input: &Value, slides: &[Slide]) -> Result<Value> {
    let p = Some(node.int("p", 2)?).filter(|&p| p > 0).ok_or("attribute 'p' must be positive")? as f64;
    let (builder, wide) = (node.builder(), input.dtype().of_sums());
    let magnitudes = builder.formula([input], |[x]| x.cast(wide).abs())?;
    let powers = builder.binary_with(Binary::Pow, &magnitudes, p)?;
    let sums = reduce(builder, &powers, slides, Binary::Add)?;
    let roots = builder.binary_with(Binary::Pow, &sums, 1.0 / p)?;
    builder.cast(&roots, input.dtype())
}

/// The sum or the maximum of each window, to which padding adds nothing.
fn reduce(builder: &mut Builder, input: &Value, slides: &[Slide], op: Binary) -> Result<Value> {
    let dtype = input.dtype();
    let neutral = if op == Binary::Max { dtype.lowest() } else { Scalar::Int(0).cast(dtype) };
    let (mut init, mut body) = (Body::default(), Body::default());
    let start = init.constant(dtype, neutral);
    let (so_far, cell) = (body.push(dtype, Expr::Accumulator(0)), read_cell(&mut body, input, slides, neutral));
    let next = body.binary(op, so_far, cell);
    over_windows(builder, input, slides, init.yielding(start), body.yielding(next))
}

/// The flat index in the whole input of the first maximum of each window.
fn places_of_maxima(builder: &mut Builder, input: &Value, slides: &[Slide], column_major: bool) -> Result<Value> {
    let mut strides = input.ty.strides();
    if column_major {
        (2..input.rank()).for_each(|axis| strides[axis] = input.shape()[2..axis].iter().product());
    }
    let places = builder.tabulate(input.shape(), |nest| {
        let zero = nest.constant(DType::I64, Scalar::Int(0));
        strides.iter().enumerate().fold(zero, |place, (axis, &stride)| place + nest.index(axis) * stride as f64)
    })?;

    let (dtype, nowhere) = (input.dtype(), Scalar::Int(-1));
    let (mut init, mut body) = (Body::default(), Body::default());
    init.yields = vec![init.constant(DType::I64, nowhere), init.constant(dtype, dtype.lowest())];
    let (best_place, best) = (body.push(DType::I64, Expr::Accumulator(0)), body.push(dtype, Expr::Accumulator(1)));
    let place = read_cell(&mut body, &places, slides, nowhere);
    let cell = read_cell(&mut body, input, slides, dtype.lowest());
    let nowhere = body.constant(DType::I64, nowhere);
    let (is_first, is_greater) =
        (body.compare(Comparison::Eq, best_place, nowhere), body.compare(Comparison::Gt, cell, best));
    let wins = body.binary(Binary::Or, is_first, is_greater);
    body.yields = vec![body.select(wins, place, best_place), body.select(wins, cell, best)];
    over_windows(builder, input, slides, init, body)
}

fn read_cell(body: &mut Body, image: &Value, slides: &[Slide], padding: Scalar) -> NodeId {
    let cell = (2..).zip(slides).map(|(axis, slide)| Affine {
        terms: vec![(axis, slide.stride as i64), (axis + slides.len(), slide.dilation as i64)],
        offset: -(slide.before as i64),
    });
    let at = Affine::identity(2).into_iter().chain(cell).collect();
    let outside = slides.iter().any(|slide| slide.before + slide.after + slide.overhang > 0).then_some(padding);
    body.push(image.dtype(), Expr::Read { tensor: image.name.clone(), at, outside })
}

fn over_windows(builder: &mut Builder, image: &Value, slides: &[Slide], init: Body, body: Body) -> Result<Value> {
    let mut shape = image.shape().to_vec();
    for (extent, slide) in shape[2..].iter_mut().zip(slides) {
        *extent = slide.positions(*extent)?;
    }
    let ty = TensorType::new(shape, body.dtype(body.yields[0]));
    builder.push(Op::Generic(Generic { reduce: slides.iter().map(|slide| slide.size).collect(), init, body }), ty)
}
