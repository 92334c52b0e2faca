//! The command line behind a proxy, and with credentials that come from a plugin or an issuer.

use std::io::{BufRead, BufReader, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::{Arc, Mutex};

use axum::routing::{get, post};
use axum::{Json, Router};
use axum_server::tls_rustls::RustlsConfig;
use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use serde_json::{Value, json};
use tempfile::NamedTempFile;

use crate::space::{Space, kubectl};
use crate::support::{Ran, assert_has, batchrun, block_on, merge, read, run};

/// A copy of the cluster's kubeconfig.
pub struct Caller(NamedTempFile);

fn kubeconfig() -> Value {
    serde_json::from_str(&kubectl("default", "config view --raw -o json", "").ok()).unwrap()
}

impl Caller {
    /// With more fields for its user.
    pub fn new(user: Value) -> Self {
        Self::edited(|config| merge(&mut config["users"][0]["user"], &user))
    }

    pub fn edited(edit: impl FnOnce(&mut Value)) -> Self {
        let (file, mut config) = (NamedTempFile::new().unwrap(), kubeconfig());
        edit(&mut config);
        std::fs::write(&file, config.to_string()).unwrap();
        Self(file)
    }

    fn only(user: Value) -> Self {
        Self::edited(|config| config["users"][0]["user"] = user)
    }

    pub fn file(&self) -> &std::path::Path {
        self.0.path()
    }

    /// A service account that has one of Kubernetes' own roles in the namespace, such as `view`.
    pub fn with_role(space: &Space, role: &str) -> Self {
        space.kubectl(&format!("create serviceaccount {role}"));
        space
            .kubectl(&format!("create rolebinding {role} --clusterrole {role} --serviceaccount {}:{role}", space.name));
        Self::only(json!({"token": space.kubectl(&format!("create token {role}")).trim()}))
    }

    pub fn run(&self, arguments: &str, environment: &[(&str, &str)]) -> Ran {
        let mut command = batchrun();
        for variable in ["HTTPS_PROXY", "https_proxy", "NO_PROXY", "no_proxy"] {
            command.env_remove(variable);
        }
        run(command.env("KUBECONFIG", self.0.path()).envs(environment.iter().copied()).args(arguments.split(' ')), "")
    }
}

pub fn api_server() -> String {
    kubeconfig()["clusters"][0]["cluster"]["server"].as_str().unwrap().replace("https://", "")
}

/// A proxy that tunnels to the API server alone. Returns its address, and the lines that it is sent.
fn start_proxy() -> (String, Arc<Mutex<String>>) {
    let (listener, heard) = (TcpListener::bind("127.0.0.1:0").unwrap(), Arc::new(Mutex::new(String::new())));
    let started = (listener.local_addr().unwrap().to_string(), heard.clone());
    std::thread::spawn(move || {
        for client in listener.incoming() {
            let mut client = client.unwrap();
            let head = BufReader::new(&client).lines().map(Result::unwrap).take_while(|line| !line.is_empty());
            heard.lock().unwrap().extend(head);
            let server = TcpStream::connect(api_server()).unwrap();
            client.write_all(b"HTTP/1.1 200 OK\r\n\r\n").unwrap();
            for (mut from, mut to) in [(client.try_clone().unwrap(), server.try_clone().unwrap()), (server, client)] {
                std::thread::spawn(move || std::io::copy(&mut from, &mut to));
            }
        }
    });
    started
}

#[test]
fn a_proxy_is_used_as_kubectl_would_and_its_password_is_never_shown() {
    let (_turn, caller, (proxy, heard)) = (Space::new(), Caller::new(json!({})), start_proxy());
    let was_used = || std::mem::take(&mut *heard.lock().unwrap()).contains("Basic bWU6c2VzYW1l");
    let url = format!("http://me:sesame@{proxy}");
    for url in [&url, &url["http://".len()..]] {
        caller.run("status", &[("HTTPS_PROXY", url)]).ok();
        assert!(was_used());
    }
    Caller::edited(|config| config["clusters"][0]["cluster"]["proxy-url"] = json!(url)).run("status", &[]).ok();
    assert!(was_used());
    caller.run("status", &[("HTTPS_PROXY", &url), ("NO_PROXY", "example.com,10.0.0.0/8")]).ok();
    assert!(!was_used());

    let closed = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap();
    for (scheme, words) in
        [("http", "through the proxy 127.0.0.1"), ("socks5", "through the proxy"), ("ftp", "use http, https or socks5")]
    {
        let error = caller.run("status", &[("HTTPS_PROXY", &format!("{scheme}://me:sesame@{closed}"))]).err;
        assert_has(&error, words);
        assert!(!error.contains("sesame"), "{error}");
    }
}

#[test]
fn a_credential_plugin_runs_once_and_a_missing_one_is_named() {
    let space = Space::new();
    space.start("shards: {queue: {}}, suspend: true", "");
    let (version, calls) = ("client.authentication.k8s.io/v1", space.journal.path("calls"));
    let status =
        json!({"token": kubeconfig()["users"][0]["user"]["token"], "expirationTimestamp": "2100-01-01T00:00:00Z"});
    let credential = json!({"apiVersion": version, "kind": "ExecCredential", "status": status});
    let plugin = |program: &str, script: &str| {
        let exec =
            json!({"apiVersion": version, "command": program, "args": ["-c", script], "interactiveMode": "Never"});
        Caller::only(json!({"exec": exec})).run(&format!("put test a -n {}", space.name), &[])
    };
    plugin("sh", &format!("echo call >>{}; echo '{credential}'", calls.display())).ok();
    assert_eq!(read(&calls), "call\n");
    assert_has(&plugin("no-such-auth-plugin", "").err, "cannot start no-such-auth-plugin");
    let failed = plugin("sh", "echo sesame; echo expired >&2; exit 3").err;
    assert!(failed.contains("log in again. expired") && !failed.contains("sesame"), "{failed}");
}

#[test]
fn an_expired_oidc_token_is_refreshed() {
    let space = Space::new();
    space.kubectl("create serviceaccount reader");
    space.kubectl(&format!("create rolebinding reader --clusterrole view --serviceaccount {}:reader", space.name));
    // It is a JWT that the API server accepts.
    let fresh = json!({"id_token": space.kubectl("create token reader").trim()});
    let listener = TcpListener::bind(api_server().replace(":6443", ":0")).unwrap();
    listener.set_nonblocking(true).unwrap();
    let issuer = format!("https://{}", listener.local_addr().unwrap());
    let discovery = json!({"token_endpoint": format!("{issuer}/token")});
    let routes = Router::new()
        .route("/.well-known/openid-configuration", get(async move || Json(discovery.clone())))
        .route("/token", post(async move || Json(fresh.clone())));
    let pki = format!("{}/pki", std::env::var("CLUSTER_DIR").unwrap());
    block_on(async {
        let tls =
            RustlsConfig::from_pem_file(format!("{pki}/registry.crt"), format!("{pki}/registry.key")).await.unwrap();
        tokio::spawn(axum_server::from_tcp_rustls(listener, tls).unwrap().serve(routes.into_make_service()));
    });
    let expired = format!("e30.{}.e30", URL_SAFE_NO_PAD.encode(r#"{"exp": 1}"#));
    let config = json!({"idp-issuer-url": issuer, "client-id": "a", "client-secret": "b", "refresh-token": "c", "id-token": expired});
    let caller = Caller::only(json!({"auth-provider": {"name": "oidc", "config": config}}));
    let status = format!("status -n {}", space.name);
    caller.run(&status, &[("SSL_CERT_FILE", &format!("{pki}/registry-ca.crt"))]).ok();
    assert_has(&caller.run(&status, &[]).err, "cannot renew your credentials");
}
