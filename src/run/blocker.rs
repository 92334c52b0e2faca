//! What keeps a run or a schedule from working.

use crate::text::one_line;

/// Users see the variant's name as a condition's reason, unless another is given here.
#[derive(Clone, Copy, Debug, PartialEq, strum::Display, strum::IntoStaticStr)]
pub enum BlockReason {
    // The resource itself.
    InvalidSpec,
    RestoredWithoutStatus,
    TooManyRequests,
    Held,
    NoWorkers,
    LimitMissing,
    InvalidLimit,
    // ZooKeeper and open queues.
    #[strum(to_string = "ZooKeeperUnreachable")]
    OperatorCutOff,
    #[strum(to_string = "ZooKeeperUnreachable")]
    WorkerCannotJoin,
    QueueFull,
    ProducerSecretMissing,
    // Pods.
    QuotaExceeded,
    AdmissionRefused,
    AdmissionUnavailable,
    Unschedulable,
    ImagePullFailed,
    ImageUnreadable,
    RegistryUnavailable,
    PodCannotStart,
    #[strum(to_string = "PodCannotStart")]
    VolumeSourceMissing,
    ContainerCannotStart,
    ContainerCrashing,
    PodEvicted,
    CommandNotFound,
    ServerNotReady,
    StoreUnavailable,
    // Schedules.
    InvalidCalendar,
    CalendarMissing,
    CalendarExpired,
    NeverFires,
    DependencyCycle,
    DependencyMissing,
    RunRefused,
}

impl BlockReason {
    pub fn name(self) -> &'static str {
        self.into()
    }

    /// It will not pass by itself, so GitOps tools should report a failure.
    pub fn needs_a_person(self) -> bool {
        use BlockReason::*;
        match self {
            InvalidSpec
            | RestoredWithoutStatus
            | TooManyRequests
            | QueueFull
            | AdmissionRefused
            | ImagePullFailed
            | ImageUnreadable
            | VolumeSourceMissing
            | ContainerCannotStart
            | CommandNotFound
            | InvalidLimit
            | InvalidCalendar
            | CalendarExpired
            | NeverFires
            | DependencyCycle => true,
            Held
            | NoWorkers
            | LimitMissing
            | OperatorCutOff
            | WorkerCannotJoin
            | ProducerSecretMissing
            | QuotaExceeded
            | AdmissionUnavailable
            | RegistryUnavailable
            | Unschedulable
            | PodCannotStart
            | ContainerCrashing
            | PodEvicted
            | ServerNotReady
            | StoreUnavailable
            | CalendarMissing
            | DependencyMissing
            | RunRefused => false,
        }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Blocker {
    pub reason: BlockReason,
    pub message: String,
}

impl Blocker {
    pub fn new(reason: BlockReason, message: impl ToString) -> Self {
        Self { reason, message: one_line(&message.to_string(), 900) }
    }
}
