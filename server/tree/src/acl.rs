//! Access control lists: which are valid, whom they admit, and the table that holds each once.

use std::collections::HashSet;
use std::sync::Arc;

use consort_wire::{Acl, ErrorCode, List, perms};
use hashbrown::HashTable;
use xxhash_rust::xxh3::xxh3_64_with_seed;

use crate::acl_entry::Principals;
use crate::grants::{Grants, network};
use crate::slab::{Id, Pages, Slab};
use crate::{AclEntry, Caller, Identity, Rules, footprint};

/// How many more bytes the `auth` entries of one request may expand to. Each entry stands for all
/// of the caller's identities, so without a limit a short request could fill every member's memory.
pub(crate) struct AuthBudget(usize);

impl AuthBudget {
    /// What an entry costs beside its id. It decides which writes fail, so to change it would make
    /// old log entries replay differently.
    const ENTRY_OVERHEAD: usize = 128;

    pub fn for_request(body: &[u8]) -> Self {
        Self((64 << 10) + 16 * body.len())
    }

    fn spend_on(&mut self, id: &str) -> Result<(), ErrorCode> {
        self.0 =
            self.0.checked_sub(Self::ENTRY_OVERHEAD + id.len()).ok_or(ErrorCode::InvalidAcl)?;
        Ok(())
    }
}

/// The list to store for the one that a client gave: no duplicates, and `auth` spelled out.
pub(crate) fn resolve<'a>(
    given: List<'a, Acl<'a>>,
    caller: &'a Caller,
    auth_budget: &mut AuthBudget,
) -> Result<Vec<Acl<'a>>, ErrorCode> {
    let mut resolved = Vec::new();
    let mut seen = (given.len() > 1).then(HashSet::new);
    for entry in given.iter().filter(|&entry| seen.as_mut().is_none_or(|seen| seen.insert(entry))) {
        if entry.scheme == "auth" && !caller.identities.is_empty() {
            for Identity { scheme, id } in &caller.identities {
                resolved.push(Acl { perms: entry.perms, scheme: scheme.name(), id });
                auth_budget.spend_on(id)?;
            }
        } else if is_valid(entry, caller.rules) {
            resolved.push(entry);
        } else {
            return Err(ErrorCode::InvalidAcl);
        }
    }
    if resolved.is_empty() { Err(ErrorCode::InvalidAcl) } else { Ok(resolved) }
}

fn is_valid(Acl { scheme, id, .. }: Acl, rules: Rules) -> bool {
    match scheme {
        "world" => id == "anyone",
        "ip" => network(id).is_some(),
        "digest" => rules.digest && id.trim_end_matches(':').split(':').count() == 2,
        // A plain name, or a Kerberos principal: name[/host]@realm.
        "sasl" => {
            let principal = |(name, realm): (&str, &str)| {
                name.matches('/').count() <= 1 && !realm.contains(['/', '@'])
            };
            rules.sasl && id.split_once('@').is_none_or(principal)
        }
        "x509" => rules.x509 && (id.is_empty() || id.contains('=')),
        "host" => rules.host && !id.split('.').any(str::is_empty),
        _ => false,
    }
}

/// A stored list, with what makes checking it quick.
#[derive(Debug)]
pub(crate) struct AclList {
    pub entries: Arc<[AclEntry]>,
    pub hash: u64,
    /// The permissions that everyone has.
    anyone: i32,
    grants: Grants,
}

impl AclList {
    fn new(entries: Arc<[AclEntry]>, hash: u64) -> Self {
        let all = entries.iter().map(AclEntry::as_wire);
        let public = all.filter(|entry| (entry.scheme, entry.id) == ("world", "anyone"));
        let anyone = public.fold(0, |all, entry| all | entry.perms);
        Self { grants: Grants::new(&entries), entries, hash, anyone }
    }

    fn footprint(&self) -> u64 {
        footprint::of_acl(self.entries.iter().map(AclEntry::as_wire))
    }

    /// Whether `caller` has any one of `wanted`.
    #[inline]
    pub fn permits(&self, caller: &Caller, wanted: i32) -> bool {
        let is_open_to_anyone = self.anyone & wanted != 0;
        if is_open_to_anyone || caller.is_super {
            return true;
        }
        // Only imported data can have an empty list, and ZooKeeper leaves such a node open.
        self.grants.permits(caller, wanted) || self.entries.is_empty()
    }
}

/// Who had READ on a node at some moment, so that a watch does not reveal a change to anyone else.
#[derive(Clone, Debug)]
pub struct Readers(Option<Arc<AclList>>);

impl Readers {
    #[inline]
    pub(crate) fn of(acl: &Arc<AclList>) -> Self {
        Self((acl.anyone & perms::READ == 0).then(|| acl.clone()))
    }

    /// Whether `world:anyone` had READ, so that no caller need be checked.
    #[inline]
    pub fn everyone(&self) -> bool {
        self.0.is_none()
    }

    /// Whether `caller` is among them.
    #[inline]
    pub fn include(&self, caller: &Caller) -> bool {
        self.0.as_ref().is_none_or(|acl| acl.permits(caller, perms::READ))
    }
}

#[derive(Clone)]
pub(crate) struct SharedAcl {
    pub list: Arc<AclList>,
    users: usize,
}

/// Each distinct list, for as long as a node uses it.
#[derive(Default)]
pub(crate) struct AclTable {
    lists: Slab<SharedAcl>,
    by_hash: HashTable<(u64, Id)>,
    principals: Principals,
    lists_footprint: u64,
}

impl AclTable {
    #[inline]
    pub fn get(&self, id: Id) -> &Arc<AclList> {
        &self.lists[id].list
    }

    pub fn pages(&self) -> &Pages<SharedAcl> {
        self.lists.pages()
    }

    #[inline]
    pub fn footprint(&self) -> u64 {
        self.lists_footprint + self.principals.footprint()
    }

    /// Counts one more user of the list, which is added if it is new.
    pub fn acquire(&mut self, entries: &[Acl]) -> Id {
        let hash = entries.iter().fold(0, |hash: u64, entry| {
            let hash = hash.wrapping_add(entry.perms as u64);
            xxh3_64_with_seed(entry.id.as_bytes(), xxh3_64_with_seed(entry.scheme.as_bytes(), hash))
        });
        let same = |&(_, id): &(u64, Id)| {
            self.get(id).entries.iter().map(AclEntry::as_wire).eq(entries.iter().copied())
        };
        if let Some(&(_, id)) = self.by_hash.find(hash, same) {
            return self.share(id);
        }
        let entries = entries.iter().map(|entry| self.principals.acquire(entry)).collect();
        let list = Arc::new(AclList::new(entries, hash));
        self.lists_footprint += list.footprint();
        let id = self.lists.insert(SharedAcl { list, users: 1 });
        self.by_hash.insert_unique(hash, (hash, id), |&(hash, _)| hash);
        id
    }

    pub fn share(&mut self, id: Id) -> Id {
        self.lists[id].users += 1;
        id
    }

    pub fn release(&mut self, id: Id) {
        let shared = &mut self.lists[id];
        shared.users -= 1;
        if shared.users == 0 {
            let list = self.lists.remove(id).list;
            self.lists_footprint -= list.footprint();
            list.entries.iter().for_each(|entry| self.principals.release(entry));
            if let Ok(entry) = self.by_hash.find_entry(list.hash, |&(_, other)| other == id) {
                entry.remove();
            }
        }
    }
}
