//! The objects that an Ensemble is made of, as pure functions of its spec.
//!
//! A field that is `None` is not sent, but one that holds an empty list or map is. Under
//! server-side apply the operator owns what it sends, so the two are not the same.

mod config;
mod connect;
mod jobs;
mod members;
mod network;
mod pod;
mod server;

use std::collections::{BTreeMap, BTreeSet};

use k8s_openapi::ByteString;
use k8s_openapi::api::core::v1::{ConfigMap, Secret};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{LabelSelector, ObjectMeta, OwnerReference};
use kube::{Resource, ResourceExt};
use serde_json::json;

pub use self::config::ConfigError;
use crate::api::names::{Names, Set, part};
use crate::api::{Ensemble, EnsembleSpec, OPERATOR, Reclaim, label, request};
use crate::json::digest;
use crate::plan::{Home, Record, Requests, Wanted};

/// The key of the [`Record`] in its ConfigMap.
pub const RECORD_KEY: &str = "record.json";

/// The label that has a different value on every node.
const HOSTNAME_LABEL: &str = "kubernetes.io/hostname";
/// The label that names the program in a pod.
const APP_NAME_LABEL: &str = "app.kubernetes.io/name";

/// How this operator is installed.
#[derive(Clone, Debug)]
pub struct Installation {
    /// Its own image, which is also the members' default.
    pub image: String,
    /// The namespace that it runs in, from which NetworkPolicies must let it reach members.
    pub namespace: String,
    /// The cluster's DNS domain, such as `cluster.local`, for the names in certificates.
    pub cluster_domain: String,
    /// Tells this Kubernetes cluster from others: the fingerprints of its API server's roots.
    pub cluster: BTreeSet<String>,
}

/// An Ensemble with everything decided that its spec leaves open. Its methods render the objects.
pub struct Blueprint<'a> {
    /// The resource that the objects are rendered from, and that owns them.
    pub ensemble: &'a Ensemble,
    /// Short for `ensemble.spec`.
    pub spec: &'a EnsembleSpec,
    /// The operator that renders them.
    pub installation: &'a Installation,
    /// What the objects are called.
    pub names: Names,
    /// The image that members should run.
    pub image: String,
    /// What the Ensemble's annotations ask for.
    pub requests: Requests,
}

impl<'a> Blueprint<'a> {
    /// Reads the requests and picks the image. A new Ensemble has no `record` yet.
    pub fn new(
        ensemble: &'a Ensemble,
        record: Option<&Record>,
        installation: &'a Installation,
    ) -> Self {
        let requested =
            |key: &str| ensemble.annotations().get(key).filter(|value| !value.is_empty()).cloned();
        let last_restart = record.and_then(|record| record.handled.restart.clone());
        let requests = Requests {
            // The value is part of the pods' revision. Removing the annotation must not change
            // that, or it would restart every member.
            restart: requested(request::RESTART).or(last_restart.clone()),
            replace: requested(request::REPLACE),
            recover: requested(request::RECOVER),
            backup: requested(request::BACKUP),
        };

        let is_restart_requested = requests.restart != last_restart;
        let recorded_image = record.and_then(|record| record.default_image.as_ref());
        let default_image = match recorded_image {
            // Upgrading the operator must restart nothing, so members keep the image that they
            // have until a user asks for a restart.
            Some(image) if !is_restart_requested => image,
            _ => &installation.image,
        };
        let image = ensemble.spec.image.as_ref().unwrap_or(default_image).clone();

        let names = Names::from(ensemble);
        Self { ensemble, spec: &ensemble.spec, installation, names, image, requests }
    }

    /// The little that planning needs to know of the spec.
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
            restore: self.spec.restore.as_ref().map(digest),
            requests: self.requests.clone(),
        }
    }

    /// The ConfigMap that stores `record`.
    pub fn record(&self, record: &Record) -> ConfigMap {
        let text = format!("{:#}", json!(record));
        ConfigMap {
            metadata: self.metadata(self.names.of(part::RECORD)),
            data: Some(string_map([(RECORD_KEY, &text)])),
            ..ConfigMap::default()
        }
    }

    /// The TLS Secret of one [`part`], which holds these files.
    pub fn secret(&self, part: &str, files: &BTreeMap<&str, String>) -> Secret {
        let mut metadata = self.metadata(self.names.of(part));
        if part::FOR_CLIENTS.contains(&part) {
            // As with claims, upkeep gives it an owner only if the data goes with the Ensemble.
            metadata.owner_references = None;
        }
        let data = files
            .iter()
            .map(|(&name, text)| (name.to_owned(), ByteString(text.clone().into_bytes())));
        Secret {
            metadata,
            type_: Some("kubernetes.io/tls".into()),
            data: Some(data.collect()),
            ..Secret::default()
        }
    }

    /// A reference that has the garbage collector delete its holder along with the Ensemble.
    pub fn owner(&self) -> OwnerReference {
        OwnerReference {
            api_version: Ensemble::api_version(&()).into(),
            kind: Ensemble::kind(&()).into(),
            name: self.names.ensemble.clone(),
            uid: self.ensemble.uid().unwrap_or_default(),
            controller: Some(true),
            block_owner_deletion: None,
        }
    }

    /// The metadata that every object has.
    fn metadata(&self, name: String) -> ObjectMeta {
        self.metadata_with_labels(name, BTreeMap::new())
    }

    /// The operator's own labels take precedence, as it finds its objects by them.
    fn metadata_with_labels(&self, name: String, mut labels: StringMap) -> ObjectMeta {
        labels.extend(self.member_labels());
        labels.insert(label::MANAGED_BY.into(), OPERATOR.into());
        ObjectMeta {
            name: Some(name),
            namespace: Some(self.names.namespace.clone()),
            labels: Some(labels),
            owner_references: Some(vec![self.owner()]),
            ..ObjectMeta::default()
        }
    }

    /// The labels that select the pods of all members.
    fn member_labels(&self) -> StringMap {
        string_map([(label::ENSEMBLE, &self.names.ensemble)])
    }

    /// The labels that select the pods of all voters, or of all observers.
    fn role_labels(&self, set: Set) -> StringMap {
        string_map([(label::ENSEMBLE, &self.names.ensemble), (label::ROLE, set.role())])
    }
}

/// Labels, annotations, or the data of a ConfigMap.
type StringMap = BTreeMap<String, String>;

fn string_map<const N: usize>(entries: [(&str, &str); N]) -> StringMap {
    entries.into_iter().map(|(key, value)| (key.to_owned(), value.to_owned())).collect()
}

fn selector(labels: StringMap) -> LabelSelector {
    LabelSelector { match_labels: Some(labels), match_expressions: None }
}
