//! An Ensemble's Kubernetes objects, from the API server or from a cache that watches fill.

use std::sync::Arc;

use futures::StreamExt;
use futures::channel::mpsc::UnboundedSender;
use k8s_openapi::api::apps::v1::StatefulSet;
use k8s_openapi::api::batch::v1::{CronJob, Job};
use k8s_openapi::api::core::v1::{
    ConfigMap, Node, PersistentVolumeClaim, Pod, PodSpec, Secret, Service,
};
use k8s_openapi::api::networking::v1::NetworkPolicy;
use k8s_openapi::api::policy::v1::PodDisruptionBudget;
use kube::api::{ObjectMeta, PartialObjectMeta};
use kube::runtime::reflector::{self, ObjectRef, Store};
use kube::runtime::{WatchStreamExt, watcher};
use kube::{Api, Client, Resource, ResourceExt};
use serde::de::DeserializeOwned;
use tracing::warn;

use crate::api::names::Names;
use crate::api::{Ensemble, label};
use crate::causes::with_causes;
use crate::cluster::{Cluster, Error, Kind, Verb, Write};

/// Declares each kind once, with what to drop from it before it is cached.
macro_rules! kinds {
    ($($field:ident: $kind:ty = $trim:expr,)*) => {
        /// The objects that carry one Ensemble's label.
        #[derive(Clone, Default)]
        pub struct Objects {
            $(
                #[doc = concat!("Those of the kind `", stringify!($kind), "`, in no order.")]
                pub $field: Vec<Arc<$kind>>,
            )*
        }

        impl Objects {
            /// Lists them whole and as they are now, with one call to the API server for each kind.
            pub async fn fetch(cluster: &Cluster, names: &Names) -> Result<Self, Error> {
                let ($($field,)*) = futures::try_join!($(Box::pin(cluster.list::<$kind>(names)),)*)?;
                Ok(Self { $($field: $field.into_iter().map(Arc::new).collect(),)* })
            }

            /// Every object's metadata.
            pub fn metadata(&self) -> impl Iterator<Item = &ObjectMeta> {
                std::iter::empty()$(.chain(self.$field.iter().map(|object| &object.metadata)))*
            }

            /// An empty patch of each object that `is_chosen`.
            pub fn patches(&self, is_chosen: impl Fn(&str, &ObjectMeta) -> bool) -> Vec<Write> {
                let mut patches = Vec::new();
                $(for object in &self.$field {
                    if is_chosen(&<$kind>::kind(&()), &object.metadata) {
                        patches.push(Write::to(Verb::Patch, &**object).unless_changed(&**object));
                    }
                })*
                patches
            }
        }

        /// The objects of every Ensemble in one namespace, or in all.
        pub struct Cache {
            $($field: Store<$kind>,)*
        }

        impl Cache {
            /// Returns once it is full. From then on it names each Ensemble whose objects change.
            pub async fn watch(scope: &Scope, changed: &Changes) -> Self {
                let ($($field,)*) = futures::join!($(scope.parts::<$kind>($trim, changed),)*);
                Self { $($field,)* }
            }

            /// One Ensemble's objects. They may be out of date, and lack the parts that are not cached.
            pub fn of(&self, names: &Names) -> Objects {
                Objects { $($field: self.$field.state_filter(|it| is_of(&it.metadata, names)),)* }
            }
        }
    };
}

kinds! {
    pods: Pod = |pod| {
        let node_name = pod.spec.take().and_then(|spec| spec.node_name);
        pod.spec = Some(PodSpec { node_name, ..PodSpec::default() });
    },
    sets: StatefulSet = |set| {
        if let Some(spec) = &mut set.spec {
            spec.template = Default::default();
            spec.volume_claim_templates = None;
        }
    },
    claims: PersistentVolumeClaim = |_| {},
    budgets: PodDisruptionBudget = |_| {},
    config_maps: ConfigMap = |_| {},
    secrets: Secret = |_| {},
    services: Service = |_| {},
    policies: NetworkPolicy = |_| {},
    cron_jobs: CronJob = |_| {},
    jobs: Job = |job| job.spec = None,
}

