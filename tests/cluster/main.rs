//! Tests with real pods, against the chart as `make cluster` installs it. Run them with `make test`.

mod admission;
mod alone;
mod blockers;
mod browser;
mod callers;
mod chart;
mod dashboard;
mod dashboard_jobs;
mod dates;
mod disruption;
mod doctor;
mod end_of_day;
mod gitops;
mod images;
mod job_parity;
mod job_tasks;
mod ledger;
mod limits;
mod managed_jobs;
mod monitoring;
mod nodes;
mod on_call;
mod one_off;
mod producer;
mod queues;
mod schedules;
mod shared_limits;
mod space;
mod start_and_end;
mod store;
mod story;
#[path = "../support/mod.rs"]
mod support;
