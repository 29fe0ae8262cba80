//! `RNN`, `GRU` and `LSTM`. One product takes the whole sequence to its gates, and a scan carries the state along those.

use super::Node;
use super::activation::Activation;
use super::operand::{Grid, Operand};
use super::products::plain;
use super::quantization::fitted;
use crate::builder::{Builder, Result, Term, Value};
use merlin_buffer::generic::{Binary, Comparison};
use merlin_buffer::{DType, Scalar, TensorType};

#[derive(Clone, Copy, PartialEq)]
pub enum Cell {
    Plain,
    Gru,
    Lstm,
}

/// One direction of a layer.
struct Pass {
    cell: Cell,
    hidden: usize,
    activations: Vec<Activation>,
    /// What an activation takes lies within this of zero.
    clip: Option<f64>,
    /// `input_forget` or `linear_before_reset`.
    is_variant: bool,
}

pub fn recurrent(node: &mut Node, cell: Cell) -> Result<Value> {
    let (gates, usual): (_, &[&str]) = match cell {
        Cell::Plain => (1, &["Tanh"]),
        Cell::Gru => (3, &["Sigmoid", "Tanh"]),
        Cell::Lstm => (4, &["Sigmoid", "Tanh", "Tanh"]),
    };
    let backwards: &[bool] = match node.string("direction")?.as_deref() {
        None | Some("forward") => &[false],
        Some("reverse") => &[true],
        Some("bidirectional") => &[false, true],
        Some(other) => return Err(format!("attribute 'direction' has the unknown value '{other}'")),
    };
    let (directions, is_batch_first) = (backwards.len(), node.flag("layout")?);
    let swapped = |builder: &mut Builder, value: Value| {
        if is_batch_first { builder.transpose(&value, &[1, 0, 2]) } else { Ok(value) }
    };
    let input = node.float_input(0).and_then(|input| swapped(node.builder(), input))?;
    let ([steps, batch, width], dtype) = (input.extents()?, input.dtype());
    let recurrence = node.input(2)?;
    let hidden = recurrence.extents::<3>()?[if recurrence.dtype().is_float() { 2 } else { 1 }];
    let activations = activations(node, &usual.repeat(directions))?;
    let clip = node.proto.attribute("clip").map(|_| node.float("clip", 0.0).map(f64::from)).transpose()?;
    let is_variant = node.flag(if cell == Cell::Gru { "linear_before_reset" } else { "input_forget" })?;
    let running = running(node, [steps, batch], dtype)?;

    let (mut outputs, mut lasts) = (Vec::new(), [Vec::new(), Vec::new()]);
    for (direction, &is_backwards) in backwards.iter().enumerate() {
        // This direction's part of an optional operand, which is all zeros if it is left out.
        let own = |node: &mut Node, index: usize, shape: &[usize]| {
            let ty = TensorType::new([&[directions], shape].concat(), dtype);
            let given = node.optional_input(index)?;
            let given =
                given.map(|it| if shape.len() == 2 { swapped(node.builder(), it) } else { Ok(it) }).transpose()?;
            match given {
                Some(all) if all.ty == ty => node.builder().pick(&all, 0, direction),
                Some(all) => Err(format!("input {index} must be {ty}, not {}", all.ty)),
                None => node.builder().tabulate(shape, |nest| nest.constant(dtype, Scalar::Float(0.0))),
            }
        };
        let (biases, peepholes) = (own(node, 3, &[2 * gates * hidden])?, own(node, 7, &[3 * hidden])?);
        let mut initial = vec![own(node, 5, &[batch, hidden])?];
        if cell == Cell::Lstm {
            initial.push(own(node, 6, &[batch, hidden])?);
        }
        let [weights, recurrence] = [(1, width), (2, hidden)]
            .map(|(index, depth)| matrix(node, index, direction, [directions, depth, gates * hidden]));
        let pass = Pass {
            cell,
            hidden,
            activations: activations[direction * usual.len()..][..usual.len()].to_vec(),
            clip,
            is_variant,
        };
        let (has_peepholes, builder) = (node.input_name(7).is_some(), node.builder());

        let [first_bias, second_bias] =
            [0, 1].map(|half| builder.slice(&biases, 0, half * gates * hidden..(half + 1) * gates * hidden));
        let rows = builder.view(&input, &[steps * batch, width])?;
        let items = product(builder, &rows, weights?, Some(first_bias?))?;
        let mut items = builder.view(&items, &[steps, batch, gates * hidden])?;
        if let Some(running) = &running {
            items = builder.concatenate(vec![items, running.clone()], 2)?;
        }
        let in_order =
            |builder: &mut Builder, value: Value| if is_backwards { builder.reversed(&value, 0) } else { Ok(value) };
        let (items, initial, recurrence, bias) =
            (in_order(builder, items)?, builder.stack(&initial, 0)?, recurrence?, second_bias?);
        let mut shared = vec![&recurrence.values, &bias, &peepholes];
        shared.extend(recurrence.grid.iter().flat_map(|grid| [&grid.scale, &grid.zero_point]));
        let states = builder.scan([&initial, &items], &shared, |builder, [state, item], shared| {
            let grid = shared.get(3).map(|scale| Grid { scale: scale.clone(), zero_point: shared[4].clone() });
            let recurrence = Operand { values: shared[0].clone(), grid };
            let next =
                pass.step(builder, [state, item], recurrence, &shared[1], has_peepholes.then_some(&shared[2]))?;
            if running.is_none() {
                return Ok(next);
            }
            let runs = builder.slice(item, 1, gates * hidden..gates * hidden + 1)?;
            builder
                .formula([&runs, &next, state], |[runs, next, state]| runs.is(Comparison::Ne, 0.0).select(next, state))
        })?;
        let last = builder.pick(&states, 0, steps - 1)?;
        for (part, lasts) in lasts.iter_mut().enumerate().take(initial.shape()[0]) {
            lasts.push(builder.pick(&last, 0, part)?);
        }
        let mut output = builder.pick(&states, 1, 0).and_then(|output| in_order(builder, output))?;
        if let Some(running) = &running {
            output = builder
                .formula([running, &output], |[runs, output]| runs.is(Comparison::Ne, 0.0).select(output, 0.0))?;
        }
        outputs.push(output);
    }
    for (part, lasts) in lasts.iter().enumerate().filter(|(_, lasts)| !lasts.is_empty()) {
        let last = node.builder().stack(lasts, is_batch_first.into())?;
        node.define_output(1 + part, last)?;
    }
    let outputs = node.builder().stack(&outputs, 1)?;
    if is_batch_first { node.builder().transpose(&outputs, &[2, 0, 1, 3]) } else { Ok(outputs) }
}

