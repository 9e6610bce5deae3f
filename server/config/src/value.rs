//! Parsers of single values. Each error says what was expected.

use std::ops::RangeInclusive;
use std::path::PathBuf;

pub(crate) type Parsed<T> = Result<T, String>;

pub(crate) fn boolean(text: &str) -> Parsed<bool> {
    one_of(&[("true", true), ("false", false), ("yes", true), ("no", false)])(text)
}

/// A whole number, in decimal or (as `jute.maxbuffer` often is) hexadecimal.
pub(crate) fn number<T: TryFrom<i64>>(range: RangeInclusive<i64>) -> impl Fn(&str) -> Parsed<T> {
    move |text| {
        let parsed = match text.strip_prefix("0x") {
            Some(digits) => i64::from_str_radix(digits, 16),
            None => text.parse(),
        };
        parsed.ok().filter(|n| range.contains(n)).and_then(|n| n.try_into().ok()).ok_or_else(|| {
            format!("{text:?} is not a whole number from {} to {}", range.start(), range.end())
        })
    }
}

/// A number that fits Java's `int`.
pub(crate) fn at_least<T: TryFrom<i64>>(least: i64) -> impl Fn(&str) -> Parsed<T> {
    number(least..=i32::MAX.into())
}

/// A positive number, or `None` for 0 and -1, which ZooKeeper takes for "not set".
pub(crate) fn positive_if_set<T: TryFrom<i64>>(text: &str) -> Parsed<Option<T>> {
    let n: i64 = at_least(-1)(text)?;
    Ok(T::try_from(n).ok().filter(|_| n > 0))
}

/// A size of at least `least` MiB, written as Kubernetes does: in bytes, or in Ki, Mi or Gi.
pub(crate) fn size_from_mebibytes(least: u64) -> impl Fn(&str) -> Parsed<u64> {
    move |text| {
        let units = [("Ki", 1 << 10), ("Mi", 1 << 20), ("Gi", 1 << 30), ("", 1)];
        let bytes = units.into_iter().find_map(|(suffix, unit)| {
            text.strip_suffix(suffix)?.parse::<u64>().ok()?.checked_mul(unit)
        });
        bytes.filter(|&bytes| bytes >= least << 20).ok_or_else(|| {
            format!("{text:?} is not a size of at least {least}Mi, such as 512Mi or 2Gi")
        })
    }
}

pub(crate) fn one_of<T: Copy>(choices: &[(&str, T)]) -> impl Fn(&str) -> Parsed<T> {
    move |text| {
        let choice = choices.iter().find(|(name, _)| name.eq_ignore_ascii_case(text));
        choice.map(|&(_, value)| value).ok_or_else(|| {
            let names: Vec<_> = choices.iter().map(|&(name, _)| name).collect();
            format!("{text:?} is not one of: {}", names.join(", "))
        })
    }
}

pub(crate) fn list<T>(item: impl Fn(&str) -> Parsed<T>) -> impl Fn(&str) -> Parsed<Vec<T>> {
    move |text| text.split(',').map(str::trim).filter(|part| !part.is_empty()).map(&item).collect()
}

pub(crate) fn string(text: &str) -> Parsed<String> {
    if text.contains(" #") {
        Err(format!("{text:?} seems to end in a comment, which needs a line of its own"))
    } else if text.starts_with(['"', '\'']) {
        Err(format!("{text:?} is quoted, but quotes would be part of the value"))
    } else {
        Ok(text.to_owned())
    }
}

pub(crate) fn path(text: &str) -> Parsed<PathBuf> {
    string(text).map(PathBuf::from)
}
