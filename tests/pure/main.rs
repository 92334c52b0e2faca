//! Tests that need no server: the pure modules, and the verbs that work offline.

mod assignment;
mod cluster_model;
mod convert;
mod dates;
mod dates_model;
mod generated;
mod holds;
mod ids;
mod lists;
mod managed_jobs;
mod manifests;
mod objects;
mod redos;
mod schedules;
mod splits;
mod status;
#[path = "../support/mod.rs"]
mod support;
mod task_io;
mod timetable;
mod views;
