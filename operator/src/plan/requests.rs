//! Requests, which people make by annotating the Ensemble. `recover` and `rebuild` handle theirs.
//!
//! One rule covers them all: **each value acts once.** The write that accepts or refuses a request
//! also records its value as handled, so that it cannot act again in a later outage.

use super::{Plan, Reason, Refusal, Requests, Step, View};

/// Creates the record, and keeps the restart request and the pinned image in it up to date. Both
/// go into the wanted revision, so recording them is all that a rolling restart needs.
pub fn update_record(view: &View) -> Option<Plan> {
    let want = view.want;
    let mut next = view.next_record();
    next.handled.restart = want.requests.restart.clone();
    next.default_image = want.default_image.clone();

    let Some(stored) = &view.seen.record else {
        let summary = "Creating the operator's record of this Ensemble";
        return Some(Reason::Starting.step(Step::Record(next), summary));
    };
    if *stored == *next {
        return None;
    }
    let is_restart = stored.handled.restart != next.handled.restart;
    let summary = match &want.default_image {
        Some(image) if is_restart => {
            format!("Rolling restart requested: restarting every member on image {image}")
        }
        None if is_restart => "Rolling restart requested: restarting every member".into(),
        Some(image) => format!("The spec names no image, so members are pinned to {image}"),
        None => "Members take their image from spec.image".into(),
    };
    Some(Reason::Rolling.step(Step::Record(next), summary))
}

/// Starts a backup on request.
pub fn back_up(view: &View) -> Option<Plan> {
    let request = unhandled(view, |requests| &requests.backup)?;
    let mut record = view.next_record();
    record.handled.backup = Some(request.into());
    if view.want.can_back_up {
        Some(Reason::BackingUp.step(Step::BackUp(record), "Starting a backup on request"))
    } else {
        Some(Plan::refuse(record, "Not backing up".into(), Refusal::NoBackupTarget))
    }
}

/// The value of one kind of request, if it has yet to be accepted or refused.
pub fn unhandled<'a>(view: &View<'a>, kind: fn(&Requests) -> &Option<String>) -> Option<&'a str> {
    let asked = kind(&view.want.requests);
    let handled = kind(&view.seen.record.as_ref()?.handled);
    if asked == handled { None } else { asked.as_deref() }
}

/// The member in a request of the form `POD` or `POD/ANYTHING`.
pub fn named_member(view: &View, request: &str) -> Option<u8> {
    view.want.names.pod_named(request.split('/').next()?.trim())
}
