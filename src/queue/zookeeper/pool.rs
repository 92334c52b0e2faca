//! Reads and transactions in one pool's folder.

use std::time::Duration;

use futures::stream::BoxStream;
use zookeeper_client as zk;

use super::session::{Session, convert, grant};
use super::watch::{ThrottledWatch, WATCH_INTERVAL};
use crate::clock::Millis;
use crate::queue::connection::{PoolAccess, acl_id};
use crate::queue::znodes::{Access, Answer, Error, Op, Query, Znodes};

/// Servers drop the connection, with no answer, on a request over 1 MiB.
const MAX_REQUEST_BYTES: usize = 900 << 10;
/// An estimate of what an operation takes beside its path and its data: its header and its ACL.
const OP_OVERHEAD_BYTES: usize = 150;
/// A server keeps its latest 500 transactions in memory, more than once, however large they are. So a transaction is
/// followed by an empty one for each so many of its bytes, and those 500 hold about 16 MiB at most.
const BYTES_PER_TRANSACTION: usize = 32 << 10;

impl Session {
    pub fn pool(&self, access: &PoolAccess) -> Pool {
        let workers = acl_id(&access.digest);
        let acls = |permission| [grant(zk::Permission::ALL, &access.operator_id), grant(permission, &workers)];
        Pool {
            session: self.clone(),
            path: format!("{}/{}", self.root, access.pool),
            read: acls(zk::Permission::READ),
            write: acls(zk::Permission::READ | zk::Permission::WRITE),
            folder: acls(zk::Permission::READ | zk::Permission::CREATE | zk::Permission::DELETE),
        }
    }

    /// The znode that holds all pools, for the operator alone.
    pub fn all_pools(&self, access: &PoolAccess) -> Pool {
        Pool { path: self.root.clone(), ..self.pool(access) }
    }
}

/// One pool's folder.
#[derive(Clone)]
pub struct Pool {
    session: Session,
    path: String,
    // The ACL for each kind of `Access`. Each has the operator's entry first, and then the workers'.
    read: [zk::Acl; 2],
    write: [zk::Acl; 2],
    folder: [zk::Acl; 2],
}

impl Pool {
    fn absolute(&self, path: &str) -> String {
        match path {
            "" => self.path.clone(),
            _ if path.starts_with('/') => path.into(),
            _ => format!("{}/{path}", self.path),
        }
    }

    fn operator_only_acl(&self) -> &[zk::Acl] {
        &self.read[..1]
    }

    fn create_options(&self, access: Access) -> zk::CreateOptions<'_> {
        let acls = match access {
            Access::None => self.operator_only_acl(),
            Access::Read | Access::Ephemeral => &self.read,
            Access::Write => &self.write,
            Access::Folder => &self.folder,
        };
        let mode = if access == Access::Ephemeral { zk::CreateMode::Ephemeral } else { zk::CreateMode::Persistent };
        mode.with_acls(zk::Acls::new(acls))
    }

    /// Yields once the watch is set, and again after changes, about ten times a second at most.
    pub fn changes(&self, query: &Query) -> BoxStream<'static, ()> {
        self.changes_every(query, WATCH_INTERVAL)
    }

    /// Like [`Self::changes`], at most once in each `interval`. It sets a watch only while it is being polled.
    pub fn changes_every(&self, query: &Query, interval: Duration) -> BoxStream<'static, ()> {
        let absolute = match query {
            Query::Data(path) => Query::Data(self.absolute(path)),
            Query::Children(path) => Query::Children(self.absolute(path)),
        };
        ThrottledWatch::new(self.session.client.clone(), absolute, interval).into_stream()
    }

    /// Adds `op` to a transaction, and returns about how many bytes it takes there.
    fn add_op(&self, writer: &mut zk::MultiWriter<'_>, op: &Op) -> Result<usize, zk::Error> {
        let (Op::Check { path, .. } | Op::Create { path, .. } | Op::Set { path, .. } | Op::Delete { path, .. }) = op;
        let path = self.absolute(path);
        match op {
            Op::Check { version, .. } => writer.add_check_version(&path, *version)?,
            Op::Create { data, access, .. } => writer.add_create(&path, data, &self.create_options(*access))?,
            Op::Set { data, version, .. } => writer.add_set_data(&path, data, Some(*version))?,
            Op::Delete { version, .. } => writer.add_delete(&path, *version)?,
        }
        let data_bytes = match op {
            Op::Create { data, .. } | Op::Set { data, .. } => data.len(),
            Op::Check { .. } | Op::Delete { .. } => 0,
        };
        Ok(path.len() + data_bytes + OP_OVERHEAD_BYTES)
    }

    /// See [`BYTES_PER_TRANSACTION`]. The empty transactions go out together, and a failure harms nothing.
    async fn dilute_log(&self, bytes: usize) {
        let empty_transactions = (0..bytes / BYTES_PER_TRANSACTION).map(|_| async {
            let mut writer = self.session.client.new_multi_writer();
            writer.add_check_version(&self.path, 0).ok()?;
            self.session.request(writer.commit()).await.ok()
        });
        futures::future::join_all(empty_transactions).await;
    }
}

