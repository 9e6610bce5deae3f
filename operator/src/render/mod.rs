//! The objects that an Ensemble is made of, as pure functions of its spec.

mod config;
mod connect;
mod members;
mod network;
mod pod;
mod tasks;

use std::collections::{BTreeMap, BTreeSet};

use k8s_openapi::ByteString;
use k8s_openapi::api::core::v1::{ConfigMap, Secret};
use kube::{Resource, ResourceExt};
use serde_json::{Value, json};

use crate::api::names::{Names, Set, part};
use crate::api::{Ensemble, EnsembleSpec, Reclaim, label, request};
use crate::json::{digest, without_nulls};
use crate::plan::{Home, Record, Requests, Wanted};

/// The key of the [`Record`] in its ConfigMap.
pub const RECORD_KEY: &str = "record.json";

/// How this operator is installed.
#[derive(Clone, Debug)]
pub struct Installation {
    /// Its own image, which is also the members' default.
    pub image: String,
    pub namespace: String,
    pub cluster_domain: String,
    /// Tells this Kubernetes cluster from others: the fingerprints of its API server's roots.
    pub cluster: BTreeSet<String>,
}

/// An Ensemble with everything decided that its spec leaves open.
pub struct Blueprint<'a> {
    pub ensemble: &'a Ensemble,
    pub spec: &'a EnsembleSpec,
    pub installation: &'a Installation,
    pub names: Names,
    pub image: String,
    pub requests: Requests,
}

impl<'a> Blueprint<'a> {
    pub fn new(
        ensemble: &'a Ensemble,
        record: Option<&Record>,
        installation: &'a Installation,
    ) -> Self {
        let asked =
            |key: &str| ensemble.annotations().get(key).filter(|it| !it.is_empty()).cloned();
        let restarted = record.and_then(|record| record.handled.restart.clone());
        let requests = Requests {
            // Taking the annotation away is no request.
            restart: asked(request::RESTART).or(restarted.clone()),
            replace: asked(request::REPLACE),
            recover: asked(request::RECOVER),
            backup: asked(request::BACKUP),
        };
        let held = record.and_then(|record| record.default_image.as_ref());
        let held = held.filter(|_| requests.restart == restarted);
        let image = ensemble.spec.image.as_ref().or(held).unwrap_or(&installation.image).clone();
        let names = Names::from(ensemble);
        Self { ensemble, spec: &ensemble.spec, installation, names, image, requests }
    }

    pub fn wanted(&self) -> Wanted {
        Wanted {
            names: self.names.clone(),
            home: Home {
                cluster: self.installation.cluster.clone(),
                namespace: self.names.namespace.clone(),
                name: self.names.ensemble.clone(),
                uid: self.ensemble.uid().unwrap_or_default(),
            },
            voters: self.spec.replicas,
            observers: self.spec.observers.replicas,
            voter_revision: self.revision(Set::Voter(1)),
            observer_revision: self.revision(Set::Observers),
            default_image: self.spec.image.is_none().then(|| self.image.clone()),
            stopped: self.spec.stopped,
            may_delete_claims: self.spec.storage.reclaim == Reclaim::Delete,
            can_back_up: self.spec.backup.is_some(),
            restore: self.spec.restore.as_ref().map(|restore| digest(json!(restore))),
            requests: self.requests.clone(),
        }
    }

    pub fn record(&self, record: &Record) -> Value {
        let data = json!({RECORD_KEY: format!("{:#}", json!(record))});
        self.object::<ConfigMap>(&self.names.of(part::RECORD), json!({"data": data}))
    }

    pub fn secret(&self, part: &str, files: &BTreeMap<&str, String>) -> Value {
        let data = files.iter().map(|(name, text)| (name, ByteString(text.clone().into())));
        let body = json!({"type": "kubernetes.io/tls", "data": BTreeMap::from_iter(data)});
        let mut secret = self.object::<Secret>(&self.names.of(part), body);
        if part::FOR_CLIENTS.contains(&part) {
            // As with claims, upkeep gives it an owner only if the data goes with the Ensemble.
            secret["metadata"]["ownerReferences"].take();
        }
        without_nulls(secret)
    }

    /// A reference that has the garbage collector delete its holder along with the Ensemble.
    pub fn owner(&self) -> Value {
        json!({
            "apiVersion": Ensemble::api_version(&()),
            "kind": Ensemble::kind(&()),
            "name": self.names.ensemble,
            "uid": self.ensemble.uid(),
            "controller": true,
        })
    }

    /// Completes `body`, which may bring labels and annotations of its own.
    fn object<K: Resource<DynamicType = ()>>(&self, name: &str, mut body: Value) -> Value {
        body["apiVersion"] = K::api_version(&()).into();
        body["kind"] = K::kind(&()).into();
        let metadata = &mut body["metadata"];
        metadata["name"] = name.into();
        metadata["namespace"] = self.names.namespace.as_str().into();
        metadata["ownerReferences"] = json!([self.owner()]);
        metadata["labels"][label::ENSEMBLE] = self.names.ensemble.as_str().into();
        metadata["labels"][label::MANAGED_BY] = crate::api::OPERATOR.into();
        without_nulls(body)
    }

    fn members_selector(&self) -> Value {
        json!({label::ENSEMBLE: self.names.ensemble})
    }

    fn role_selector(&self, set: Set) -> Value {
        json!({label::ENSEMBLE: self.names.ensemble, label::ROLE: set.role()})
    }
}
