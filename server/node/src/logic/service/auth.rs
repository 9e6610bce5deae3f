//! A connection's identities, and the requests that add to them.

use consort_security::{Login, Sasl, SaslStep};
use consort_tree::{Caller, Identity, Rules, Scheme};
use consort_wire::{ErrorCode, Put, Record, ReplyHeader, frame};

use super::{Arrival, Settings};

/// Identities travel in the log with every run of writes.
const MAX_IDENTITY_BYTES: usize = 32 << 10;
/// Each is looked up in every permission check.
const MAX_IDENTITIES: usize = 64;

pub(super) struct Credentials {
    pub caller: Caller,
    /// `caller`, as the log holds it.
    pub encoded: Vec<u8>,
    /// It has proved to be the super user. `skipACL` does not make it so.
    pub is_super_user: bool,
    /// It has an identity in a required scheme, or none is required.
    pub suffice: bool,
    sasl: Option<Box<Sasl>>,
}

impl Credentials {
    pub fn new(settings: &Settings, Arrival { address, host, x509 }: Arrival) -> Self {
        let (ip, is_super, rules) = (Some(address.ip()), settings.skip_acl, settings.rules);
        let caller = Caller { ip, host, identities: Vec::new(), is_super, rules };
        let mut credentials =
            Self { caller, encoded: Vec::new(), is_super_user: false, suffice: false, sasl: None };
        credentials.refresh(settings);
        if let Some(login) = x509 {
            credentials.add(settings, Scheme::X509, login).ok();
        }
        credentials
    }

    /// The caller as the log is to hold it, for writes that are to be applied under `rules`.
    pub fn encode_under(&mut self, rules: Rules) -> &[u8] {
        if self.caller.rules != rules {
            self.caller.rules = rules;
            self.encode();
        }
        &self.encoded
    }

    /// Appends the reply to an auth request. After an error the connection must close.
    pub fn authenticate(
        &mut self,
        settings: &Settings,
        xid: i32,
        (scheme, credential): (&str, &[u8]),
        out: &mut Vec<u8>,
    ) -> Result<(), ErrorCode> {
        consort_wire::reply(out, xid, 0, |_| match scheme {
            "digest" => {
                let login = settings.users.digest(credential).ok_or(ErrorCode::AuthFailed)?;
                self.add(settings, Scheme::Digest, login)
            }
            // The connection itself proves these.
            "ip" | "x509" | "host" if self.has(scheme) => Ok(()),
            _ => Err(ErrorCode::AuthFailed),
        })
    }

    /// Appends the reply to a SASL request. After an error the connection must close.
    pub fn step_sasl(
        &mut self,
        settings: &Settings,
        xid: i32,
        token: &[u8],
        out: &mut Vec<u8>,
    ) -> Result<(), ErrorCode> {
        let mut exchange = self.sasl.take().or_else(|| settings.users.sasl().map(Box::new));
        let (outcome, token) = match exchange.as_mut().map(|exchange| exchange.step(token)) {
            None => (Ok(()), None),
            Some(SaslStep::Challenge(token)) => {
                self.sasl = exchange;
                (Ok(()), Some(token))
            }
            Some(SaslStep::Done { token, login }) => {
                (self.add(settings, Scheme::Sasl, login), Some(token))
            }
            Some(SaslStep::Failed(reason)) => {
                tracing::info!(from = ?self.caller.ip, "refused a SASL login: {reason}");
                (Err(ErrorCode::AuthFailed), None)
            }
        };
        // The one error reply that has a body.
        frame(out, |out| {
            ReplyHeader { xid, zxid: 0, outcome }.write(out);
            out.put_buffer(token.as_deref());
        });
        outcome
    }

    fn add(&mut self, settings: &Settings, scheme: Scheme, login: Login) -> Result<(), ErrorCode> {
        let identity = Identity { scheme, id: login.id };
        if !self.caller.identities.contains(&identity) {
            if self.caller.identities.len() == MAX_IDENTITIES
                || self.encoded.len() + identity.id.len() > MAX_IDENTITY_BYTES
            {
                return Err(ErrorCode::AuthFailed);
            }
            self.caller.identities.push(identity);
        }
        self.is_super_user |= login.is_super;
        self.caller.is_super |= login.is_super;
        self.refresh(settings);
        Ok(())
    }

    fn has(&self, scheme: &str) -> bool {
        match scheme {
            "ip" => true,
            "host" => self.caller.host.is_some(),
            _ => self.caller.identities.iter().any(|identity| identity.scheme.name() == scheme),
        }
    }

    fn refresh(&mut self, settings: &Settings) {
        let required = &settings.required_schemes;
        self.suffice = required.is_empty() || required.iter().any(|scheme| self.has(scheme));
        self.encode();
    }

    fn encode(&mut self) {
        self.encoded.clear();
        self.caller.encode(&mut self.encoded);
    }
}
