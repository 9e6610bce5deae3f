//! Calls to the API server. Each has a deadline, and only so many run at once.

mod error;
mod write;

use std::fmt::Debug;
use std::time::Duration;

use jiff::Timestamp;
use k8s_openapi::NamespaceResourceScope;
use k8s_openapi::api::core::v1::{Pod, PodCondition, PodStatus};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{ObjectMeta, Time};
use kube::api::{
    DeleteParams, DynamicObject, EvictParams, ListParams, Patch, PatchParams, PostParams,
    Preconditions,
};
use kube::runtime::events::{Event, EventType, Recorder};
use kube::{Api, Client, Resource, ResourceExt};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::json;
use tokio::sync::Semaphore;
use tracing::warn;

pub use self::error::{CallError, Error};
pub use self::write::{Verb, Write};
use crate::api::names::Names;
use crate::api::{Ensemble, EnsembleStatus, OPERATOR, label};
use crate::causes::with_causes;

const DEADLINE: Duration = Duration::from_secs(20);
/// Each call in flight holds a connection, and each connection holds buffers.
const MAX_CALLS_IN_FLIGHT: usize = 16;
/// The API server refuses an Event with a note of over 1,024 bytes.
const MAX_NOTE_BYTES: usize = 1000;
/// The API server refuses an Event with a longer action.
const MAX_ACTION_BYTES: usize = 128;

/// A kind of object that lives in a namespace.
pub trait Kind:
    Resource<DynamicType = (), Scope = NamespaceResourceScope>
    + Clone
    + Debug
    + DeserializeOwned
    + Send
    + Sync
    + 'static
{
}

impl<K> Kind for K where
    K: Resource<DynamicType = (), Scope = NamespaceResourceScope>
        + Clone
        + Debug
        + DeserializeOwned
        + Send
        + Sync
        + 'static
{
}

/// The Kubernetes API server. What is read here comes from it, and never from a cache.
pub struct Cluster {
    client: Client,
    recorder: Recorder,
    calls: Semaphore,
}

impl Cluster {
    /// Each `Cluster` has a limit of its own on calls in flight, even if they share `client`.
    pub fn new(client: Client) -> Self {
        let recorder = Recorder::new(client.clone(), OPERATOR.into());
        Self { client, recorder, calls: Semaphore::new(MAX_CALLS_IN_FLIGHT) }
    }

    /// The Ensemble as it is now. If it has been deleted, the error is [`Error::Outdated`].
    pub async fn ensemble(&self, names: &Names) -> Result<Ensemble, Error> {
        let api = self.api::<Ensemble>(&names.namespace);
        match self.call(api.get_opt(&names.ensemble)).await {
            Ok(Some(ensemble)) => Ok(ensemble),
            Ok(None) => Err(Error::Outdated(CallError::EnsembleGone)),
            Err(error) => Err(error.during("read the Ensemble")),
        }
    }

    /// The objects of one kind that carry the Ensemble's label, as they are now.
    pub async fn list<K: Kind>(&self, names: &Names) -> Result<Vec<K>, Error> {
        let labelled =
            ListParams::default().labels(&format!("{}={}", label::ENSEMBLE, names.ensemble));
        let list = self.call(self.api::<K>(&names.namespace).list(&labelled)).await;
        Ok(list.map_err(|error| error.during(format_args!("list {}", K::plural(&()))))?.items)
    }

    /// Makes one change, if its preconditions still hold.
    pub async fn write(&self, namespace: &str, write: &Write) -> Result<(), Error> {
        self.send(namespace, write, false).await.map_err(|error| error.during(write))
    }

    /// A dry run: it fails as [`Self::write`] would, and changes nothing.
    pub async fn rehearse(&self, namespace: &str, write: &Write) -> Result<(), Error> {
        self.send(namespace, write, true).await.map_err(|error| error.during(write))
    }

