//! Reading and setting the conditions of any resource.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Condition;

use crate::clock::{self, Millis};

/// Users see the variant's name as a condition's `type`. The docs of runs and of schedules say when each is true.
#[derive(Clone, Copy, Debug, PartialEq, strum::Display, strum::EnumString, strum::IntoStaticStr)]
pub enum ConditionType {
    Ready,
    Reconciling,
    Stalled,
    Suspended,
    Late,
    // Of runs only.
    Complete,
    Failed,
    Finished,
    Blocked,
    ItemsLost,
    InvalidNodes,
    // Of schedules only.
    RunFailed,
    CalendarExpiring,
}

impl ConditionType {
    pub fn name(self) -> &'static str {
        self.into()
    }
}

pub fn find(conditions: &[Condition], kind: ConditionType) -> Option<&Condition> {
    conditions.iter().find(|condition| condition.type_ == kind.name())
}

/// The condition, if it is true.
pub fn holding(conditions: &[Condition], kind: ConditionType) -> Option<&Condition> {
    find(conditions, kind).filter(|condition| condition.status == "True")
}

pub struct Writer<'a> {
    pub conditions: &'a mut Vec<Condition>,
    pub generation: i64,
    pub now: Millis,
}

impl Writer<'_> {
    /// Only a true condition, and `Ready`, keeps its message.
    pub fn set(&mut self, kind: ConditionType, holds: bool, reason: &str, message: &str) {
        let truth = if holds { "True" } else { "False" };
        let keeps_message = holds || kind == ConditionType::Ready;
        let last_transition_time = match find(self.conditions, kind) {
            Some(old) if old.status == truth => old.last_transition_time.clone(),
            _ => clock::api_time(self.now),
        };
        let condition = Condition {
            type_: kind.to_string(),
            status: truth.into(),
            reason: reason.into(),
            message: if keeps_message { message } else { "" }.into(),
            observed_generation: Some(self.generation),
            last_transition_time,
        };
        match self.conditions.iter_mut().find(|old| old.type_ == kind.name()) {
            Some(old) => *old = condition,
            None => self.conditions.push(condition),
        }
    }
}