/// `[steps, batch, 1]`: 1 where a sequence has not ended. `None` if no lengths are given, or all are whole.
fn running(node: &mut Node, [steps, batch]: [usize; 2], dtype: DType) -> Result<Option<Value>> {
    let (Some(lengths), builder) = (node.optional_input(4)?, node.builder()) else { return Ok(None) };
    let lengths = builder.view(&lengths, &[batch])?;
    if builder.fold(&lengths).is_some_and(|all| all.values().all(|length| length.as_i64() == steps as i64)) {
        return Ok(None);
    }
    let shape = [steps, batch, 1];
    builder
        .tabulate(&shape, |nest| {
            nest.index(0).is(Comparison::Lt, nest.along(&lengths, &[1]).cast(DType::I64)).cast(dtype)
        })
        .map(Some)
}

/// Each takes as many of the listed alphas and betas as it has.
fn activations(node: &Node, usual: &[&str]) -> Result<Vec<Activation>> {
    let named = node.strings("activations")?;
    let names = if named.is_empty() { usual.to_vec() } else { named.iter().map(String::as_str).collect() };
    if names.len() < usual.len() {
        return Err(format!("attribute 'activations' must have {} values, not {names:?}", usual.len()));
    }
    let mut parameters = [node.floats("activation_alpha")?.iter(), node.floats("activation_beta")?.iter()];
    names.into_iter().map(|name| Activation::named(name, |at| parameters[at].next().copied())).collect()
}

/// One direction's weights as `[depth, columns]`. Quantised ones are stored so, and floats transposed.
fn matrix(
    node: &mut Node,
    index: usize,
    direction: usize,
    shape @ [directions, depth, columns]: [usize; 3],
) -> Result<Operand> {
    let all = node.input(index)?;
    let expected = if all.dtype().is_float() { [directions, columns, depth] } else { shape };
    if all.shape() != expected {
        return Err(format!("input {index} must have the shape {expected:?}, unlike {}", all.ty));
    }
    let own = node.builder().pick(&all, 0, direction)?;
    if all.dtype().is_float() {
        return Ok(node.builder().transpose(&own, &[1, 0])?.into());
    }
    let grid = Grid::read(node, Some(6 + 2 * index), 7 + 2 * index, all.dtype())?;
    let grid = grid.each(node.builder(), |builder, all| {
        let rows = builder.view(all, &[directions, all.ty.elements() / directions])?;
        builder.pick(&rows, 0, direction)
    })?;
    let grid = grid.along(node.builder(), &own, 1)?;
    Operand::on_grid(own, grid)
}

