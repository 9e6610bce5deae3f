//! What the service takes from a member's configuration.

use std::ops::RangeInclusive;

use consort_config::{Config, Deployment};
use consort_security::Users;
use consort_tree::Rules;
use consort_wire::Password;
use consort_zab::Version;

use crate::logic::memory::Shares;
use crate::logic::replica::Replica;

/// The part of a member's configuration that bears on serving clients.
pub struct Settings {
    /// This member's server id, from `myid`.
    pub id: u8,
    /// The consensus layer's [`stream`](consort_zab::Settings::stream).
    pub stream: u64,
    /// From `minSessionTimeout` to `maxSessionTimeout`. A client's wish is clamped to this.
    pub timeouts_ms: RangeInclusive<i32>,
    /// The largest request in bytes, which is `jute.maxbuffer`.
    pub max_frame: usize,
    /// The longest path of a new znode, in bytes.
    pub max_path: u64,
    /// How much memory the tree, the clients and their writes may each take.
    pub memory: Shares,
    /// The rules that every ensemble version knows.
    pub rules: Rules,
    /// Hard quotas are enforced once ensemble version 2 is in force, even if `rules` says no.
    pub quotas_from_version_2: bool,
    /// Checks digest and SASL logins.
    pub users: Users,
    /// Makes sessions' passwords.
    pub passwords: fn() -> Password,
    /// Every client passes every ACL check, which is `skipACL`.
    pub skip_acl: bool,
    /// A client must authenticate in one of these before any other request. If empty, none need.
    pub required_schemes: Vec<String>,
    /// Without a quorum, the member serves reads to clients that accept read-only mode.
    pub read_only_mode: bool,
    /// Clients may send `reconfig`, which is `reconfigEnabled`.
    pub reconfig: bool,
    /// The server runs alone, and has no membership that `reconfig` could change.
    pub standalone: bool,
}

impl Settings {
    /// Takes the settings from `config`. `stream` must be the one that the consensus layer has.
    pub fn new(config: &Config, users: Users, stream: u64) -> Self {
        let Config { sessions, clients, auth, .. } = config;
        let millis = |time: std::time::Duration| time.as_millis().try_into().unwrap_or(i32::MAX);
        Self {
            id: config.id,
            stream,
            timeouts_ms: millis(sessions.min_timeout)..=millis(sessions.max_timeout),
            max_frame: clients.max_frame,
            max_path: clients.max_path,
            memory: Shares::of(config),
            rules: Rules {
                enforce_quota: config.enforce_quota == Some(true),
                extended_types: config.extended_types,
                digest: auth.digest.is_some(),
                sasl: !auth.sasl_sources().is_empty(),
                x509: clients.tls.is_some(),
                host: auth.host_acl,
                ..Rules::default()
            },
            quotas_from_version_2: config.enforce_quota.is_none(),
            users,
            passwords: rand::random,
            skip_acl: auth.skip_acl,
            required_schemes: auth.required_schemes.clone(),
            read_only_mode: clients.read_only_mode,
            reconfig: config.peers.reconfig,
            standalone: config.deployment == Deployment::Standalone,
        }
    }

    /// The rules for a write that is submitted under ensemble `version`. Those that a version adds
    /// wait until it is in force, or a member of an older release could not apply the write.
    pub(super) fn write_rules(&self, version: Version, tree_limit_bytes: u64) -> Rules {
        let mut rules = self.rules;
        if version >= Version::V2 {
            rules.enforce_quota |= self.quotas_from_version_2;
            rules.max_path_bytes = Some(self.max_path);
            rules.max_footprint = Some(tree_limit_bytes);
        }
        rules
    }

    /// A member without history must not serve reads, as clients would take its empty tree for the
    /// ensemble's.
    pub(super) fn may_serve_read_only(&self, replica: &Replica) -> bool {
        self.read_only_mode && replica.membership.is_some()
    }
}
