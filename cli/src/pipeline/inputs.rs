//! Binds the user's `.npy` files to a program's inputs.

use crate::arguments::InputFile;
use crate::npy;
use anyhow::{Context, Result, bail, ensure};
use merlin_buffer::{DType, Tensor, TensorType, Verified};

/// The files of `--input`, read but not yet bound.
pub struct Supplied<'a>(Vec<(&'a InputFile, Tensor)>);

/// The inputs of every call of the kernel.
pub struct Samples {
    pub values: Vec<Vec<Tensor>>,
    /// Whether a file had an extra leading axis, which the outputs then have too.
    pub stacked: bool,
    /// The inputs that neither the user nor the program gave values.
    pub generated: Vec<String>,
}

impl Samples {
    /// Fits the generated inputs to the program's checks, and fails on the first sample that still breaks one.
    pub fn check(&mut self, program: &Verified) -> Result<()> {
        let (count, generated) = (self.values.len(), &self.generated);
        for (index, inputs) in self.values.iter_mut().enumerate() {
            if !generated.is_empty() {
                program.fit_to_checks(inputs, |name| generated.iter().any(|generated| generated == name));
            }
            if let Err(violation) = program.check_inputs(inputs) {
                let sample = if count > 1 { format!(", on sample {index}") } else { String::new() };
                bail!("{violation}{sample}; give valid values with --input");
            }
        }
        Ok(())
    }
}

impl<'a> Supplied<'a> {
    pub fn read(files: &'a [InputFile]) -> Result<Self> {
        files.iter().map(|file| Ok((file, npy::read(&file.path)?))).collect::<Result<_>>().map(Self)
    }

    pub fn shapes(&self) -> Vec<(Option<String>, Vec<usize>)> {
        self.0.iter().map(|(file, tensor)| (file.name.clone(), tensor.shape().to_vec())).collect()
    }

    /// Makes a set of samples of each file that holds several of an input's batches, one after another.
    pub fn split_batches(mut self, program: &Verified) -> Self {
        for (_, tensor) in &mut self.0 {
            let types = || program.inputs().iter().map(|name| program.type_of(name));
            let batched =
                types().find(|ty| tensor.shape().get(1..).is_some_and(|rest| ty.shape.get(1..) == Some(rest)));
            if let Some(ty) = batched.filter(|_| types().all(|ty| ty.shape != tensor.shape())) {
                let shape = [&[tensor.shape()[0] / ty.shape[0]], &ty.shape[..]].concat();
                *tensor = tensor.reshaped(shape).unwrap_or_else(|| tensor.clone());
            }
        }
        self
    }

    /// An input whose file has no extra axis, or that has no file, is the same in every sample.
    pub fn bind(mut self, program: &Verified) -> Result<Samples> {
        let names = program.inputs();
        let mut bound: Vec<Option<Vec<Tensor>>> = vec![None; names.len()];
        let mut set: Option<(&InputFile, usize)> = None;
        // Named files go first, so that the others take what is left.
        self.0.sort_by_key(|(file, _)| file.name.is_none());
        for (file, tensor) in self.0 {
            let place = file.path.display();
            let slot = match &file.name {
                Some(name) => names.iter().position(|input| input == name).with_context(|| {
                    format!("{place}: the program has no input named {name:?}; its inputs are {names:?}")
                })?,
                None => bound.iter().position(Option::is_none).with_context(|| {
                    format!("{place}: there are more files than inputs; the program's inputs are {names:?}")
                })?,
            };
            let (name, ty) = (&names[slot], program.type_of(&names[slot]));
            ensure!(bound[slot].is_none(), "{place}: the input {name:?} is given twice");
            let stacked = tensor.shape().len() > ty.shape.len();
            let values = split(tensor, ty).with_context(|| format!("{place}: the input {name:?} is {ty}"))?;
            if stacked {
                let (first, count) = *set.get_or_insert((file, values.len()));
                ensure!(
                    count == values.len(),
                    "{place} has {} samples but {} has {count}",
                    values.len(),
                    first.path.display()
                );
            }
            bound[slot] = Some(values);
        }
        let unbound = names.iter().zip(&bound).filter(|(_, values)| values.is_none()).map(|(name, _)| name);
        let generated = unbound.filter(|name| program.buffer().tensors[*name].data.is_none()).cloned().collect();
        let or_default =
            |(values, name): (Option<_>, &String)| values.unwrap_or_else(|| vec![program.default_input(name)]);
        let columns: Vec<Vec<Tensor>> = bound.into_iter().zip(names).map(or_default).collect();
        let sample = |index: usize| columns.iter().map(|values| values[index % values.len()].clone()).collect();
        let values = (0..set.map_or(1, |(_, count)| count)).map(sample).collect();
        Ok(Samples { values, stacked: set.is_some(), generated })
    }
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
