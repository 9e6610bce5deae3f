//! A standalone server, or members that know of each other.

use std::iter::repeat_n;
use std::ops::{Index, IndexMut};
use std::path::{Path, PathBuf};

use tempfile::TempDir;

use crate::{Member, Network, Program, Role, wait_for};

/// Describes a standalone server until [`voters`](Self::voters) is called.
#[derive(Clone, Debug)]
pub struct Builder {
    program: Program,
    voters: usize,
    observers: usize,
    config: Vec<String>,
    publish_client_addresses: bool,
    is_apart: bool,
    parent: PathBuf,
}

impl Builder {
    /// Voters get the ids from 1 up.
    pub fn voters(self, voters: usize) -> Self {
        Self { voters, ..self }
    }

    /// Observers get the ids after the voters'.
    pub fn observers(self, observers: usize) -> Self {
        Self { observers, ..self }
    }

    /// Adds lines to every member's `zoo.cfg`, in place of any that set the same keys.
    pub fn config(mut self, lines: impl Into<String>) -> Self {
        self.config.push(lines.into());
        self
    }

    /// Leaves `;host:port` off the `server.N` lines, and so out of `/zookeeper/config`.
    pub fn without_client_addresses(self) -> Self {
        Self { publish_client_addresses: false, ..self }
    }

    /// Gives each member a host of its own on a [`Network`], and a disk that can be
    /// [slowed](Member::set_flush_delay). This needs an [isolated](crate::isolated) run.
    pub fn apart(self) -> Self {
        Self { is_apart: true, ..self }
    }

    /// Keeps the files under `parent` rather than in the system's temporary directory.
    pub fn under(self, parent: impl Into<PathBuf>) -> Self {
        Self { parent: parent.into(), ..self }
    }

    /// Writes the files and starts nothing, so that members can be configured or seeded first.
    pub fn build(self) -> Ensemble {
        let dir = TempDir::with_prefix_in("consort-", &self.parent).expect("a temporary directory");
        let roles: Vec<_> = match self.voters {
            0 => vec![Role::Standalone],
            n => repeat_n(Role::Voter, n).chain(repeat_n(Role::Observer, self.observers)).collect(),
        };
        let network = self.is_apart.then(Network::new);
        let mut ensemble = Ensemble { members: Vec::new(), network, plan: self, dir };
        for role in roles {
            ensemble.push(role);
        }
        ensemble.members.iter().for_each(|member| ensemble.introduce(member));
        ensemble
    }

    /// Starts every member, and waits until they all serve.
    #[track_caller]
    pub fn start(self) -> Ensemble {
        let mut ensemble = self.build();
        ensemble.start();
        ensemble
    }
}

/// Indexed by member id: `ensemble[1]` is the first member, or the standalone server.
#[derive(Debug)]
pub struct Ensemble {
    // Dropped in this order: the processes go before their files.
    members: Vec<Member>,
    network: Option<Network>,
    plan: Builder,
    dir: TempDir,
}

impl Ensemble {
    /// Begins to describe servers that run `program`.
    pub fn builder(program: Program) -> Builder {
        Builder {
            program,
            voters: 0,
            observers: 0,
            config: Vec::new(),
            publish_client_addresses: true,
            is_apart: false,
            parent: std::env::temp_dir(),
        }
    }

    /// Tells `newcomer` of every member.
    fn introduce(&self, newcomer: &Member) {
        for member in self.members.iter().filter(|member| member.role != Role::Standalone) {
            newcomer.configure(self.server_line(member.id));
        }
        if self.plan.voters == 1 {
            newcomer.configure("standaloneEnabled=false");
        }
        if newcomer.role == Role::Observer {
            newcomer.configure("peerType=observer");
        }
        self.plan.config.iter().for_each(|lines| newcomer.configure(lines));
    }

    /// The member's line as `zoo.cfg` has it, and as `reconfig` takes it.
    pub fn server_line(&self, id: u8) -> String {
        match self.plan.publish_client_addresses {
            true => format!("{};{}", self[id].server_line(), self[id].address()),
            false => self[id].server_line(),
        }
    }

    /// Prepares one more member and returns its id. It is not started, and no other knows of it.
    pub fn add(&mut self, role: Role) -> u8 {
        let id = self.push(role);
        self.introduce(&self[id]);
        id
    }

    fn push(&mut self, role: Role) -> u8 {
        let id = self.members.last().map_or(1, |last| last.id + 1);
        let host = self.network.as_mut().map(|network| network.attach(id));
        self.members.push(Member::new(id, role, self.plan.program.clone(), self.dir.path(), host));
        id
    }

    /// The links between members that are [apart](Builder::apart).
    pub fn network(&self) -> &Network {
        self.network.as_ref().expect("the members are apart")
    }

    /// Holds the members' directories. A test may keep its own files here.
    pub fn dir(&self) -> &Path {
        self.dir.path()
    }

    /// Every member in the order of their ids, whether it is up or down.
    pub fn members(&self) -> &[Member] {
        &self.members
    }

    /// The same members, for a test to start, stop or kill.
    pub fn members_mut(&mut self) -> &mut [Member] {
        &mut self.members
    }

    /// Every member's client address, separated by commas.
    pub fn connect_string(&self) -> String {
        self.members.iter().map(Member::address).collect::<Vec<_>>().join(",")
    }

    /// Starts every member, all of which must be down, and waits until they serve.
    #[track_caller]
    pub fn start(&mut self) {
        self.members.iter_mut().for_each(Member::start);
        self.await_serving();
    }

    /// Kills every member.
    pub fn kill(&mut self) {
        self.members.iter_mut().for_each(Member::kill);
    }

    fn up(&self) -> impl Iterator<Item = &Member> {
        self.members.iter().filter(|member| member.is_up())
    }

    /// Waits until every member that [is up](Member::is_up) serves.
    #[track_caller]
    pub fn await_serving(&self) {
        for member in self.up() {
            member.await_serving();
        }
    }

    fn in_mode(&self, mode: &str) -> Vec<u8> {
        self.up().filter(|m| m.mode().as_deref() == Some(mode)).map(|m| m.id).collect()
    }

    /// Waits until exactly one of the members that are up says that it leads.
    #[track_caller]
    pub fn leader(&self) -> u8 {
        wait_for("a leader", || match self.in_mode("leader")[..] {
            [leader] => Some(leader),
            _ => None,
        })
    }

    /// Waits for a follower, and returns the one with the lowest id.
    #[track_caller]
    pub fn follower(&self) -> u8 {
        wait_for("a follower", || self.in_mode("follower").first().copied())
    }
}

impl Index<u8> for Ensemble {
    type Output = Member;

    fn index(&self, id: u8) -> &Member {
        &self.members[usize::from(id) - 1]
    }
}

impl IndexMut<u8> for Ensemble {
    fn index_mut(&mut self, id: u8) -> &mut Member {
        &mut self.members[usize::from(id) - 1]
    }
}
