//! Random steps over so few paths that they keep colliding.

use std::fmt;

use consort_testkit::EncodedRequest;
use consort_wire::{Acl, Create, CreateMode, List, OpCode, Request, WatchKind, WatchMode};
use fastrand::Rng;

/// Each session's digest credential. The first is the super user.
pub const USERS: [Option<&str>; 4] =
    [Some("super:test"), Some("alice:secret"), Some("bob:b"), None];

pub enum Step {
    Pipeline {
        session: usize,
        requests: Vec<EncodedRequest>,
    },
    /// Moves to another member and, if `watches` has any, sets them as of an earlier step.
    Move {
        session: usize,
        since_step: usize,
        watches: [Vec<String>; 5],
    },
    /// Closes the session and opens another in its place.
    Close {
        session: usize,
    },
}

impl fmt::Debug for Step {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Pipeline { session, requests } => {
                let decoded = requests
                    .iter()
                    .map(|request| Request::decode(request.op, &request.body).unwrap());
                write!(f, "#{session} sends {:?}", decoded.collect::<Vec<_>>())
            }
            Self::Move { session, since_step, watches } => {
                write!(f, "#{session} moves, watching {watches:?} since step {since_step}")
            }
            Self::Close { session } => write!(f, "#{session} closes"),
        }
    }
}

const fn acl(perms: i32, scheme: &'static str, id: &'static str) -> Acl<'static> {
    Acl { perms, scheme, id }
}

const ALICE: &str = "alice:aYXlLOpEooaV1cRAvUL1fp9Qt7E=";
const ACLS: &[&[Acl]] = &[
    &[Acl::anyone(1)],
    &[Acl::anyone(30)],
    &[Acl::anyone(29), Acl::anyone(29), acl(2, "auth", "")],
    &[acl(31, "auth", "")],
    &[acl(31, "digest", ALICE), Acl::anyone(5)],
    &[acl(15, "ip", "127.0.0.0/8"), acl(16, "digest", ALICE)],
    &[acl(31, "ip", "10.0.0.1"), acl(23, "ip", "127.0.0.1")],
    &[acl(31, "ip", "fd00::/8"), Acl::anyone(0)],
    &[],
    &[acl(31, "digest", "alice")],
    &[acl(31, "world", "someone")],
    &[acl(31, "ip", "127.0.0.1/33")],
    &[acl(31, "sasl", "alice")],
];
const DATA: &[Option<&[u8]>] = &[None, Some(b""), Some(b"x"), Some(b"\0\xff"), Some(b"longer")];
const ODD_ENDINGS: &[&str] =
    &["/", "//a", "/.", "/..", "/a\0", "/\u{1}", "/é", "/😀", "/.a", "/a b"];
const SYSTEM_PATHS: &[&str] = &[
    "",
    "/",
    "//",
    "/zookeeper",
    "//zookeeper",
    "/zookeeper/",
    "/zookeeper/config",
    "/zookeeper/quota",
];
const LIMITS: &[u8] = b"count=-1,bytes=-1=;byteHardLimit=12;countHardLimit=4";

pub struct Script {
    rng: Rng,
    root: String,
    /// Paths that were created lately, so that sequential nodes get their turn.
    recent: Vec<String>,
    /// ZooKeeper judges each entry of a multi against the usage before it, so these seeds send none.
    with_quota: bool,
}

impl Script {
    pub fn new(seed: u64) -> Self {
        let root = format!("/seed{seed}");
        Self {
            rng: Rng::with_seed(seed),
            recent: vec![root.clone()],
            root,
            with_quota: seed % 4 == 3,
        }
    }

    pub fn learn(&mut self, created: Vec<String>) {
        self.recent.extend(created.into_iter().filter(|path| path.starts_with(&self.root)));
        self.recent.drain(..self.recent.len().saturating_sub(10));
    }

