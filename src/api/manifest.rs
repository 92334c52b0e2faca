//! Finds the BatchRun or BatchSchedule in a file, reading YAML and JSON as kubectl does.

use k8s_openapi::api::core::v1::ConfigMap;
use kube::ResourceExt;
use serde::Serialize;
use serde_json::Value;

use super::{API_VERSION, BatchLimit, BatchRun, BatchSchedule, Kind, check};

/// The API server takes no larger request.
pub const MAX_BYTES: u64 = 3 << 20;

/// A run or a schedule. It is serialized as the object itself.
#[derive(Clone, Serialize)]
#[serde(untagged)]
pub enum Resource {
    Run(Box<BatchRun>),
    Schedule(Box<BatchSchedule>),
}

impl Resource {
    pub fn kind(&self) -> Kind {
        match self {
            Self::Run(_) => Kind::Run,
            Self::Schedule(_) => Kind::Schedule,
        }
    }

    pub fn name(&self) -> String {
        match self {
            Self::Run(run) => run.name_any(),
            Self::Schedule(schedule) => schedule.name_any(),
        }
    }
}

/// The objects of one or more files.
#[derive(Default)]
pub struct Manifests(Vec<Value>);

fn kind_of(object: &Value) -> Option<Kind> {
    Kind::ALL.into_iter().find(|kind| object["kind"] == kind.name())
}

/// The objects in a file.
pub fn objects(text: &str) -> Result<Vec<Value>, String> {
    let options = serde_saphyr::options! { legacy_octal_numbers: true };
    let documents: Vec<Value> =
        serde_saphyr::from_multiple_with_options(text, options).map_err(|error| error.to_string())?;
    let mut objects = Vec::new();
    for mut document in documents {
        // `kubectl get` wraps several objects in a `List`.
        match document.get_mut("items").map(Value::take) {
            Some(Value::Array(items)) => objects.extend(items),
            _ => objects.push(document),
        }
    }
    Ok(objects)
}

/// Gives an object with `generateName` a name, as the API server would.
pub fn with_a_name(mut object: Value) -> Value {
    let metadata = &object["metadata"];
    if !metadata["name"].is_string()
        && let Some(prefix) = metadata["generateName"].as_str()
    {
        object["metadata"]["name"] = format!("{prefix}local").into();
    }
    object
}

impl Manifests {
    pub fn read(&mut self, text: &str) -> Result<(), String> {
        self.0.extend(objects(text)?);
        Ok(())
    }

    /// The only run or schedule, or the one called `name`.
    pub fn resource(&self, name: Option<&str>) -> Result<Resource, String> {
        let ours = self
            .0
            .iter()
            .filter_map(|object| Some((kind_of(object)?, object)))
            .filter(|(kind, _)| *kind != Kind::Limit);
        let found: Vec<_> =
            ours.filter(|(_, object)| name.is_none_or(|name| object["metadata"]["name"] == name)).collect();
        let (kind, object) = match (&found[..], name) {
            ([(kind, object)], _) => (*kind, with_a_name((*object).clone())),
            ([], None) => return Err("it holds no document with `kind: BatchRun` or `kind: BatchSchedule`".into()),
            ([], Some(name)) => return Err(format!("it holds no run or schedule named {name}")),
            _ => {
                let names: Vec<_> =
                    found.iter().map(|(_, it)| it["metadata"]["name"].as_str().unwrap_or("?")).collect();
                return Err(format!("it holds {} of ours ({}); choose one with --name", names.len(), names.join(", ")));
            }
        };
        if object["apiVersion"] != API_VERSION {
            return Err(format!("apiVersion: write {API_VERSION}"));
        }
        let admitted = if kind == Kind::Run {
            check::admit(kind, object).map(Resource::Run)
        } else {
            check::admit(kind, object).map(Resource::Schedule)
        };
        admitted.map_err(|faults| faults.join("\n"))
    }

    pub fn limits(&self) -> Result<Vec<BatchLimit>, String> {
        let limits = self.0.iter().filter(|object| kind_of(object) == Some(Kind::Limit));
        let admitted = limits.map(|object| check::admit(Kind::Limit, object.clone()));
        admitted.collect::<Result<_, _>>().map_err(|faults| format!("BatchLimit: {}", faults.join("\n")))
    }

    /// The ConfigMap called `name`, if it is among them.
    pub fn config_map(&self, name: &str) -> Option<Result<ConfigMap, String>> {
        let found = self.0.iter().find(|object| object["kind"] == "ConfigMap" && object["metadata"]["name"] == name)?;
        let contents = serde_json::json!({"data": found["data"], "binaryData": found["binaryData"]});
        let mend = "each value must be a string, in base64 under binaryData; write a list after `|`";
        Some(serde_json::from_value(contents).map_err(|_| format!("ConfigMap {name}: {mend}")))
    }
}
