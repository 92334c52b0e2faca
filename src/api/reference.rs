//! `docs/reference.md`, written from the schemas.

use serde_json::Value;

use super::{Kind, crd};

/// Their fields are listed elsewhere, or are Kubernetes' own.
const UNLISTED: &[&str] = &["template", "conditions", "spec", "eras"];

pub fn markdown() -> String {
    let mut page = String::from(
        "# Reference\n\n\
         <!-- Generated from src/api by `make generate`. -->\n\n\
         Every kind has `apiVersion: batchrun.dev/v1alpha1`. The short names are `br`, `bs` and `bl`. A run's name has at\n\
         most 63 characters, and a schedule's 47. Durations are written `90s`, `15m` or `1h30m`. A set of shard IDs is a\n\
         string such as `\"1,3-5,7\"`.\n",
    );
    for kind in Kind::ALL {
        for part in ["spec", "status"] {
            page +=
                &format!("\n## {} {part}\n\n| Field | Type | Default | Meaning |\n|---|---|---|---|\n", kind.name());
            write_rows(&crd::schema(kind)["properties"][part], "", &mut page);
        }
    }
    page
}

fn write_rows(object: &Value, prefix: &str, page: &mut String) {
    for (name, field) in object["properties"].as_object().into_iter().flatten() {
        let is_required = object["required"].as_array().is_some_and(|names| names.iter().any(|known| known == name));
        let default = match &field["default"] {
            Value::Null if is_required => "required".into(),
            Value::Null | Value::Object(_) => String::new(),
            value => format!("`{value}`"),
        };
        // k8s-openapi describes its own `Time` type where a field has no description.
        let meaning = field["description"].as_str().filter(|text| !text.starts_with("Time is a wrapper"));
        let meaning = meaning.unwrap_or_default().replace('\n', " ");
        *page += &format!("| `{prefix}{name}` | {} | {default} | {meaning} |\n", type_name(field));
        if !UNLISTED.contains(&name.as_str()) {
            write_rows(field, &format!("{prefix}{name}."), page);
            write_rows(&field["items"], &format!("{prefix}{name}[]."), page);
        }
    }
}

fn type_name(field: &Value) -> String {
    if let Some(choices) = field["enum"].as_array() {
        return choices
            .iter()
            .filter_map(|choice| Some(format!("`{}`", choice.as_str()?)))
            .collect::<Vec<_>>()
            .join(", ");
    }
    let most = ["maxItems", "maxProperties"].iter().find_map(|keyword| field[keyword].as_u64());
    let name = match field["type"].as_str() {
        Some("array") => "list",
        Some("object") if field.get("additionalProperties").is_some() => "map",
        Some("string") if field["format"] == "date-time" => "time",
        Some(name) => name,
        None => "integer or string",
    };
    most.map_or(name.into(), |most| format!("{name}, up to {most}"))
}
