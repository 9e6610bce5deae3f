//! Which silent members are dead, as opposed to out of the operator's sight.

use std::collections::BTreeSet;

use consort_admin::{Role, ServerState, Status};

use crate::observe::members::Answers;
use crate::plan::majority;

/// Whether the member that gave this answer is member `id`, or has a live link to it.
pub fn reaches(answer: &Status, id: u8) -> bool {
    answer.id == id || answer.peers.contains(&id)
}

/// Those of the `silent` members that the leader cannot reach either.
///
/// There are none unless a majority of the voters answers that it serves under that leader. An
/// operator on the small side of a partition therefore takes nobody out. One of that majority must
/// also be `in_service`, so that the Service is never emptied.
pub fn dead(silent: &BTreeSet<u8>, in_service: &BTreeSet<u8>, answers: &Answers) -> Vec<u8> {
    let is_confirmed = |leader: &&Status| {
        let members = leader.membership.iter().flat_map(|membership| &membership.members);
        let voters = Vec::from_iter(members.filter(|member| member.role == Role::Voter));
        let answered = voters.iter().filter_map(|voter| answers.get(&voter.id));
        let serving = Vec::from_iter(answered.filter(|answer| serves_under(answer, leader)));
        serving.len() >= majority(voters.len())
            && serving.iter().any(|answer| in_service.contains(&answer.id))
    };
    let mut leaders = answers.values().filter(|answer| answer.state == ServerState::Leading);
    let Some(leader) = leaders.find(is_confirmed) else { return Vec::new() };
    silent.iter().copied().filter(|&id| !reaches(leader, id)).collect()
}

fn serves_under(answer: &Status, leader: &Status) -> bool {
    answer.serving && answer.ensemble == leader.ensemble && answer.epoch == leader.epoch
}

#[cfg(test)]
mod tests {
    use consort_admin::{Member, Membership};

    use super::*;

    /// The voters 1 to 3, and an observer.
    const ALL: [u8; 4] = [1, 2, 3, 101];

    fn follower(id: u8) -> Status {
        Status { id, state: ServerState::Following, serving: true, epoch: 2, ..Status::default() }
    }

    fn leader(id: u8, peers: &[u8]) -> Status {
        let members = ALL.map(|id| Member {
            id,
            role: if id == 101 { Role::Observer } else { Role::Voter },
            address: String::new(),
            incarnation: None,
        });
        let membership = Some(Membership { members: members.into(), ..Membership::default() });
        Status { state: ServerState::Leading, peers: peers.into(), membership, ..follower(id) }
    }

    fn dead_among(in_service: &[u8], answers: &[Status]) -> Vec<u8> {
        let answers = Answers::from_iter(answers.iter().map(|answer| (answer.id, answer.clone())));
        let silent = in_service.iter().copied().filter(|id| !answers.contains_key(id)).collect();
        dead(&silent, &in_service.iter().copied().collect(), &answers)
    }

    #[test]
    fn silent_members_that_the_leader_cannot_reach_are_dead() {
        assert_eq!(dead_among(&ALL, &[leader(1, &[2]), follower(2)]), [3, 101]);
    }

    #[test]
    fn a_member_that_only_the_operator_cannot_reach_stays() {
        assert_eq!(dead_among(&ALL, &[leader(1, &[2, 3]), follower(2)]), [101]);
    }

    #[test]
    fn an_operator_that_reaches_nobody_takes_nobody_out() {
        assert!(dead_among(&ALL, &[]).is_empty());
    }

    #[test]
    fn an_operator_that_is_cut_off_with_the_old_leader_takes_nobody_out() {
        assert!(dead_among(&ALL, &[leader(1, &[101]), follower(101)]).is_empty());
    }

    #[test]
    fn a_leader_that_the_other_voters_have_left_is_not_believed() {
        let electing = Status { state: ServerState::Looking, serving: false, ..follower(2) };
        let under_a_successor = Status { epoch: 3, ..follower(2) };
        let of_another_ensemble = Status { ensemble: Some("other".into()), ..follower(2) };
        for other in [electing, under_a_successor, of_another_ensemble] {
            assert!(dead_among(&ALL, &[leader(1, &[2]), other]).is_empty());
        }
    }

    #[test]
    fn the_last_members_in_the_service_stay_until_another_is_ready() {
        assert!(dead_among(&[3, 101], &[leader(1, &[2]), follower(2)]).is_empty());
    }
}
