//! The kinds of file, and the JSON Schema of each.

use crate::{Concepts, Contract, Facts, Manifest, Provider};
use schemars::{JsonSchema, generate::SchemaSettings};
use serde_json::{Value, json};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Contract,
    Residual,
    Overlay,
    Provider,
    Facts,
    Manifest,
    Concepts,
}

impl Kind {
    pub const ALL: [Self; 7] =
        [Self::Contract, Self::Residual, Self::Overlay, Self::Provider, Self::Facts, Self::Manifest, Self::Concepts];

    /// Where a home or a package keeps it.
    pub fn file(self) -> &'static str {
        match self {
            Self::Contract => crate::CONTRACT_FILE,
            Self::Residual => crate::RESIDUAL_FILE,
            Self::Overlay => crate::OVERLAY_FILE,
            Self::Provider => crate::PROVIDER_FILE,
            Self::Facts => crate::FACTS_FILE,
            Self::Manifest => crate::MANIFEST_FILE,
            Self::Concepts => crate::CONCEPTS_FILE,
        }
    }

    /// Its file's name without the extension.
    pub fn name(self) -> &'static str {
        self.file().rsplit(['/', '.']).nth(1).unwrap_or_default()
    }

    /// The schema that is published, and that validation goes by.
    pub fn schema(self) -> Value {
        let mut schema = match self {
            Self::Contract => contract(),
            Self::Residual => residual(),
            Self::Overlay => overlay(),
            Self::Provider => of::<Provider>(),
            Self::Facts => facts(),
            Self::Manifest => of::<Manifest>(),
            Self::Concepts => of::<Concepts>(),
        };
        schema["title"] = self.name().into();
        schema
    }
}

fn of<T: JsonSchema>() -> Value {
    let settings = SchemaSettings::draft07().with(|settings| settings.inline_subschemas = true);
    settings.into_generator().into_root_schema_for::<T>().to_value()
}

/// With the keys that have a meaning in the format, though the model only keeps them.
fn contract() -> Value {
    let mut schema = of::<Contract>();
    let keys = &mut schema["properties"];
    for key in ["compiler_obligations", "hardware_promises", "runtime_promises", "legality", "features"] {
        keys[key] = json!({"type": "array"});
    }
    for key in ["status", "measurement", "oracle_blind_spots", "readout_semantics", "hardware_pins", "provenance"] {
        keys[key] = json!({});
    }
    let count = json!({"type": "integer", "minimum": 1});
    keys["capabilities"]["properties"]["mesh"] =
        json!({"type": "object", "properties": {"rows": count, "cols": count}});
    keys["memory_model"]["properties"]["dma"] = json!({"type": "object", "properties": {"max_transfer_bytes": count}});
    schema
}

fn residual() -> Value {
    let mut schema = contract();
    schema["description"] = "The part of a contract that facts cannot give.".into();
    schema["required"] = json!([]);
    schema["properties"]["facts_source"] = json!({"type": "string", "enum": ["none", "rtl", "simt", "spatial"]});
    schema["properties"]["facts_target"] = json!({"description": "The target whose facts to use.", "type": "string"});
    schema["properties"]["arc_target"] = json!({"type": "string"});
    schema
}

fn overlay() -> Value {
    let mut schema = contract();
    require_nothing(&mut schema);
    schema["description"] = "Changes to the contract of the home that this one extends.".into();
    for (key, description) in [("remove", "to drop from the base"), ("replace", "to take whole from the overlay")] {
        let description = format!("Dotted paths {description}.");
        schema["properties"][key] = json!({"description": description, "type": "array", "items": {"type": "string"}});
    }
    schema
}

fn require_nothing(schema: &mut Value) {
    if let Some(keys) = schema.as_object_mut() {
        keys.shift_remove("required");
        keys.values_mut().for_each(require_nothing);
    }
}

fn facts() -> Value {
    let mut schema = of::<Facts>();
    schema["properties"]["facts"] = json!({"type": "object", "properties": schema["properties"]});
    schema["description"] = "Facts about hardware, at the top level or under `facts`.".into();
    schema
}
