//! The store's server, on a folder and on a real S3 server.

use futures::{StreamExt, stream};
use std::net::TcpListener;
use std::process::Command;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use batchrun::store::access::{Place, Right};
use batchrun::store::archive::Archive;
use batchrun::store::key::{Folder, Key, Kind, Selection, Span};
use batchrun::store::link::{Link, Seen};
use batchrun::store::segment;
use batchrun::store::upkeep::{self, DAY};

use crate::support::http::curl;
use crate::support::{Background, batchrun, block_on, project, run, wait_until};

const PASSWORD: &str = "sesame";

fn free_port() -> u16 {
    TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port()
}

fn folder(namespace: &str, name: &str) -> Folder {
    Folder { namespace: namespace.into(), workload: name.into(), host: name.into(), uid: "1".into() }
}

struct Server {
    url: String,
    _process: Background,
}

impl Server {
    fn start(command: &mut Command) -> Self {
        let address = format!("127.0.0.1:{}", free_port());
        let process = Background::start(command.args(["--listen", &address]).env("BATCHRUN_PASSWORD", PASSWORD));
        let url = format!("http://{address}");
        wait_until("the store", || curl(&format!("{url}/healthz"), &[], None).code == 200);
        Self { url, _process: process }
    }

    fn link(&self, right: Right, as_worker: Option<&Folder>) -> Link {
        let place = Place::Server { url: self.url.clone(), token: right.token(PASSWORD) };
        block_on(async { Link::to(&place, as_worker) }).unwrap()
    }
}

fn put(link: &Link, kind: Kind, folder: &Folder, number: u64) -> anyhow::Result<()> {
    block_on(link.put(kind, folder, Span::of([number]), segment::encode(&[number])))
}

fn read(link: &Link, kind: Kind, folder: &Folder, shard: Option<u64>) -> anyhow::Result<Vec<u64>> {
    let (selection, mut numbers) = (Selection { kind, name: folder.host.clone(), shard, since: 0 }, Vec::new());
    block_on(link.read(&folder.namespace, &selection, &mut Seen::default(), |number| numbers.push(number)))?;
    numbers.sort();
    Ok(numbers)
}

