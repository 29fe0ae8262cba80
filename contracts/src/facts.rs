//! The model of `facts.json`: what was read from a target's hardware description.

use crate::{Error, without_bom};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

/// The body of a facts file.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Facts {
    pub arrays: Vec<Array>,
    pub memories: Vec<Memory>,
    pub datapaths: Vec<Datapath>,
    /// Every other key, kept as it was read.
    #[serde(flatten)]
    pub extra: Map<String, Value>,
}

/// A grid of processing elements.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Array {
    pub name: String,
    pub rows: usize,
    pub cols: usize,
    #[serde(flatten)]
    pub extra: Map<String, Value>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Memory {
    pub name: String,
    /// The size of all banks together.
    pub bytes: usize,
    /// The rows of one bank.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub depth: Option<usize>,
    #[serde(flatten)]
    pub extra: Map<String, Value>,
}

/// The element type of the `input` or the `accumulator`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Datapath {
    pub name: String,
    pub dtype: String,
    #[serde(flatten)]
    pub extra: Map<String, Value>,
}

impl Facts {
    /// Reads a whole facts file, or its `facts` body alone.
    pub fn from_json(text: &str) -> Result<Self, Error> {
        #[derive(Deserialize)]
        struct File {
            facts: Option<Facts>,
        }
        let text = without_bom(text);
        Ok(serde_json::from_str::<File>(text)?.facts.map_or_else(|| serde_json::from_str(text), Ok)?)
    }

    pub fn array(&self, name: &str) -> Option<&Array> {
        self.arrays.iter().find(|array| array.name == name)
    }

    pub fn memory(&self, name: &str) -> Option<&Memory> {
        self.memories.iter().find(|memory| memory.name == name)
    }

    pub fn datapath(&self, name: &str) -> Option<&Datapath> {
        self.datapaths.iter().find(|datapath| datapath.name == name)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_file_and_its_body_say_the_same() {
        let body = r#"{"arrays":[{"name":"mesh","rows":8,"cols":4,"by":"hand"}],"memories":[],"datapaths":[],"x":1}"#;
        let facts = Facts::from_json(body).unwrap();
        assert_eq!(facts.array("mesh").map(|mesh| (mesh.rows, mesh.cols)), Some((8, 4)));
        assert_eq!(serde_json::to_string(&facts).unwrap(), body);
        assert_eq!(
            Facts::from_json(&format!("\u{feff}{{\"schema_version\":\"2.0\",\"facts\":{body}}}")).unwrap(),
            facts
        );
    }
}
