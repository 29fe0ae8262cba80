//! Binds the user's arrays to a program's inputs.

use crate::error::{Context, Result, bail, ensure};
use crate::npy;
use merlin_buffer::{DType, Tensor, TensorType, Verified};
use std::path::Path;

/// Values for one input. An extra leading axis makes them a set of samples.
#[derive(Clone, Debug)]
pub struct Input {
    /// The input's name in the program. Without one, they go to the first input that is still free.
    pub name: Option<String>,
    pub values: Tensor,
    /// What messages call them, such as their file.
    pub origin: String,
}

impl Input {
    pub fn new(values: Tensor) -> Self {
        Self { name: None, origin: format!("the array {}", values.ty()), values }
    }

    /// From a `.npy` file.
    pub fn read(name: Option<String>, file: &Path) -> Result<Self> {
        Ok(Self { name, values: npy::read(file)?, origin: file.display().to_string() })
    }

    /// Makes a set of samples of an array that holds several of an input's batches, one after another.
    pub(crate) fn split_batches(mut self, program: &Verified) -> Self {
        let (shape, types) = (self.values.shape(), || program.inputs().iter().map(|name| program.type_of(name)));
        let batched = types().find(|ty| shape.get(1..).is_some_and(|rest| ty.shape.get(1..) == Some(rest)));
        if let Some(ty) = batched.filter(|_| types().all(|ty| ty.shape != shape)) {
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
    /// Whether an array had an extra leading axis, which the outputs then have too.
    pub(crate) stacked: bool,
    pub(crate) generated: Vec<String>,
    /// How many at the end a gate drew at random. They try the kernel even where they break the program's checks.
    pub(crate) seeded: usize,
}

impl Samples {
    /// For each call, a tensor for each of the program's inputs.
    pub fn values(&self) -> &[Vec<Tensor>] {
        &self.values
    }

    /// The inputs that neither the user nor the program gave values.
    pub fn generated(&self) -> &[String] {
        &self.generated
    }
}

/// An input whose array has no extra axis, or that has no array, is the same in every sample.
pub(crate) fn bind(mut given: Vec<Input>, program: &Verified) -> Result<Samples> {
    let names = program.inputs();
    let mut bound: Vec<Option<Vec<Tensor>>> = vec![None; names.len()];
    let mut set: Option<(String, usize)> = None;
    // Named arrays go first, so that the others take what is left.
    given.sort_by_key(|input| input.name.is_none());
    for Input { name, values, origin } in given {
        let slot = match &name {
            Some(name) => names.iter().position(|input| input == name).with_context(|| {
                format!("{origin}: the program has no input named {name:?}; its inputs are {names:?}")
            })?,
            None => bound.iter().position(Option::is_none).with_context(|| {
                format!("{origin}: there are more files than inputs; the program's inputs are {names:?}")
            })?,
        };
        let (name, ty) = (&names[slot], program.type_of(&names[slot]));
        ensure!(bound[slot].is_none(), "{origin}: the input {name:?} is given twice");
        let stacked = values.shape().len() > ty.shape.len();
        let values = split(values, ty).with_context(|| format!("{origin}: the input {name:?} is {ty}"))?;
        if stacked {
            let (first, count) = set.get_or_insert_with(|| (origin.clone(), values.len()));
            ensure!(*count == values.len(), "{origin} has {} samples but {first} has {count}", values.len());
        }
        bound[slot] = Some(values);
    }
    let unbound = names.iter().zip(&bound).filter(|(_, values)| values.is_none()).map(|(name, _)| name);
    let generated = unbound.filter(|name| program.buffer().tensors[*name].data.is_none()).cloned().collect();
    let or_default = |(values, name): (Option<_>, &String)| values.unwrap_or_else(|| vec![program.default_input(name)]);
    let columns: Vec<Vec<Tensor>> = bound.into_iter().zip(names).map(or_default).collect();
    let sample = |index: usize| columns.iter().map(|values| values[index % values.len()].clone()).collect();
    let values = (0..set.as_ref().map_or(1, |(_, count)| *count)).map(sample).collect();
    Ok(Samples { values, stacked: set.is_some(), generated, seeded: 0 })
}

/// The one or more tensors of type `ty` that a file holds.
fn split(mut file: Tensor, ty: &TensorType) -> Result<Vec<Tensor>> {
    let found = file.ty().clone();
    // NumPy has no bfloat16, so float32 stands for it.
    if (found.dtype, ty.dtype) == (DType::F32, DType::Bf16) {
        file = Tensor::from_fn(TensorType::new(file.shape(), DType::Bf16), |index| file.get(index));
    }
    let count = match found.shape.split_first() {
        _ if found.shape == ty.shape => 1,
        Some((&count, shape)) if shape == ty.shape && count > 0 => count,
        _ => {
            let wanted: Vec<_> = ty.shape.iter().copied().map(Some).collect();
            bail!("the file holds {found}; {}", merlin_import::shape_advice(&wanted, &found.shape))
        }
    };
    ensure!(file.dtype() == ty.dtype, "the file holds {found}; convert it with astype");
    let sample =
        |index: usize| Tensor::from_bytes(ty.clone(), file.bytes().slice(index * ty.bytes()..(index + 1) * ty.bytes()));
    Ok((0..count).map(|index| sample(index).expect("the slice has the type's size")).collect())
}
