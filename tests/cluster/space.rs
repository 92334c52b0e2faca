//! A namespace for one test, driven with kubectl as a user would.

use std::any::Any;
use std::io::{Read, Write};
use std::process::Command;
use std::sync::{LazyLock, PoisonError, RwLock};

use batchrun::api::{BatchRun, BatchSchedule, ScheduleStatus, Status};
use batchrun::queue::connection::{AdminCredentials, Ensemble};
use batchrun::queue::zookeeper::Session;
use k8s_openapi::api::batch::v1::{Job, JobStatus};
use k8s_openapi::api::core::v1::{Pod, Secret};
use kube::api::{ListParams, Patch, PatchParams};
use kube::{Api, Client, ResourceExt};
use serde_json::{Value, json};

use crate::support::journal::Journal;
use crate::support::{Ran, block_on, job, manifest, merge, read, run, wait_for, wait_until};

static CLUSTER: RwLock<()> = RwLock::new(());

pub static CLIENT: LazyLock<Client> = LazyLock::new(|| {
    // So that these tests never reach whatever cluster the user's own kubeconfig names.
    assert!(std::env::var_os("CLUSTER_DIR").is_some(), "these tests need the throwaway cluster: make test");
    block_on(Client::try_default()).unwrap()
});

pub struct Space {
    pub name: String,
    pub journal: Journal,
    _turn: Box<dyn Any>,
}

pub fn kubectl(namespace: &str, arguments: &str, input: impl AsRef<[u8]>) -> Ran {
    LazyLock::force(&CLIENT);
    assert!(!arguments.starts_with("delete") || arguments.contains("--wait=false"), "use delete(), which cannot hang");
    let mut command = Command::new("kubectl");
    run(
        command.args(["--namespace", namespace]).args(arguments.split(' ')).current_dir(env!("CARGO_MANIFEST_DIR")),
        input,
    )
}

/// Deletes what `kubectl get` finds for `objects`, and waits until that has gone.
///
/// kubectl's own wait can last for ever once a controller has made another object of the same name.
#[track_caller]
pub fn delete(namespace: &str, objects: &str, flags: &str) {
    let get = |format: &str| kubectl(namespace, &format!("get {objects} --ignore-not-found -o {format}"), "").ok();
    let uids = || get("custom-columns=:metadata.uid --no-headers");
    let doomed = uids();
    let names = get("name").split_whitespace().collect::<Vec<_>>().join(" ");
    assert!(!names.is_empty(), "there is no {objects} to delete");
    kubectl(namespace, format!("delete {names} --ignore-not-found --wait=false {flags}").trim_end(), "").ok();
    wait_until(&format!("{objects} to go"), || uids().lines().all(|uid| !doomed.contains(uid)));
}

pub fn pods(namespace: &str, selector: &str) -> Vec<Pod> {
    block_on(Api::namespaced(CLIENT.clone(), namespace).list(&ListParams::default().labels(selector))).unwrap().items
}

/// The API server's audit log: every write, and every use of a Secret.
pub fn audit(keep: impl Fn(&str) -> bool) -> Vec<Value> {
    let log = read(format!("{}/log/audit.log", std::env::var("CLUSTER_DIR").unwrap()));
    log.lines().filter(|line| keep(line)).filter_map(|line| serde_json::from_str(line).ok()).collect()
}

/// The pools in the chart's ZooKeeper, if it answers.
pub fn pools() -> Option<Vec<String>> {
    let secret = block_on(Api::<Secret>::namespaced(CLIENT.clone(), "batchrun").get("batchrun-credential")).unwrap();
    let password = String::from_utf8(secret.data?.remove("password")?.0).unwrap();
    let server = pods("batchrun", "app.kubernetes.io/component=zookeeper").pop()?.status?.pod_ip?;
    let ensemble = Ensemble {
        address: format!("{server}:2181"),
        root: "/batchrun".into(),
        session_timeout: 4000,
        ..Ensemble::default()
    };
    block_on(async {
        Session::for_operator(&AdminCredentials { ensemble, password, site_digest: None }).await?.pools().await
    })
    .ok()
}

