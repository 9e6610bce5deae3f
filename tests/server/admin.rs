//! The admin API of a managed ensemble.

use std::fs;

use consort_admin::{
    ADMIN_NAME, Client, Credentials, Error, Founding, HandOver, MEMBER_NAME, Member,
    MembershipChange, Reason, Role, ServerState,
};
use consort_testkit::{Authority, Credential, Ensemble, wait_for, wait_until};
use tokio::runtime::Runtime;

use crate::support::{assert_contains, cli, http, peer_tls, server};

struct Managed {
    servers: Ensemble,
    authority: Authority,
    runtime: Runtime,
    _own: Credential,
}

impl Managed {
    /// Its members are blank, and running.
    fn start(members: usize) -> Self {
        rustls::crypto::aws_lc_rs::default_provider().install_default().ok();
        let authority = Authority::new("ca");
        let own = authority.issue("member", &[MEMBER_NAME]);
        let plan = server().voters(members).config("consort.managed=true");
        let mut servers = plan.config(peer_tls(&own, &authority)).build();
        for member in servers.members_mut() {
            member.configure(format!("consort.peerPort={}", member.ports.peer));
            member.configure(format!("consort.adminPort={}", member.ports.admin));
            member.start();
        }
        for member in servers.members() {
            wait_until("the member to load", || {
                matches!(http(&member.ports.http, "GET", "/status"), Some((200, _)))
            });
        }
        Self { servers, authority, runtime: Runtime::new().unwrap(), _own: own }
    }

    fn client(&self, id: u8, caller: &Credential) -> Client {
        let [certificate, key, roots] =
            [&caller.certificate, &caller.key, self.authority.trust_store()]
                .map(|path| fs::read(path).unwrap());
        let credentials = Credentials::from_pem(&certificate, &key, &roots).unwrap();
        Client::new(&self.servers[id].ports.admin.address(), &credentials).unwrap()
    }

    fn admin(&self, id: u8) -> Client {
        self.client(id, &self.authority.issue("admin", &[ADMIN_NAME]))
    }

    fn member(&self, id: u8, role: Role) -> Member {
        let status = self.runtime.block_on(self.admin(id).status()).unwrap();
        let address = self.servers[id].ports.peer.address();
        Member { id, role, address, incarnation: Some(status.incarnation) }
    }

    fn founding(&self, ids: &[u8]) -> Founding {
        let members = ids.iter().map(|&id| self.member(id, Role::Voter)).collect();
        Founding { ensemble: "00000000000000aa".to_owned(), members }
    }
}

#[test]
fn only_the_admins_certificate_is_obeyed() {
    let managed = Managed::start(1);
    let (founding, runtime) = (managed.founding(&[1]), &managed.runtime);
    let unentitled = [MEMBER_NAME, "*.consort.internal", "application.test"];
    for name in unentitled {
        let client = managed.client(1, &managed.authority.issue(ADMIN_NAME, &[name]));
        let answers = [
            runtime.block_on(client.status()).map(drop),
            runtime.block_on(client.found(&founding)),
            runtime.block_on(client.backup()).map(drop),
        ];
        for answer in answers {
            assert_contains(&answer.unwrap_err().to_string(), "does not carry the name");
        }
    }
    let stranger = managed.client(1, &Authority::new("other").issue("admin", &[ADMIN_NAME]));
    assert!(matches!(runtime.block_on(stranger.found(&founding)), Err(Error::Unanswered { .. })));
    assert_eq!(http(&managed.servers[1].ports.admin, "GET", "/v1/status"), None);
    assert_eq!(runtime.block_on(managed.admin(1).status()).unwrap().ensemble, None);

    runtime.block_on(managed.admin(1).found(&founding)).unwrap();
    managed.servers.await_serving();
}

#[test]
fn an_ensemble_is_founded_grown_and_handed_over() {
    let managed = Managed::start(2);
    let (runtime, admin) = (&managed.runtime, managed.admin(1));
    runtime.block_on(admin.found(&managed.founding(&[1]))).unwrap();
    managed.servers[1].await_serving();
    cli(&managed.servers[1]).ok("create /a");

    let status = || runtime.block_on(admin.status()).unwrap();
    let change = |expected_version, role| {
        let set = vec![managed.member(2, role)];
        let change = MembershipChange { expected_version, set, remove: Vec::new() };
        runtime.block_on(admin.change_membership(&change))
    };
    let founded = wait_for("a membership", || status().membership.filter(|held| held.settled));
    let observed = change(founded.version, Role::Observer).unwrap();
    wait_until("the observer", || status().followers.iter().any(|follower| follower.synced));
    let stale = change(founded.version, Role::Voter);
    assert!(
        matches!(&stale, Err(Error::Refused(r)) if r.reason == Reason::StaleVersion),
        "{stale:?}"
    );
    // The operator shuts out a late promotion with an empty change.
    let empty = MembershipChange { expected_version: observed.version, ..Default::default() };
    let raised = runtime.block_on(admin.change_membership(&empty)).unwrap();
    assert!(raised.version > observed.version && raised.members == observed.members);
    let grown = change(raised.version, Role::Voter).unwrap();
    assert!(grown.settled && grown.members.iter().all(|member| member.role == Role::Voter));

    runtime.block_on(admin.hand_over(&HandOver { to: Some(2) })).unwrap();
    wait_until("the hand-over", || status().state == ServerState::Following);
    cli(&managed.servers[2]).ok("get /a");
}
