//! Whole passes against an API server in memory. It runs no pods, so no member is ever called.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};

use axum::extract::State;
use axum::http::{Method, StatusCode, Uri};
use axum::{Json, Router};
use consort_admin::PlainClient;
use consort_operator::api::names::{Names, part};
use consort_operator::api::{Ensemble, EnsembleStatus, label};
use consort_operator::cluster::Cluster;
use consort_operator::controller::{Outcome, Reconciler};
use consort_operator::observe::Objects;
use kube::Resource;
use serde_json::{Value, json};

use crate::fixture::{INSTALLATION, ensemble};

#[derive(Default)]
struct ApiServer {
    /// By their paths.
    objects: BTreeMap<String, Value>,
    /// Calls with this method on StatefulSets are forbidden.
    forbidden: Option<Method>,
}

async fn serve(
    State(server): State<Arc<Mutex<ApiServer>>>,
    method: Method,
    uri: Uri,
    body: String,
) -> (StatusCode, Json<Value>) {
    let failure = |code: StatusCode| {
        // As in "NotFound".
        let reason = code.canonical_reason().unwrap().replace(' ', "");
        let status = json!({"code": code.as_u16(), "reason": reason, "message": reason});
        (code, Json(status))
    };
    let ApiServer { objects, forbidden } = &mut *server.lock().unwrap();
    let path = uri.path().trim_end_matches("/status");
    if path.ends_with("/statefulsets") && forbidden.as_ref() == Some(&method) {
        return failure(StatusCode::FORBIDDEN);
    }
    if method == Method::GET {
        if uri.query().is_some_and(|query| query.contains("labelSelector")) {
            let items = objects.iter().filter(|(key, _)| key.starts_with(path)).map(|(_, it)| it);
            return (StatusCode::OK, Json(json!({"metadata": {}, "items": Vec::from_iter(items)})));
        }
        return match objects.get(path) {
            Some(object) => (StatusCode::OK, Json(object.clone())),
            None => failure(StatusCode::NOT_FOUND),
        };
    }
    let mut object: Value = serde_json::from_str(&body).unwrap();
    let key = match method {
        Method::POST => format!("{path}/{}", object["metadata"]["name"].as_str().unwrap_or("")),
        _ => path.to_owned(),
    };
    // The only merge patches that these passes make are checks, which change nothing.
    let is_merge_patch = method == Method::PATCH && !uri.to_string().contains("force=true");
    if !is_merge_patch {
        if object["metadata"]["uid"].is_null() {
            object["metadata"]["uid"] = key.clone().into();
        }
        objects.insert(key, object.clone());
    }
    (StatusCode::OK, Json(object))
}

struct Operator {
    server: Arc<Mutex<ApiServer>>,
    cluster: Cluster,
    reconciler: Reconciler,
    names: Names,
}

impl Operator {
    /// With one new Ensemble of three voters.
    fn new() -> Self {
        // It fails only if another test has installed the provider.
        drop(rustls::crypto::aws_lc_rs::default_provider().install_default());
        let ensemble = ensemble(json!({}));
        let path = format!("{}/zk", Ensemble::url_path(&(), Some("apps")));
        let objects = BTreeMap::from([(path, json!(ensemble))]);
        let server = Arc::new(Mutex::new(ApiServer { objects, forbidden: None }));
        let routes = Router::new().fallback(serve).with_state(server.clone());
        let client = kube::Client::new(routes, "apps");
        let cluster = || Cluster::new(client.clone());
        let plain = PlainClient::new().unwrap();
        let reconciler = Reconciler::new(cluster(), plain, INSTALLATION.clone(), None);
        Self { server, cluster: cluster(), reconciler, names: Names::from(&ensemble) }
    }

    async fn objects(&self) -> Objects {
        Objects::fetch(&self.cluster, &self.names).await.unwrap()
    }

    async fn pass(&self, cached: Objects) -> Outcome {
        let ensemble = self.cluster.ensemble(&self.names).await.unwrap();
        self.reconciler.reconcile(Arc::new(ensemble), cached).await
    }

    /// Makes passes until the next one is to create the StatefulSets.
    async fn prepare(&self) {
        for _ in 0..10 {
            let objects = self.objects().await;
            if !objects.budgets.is_empty() {
                return assert!(objects.sets.is_empty());
            }
            assert!(!self.pass(objects).await.failed, "{:?}", self.status().await);
        }
        panic!("no budget is ever made: {:?}", self.status().await);
    }

    async fn status(&self) -> EnsembleStatus {
        self.cluster.ensemble(&self.names).await.unwrap().status.unwrap()
    }

    async fn message(&self, type_: &str) -> String {
        self.status().await.condition(type_).unwrap().message.clone()
    }
}

#[tokio::test]
async fn a_pass_that_takes_a_step_reports_what_holds_after_it() {
    let operator = Operator::new();
    operator.prepare().await;
    operator.pass(operator.objects().await).await;

    assert_eq!(operator.objects().await.sets.len(), 3);
    assert_eq!(
        operator.message("Progressing").await,
        "Waiting: zk-voter-1-0 has no pod; zk-voter-2-0 has no pod; zk-voter-3-0 has no pod"
    );
}

#[tokio::test]
async fn a_cache_that_lags_behind_a_step_does_not_put_that_step_back_into_the_status() {
    let operator = Operator::new();
    operator.prepare().await;
    let before_the_step = operator.objects().await;
    operator.pass(before_the_step.clone()).await;
    operator.pass(before_the_step).await;
    assert!(operator.message("Progressing").await.starts_with("Waiting: zk-voter-1-0 has no pod"));
}

#[tokio::test]
async fn a_step_that_fails_stays_in_the_status_beside_its_cause() {
    for (method, attempt) in [(Method::POST, "create StatefulSet"), (Method::GET, "list")] {
        let operator = Operator::new();
        operator.prepare().await;
        let cached = operator.objects().await;
        operator.server.lock().unwrap().forbidden = Some(method);

        assert!(operator.pass(cached).await.failed);
        assert!(operator.message("Progressing").await.starts_with("Scaling zk-voter-1 to 1"));
        let failure = operator.message("Degraded").await;
        assert!(failure.contains(attempt) && failure.contains("Forbidden"), "{failure}");
    }
}

#[tokio::test]
async fn a_record_that_cannot_be_read_stops_the_upkeep_too() {
    let operator = Operator::new();
    operator.prepare().await;
    {
        let objects = &mut operator.server.lock().unwrap().objects;
        let record = objects.get_mut("/api/v1/namespaces/apps/configmaps/zk-record").unwrap();
        for text in record["data"].as_object_mut().unwrap().values_mut() {
            *text = "{ edited by hand".into();
        }
        let job = json!({
            "apiVersion": "batch/v1",
            "kind": "Job",
            "metadata": {"name": "zk-seed-1", "uid": "job", "labels": {label::TASK: part::SEED}},
        });
        objects.insert("/apis/batch/v1/namespaces/apps/jobs/zk-seed-1".into(), job);
    }
    let besides_the_ensemble = || {
        let mut objects = operator.server.lock().unwrap().objects.clone();
        objects.retain(|path, _| !path.contains("/ensembles/") && !path.contains("/events"));
        objects
    };
    let before = besides_the_ensemble();
    operator.pass(operator.objects().await).await;

    assert_eq!(operator.status().await.condition("Degraded").unwrap().reason, "InvalidSpec");
    assert_eq!(besides_the_ensemble(), before);
}
