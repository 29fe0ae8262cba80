//! The types of a model's inputs and outputs. Open sizes are fixed by name, or by the shapes of the user's data.

use super::{proto, tensors};
use crate::builder::Result;
use crate::{ImageAxes, Options, shape_advice};
use indexmap::{IndexMap, IndexSet};
use merlin_buffer::TensorType;
use std::fmt;

enum Size {
    Fixed(usize),
    /// Its name in the model or, if it has none, `input:axis`.
    Open(String),
}

/// The types of the inputs, in order. A failure names the input.
pub fn input_types(inputs: &[&proto::ValueInfo], options: &Options) -> Result<Vec<TensorType>> {
    let declared: Vec<Option<Vec<Size>>> = inputs.iter().map(|input| sizes(input)).collect();
    let open: IndexSet<&str> = declared.iter().flatten().flatten().filter_map(Size::name).collect();
    let mut flags = IndexMap::new();
    for (name, size) in &options.dimensions {
        if !open.contains(name.as_str()) {
            return Err(format!(
                "«dim {name}»: the inputs have no such open size; they have {:?}",
                Vec::from_iter(open)
            ));
        }
        if flags.insert(name.as_str(), *size).is_some_and(|earlier| earlier != *size) {
            return Err(format!("«dim {name}» is given two values"));
        }
    }
    let of_input = |input: &proto::ValueInfo, cause: &str| format!("input '{}': {cause}", input.name);

    let mut known = flags.clone();
    let mut shapes = Vec::new();
    for ((input, sizes), given) in inputs.iter().zip(&declared).zip(given_shapes(inputs, options)?) {
        let given = given
            .map(|at| completed(sizes.as_deref(), &options.input_shapes[at].1, options.images.contains(&at), &flags));
        shapes.push(match (sizes, given.as_deref()) {
            (Some(sizes), Some(given)) if sizes.iter().any(|size| size.name().is_some()) => {
                let shape = sample_shape(sizes, given, &flags).map_err(|cause| of_input(input, &cause))?;
                for (name, &extent) in sizes.iter().zip(shape).filter_map(|(size, at)| Some((size.name()?, at))) {
                    known.entry(name).or_insert(extent);
                }
                Some(shape.to_vec())
            }
            (Some(_), _) => None,
            (None, given) => given.map(<[usize]>::to_vec),
        });
    }
    let missing = open.iter().filter(|name| !known.contains_key(*name));
    let advice: String = missing.map(|name| format!(" «dim {}»", as_argument(name))).collect();

    let input_type = |input: &proto::ValueInfo, sizes: &Option<Vec<Size>>, shape: Option<Vec<usize>>| {
        let declared = tensor_type(input).ok_or_else(|| of_input(input, "only tensors are supported"))?;
        let dtype = tensors::dtype(declared.elem_type.into()).map_err(|cause| of_input(input, &cause))?;
        let shape = shape.or_else(|| sizes.as_ref()?.iter().map(|size| size.extent(&known)).collect());
        let unfixed = || match sizes {
            Some(sizes) => {
                format!("its shape {} is not fixed; give a sample with «input», or{advice}", describe(sizes))
            }
            None => "the model does not declare its shape; give a sample with «input»".into(),
        };
        Ok(TensorType::new(shape.ok_or_else(|| of_input(input, &unfixed()))?, dtype))
    };
    inputs.iter().zip(&declared).zip(shapes).map(|((input, sizes), shape)| input_type(input, sizes, shape)).collect()
}

/// Holds a computed output to its declared element type. Declared shapes are often stale, and onnxruntime ignores them too.
pub fn check_output(output: &proto::ValueInfo, found: &TensorType) -> Result<()> {
    if found.elements() == 0 {
        return Err(format!("it is empty: {found}"));
    }
    let declared = tensor_type(output).filter(|it| it.elem_type != 0).map(|it| tensors::dtype(it.elem_type.into()));
    match declared.transpose()?.filter(|&dtype| dtype != found.dtype) {
        Some(dtype) => Err(format!("it is declared as {dtype}, but the graph computes {found}")),
        None => Ok(()),
    }
}

