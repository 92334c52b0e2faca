//! Refuses offline what the API server refuses, from the same schema.

use std::collections::BTreeSet;
use std::sync::LazyLock;

use kube::core::cel;
use serde::de::DeserializeOwned;
use serde_json::{Map, Value};

use super::rules::Rules;
use super::{Kind, crd};

/// Where the offline schema keeps how a string is written.
const FORM_KEYWORD: &str = "x-form";

/// Fields of Job and CronJob, and ours for the same.
const FROM_JOBS: [(&str, &str); 5] = [
    ("completions", "shards.buckets"),
    ("parallelism", "workers.max"),
    ("backoffLimit", "maxFailedAttempts"),
    ("schedule", "cron"),
    ("jobTemplate", "runTemplate"),
];

/// The resource with its defaults filled in, or a line for each fault.
pub fn admit<T: DeserializeOwned>(kind: Kind, mut object: Value) -> Result<T, Vec<String>> {
    let schema = OfflineSchema::of(kind);
    let mut faults = Vec::new();
    check(&schema.fields, &mut object, "", &mut faults);
    if !object["metadata"]["name"].as_str().is_some_and(is_dns_name) {
        faults
            .push("metadata.name: give a name of lower-case letters, digits, - and . with no - or . at an end".into());
    }
    if faults.is_empty() {
        object = cel::apply_defaults(&schema.fields, &object);
        if let Err(errors) = cel::Validator::new().validate_compiled(&schema.rules, &object, None) {
            // The library walks the fields in no fixed order.
            let mut errors = errors.into_vec();
            errors.sort_by(|a, b| a.field_path.cmp(&b.field_path));
            for error in errors {
                faults.push(format!("{}: {}", or_root(&error.field_path), error.message));
            }
        }
    }
    if !faults.is_empty() {
        return Err(faults);
    }
    serde_path_to_error::deserialize(object).map_err(|error| vec![error.to_string()])
}

/// Made once, since a file may hold thousands of manifests.
struct OfflineSchema {
    fields: Value,
    rules: cel::CompiledSchema,
}

impl OfflineSchema {
    fn of(kind: Kind) -> &'static Self {
        static RUN: LazyLock<OfflineSchema> = LazyLock::new(|| OfflineSchema::new(Kind::Run));
        static SCHEDULE: LazyLock<OfflineSchema> = LazyLock::new(|| OfflineSchema::new(Kind::Schedule));
        static LIMIT: LazyLock<OfflineSchema> = LazyLock::new(|| OfflineSchema::new(Kind::Limit));
        match kind {
            Kind::Run => &RUN,
            Kind::Schedule => &SCHEDULE,
            Kind::Limit => &LIMIT,
        }
    }

    fn new(kind: Kind) -> Self {
        let fields = adjusted_schema(kind);
        Self { rules: cel::compile_schema(&fields), fields }
    }
}

/// The CRD's schema, adjusted for checking a whole manifest with no API server.
fn adjusted_schema(kind: Kind) -> Value {
    let mut schema = crd::schema(kind).clone();
    // A CRD leaves these three to the API server. Metadata has the same shape as a pod template's.
    let run_spec = &crd::schema(Kind::Run)["properties"]["spec"];
    let metadata = run_spec["properties"]["template"]["properties"]["metadata"].clone();
    let fields = &mut schema["properties"];
    fields["metadata"] = metadata;
    fields["apiVersion"] = serde_json::json!({"type": "string"});
    fields["kind"] = fields["apiVersion"].clone();

    for (path, form) in Rules::of(kind).forms {
        crd::node_at(&mut schema, &path)[FORM_KEYWORD] = form.into();
    }
    // The rules on items are dropped. The CEL library takes seconds over 10,000 items, and `ValidRun` checks their
    // size too.
    if let Some(template) = crd::template_path(kind) {
        let items = template.replace(".template", ".shards.items");
        crd::node_at(&mut schema, &items)["x-kubernetes-validations"] = serde_json::json!([]);
    }
    schema
}

pub fn is_dns_name(name: &str) -> bool {
    name.split('.').all(|label| {
        let allowed = label.chars().all(|c| matches!(c, 'a'..='z' | '0'..='9' | '-'));
        allowed && !label.is_empty() && !label.starts_with('-') && !label.ends_with('-')
    })
}

fn or_root(path: &str) -> &str {
    if path.is_empty() { "the manifest" } else { path }
}

/// Adds a line to `faults` for each place where `value` does not fit the schema. It also drops null fields, as the API
/// server does.
fn check(schema: &Value, value: &mut Value, path: &str, faults: &mut Vec<String>) {
    if let Some(fault) = wrong_type(schema, value).or_else(|| out_of_bounds(schema, value)) {
        faults.push(format!("{}: {fault}", or_root(path)));
        return;
    }
    match value {
        Value::Array(items) => check_list(schema, items, path, faults),
        Value::Object(fields) => check_object(schema, fields, path, faults),
        _ => {}
    }
}

