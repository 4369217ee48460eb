//! One value of a row, whatever database it came from.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde::{Deserialize, Serialize};

#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Cell {
    Null,
    /// Spelled as in JSON, with every digit.
    Number(String),
    Text(String),
    /// Any other value of JSON.
    Json(String),
    Binary(Vec<u8>),
    /// Its column's type says that it is text or JSON, and it is not.
    Damaged(Vec<u8>),
}

impl Cell {
    #[cfg(any(feature = "mysql", feature = "sqlite"))]
    pub(super) fn of_text(bytes: &[u8], make: impl FnOnce(&str) -> Self) -> Self {
        std::str::from_utf8(bytes).map_or_else(|_| Self::Damaged(bytes.into()), make)
    }

    /// Neither database has booleans but these numbers, nor keeps others out of such a column.
    #[cfg(any(feature = "mysql", feature = "sqlite"))]
    pub(super) fn of_boolean(number: &str) -> Self {
        match number {
            "0" | "1" => Self::Json((number == "1").to_string()),
            _ => Self::Number(number.into()),
        }
    }

    pub(super) fn as_count(&self) -> Option<u64> {
        let Self::Number(number) = self else { return None };
        number.parse().ok()
    }

    pub(super) fn write(&self, out: &mut Vec<u8>) {
        // Writing a string to a vector cannot fail.
        let _ = match self {
            Self::Null => serde_json::to_writer(out, &()),
            Self::Number(json) | Self::Json(json) => return out.extend_from_slice(json.as_bytes()),
            Self::Text(text) => serde_json::to_writer(out, text),
            Self::Binary(bytes) => serde_json::to_writer(out, &STANDARD.encode(bytes)),
            Self::Damaged(bytes) => serde_json::to_writer(out, &String::from_utf8_lossy(bytes)),
        };
    }
}