    pub fn next_step(&mut self, number: usize) -> Step {
        let session = self.rng.usize(..USERS.len());
        match self.rng.u8(..100) {
            _ if number == 0 => self.set_up(),
            0 => Step::Close { session },
            1..4 => {
                // ZooKeeper replays events without checking permissions, which only `super` hides.
                let most = if session == 0 { 3 } else { 0 };
                let watches = [(); 5]
                    .map(|()| (0..self.rng.usize(..=most)).map(|_| self.valid_path()).collect());
                Step::Move {
                    session,
                    since_step: number.saturating_sub(self.rng.usize(1..60)),
                    watches,
                }
            }
            roll => {
                let count = if roll < 25 { self.rng.usize(2..8) } else { 1 };
                let mut requests: Vec<_> = (0..count).map(|_| self.request()).collect();
                // ZooKeeper judges a write by the old ACL or usage if the change to it is in flight.
                let races = |EncodedRequest { op, .. }: &EncodedRequest| {
                    *op == OpCode::SetAcl || self.with_quota && op.is_write()
                };
                requests.truncate(requests.iter().position(races).map_or(count, |at| at + 1));
                Step::Pipeline { session, requests }
            }
        }
    }

    fn quota_node(&self, rest: &str) -> String {
        format!("/zookeeper/quota{}{rest}", self.root)
    }

    fn set_up(&self) -> Step {
        let mut nodes = vec![(self.root.clone(), &b""[..]), (format!("{}/kept", self.root), b"")];
        if self.with_quota {
            nodes.extend([
                (format!("{}/a", self.root), &b"x"[..]),
                (self.quota_node(""), b""),
                (self.quota_node("/a"), b""),
                (self.quota_node("/a/zookeeper_limits"), LIMITS),
                (self.quota_node("/a/zookeeper_stats"), b"count=0,bytes=0"),
            ]);
        }
        let create = |(path, data): &(String, &[u8])| {
            EncodedRequest::from(Request::Create(Create::new(path, data, CreateMode::Persistent)))
        };
        Step::Pipeline { session: 0, requests: nodes.iter().map(create).collect() }
    }

    fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        choices[self.rng.usize(..choices.len())]
    }

    fn fresh_path(&mut self) -> String {
        let names: String =
            (0..self.pick(&[1, 1, 2, 2, 3])).map(|_| self.pick(&["/a", "/b", "/ab"])).collect();
        format!("{}{names}", self.root)
    }

    fn valid_path(&mut self) -> String {
        if self.rng.bool() {
            self.fresh_path()
        } else {
            self.rng.choice(&self.recent).unwrap().clone()
        }
    }

    fn spoil(&mut self, path: String) -> String {
        match self.rng.u8(..40) {
            0 => path[1..].into(),
            1 | 2 => path + self.pick(ODD_ENDINGS),
            _ => path,
        }
    }

    fn path(&mut self) -> String {
        let path = self.valid_path();
        self.spoil(path)
    }

    fn acl(&mut self) -> List<'static, Acl<'static>> {
        if self.rng.u8(..4) == 0 { List::of(self.pick(ACLS)) } else { Acl::OPEN }
    }

    fn version(&mut self) -> i32 {
        self.pick(&[-1, -1, -1, -1, 0, 0, 1, 2, -2])
    }

    fn create(&mut self, in_multi: bool) -> EncodedRequest {
        let (op, mut flags, ttl_ms) = match self.rng.u8(..20) {
            0 => (OpCode::CreateContainer, 4, -1),
            1 | 2 => {
                (OpCode::CreateTtl, self.pick(&[5, 6]), self.pick(&[1 << 30, 1 << 30, 0, 1 << 40]))
            }
            _ => (
                self.pick(&[OpCode::Create, OpCode::Create2]),
                self.pick(&[0, 0, 0, 0, 0, 0, 1, 1, 2, 3, 4]),
                -1,
            ),
        };
        // With flags that are unknown or at odds about a TTL, ZooKeeper calls a multi malformed.
        if !in_multi && self.rng.u8(..20) == 0 {
            flags = if op == OpCode::CreateTtl { 0 } else { self.pick(&[5, 7]) };
        }
        let mut path = self.fresh_path();
        if flags == CreateMode::Container.code() {
            // Nothing is created below this name: an emptied container goes at a time of its own.
            path.push_str("-box");
        } else {
            path = self.spoil(path);
        }
        let (data, acl) = (self.pick(DATA), self.acl());
        EncodedRequest::from(Request::Create(Create { op, path: &path, data, acl, flags, ttl_ms }))
    }

    fn write(&mut self, in_multi: bool) -> EncodedRequest {
        let (path, version) = (&self.path(), self.version());
        match self.rng.u8(..10) {
            0 if self.rng.u8(..10) == 0 => EncodedRequest::from(Request::Create(Create::new(
                self.pick(SYSTEM_PATHS),
                b"",
                CreateMode::Persistent,
            ))),
            4 if self.rng.u8(..10) == 0 => {
                EncodedRequest::from(Request::Delete { path: self.pick(SYSTEM_PATHS), version })
            }
            0..4 => self.create(in_multi),
            4..6 => EncodedRequest::from(Request::Delete { path, version }),
            6..9 => EncodedRequest::from(Request::SetData { path, data: self.pick(DATA), version }),
            _ if in_multi => EncodedRequest::from(Request::Check { path, version }),
            _ => EncodedRequest::from(Request::SetAcl { path, acl: self.acl(), version }),
        }
    }

    fn listable(&mut self, with_stat: bool) -> EncodedRequest {
        let (path, watch) = (&self.path(), self.rng.bool());
        EncodedRequest::from(match self.rng.bool() {
            true => Request::GetData { path, watch },
            false => Request::GetChildren { path, watch, with_stat },
        })
    }

    fn multi(&mut self, of_writes: bool) -> EncodedRequest {
        let entry =
            |this: &mut Self| if of_writes { this.write(true) } else { this.listable(false) };
        let entries: Vec<_> = (0..self.pick(&[0, 1, 2, 2, 2, 3, 4])).map(|_| entry(self)).collect();
        let entries: Vec<_> = entries
            .iter()
            .map(|request| Request::decode(request.op, &request.body).unwrap())
            .collect();
        EncodedRequest::from(if of_writes {
            Request::Multi(List::of(&entries))
        } else {
            Request::MultiRead(List::of(&entries))
        })
    }

    fn request(&mut self) -> EncodedRequest {
        let (path, valid, coin) = (&self.path(), &self.valid_path(), self.rng.bool());
        match self.rng.u8(..100) {
            0..40 => self.write(false),
            40..55 if self.with_quota => EncodedRequest::from(Request::GetData {
                path: &self.quota_node("/a/zookeeper_stats"),
                watch: coin,
            }),
            40..55 => self.multi(true),
            55..70 => self.listable(coin),
            70..73 => self.multi(false),
            73..81 => EncodedRequest::from(Request::Exists { path, watch: coin }),
            81..84 => EncodedRequest::from(Request::GetAcl { path }),
            84..86 => EncodedRequest::from(Request::GetEphemerals {
                prefix: self.pick(&[path, "", "/", " "]),
            }),
            86..88 => EncodedRequest::from(Request::GetAllChildrenNumber { path }),
            88..92 => EncodedRequest::from(Request::AddWatch {
                path: valid,
                mode: self.pick(WatchMode::ALL),
            }),
            92..94 => EncodedRequest::from(Request::CheckWatches {
                path: valid,
                kind: self.pick(WatchKind::ALL),
            }),
            94..98 => EncodedRequest::from(Request::RemoveWatches {
                path: valid,
                kind: self.pick(WatchKind::ALL),
            }),
            _ => EncodedRequest::from(self.pick(&[
                Request::Sync { path: valid },
                Request::Ping,
                Request::WhoAmI,
            ])),
        }
    }
}
