//! Weights that a model keeps in other files, which must lie inside its folder.

use super::proto;
use crate::builder::Result;
use crate::file::{self, BINARY_LIMIT};
use bytes::Bytes;
use std::collections::HashMap;
use std::fs::{self, File};
use std::io::{self, Seek, SeekFrom};
use std::ops::Range;
use std::path::{Component, Path, PathBuf};

/// The weight files of one model.
pub struct WeightFiles<'p> {
    model: &'p Path,
    files: HashMap<PathBuf, WeightFile>,
}

/// The ranges of one file that have been read. Each has memory of its own, which is freed with its last tensor.
#[derive(Default)]
struct WeightFile {
    ranges: HashMap<Range<usize>, Bytes>,
    /// The sum of the ranges' lengths.
    held: usize,
}

impl<'p> WeightFiles<'p> {
    pub fn of(model: &'p Path) -> Self {
        Self { model, files: HashMap::new() }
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
        self.files.into_keys()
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
        let path = self.find(location).map_err(|cause| format!("the weight file '{location}' {cause}"))?;
        let unreadable = |error| format!("the weight file '{location}' cannot be read: {error}");
        let found = file::length(&path, BINARY_LIMIT).map_err(unreadable)? as usize;
        let start = number("offset")?.unwrap_or(0);
        let end = number("length")?.map_or(found.max(start), |length| start.saturating_add(length));
        if end > found {
            return Err(format!("the weight file '{location}' has {found} bytes, but needs {end}; copy it again"));
        }
        self.files.entry(path.clone()).or_default().read(&path, found, start..end).map_err(unreadable)
    }

    fn find(&self, location: &str) -> Result<PathBuf> {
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
        Ok(file)
    }
}

impl WeightFile {
    /// Ranges that overlap could add up to any size, so once they outgrow the file they share one copy of it.
    fn read(&mut self, path: &Path, length: usize, wanted: Range<usize>) -> io::Result<Bytes> {
        let fits = self.ranges.contains_key(&wanted) || self.held + wanted.len() <= length;
        let range = if fits { wanted.clone() } else { 0..length };
        if !self.ranges.contains_key(&range) {
            let mut file = File::open(path)?;
            file.seek(SeekFrom::Start(range.start as u64))?;
            self.ranges.insert(range.clone(), file::read_exactly(file, range.len())?.into());
            self.held += range.len();
        }
        Ok(self.ranges[&range].slice(wanted.start - range.start..wanted.end - range.start))
    }
}
