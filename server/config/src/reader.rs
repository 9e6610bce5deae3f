//! Hands out the values of a file by key, and keeps account of what was used, ignored or wrong.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Display;

use crate::value::{self, Parsed};
use crate::{Error, Ignored, Secret, SecretSource, foreign};

/// Reading never stops at a fault, so that one pass can also judge a key by itself.
#[derive(Default)]
pub(crate) struct Reader {
    unread: BTreeMap<String, String>,
    known: BTreeSet<String>,
    pub effective: Vec<(String, String)>,
    pub ignored: Vec<Ignored>,
    /// The first key that is wrong whatever the others say.
    pub invalid: Option<Error>,
    /// The first key that is missing, or at odds with another.
    pub conflict: Option<Error>,
}

impl Reader {
    pub fn add(&mut self, pairs: impl IntoIterator<Item = (String, String)>) {
        for (key, value) in pairs {
            let key = key.strip_prefix("zookeeper.").unwrap_or(&key);
            let value = value.trim();
            if !key.bytes().all(|byte| byte.is_ascii_graphic()) {
                self.reject(key, "is not a key: it holds a space or a character outside ASCII");
            } else if value.contains(|c: char| (c.is_control() && c != '\t') || c == '\u{fffd}') {
                self.reject(key, "the value holds a control character, or is not UTF-8");
            } else if self.unread.insert(key.into(), value.into()).is_some_and(|old| old != value) {
                if key.starts_with("server.") {
                    self.reject(key, "is given twice, with different addresses");
                }
                self.ignore(&format!("an earlier {key}"), "the last value counts");
            }
        }
    }

    /// The value of `key`, unless it is missing, empty or wrong.
    pub fn get<T>(&mut self, key: &str, parse: impl Fn(&str) -> Parsed<T>) -> Option<T> {
        let text = self.take(key)?;
        self.show(key, &text);
        parse(&text).map_err(|problem| self.reject(key, problem)).ok()
    }

    pub fn or<T: Display>(
        &mut self,
        key: &str,
        parse: impl Fn(&str) -> Parsed<T>,
        default: T,
    ) -> T {
        self.get(key, parse).unwrap_or_else(|| {
            self.show(key, &default);
            default
        })
    }

    pub fn flag(&mut self, key: &str, default: bool) -> bool {
        self.or(key, value::boolean, default)
    }

    pub fn secret(&mut self, key: &str) -> Option<Secret> {
        let secret = Secret::from(self.take(key)?.as_str());
        self.show(key, format_args!("{secret:?}"));
        Some(secret)
    }

    /// A secret that is in the file named by `file_key`, or else is the value of `key`.
    pub fn secret_source(&mut self, key: &str, file_key: &str) -> Option<SecretSource> {
        let inline = self.secret(key).map(SecretSource::Inline);
        self.get(file_key, value::path).map(SecretSource::File).or(inline)
    }

    pub fn keys_under(&self, prefix: &str) -> Vec<String> {
        self.unread.keys().filter(|key| key.starts_with(prefix)).cloned().collect()
    }

    /// Sets the value that is reported for `key`.
    pub fn show(&mut self, key: &str, value: impl Display) {
        if self.effective.last().is_some_and(|(last, _)| last == key) {
            self.effective.pop();
        }
        self.effective.push((key.into(), value.to_string()));
    }

    pub fn ignore(&mut self, key: &str, reason: &str) {
        self.ignored.push(Ignored { key: key.into(), reason: reason.into() });
    }

    pub fn reject(&mut self, key: &str, problem: impl Display) {
        self.invalid.get_or_insert_with(|| Error::key(key, problem));
    }

    /// Records a conflict unless `holds`.
    pub fn require(&mut self, holds: bool, key: &str, problem: impl Display) {
        if !holds {
            self.conflict.get_or_insert_with(|| Error::key(key, problem));
        }
    }

    /// Ignores or refuses each key that nothing asked for.
    pub fn settle_unread(&mut self) {
        for (key, value) in std::mem::take(&mut self.unread) {
            let meant = self.known.iter().find(|known| known.eq_ignore_ascii_case(&key));
            let verdict = match meant {
                Some(known) => Err(format!("is not a key; {known} is")),
                None => foreign::check_key(&key, &value),
            };
            match verdict {
                Ok(reason) => self.ignore(&key, reason),
                Err(problem) => self.reject(&key, problem),
            }
        }
    }

    fn take(&mut self, key: &str) -> Option<String> {
        self.known.insert(key.into());
        self.unread.remove(key).filter(|text| !text.is_empty())
    }
}
