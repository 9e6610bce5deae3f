//! Where a member lives. A copy of its data, settings and keys that runs elsewhere must not link
//! with the original's members, which would take it for one of their own.

use std::{env, io};

use consort_config::Address;

/// The DNS domain of this member's ensemble, if it has been given one.
pub(super) struct Home(Option<String>);

impl Home {
    /// It is no key of `zoo.cfg`, as that file is copied along with the data.
    pub fn from_environment() -> Self {
        Self(env::var("CONSORT_HOME").ok().filter(|domain| !domain.is_empty()))
    }

    /// What to tell peers.
    pub fn announced(&self) -> Option<String> {
        self.0.clone()
    }

    /// Whether an address may be dialled. Copied data still lists the original's members.
    pub fn includes(&self, address: &Address) -> bool {
        let Some(domain) = &self.0 else { return true };
        address.host.strip_suffix(domain).is_some_and(|name| name.ends_with('.'))
    }

    /// Fails if a peer says that it lives elsewhere. One that names no home is let in, so that an
    /// ensemble can take up a home one member at a time.
    pub fn check_peer(&self, announced: Option<&str>) -> io::Result<()> {
        match self.0.as_deref().zip(announced) {
            Some((own, other)) if own != other => Err(io::Error::other(format!(
                "its home is {other:?}, and this member's is {own:?}"
            ))),
            _ => Ok(()),
        }
    }
}
