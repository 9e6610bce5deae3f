//! Picks one step from what is wanted and what exists now. It has no I/O, clock or memory, so the
//! operator can die after any step, and a model cluster can stand in for a real one.

mod facts;
mod heal;
mod home;
mod origin;
mod recover;
mod resize;
mod roll;
mod run;
mod set_aside;
mod step;
mod view;

pub use facts::*;
pub use set_aside::DAMAGE_WINDOW;
pub use step::{Plan, Reason, Removal, Step};
pub use view::{View, majority};

/// In order of urgency. A stage that returns a plan, if only to wait, holds up all after it.
const STAGES: &[fn(&View) -> Option<Plan>] = &[
    home::arrive,
    keep_record,
    home::replace_keys,
    recover::request_recovery,
    origin::seed,
    run::stop,
    run::start,
    heal::reclaim,
    roll::mend,
    origin::found,
    origin::await_leader,
    back_up,
    heal::request_replacement,
    set_aside::tidy,
    heal::rebuild,
    set_aside::await_person,
    home::end_isolation,
    resize::resize,
    roll::roll,
    await_members,
];

pub fn plan(view: &View) -> Plan {
    let settled = || Reason::Settled.wait("Every member is serving and matches the spec");
    let plan = STAGES.iter().find_map(|stage| stage(view)).unwrap_or_else(settled);
    // Noting the home is no change to the ensemble, so it waits for a pause and shows in no condition.
    match home::note(view) {
        Some(step) if plan.step == Step::Nothing => Plan { step, ..plan },
        _ => plan,
    }
}

fn keep_record(view: &View) -> Option<Plan> {
    let want = view.want;
    let next = view.amended(|record| {
        record.handled.restart = want.requests.restart.clone();
        record.default_image = want.default_image.clone();
    });
    match &view.seen.record {
        None => Some(Reason::Starting.step(Step::Record(next), "Taking charge of the Ensemble")),
        Some(record) if *record == *next => None,
        Some(_) => {
            Some(Reason::Rolling.step(Step::Record(next), "Taking up a restart or an image"))
        }
    }
}

/// The value of a request that has not been handled.
fn pending<'a>(view: &View<'a>, kind: fn(&Requests) -> &Option<String>) -> Option<&'a str> {
    let (asked, handled) = (kind(&view.want.requests), kind(&view.seen.record.as_ref()?.handled));
    asked.as_deref().filter(|_| asked != handled)
}

/// The member in a request of the form `POD` or `POD/ANYTHING`.
fn addressee(view: &View, request: &str) -> Option<u8> {
    view.want.names.pod_named(request.split('/').next()?.trim())
}

fn back_up(view: &View) -> Option<Plan> {
    let request = pending(view, |requests| &requests.backup)?;
    let record = view.amended(|record| record.handled.backup = Some(request.into()));
    Some(match view.want.can_back_up {
        true => Reason::BackingUp.step(Step::BackUp(record), "Starting a backup on request"),
        false => Reason::RequestRefused
            .step(Step::Record(record), "Not backing up: spec.backup is not set"),
    })
}

fn await_members(view: &View) -> Option<Plan> {
    // The last member of every roll or growth passes through here, which is no trouble.
    let is_coming =
        |id| view.seen.pods.get(&id).is_some_and(|pod| pod.terminating || pod.young && !pod.ready);
    let is_routine = view.want.ids().all(|id| view.is_live(id) || is_coming(id));
    let reason = if is_routine { Reason::Starting } else { Reason::MemberDown };
    let down = view.wait_for(view.want.ids(), (reason, Reason::MemberDown));
    let kept = || view.want.ids().find(|&id| view.must_stay(id)).map(|id| view.keep(id));
    let replacing = || Some(view.seen.record.as_ref()?.replacing.as_ref()?.id);
    let doomed = || view.want.ids().find(|&id| view.is_doomed(id));
    let leaving = || {
        let (&id, _) =
            view.seen.pods.iter().find(|(id, pod)| !view.want.includes(**id) && !pod.overdue)?;
        Some(Reason::Resizing.wait(format!("Waiting: {} is stopping", view.pod(id))))
    };
    down.or_else(kept).or_else(leaving).or_else(|| {
        let name = view.pod(replacing().or_else(doomed)?);
        Some(Reason::Rebuilding.wait(format!("{name} keeps its volume until it can be spared")))
    })
}