/// What a ZooKeeper member says of itself, if it answers.
pub fn zookeeper_report(member: &Pod) -> Option<String> {
    let address = std::net::SocketAddr::new(member.status.as_ref()?.pod_ip.as_ref()?.parse().unwrap(), 2181);
    let patience = std::time::Duration::from_secs(5);
    let (mut socket, mut answer) = (std::net::TcpStream::connect_timeout(&address, patience).ok()?, String::new());
    socket.set_read_timeout(Some(patience)).unwrap();
    socket.write_all(b"srvr").and_then(|()| socket.read_to_string(&mut answer)).ok()?;
    Some(answer)
}

/// ZooKeeper's count of znodes, and of transactions.
pub fn zookeeper_counts() -> (u64, u64) {
    let answer = zookeeper_report(&pods("batchrun", "app.kubernetes.io/component=zookeeper")[0]).unwrap();
    let field = |name| answer.lines().find_map(|line| line.strip_prefix(name)).unwrap();
    (field("Node count: ").parse().unwrap(), u64::from_str_radix(field("Zxid: 0x"), 16).unwrap())
}

impl Space {
    pub fn new() -> Self {
        Self::with(Box::new(CLUSTER.read().unwrap_or_else(PoisonError::into_inner)))
    }

    pub fn alone() -> Self {
        Self::with(Box::new(CLUSTER.write().unwrap_or_else(PoisonError::into_inner)))
    }

    fn with(turn: Box<dyn Any>) -> Self {
        let name = format!("test-{:08x}", fastrand::u32(..));
        kubectl("default", &format!("create namespace {name}"), "").ok();
        Self { name, journal: Journal::new(), _turn: turn }
    }

    #[track_caller]
    pub fn kubectl(&self, arguments: &str) -> String {
        kubectl(&self.name, arguments, "").ok()
    }

    #[track_caller]
    pub fn delete(&self, objects: &str) {
        delete(&self.name, objects, "");
    }

    pub fn cli(&self, arguments: &str, input: &str) -> Ran {
        run(crate::support::batchrun().args(["-n", &self.name]).args(arguments.split(' ')), input)
    }

    /// A run named `test` whose task keeps the journal.
    pub fn manifest(&self, spec: &str, body: &str) -> Value {
        let (mut run, folder) = (manifest(spec, &self.journal.script(body)), self.journal.folder());
        let task = &mut run["spec"]["template"]["spec"]["containers"][0];
        merge(task, &json!({"volumeMounts": [{"name": "journal", "mountPath": folder}]}));
        run["spec"]["template"]["spec"]["volumes"] = json!([{"name": "journal", "hostPath": {"path": folder}}]);
        run
    }

    /// A Job whose task keeps the journal, for the operator or else for Kubernetes' own controller.
    pub fn job(&self, name: &str, is_managed: bool, spec: &str, body: &str) -> Value {
        let mut job = job("", "");
        merge(&mut job["spec"], &self.manifest(spec, body)["spec"]);
        job["metadata"]["name"] = name.into();
        if is_managed {
            job["spec"]["managedBy"] = "batchrun.dev/operator".into();
        }
        job
    }

    #[track_caller]
    pub fn await_job(&self, name: &str, what: &str, condition: impl Fn(&JobStatus) -> bool) -> JobStatus {
        wait_for(what, || {
            block_on(Api::<Job>::namespaced(CLIENT.clone(), &self.name).get(name)).unwrap().status.filter(&condition)
        })
    }

    #[track_caller]
    pub fn apply(&self, manifest: &Value) {
        kubectl(&self.name, "apply -f -", manifest.to_string()).ok();
    }