/// Rows that meet quantised weights are first quantised to their own range.
fn product(builder: &mut Builder, rows: &Value, weights: Operand, bias: Option<Value>) -> Result<Value> {
    let rows = if weights.grid.is_some() { fitted(builder, rows)? } else { rows.clone().into() };
    plain(builder, [rows, weights], bias)
}

impl Pass {
    /// The state is `[1, batch, hidden]`, or with an LSTM's cell `[2, batch, hidden]`.
    fn step(
        &self,
        builder: &mut Builder,
        [state, item]: [&Value; 2],
        recurrence: Operand,
        bias: &Value,
        peepholes: Option<&Value>,
    ) -> Result<Value> {
        let (hidden, output) = (self.hidden, builder.pick(state, 0, 0)?);
        let gate = |builder: &mut Builder, all: &Value, number: usize| {
            builder.slice(all, all.rank() - 1, number * hidden..(number + 1) * hidden)
        };
        let recur = |builder: &mut Builder, rows: &Value, gates: std::ops::Range<usize>| {
            let columns = gates.start * hidden..gates.end * hidden;
            let values = builder.slice(&recurrence.values, 1, columns.clone())?;
            let bias = builder.slice(bias, 0, columns)?;
            product(builder, rows, Operand { values, grid: recurrence.grid.clone() }, Some(bias))
        };
        let both = |builder: &mut Builder, recurred: &Value, number: usize| {
            let (fed, recurred) = (gate(builder, item, number)?, gate(builder, recurred, number)?);
            builder.binary(Binary::Add, &fed, &recurred)
        };
        let next = match self.cell {
            Cell::Plain => {
                let sums = recur(builder, &output, 0..1).and_then(|recurred| both(builder, &recurred, 0))?;
                vec![builder.formula([&sums], |[x]| self.activated(0, x))?]
            }
            Cell::Gru => {
                let recurred = recur(builder, &output, 0..2 + usize::from(self.is_variant))?;
                let (update, reset, fed) =
                    (both(builder, &recurred, 0)?, both(builder, &recurred, 1)?, gate(builder, item, 2)?);
                let gated = if self.is_variant { gate(builder, &recurred, 2)? } else { output.clone() };
                let gated = builder.formula([&reset, &gated], |[reset, gated]| self.activated(0, reset) * gated)?;
                let recalled = if self.is_variant { gated } else { recur(builder, &gated, 2..3)? };
                vec![builder.formula([&update, &fed, &recalled, &output], |[update, fed, recalled, output]| {
                    let kept = self.activated(0, update);
                    (-kept + 1.0) * self.activated(1, fed + recalled) + kept * output
                })?]
            }
            Cell::Lstm => {
                let (recurred, cell) = (recur(builder, &output, 0..4)?, builder.pick(state, 0, 1)?);
                let peeping = |builder: &mut Builder, number: usize, cell: &Value| {
                    let sums = both(builder, &recurred, number)?;
                    let Some(peepholes) = peepholes else { return Ok(sums) };
                    let weights = gate(builder, peepholes, number)?;
                    builder.formula([&sums, &weights, cell], |[sums, weights, cell]| sums + weights * cell)
                };
                let (input, forget, fresh) =
                    (peeping(builder, 0, &cell)?, peeping(builder, 2, &cell)?, both(builder, &recurred, 3)?);
                let cell = builder.formula([&input, &forget, &fresh, &cell], |[input, forget, fresh, cell]| {
                    let input = self.activated(0, input);
                    let kept = if self.is_variant { -input + 1.0 } else { self.activated(0, forget) };
                    kept * cell + input * self.activated(1, fresh)
                })?;
                let shown = peeping(builder, 1, &cell)?;
                vec![
                    builder.formula([&shown, &cell], |[shown, cell]| {
                        self.activated(0, shown) * self.activations[2].of(cell)
                    })?,
                    cell,
                ]
            }
        };
        builder.stack(&next, 0)
    }

    fn activated<'n>(&self, which: usize, x: Term<'n>) -> Term<'n> {
        self.activations[which].of(self.clip.map_or(x, |clip| x.max(-clip).min(clip)))
    }
}
