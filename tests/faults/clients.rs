//! Clients that write a register and contend for a lock, and note all that they see.

use std::cell::{Cell, RefCell};
use std::time::Duration;

use consort_sim::register::{Answer, Ask, Register};
use futures::future::join_all;
use tokio::time::sleep;
use zookeeper_client::{Acls, Client, CreateMode, CreateOptions, Error, MultiWriteResult};

/// The shortest that the members grant, so that sessions expire within a fault.
const SESSION_TIMEOUT: Duration = Duration::from_secs(4);

/// One stretch of the test, with znodes and sessions of its own.
#[derive(Default)]
pub struct Round {
    addresses: Vec<String>,
    root: String,
    pub is_over: Cell<bool>,
    pub register: RefCell<Register>,
    pub locks_taken: Cell<u64>,
    pub sessions: Cell<u64>,
    highest_token: Cell<i64>,
}

pub fn options(mode: CreateMode) -> CreateOptions<'static> {
    mode.with_acls(Acls::anyone_all())
}

/// Opens a session, for as long as that takes. It is left to expire if `detached`.
async fn connect(addresses: &[String], detached: bool) -> Client {
    loop {
        let mut addresses = addresses.to_vec();
        fastrand::shuffle(&mut addresses);
        let connector = Client::connector().with_session_timeout(SESSION_TIMEOUT);
        let connector = if detached { connector.with_detached() } else { connector };
        if let Ok(client) = connector.connect(&addresses.join(",")).await {
            return client;
        }
    }
}

/// `None` if the answer was lost with the connection or the session.
fn answered<T>(result: Result<T, Error>) -> Option<Result<T, Error>> {
    use Error::{ConnectionLoss, Custom, NoHosts, SessionExpired, SessionMoved, Timeout};
    match result {
        Err(ConnectionLoss | Custom(_) | NoHosts | SessionExpired | SessionMoved | Timeout) => None,
        result => Some(result),
    }
}

/// Repeats an idempotent task, in a new session each time, until it is answered.
async fn insist<T>(addresses: &[String], task: impl AsyncFn(&Client) -> Result<T, Error>) -> T {
    loop {
        if let Some(result) = answered(task(&connect(addresses, false).await).await) {
            return result.unwrap();
        }
    }
}

async fn pause() {
    sleep(Duration::from_millis(fastrand::u64(..200))).await;
}

impl Round {
    pub async fn begin(number: u32, addresses: Vec<String>) -> Self {
        let round = Self { addresses, root: format!("/round{number}"), ..Self::default() };
        for path in [round.path("register"), round.path("present")] {
            insist(&round.addresses, async |client| {
                client.mkdir(&path, &options(CreateMode::Persistent)).await
            })
            .await;
        }
        round
    }

    fn path(&self, name: &str) -> String {
        format!("{}/{name}", self.root)
    }

    /// Works until the round is over, in one session after another.
    pub async fn run_client(&self) {
        while !self.is_over.get() {
            let client = connect(&self.addresses, fastrand::bool()).await;
            self.sessions.update(|count| count + 1);
            let marker = format!("{}/{}", self.path("present"), client.session_id());
            let created = client.create(&marker, &[], &options(CreateMode::Ephemeral)).await;
            if answered(created).map(Result::unwrap).is_none() {
                continue;
            }
            // Any step may end in doubt. Most sessions carry on from there, on another connection.
            while !self.is_over.get() && !client.state().is_terminated() && fastrand::u8(..200) > 0
            {
                match fastrand::u8(..10) {
                    0..3 => self.compare_and_set(&client).await,
                    3..5 => drop(join_all([(); 3].map(|()| self.write(&client, Ask::Write))).await),
                    5..7 => drop(self.read(&client, Ask::SyncedRead).await),
                    7..9 => self.hold_lock(&client).await,
                    _ => self.look_for(&client, &marker).await,
                }
                pause().await;
            }
        }
    }

    async fn compare_and_set(&self, client: &Client) {
        if let Some(version) = self.read(client, Ask::Read).await {
            self.write(client, Ask::CompareAndSet(version)).await;
        }
    }

    async fn read(&self, client: &Client, ask: Ask) -> Option<i32> {
        let path = self.path("register");
        let call = self.register.borrow_mut().ask(client.session_id().0, ask);
        if ask == Ask::SyncedRead {
            answered(client.sync(&path).await)?.unwrap();
        }
        let (data, stat) = answered(client.get_data(&path).await)?.unwrap();
        self.register.borrow_mut().answer(call, Answer::Read { version: stat.version, data });
        Some(stat.version)
    }

    async fn write(&self, client: &Client, ask: Ask) {
        let path = self.path("register");
        let call = self.register.borrow_mut().ask(client.session_id().0, ask);
        let expected = if let Ask::CompareAndSet(version) = ask { Some(version) } else { None };
        let mut multi = client.new_multi_writer();
        multi.add_set_data(&path, call.to_string().as_bytes(), expected).unwrap();
        let sequential = options(CreateMode::PersistentSequential);
        multi.add_create(&format!("{path}/{call}"), &[], &sequential).unwrap();
        let answer = match answered(multi.commit().await.map_err(Error::from)) {
            None => return,
            Some(Err(Error::BadVersion)) => Answer::BadVersion,
            Some(results) => match &results.unwrap()[0] {
                MultiWriteResult::SetData { stat } => Answer::Written { version: stat.version },
                other => panic!("a set was answered by {other:?}"),
            },
        };
        self.register.borrow_mut().answer(call, answer);
    }

    /// The lock is an ephemeral znode, and its creation zxid is the fencing token.
    async fn hold_lock(&self, client: &Client) {
        let (path, highest) = (self.path("lock"), self.highest_token.get());
        let created = client.create(&path, &[], &options(CreateMode::Ephemeral)).await;
        let token = match answered(created) {
            Some(Err(Error::NodeExists)) => return,
            created => created.map(|created| created.unwrap().0.czxid),
        };
        if let Some(token) = token {
            assert!(token > highest, "C5: fencing token {token:#x} follows {highest:#x}");
            self.highest_token.update(|highest| highest.max(token));
            self.locks_taken.update(|count| count + 1);
            pause().await;
        }
        // Even a create without an answer may have taken the lock, which must then be let go.
        let mut held = token;
        while !client.state().is_terminated() {
            let Some(stat) = answered(client.check_stat(&path).await) else { continue };
            let ours = stat.unwrap().filter(|stat| stat.ephemeral_owner == client.session_id().0);
            if let Some(token) = held.take() {
                assert_eq!(ours.map(|stat| stat.czxid), Some(token), "a live holder lost its lock");
            }
            if ours.is_none()
                || answered(client.delete(&path, None).await).map(Result::unwrap).is_some()
            {
                return;
            }
        }
    }

    async fn look_for(&self, client: &Client, marker: &str) {
        if let Some(stat) = answered(client.check_stat(marker).await) {
            assert!(stat.unwrap().is_some(), "{marker} is gone, though its session is alive");
        }
    }

    /// Waits until every session has ended and taken its znodes along, then judges the register.
    pub async fn check(&self) {
        let children = async |name| {
            let path = self.path(name);
            insist(&self.addresses, async |client| {
                client.sync(&path).await?;
                client.list_children(&path).await
            })
            .await
        };
        while !children("present").await.is_empty() {
            sleep(Duration::from_millis(250)).await;
        }
        let journal = children("register").await;
        self.register.borrow().check(&journal).unwrap();
    }
}
