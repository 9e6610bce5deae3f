//! Calls to the API server. Each has a deadline, and only so many run at once.

use std::fmt::{self, Debug};
use std::time::Duration;

use jiff::Timestamp;
use k8s_openapi::NamespaceResourceScope;
use k8s_openapi::api::core::v1::Pod;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use kube::api::{
    ApiResource, DeleteParams, DynamicObject, EvictParams, GroupVersionKind, ListParams, Patch,
    PatchParams, PostParams, Preconditions,
};
use kube::runtime::events::{Event, EventType, Recorder};
use kube::{Api, Client, Resource, ResourceExt};
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use tokio::sync::Semaphore;
use tracing::warn;

use crate::api::names::Names;
use crate::api::{Ensemble, EnsembleStatus, OPERATOR, label};

const DEADLINE: Duration = Duration::from_secs(20);
/// Each call in flight holds a connection, and each connection holds buffers.
const MOST_CALLS: usize = 16;
/// The API server refuses an Event with a note of over 1,024 bytes.
const LONGEST_NOTE: usize = 1000;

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

#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// Something changed since it was read, and the next pass will see that.
    #[error("{0}")]
    Outdated(String),
    /// Refused for now, and for a good reason.
    #[error("{0}")]
    NotYet(String),
    #[error("{0}")]
    Failed(String),
}

