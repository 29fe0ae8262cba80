//! The model of `facts.json`: what was read from a target's hardware description.

use crate::{Error, SIZE_LIMIT, without_bom};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

/// The body of a facts file.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Facts {
    pub arrays: Vec<Array>,
    pub memories: Vec<Memory>,
    pub datapaths: Vec<Datapath>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub interfaces: Vec<Interface>,
    /// Every other key, kept as it was read.
    #[serde(flatten)]
    pub extra: Map<String, Value>,
}

/// A grid of processing elements.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Array {
    pub name: String,
    pub rows: usize,
    pub cols: usize,
    #[serde(flatten)]
    pub extra: Map<String, Value>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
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
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Datapath {
    pub name: String,
    pub dtype: String,
    #[serde(flatten)]
    pub extra: Map<String, Value>,
}

/// A way into the hardware. The one named `funct_decode_table` says which instructions it decodes.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Interface {
    pub name: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub custom_opcode: Option<u32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub funct3: Option<u32>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub legal_funct: Vec<u64>,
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
        if text.len() > SIZE_LIMIT {
            return Err(Error::too_large());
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

    pub fn interface(&self, name: &str) -> Option<&Interface> {
        self.interfaces.iter().find(|interface| interface.name == name)
    }

    pub fn decode_table(&self) -> Option<&Interface> {
        self.interface("funct_decode_table")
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
