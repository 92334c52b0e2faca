//! Rows as the cells of a CSV file. Pure.

use serde::Serialize;
use serde_json::Value;

pub const RESULT_COLUMNS: [&str; 8] = ["shard", "item", "state", "attempts", "seconds", "reason", "message", "result"];

pub fn cells(columns: &[&str], row: &impl Serialize) -> serde_json::Result<impl Iterator<Item = String>> {
    let mut row = serde_json::to_value(row)?;
    Ok(columns.iter().map(move |column| cell(row[column].take())))
}

/// A spreadsheet would run text that starts like a formula, so that gets an apostrophe. A number stays one.
fn cell(value: Value) -> String {
    match value {
        Value::Null => String::new(),
        Value::Object(fields) if fields.is_empty() => String::new(),
        Value::String(text) if text.starts_with(['=', '+', '-', '@', '\t', '\r']) && !is_number(&text) => {
            format!("'{text}")
        }
        Value::String(text) => text,
        other => other.to_string(),
    }
}

fn is_number(text: &str) -> bool {
    text.parse::<f64>().is_ok_and(f64::is_finite)
}
