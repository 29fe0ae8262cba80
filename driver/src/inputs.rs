//! Binds the user's arrays to a program's inputs.

use crate::error::{Context, Result, bail, ensure};
use crate::images::{self, Normalisation};
use merlin_buffer::{DType, Scalar, Tensor, TensorType, Verified};

/// Values for one input. An extra leading axis makes them a set of samples.
#[derive(Clone, Debug)]
pub struct Input {
    /// The input's name in the program. Without one, they go to the first input that is still free.
    pub name: Option<String>,
    pub values: Tensor,
    /// What messages call them, such as their file.
    pub origin: String,
    /// Makes the values `u8[rows, columns, 3]` pixels, which are fitted to the input.
    pub image: Option<Normalisation>,
}

impl Input {
    pub fn new(values: Tensor) -> Self {
        Self { name: None, origin: format!("the array {}", values.ty()), values, image: None }
    }

    /// Makes a set of samples of an array that holds several of an input's batches, one after another.
    pub(crate) fn split_batches(mut self, program: &Verified) -> Self {
        let (shape, types) = (self.values.shape(), || program.inputs().iter().map(|name| program.type_of(name)));
        let batched = types().find(|ty| shape.get(1..).is_some_and(|rest| ty.shape.get(1..) == Some(rest)));
        if let Some(ty) = batched.filter(|_| self.image.is_none() && types().all(|ty| ty.shape != shape)) {
            let shape = [&[shape[0] / ty.shape[0]], &ty.shape[..]].concat();
            self.values = self.values.reshaped(shape).unwrap_or(self.values);
        }
        self
    }
}

/// The inputs of every call of the kernel, as [`Model::bind`](crate::Model::bind) gives them.
#[derive(Clone, Debug)]
pub struct Samples {
    pub(crate) values: Vec<Vec<Tensor>>,
    pub(crate) stacked: bool,
    pub(crate) generated: Vec<String>,
    /// What was done to each input that did not fit as it was.
    pub(crate) adjustments: Vec<String>,
    /// How many at the end a gate drew at random. They try the kernel even where they break the program's checks.
    pub(crate) seeded: usize,
}

impl Samples {
    /// For each call, a tensor for each of the program's inputs.
    pub fn values(&self) -> &[Vec<Tensor>] {
        &self.values
    }

    /// Whether an array had an extra leading axis, which the outputs then have too.
    pub fn is_set(&self) -> bool {
        self.stacked
    }

    /// The inputs that neither the user nor the program gave values.
    pub fn generated(&self) -> &[String] {
        &self.generated
    }
}

