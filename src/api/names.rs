//! The labels, annotations and object names by which the operator, the command line and the dashboard find things.
//! All of them are stored in clusters, so none may change.

use std::fmt;

use k8s_openapi::api::core::v1::{ObjectReference, Secret};

use crate::shards::ShardId;
use crate::text;

/// On a run's pods, Deployment and Secrets: its name.
pub const RUN_LABEL: &str = "batchrun.dev/run";
/// On a schedule's runs, and on its warm workers: its name.
pub const SCHEDULE_LABEL: &str = "batchrun.dev/schedule";
/// On pods, Deployments and Secrets: the UID of the run or schedule that owns them.
pub const UID_LABEL: &str = "batchrun.dev/uid";
/// On pods and Deployments: the revision of the template.
pub const REVISION_LABEL: &str = "batchrun.dev/revision";
/// On a schedule's run: what made it, or the backfill that has since taken it up.
pub const ORIGIN_LABEL: &str = "batchrun.dev/origin";
/// On a run that has a business date.
pub const BUSINESS_DATE_LABEL: &str = "batchrun.dev/business-date";

/// While a run has it, the run does not start. Its value says why.
pub const HELD_ANNOTATION: &str = "batchrun.dev/held";
/// Beside a hold: the run or schedule to look at, as `br/NAME` or `bs/NAME`.
pub const WAITS_FOR_ANNOTATION: &str = "batchrun.dev/waits-for";
/// On a run that has been lent its schedule's warm workers.
pub const LOAN_ANNOTATION: &str = "batchrun.dev/warm-workers";
/// The UID under which the run started. A copy from a backup has it, and another UID.
pub const STARTED_ANNOTATION: &str = "batchrun.dev/started";
/// The digest of the schedule's template that the run last took its fields from.
pub const TEMPLATE_ANNOTATION: &str = "batchrun.dev/template";
/// On a triggered run that stands in for the firing at its `scheduledTime`.
pub const STANDS_IN_ANNOTATION: &str = "batchrun.dev/stands-in";
/// The keys of the params that a run's trigger gave, with commas between. No edit of the template changes those.
pub const OWN_PARAMS_ANNOTATION: &str = "batchrun.dev/own-params";
/// On a run that repeats another's work: who asked for that and why, for people to read.
pub const REDO_ANNOTATION: &str = "batchrun.dev/redo";
/// The totals of a run's dependencies when it was released, as JSON by name.
pub const UPSTREAM_TOTALS_ANNOTATION: &str = "batchrun.dev/upstream-totals";
/// On long-lived workers and their Deployment: a digest of the Secrets and ConfigMaps that they started with.
pub const INPUTS_ANNOTATION: &str = "batchrun.dev/inputs";

/// On a run: the latest requests of `batchrun restart`, as JSON.
pub const RESTARTS_ANNOTATION: &str = "batchrun.dev/restarts";
/// On a run: a time until which no pod of it is removed, because `batchrun run` is reading their logs.
pub const FOLLOWED_ANNOTATION: &str = "batchrun.dev/followed-until";
/// On a producer Secret: the operator that made it.
pub const OPERATOR_VERSION_ANNOTATION: &str = "batchrun.dev/operator-version";
pub const OPERATOR_IMAGE_ANNOTATION: &str = "batchrun.dev/operator-image";
/// On the run of a Job: the Job's `metadata.generation` that the run last took its fields from.
pub const JOB_GENERATION_ANNOTATION: &str = "batchrun.dev/job-generation";
/// On a Deployment: what was read of an image for which the template has no command, as JSON.
pub const IMAGE_ANNOTATION: &str = "batchrun.dev/image";
/// On a pod with more memory for one shard: the shard and the step, as `17-2`.
pub const LARGE_WORKER_LABEL: &str = "batchrun.dev/large-worker";

/// The `spec.managedBy` of a Job that the operator runs.
pub const JOB_MANAGER: &str = "batchrun.dev/operator";
/// Names the main container of a pod that has several.
pub const DEFAULT_CONTAINER_ANNOTATION: &str = "kubectl.kubernetes.io/default-container";
/// Kueue admits a Job that has it.
pub const KUEUE_LABEL: &str = "kueue.x-k8s.io/queue-name";

/// Carries a producer's token through the API server's proxy, which takes `Authorization` for itself.
pub const TOKEN_HEADER: &str = "x-batchrun-token";

/// The name of the owner's Deployment. The UID makes it ours alone: no user's object is overwritten, and a run that is
/// made again gets new children. It is short enough that Kubernetes does not cut pod names.
pub fn child_name(owner: &ObjectReference) -> String {
    let name = owner.name.clone().unwrap_or_default().replace('.', "-");
    let stem = name[..name.len().min(37)].trim_end_matches('-');
    format!("{stem}-{}", text::digest(owner.uid.as_deref().unwrap_or_default(), 4))
}

/// The token in a producer Secret.
pub fn token_in(secret: &Secret) -> Option<String> {
    let token = str::from_utf8(&secret.data.as_ref()?.get("token")?.0).ok()?.trim();
    (!token.is_empty()).then(|| token.to_owned())
}

/// Whose last output a key of a run's output Secret holds.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum OutputKey {
    Hook(String),
    Shard(ShardId),
}

impl OutputKey {
    pub fn parse(key: &str) -> Option<Self> {
        match key.split_once('-')? {
            ("shard", shard) => shard.parse().ok().map(Self::Shard),
            ("hook", hook) => Some(Self::Hook(hook.into())),
            _ => None,
        }
    }
}

impl fmt::Display for OutputKey {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Shard(shard) => write!(formatter, "shard-{shard}"),
            Self::Hook(hook) => write!(formatter, "hook-{hook}"),
        }
    }
}
