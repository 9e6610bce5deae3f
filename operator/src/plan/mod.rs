//! Picks one step from what is wanted and what exists now. It has no I/O, clock or memory, so the
//! operator can die after any step, and a model cluster can stand in for a real one.
//!
//! # Rules
//!
//! Each stage's module opens with its own rules, which are these five applied to its job.
//!
//! 1. **Keep the quorum.** A member is taken down only if the ensemble can spare it.
//! 2. **Keep the data.** A volume is given up only while a quorum holds the data elsewhere. Only a
//!    person may choose to lose writes.
//! 3. **In doubt, wait and say why.** Kubernetes, the leader and the member itself each report on a
//!    member, and any of them may be out of date. It is *live* if all three say that it serves, and
//!    *down* if none does. In between, it is neither counted on nor written off.
//! 4. **Any step may land late**, from an operator that has since lost its lease. So a step names
//!    the object, or the version of the membership, that it was planned on.
//! 5. **Never wait for what the wait prevents.** A stage that waits holds up all later ones, so
//!    every repair comes before the stages that would wait for it.
//!
//! A claim is deleted in three places: `rebuild` (on request), `set_aside` (it has no room to keep
//! its data), and [`upkeep`](crate::upkeep) (its member was scaled away). The last two need
//! `reclaim: Delete`.
//!
//! # Where to read
//!
//! `facts` and `record` are the input, and `step` and `advice` the output. `view` defines the words
//! for a member's health, and `safety` the checks behind rules 1, 2 and 4. The other modules are
//! stages, which run in the order of `STAGES`.

mod advice;
mod budget;
mod facts;
mod home;
mod no_leader;
mod origin;
mod rebuild;
mod record;
mod recover;
mod requests;
mod resize;
mod roll;
mod safety;
mod seed;
mod set_aside;
mod sets;
mod step;
mod view;
mod waiting;

pub use advice::{Advice, Refusal};
pub use facts::{
    Claim, Fault, FaultKind, JobState, Observed, PeerTrust, Pod, Requests, SetState, Uptime, Wanted,
};
pub use record::{Home, Origin, Record, Replacement, Seeding, SetAside};
pub use set_aside::DAMAGE_WINDOW;
pub use step::{Plan, Reason, Removal, Step};
pub use view::{View, majority};

/// One concern of the operator's. It returns `None` if it has nothing to do or to wait for.
type Stage = fn(&View) -> Option<Plan>;

/// In order of urgency. A stage that returns a plan, if only to wait, holds up all after it.
const STAGES: &[Stage] = &[
    // First settle whose data and keys these are, as no member may start on the wrong ones.
    home::detect_copy,
    requests::update_record,
    home::replace_foreign_ca,
    recover::handle_request,
    seed::run_job,
    // Then get pods running. These need no leader, as they may be what brings one back.
    sets::stop_if_asked,
    budget::adjust,
    sets::scale,
    rebuild::recreate_missing_claim,
    roll::revert_unused_template,
    roll::update_down_member,
    origin::establish,
    no_leader::wait_for_leader,
    // From here on there is a leader. Repairs come before changes, which wait for healthy members.
    requests::back_up,
    rebuild::handle_request,
    set_aside::record_progress,
    rebuild::rebuild_next_member,
    set_aside::wait_for_person,
    home::end_isolation,
    resize::resize,
    roll::update_live_member,
    waiting::wait_until_settled,
];

/// The next step for an ensemble, or the reason why there is none.
pub fn plan(view: &View) -> Plan {
    let mut plan = STAGES
        .iter()
        .find_map(|stage| stage(view))
        .unwrap_or_else(|| Reason::Settled.wait("Every member is serving and matches the spec"));
    // Recording the home changes nothing in the ensemble. It therefore takes a pass that has no
    // other step, and leaves the conditions as they are.
    if plan.step == Step::Nothing
        && let Some(step) = home::record_home(view)
    {
        plan.step = step;
    }
    plan
}