/// Named shapes go to their inputs, and the others to the inputs that are left, in order. Each is a place in the options.
fn given_shapes(inputs: &[&proto::ValueInfo], options: &Options) -> Result<Vec<Option<usize>>> {
    let (names, shapes): (Vec<&String>, _) = (inputs.iter().map(|input| &input.name).collect(), &options.input_shapes);
    if let Some(name) = shapes.iter().filter_map(|(name, _)| name.as_ref()).find(|name| !names.contains(name)) {
        return Err(format!("the program has no input named {name:?}; its inputs are {names:?}"));
    }
    let mut unnamed = (0..shapes.len()).filter(|&at| shapes[at].0.is_none());
    let given =
        |input: &String| shapes.iter().position(|(name, _)| name.as_ref() == Some(input)).or_else(|| unnamed.next());
    Ok(names.into_iter().map(given).collect())
}

/// The shape that an image will have, or that an array has once a missing batch axis is added.
fn completed(sizes: Option<&[Size]>, given: &[usize], is_image: bool, flags: &IndexMap<&str, usize>) -> Vec<usize> {
    let wanted: Vec<_> = sizes.unwrap_or_default().iter().map(|size| size.extent(flags)).collect();
    let batched = [&[1], given].concat();
    match (ImageAxes::of(&wanted), given) {
        (Some(axes), &[rows, columns]) if is_image => axes.fixed(&wanted, [rows, columns]),
        _ if sizes.is_some_and(|sizes| fits(sizes, &batched, flags)) => batched,
        _ => given.to_vec(),
    }
}

/// Only the number of axes tells a set of samples from one sample, so a file's first axis can fix an open batch.
fn sample_shape<'g>(sizes: &[Size], given: &'g [usize], flags: &IndexMap<&str, usize>) -> Result<&'g [usize]> {
    let sample = if given.len() == sizes.len() + 1 { &given[1..] } else { given };
    if fits(sizes, sample, flags) {
        return Ok(sample);
    }
    let mut cause = format!("the model takes the shape {}, not {given:?}", describe(sizes));
    if fits(sizes, sample, &IndexMap::new()) {
        cause += ", given the sizes of «dim»; drop «dim», or give a set of samples one more axis in front";
    } else {
        let wanted: Vec<_> = sizes.iter().map(|size| size.extent(flags)).collect();
        cause += &format!("; {}", shape_advice(&wanted, given));
    }
    Err(cause)
}

fn tensor_type(value: &proto::ValueInfo) -> Option<&proto::TensorType> {
    value.ty.as_ref()?.tensor_type.as_ref()
}

/// Some exporters write an open size as -1 or name it `?`, where others give it a real name.
fn sizes(value: &proto::ValueInfo) -> Option<Vec<Size>> {
    let size = |(axis, dim): (usize, &proto::Dimension)| match dim.dim_value.map(usize::try_from) {
        Some(Ok(extent)) => Size::Fixed(extent),
        _ if matches!(dim.dim_param.as_str(), "" | "?") => Size::Open(format!("{}:{axis}", value.name)),
        _ => Size::Open(dim.dim_param.clone()),
    };
    Some(tensor_type(value)?.shape.as_ref()?.dim.iter().enumerate().map(size).collect())
}

fn fits(sizes: &[Size], shape: &[usize], known: &IndexMap<&str, usize>) -> bool {
    sizes.len() == shape.len()
        && sizes.iter().zip(shape).all(|(size, &extent)| size.extent(known).is_none_or(|size| size == extent))
}

fn describe(sizes: &[Size]) -> String {
    format!("[{}]", sizes.iter().map(Size::to_string).collect::<Vec<_>>().join(", "))
}

/// `name=N`, quoted for a shell if the name is an expression such as `past + 1`.
fn as_argument(name: &str) -> String {
    match name.chars().all(|letter| letter.is_alphanumeric() || "_:./-".contains(letter)) {
        true => format!("{name}=N"),
        false => format!("'{}=N'", name.replace('\'', r"'\''")),
    }
}

impl Size {
    fn name(&self) -> Option<&str> {
        match self {
            Self::Fixed(_) => None,
            Self::Open(name) => Some(name),
        }
    }

    fn extent(&self, known: &IndexMap<&str, usize>) -> Option<usize> {
        match self {
            Self::Fixed(extent) => Some(*extent),
            Self::Open(name) => known.get(name.as_str()).copied(),
        }
    }
}

impl fmt::Display for Size {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Fixed(extent) => extent.fmt(f),
            Self::Open(name) => name.fmt(f),
        }
    }
}
