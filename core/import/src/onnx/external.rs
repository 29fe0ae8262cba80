//! Weights that a model keeps in other files, which must lie inside its folder.

use super::proto;
use crate::builder::Result;
use crate::file::{BINARY_LIMIT, read};
use bytes::Bytes;
use std::collections::HashMap;
use std::fs;
use std::path::{Component, Path, PathBuf};

/// The weight files of one model. Each is read once, and shared by its tensors.
pub struct WeightFiles<'p> {
    model: &'p Path,
    contents: HashMap<PathBuf, Bytes>,
}

impl<'p> WeightFiles<'p> {
    pub fn of(model: &'p Path) -> Self {
        Self { model, contents: HashMap::new() }
    }

    /// Gives every external tensor of the graph its data.
    pub fn load(&mut self, graph: &mut proto::Graph) -> Result<()> {
        graph.initializer.iter_mut().try_for_each(|tensor| self.fill(tensor))?;
        for attribute in graph.node.iter_mut().flat_map(|node| &mut node.attribute) {
            attribute.t.iter_mut().try_for_each(|tensor| self.fill(tensor))?;
            attribute.g.iter_mut().try_for_each(|graph| self.load(graph))?;
        }
        Ok(())
    }

    /// The files that have been read.
    pub fn paths(self) -> impl Iterator<Item = PathBuf> {
        self.contents.into_keys()
    }

    fn fill(&mut self, tensor: &mut proto::Tensor) -> Result<()> {
        if tensor.is_external {
            let data = self.data(&tensor.external_data);
            tensor.raw_data = Some(data.map_err(|cause| format!("tensor '{}': {cause}", tensor.name))?);
        }
        Ok(())
    }

    fn data(&mut self, entries: &[proto::Entry]) -> Result<Bytes> {
        let entry = |key: &str| entries.iter().find(|entry| entry.key == key).map(|entry| entry.value.as_str());
        let number = |key: &str| {
            let parse = |text: &str| text.parse::<usize>().map_err(|_| format!("its {key} '{text}' is not a number"));
            entry(key).map(parse).transpose()
        };
        let location = entry("location").ok_or("its data is in another file, which it does not name")?;
        let file = self.read(location).map_err(|cause| format!("the weight file '{location}' {cause}"))?;
        let start = number("offset")?.unwrap_or(0);
        let end = number("length")?.map_or(file.len().max(start), |length| start.saturating_add(length));
        if end > file.len() {
            let found = file.len();
            return Err(format!("the weight file '{location}' has {found} bytes, but needs {end}; copy it again"));
        }
        Ok(file.slice(start..end))
    }

    fn read(&mut self, location: &str) -> Result<Bytes> {
        let outside = || "is outside the model's folder; save the model with its weights beside it".to_owned();
        let unreadable = |error| format!("cannot be read: {error}; keep it beside the model");
        if !Path::new(location).components().all(|part| matches!(part, Component::Normal(_) | Component::CurDir)) {
            return Err(outside());
        }
        let folder = fs::canonicalize(self.model.with_file_name(".")).map_err(unreadable)?;
        let file = fs::canonicalize(folder.join(location)).map_err(unreadable)?;
        // A download cache links both the model and its weights into one other folder.
        let real_model = fs::canonicalize(self.model).map_err(unreadable)?;
        if !file.starts_with(&folder) && file.parent() != real_model.parent() {
            return Err(outside());
        }
        if !file.is_file() {
            return Err("is not an ordinary file".into());
        }
        if !self.contents.contains_key(&file) {
            let bytes = read(&file, BINARY_LIMIT).map_err(|error| format!("cannot be read: {error}"))?;
            self.contents.insert(file.clone(), bytes.into());
        }
        Ok(self.contents[&file].clone())
    }
}
