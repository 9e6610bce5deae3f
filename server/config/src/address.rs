//! Network addresses, and the value of a `server.N` line.

use std::fmt;
use std::net::{IpAddr, Ipv6Addr};
use std::str::FromStr;

/// A host name or IP address (without brackets), and a port.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Address {
    /// A DNS name that is yet to be resolved, or an IP address.
    pub host: String,
    /// The TCP port.
    pub port: u16,
}

/// Where to listen.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Listen {
    /// `None` is every address, IPv4 and IPv6, as a wildcard of either family is to Java.
    pub host: Option<String>,
    /// The TCP port.
    pub port: u16,
}

/// The role in a `server.N` line.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    /// It votes, and may lead. This is the default.
    Participant,
    /// It holds the data and serves clients, but has no vote.
    Observer,
}

/// What follows `server.N=`: `host:quorumPort:electionPort[:role][;[clientHost:]clientPort]`.
/// It displays as it does in `/zookeeper/config`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Server {
    /// The quorum port, which carries everything between two members.
    pub peer: Address,
    /// Kept only to be shown: it is never opened.
    pub election_port: u16,
    /// Whether it votes.
    pub role: Role,
    /// Where it serves clients, if the line says. A bare port has the host `0.0.0.0`.
    pub client: Option<Address>,
}

const SERVER_FORM: &str = "host:port:port[:participant|observer][;[host:]clientPort]";

impl Server {
    /// Parses a whole `server.N=...` line, as the `reconfig` opcode carries them.
    pub fn parse_line(line: &str) -> Result<(i64, Self), String> {
        let (id, value) = line
            .trim()
            .strip_prefix("server.")
            .and_then(|rest| rest.split_once('='))
            .ok_or_else(|| format!("{line:?} is not of the form server.N={SERVER_FORM}"))?;
        Ok((id.trim().parse().map_err(|_| format!("{id:?} is not a number"))?, value.parse()?))
    }

    /// The whole `server.N=...` line.
    pub fn line(&self, id: u8) -> String {
        format!("server.{id}={self}")
    }
}

impl FromStr for Server {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        if text.contains('|') {
            return Err("several addresses for one member are not supported; keep one".into());
        }
        let (peer, client) = text.split_once(';').unwrap_or((text, ""));
        let (host, rest) = split_host(peer)?;
        let (port, election_port, role) = match rest.split(':').collect::<Vec<_>>()[..] {
            [port, election] => (port, election, Role::Participant),
            [port, election, role] => (port, election, role.parse()?),
            _ => return Err(format!("{text:?} is not of the form {SERVER_FORM}")),
        };
        let client = match client.trim() {
            "" => None,
            address if address.contains(':') => Some(address.parse()?),
            port => Some(Address { host: "0.0.0.0".into(), port: parse_port(port)? }),
        };
        let peer = Address { host, port: parse_port(port)? };
        Ok(Self { peer, election_port: parse_port(election_port)?, role, client })
    }
}

impl fmt::Display for Server {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}:{}", self.peer, self.election_port, self.role)?;
        self.client.iter().try_for_each(|client| write!(f, ";{client}"))
    }
}

impl FromStr for Role {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        match text.trim().to_ascii_lowercase().as_str() {
            "participant" => Ok(Self::Participant),
            "observer" => Ok(Self::Observer),
            _ => Err(format!("{text:?} is neither participant nor observer")),
        }
    }
}

impl fmt::Display for Role {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Participant => "participant",
            Self::Observer => "observer",
        })
    }
}

impl FromStr for Address {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let (host, port) = split_host(text)?;
        Ok(Self { host, port: parse_port(port)? })
    }
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { host, port } = self;
        if host.contains(':') { write!(f, "[{host}]:{port}") } else { write!(f, "{host}:{port}") }
    }
}

impl Listen {
    /// Listens on `host`, or on every address if that is `None`, `0.0.0.0` or `::`.
    pub fn new(host: Option<&str>, port: u16) -> Self {
        let is_wildcard = |host: &str| host.parse().is_ok_and(|ip: IpAddr| ip.is_unspecified());
        Self { host: host.filter(|host| !is_wildcard(host)).map(str::to_owned), port }
    }
}

impl From<&Address> for Listen {
    fn from(address: &Address) -> Self {
        Self::new(Some(&address.host), address.port)
    }
}

impl fmt::Display for Listen {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        Address { host: self.host.clone().unwrap_or_else(|| "*".into()), port: self.port }.fmt(f)
    }
}

/// Splits `host:rest` or `[ipv6]:rest`.
fn split_host(text: &str) -> Result<(String, &str), String> {
    let text = text.trim();
    let (host, rest) = match text.strip_prefix('[') {
        Some(bracketed) => bracketed.split_once("]:"),
        None if text.contains("::") => {
            return Err(format!("{text:?} has an empty port, or an IPv6 address without [ ]"));
        }
        None => text.split_once(':'),
    }
    .ok_or_else(|| format!("{text:?} has no port"))?;
    Ok((parse_host(host)?, rest))
}

pub(crate) fn parse_host(text: &str) -> Result<String, String> {
    let text = text.trim();
    let host = text.strip_prefix('[').and_then(|rest| rest.strip_suffix(']')).unwrap_or(text);
    let is_name = |name: &str| {
        (1..=254).contains(&name.len())
            && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-._".contains(&byte))
    };
    let (address, zone) = host.split_once('%').unwrap_or((host, "0"));
    if is_name(host) || (address.parse::<Ipv6Addr>().is_ok() && is_name(zone)) {
        Ok(host.to_owned())
    } else {
        Err(format!("{text:?} is neither a host name nor an IP address"))
    }
}

pub(crate) fn parse_port(text: &str) -> Result<u16, String> {
    let port = text.trim().parse().ok().filter(|&port| port != 0);
    port.ok_or_else(|| format!("{text:?} is not a port from 1 to 65535"))
}

pub(crate) fn parse_id(text: &str) -> Result<u8, String> {
    let id = text.trim().parse().ok().filter(|&id| id != 0);
    id.ok_or_else(|| format!("{:?} is not an id from 1 to 255", text.trim()))
}
