use batchrun::api::{Kind, crd};

use crate::support::{batchrun, project, read, run};

#[test]
fn generated_files_have_not_drifted() {
    for (path, arguments) in [
        ("crds/batchruns.yaml", "batchruns"),
        ("crds/batchschedules.yaml", "batchschedules"),
        ("charts/batchrun/files/batchruns.yaml", "batchruns"),
        ("charts/batchrun/files/batchschedules.yaml", "batchschedules"),
        ("crds/batchlimits.yaml", "batchlimits"),
        ("charts/batchrun/files/batchlimits.yaml", "batchlimits"),
        ("docs/reference.md", "--markdown"),
    ] {
        assert!(
            read(project(path)) == run(batchrun().args(["crds", arguments]), "").ok(),
            "{path} is out of date: make generate"
        );
    }
}

#[test]
fn an_older_schema_is_told_from_the_current_one() {
    let mut served = crd::schema(Kind::Run).clone();
    assert_eq!(crd::missing_field(Kind::Run, &served), None);
    served["properties"]["status"]["properties"]["failures"]["items"]["properties"]
        .as_object_mut()
        .unwrap()
        .remove("worker");
    assert_eq!(crd::missing_field(Kind::Run, &served).unwrap(), "status.failures.worker");
}
