//! What ZooKeeper accepts as a path.

use consort_wire::ErrorCode;

/// The node that describes the membership.
pub const CONFIG: &str = "/zookeeper/config";
/// The node under which quotas are set.
pub const QUOTA: &str = "/zookeeper/quota";

pub(crate) fn is_system(path: &str) -> bool {
    matches!(path, "/" | "/zookeeper" | CONFIG | QUOTA)
}

/// The parent and the name. The parent is empty at the top level. Neither is validated, because
/// a missing parent is reported before a bad name.
pub(crate) fn split(path: &str) -> Result<(&str, &str), ErrorCode> {
    let slash = path.bytes().rposition(|byte| byte == b'/').filter(|_| !path.contains('\0'));
    slash.map(|at| (&path[..at], &path[at + 1..])).ok_or(ErrorCode::BadArguments)
}

pub(crate) fn validate(path: &str) -> Result<(), ErrorCode> {
    let valid = path == "/" || path.strip_prefix('/').is_some_and(|p| p.split('/').all(is_name));
    valid.then_some(()).ok_or(ErrorCode::BadArguments)
}

pub(crate) fn is_name(name: &str) -> bool {
    let allowed =
        |c| matches!(c, ' '..='.' | '0'..='~' | '\u{a0}'..='\u{d7ff}' | '\u{f900}'..='\u{ffef}');
    !matches!(name, "" | "." | "..") && name.chars().all(allowed)
}
