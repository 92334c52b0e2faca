//! A worker's pod: the user's template, with the agent as the first process of the task container. Pure.

use std::path::{Path, PathBuf};

use k8s_openapi::api::core::v1::{
    Capabilities, Container, EmptyDirVolumeSource, EnvVar, EnvVarSource, LocalObjectReference, ObjectFieldSelector,
    PodSpec, ResourceRequirements, SeccompProfile, SecretVolumeSource, SecurityContext, Volume, VolumeMount,
};

use crate::api::PinnedImage;
use crate::api::names::child_name;
use crate::operator::shared::AgentImage;
use crate::queue::data::LargeWorker;
use crate::run::launch::{self, DEFAULT_GRACE_SECONDS, INDEX_FILE, POD_IP_VARIABLE, WORKER_VARIABLE};
use crate::run::valid::{IndexVolume, Task};
use crate::run::{Placement, ValidRun};

const AGENT_VOLUME: &str = "batchrun-agent";
const AGENT_FOLDER: &str = "/.batchrun";
const AGENT_IN_IMAGE: &str = "/batchrun-agent";
const ACCESS_VOLUME: &str = "batchrun-access";
const ACCESS_FOLDER: &str = "/.batchrun-access";
pub const ACCESS_KEY: &str = "access.json";
pub const INSTALLER: &str = "batchrun-install";
const ARCHITECTURE_LABEL: &str = "kubernetes.io/arch";

/// What goes into a pod beside the template.
#[derive(Clone, Copy)]
pub struct PodSources<'a> {
    pub agent: &'a AgentImage,
    /// Needed if the template has no command.
    pub image: Option<&'a PinnedImage>,
    /// Those of the pod's service account, where the agent's own would hide them.
    pub account_pull_secrets: &'a [LocalObjectReference],
}

pub fn spec(run: &ValidRun, placement: &Placement, sources: PodSources, large: Option<LargeWorker>) -> PodSpec {
    let agent = sources.agent;
    let mut task = run.task.clone();
    if let Some((worker, growth)) = large.zip(run.policy.memory_growth) {
        growth.raise(task.pod.containers[task.index].resources.get_or_insert_default(), worker.step);
    }
    let task = &task;
    let mut pod = task.pod.clone();
    pod.restart_policy = None;
    pod.termination_grace_period_seconds.get_or_insert(DEFAULT_GRACE_SECONDS);
    // The agent needs no token. A template that names a service account wants one for its task.
    if pod.service_account_name.is_none() && pod.service_account.is_none() {
        pod.automount_service_account_token.get_or_insert(false);
    }
    let access = SecretVolumeSource {
        secret_name: Some(format!("{}-access", child_name(&placement.host))),
        ..Default::default()
    };
    pod.volumes.get_or_insert_default().extend([
        Volume { name: AGENT_VOLUME.into(), empty_dir: Some(EmptyDirVolumeSource::default()), ..Default::default() },
        Volume { name: ACCESS_VOLUME.into(), secret: Some(access), ..Default::default() },
    ]);
    if let Some(architecture) = &agent.architecture {
        pod.node_selector.get_or_insert_default().entry(ARCHITECTURE_LABEL.into()).or_insert(architecture.clone());
    }
    if !sources.account_pull_secrets.is_empty() {
        pod.image_pull_secrets = Some(sources.account_pull_secrets.to_vec());
    }
    for name in &agent.pull_secrets {
        let listed = pod.image_pull_secrets.get_or_insert_default();
        if listed.iter().all(|secret| secret.name != *name) {
            listed.push(LocalObjectReference { name: name.clone() });
        }
    }
    pod.init_containers.get_or_insert_default().insert(0, installer(task, agent));
    pod.containers[task.index] = agent_container(task, &placement.revision, sources, large);
    pod
}

fn mount(name: &str, path: &str) -> VolumeMount {
    VolumeMount { name: name.into(), mount_path: path.into(), ..VolumeMount::default() }
}

fn installer(task: &Task, agent: &AgentImage) -> Container {
    let security = SecurityContext {
        allow_privilege_escalation: Some(false),
        capabilities: Some(Capabilities { drop: Some(vec!["ALL".into()]), add: None }),
        read_only_root_filesystem: Some(true),
        run_as_non_root: Some(true),
        // The image's own user, where the pod's would break the line above.
        run_as_user: task
            .pod
            .security_context
            .as_ref()
            .and_then(|pod| pod.run_as_user)
            .filter(|user| *user == 0)
            .map(|_| 65532),
        seccomp_profile: Some(SeccompProfile { type_: "RuntimeDefault".into(), localhost_profile: None }),
        ..SecurityContext::default()
    };
    Container {
        name: INSTALLER.into(),
        image: Some(agent.image.clone()),
        image_pull_policy: Some(agent.pull_policy.clone()),
        command: Some(vec![AGENT_IN_IMAGE.into()]),
        args: Some(vec!["install".into(), AGENT_FOLDER.into()]),
        volume_mounts: Some(vec![mount(AGENT_VOLUME, AGENT_FOLDER)]),
        // The same as the task's: that passes any quota that the task does, and adds nothing to the pod's needs.
        resources: task
            .container()
            .resources
            .clone()
            .map(|resources| ResourceRequirements { claims: None, ..resources }),
        security_context: Some(security),
        ..Container::default()
    }
}

