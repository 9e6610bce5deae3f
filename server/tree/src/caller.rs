//! Who makes a request, and under which settings.

use std::net::IpAddr;

use consort_wire::{ClientInfo, List, Malformed, Put, Reader};

/// The schemes in which a client proves who it is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Scheme {
    /// A user and password, given with `addauth digest`.
    Digest,
    /// A user who has completed a SASL exchange.
    Sasl,
    /// The subject of a TLS client certificate.
    X509,
}

impl Scheme {
    const ALL: [Self; 3] = [Self::Digest, Self::Sasl, Self::X509];

    /// The scheme as an ACL entry spells it.
    pub fn name(self) -> &'static str {
        match self {
            Self::Digest => "digest",
            Self::Sasl => "sasl",
            Self::X509 => "x509",
        }
    }

    /// The scheme that an ACL entry spells as `name`, if it is one of these.
    pub fn named(name: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|scheme| scheme.name() == name)
    }
}

/// An identity that a client has proved: ZooKeeper's `Id`. `Debug` leaves a digest's hash out.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Identity {
    /// How it was proved.
    pub scheme: Scheme,
    /// As an ACL entry holds it.
    pub id: String,
}

impl Identity {
    /// The id without a digest's hash.
    pub fn user(&self) -> &str {
        match self.id.split_once(':') {
            Some((user, _hash)) if self.scheme == Scheme::Digest => user,
            _ => &self.id,
        }
    }
}

impl std::fmt::Debug for Identity {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{}:{:?}", self.scheme.name(), self.user())
    }
}

/// The settings that decide a write's outcome. They travel in the log with the write, so members
/// agree even while their configurations differ.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Rules {
    /// Hard quota limits refuse writes: ZooKeeper's `enforceQuota`.
    pub enforce_quota: bool,
    /// TTL nodes may be created: ZooKeeper's `extendedTypesEnabled`.
    pub extended_types: bool,
    /// ACLs may name the `digest` scheme.
    pub digest: bool,
    /// ACLs may name the `sasl` scheme.
    pub sasl: bool,
    /// ACLs may name the `x509` scheme.
    pub x509: bool,
    /// ACLs may name the `host` scheme.
    pub host: bool,
    /// A create of a longer path is refused. Since ensemble version 2.
    pub max_path_bytes: Option<u64>,
    /// Once [`Tree::footprint`](crate::Tree::footprint) has reached this, a write that would raise it
    /// is refused. Since ensemble version 2.
    pub max_footprint: Option<u64>,
}

/// Tags from this one up are those of rules. The lower ones are those of identities' schemes.
const FIRST_RULE_TAG: u8 = 0x80;

impl Rules {
    /// The rules that came after the flag byte was full, in the order of their tags. A new rule is
    /// appended, and `None` must mean the behaviour from before it existed.
    fn tagged(&mut self) -> [&mut Option<u64>; 2] {
        [&mut self.max_path_bytes, &mut self.max_footprint]
    }
}

impl Default for Rules {
    fn default() -> Self {
        Self {
            enforce_quota: false,
            extended_types: true,
            digest: true,
            sasl: false,
            x509: false,
            host: false,
            max_path_bytes: None,
            max_footprint: None,
        }
    }
}

/// Who makes a request: a connection's identities, and the settings that its requests run under.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Caller {
    /// The client's address, for the `ip` scheme.
    pub ip: Option<IpAddr>,
    /// The confirmed name of `ip`, for the `host` scheme.
    pub host: Option<String>,
    /// What the client has proved on this connection.
    pub identities: Vec<Identity>,
    /// Passes every permission check.
    pub is_super: bool,
    /// The settings of the member that holds the connection.
    pub rules: Rules,
}

impl Caller {
    /// Appends what [`Caller::decode`] reads: a byte of flags, the address, any host name, and then
    /// tagged items to the end. An item is an identity, or a rule with its value as a long.
    ///
    /// A release cannot read a rule that it does not know, so set one only once the ensemble version
    /// that brought it is in force.
    pub fn encode(&self, out: &mut Vec<u8>) {
        let Rules { enforce_quota, extended_types, digest, sasl, x509, host, .. } = self.rules;
        let named = self.host.is_some();
        let flags = [self.is_super, named, enforce_quota, extended_types, digest, sasl, x509, host];
        out.push(flags.into_iter().rev().fold(0, |bits, flag| bits << 1 | u8::from(flag)));
        match self.ip {
            None => out.push(0),
            Some(IpAddr::V4(ip)) => out.extend([4].into_iter().chain(ip.octets())),
            Some(IpAddr::V6(ip)) => out.extend([6].into_iter().chain(ip.octets())),
        }
        if let Some(host) = &self.host {
            out.put_string(host);
        }
        for Identity { scheme, id } in &self.identities {
            out.push(*scheme as u8);
            out.put_string(id);
        }
        let mut rules = self.rules;
        for (rule, tag) in rules.tagged().into_iter().zip(FIRST_RULE_TAG..) {
            if let Some(value) = *rule {
                out.push(tag);
                out.put_long(value as i64);
            }
        }
    }

    /// `bytes` must be exactly what [`Caller::encode`] appended.
    pub fn decode(bytes: &[u8]) -> Result<Self, Malformed> {
        let mut reader = Reader::new(bytes);
        let [flags, family] = reader.array()?;
        let [is_super, named, enforce_quota, extended_types, digest, sasl, x509, host] =
            std::array::from_fn(|bit| flags >> bit & 1 == 1);
        let mut rules =
            Rules { enforce_quota, extended_types, digest, sasl, x509, host, ..Rules::default() };
        let ip = match family {
            0 => None,
            4 => Some(reader.array::<4>()?.into()),
            6 => Some(reader.array::<16>()?.into()),
            _ => return Err(Malformed),
        };
        let host = if named { Some(reader.string()?.to_owned()) } else { None };
        let mut identities = Vec::new();
        while let Ok([tag]) = reader.array() {
            if let Some(position) = tag.checked_sub(FIRST_RULE_TAG) {
                // To skip an unknown rule would be to apply the write differently from its author.
                let rule = rules.tagged().into_iter().nth(position.into()).ok_or(Malformed)?;
                *rule = Some(reader.long()? as u64);
            } else {
                let scheme = *Scheme::ALL.get(usize::from(tag)).ok_or(Malformed)?;
                identities.push(Identity { scheme, id: reader.string()?.to_owned() });
            }
        }
        Ok(Self { ip, host, identities, is_super, rules })
    }

    /// Appends the body of the answer to whoAmI.
    pub(crate) fn who_am_i(&self, out: &mut Vec<u8>) {
        let ip = self.ip.map(|ip| ip.to_canonical().to_string());
        let given = [
            ("ip", ip.as_deref()),
            ("host", self.host.as_deref()),
            ("super", self.is_super.then_some("")),
        ];
        let given = given.into_iter().filter_map(|(scheme, user)| Some((scheme, user?)));
        let proved = self.identities.iter().map(|known| (known.scheme.name(), known.user()));
        let all: Vec<_> =
            given.chain(proved).map(|(scheme, user)| ClientInfo { scheme, user }).collect();
        out.put_record(&List::of(&all));
    }
}
