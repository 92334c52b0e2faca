//! What to do about a blocked run whose message is Kubernetes' own, or a worker's. Pure.

use crate::run::BlockReason::{self, *};

const MENDS: &[(&[BlockReason], &str)] = &[
    (&[ImagePullFailed], "Correct the image's name in the template, or add its pull Secret."),
    (
        &[ContainerCannotStart, PodCannotStart, VolumeSourceMissing],
        "Create the Secret, ConfigMap or volume that is missing, or correct the template.",
    ),
    (&[CommandNotFound], "Correct the command in the template, or use an image that has it."),
    (&[ContainerCrashing, ServerNotReady], "Read that container's log, and correct the template."),
    (&[Unschedulable], "Ask for less in the template, or add a node that fits it."),
    (&[QuotaExceeded], "Raise the namespace's quota, or ask for less in the template."),
    (&[AdmissionRefused], "Change the template so that the cluster's policy admits it."),
    (&[PodEvicted], "Raise the limit that the message names."),
    (
        &[RegistryUnavailable, AdmissionUnavailable],
        "It is tried again by itself. If that lasts, mend the service that the message names.",
    ),
    (
        &[OperatorCutOff, WorkerCannotJoin],
        "Check that ZooKeeper's pods are ready, and that no NetworkPolicy is in the way.",
    ),
    (&[StoreUnavailable], "Read the log of the store's pod, in the operator's namespace."),
];

/// `reason` is that of the condition `Blocked`.
pub fn of(reason: &str) -> Option<&'static str> {
    MENDS.iter().find(|(reasons, _)| reasons.iter().any(|known| known.name() == reason)).map(|(_, mend)| *mend)
}