    /// A firing that is due in a few seconds would pass while a busy machine starts kubectl.
    pub fn apply_schedule_at_once(&self, schedule: &Value) {
        let schedules = Api::<BatchSchedule>::namespaced(CLIENT.clone(), &self.name);
        let name = schedule["metadata"]["name"].as_str().unwrap();
        block_on(schedules.patch(name, &PatchParams::apply("test"), &Patch::Apply(schedule))).unwrap();
    }

    #[track_caller]
    pub fn start(&self, spec: &str, body: &str) -> Value {
        let manifest = self.manifest(spec, body);
        self.apply(&manifest);
        manifest
    }

    #[track_caller]
    pub fn edit(&self, manifest: &mut Value, spec: &str) {
        crate::support::edit(manifest, spec);
        self.apply(manifest);
    }

    pub fn get(&self, name: &str) -> BatchRun {
        block_on(Api::namespaced(CLIENT.clone(), &self.name).get(name)).unwrap()
    }

    #[track_caller]
    pub fn await_run(&self, name: &str, what: &str, condition: impl Fn(&Status) -> bool) -> Status {
        wait_for(what, || {
            let run = self.get(name);
            run.status.filter(|status| Some(status.observed_generation) == run.metadata.generation && condition(status))
        })
    }

    #[track_caller]
    pub fn await_status(&self, what: &str, condition: impl Fn(&Status) -> bool) -> Status {
        self.await_run("test", what, condition)
    }

    #[track_caller]
    pub fn finish(&self) -> Status {
        self.await_status("the end", Status::is_finished)
    }

    #[track_caller]
    pub fn await_schedule(
        &self,
        name: &str,
        what: &str,
        condition: impl Fn(&ScheduleStatus) -> bool,
    ) -> ScheduleStatus {
        wait_for(what, || {
            let schedule: BatchSchedule = block_on(Api::namespaced(CLIENT.clone(), &self.name).get(name)).unwrap();
            schedule
                .status
                .filter(|status| Some(status.observed_generation) == schedule.metadata.generation && condition(status))
        })
    }

    /// Whether no object of these kinds is left but the namespace's key to the store.
    pub fn has_none(&self, kinds: &str) -> bool {
        self.kubectl(&format!("get {kinds} -o name")).lines().all(|name| name == "secret/batchrun-store")
    }

    pub fn runs(&self) -> Vec<BatchRun> {
        block_on(Api::namespaced(CLIENT.clone(), &self.name).list(&ListParams::default())).unwrap().items
    }

    pub fn workers(&self) -> Vec<Pod> {
        pods(&self.name, "batchrun.dev/run")
    }

    pub fn worker_names(&self) -> Vec<String> {
        self.workers().iter().map(ResourceExt::name_any).collect()
    }

    #[track_caller]
    pub fn await_workers(&self, count: usize) {
        wait_until(&format!("{count} pods"), || self.workers().len() == count);
    }

    #[track_caller]
    pub fn await_event(&self, reason: &str) -> String {
        let get = format!(
            "get events --field-selector involvedObject.kind=BatchRun,reason={reason} -o jsonpath={{.items[*].message}}"
        );
        wait_for(reason, || Some(self.kubectl(&get)).filter(|notes| !notes.is_empty()))
    }
}

impl Drop for Space {
    fn drop(&mut self) {
        if std::thread::panicking() {
            for look in [
                "get batchruns -o jsonpath={.items[*].status}",
                "get batchschedules -o jsonpath={.items[*].status}",
                "get jobs -o jsonpath={.items[*].status}",
                "get pods",
                "logs -l batchrun.dev/uid --tail 8 --prefix",
            ] {
                println!("{}", batchrun::text::tail(&kubectl(&self.name, look, "").out, 4000));
            }
            println!("{}", kubectl("batchrun", "logs -l app.kubernetes.io/component=operator --tail 10", "").out);
        }
        // The namespace would remove them only after its pods.
        kubectl(&self.name, "delete cronjobs,jobs,batchschedules,batchruns --all --wait=false", "");
        kubectl("default", &format!("delete namespace {} --wait=false", self.name), "");
    }
}
