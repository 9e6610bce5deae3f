//! Translates between the consensus layer's types and those of the admin API.

use consort_admin::{self as admin, Reason};
use consort_config::Address;
use consort_zab::{HeldBackBy, Member, Membership, Phase, Problem, Refusal, Role};

use crate::logic::roster;

pub(super) fn describe_membership(membership: &Membership) -> admin::Membership {
    let members = membership.members.iter().map(|(&id, member)| admin::Member {
        id,
        role: match member.role {
            Role::Voter => admin::Role::Voter,
            Role::Observer => admin::Role::Observer,
        },
        address: roster::server(member).map(|server| server.peer.to_string()).unwrap_or_default(),
        incarnation: member.incarnation.map(hex),
    });
    let settled = membership.phase == Phase::Settled;
    admin::Membership { version: membership.version.0, settled, members: members.collect() }
}

pub(super) fn describe_hold(held_back_by: HeldBackBy) -> admin::HoldsBack {
    let (id, reason) = match held_back_by {
        HeldBackBy::OlderRelease(id) => (id, admin::HoldReason::OlderRelease),
        HeldBackBy::NotCaughtUp(id) => (id, admin::HoldReason::NotCaughtUp),
    };
    admin::HoldsBack { id, reason }
}

pub(super) fn parse_member(member: &admin::Member) -> Result<(u8, Member), admin::Refusal> {
    let address: Address = member.address.parse().map_err(invalid)?;
    if member.id == 0 {
        return Err(invalid("0 is not a member's id".to_owned()));
    }
    let (role, incarnation) = match member.role {
        admin::Role::Voter => {
            (Role::Voter, member.incarnation.as_deref().map(parse_hex).transpose()?)
        }
        admin::Role::Observer => (Role::Observer, None),
    };
    Ok((member.id, Member { role, address: address.to_string(), incarnation }))
}

pub(super) fn describe_problem(problem: Problem) -> admin::Problem {
    let (kind, message) = match problem {
        Problem::Foreign { peer, ensemble } => (
            admin::ProblemKind::ForeignData,
            format!(
                "member {peer} belongs to ensemble {}, and this member's data to another. Nothing \
                 was erased. Run `consort set-aside` on whichever side is out of date",
                hex(ensemble)
            ),
        ),
        Problem::Fenced => (
            admin::ProblemKind::Fenced,
            "a forced recovery has replaced this member's ensemble. To join the new one, run \
             `consort set-aside` on its directories and start it again"
                .to_owned(),
        ),
    };
    admin::Problem { kind, message }
}

pub(super) fn describe_refusal(refusal: Refusal) -> admin::Refusal {
    let reason = match refusal {
        Refusal::NoLeader | Refusal::NotLeader => Reason::NotLeader,
        Refusal::InProgress => Reason::InProgress,
        Refusal::StaleVersion(_) => Reason::StaleVersion,
        Refusal::NotCaughtUp(_) | Refusal::NoQuorum | Refusal::NoSuccessor => Reason::NoQuorum,
        Refusal::Interrupted => Reason::Interrupted,
        Refusal::NoVoters | Refusal::OtherHistory(_) | Refusal::NotAFounder => Reason::Invalid,
    };
    admin::Refusal { reason, message: refusal.to_string() }
}

fn invalid(message: String) -> admin::Refusal {
    admin::Refusal { reason: Reason::Invalid, message }
}

pub(super) fn hex(identity: u64) -> String {
    format!("{identity:016x}")
}

pub(super) fn parse_hex(text: &str) -> Result<u64, admin::Refusal> {
    u64::from_str_radix(text, 16).map_err(|_| invalid(format!("{text:?} is not 16 hex digits")))
}