impl Error {
    fn during(self, what: impl fmt::Display) -> Self {
        match self {
            Self::Failed(why) => Self::Failed(format!("Cannot {what}: {why}")),
            other => other,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Verb {
    Create,
    /// A server-side apply. Without a UID, it never takes over an object that exists.
    Apply,
    Replace,
    /// A merge patch.
    Patch,
    Delete,
    /// Deletes a pod without waiting for its node.
    ForceDelete,
    Evict,
}

/// One change to one object. A UID or a version in its metadata is a precondition.
#[derive(Clone, Debug)]
pub struct Write {
    pub verb: Verb,
    pub object: Value,
}

impl Write {
    /// A write to exactly this object, and not to a successor of the same name.
    pub fn to<K: Kind>(verb: Verb, target: &K) -> Self {
        let object = json!({
            "apiVersion": K::api_version(&()),
            "kind": K::kind(&()),
            "metadata": {"name": target.name_any(), "uid": target.uid()},
        });
        Self { verb, object }
    }

    /// Sets the field at `path`.
    #[must_use]
    pub fn with(mut self, path: &[&str], value: impl Into<Value>) -> Self {
        *path.iter().fold(&mut self.object, |object, name| &mut object[name]) = value.into();
        self
    }

    /// Makes it fail unless the object is still as it was read.
    #[must_use]
    pub fn unless_changed(self, read: &impl Kind) -> Self {
        self.with(&["metadata", "uid"], read.uid())
            .with(&["metadata", "resourceVersion"], read.resource_version())
    }

    fn text(&self, pointer: &str) -> &str {
        self.object.pointer(pointer).and_then(Value::as_str).unwrap_or_default()
    }
}

impl fmt::Display for Write {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let verb = match self.verb {
            Verb::Create => "create",
            Verb::Apply | Verb::Replace | Verb::Patch => "write",
            Verb::Delete | Verb::ForceDelete => "delete",
            Verb::Evict => "evict",
        };
        write!(f, "{verb} {} {}", self.text("/kind"), self.text("/metadata/name"))
    }
}

pub struct Cluster {
    client: Client,
    recorder: Recorder,
    calls: Semaphore,
}

impl Cluster {
    pub fn new(client: Client) -> Self {
        let recorder = Recorder::new(client.clone(), OPERATOR.into());
        Self { client, recorder, calls: Semaphore::new(MOST_CALLS) }
    }

    pub async fn ensemble(&self, names: &Names) -> Result<Ensemble, Error> {
        let api = self.api::<Ensemble>(&names.namespace);
        let found = self.call(api.get_opt(&names.ensemble)).await?;
        found.ok_or_else(|| Error::Outdated("the Ensemble is gone".into()))
    }

    /// The objects of one kind that carry the Ensemble's label, as they are now.
    pub async fn list<K: Kind>(&self, names: &Names) -> Result<Vec<K>, Error> {
        let labelled =
            ListParams::default().labels(&format!("{}={}", label::ENSEMBLE, names.ensemble));
        let list = self.call(self.api::<K>(&names.namespace).list(&labelled)).await;
        Ok(list.map_err(|error| error.during(format_args!("list {}", K::plural(&()))))?.items)
    }

    pub async fn write(&self, namespace: &str, write: &Write) -> Result<(), Error> {
        self.try_write(namespace, write, false).await.map_err(|error| error.during(write))
    }

    /// Fails as [`Self::write`] would, and changes nothing.
    pub async fn rehearse(&self, namespace: &str, write: &Write) -> Result<(), Error> {
        self.try_write(namespace, write, true).await.map_err(|error| error.during(write))
    }

    async fn try_write(&self, namespace: &str, write: &Write, dry_run: bool) -> Result<(), Error> {
        let (name, uid) = (write.text("/metadata/name"), write.text("/metadata/uid"));
        let api_version = write.text("/apiVersion");
        let (group, version) = api_version.split_once('/').unwrap_or(("", api_version));
        let resource =
            ApiResource::from_gvk(&GroupVersionKind::gvk(group, version, write.text("/kind")));
        let api = Api::<DynamicObject>::namespaced_with(self.client.clone(), namespace, &resource);
        let object = || {
            serde_json::from_value(write.object.clone()).map_err(|e| Error::Failed(e.to_string()))
        };
        if uid.is_empty()
            && let Some(existing) = self.call(api.get_opt(name)).await?
        {
            return Err(match existing.labels().contains_key(label::ENSEMBLE) {
                true => Error::Outdated(format!("{name} exists")),
                false => Error::Failed("that name is taken by an object of someone else's".into()),
            });
        }
        let post = PostParams { field_manager: Some(OPERATOR.into()), dry_run };
        let patch = PatchParams { dry_run, ..PatchParams::apply(OPERATOR) };
        let version = write.object["metadata"]["resourceVersion"].as_str();
        let only =
            Preconditions { uid: Some(uid.into()), resource_version: version.map(Into::into) };
        let delete = DeleteParams { dry_run, ..DeleteParams::background().preconditions(only) };
        match write.verb {
            Verb::Create => self.call(api.create(&post, &object()?)).await.map(drop),
            Verb::Replace => self.call(api.replace(name, &post, &object()?)).await.map(drop),
            Verb::Apply => self
                .call(api.patch(name, &patch.force(), &Patch::Apply(&write.object)))
                .await
                .map(drop),
            Verb::Patch => {
                self.call(api.patch(name, &patch, &Patch::Merge(&write.object))).await.map(drop)
            }
            Verb::Delete => self.call(api.delete(name, &delete)).await.map(drop),
            Verb::ForceDelete => {
                self.call(api.delete(name, &delete.grace_period(0))).await.map(drop)
            }
            Verb::Evict => {
                let params = EvictParams { delete_options: Some(delete), ..EvictParams::default() };
                self.call(self.api::<Pod>(namespace).evict(name, &params)).await.map(drop)
            }
        }
    }

    /// Fails if the Ensemble has changed since it was read.
    pub async fn write_status(
        &self,
        read: &Ensemble,
        status: &EnsembleStatus,
    ) -> Result<(), Error> {
        let names = Names::from(read);
        let updated = Ensemble { status: Some(status.clone()), ..read.clone() };
        let (api, params) = (self.api::<Ensemble>(&names.namespace), PostParams::default());
        let written = self.call(api.replace_status(&names.ensemble, &params, &updated)).await;
        written.map(drop).map_err(|error| error.during("write the status"))
    }

    /// Sets a pod's `Ready` condition to false, until its kubelet next reports on it. Fails if the
    /// pod has changed since it was read.
    pub async fn mark_unready(&self, read: &Pod, reason: &str, message: &str) -> Result<(), Error> {
        let patch = Patch::Strategic(json!({
            "metadata": {"resourceVersion": read.resource_version()},
            "status": {"conditions": [{
                "type": "Ready",
                "status": "False",
                "reason": reason,
                "message": message,
                "lastTransitionTime": Time(Timestamp::now()),
            }]},
        }));
        let (name, params) = (read.name_any(), PatchParams::apply(OPERATOR));
        let api = self.api::<Pod>(&read.namespace().unwrap_or_default());
        let written = self.call(api.patch_status(&name, &params, &patch)).await;
        written.map(drop).map_err(|error| error.during(format_args!("mark {name} as not ready")))
    }

    pub async fn announce(&self, ensemble: &Ensemble, type_: EventType, reason: &str, note: &str) {
        let event = Event {
            type_,
            reason: reason.into(),
            note: Some(note[..note.floor_char_boundary(LONGEST_NOTE)].into()),
            // The recorder folds Events together unless their actions differ, whatever their notes.
            action: note[..note.floor_char_boundary(128)].into(),
            secondary: None,
        };
        if let Err(Error::Failed(error)) =
            self.call(self.recorder.publish(&event, &ensemble.object_ref(&()))).await
        {
            warn!("Cannot record an Event: {error}");
        }
    }

    fn api<K: Kind>(&self, namespace: &str) -> Api<K> {
        Api::namespaced(self.client.clone(), namespace)
    }

    async fn call<T>(&self, call: impl Future<Output = kube::Result<T>>) -> Result<T, Error> {
        let _turn = self.calls.acquire().await;
        let late = |_| Error::Failed(format!("the API server gave no answer in {DEADLINE:?}"));
        tokio::time::timeout(DEADLINE, call).await.map_err(late)?.map_err(|error| match error {
            kube::Error::Api(status) => match status.code {
                404 | 409 => Error::Outdated(status.message),
                // Nothing can be made in a namespace that is being deleted, and nothing needs to be.
                403 if status.message.ends_with("because it is being terminated") => {
                    Error::NotYet(status.message)
                }
                429 => Error::NotYet(status.message),
                _ => Error::Failed(status.message),
            },
            other => Error::Failed(other.to_string()),
        })
    }
}
