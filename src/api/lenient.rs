//! A field that the API server may accept although it cannot be parsed.

use serde::de::DeserializeOwned;
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use serde_json::Value;

/// A bad value here must not make the whole resource unreadable: a run that is under way still has to be followed.
#[derive(Clone, Debug, PartialEq)]
pub enum Lenient<T> {
    /// Boxed, so that a run whose template has been dropped is small.
    Read(Box<T>),
    /// The value is kept, so that writing the resource back changes nothing.
    Unreadable { value: Value, error: String },
}

impl<T: Default> Default for Lenient<T> {
    fn default() -> Self {
        Self::Read(Box::default())
    }
}

impl<T: Serialize> Serialize for Lenient<T> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self {
            Self::Read(value) => value.serialize(serializer),
            Self::Unreadable { value, .. } => value.serialize(serializer),
        }
    }
}

impl<'de, T: DeserializeOwned> Deserialize<'de> for Lenient<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let value = Value::deserialize(deserializer)?;
        Ok(match serde_path_to_error::deserialize(&value) {
            Ok(read) => Self::Read(read),
            Err(error) => Self::Unreadable { error: error.to_string(), value },
        })
    }
}