fn check_list(schema: &Value, items: &mut [Value], path: &str, faults: &mut Vec<String>) {
    let key_field = schema["x-kubernetes-list-map-keys"][0].as_str();
    let mut keys = BTreeSet::new();
    for (index, item) in items.iter_mut().enumerate() {
        check(&schema["items"], item, &format!("{path}[{index}]"), faults);
        if let Some(key_field) = key_field
            && let Some(key) = item.get(key_field)
        {
            let is_new = keys.insert(key.to_string());
            if !is_new {
                faults.push(format!("{path}[{index}].{key_field}: {key} is used twice; give each entry its own"));
            }
        }
    }
}

fn check_object(schema: &Value, fields: &mut Map<String, Value>, path: &str, faults: &mut Vec<String>) {
    let child = |name: &str| if path.is_empty() { name.to_owned() } else { format!("{path}.{name}") };
    fields.retain(|_, field| !field.is_null());
    let required = schema["required"].as_array().into_iter().flatten().filter_map(Value::as_str);
    let absent = required.filter(|name| !fields.contains_key(*name));
    faults.extend(absent.map(|name| format!("{}: this field is required", child(name))));
    for (name, field) in fields {
        if let Some(field_schema) = schema["properties"].get(name).or(schema.get("additionalProperties")) {
            check(field_schema, field, &child(name), faults);
        } else if let Some(known) = schema.get("properties") {
            faults.push(format!("{}: unknown field{}", child(name), hint(name, known)));
        }
    }
}

fn wrong_type(schema: &Value, value: &Value) -> Option<String> {
    let (fits, wanted) = match schema["type"].as_str() {
        Some("string") => (value.is_string(), "a string"),
        Some("integer") => (value.is_i64(), "a whole number of at most 64 bits, without quotes"),
        Some("number") => (value.is_number(), "a number, without quotes"),
        Some("boolean") => (value.is_boolean(), "true or false"),
        Some("array") => (value.is_array(), "a list, like [a, b]"),
        Some("object") => (value.is_object(), "a map, like {key: value}"),
        _ if schema["x-kubernetes-int-or-string"] == true => {
            (value.is_i64() || value.is_string(), "an integer or a string")
        }
        _ => return None,
    };
    if fits {
        return None;
    }
    let shown = crate::text::one_line(&value.to_string(), 60);
    let fault = format!("YAML reads this as {shown}, but it must be {wanted}");
    if schema["type"] != "string" {
        return Some(fault);
    }
    // Quotes alone would not mend `shardTimeout: 30`, so the field's form is told where it has one.
    let form = schema[FORM_KEYWORD].as_str();
    Some(format!("{fault}: {}", form.unwrap_or("put it in quotes")))
}

fn out_of_bounds(schema: &Value, value: &Value) -> Option<String> {
    if let Some(choices) = schema["enum"].as_array().filter(|choices| !choices.contains(value)) {
        let choices: Vec<_> = choices.iter().filter_map(Value::as_str).collect();
        return Some(format!("{value} is not one of {}", choices.join(", ")));
    }
    let (keyword, size, unit) = match value {
        Value::String(text) => ("maxLength", text.chars().count(), "characters"),
        Value::Array(items) => ("maxItems", items.len(), "items"),
        Value::Object(fields) => ("maxProperties", fields.len(), "entries"),
        _ => return None,
    };
    let most = schema[keyword].as_u64()?;
    (size as u64 > most).then(|| format!("it has {size} {unit}; cut it to {most}"))
}

fn hint(name: &str, known: &Value) -> String {
    match known.as_object().and_then(|known| intended_field(name, known)) {
        Some(field) => format!("; did you mean {field}?"),
        None => "; remove it or check its indentation".into(),
    }
}

/// The field that an unknown one most likely stands for: ours for one of a Job's, the same one level deeper, or one
/// that is spelt alike.
fn intended_field(name: &str, known: &Map<String, Value>) -> Option<String> {
    /// A Jaro-Winkler similarity, where 1 means equal.
    const ALIKE: f64 = 0.8;
    for (theirs, ours) in FROM_JOBS {
        if theirs == name && known.keys().any(|field| ours.starts_with(field.as_str())) {
            return Some(ours.into());
        }
    }
    for (parent, schema) in known {
        if schema["properties"].get(name).is_some() {
            return Some(format!("{parent}.{name}"));
        }
    }
    let scored = known.keys().map(|field| (strsim::jaro_winkler(&name.to_lowercase(), &field.to_lowercase()), field));
    let (score, nearest) = scored.max_by(|a, b| a.0.total_cmp(&b.0))?;
    (score > ALIKE).then(|| nearest.clone())
}
