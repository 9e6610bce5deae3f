//! The requests of a benchmark, and what their replies must say.

use std::collections::VecDeque;
use std::fmt::Write;
use std::sync::Arc;
use std::time::Instant;

use anyhow::{Context, Result, bail, ensure};
use consort_wire::{Acl, Create, CreateMode, Entry, List, OpCode, Reader, Reply, Request, perms};

use super::link::{Link, Message};

const SETS_IN_A_MULTI: usize = 10;
const CREATOR_ONLY: List<Acl> = List::of(&[Acl { perms: perms::ALL, scheme: "auth", id: "" }]);

/// The nodes of one run: a root, the keys under it, and any leaves under the keys.
pub struct Keys {
    pub root: String,
    pub paths: Vec<String>,
    value_bytes: usize,
    /// The length of the reply that lists them.
    listing_bytes: usize,
    acl: List<'static, Acl<'static>>,
}

impl Keys {
    /// With `private`, every request has an ACL to pass.
    pub fn new(root: String, count: u32, value_bytes: u32, private: bool) -> Self {
        let paths: Vec<_> = (0..count).map(|key| format!("{root}/key{key:04}")).collect();
        let names = paths.iter().map(|path| size_of::<i32>() + path.len() - root.len() - 1);
        Self {
            listing_bytes: size_of::<i32>() + names.sum::<usize>(),
            value_bytes: value_bytes as usize,
            acl: if private { CREATOR_ONLY } else { Acl::OPEN },
            root,
            paths,
        }
    }

    /// The key that is the parent of `leaf`, whose path replaces `path`.
    fn leaf(&self, leaf: usize, path: &mut String) -> usize {
        let key = leaf % self.paths.len();
        path.clone_from(&self.paths[key]);
        write!(path, "/n{leaf}").unwrap_or(());
        key
    }

    /// Noise, but for a first few bytes that say which key it belongs to.
    fn fill(value: &mut [u8], key: usize, noise: &mut fastrand::Rng) {
        noise.fill(value);
        value.iter_mut().zip(Self::mark(key)).for_each(|(byte, mark)| *byte = mark);
    }

    fn mark(key: usize) -> [u8; 4] {
        (key as u32).to_le_bytes()
    }

    /// Whether `body` is a right answer to `op`.
    fn accepts(&self, op: Op, body: &[u8]) -> bool {
        let was_set = |reply| match reply {
            Reply::Stat(stat) => stat.data_length as usize == self.value_bytes && stat.version != 0,
            _ => false,
        };
        match op {
            Op::Get(key) | Op::Watch(key) => match Reply::decode(OpCode::GetData, body) {
                Ok(Reply::Data(value, _)) => {
                    let value = value.unwrap_or_default();
                    value.len() == self.value_bytes
                        && value.iter().zip(Self::mark(key)).all(|(&byte, mark)| byte == mark)
                }
                _ => false,
            },
            Op::Set(_) => Reply::decode(OpCode::SetData, body).is_ok_and(was_set),
            Op::Multi(_) => match Reply::decode(OpCode::Multi, body) {
                Ok(Reply::Multi(entries)) => {
                    let done = |entry| matches!(entry, Entry::Done(_, reply) if was_set(reply));
                    entries.len() == SETS_IN_A_MULTI && entries.iter().all(done)
                }
                _ => false,
            },
            // Reading every name would cost more than serving them does.
            Op::List => {
                body.len() == self.listing_bytes
                    && Reader::new(body).int() == Ok(self.paths.len() as i32)
            }
            Op::CreateRoot | Op::Sync => Reader::new(body).string() == Ok(&self.root),
            Op::CreateKey(key) => Reader::new(body).string() == Ok(&self.paths[key]),
            Op::CreateLeaf(leaf) => {
                let path = Reader::new(body).string().unwrap_or_default();
                let name = path.strip_prefix(&self.paths[leaf % self.paths.len()]);
                name.and_then(|name| name.strip_prefix("/n")?.parse().ok()) == Some(leaf)
            }
            Op::DeleteRoot | Op::DeleteKey(_) | Op::DeleteLeaf(_) => body.is_empty(),
        }
    }
}

/// A request, by the number of its key or leaf.
#[derive(Clone, Copy, Debug)]
pub enum Op {
    Get(usize),
    Watch(usize),
    Set(usize),
    /// Sets this key and the next few.
    Multi(usize),
    List,
    Sync,
    CreateRoot,
    CreateKey(usize),
    CreateLeaf(usize),
    DeleteRoot,
    DeleteKey(usize),
    DeleteLeaf(usize),
}

/// A connection, and buffers that spare its requests any allocation.
pub struct Client {
    pub link: Link,
    pub keys: Arc<Keys>,
    noise: fastrand::Rng,
    values: Vec<u8>,
    path: String,
    in_flight: VecDeque<(Op, Instant)>,
}

impl Client {
    pub fn new(link: Link, keys: Arc<Keys>) -> Self {
        Self {
            link,
            keys,
            noise: fastrand::Rng::new(),
            values: Vec::new(),
            path: String::new(),
            in_flight: VecDeque::new(),
        }
    }