/// The object of this name, if it is among them.
pub fn named<'a, K: Kind>(objects: &'a [Arc<K>], name: &str) -> Option<&'a K> {
    objects.iter().map(Arc::as_ref).find(|object| object.meta().name.as_deref() == Some(name))
}

fn is_of(metadata: &ObjectMeta, names: &Names) -> bool {
    metadata.namespace.as_ref() == Some(&names.namespace)
        && metadata.labels.as_ref().and_then(|it| it.get(label::ENSEMBLE)) == Some(&names.ensemble)
}

/// Takes each Ensemble that needs a pass because it, or one of its objects, has changed.
pub type Changes = UnboundedSender<ObjectRef<Ensemble>>;
/// The cluster's nodes, as [`watch_nodes`] keeps them.
pub type Nodes = Store<PartialObjectMeta<Node>>;

/// Where to watch.
pub struct Scope {
    /// The connection to the API server.
    pub client: Client,
    /// `None` for all namespaces.
    pub namespace: Option<String>,
}

impl Scope {
    /// Watches the Ensembles themselves, and returns once it has them all.
    pub async fn ensembles(&self, changed: &Changes) -> Store<Ensemble> {
        let changed = changed.clone();
        let tell = move |ensemble: &_| drop(changed.unbounded_send(ObjectRef::from_obj(ensemble)));
        mirror(self.api(), watcher::Config::default(), |_| {}, tell).await
    }

    async fn parts<K: Kind>(&self, trim: fn(&mut K), changed: &Changes) -> Store<K> {
        let changed = changed.clone();
        let tell = move |part: &K| {
            if let Some((name, namespace)) =
                part.labels().get(label::ENSEMBLE).zip(part.namespace())
            {
                drop(changed.unbounded_send(ObjectRef::new(name).within(&namespace)));
            }
        };
        mirror(self.api(), watcher::Config::default().labels(label::ENSEMBLE), trim, tell).await
    }

    /// Reaches the objects of one kind in this scope.
    pub fn api<K: Kind>(&self) -> Api<K> {
        match &self.namespace {
            Some(namespace) => Api::namespaced(self.client.clone(), namespace),
            None => Api::all(self.client.clone()),
        }
    }
}

/// The nodes, with nothing but their zones.
pub async fn watch_nodes(client: Client) -> Nodes {
    let trim = |node: &mut PartialObjectMeta<Node>| {
        node.metadata.annotations = None;
        node.labels_mut().retain(|key, _| key == label::ZONE);
    };
    mirror(Api::all(client), watcher::Config::default().labels(label::ZONE), trim, |_| {}).await
}

/// Keeps a store current for as long as the process lives, and returns it once it is full.
async fn mirror<K>(
    api: Api<K>,
    config: watcher::Config,
    trim: fn(&mut K),
    on_change: impl Fn(&K) + Send + 'static,
) -> Store<K>
where
    K: Resource<DynamicType = ()>
        + Clone
        + std::fmt::Debug
        + DeserializeOwned
        + Send
        + Sync
        + 'static,
{
    let (store, writer) = reflector::store();
    let events = watcher(api, config.page_size(100)).default_backoff().modify(move |object| {
        object.meta_mut().managed_fields = None;
        trim(object);
    });
    tokio::spawn(events.reflect(writer).touched_objects().for_each(move |event| {
        match event {
            Ok(object) => on_change(&object),
            Err(error) => warn!("Cannot watch {}: {}", K::plural(&()), with_causes(&error)),
        }
        std::future::ready(())
    }));
    // It fails only if the task has ended, which it does only with the process.
    drop(store.wait_until_ready().await);
    store
}