fn check_that_namespaces_are_apart(server: &Server) {
    let (own, neighbour, foreign) = (folder("a", "one"), folder("a", "one-more"), folder("b", "one"));
    let worker = server.link(Right::Work(&own), Some(&own));
    for (number, folder) in [(1, &own), (1, &own), (2, &own), (3, &neighbour), (4, &foreign)] {
        put(&server.link(Right::Work(folder), None), Kind::Attempts, folder, number).unwrap();
    }
    for (kind, folder) in [(Kind::Attempts, &neighbour), (Kind::Attempts, &foreign), (Kind::Runs, &own)] {
        assert!(put(&worker, kind, folder, 9).is_err());
    }
    let reader = server.link(Right::Read("a"), None);
    assert!(put(&reader, Kind::Attempts, &own, 9).is_err());
    assert_eq!(read(&reader, Kind::Attempts, &own, None).unwrap(), [1, 1, 2], "a second write replaces nothing");
    assert_eq!(read(&reader, Kind::Attempts, &own, Some(2)).unwrap(), [2]);
    assert!(read(&reader, Kind::Attempts, &foreign, None).is_err());
    assert_eq!(read(&worker, Kind::Attempts, &neighbour, None).unwrap(), [1, 1, 2], "it sees only its own");
    assert_eq!(read(&worker, Kind::Attempts, &foreign, None).unwrap(), [0; 0]);

    let key = Key::new(Kind::Attempts, foreign, Span::default(), 0);
    let token = format!("{}: {}", batchrun::api::names::TOKEN_HEADER, Right::Read("a").token(PASSWORD));
    let headers = ["--header", &token, "--header", "Content-Type: application/json"];
    assert_eq!(
        curl(&format!("{}/read/a", server.url), &headers, Some(&format!(r#"{{"wanted": ["{key}"]}}"#))).code,
        403
    );
}

#[test]
fn a_folder_keeps_namespaces_apart() {
    let directory = tempfile::tempdir().unwrap();
    check_that_namespaces_are_apart(&Server::start(batchrun().args(["store", "--folder"]).arg(directory.path())));
}

#[test]
fn a_bucket_keeps_namespaces_apart() {
    let directory = tempfile::tempdir().unwrap();
    let s3 = free_port();
    let mut weed = Command::new(project(".tools/bin/weed"));
    weed.args([
        "server",
        "-ip=127.0.0.1",
        "-s3",
        "-master.telemetry=false",
        "-master.volumeSizeLimitMB=8",
        "-volume.max=50",
        "-volume.minFreeSpace=0",
        "-s3.port.iceberg=0",
    ]);
    weed.arg(format!("-dir={}", directory.path().display())).arg(format!("-s3.port={s3}"));
    for port in [
        "master.port",
        "master.port.grpc",
        "volume.port",
        "volume.port.grpc",
        "filer.port",
        "filer.port.grpc",
        "s3.port.grpc",
    ] {
        weed.arg(format!("-{port}={}", free_port()));
    }
    let keys = [("AWS_ACCESS_KEY_ID", "batchrun"), ("AWS_SECRET_ACCESS_KEY", "open-sesame")];
    let _weed = Background::start(weed.envs(keys).current_dir(directory.path()));
    let endpoint = format!("http://127.0.0.1:{s3}");
    let mut make_bucket = Command::new("curl");
    make_bucket.args(["--fail", "--noproxy", "*", "--request", "PUT", &format!("{endpoint}/records")]);
    make_bucket.args(["--aws-sigv4", "aws:amz:us-east-1:s3", "--user", "batchrun:open-sesame"]);
    wait_until("the bucket", || run(&mut make_bucket, "").code == Some(0));
    let mut store = batchrun();
    store
        .args(["store", "--url", "s3://records/prefix"])
        .envs(keys)
        .env("AWS_ENDPOINT", endpoint)
        .env("AWS_ALLOW_HTTP", "true");
    check_that_namespaces_are_apart(&Server::start(&mut store));
}

#[test]
fn a_timers_segments_are_merged_and_old_ones_go_by_themselves() {
    let directory = tempfile::tempdir().unwrap();
    let (archive, timer) = (Archive::in_directory(directory.path()).unwrap(), folder("a", "timer"));
    let today = batchrun::clock::wall() / DAY * DAY;
    let store = |kind, days_ago: i64, segment| {
        block_on(archive.put(&Key::new(kind, timer.clone(), Span::of([0]), today - days_ago * DAY), segment)).unwrap();
    };
    for (kind, days_ago) in [(Kind::Output, 2), (Kind::Output, 15), (Kind::Attempts, 15), (Kind::Attempts, 401)] {
        (0..40).for_each(|_| store(kind, days_ago, segment::encode(&[days_ago])));
    }
    store(Kind::Attempts, 15, segment::compress(b"{\n"));
    for kind in [Kind::Output, Kind::Attempts] {
        block_on(upkeep::merge(&archive, kind, &timer, today)).unwrap();
    }
    let objects = |kind| block_on(archive.in_folder(kind, &timer)).unwrap().len();
    assert_eq!([Kind::Output, Kind::Attempts].map(objects), [2, 3], "one for each day, and the rubbish by itself");

    let server = Server::start(batchrun().args(["store", "--folder"]).arg(directory.path()));
    wait_until("the old ones to go", || [Kind::Output, Kind::Attempts].map(objects) == [1, 2]);
    let reader = server.link(Right::Read("a"), None);
    assert_eq!(
        [Kind::Output, Kind::Attempts].map(|kind| read(&reader, kind, &timer, None).unwrap()),
        [[2; 40], [15; 40]]
    );
}

#[test]
fn a_read_whose_answer_breaks_off_is_repeated() {
    let requests = Arc::new(AtomicUsize::new(0));
    let counted = requests.clone();
    let answer = move || async move {
        let is_cut = counted.fetch_add(1, Ordering::SeqCst) == 0;
        let rest = async move {
            // The head must have been sent before the body fails.
            tokio::task::yield_now().await;
            if is_cut { Err("cut") } else { Ok("]") }
        };
        axum::body::Body::from_stream(stream::iter([Ok("[")]).chain(stream::once(rest)))
    };
    block_on(async {
        let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
        let place = Place::Server { url: format!("http://{}", listener.local_addr().unwrap()), token: String::new() };
        tokio::spawn(axum::serve(listener, axum::Router::new().fallback(answer)).into_future());
        let selection = Selection { kind: Kind::Runs, name: "test".into(), shard: None, since: 0 };
        Link::to(&place, None).unwrap().read("bank", &selection, &mut Seen::default(), |(): ()| {}).await.unwrap();
    });
    assert_eq!(requests.load(Ordering::SeqCst), 2);
}
