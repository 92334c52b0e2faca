//! The CustomResourceDefinitions: the types' schemas with the rules attached.

use std::sync::LazyLock;

use kube::CustomResourceExt;
use serde_json::{Value, json};

use super::rules::Rules;
use super::{BatchLimit, BatchRun, BatchSchedule, Kind};

const SCHEMA: &str = "/spec/versions/0/schema/openAPIV3Schema";

pub fn definition(kind: Kind) -> &'static Value {
    static RUN: LazyLock<Value> = LazyLock::new(|| define(Kind::Run, json!(BatchRun::crd())));
    static SCHEDULE: LazyLock<Value> = LazyLock::new(|| define(Kind::Schedule, json!(BatchSchedule::crd())));
    static LIMIT: LazyLock<Value> = LazyLock::new(|| define(Kind::Limit, json!(BatchLimit::crd())));
    match kind {
        Kind::Run => &RUN,
        Kind::Limit => &LIMIT,
        Kind::Schedule => &SCHEDULE,
    }
}

pub fn schema(kind: Kind) -> &'static Value {
    definition(kind).pointer(SCHEMA).expect("a derived CRD has a schema")
}

/// Where the pod template is, in a kind that has one.
pub fn template_path(kind: Kind) -> Option<&'static str> {
    match kind {
        Kind::Run => Some("spec.template"),
        Kind::Schedule => Some("spec.runTemplate.spec.template"),
        Kind::Limit => None,
    }
}

fn define(kind: Kind, mut crd: Value) -> Value {
    complete(kind, crd.pointer_mut(SCHEMA).expect("a derived CRD has a schema"));
    // Deleting a CRD deletes every run and its record, so an uninstall must leave it.
    crd["metadata"]["annotations"] =
        json!({"helm.sh/resource-policy": "keep", "argocd.argoproj.io/sync-options": "Delete=false,Prune=false"});
    crd
}

/// Turns the schema that was derived from the types into the one that is published.
fn complete(kind: Kind, schema: &mut Value) {
    each_node(schema, &mut |node| {
        // Without this the API server drops a null, so an empty `reruns:` means the same as none.
        remove(node, "nullable");
        if let Some(choices) = node.get_mut("enum").and_then(Value::as_array_mut) {
            choices.retain(|choice| !choice.is_null());
        }
        // Kubernetes warns about formats that it does not know.
        if node["format"].as_str().is_some_and(|format| format.starts_with("uint")) {
            remove(node, "format");
        }
    });
    if let Some(path) = template_path(kind) {
        slim_template(node_at(schema, path));
    }

    let status = node_at(schema, "status");
    each_node(status, &mut |node| remove(node, "default"));
    // So that kstatus does not take a run for healthy before the operator has seen it.
    status["default"] = json!({"observedGeneration": -1});
    each_node(node_at(schema, "status.conditions[]"), &mut |node| remove(node, "description"));

    attach_rules(schema, Rules::of(kind));
}

fn attach_rules(schema: &mut Value, rules: Rules) {
    for (path, size) in rules.sizes {
        limit(node_at(schema, &path), size);
    }
    for (path, key) in rules.keyed_lists {
        let list = node_at(schema, path);
        list["x-kubernetes-list-type"] = json!("map");
        list["x-kubernetes-list-map-keys"] = json!([key]);
    }
    for rule in rules.checks {
        let node = node_at(schema, &rule.path);
        // The API server estimates a rule's cost from the longest string that it could meet.
        if node["type"] == "string" && node.get("maxLength").is_none() {
            limit(node, 64);
        }
        let mut attached = node["x-kubernetes-validations"].as_array().cloned().unwrap_or_default();
        attached.push(json!({"rule": rule.cel, "message": rule.message}));
        node["x-kubernetes-validations"] = attached.into();
    }
}

/// With its descriptions the pod template alone is past the 256 KiB that client-side apply can store.
fn slim_template(template: &mut Value) {
    let description = template["description"].take();
    each_node(template, &mut |node| {
        // A Job takes `cpu: 0.5`, which is neither an integer nor a string.
        if node["description"].as_str().is_some_and(|text| text.starts_with("Quantity is")) {
            *node = json!({"x-kubernetes-preserve-unknown-fields": true});
        }
        remove(node, "description");
    });
    template["description"] = description;
}

fn limit(node: &mut Value, size: u64) {
    let keyword = match node["type"].as_str() {
        Some("array") => "maxItems",
        Some("object") => "maxProperties",
        _ => "maxLength",
    };
    node[keyword] = size.into();
}

fn remove(node: &mut Value, keyword: &str) {
    if let Some(node) = node.as_object_mut() {
        node.remove(keyword);
    }
}

/// The schema of the field at a path such as `spec.reruns[].id`. `[]` stands for a list's items, and `{}` for a map's
/// values.
pub(super) fn node_at<'a>(schema: &'a mut Value, path: &str) -> &'a mut Value {
    let pointer: String = path.split_terminator('.').map(|field| format!("/properties/{field}")).collect();
    let pointer = pointer.replace("[]", "/items").replace("{}", "/additionalProperties");
    schema.pointer_mut(&pointer).unwrap_or_else(|| panic!("{path} is not in the schema"))
}

fn each_node(node: &mut Value, visit: &mut impl FnMut(&mut Value)) {
    visit(node);
    if let Some(fields) = node.get_mut("properties").and_then(Value::as_object_mut) {
        for field in fields.values_mut() {
            each_node(field, visit);
        }
    }
    for keyword in ["items", "additionalProperties"] {
        if let Some(child) = node.get_mut(keyword).filter(|child| child.is_object()) {
            each_node(child, visit);
        }
    }
}

/// A field of ours that the `served` schema lacks, and that the API server would therefore drop.
pub fn missing_field(kind: Kind, served: &Value) -> Option<String> {
    fn first_missing(ours: &Value, served: &Value) -> Option<String> {
        if let Some(items) = ours.get("items") {
            return first_missing(items, &served["items"]);
        }
        ours.get("properties")?.as_object()?.iter().find_map(|(name, field)| match served["properties"].get(name) {
            None => Some(name.clone()),
            Some(theirs) => first_missing(field, theirs).map(|rest| format!("{name}.{rest}")),
        })
    }
    first_missing(schema(kind), served)
}
