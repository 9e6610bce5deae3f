use std::ops::RangeInclusive;

use consort_config::{Config, Deployment};
use consort_security::Users;
use consort_tree::Rules;
use consort_wire::Password;

use crate::logic::memory::Shares;

/// The part of a member's configuration that bears on serving clients.
pub struct Settings {
    pub id: u8,
    /// The consensus layer's [`stream`](consort_zab::Settings::stream).
    pub stream: u64,
    pub timeouts_ms: RangeInclusive<i32>,
    pub max_frame: usize,
    pub max_path: u64,
    pub memory: Shares,
    /// The rules that every ensemble version knows.
    pub rules: Rules,
    /// Hard quotas are enforced once ensemble version 2 is in force, even if `rules` says no.
    pub quotas_from_version_2: bool,
    pub users: Users,
    /// Makes sessions' passwords.
    pub passwords: fn() -> Password,
    pub skip_acl: bool,
    pub required_schemes: Vec<String>,
    pub read_only_mode: bool,
    pub reconfig: bool,
    pub standalone: bool,
}

impl Settings {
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
}
