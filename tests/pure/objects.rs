use batchrun::operator::{AgentImage, WorkerTemplate, objects};
use batchrun::queue::data::LargeWorker;
use serde_json::{Value, json};

use crate::support::{Subject, assert_has, manifest, merge};

fn deployment(run: &Value) -> Value {
    let agent = AgentImage { image: "agent:1".into(), pull_policy: "Never".into(), ..AgentImage::default() };
    let subject = Subject::of(run);
    json!(objects::deployment(
        WorkerTemplate { run: &subject.run, placement: &subject.placement, is_valid: true },
        objects::PodSources { agent: &agent, image: None, account_pull_secrets: &[] },
        2
    ))
}

fn pod(spec: &str) -> Value {
    deployment(&manifest(spec, "true"))["spec"]["template"]["spec"].take()
}

#[test]
fn children_carry_nothing_by_which_gitops_tracks_the_run() {
    let mut run = manifest("", "true");
    let tracking = json!({"labels": {"app.kubernetes.io/instance": "tracked"}, "annotations": {"argocd.argoproj.io/tracking-id": "tracked"}});
    merge(&mut run["metadata"], &tracking);
    assert!(!deployment(&run).to_string().contains("tracked"));
}

#[test]
fn workers_get_no_api_token_unless_the_template_asks() {
    assert_eq!(pod("")["automountServiceAccountToken"], false);
    assert_eq!(pod("template: {spec: {serviceAccountName: mine}}")["automountServiceAccountToken"], Value::Null);
}

#[test]
fn probes_stay_only_on_a_server() {
    let probe = "template: {spec: {containers: [{livenessProbe: {tcpSocket: {port: 80}}}]}}";
    assert!(pod(probe)["containers"][0]["livenessProbe"].is_null());
    assert!(pod(&format!("{probe}, http: {{port: 80}}"))["containers"][0]["livenessProbe"].is_object());
}

#[test]
fn the_agent_is_told_the_grace_period_less_pre_stop() {
    let grace = |container: &str| {
        pod(&format!("template: {{spec: {{containers: [{container}]}}}}"))["containers"][0]["args"][4].take()
    };
    assert_eq!(grace("{}"), "--grace-seconds=300");
    assert_eq!(grace("{lifecycle: {preStop: {sleep: {seconds: 20}}}}"), "--grace-seconds=280");
    assert_eq!(grace("{lifecycle: {preStop: {exec: {command: [sh, -c, 'sleep 45; true']}}}}"), "--grace-seconds=255");
}

#[test]
fn only_what_is_in_the_pod_replaces_the_pods() {
    let plain = Subject::new("").placement.revision;
    assert_eq!(
        Subject::new("workers: {max: 9, slots: 3}, params: {a: b}, reruns: [{id: a}], shardTimeout: 1s")
            .placement
            .revision,
        plain
    );
    assert_ne!(Subject::new("template: {spec: {containers: [{image: new}]}}").placement.revision, plain);
    assert_ne!(Subject::new("http: {port: 80}").placement.revision, plain);
}

#[test]
fn temporary_files_go_to_a_writable_volume_at_tmp() {
    let uses_tmp = |volume: &str, mount: &str| {
        let container = format!("{{volumeMounts: [{{name: v, mountPath: /tmp/, {mount}}}]}}");
        let pod = pod(&format!("template: {{spec: {{volumes: [{{name: v, {volume}}}], containers: [{container}]}}}}"));
        pod["containers"][0]["args"].as_array().unwrap().contains(&json!("--temp-folder=/tmp"))
    };
    assert!(uses_tmp("emptyDir: {}", ""));
    assert!(!uses_tmp("emptyDir: {}", "readOnly: true") && !uses_tmp("configMap: {name: c}", ""));
}

