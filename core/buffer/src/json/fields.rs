//! Takes typed values out of a JSON object, and puts them in, by key.

use crate::Scalar;
use serde::de::{DeserializeOwned, Error};
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use serde_json::{Map, Value};

/// An error is a cause that names its key; callers add the place.
pub type Result<T, E = String> = std::result::Result<T, E>;

/// The keys of an object that have not been taken yet.
#[derive(Default)]
pub struct Fields(pub Map<String, Value>);

impl Fields {
    pub fn of(value: Value) -> Result<Self> {
        match value {
            Value::Object(map) => Ok(Self(map)),
            _ => Err("expected an object".into()),
        }
    }

    /// A null counts as absent.
    pub fn take<T: DeserializeOwned>(&mut self, key: &str) -> Result<Option<T>> {
        serde_json::from_value(self.0.shift_remove(key).unwrap_or_default())
            .map_err(|error| format!("`{key}`: {error}"))
    }

    pub fn need<T: DeserializeOwned>(&mut self, key: &str) -> Result<T> {
        self.take(key)?.ok_or_else(|| format!("`{key}` is missing"))
    }

    /// An absent object is an empty one.
    pub fn object(&mut self, key: &str) -> Result<Self> {
        Ok(Self(self.take(key)?.unwrap_or_default()))
    }

    /// Refuses whatever is left, except the `allowed` keys.
    pub fn only(&self, what: &str, allowed: &[&str]) -> Result<()> {
        let unknown = self.0.keys().find(|key| !allowed.contains(&key.as_str()));
        unknown.map_or(Ok(()), |key| Err(format!("`{key}` is not a known {what}")))
    }

    /// Leaves out a `None`.
    pub fn put(&mut self, key: &str, value: impl Serialize) {
        let value = serde_json::to_value(value).expect("no map has keys other than strings");
        if !value.is_null() {
            self.0.insert(key.into(), value);
        }
    }

    /// Leaves out an empty object.
    pub fn nest(&mut self, key: &str, fields: Self) {
        if !fields.0.is_empty() {
            self.0.insert(key.into(), fields.into());
        }
    }

    pub fn with(mut self, extra: &Map<String, Value>) -> Self {
        self.0.extend(extra.clone());
        self
    }
}

impl From<Map<String, Value>> for Fields {
    fn from(map: Map<String, Value>) -> Self {
        Self(map)
    }
}

impl From<Fields> for Value {
    fn from(fields: Fields) -> Self {
        Value::Object(fields.0)
    }
}

/// Text that keeps a value's kind and every bit: `1`, `1.0`, `-inf`, `NaN`, or any other NaN in hexadecimal.
pub(super) fn print_scalar(value: Scalar) -> String {
    match value {
        Scalar::Int(value) => value.to_string(),
        Scalar::Float(value) if value.is_nan() && value.to_bits() != f64::NAN.to_bits() => {
            format!("{:#x}", value.to_bits())
        }
        Scalar::Float(value) => format!("{value:?}"),
    }
}

pub(super) fn parse_scalar(text: &str) -> Result<Scalar> {
    let float = || match text.strip_prefix("0x") {
        Some(bits) => u64::from_str_radix(bits, 16).ok().map(f64::from_bits),
        None => text.parse().ok(),
    };
    let value = text.parse().ok().map(Scalar::Int).or_else(|| float().map(Scalar::Float));
    value.ok_or_else(|| format!("expected a number, found {text:?}"))
}

/// A number, or a string for the floats that JSON has no number for.
impl Serialize for Scalar {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match *self {
            Self::Int(value) => serializer.serialize_i64(value),
            Self::Float(value) if value.is_finite() => serializer.serialize_f64(value),
            Self::Float(_) => serializer.serialize_str(&print_scalar(*self)),
        }
    }
}

impl<'de> Deserialize<'de> for Scalar {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        match Value::deserialize(deserializer)? {
            Value::String(text) => parse_scalar(&text).map_err(D::Error::custom),
            value => (value.as_i64().map(Self::Int).or(value.as_f64().map(Self::Float)))
                .ok_or_else(|| D::Error::custom(format!("expected a number, found {value}"))),
        }
    }
}
