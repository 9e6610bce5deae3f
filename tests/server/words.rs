//! The four-letter words, as the tools that parse them expect them.

use std::collections::BTreeMap;

use consort_config::WORDS;
use consort_testkit::{Member, Session, wait_for, wait_until};
use consort_wire::{Create, CreateMode, Request};

use crate::support::{assert_contains, server};

const ALL: &str = "4lw.commands.whitelist=*";

fn word(member: &Member, word: &str) -> String {
    member.word(word).unwrap()
}

fn mntr(member: &Member) -> BTreeMap<String, String> {
    let pair = |line: &str| {
        let (key, value) = line.strip_prefix("zk_").and_then(|rest| rest.split_once('\t')).unwrap();
        (key.to_owned(), value.to_owned())
    };
    word(member, "mntr").lines().map(pair).collect()
}

#[test]
fn only_srvr_and_the_listed_words_are_answered() {
    let servers = server().config("4lw.commands.whitelist=ruok, isro").start();
    for name in WORDS {
        let answer = word(&servers[1], name);
        match name {
            "ruok" => assert_eq!(answer, "imok"),
            "isro" => assert_eq!(answer, "rw"),
            "srvr" => assert_contains(&answer, "\nMode: standalone\n"),
            _ => assert_eq!(
                answer,
                format!("{name} is not executed because it is not in the whitelist.\n")
            ),
        }
    }
    assert_eq!(word(&servers[1], "what"), "");
}

#[test]
fn sessions_and_watches_are_listed() {
    let servers = server().config(ALL).start();
    let member = &servers[1];
    let mut session = Session::open(member).unwrap();
    session.call(Request::Create(Create::new("/e", b"", CreateMode::Ephemeral))).unwrap();
    session.call(Request::GetData { path: "/e", watch: true }).unwrap();
    let (id, from) = (format!("{:#x}", session.id()), session.local_address());

    assert_eq!(word(member, "wchs"), "1 connections watching 1 paths\nTotal watches:1\n");
    assert_eq!(word(member, "wchc"), format!("{id}\n\t/e\n\n"));
    assert_eq!(word(member, "wchp"), format!("/e\n\t{id}\n\n"));
    assert_contains(&word(member, "dump"), &format!("with Ephemerals (1):\n{id}:\n\t/e\n"));
    let client = format!(" /{from}[1](queued=0,recved=3,sent=3");
    assert_contains(&word(member, "stat"), &format!("\nClients:\n{client})\n\nLatency"));
    assert_contains(&word(member, "cons"), &format!("{client},sid={id},lop=GETD,"));
    let figures = mntr(member);
    let keys = ["znode_count", "ephemerals_count", "watch_count", "num_alive_connections"];
    assert_eq!(keys.map(|key| figures[key].as_str()), ["6", "1", "1", "2"]);

    assert_eq!(word(member, "crst"), "Connection stats reset.\n");
    assert_contains(&word(member, "cons"), "recved=0,sent=0,");
    assert_ne!(member.srvr("Received").unwrap(), "0");
    assert_eq!(word(member, "srst"), "Server stats reset.\n");
    assert_eq!(member.srvr("Received").unwrap(), "0");

    assert_contains(&word(member, "envi"), "Environment:\nzookeeper.version=3.9.");
    assert!(WORDS.iter().all(|name| !word(member, name).is_empty()));
    assert_eq!(word(member, "what"), "");
}

#[test]
fn an_ensemble_describes_itself_as_solr_expects() {
    let mut servers = server().voters(3).observers(1).config(ALL).start();
    let leader = servers.leader();
    wait_until("everyone to follow", || {
        let figures = mntr(&servers[leader]);
        figures["synced_followers"] == "2" && figures["synced_observers"] == "1"
    });
    for member in servers.members() {
        let figures = mntr(member);
        assert_eq!(figures["server_id"], member.id.to_string());
        assert_eq!(figures["server_state"] == "leader", member.id == leader);
        assert!(figures.values().all(|value| !value.is_empty()));

        let conf = word(member, "conf");
        assert_contains(&conf, &format!("\npeerType={}\n", u8::from(member.id == 4)));
        assert_contains(&conf, &format!("\nmembership: \n{}\n", servers.server_line(1)));
        for line in conf.lines().filter(|line| !line.starts_with("membership:")) {
            assert!(line.split_once('=').is_some_and(|(_, value)| !value.is_empty()), "{line:?}");
        }
    }

    servers[2].kill();
    servers[3].kill();
    wait_until("the quorum to go", || word(&servers[1], "isro") == "null");
    assert_contains(&word(&servers[1], "mntr"), "not currently serving requests");
    assert_eq!(word(&servers[1], "ruok"), "imok");

    servers[1].configure("readonlymode.enabled=true");
    servers[1].restart();
    assert_eq!(wait_for("read-only mode", || servers[1].mode()), "read-only");
    assert_eq!(word(&servers[1], "isro"), "ro");
}