#[test]
fn a_process_that_serves_many_shards_may_not_name_one() {
    let env = "env: [{name: OUT, value: 'part-$(BATCHRUN_SHARD)'}]";
    let fault = |spec: String| Subject::new(&spec).observed.bad_edit.map(|error| error.field);
    assert_eq!(fault(format!("template: {{spec: {{containers: [{{{env}}}]}}}}")), None);
    assert_eq!(
        fault(format!("http: {{port: 80}}, template: {{spec: {{containers: [{{{env}}}]}}}}")).unwrap(),
        "template.spec.containers[0]"
    );
    assert_eq!(
        fault(format!("template: {{spec: {{initContainers: [{{name: i, {env}}}]}}}}")).unwrap(),
        "template.spec.initContainers[0]"
    );
}

const INDEX: &str = r#"fieldRef: {fieldPath: "metadata.annotations['batch.kubernetes.io/job-completion-index']"}"#;

#[test]
fn only_the_task_can_read_its_index_and_from_a_file_only_with_one_slot() {
    let volume = format!("volumes: [{{name: v, downwardAPI: {{items: [{{path: i, {INDEX}}}]}}}}]");
    let mount = "volumeMounts: [{name: v, mountPath: /info}]";
    let env = format!("env: [{{name: I, valueFrom: {{{INDEX}}}}}]");
    let fault = |spec: &str, containers: String| {
        let spec = format!("taskContainer: task, {spec} template: {{spec: {{{volume}, containers: [{containers}]}}}}");
        Subject::new(&spec).observed.bad_edit.map_or_default(|error| error.field)
    };
    assert_eq!(fault("", format!("{{{mount}, {env}}}")), "");
    assert_eq!(fault("workers: {slots: 2},", format!("{{{mount}}}")), "workers.slots");
    for reader in [mount, &env] {
        assert_eq!(fault("", format!("{{}}, {{name: s, {reader}}}")), "template.spec.containers[1]");
    }
}

#[test]
fn a_large_pod_has_its_limit_and_request_raised_up_to_the_maximum() {
    let memory = "resources: {limits: {memory: 100Mi, cpu: 1}, requests: {memory: 50Mi}}";
    let subject = Subject::new(&format!(
        "retry: {{onOutOfMemory: {{factor: 3, max: 500Mi}}}}, template: {{spec: {{containers: [{{{memory}}}]}}}}"
    ));
    assert_eq!(subject.run.policy.settings.memory_steps, 2);
    let resources = |step| {
        let template = WorkerTemplate { run: &subject.run, placement: &subject.placement, is_valid: true };
        let sources = objects::PodSources { agent: &AgentImage::default(), image: None, account_pull_secrets: &[] };
        json!(objects::large_pod(template, sources, LargeWorker { shard: 7, step }, ""))["spec"]["containers"][0]["resources"].take()
    };
    assert_eq!(resources(1), json!({"limits": {"cpu": "1", "memory": "300Mi"}, "requests": {"memory": "150Mi"}}));
    assert_eq!(resources(2)["limits"]["memory"], "500Mi");
    assert_has(
        &Subject::new("retry: {onOutOfMemory: {max: 1Gi}}").observed.bad_edit.unwrap().problem,
        "resources.limits.memory",
    );
}

#[test]
fn autoscalers_and_istio_spare_a_worker_unless_its_template_says_otherwise() {
    let own = "template: {metadata: {annotations: {karpenter.sh/do-not-disrupt: 'false'}}}";
    let annotations = |spec| deployment(&manifest(spec, "true"))["spec"]["template"]["metadata"]["annotations"].take();
    assert_eq!(annotations("")["karpenter.sh/do-not-disrupt"], "true");
    assert_eq!(annotations(own)["karpenter.sh/do-not-disrupt"], "false");
    assert_eq!(annotations(own)["cluster-autoscaler.kubernetes.io/safe-to-evict"], "false");
    assert_has(annotations("")["proxy.istio.io/config"].as_str().unwrap(), "EXIT_ON_ZERO_ACTIVE_CONNECTIONS");
}