/// The task's container, with the agent as its first process.
fn agent_container(task: &Task, revision: &str, sources: PodSources, large: Option<LargeWorker>) -> Container {
    let agent = sources.agent;
    let mut container = task.container().clone();
    let access_file = Path::new(ACCESS_FOLDER).join(ACCESS_KEY);
    let mut arguments = launch::arguments(task, revision, &access_file, Path::new(AGENT_FOLDER), task.http.as_ref());
    if has_volume_for_temporary_files(task) {
        arguments.insert(1, "--temp-folder=/tmp".into());
    }
    if let Some(pinned) = sources.image {
        container.image = Some(pinned.image.clone());
        arguments.insert(1, format!("--image-commands={}", serde_json::json!(pinned.commands)));
    }
    if let Some(worker) = large {
        arguments.insert(1, format!("--large={worker}"));
    }
    container.command = Some(vec![format!("{AGENT_FOLDER}/batchrun")]);
    // The kubelet turns `$$` back into `$`, so the agent expands the user's own text, once.
    container.args = Some(arguments.iter().map(|argument| argument.replace('$', "$$")).collect());

    let variables = container.env.get_or_insert_default();
    variables.push(from_pod_field(WORKER_VARIABLE, "metadata.name"));
    variables.push(from_pod_field(launch::NODE_VARIABLE, "spec.nodeName"));
    variables.push(EnvVar { name: launch::IMAGE_VARIABLE.into(), value: container.image.clone(), value_from: None });
    if !task.probes.is_empty() {
        variables.push(from_pod_field(POD_IP_VARIABLE, "status.podIP"));
    }
    if agent.log_format.is_some() && variables.iter().all(|own| own.name != launch::LOG_FORMAT_VARIABLE) {
        variables.push(EnvVar {
            name: launch::LOG_FORMAT_VARIABLE.into(),
            value: agent.log_format.clone(),
            value_from: None,
        });
    }
    let own_mounts = container.volume_mounts.take().into_iter().flatten();
    let own_mounts = own_mounts.flat_map(|mount| with_agents_index(mount, &task.index_volumes));
    let mounts = container.volume_mounts.insert(own_mounts.collect());
    mounts.extend([mount(AGENT_VOLUME, AGENT_FOLDER), mount(ACCESS_VOLUME, ACCESS_FOLDER)]);
    // The kubelet's probes would kill an idle worker. The agent runs them for each attempt.
    if task.http.is_none() {
        container.liveness_probe = None;
        container.readiness_probe = None;
        container.startup_probe = None;
    }
    container
}

/// Whether the task has a volume at `/tmp` that it can write to, which is then where its user wants such files.
fn has_volume_for_temporary_files(task: &Task) -> bool {
    let mut mounts = task.container().volume_mounts.iter().flatten();
    let Some(mount) = mounts.find(|mount| Path::new(&mount.mount_path) == Path::new("/tmp")) else { return false };
    let is_never_writable = |volume: &Volume| {
        volume.config_map.is_some()
            || volume.secret.is_some()
            || volume.projected.is_some()
            || volume.downward_api.is_some()
    };
    let mut volumes = task.pod.volumes.iter().flatten();
    mount.read_only != Some(true) && volumes.any(|volume| volume.name == mount.name && !is_never_writable(volume))
}

fn from_pod_field(name: &str, path: &str) -> EnvVar {
    let field = ObjectFieldSelector { field_path: path.into(), api_version: None };
    EnvVar {
        name: name.into(),
        value: None,
        value_from: Some(EnvVarSource { field_ref: Some(field), ..EnvVarSource::default() }),
    }
}

/// A downward API volume is read-only, so each of its files is mounted by itself, and the index from the agent's folder.
fn with_agents_index(original: VolumeMount, index_volumes: &[IndexVolume]) -> Vec<VolumeMount> {
    let Some(volume) = index_volumes.iter().find(|volume| volume.name == original.name) else { return vec![original] };
    let index_files = volume.index_files.iter().map(|file| (file, AGENT_VOLUME, INDEX_FILE));
    let other_files = volume.other_files.iter().map(|file| (file, &*volume.name, &**file));
    let mut mounts = Vec::new();
    for (file, source, sub_path) in index_files.chain(other_files) {
        let Ok(below) = Path::new(file).strip_prefix(original.sub_path.as_deref().unwrap_or_default()) else {
            continue;
        };
        let path: PathBuf = Path::new(&original.mount_path).components().chain(below.components()).collect();
        mounts.push(VolumeMount {
            sub_path: Some(sub_path.into()),
            read_only: Some(true),
            ..mount(source, &path.to_string_lossy())
        });
    }
    mounts
}
