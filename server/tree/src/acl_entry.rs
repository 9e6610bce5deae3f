//! The entries of stored ACLs, which share their text.
//!
//! One `auth` entry of twenty bytes stands for up to 32 KiB of identities. If each list held its own
//! copy of them, a few short requests would fill every member's memory.

use std::sync::Arc;

use consort_wire::Acl;
use hashbrown::{Equivalent, HashMap};

use crate::footprint;

/// One entry of a stored list. A clone shares the scheme and the id.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct AclEntry {
    perms: i32,
    principal: Arc<Principal>,
}

impl AclEntry {
    /// The entry as a client sees it.
    #[inline]
    pub fn as_wire(&self) -> Acl<'_> {
        Acl { perms: self.perms, scheme: &self.principal.scheme, id: &self.principal.id }
    }

    /// Gives the same principal further permissions.
    pub(crate) fn grant(&mut self, perms: i32) {
        self.perms |= perms;
    }
}

impl From<Acl<'_>> for AclEntry {
    fn from(Acl { perms, scheme, id }: Acl) -> Self {
        Self { perms, principal: Arc::from(&PrincipalRef { scheme, id }) }
    }
}

/// Whom an entry is about.
#[derive(Debug, PartialEq, Eq, Hash)]
struct Principal {
    scheme: Box<str>,
    id: Box<str>,
}

/// Hashes as the [`Principal`] with the same text does.
#[derive(Hash)]
struct PrincipalRef<'a> {
    scheme: &'a str,
    id: &'a str,
}

impl Equivalent<Arc<Principal>> for PrincipalRef<'_> {
    fn equivalent(&self, other: &Arc<Principal>) -> bool {
        self.scheme == &*other.scheme && self.id == &*other.id
    }
}

impl From<&PrincipalRef<'_>> for Arc<Principal> {
    fn from(text: &PrincipalRef) -> Self {
        Self::new(Principal { scheme: text.scheme.into(), id: text.id.into() })
    }
}

/// Each distinct principal, for as long as an entry names it.
#[derive(Default)]
pub struct Principals {
    users: HashMap<Arc<Principal>, usize>,
    footprint: u64,
}

impl Principals {
    pub(crate) fn footprint(&self) -> u64 {
        self.footprint
    }

    /// Makes an entry that shares its principal with the others made here.
    pub fn acquire(&mut self, &Acl { perms, scheme, id }: &Acl) -> AclEntry {
        let text = PrincipalRef { scheme, id };
        let principal = match self.users.get_key_value_mut(&text) {
            Some((principal, users)) => {
                *users += 1;
                principal.clone()
            }
            None => {
                let principal = Arc::from(&text);
                self.footprint += footprint::of_principal(scheme, id);
                self.users.insert(Arc::clone(&principal), 1);
                principal
            }
        };
        AclEntry { perms, principal }
    }

    /// `entry` must have come from [`Self::acquire`].
    pub(crate) fn release(&mut self, entry: &AclEntry) {
        let principal = &entry.principal;
        let users = self.users.get_mut(principal).expect("a principal outlives its entries");
        *users -= 1;
        if *users == 0 {
            self.users.remove(principal);
            self.footprint -= footprint::of_principal(&principal.scheme, &principal.id);
        }
    }
}
