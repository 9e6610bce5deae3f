//! What a pod's status says of the server in it.

use consort_admin::EXIT_DAMAGED_DATA;
use jiff::{SignedDuration, Timestamp};
use k8s_openapi::api::core::v1::{self as core, ContainerStatus, PodCondition};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use kube::ResourceExt;

use crate::api::label;
use crate::plan::{Fault, FaultKind, Pod, Uptime};

/// Longer than a restart or an election takes.
const LONG: SignedDuration = SignedDuration::from_secs(60);
/// How long past its grace period a pod may take to go.
const LATE: SignedDuration = SignedDuration::from_secs(15);

/// Reasons for which a container waits while all is well.
const STARTING: [&str; 2] = ["ContainerCreating", "PodInitializing"];

/// Sums up a pod for planning. It `is_dropped_by_its_set` if its StatefulSet is gone, or has too few replicas
/// to keep it.
pub fn read(pod: &core::Pod, is_dropped_by_its_set: bool, now: Timestamp) -> Pod {
    let readiness = condition(pod, "Ready");
    let ready = readiness.is_some_and(|condition| condition.status == "True");
    let changed = readiness.and_then(|condition| condition.last_transition_time.as_ref());
    let born = pod.metadata.creation_timestamp.as_ref();
    let is_long_ago = |time: &Time| now.duration_since(time.0) > LONG;
    let deadline = pod.metadata.deletion_timestamp.as_ref();
    let running = server(pod).and_then(|server| server.state.as_ref()?.running.as_ref());
    Pod {
        uid: pod.uid().unwrap_or_default(),
        revision: pod.labels().get(label::REVISION).cloned().unwrap_or_default(),
        scheduled: node(pod).is_some(),
        ready,
        young: !born.is_some_and(is_long_ago),
        long_unready: !ready && changed.or(born).is_some_and(is_long_ago),
        uptime: match running {
            None => Uptime::None,
            Some(running) if running.started_at.as_ref().is_some_and(is_long_ago) => Uptime::Long,
            Some(_) => Uptime::Short,
        },
        terminating: deadline.is_some() || is_dropped_by_its_set,
        overdue: deadline.is_some_and(|deadline| now.duration_since(deadline.0) > LATE),
        fault: if ready { None } else { fault(pod) },
    }
}

/// The name of the node that the pod is scheduled on.
pub fn node(pod: &core::Pod) -> Option<&str> {
    pod.spec.as_ref()?.node_name.as_deref()
}

fn condition<'a>(pod: &'a core::Pod, type_: &str) -> Option<&'a PodCondition> {
    pod.status.as_ref()?.conditions.iter().flatten().find(|condition| condition.type_ == type_)
}

fn fault(pod: &core::Pod) -> Option<Fault> {
    if node(pod).is_none() {
        let why = condition(pod, "PodScheduled").and_then(|condition| condition.message.as_ref());
        let message = why.map_or("is not yet scheduled".into(), |why| format!("is Pending: {why}"));
        return Some(Fault { kind: FaultKind::Waiting, message });
    }
    container_fault(server(pod)?)
}

fn server(pod: &core::Pod) -> Option<&ContainerStatus> {
    let mut containers = pod.status.as_ref()?.container_statuses.iter().flatten();
    containers.find(|container| container.name == "consort")
}

fn container_fault(container: &ContainerStatus) -> Option<Fault> {
    let state = container.state.as_ref().filter(|state| state.running.is_none())?;
    let reason = state.waiting.as_ref().and_then(|waiting| waiting.reason.as_deref());
    let earlier = container.last_state.as_ref().and_then(|state| state.terminated.as_ref());
    if let Some(exit) = state.terminated.as_ref().or(earlier) {
        let last_words = exit.message.as_deref().and_then(|log| log.trim().lines().last());
        let why = last_words.or(exit.reason.as_deref()).unwrap_or_default();
        let kind = match exit.exit_code {
            EXIT_DAMAGED_DATA => FaultKind::DamagedData,
            _ if reason == Some("CrashLoopBackOff") || container.restart_count > 1 => {
                FaultKind::Failing
            }
            _ => FaultKind::Waiting,
        };
        let why = String::from_iter(why.chars().filter(|c| !c.is_control()).take(400));
        return Some(Fault {
            kind,
            message: format!("exited with code {}: {why}", exit.exit_code),
        });
    }
    Some(match reason? {
        reason if STARTING.contains(&reason) => Fault {
            kind: FaultKind::Waiting,
            message: "is waiting for its image or volumes".into(),
        },
        // One phrase for the two states that a failing pull alternates between.
        "ErrImagePull" | "ImagePullBackOff" => Fault {
            kind: FaultKind::Failing,
            message: format!("cannot pull {} (ErrImagePull)", container.image),
        },
        reason => {
            let detail = state.waiting.as_ref()?.message.as_deref().unwrap_or_default();
            Fault { kind: FaultKind::Failing, message: format!("cannot start: {reason}: {detail}") }
        }
    })
}
