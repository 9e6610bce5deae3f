//! The plain port. Nothing here changes anything, or shows a znode.

use axum::extract::State;
use axum::http::{StatusCode, header};
use axum::response::IntoResponse;
use axum::routing::get;
use axum::{Json, Router};
use consort_admin::Status;
use tokio::net::TcpListener;

use super::{Slot, connections};
use crate::runtime::handle::Handle;
use crate::runtime::metrics;

type Answer<T> = Result<T, (StatusCode, &'static str)>;

pub(super) async fn serve(listener: TcpListener, slot: Slot) {
    let routes = Router::new()
        .route("/", get("/healthz\n/metrics\n/readyz\n/status\n"))
        .route("/healthz", get(health))
        .route("/metrics", get(metrics))
        .route("/readyz", get(readiness))
        .route("/status", get(status))
        .with_state(slot);
    connections::accept(listener, |stream, _| connections::serve(stream, routes.clone())).await;
}

/// A restart cures neither a long recovery nor a missing quorum, so neither is ill health.
async fn health(State(slot): State<Slot>) -> Answer<&'static str> {
    verdict(slot.get().is_none_or(Handle::is_alive), "the member is stuck\n")
}

async fn readiness(State(slot): State<Slot>) -> Answer<&'static str> {
    verdict(started(&slot)?.status().serving, "the member is not serving\n")
}

async fn status(State(slot): State<Slot>) -> Answer<Json<Status>> {
    Ok(Json(started(&slot)?.status()))
}

async fn metrics(State(slot): State<Slot>) -> Answer<impl IntoResponse> {
    let page = metrics::render(started(&slot)?);
    let page = page.or(Err((StatusCode::INTERNAL_SERVER_ERROR, "cannot encode the metrics\n")))?;
    Ok(([(header::CONTENT_TYPE, prometheus::TEXT_FORMAT)], page))
}

fn started(slot: &Slot) -> Answer<&Handle> {
    slot.get().ok_or((StatusCode::SERVICE_UNAVAILABLE, "the member is loading its data\n"))
}

fn verdict(is_good: bool, otherwise: &'static str) -> Answer<&'static str> {
    is_good.then_some("ok\n").ok_or((StatusCode::SERVICE_UNAVAILABLE, otherwise))
}
