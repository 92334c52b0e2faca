//! Opening a session, and the few requests that concern the root and not one pool.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use tokio::time::{Instant, timeout};
use zookeeper_client as zk;

use crate::clock;
use crate::queue::allowance::LEDGER_PREFIX;
use crate::queue::connection::{AdminCredentials, Ensemble, PoolAccess, acl_id, producer_digest};
use crate::queue::znodes::Error;
use crate::queue::{budget, curator};

/// A request may take one part in so many of the session timeout, which leaves time for another within a lease.
const REQUEST_TIMEOUT_DIVISOR: u32 = 3;

#[derive(Clone)]
pub struct Session {
    pub(super) client: zk::Client,
    pub(super) root: String,
    /// When the state of the connection last changed.
    connected_since: Arc<Mutex<Instant>>,
}

impl Session {
    /// Opens the operator's session, and makes the root if it is missing.
    pub async fn for_operator(operator: &AdminCredentials) -> Result<Self, Error> {
        let digests = [Some(operator.digest()), operator.site_digest.clone()];
        let session = Self::open(&operator.ensemble, digests.iter().flatten(), zk::Client::connector()).await?;
        session.make_root(&[grant(zk::Permission::ALL, &acl_id(&operator.digest()))]).await?;
        Ok(session)
    }

    /// Opens a session with the operator's rights, and those of the producers that have `tokens`.
    pub async fn for_importer(operator: &AdminCredentials, tokens: &[String]) -> Result<Self, Error> {
        let digests: Vec<_> = tokens.iter().map(|token| producer_digest(token)).chain([operator.digest()]).collect();
        Self::open(&operator.ensemble, digests.iter(), zk::Client::connector()).await
    }

    /// Makes an intake folder and its parent. Whoever has `token` may create in them, and nothing else.
    pub async fn set_intake(&self, folder: &str, operator_id: &str, token: Option<&str>) -> Result<(), Error> {
        self.require_connection()?;
        let mut acl = vec![grant(zk::Permission::ALL, operator_id)];
        if let Some(token) = token {
            acl.push(grant(zk::Permission::CREATE, &acl_id(&producer_digest(token))));
        }
        let set = self.request(async {
            for path in [curator::parent(folder), folder] {
                match self.client.create(path, &[], &zk::CreateMode::Persistent.with_acls(zk::Acls::new(&acl))).await {
                    Err(zk::Error::NodeExists) => self.client.set_acl(path, &acl, None).await.map(drop)?,
                    made => made.map(drop)?,
                }
            }
            Ok(())
        });
        set.await?.map_err(convert)
    }

    pub(super) async fn make_root(&self, acl: &[zk::Acl]) -> Result<(), Error> {
        let root = &self.root;
        let options = zk::CreateMode::Persistent.with_acls(zk::Acls::new(acl));
        let made = self.request(async {
            self.client.mkdir(root, &options).await?;
            // A root that existed already may belong to someone else, and only a read shows that.
            self.client.list_children(root).await
        });
        match made.await? {
            Ok(_) => Ok(()),
            Err(zk::Error::NoAuth) => Err(Error::Unknown(format!(
                "{root} or its parent belongs to another credential; set another zookeeper.root, or give a digest"
            ))),
            Err(zk::Error::NoNode) => Err(Error::Unknown("the chroot does not exist; create it".into())),
            Err(error) => Err(convert(error)),
        }
    }

    /// Dropping this session does not close it but leaves it to expire,
    /// so nobody takes the claim over before it can be handed back.
    pub async fn for_worker(access: &PoolAccess) -> Result<Self, Error> {
        Self::open(&access.ensemble, [&access.digest].into_iter(), zk::Client::connector().with_detached()).await
    }