/// An input whose array has no extra axis, or that has no array, is the same in every sample.
pub(crate) fn bind(mut given: Vec<Input>, program: &Verified) -> Result<Samples> {
    let (mut names, empty) = (program.inputs().to_vec(), &program.buffer().params.empty_inputs);
    empty.iter().for_each(|(place, name)| names.insert(names.len().min(*place), name.clone()));
    let is_empty = |name: &String| !program.inputs().contains(name);
    let (mut bound, mut adjustments) = (vec![None; names.len()], Vec::new());
    let mut set: Option<(String, usize)> = None;
    // Named arrays go first, so that the others take what is left.
    given.sort_by_key(|input| input.name.is_none());
    for Input { name, mut values, origin, image } in given {
        let slot = match &name {
            Some(name) => names.iter().position(|input| input == name).with_context(|| {
                format!("{origin}: the program has no input named {name:?}; its inputs are {names:?}")
            })?,
            None => bound.iter().position(Option::is_none).with_context(|| {
                format!("{origin}: there are more files than inputs; the program's inputs are {names:?}")
            })?,
        };
        let name = &names[slot];
        ensure!(bound[slot].is_none(), "{origin}: the input {name:?} is given twice");
        if !empty.is_empty() && is_empty(name) {
            ensure!(
                values.ty().elements() == 0,
                "{origin}: the input {name:?} is empty, but the file holds {}",
                values.ty()
            );
            bound[slot] = Some(Vec::new());
            continue;
        }
        let (ty, mut done) = (program.type_of(name), Vec::new());
        let place = || format!("{origin}: the input {name:?} is {ty}");
        if let Some(normalisation) = image {
            let words;
            (values, words) = images::fit(&values, &normalisation, ty).with_context(place)?;
            done.push(words);
        }
        let stacked = values.shape().len() > ty.shape.len();
        let values = split(values, ty, &mut done).with_context(place)?;
        adjustments.extend((!done.is_empty()).then(|| format!("{name}: {}", done.join(", "))));
        if stacked {
            let (first, count) = set.get_or_insert_with(|| (origin.clone(), values.len()));
            ensure!(*count == values.len(), "{origin} has {} samples but {first} has {count}", values.len());
        }
        bound[slot] = Some(values);
    }
    let taken = bound.into_iter().zip(&names).filter(|(_, name)| empty.is_empty() || !is_empty(name));
    let (bound, names): (Vec<_>, _) = (taken.map(|(values, _)| values).collect(), program.inputs());
    let unbound = names.iter().zip(&bound).filter(|(_, values)| values.is_none()).map(|(name, _)| name);
    let generated = unbound.filter(|name| program.buffer().tensors[*name].data.is_none()).cloned().collect();
    let or_default = |(values, name): (Option<_>, &String)| values.unwrap_or_else(|| vec![program.default_input(name)]);
    let columns: Vec<Vec<Tensor>> = bound.into_iter().zip(names).map(or_default).collect();
    let sample = |index: usize| columns.iter().map(|values| values[index % values.len()].clone()).collect();
    let values = (0..set.as_ref().map_or(1, |(_, count)| *count)).map(sample).collect();
    Ok(Samples { values, stacked: set.is_some(), generated, adjustments, seeded: 0 })
}

/// The same values in another type, if NumPy's usual type stands for it and they all fit.
fn converted(file: Tensor, dtype: DType, done: &mut Vec<String>) -> Result<Tensor> {
    match (file.dtype(), dtype) {
        (found, wanted) if found == wanted => return Ok(file),
        // NumPy has no bfloat16, and no minifloats.
        (DType::F32, DType::Bf16) => {}
        (found, _) if matches!(found, DType::F64 | DType::I64) || (found == DType::F32 && dtype.is_minifloat()) => {
            let fits = |value: &Scalar| match (*value, value.cast(dtype)) {
                (Scalar::Float(exact), _) if dtype.bits() < 8 => exact.abs() <= -dtype.lowest().as_f64(),
                (Scalar::Float(exact), Scalar::Float(near)) => exact.is_finite() == near.is_finite(),
                (value, near) => near.cast(found) == value,
            };
            if let Some(value) = file.values().find(|value| !fits(value)) {
                bail!("the file holds {}, of which {value} does not fit; convert it with astype", file.ty());
            }
            done.extend((found != DType::F32).then(|| format!("converted from {found}")));
        }
        _ => bail!("the file holds {}; convert it with astype", file.ty()),
    }
    Ok(Tensor::from_fn(TensorType::new(file.shape(), dtype), |index| file.get(index)))
}

/// The one or more tensors of type `ty` that a file holds. What that took is added to `done`.
fn split(file: Tensor, ty: &TensorType, done: &mut Vec<String>) -> Result<Vec<Tensor>> {
    let found = file.ty().clone();
    let count = match found.shape.split_first() {
        _ if found.shape == ty.shape => 1,
        Some((&count, shape)) if shape == ty.shape && count > 0 => count,
        _ if ty.shape.strip_prefix(&[1]) == Some(&found.shape) => {
            done.push("given a batch axis of 1".into());
            1
        }
        _ => {
            let wanted: Vec<_> = ty.shape.iter().copied().map(Some).collect();
            bail!("the file holds {found}; {}", merlin_import::shape_advice(&wanted, &found.shape))
        }
    };
    let file = converted(file, ty.dtype, done)?;
    let sample =
        |index: usize| Tensor::from_bytes(ty.clone(), file.bytes().slice(index * ty.bytes()..(index + 1) * ty.bytes()));
    Ok((0..count).map(|index| sample(index).expect("the slice has the type's size")).collect())
}
