//! Says which members the operator waits for, and what is wrong with each. Nothing here takes a step.

use consort_admin::ServerState;

use super::{JobState, Plan, Reason, View};

/// A message names no more members than this, as there can be a hundred observers.
const MOST_NAMED: usize = 5;

/// The last stage: the ensemble is not settled while any member is missing, surplus or to be rebuilt.
pub fn wait_until_settled(view: &View) -> Option<Plan> {
    let View { want, seen, .. } = view;

    // The last member of every rolling update or scale-up passes through here, which is no trouble.
    let is_restarting = |id| view.pod_is(id, |pod| pod.terminating || (pod.young && !pod.ready));
    let is_routine = want.ids().all(|id| view.is_live(id) || is_restarting(id));
    let reason = if is_routine { Reason::Starting } else { Reason::MemberDown };
    if let Some(wait) = view.wait_until_live(want.ids(), reason, Reason::MemberDown) {
        return Some(wait);
    }

    if let Some(id) = want.ids().find(|&id| view.pod_protects_needed_data(id)) {
        return Some(view.wait_for_volume_rescue(id));
    }

    // An overdue pod is on a lost node, and may never go.
    let surplus = seen.pods.iter().find(|&(&id, pod)| !want.includes(id) && !pod.overdue);
    if let Some((&id, _)) = surplus {
        return Some(Reason::Resizing.wait(format!("Waiting: {} is stopping", view.pod_name(id))));
    }

    let to_rebuild = match &view.record().replacing {
        Some(replacement) => replacement.id,
        None => want.ids().find(|&id| view.has_terminating_claim(id))?,
    };
    Some(Reason::Rebuilding.wait(format!(
        "Waiting to rebuild {} until the other voters are healthy enough to do without it",
        view.pod_name(to_rebuild)
    )))
}

impl View<'_> {
    /// Waits for those of `ids` that are not live, if there are any. The reason is `if_stuck` if one
    /// of them shows no sign of starting.
    pub(super) fn wait_until_live(
        &self,
        ids: impl IntoIterator<Item = u8>,
        reason: Reason,
        if_stuck: Reason,
    ) -> Option<Plan> {
        let missing: Vec<u8> = ids.into_iter().filter(|&id| !self.is_live(id)).collect();
        if missing.is_empty() {
            return None;
        }
        let is_stuck = missing.iter().any(|&id| self.is_stuck(id));
        Some(self.wait_for(&missing, if is_stuck { if_stuck } else { reason }))
    }

    /// Waits for these members to say what their volumes hold.
    pub(super) fn wait_for_answers(&self, silent: &[u8]) -> Plan {
        let is_stuck = silent.iter().any(|&id| self.is_stuck(id));
        self.wait_for(silent, if is_stuck { Reason::FoundingStalled } else { Reason::Starting })
    }

    /// Waits, and says what is wrong with each of these members.
    pub(super) fn wait_for(&self, ids: &[u8], reason: Reason) -> Plan {
        reason.wait(format!("Waiting: {}", self.troubles(ids)))
    }

    /// As in "zk-voter-1-0, zk-voter-2-0".
    pub(super) fn pod_names(&self, ids: &[u8]) -> String {
        ids.iter().map(|&id| self.pod_name(id)).collect::<Vec<_>>().join(", ")
    }

    /// As in "zk-voter-1-0 has no pod; zk-voter-2-0 is stopping".
    pub(super) fn troubles(&self, ids: &[u8]) -> String {
        let describe = |&id: &u8| format!("{} {}", self.pod_name(id), self.trouble(id));
        ids.iter().take(MOST_NAMED).map(describe).collect::<Vec<_>>().join("; ")
    }

    /// Why a member is not live, in words that follow its pod's name. The runbook lists them.
    pub fn trouble(&self, id: u8) -> String {
        let Some(pod) = self.seen.pods.get(&id) else { return "has no pod".into() };
        if let Some(task) = self.record().setting_aside.get(&id)
            && self.seen.set_aside_jobs.get(&id) == Some(&JobState::Pending)
        {
            return format!("waits for Job {} to start", task.job(&self.want.names, id));
        }
        if pod.overdue {
            return "is stuck terminating, so its node may be gone".into();
        }
        if pod.terminating {
            return "is stopping".into();
        }
        let Some(answer) = self.seen.answers.get(&id) else {
            return match &pod.fault {
                Some(fault) => fault.message.clone(),
                None => "does not answer".into(),
            };
        };
        if let Some(problem) = &answer.problem {
            format!("cannot take part: {}", problem.message)
        } else if answer.ensemble.is_some() && !self.is_ours(answer) {
            "holds another ensemble's data".into()
        } else if self.leader.is_none() {
            "has no leader".into()
        } else if answer.state == ServerState::Looking {
            "has not joined the leader".into()
        } else if answer.serving && !pod.ready {
            "is not yet marked ready".into()
        } else {
            "is catching up".into()
        }
    }
}
