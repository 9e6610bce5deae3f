//! Access control lists and identities.

use std::str::FromStr;

use anyhow::{Context, Result, bail};
use serde_json::json;
use zookeeper_client::{Acl, Acls, AuthId, Permission};

use super::{Scope, stat};
use crate::output::{self, one_line};
use crate::walk::Subtree;

const LETTERS: [(char, Permission); 5] = [
    ('c', Permission::CREATE),
    ('d', Permission::DELETE),
    ('r', Permission::READ),
    ('w', Permission::WRITE),
    ('a', Permission::ADMIN),
];

/// `SCHEME:ID:PERMISSIONS,...`
#[derive(Clone, Debug, PartialEq)]
pub struct AclList(Vec<Acl>);

impl AclList {
    pub const OPEN: &str = "world:anyone:cdrwa";

    pub fn acls(&self) -> Acls<'_> {
        Acls::new(&self.0)
    }
}

impl FromStr for AclList {
    type Err = anyhow::Error;

    fn from_str(text: &str) -> Result<Self> {
        let (mut entries, mut pending) = (Vec::new(), String::new());
        // An x509 id has commas of its own, so an entry ends only once it has all three parts.
        for piece in text.split(',') {
            pending += piece;
            let parts = pending.split_once(':');
            match parts.and_then(|(scheme, rest)| Some((scheme, rest.rsplit_once(':')?))) {
                Some((scheme, (id, letters))) => {
                    entries.push(Acl::new(permissions(letters)?, AuthId::new(scheme.trim(), id)));
                    pending.clear();
                }
                None if pending.trim_start().starts_with("x509:") => pending.push(','),
                None => bail!("{piece:?} is not SCHEME:ID:PERMISSIONS, such as {}", Self::OPEN),
            }
        }
        anyhow::ensure!(pending.is_empty(), "the last entry has no permissions");
        Ok(Self(entries))
    }
}

fn permissions(letters: &str) -> Result<Permission> {
    letters.trim().chars().try_fold(Permission::NONE, |all, letter| {
        let known = LETTERS.iter().find(|(known, _)| *known == letter);
        Ok(all | known.with_context(|| format!("{letter:?} is not one of c, d, r, w and a"))?.1)
    })
}

fn letters(acl: &Acl) -> String {
    let granted = LETTERS.iter().filter(|(_, permission)| acl.permission().has(*permission));
    granted.map(|(letter, _)| letter).collect()
}

#[derive(clap::Args)]
pub struct Get {
    /// Print the node's metadata too
    #[arg(short)]
    stat: bool,
    path: String,
}

impl Get {
    pub async fn run(self, scope: Scope<'_>) -> Result<()> {
        let (acl, stat) = scope.client.get_acl(&self.path).await.context(self.path.clone())?;
        let entry = |a| json!({ "permissions": letters(a), "scheme": a.scheme(), "id": a.id() });
        let entries: Vec<_> = acl.iter().map(entry).collect();
        let json = json!({ "path": self.path, "acl": entries, "stat": stat::json(&stat) });
        let line = |a: &Acl| format!("{}:{}:{}", a.scheme(), a.id(), letters(a));
        scope.format.print(&json, || acl.iter().map(line).chain(stat::lines_if(self.stat, &stat)))
    }
}

#[derive(clap::Args)]
pub struct Set {
    /// Print the node's new metadata
    #[arg(short, conflicts_with = "recursive")]
    stat: bool,
    /// Only if this is the node's aclVersion
    #[arg(short, allow_negative_numbers = true, conflicts_with = "recursive")]
    version: Option<i32>,
    /// Replace the ACL of every node in the subtree
    #[arg(short = 'R')]
    recursive: bool,
    path: String,
    /// SCHEME:ID:PERMISSIONS,...
    acl: AclList,
}

impl Set {
    pub async fn run(self, scope: Scope<'_>) -> Result<()> {
        let set = |path: &str| scope.client.set_acl(path, &self.acl.0, self.version);
        if self.recursive {
            let subtree = Subtree::read(scope.client, &self.path, None).await?;
            subtree.ensure_complete()?;
            return subtree.change(set).await;
        }
        let stat = set(&self.path).await.context(self.path.clone())?;
        scope.format.print(&stat::json(&stat), || stat::lines_if(self.stat, &stat))
    }
}

#[derive(clap::Args)]
pub struct AddAuth {
    /// Such as digest
    scheme: String,
    /// For digest, USER:PASSWORD
    secret: String,
}

impl AddAuth {
    pub async fn run(self, scope: Scope<'_>) -> Result<()> {
        scope.client.auth(&self.scheme, self.secret.as_bytes()).await?;
        if scope.is_one_shot {
            output::note("consort: the identity goes with this session, now; see --auth");
        }
        Ok(())
    }
}

pub async fn whoami(scope: Scope<'_>) -> Result<()> {
    let users = scope.client.list_auth_users().await?;
    let mut users: Vec<_> = users.iter().map(|user| (user.scheme(), user.user())).collect();
    users.sort_unstable();
    let json: Vec<_> = users.iter().map(|(s, user)| json!({ "scheme": s, "user": user })).collect();
    let line = |(scheme, user): &(_, &str)| format!("{scheme}: {}", one_line(user.as_bytes()));
    scope.format.print(&json, || users.iter().map(line))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ids_may_hold_colons_and_commas() {
        let list: AclList =
            "digest:u:aGFzaA==:rw, x509:CN=a,O=b:c,ip:::1:,auth::a".parse().unwrap();
        let parts: Vec<_> = list.0.iter().map(|a| (a.scheme(), a.id(), letters(a))).collect();
        let expected = [
            ("digest", "u:aGFzaA==", "rw"),
            ("x509", "CN=a,O=b", "c"),
            ("ip", "::1", ""),
            ("auth", "", "a"),
        ];
        assert_eq!(parts, expected.map(|(scheme, id, letters)| (scheme, id, letters.to_owned())));
    }

    #[test]
    fn a_slip_is_refused_rather_than_read_as_fewer_rights() {
        for text in ["", "world:anyone", "world:anyone:rx", "ip:a,world:anyone:r", "x509:CN=a"] {
            assert!(text.parse::<AclList>().is_err(), "{text}");
        }
    }
}