/// Whether the pool's own folder could not be made, because someone has deleted the root.
fn is_root_missing<T>(ops: &[Op], outcome: &Result<T, zk::MultiWriteError>) -> bool {
    let Err(zk::MultiWriteError::OperationFailed { index, source: zk::Error::NoNode }) = outcome else { return false };
    matches!(&ops[*index], Op::Create { path, .. } if path.is_empty())
}

/// Whether an operation failed because the znodes were not as it expected.
fn is_refusal(error: &zk::Error) -> bool {
    use zk::Error::{BadVersion, NoAuth, NoNode, NodeExists, NotEmpty};
    matches!(error, BadVersion | NoNode | NodeExists | NotEmpty | NoAuth)
}

impl Znodes for Pool {
    async fn read(&self, queries: &[Query]) -> Result<Vec<Answer>, Error> {
        self.session.require_connection()?;
        let mut reader = self.session.client.new_multi_reader();
        for query in queries {
            let added = match query {
                Query::Data(path) => reader.add_get_data(&self.absolute(path)),
                Query::Children(path) => reader.add_get_children(&self.absolute(path)),
            };
            added.map_err(|error| Error::Damaged(error.to_string()))?;
        }
        let results = self.session.request(reader.commit()).await?.map_err(convert)?;
        let answers = results.into_iter().map(|result| match result {
            zk::MultiReadResult::Data { data, stat } => Ok(Answer::Data { data, version: stat.version }),
            zk::MultiReadResult::Children { children } => Ok(Answer::Children(children)),
            zk::MultiReadResult::Error { err: zk::Error::NoNode } => Ok(Answer::Missing),
            zk::MultiReadResult::Error { err: zk::Error::NoAuth } => Ok(Answer::Forbidden),
            other => Err(Error::Unknown(format!("ZooKeeper answered {other:?}"))),
        });
        answers.collect()
    }

    async fn commit(&self, ops: &[Op]) -> Result<(), Error> {
        self.session.require_connection()?;
        let mut writer = self.session.client.new_multi_writer();
        let mut bytes = 0;
        for op in ops {
            bytes += self.add_op(&mut writer, op).map_err(|error| Error::Damaged(error.to_string()))?;
        }
        if bytes > MAX_REQUEST_BYTES {
            return Err(Error::Damaged(format!("a write of {bytes} bytes is too large for ZooKeeper")));
        }
        let outcome = self.session.request(writer.commit()).await?;
        if is_root_missing(ops, &outcome) {
            self.session.make_root(self.operator_only_acl()).await?;
            return Err(Error::Refused);
        }
        self.dilute_log(bytes).await;
        match outcome {
            Ok(_) => Ok(()),
            Err(zk::MultiWriteError::OperationFailed { source, .. }) if is_refusal(&source) => Err(Error::Refused),
            Err(error) => Err(convert(error.into())),
        }
    }

    fn timeout(&self) -> Millis {
        self.session.client.session_timeout().as_millis() as Millis
    }

    fn may_release_claims(&self) -> bool {
        self.session.may_release_claims()
    }
}
