//! A run's spec, checked and parsed. Everything downstream takes this, never the raw resource.
//!
//! A new field of the spec is parsed into one of its three parts: the work, the task or the policy.

mod downward;
mod memory;
mod policy;
mod probes;
mod remarks;
mod task;
mod work;

use k8s_openapi::api::core::v1::ObjectReference;
use kube::{Resource, ResourceExt};

use super::requests::Request;
use super::schedule_link::ScheduleLink;
use super::{Remark, SpecError};
use crate::api::{BatchRun, Stage};
use crate::text;
pub use downward::{IndexVolume, job_labels_read_by};
pub use memory::MemoryGrowth;
pub use policy::Policy;
pub use probes::{Check, Probe, Probes};
pub use task::{HttpSettings, Task};
pub use work::{OpenQueue, Work};

/// It is made from the resource's spec and identity alone.
#[derive(Clone, Debug)]
pub struct ValidRun {
    pub name: String,
    pub namespace: String,
    pub uid: String,
    /// Who asked for it to repeat another run's work, and why.
    pub redo: Option<String>,
    pub reference: ObjectReference,
    pub generation: i64,
    /// The name of its schedule, or else its own.
    pub workload: String,
    pub work: Work,
    pub task: Task,
    pub policy: Policy,
    /// Skips come first, so that one commit can skip some failures and rerun the rest.
    pub requests: Vec<Request>,
    /// What is accepted but does not work as its writer may expect.
    pub remarks: Vec<Remark>,
}

/// Keeps the first fault of the fields that can be edited, so that all the others can still be parsed.
#[derive(Default)]
struct EditFaults(Option<SpecError>);

impl EditFaults {
    fn or_default<T: Default>(&mut self, parsed: Result<T, SpecError>) -> T {
        parsed.unwrap_or_else(|error| {
            self.0.get_or_insert(error);
            T::default()
        })
    }
}

impl ValidRun {
    pub fn new(resource: &BatchRun) -> Result<Self, SpecError> {
        match Self::despite_bad_edit(resource)? {
            (run, None) => Ok(run),
            (_, Some(bad_edit)) => Err(bad_edit),
        }
    }

    /// A run that is under way must still be recorded, suspended and held to its deadline after a bad edit. So this
    /// fails only for what cannot be edited. With a bad edit, nothing may be written from the task or the settings.
    pub fn despite_bad_edit(resource: &BatchRun) -> Result<(Self, Option<SpecError>), SpecError> {
        let spec = &resource.spec;
        let name = resource.name_any();
        let workload = ScheduleLink::of(resource).schedule_name().unwrap_or(&name).to_owned();
        let work = Work::new(spec, &name)?;
        let mut faults = EditFaults::default();
        let task = faults.or_default(Task::new(spec));
        let policy = Policy::new(spec, &workload, &task, &mut faults);
        let bad_edit = faults.0;
        let remarks = remarks::all(resource, &task);
        let run = Self {
            name,
            namespace: resource.namespace().unwrap_or_else(|| "default".into()),
            uid: resource.uid().unwrap_or_default(),
            redo: resource.annotations().get(crate::api::names::REDO_ANNOTATION).map(|note| text::one_line(note, 600)),
            reference: resource.object_ref(&()),
            generation: resource.metadata.generation.unwrap_or(1),
            workload,
            work,
            task,
            policy,
            remarks,
            // A rerun is meant for the template beside it, so it waits for the mend.
            requests: if bad_edit.is_some() { Vec::new() } else { Request::all_of(spec) },
        };
        Ok((run, bad_edit))
    }

    /// The command of a stage other than the shards, if the run has that stage.
    pub fn hook(&self, stage: Stage) -> Option<&Vec<String>> {
        let hooks = &self.policy.hooks;
        match stage {
            Stage::Before => hooks.before.as_ref(),
            Stage::Discover => self.work.discover.as_ref(),
            Stage::Shards => None,
            Stage::After => hooks.after.as_ref(),
            Stage::OnFailure => hooks.on_failure.as_ref(),
        }
    }
}

/// Marks a run's queues, since a schedule's runs share a pool.
pub fn queue_tag(run_uid: &str) -> u64 {
    u64::from_str_radix(&text::digest(run_uid, 6), 16).expect("a digest is in hex")
}
