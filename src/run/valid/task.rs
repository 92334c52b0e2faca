//! What runs a shard: the pod, its task container, and the server that it may be. An edit here replaces the pods.

use k8s_openapi::api::core::v1::{Container, PodSpec};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use serde::{Deserialize, Serialize};

use super::downward::{self, IndexVolume};
use super::probes::Probes;
use crate::api::{BatchRunSpec, Lenient, quantity};
use crate::clock::{Millis, SECOND, parse_duration};
use crate::run::spec_error::{SpecError, optional, required};

const DEFAULT_STARTUP_TIMEOUT: Millis = 300 * SECOND;
/// References that have a value only in the process of one attempt.
const PER_SHARD_REFERENCES: [&str; 5] =
    ["$(BATCHRUN_SHARD)", "$(JOB_COMPLETION_INDEX)", "$(BATCHRUN_ITEM)", "$(BATCHRUN_FROM)", "$(BATCHRUN_UNTIL)"];

#[derive(Clone, Debug)]
pub struct Task {
    pub pod_metadata: ObjectMeta,
    pub pod: PodSpec,
    /// The task container's place in `pod.containers`.
    pub index: usize,
    pub http: Option<HttpSettings>,
    /// Empty for a server, whose probes the kubelet runs.
    pub probes: Probes,
    pub index_volumes: Vec<IndexVolume>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct HttpSettings {
    pub port: u16,
    pub path: String,
    pub readiness_path: Option<String>,
    pub startup_timeout: Millis,
}

/// Stands in for a template that a bad edit has broken. No pod is made from it.
impl Default for Task {
    fn default() -> Self {
        let pod = PodSpec { containers: vec![Container::default()], ..PodSpec::default() };
        Self {
            pod_metadata: ObjectMeta::default(),
            pod,
            index: 0,
            http: None,
            probes: Probes::default(),
            index_volumes: Vec::new(),
        }
    }
}

impl Task {
    pub(super) fn new(spec: &BatchRunSpec) -> Result<Self, SpecError> {
        let template = match &spec.template {
            Lenient::Read(template) => template.as_ref().clone(),
            Lenient::Unreadable { error, .. } => return Err(SpecError::new("template", format!("{error}; mend it"))),
        };
        let mut pod = template.spec.unwrap_or_default();
        let index = task_index(spec, &pod)?;
        let http = http(spec)?;
        pod.containers.iter_mut().chain(pod.init_containers.iter_mut().flatten()).for_each(downward::expand_index);
        let mut probes = Probes::default();
        if http.is_none() {
            downward::expand_name(&mut pod.containers[index]);
            probes = Probes::of(&pod.containers[index], &format!("template.spec.containers[{index}]"))?;
        }
        let index_volumes = downward::index_volumes(&pod)?;
        let task =
            Self { pod_metadata: template.metadata.unwrap_or_default(), pod, index, http, probes, index_volumes };
        for (path, container) in task.all_containers() {
            check_quantities(&path, container)?;
            let is_task = container.name == task.container().name;
            if !is_task || task.http.is_some() {
                check_nothing_per_shard(&path, container, &task.index_volumes)?;
            }
        }
        Ok(task)
    }

    /// If it has none, the image's own is read from its registry.
    pub fn has_command(&self) -> bool {
        self.container().command.as_ref().is_some_and(|command| !command.is_empty())
    }

    pub fn reads_index_file(&self) -> bool {
        self.index_volumes.iter().any(|volume| volume.is_mounted_by(self.container()))
    }

    pub fn container(&self) -> &Container {
        &self.pod.containers[self.index]
    }

    /// Each with its path below `spec`.
    pub fn all_containers(&self) -> impl Iterator<Item = (String, &Container)> {
        let init_containers = self.pod.init_containers.as_deref().unwrap_or_default();
        let lists = [("containers", &self.pod.containers[..]), ("initContainers", init_containers)];
        lists.into_iter().flat_map(|(list, containers)| {
            let numbered = containers.iter().enumerate();
            numbered.map(move |(index, container)| (format!("template.spec.{list}[{index}]"), container))
        })
    }
}

fn task_index(spec: &BatchRunSpec, pod: &PodSpec) -> Result<usize, SpecError> {
    let index = match &spec.task_container {
        Some(name) => pod.containers.iter().position(|container| container.name == *name),
        None => (pod.containers.len() == 1).then_some(0),
    };
    let mend = "name the container in template.spec.containers that runs the task";
    index.ok_or(SpecError::new("taskContainer", mend))
}

/// The CRD cannot check these, since it must take both `0.5` and `500m`.
fn check_quantities(path: &str, container: &Container) -> Result<(), SpecError> {
    let Some(resources) = &container.resources else { return Ok(()) };
    for (kind, amounts) in [("limits", &resources.limits), ("requests", &resources.requests)] {
        for (name, amount) in amounts.iter().flatten() {
            required(&format!("{path}.resources.{kind}.{name}"), &amount.0, quantity::parse)?;
        }
    }
    Ok(())
}

/// In a process that serves many shards such a reference would stay as it is, and they would all get the same text.
fn check_nothing_per_shard(path: &str, container: &Container, index_volumes: &[IndexVolume]) -> Result<(), SpecError> {
    let mend = "use it in the task container, or read it from the body of an HTTP task's request";
    if let Some(volume) = index_volumes.iter().find(|volume| volume.is_mounted_by(container)) {
        return Err(SpecError::new(
            path,
            format!("it serves many shards, so the index in the volume {} has no value; {mend}", volume.name),
        ));
    }
    let words = container.command.iter().chain(&container.args).flatten();
    let values = container.env.iter().flatten().flat_map(|variable| &variable.value);
    for text in words.chain(values) {
        let unescaped = text.replace("$$", "");
        if let Some(reference) = PER_SHARD_REFERENCES.iter().find(|reference| unescaped.contains(**reference)) {
            return Err(SpecError::new(path, format!("it serves many shards, so {reference} has no value; {mend}")));
        }
    }
    Ok(())
}

fn http(spec: &BatchRunSpec) -> Result<Option<HttpSettings>, SpecError> {
    let Some(http) = &spec.http else { return Ok(None) };
    let startup_timeout = optional("http.startupTimeout", &http.startup_timeout, parse_duration)?;
    Ok(Some(HttpSettings {
        port: http.port.try_into().map_err(|_| SpecError::new("http.port", "set it between 1 and 65535"))?,
        path: http.path.clone().unwrap_or_else(|| "/".into()),
        readiness_path: http.readiness_path.clone(),
        startup_timeout: startup_timeout.unwrap_or(DEFAULT_STARTUP_TIMEOUT),
    }))
}
