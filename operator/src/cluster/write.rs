//! A change to one object, as a value. Code that decides on changes needs no API server.

use std::fmt;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::OwnerReference;
use kube::ResourceExt;
use kube::api::{ApiResource, GroupVersionKind};
use serde::Serialize;
use serde_json::{Value, json};

use super::Kind;

/// How a [`Write`] changes its object.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Verb {
    /// Makes an object that does not exist yet.
    Create,
    /// A server-side apply. Without a UID, it never takes over an object that exists.
    Apply,
    /// Overwrites the whole object.
    Replace,
    /// A merge patch.
    Patch,
    /// Deletes the object, and leaves what it owns to the garbage collector.
    Delete,
    /// Deletes a pod without waiting for its node.
    ForceDelete,
    /// Deletes a pod only if its disruption budget allows that.
    Evict,
}

/// One change to one object. A UID or a version in its metadata is a precondition.
#[derive(Clone, Debug)]
pub struct Write {
    /// What to do.
    pub verb: Verb,
    /// The whole object, or its kind and name with the fields that a patch sets.
    pub object: Value,
}

impl Write {
    /// A write that sends the whole of `object`.
    pub fn new<K: Kind + Serialize>(verb: Verb, object: &K) -> Self {
        Self { verb, object: json!(object) }
    }

    /// A write to exactly this object, and not to a successor of the same name.
    pub fn to<K: Kind>(verb: Verb, target: &K) -> Self {
        let object = json!({
            "apiVersion": K::api_version(&()),
            "kind": K::kind(&()),
            "metadata": {"name": target.name_any(), "uid": target.uid()},
        });
        Self { verb, object }
    }

    /// Sets the fields that `changes` has on exactly this object, and leaves the rest alone.
    pub fn patch<K: Kind + Serialize>(target: &K, mut changes: K) -> Self {
        changes.meta_mut().name = Some(target.name_any());
        changes.meta_mut().uid = target.uid();
        Self::new(Verb::Patch, &changes)
    }

    /// Sets the field at `path`.
    #[must_use]
    pub fn with(mut self, path: &[&str], value: impl Into<Value>) -> Self {
        let mut field = &mut self.object;
        for name in path {
            field = &mut field[name];
        }
        *field = value.into();
        self
    }

    /// Sets the whole list of owners.
    #[must_use]
    pub fn with_owners(self, owners: &[OwnerReference]) -> Self {
        self.with(&["metadata", "ownerReferences"], json!(owners))
    }

    /// Makes it fail unless the object is still as it was read.
    #[must_use]
    pub fn unless_changed(self, read: &impl Kind) -> Self {
        self.with(&["metadata", "uid"], read.uid())
            .with(&["metadata", "resourceVersion"], read.resource_version())
    }

    pub(super) fn name(&self) -> &str {
        self.object["metadata"]["name"].as_str().unwrap_or_default()
    }

    /// `None` if the object is meant to be a new one.
    pub(super) fn uid(&self) -> Option<&str> {
        self.object["metadata"]["uid"].as_str().filter(|uid| !uid.is_empty())
    }

    pub(super) fn resource_version(&self) -> Option<&str> {
        self.object["metadata"]["resourceVersion"].as_str()
    }

    pub(super) fn resource(&self) -> ApiResource {
        let api_version = self.object["apiVersion"].as_str().unwrap_or_default();
        // The core group has no name.
        let (group, version) = api_version.split_once('/').unwrap_or(("", api_version));
        ApiResource::from_gvk(&GroupVersionKind::gvk(group, version, self.kind()))
    }

    fn kind(&self) -> &str {
        self.object["kind"].as_str().unwrap_or_default()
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
        write!(f, "{verb} {} {}", self.kind(), self.name())
    }
}
