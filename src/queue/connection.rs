//! Where ZooKeeper is, and the credentials that get in.

use std::path::Path;

use base64::Engine;
use serde::{Deserialize, Serialize};
use sha1::{Digest, Sha1};

use crate::clock::{Millis, SECOND};
use crate::text;

/// What any client needs to reach the servers. Workers get a copy.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Ensemble {
    /// `host:port,host:port`, optionally followed by a chroot.
    pub address: String,
    /// The servers behind `address`, if that is a Service. A Service keeps sending clients to a member whose node has
    /// died, for most of a minute.
    pub members: Option<String>,
    /// The znode under which all pools live.
    pub root: String,
    pub session_timeout: Millis,
    /// `user:password` for SASL DIGEST-MD5.
    pub sasl: Option<String>,
    /// PEM. With it, connections use TLS.
    pub tls_ca: Option<String>,
    pub tls_certificate: Option<String>,
    pub tls_key: Option<String>,
}

/// A client leaves a silent server after one part in so many of the session timeout. A lease then outlasts a missed
/// renewal, the silence, an election and a try at the dead server.
const SILENCE_DIVISOR: Millis = 10;
/// Less would take a busy server for a dead one.
const MIN_SILENCE: Millis = 2 * SECOND;

impl Ensemble {
    /// What a client connects to.
    pub fn servers(&self) -> &str {
        self.members.as_ref().unwrap_or(&self.address)
    }

    /// How long a client waits for a silent server before it connects again.
    pub fn silence_limit(&self) -> Millis {
        let limit = MIN_SILENCE.max(self.session_timeout / SILENCE_DIVISOR);
        if self.servers().contains(',') {
            return limit.min(self.session_timeout / 3);
        }
        // Leaving a lone server that is only slow gains nothing, so it gets longer. But when its pod is replaced, a
        // Service may send one try to the old address, where nothing answers, and the lease must outlast that try.
        (2 * limit).min(self.session_timeout * 2 / 5)
    }
}

/// The operator's credentials.
#[derive(Clone)]
pub struct AdminCredentials {
    pub ensemble: Ensemble,
    /// Owns the root. Each pool's password is derived from it.
    pub password: String,
    /// `user:password` that the servers' owner gave for making the root. Workers never see it.
    pub site_digest: Option<String>,
}

/// A worker's credentials, which open one pool and nothing else.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct PoolAccess {
    pub ensemble: Ensemble,
    pub pool: String,
    pub digest: String,
    /// The operator's ACL identity, for the nodes that workers make.
    pub operator_id: String,
}

impl AdminCredentials {
    /// Reads `digest`, `sasl`, `ca.crt`, `tls.crt` and `tls.key` from a mounted Secret, those that it has.
    pub fn with_site_credentials(mut self, folder: &Path) -> std::io::Result<Self> {
        let read = |name| match std::fs::read_to_string(folder.join(name)) {
            Ok(text) => Ok(Some(text.trim().to_owned())),
            Err(error) if error.kind() == std::io::ErrorKind::NotFound && folder.is_dir() => Ok(None),
            Err(error) => Err(error),
        };
        self.site_digest = read("digest")?;
        self.ensemble.sasl = read("sasl")?;
        self.ensemble.tls_ca = read("ca.crt")?;
        self.ensemble.tls_certificate = read("tls.crt")?;
        self.ensemble.tls_key = read("tls.key")?;
        Ok(self)
    }

    pub fn digest(&self) -> String {
        format!("batchrun:{}", self.password)
    }

    pub fn pool_access(&self, pool: &str) -> PoolAccess {
        PoolAccess {
            ensemble: self.ensemble.clone(),
            pool: pool.into(),
            // Only half of the SHA-256 is used, so a length extension cannot turn it into another pool's password.
            digest: format!("pool:{}", text::digest(format!("{}/{pool}", self.password), 16)),
            operator_id: acl_id(&self.digest()),
        }
    }
}

/// What a Curator producer authenticates with.
pub fn producer_digest(token: &str) -> String {
    format!("producer:{token}")
}

/// How ZooKeeper's digest scheme writes `user:password` in an ACL.
pub fn acl_id(digest: &str) -> String {
    let user = digest.split_once(':').map_or(digest, |(user, _)| user);
    format!("{user}:{}", base64::engine::general_purpose::STANDARD.encode(Sha1::digest(digest)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_lone_server_is_given_longer_than_one_of_several_but_not_most_of_a_lease() {
        let limit = |address: &str, seconds: Millis| {
            Ensemble { address: address.into(), session_timeout: seconds * SECOND, ..Ensemble::default() }
                .silence_limit()
        };
        assert_eq!([limit("a,b,c", 30), limit("a", 30), limit("a", 8)], [3000, 6000, 3200]);
    }
}