    pub fn send(&mut self, op: Op) {
        let Self { link, keys, noise, values, path, .. } = self;
        let size = keys.value_bytes;
        values.resize(if let Op::Multi(_) = op { size * SETS_IN_A_MULTI } else { size }, 0);
        let create = |path, value| {
            let create = Create::new(path, value, CreateMode::Persistent);
            Request::Create(Create { acl: keys.acl, ..create })
        };
        let delete = |path| Request::Delete { path, version: -1 };
        let set = |key: usize, value| Request::SetData {
            path: &keys.paths[key],
            data: Some(value),
            version: -1,
        };
        let sets: [_; SETS_IN_A_MULTI];
        link.send(&match op {
            Op::Get(key) => Request::GetData { path: &keys.paths[key], watch: false },
            Op::Watch(key) => Request::GetData { path: &keys.paths[key], watch: true },
            Op::Set(key) => {
                Keys::fill(values, key, noise);
                set(key, values)
            }
            Op::Multi(first) => {
                let key = |n| (first + n) % keys.paths.len();
                for n in 0..SETS_IN_A_MULTI {
                    Keys::fill(&mut values[n * size..][..size], key(n), noise);
                }
                sets = std::array::from_fn(|n| set(key(n), &values[n * size..][..size]));
                Request::Multi(List::of(&sets))
            }
            Op::List => Request::GetChildren { path: &keys.root, watch: false, with_stat: false },
            Op::Sync => Request::Sync { path: &keys.root },
            Op::CreateRoot => create(&keys.root, &[]),
            Op::CreateKey(key) => {
                Keys::fill(values, key, noise);
                create(&keys.paths[key], values)
            }
            Op::CreateLeaf(leaf) => {
                Keys::fill(values, keys.leaf(leaf, path), noise);
                create(path, values)
            }
            Op::DeleteRoot => delete(&keys.root),
            Op::DeleteKey(key) => delete(&keys.paths[key]),
            Op::DeleteLeaf(leaf) => {
                keys.leaf(leaf, path);
                delete(path)
            }
        });
    }

    /// Runs `ops` with up to `depth` in flight. `done` learns when each was sent and answered.
    pub async fn pipeline(
        &mut self,
        depth: u32,
        ops: impl IntoIterator<Item = Op>,
        mut done: impl FnMut(Instant, Instant),
    ) -> Result<()> {
        let mut ops = ops.into_iter().fuse();
        let mut now = Instant::now();
        loop {
            for op in ops.by_ref().take(depth as usize - self.in_flight.len()) {
                self.send(op);
                self.in_flight.push_back((op, now));
            }
            if self.in_flight.is_empty() {
                return Ok(());
            }
            self.link.exchange().await?;
            now = Instant::now();
            while let Some(message) = self.link.message()? {
                let (op, sent) = self.in_flight.pop_front().context("a reply to no request")?;
                check(&self.keys, op, message)?;
                done(sent, now);
            }
        }
    }

    /// Runs `op`, and reads nothing past its reply.
    pub async fn call(&mut self, op: Op) -> Result<()> {
        self.send(op);
        self.link.receive(|message| check(&self.keys, op, message)).await
    }
}

fn check(keys: &Keys, op: Op, message: Message) -> Result<()> {
    let Message::Reply(body) = message else { bail!("an event came before the reply to {op:?}") };
    ensure!(keys.accepts(op, body), "the server gave a wrong answer to {op:?}");
    Ok(())
}

#[cfg(test)]
mod tests {
    use consort_wire::Stat;

    use super::*;

    #[test]
    fn wrong_answers_are_told_from_right_ones() {
        let keys = Keys::new("/b".into(), 2, 5, false);
        let accepts = |op, reply: Reply| {
            let mut body = Vec::new();
            reply.write_body(&mut body);
            keys.accepts(op, &body)
        };
        let data = |value| Reply::Data(Some(value), Stat::default());
        assert!(accepts(Op::Get(1), data(&[1, 0, 0, 0, 9])));
        assert!(!accepts(Op::Get(0), data(&[1, 0, 0, 0, 9])), "another key's value");
        assert!(!accepts(Op::Get(1), data(&[1, 0, 0, 0])), "a value cut short");
        assert!(accepts(Op::List, Reply::Names(List::of(&["key0001", "key0000"]))));
        assert!(!accepts(Op::List, Reply::Names(List::of(&["key0001"]))));
        assert!(accepts(Op::CreateLeaf(3), Reply::Path("/b/key0001/n3")));
        assert!(!accepts(Op::CreateLeaf(3), Reply::Path("/b/key0001/n5")));

        let set = Reply::Stat(Stat { data_length: 5, version: 1, ..Stat::default() });
        let mut entries = [Entry::Done(OpCode::SetData, set); SETS_IN_A_MULTI];
        assert!(accepts(Op::Multi(0), Reply::Multi(List::of(&entries))));
        entries[4] = Entry::Undone;
        assert!(!accepts(Op::Multi(0), Reply::Multi(List::of(&entries))));
    }
}
