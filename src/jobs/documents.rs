//! A file of manifests, with a run in place of each Job and a schedule in place of each CronJob.

use kube::api::ObjectMeta;
use serde_json::{Value, json};

use super::convert::{Audience, convert_job};
use super::cron::convert_cron_job;
use crate::api::manifest::{self, with_a_name};
use crate::api::{API_VERSION, BatchRun, BatchSchedule, Kind, check};
use crate::clock::Millis;
use crate::run::{Remark, ValidRun};
use crate::schedule::{Surroundings, ValidSchedule};

/// What the API server and kubectl add to a Job, as `kubectl get` shows it.
const ADDED_KEYS: [&str; 7] = [
    "controller-uid",
    "job-name",
    "batch.kubernetes.io/controller-uid",
    "batch.kubernetes.io/job-name",
    "batch.kubernetes.io/job-tracking",
    "batch.kubernetes.io/cronjob-scheduled-timestamp",
    "kubectl.kubernetes.io/last-applied-configuration",
];

pub struct Document {
    pub objects: Vec<Value>,
    /// As it was written, with its comments, if nothing in it was converted.
    pub text: Option<String>,
}

/// Each line of `remarks` and `refusals` names its object and its field.
#[derive(Default)]
pub struct Converted {
    pub documents: Vec<Document>,
    pub remarks: Vec<String>,
    pub refusals: Vec<String>,
    /// How many Jobs and CronJobs there were.
    pub found: u64,
}

impl Converted {
    /// An error says why the text is no YAML.
    pub fn add(&mut self, text: &str, now: Millis) -> Result<(), String> {
        // Parsed whole first, so that an error has its line in the file.
        manifest::objects(text)?;
        for text in split(text) {
            let mut objects = manifest::objects(&text)?;
            let found_before = self.found;
            for object in &mut objects {
                self.convert(object, now);
            }
            if !objects.is_empty() {
                self.documents.push(Document { objects, text: (self.found == found_before).then_some(text) });
            }
        }
        Ok(())
    }

    fn convert(&mut self, object: &mut Value, now: Millis) {
        let (original, kind) = match (object["apiVersion"].as_str(), object["kind"].as_str()) {
            (Some("batch/v1"), Some("Job")) => ("Job", Kind::Run),
            (Some("batch/v1" | "batch/v1beta1"), Some("CronJob")) => ("CronJob", Kind::Schedule),
            _ => return,
        };
        self.found += 1;
        let metadata = &object["metadata"];
        let title =
            format!("{original} {}", metadata["name"].as_str().or(metadata["generateName"].as_str()).unwrap_or("?"));
        match convert_object(kind, object.clone()) {
            Err(refusal) => self.refusals.push(format!("{title}: {refusal}")),
            Ok((converted, remarks)) => {
                self.remarks.extend(remarks.iter().map(|remark| format!("{title}: {remark}")));
                let faults = check_result(kind, &converted, now).err().unwrap_or_default();
                self.refusals.extend(faults.iter().map(|fault| format!("{title}, as a {}: {fault}", kind.name())));
                *object = converted;
            }
        }
    }
}

/// In YAML, `---` at the start of a line begins a document wherever it stands.
fn split(text: &str) -> Vec<String> {
    let mut documents = vec![String::new()];
    for line in text.lines() {
        let rest = line.strip_prefix("---").filter(|rest| rest.is_empty() || rest.starts_with([' ', '\t']));
        match (rest, documents.last_mut()) {
            (None, Some(document)) => *document += &format!("{line}\n"),
            _ => documents.push(
                rest.map(str::trim).filter(|rest| !rest.is_empty()).map_or(String::new(), |rest| format!("{rest}\n")),
            ),
        }
    }
    documents
}

fn convert_object(kind: Kind, mut original: Value) -> Result<(Value, Vec<Remark>), Remark> {
    for path in ["/metadata", "/spec/template/metadata"] {
        if let Some(metadata) = original.pointer_mut(path) {
            remove_added_keys(metadata);
        }
    }
    let given: ObjectMeta = serde_json::from_value(original["metadata"].take())
        .map_err(|error| Remark::new("metadata", error.to_string()))?;
    let ObjectMeta { name, generate_name, namespace, labels, annotations, .. } = given;
    let metadata = ObjectMeta { name, generate_name, namespace, labels, annotations, ..ObjectMeta::default() };
    let mut conversion = if kind == Kind::Run {
        convert_job(&metadata, &original["spec"], Audience::Person)?
    } else {
        convert_cron_job(&original["spec"])?
    };
    let has_annotation =
        |key: &str| metadata.annotations.as_ref().is_some_and(|annotations| annotations.contains_key(key));
    if has_annotation("helm.sh/hook") {
        conversion.remark(
            "metadata.annotations",
            "Helm 3 waits only for a hook that is a Job or a pod; keep the Job, and add managedBy",
        );
    }
    if has_annotation("argocd.argoproj.io/hook") {
        conversion.remark("metadata.annotations", "Argo CD waits for this hook only if it has batchrun's health check");
    }
    let object = json!({"apiVersion": API_VERSION, "kind": kind.name(), "metadata": metadata, "spec": conversion.spec});
    Ok((object, conversion.remarks))
}

fn remove_added_keys(metadata: &mut Value) {
    let Some(metadata) = metadata.as_object_mut() else { return };
    for map in metadata.values_mut().filter_map(Value::as_object_mut) {
        map.retain(|key, _| !ADDED_KEYS.contains(&key.as_str()));
    }
    metadata.retain(|_, field| field.as_object().is_none_or(|map| !map.is_empty()));
}

/// What `batchrun plan` would refuse.
fn check_result(kind: Kind, object: &Value, now: Millis) -> Result<(), Vec<String>> {
    let object = with_a_name(object.clone());
    let checked = if kind == Kind::Run {
        ValidRun::new(&check::admit::<BatchRun>(kind, object)?).map(drop)
    } else {
        ValidSchedule::new(&check::admit::<BatchSchedule>(kind, object)?, &Surroundings::default(), now).map(drop)
    };
    checked.map_err(|error| vec![error.to_string()])
}
