//! A connection's identities, and the requests that add to them.

use consort_security::{Login, Sasl, SaslStep};
use consort_tree::{Caller, Identity, Rules, Scheme};
use consort_wire::{ErrorCode, Put, Record, ReplyHeader, frame};

use super::{Arrival, Settings};

/// Identities travel in the log with every batch of writes, so large ones would bloat it.
const MAX_IDENTITY_BYTES: usize = 32 << 10;
/// Every permission check looks at each identity, so too many would slow every member.
const MAX_IDENTITIES: usize = 64;

/// Who a connection has proved to be.
pub(super) struct Credentials {
    caller: Caller,
    /// `caller`, as the log holds it. It is kept up to date so that a write need not encode it.
    encoded: Vec<u8>,
    is_super_user: bool,
    lacks_required_scheme: bool,
    /// A SASL exchange that is under way.
    sasl: Option<Box<Sasl>>,
}

impl Credentials {
    pub fn new(settings: &Settings, Arrival { address, host, x509 }: Arrival) -> Self {
        let caller = Caller {
            ip: Some(address.ip()),
            host,
            identities: Vec::new(),
            is_super: settings.skip_acl,
            rules: settings.rules,
        };
        let mut credentials = Self {
            caller,
            encoded: Vec::new(),
            is_super_user: false,
            lacks_required_scheme: true,
            sasl: None,
        };
        credentials.refresh(settings);
        if let Some(login) = x509 {
            credentials.add(settings, Scheme::X509, login).ok();
        }
        credentials
    }

    /// The identities that ACLs are checked against.
    pub fn caller(&self) -> &Caller {
        &self.caller
    }

    /// Whether it has proved to be the super user. `skipACL` does not make it so.
    pub fn is_super_user(&self) -> bool {
        self.is_super_user
    }

    /// Whether the member enforces authentication, and the connection has yet to satisfy it.
    pub fn lacks_required_scheme(&self) -> bool {
        self.lacks_required_scheme
    }

    /// Roughly the memory that the identities take, as they are held both decoded and encoded.
    pub fn memory_bytes(&self) -> usize {
        2 * self.encoded.len()
    }

    /// The caller as the log is to hold it, for writes that are to be applied under `rules`.
    pub fn encoded_caller(&mut self, rules: Rules) -> &[u8] {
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
        scheme: &str,
        credential: &[u8],
        out: &mut Vec<u8>,
    ) -> Result<(), ErrorCode> {
        consort_wire::reply(out, xid, 0, |_| match scheme {
            "digest" => {
                let login = settings.users.digest(credential).ok_or(ErrorCode::AuthFailed)?;
                self.add(settings, Scheme::Digest, login)
            }
            // The connection itself proves these.
            "ip" | "x509" | "host" if self.has_scheme(scheme) => Ok(()),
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
        // Unlike any other reply, this one has a body even when it reports an error.
        frame(out, |out| {
            ReplyHeader { xid, zxid: 0, outcome }.write(out);
            out.put_buffer(token.as_deref());
        });
        outcome
    }

    fn add(&mut self, settings: &Settings, scheme: Scheme, login: Login) -> Result<(), ErrorCode> {
        let identity = Identity { scheme, id: login.id };
        if !self.caller.identities.contains(&identity) {
            let too_many = self.caller.identities.len() == MAX_IDENTITIES;
            let too_large = self.encoded.len() + identity.id.len() > MAX_IDENTITY_BYTES;
            if too_many || too_large {
                return Err(ErrorCode::AuthFailed);
            }
            self.caller.identities.push(identity);
        }
        self.is_super_user |= login.is_super;
        self.caller.is_super |= login.is_super;
        self.refresh(settings);
        Ok(())
    }

    fn has_scheme(&self, scheme: &str) -> bool {
        match scheme {
            "ip" => true,
            "host" => self.caller.host.is_some(),
            _ => self.caller.identities.iter().any(|identity| identity.scheme.name() == scheme),
        }
    }

    /// Recomputes what depends on the identities.
    fn refresh(&mut self, settings: &Settings) {
        let required = &settings.required_schemes;
        let has_required_scheme = required.iter().any(|scheme| self.has_scheme(scheme));
        self.lacks_required_scheme = !required.is_empty() && !has_required_scheme;
        self.encode();
    }

    fn encode(&mut self) {
        self.encoded.clear();
        self.caller.encode(&mut self.encoded);
    }
}
