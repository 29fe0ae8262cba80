//! Reads the kinds of file that hold inputs: NumPy's arrays and archives, ONNX's tensors, and images.

use crate::error::{Context, Error, Result, ensure};
use crate::images::{self, Normalisation};
use crate::inputs::Input;
use crate::npy;
use merlin_buffer::Tensor;
use merlin_import::{file, impostors};
use std::io::{Cursor, Read};
use std::path::Path;
use zip::ZipArchive;

impl Input {
    /// From a file of one array or image. It is a `.npy` file unless its extension says otherwise.
    pub fn read(name: Option<String>, file: &Path) -> Result<Self> {
        let all = <[_; 1]>::try_from(Self::read_all(name, file)?);
        let [only] = all.ok().with_context(|| format!("{}: it must hold one array", file.display()))?;
        Ok(only)
    }

    /// The same, or each array of a `.npz` file. Those go to the inputs with their names, unless there is only one.
    pub fn read_all(name: Option<String>, file: &Path) -> Result<Vec<Self>> {
        let origin = file.display().to_string();
        let one = |values, image| vec![Self { name: name.clone(), values, origin: origin.clone(), image }];
        let read = || {
            let contents = file::read_once(file, file::BINARY_LIMIT)?;
            Ok::<_, Error>(match file.extension().unwrap_or_default().to_ascii_lowercase().to_str() {
                Some("npz") => from_archive(arrays(contents)?, name.as_deref(), &origin)?,
                Some("pb") => one(merlin_import::onnx::tensor(contents.into()).map_err(Error::refused)?, None),
                Some("png" | "jpg" | "jpeg") => one(images::decode(&contents)?, Some(Normalisation::default())),
                _ => one(npy::decode(contents.into())?, None),
            })
        };
        read().context(&origin).map_err(|error| impostors::explain(file).map_or(error, Into::into))
    }

    /// The files `input_0.npy`, `input_1.npy` and so on of a folder with a model.
    pub fn files_in(folder: &Path) -> Vec<std::path::PathBuf> {
        let has_model = merlin_import::model_in(folder).is_some();
        (0..)
            .take_while(|_| has_model)
            .map(|index| folder.join(format!("input_{index}.npy")))
            .take_while(|file| file.is_file())
            .collect()
    }
}

fn from_archive(mut arrays: Vec<(String, Tensor)>, name: Option<&str>, origin: &str) -> Result<Vec<Input>> {
    let is_alone = arrays.len() == 1;
    arrays.retain(|(key, _)| is_alone || name.is_none_or(|name| name == key));
    ensure!(!arrays.is_empty(), "it has no array{}", name.map(|name| format!(" named {name:?}")).unwrap_or_default());
    let input = |(key, values): (String, Tensor)| {
        // NumPy numbers the arrays that were saved without names.
        let is_named = !is_alone && key.strip_prefix("arr_").is_none_or(|number| number.parse::<u32>().is_err());
        Input {
            origin: format!("{origin}[{key:?}]"),
            name: name.map(Into::into).or(is_named.then_some(key)),
            values,
            image: None,
        }
    };
    Ok(arrays.into_iter().map(input).collect())
}

fn arrays(contents: Vec<u8>) -> Result<Vec<(String, Tensor)>> {
    let mut archive = ZipArchive::new(Cursor::new(contents)).context("not a .npz file as numpy.savez writes it")?;
    let (mut room, mut arrays) = (file::BINARY_LIMIT, Vec::new());
    for index in 0..archive.len() {
        let entry = archive.by_index(index)?;
        let (key, size, mut bytes) = (entry.name().trim_end_matches(".npy").to_owned(), entry.size(), Vec::new());
        room = room.checked_sub(size).with_context(|| format!("it holds over {} MiB", file::BINARY_LIMIT >> 20))?;
        entry.take(size).read_to_end(&mut bytes)?;
        let values = npy::decode(bytes.into()).with_context(|| format!("the array {key:?}"))?;
        arrays.push((key, values));
    }
    Ok(arrays)
}