    async fn send(&self, namespace: &str, write: &Write, dry_run: bool) -> Result<(), CallError> {
        let api = Api::namespaced_with(self.client.clone(), namespace, &write.resource());
        let name = write.name();
        if write.uid().is_none() {
            self.check_name_is_free(&api, name).await?;
        }

        let post = PostParams { field_manager: Some(OPERATOR.into()), dry_run };
        let patch = PatchParams { dry_run, ..PatchParams::apply(OPERATOR) };
        // A deletion has no body to carry its preconditions. Without a UID it must match nothing.
        let preconditions = Preconditions {
            uid: Some(write.uid().unwrap_or_default().into()),
            resource_version: write.resource_version().map(Into::into),
        };
        let delete =
            DeleteParams { dry_run, ..DeleteParams::background().preconditions(preconditions) };
        match write.verb {
            Verb::Create => {
                let object = DynamicObject::deserialize(&write.object)?;
                self.call(api.create(&post, &object)).await?;
            }
            Verb::Replace => {
                let object = DynamicObject::deserialize(&write.object)?;
                self.call(api.replace(name, &post, &object)).await?;
            }
            Verb::Apply => {
                self.call(api.patch(name, &patch.force(), &Patch::Apply(&write.object))).await?;
            }
            Verb::Patch => {
                self.call(api.patch(name, &patch, &Patch::Merge(&write.object))).await?;
            }
            Verb::Delete => {
                self.call(api.delete(name, &delete)).await?;
            }
            Verb::ForceDelete => {
                self.call(api.delete(name, &delete.grace_period(0))).await?;
            }
            Verb::Evict => {
                let params = EvictParams { delete_options: Some(delete), ..EvictParams::default() };
                self.call(self.api::<Pod>(namespace).evict(name, &params)).await?;
            }
        }
        Ok(())
    }

    /// The operator lists only objects with its label. A forced apply would take over any other
    /// object that happens to have the name, such as a user's own Service or Secret.
    async fn check_name_is_free(
        &self,
        api: &Api<DynamicObject>,
        name: &str,
    ) -> Result<(), CallError> {
        let Some(existing) = self.call(api.get_opt(name)).await? else { return Ok(()) };
        if existing.labels().contains_key(label::ENSEMBLE) {
            Err(CallError::AlreadyMade(name.into()))
        } else {
            Err(CallError::NameTaken)
        }
    }

    /// Replaces the Ensemble's status. Fails if the Ensemble has changed since it was read.
    pub async fn write_status(
        &self,
        read: &Ensemble,
        status: &EnsembleStatus,
    ) -> Result<(), Error> {
        let names = Names::from(read);
        let updated = Ensemble { status: Some(status.clone()), ..read.clone() };
        let api = self.api::<Ensemble>(&names.namespace);
        self.call(api.replace_status(&names.ensemble, &PostParams::default(), &updated))
            .await
            .map_err(|error| error.during("write the status"))?;
        Ok(())
    }

    /// Sets a pod's `Ready` condition to false, until its kubelet next reports on it. Fails if the
    /// pod has changed since it was read.
    pub async fn mark_unready(&self, read: &Pod, reason: &str, message: &str) -> Result<(), Error> {
        let unready = PodCondition {
            type_: "Ready".into(),
            status: "False".into(),
            reason: Some(reason.into()),
            message: Some(message.into()),
            last_transition_time: Some(Time(Timestamp::now())),
            ..PodCondition::default()
        };
        let metadata =
            ObjectMeta { resource_version: read.resource_version(), ..ObjectMeta::default() };
        let status = PodStatus { conditions: Some(vec![unready]), ..PodStatus::default() };
        // A strategic patch merges conditions by their type, so the pod keeps its others.
        let patch = Patch::Strategic(json!({"metadata": metadata, "status": status}));
        let name = read.name_any();
        let api = self.api::<Pod>(&read.namespace().unwrap_or_default());
        self.call(api.patch_status(&name, &PatchParams::apply(OPERATOR), &patch))
            .await
            .map_err(|error| error.during(format_args!("mark {name} as not ready")))?;
        Ok(())
    }

    /// Records an Event on the Ensemble. A failure is only logged, as nothing depends on Events.
    pub async fn announce(&self, ensemble: &Ensemble, type_: EventType, reason: &str, note: &str) {
        let event = Event {
            type_,
            reason: reason.into(),
            note: Some(note[..note.floor_char_boundary(MAX_NOTE_BYTES)].into()),
            // The recorder folds Events together unless their actions differ, whatever their notes.
            action: note[..note.floor_char_boundary(MAX_ACTION_BYTES)].into(),
            secondary: None,
        };
        let outcome = self.call(self.recorder.publish(&event, &ensemble.object_ref(&()))).await;
        let outcome = outcome.map_err(|error| error.during("record an Event"));
        if let Err(error @ Error::Failed { .. }) = outcome {
            warn!("{}", with_causes(&error));
        }
    }

    fn api<K: Kind>(&self, namespace: &str) -> Api<K> {
        Api::namespaced(self.client.clone(), namespace)
    }

    async fn call<T>(&self, call: impl Future<Output = kube::Result<T>>) -> Result<T, CallError> {
        let _permit = self.calls.acquire().await;
        match tokio::time::timeout(DEADLINE, call).await {
            Ok(answer) => Ok(answer?),
            Err(_) => Err(CallError::TimedOut(DEADLINE)),
        }
    }
}