    async fn open(
        ensemble: &Ensemble,
        digests: impl Iterator<Item = &String>,
        connector: zk::Connector,
    ) -> Result<Self, Error> {
        let unreachable = |error: zk::Error| Error::Unknown(format!("no session with {}: {error}", ensemble.address));
        let mut connector = digests
            .fold(connector, |connector, digest| connector.with_auth("digest", digest.as_bytes()))
            .with_session_timeout(clock::duration(ensemble.session_timeout))
            .with_connection_timeout(clock::duration(ensemble.silence_limit()))
            .with_fail_eagerly();
        if let Some(sasl) = &ensemble.sasl {
            let (user, password) = sasl.split_once(':').ok_or(Error::Unknown("write sasl as user:password".into()))?;
            connector = connector.with_sasl(zk::SaslOptions::digest_md5(user.to_owned(), password.to_owned()));
        }
        let client = match &ensemble.tls_ca {
            None => connector.connect(ensemble.servers()).await,
            Some(ca) => {
                let mut tls = zk::TlsOptions::new().with_pem_ca(ca).map_err(unreachable)?;
                if let Some((certificate, key)) = ensemble.tls_certificate.as_ref().zip(ensemble.tls_key.as_ref()) {
                    tls = tls.with_pem_identity(certificate, key).map_err(unreachable)?;
                }
                connector.with_tls(tls).secure_connect(ensemble.servers()).await
            }
        };
        let client = client.map_err(unreachable)?;
        let connected_since = track_state_changes(&client);
        Ok(Self { client, root: ensemble.root.clone(), connected_since })
    }

    /// The names of the root's children, but for the budget's znode.
    pub async fn pools(&self) -> Result<Vec<String>, Error> {
        let mut names = self.request(self.client.list_children(&self.root)).await?.map_err(convert)?;
        names.retain(|name| name != budget::NODE && !name.starts_with(LEDGER_PREFIX));
        Ok(names)
    }

    pub async fn remove_root(&self) -> Result<(), Error> {
        self.require_connection()?;
        self.request(self.client.delete(&self.root, None)).await?.map_err(convert)
    }

    pub fn is_connected(&self) -> bool {
        self.require_connection().is_ok()
    }

    /// Whether the state of the connection has stayed the same for a whole session timeout.
    pub(super) fn may_release_claims(&self) -> bool {
        let since = *self.connected_since.lock().expect("nothing panics under this lock");
        since.elapsed() >= self.client.session_timeout()
    }

    /// Ends when the session does, or has been cut off for `patience`. A server that lost its data refuses an old
    /// session without saying so, and only a new one gets in.
    pub async fn until_cut_off(&self, patience: Duration) {
        let mut states = self.client.state_watcher();
        loop {
            let state = states.state();
            if state.is_terminated() {
                return;
            }
            if state == zk::SessionState::SyncConnected {
                states.changed().await;
                continue;
            }
            let changed = timeout(patience, states.changed()).await;
            if changed.is_err() {
                return;
            }
        }
    }

    /// Gives a request a time limit. The client has none of its own, and queues requests while it reconnects.
    pub(super) async fn request<T>(&self, request: impl Future<Output = T>) -> Result<T, Error> {
        let answer = timeout(self.client.session_timeout() / REQUEST_TIMEOUT_DIVISOR, request).await;
        answer.map_err(|_| Error::Unknown("ZooKeeper did not answer in time".into()))
    }

    pub(super) fn require_connection(&self) -> Result<(), Error> {
        match self.client.state() {
            zk::SessionState::SyncConnected => Ok(()),
            state if state.is_terminated() => Err(Error::SessionOver),
            _ => Err(Error::Unknown("the connection to ZooKeeper is lost".into())),
        }
    }
}

/// Returns the time of the client's latest change of state, which a task keeps up to date until the session ends.
fn track_state_changes(client: &zk::Client) -> Arc<Mutex<Instant>> {
    let last_change = Arc::new(Mutex::new(Instant::now()));
    let shared = last_change.clone();
    let mut states = client.state_watcher();
    tokio::spawn(async move {
        while !states.changed().await.is_terminated() {
            *shared.lock().expect("nothing panics under this lock") = Instant::now();
        }
    });
    last_change
}

pub(super) fn grant(permission: zk::Permission, id: &str) -> zk::Acl {
    zk::Acl::new(permission, zk::AuthId::new("digest", id))
}

pub(super) fn convert(error: zk::Error) -> Error {
    match error {
        zk::Error::SessionExpired | zk::Error::AuthFailed | zk::Error::ClientClosed => Error::SessionOver,
        // The client reports most broken connections as `Custom`, so whatever is not known to be refused is unknown.
        other => Error::Unknown(other.to_string()),
    }
}
