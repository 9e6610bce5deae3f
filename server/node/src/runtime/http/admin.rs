//! The server's side of `consort_admin`.

use std::net::SocketAddr;
use std::time::Duration;

use axum::body::Bytes;
use axum::extract::{FromRequest, Request, State};
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use axum::routing::{get, post};
use axum::{Json, Router};
use consort_admin::{
    ADMIN_NAME, Addresses, Founding, HandOver, Membership, MembershipChange, Reason, Refusal,
    Status, route,
};
use consort_security::Tls;
use serde::de::DeserializeOwned;
use tokio::net::{TcpListener, TcpStream};
use tokio::time::timeout;

use super::connections;
use crate::runtime::handle::Handle;

const HANDSHAKE_LIMIT: Duration = Duration::from_secs(10);

pub(super) async fn serve(listener: TcpListener, tls: Tls, member: Handle) {
    let routes = Router::new()
        .route(route::STATUS, get(status))
        .route(route::FOUND, post(found))
        .route(route::MEMBERSHIP, post(change_membership))
        .route(route::HAND_OVER, post(hand_over))
        .route(route::ADDRESSES, post(hint_addresses))
        .route(route::BACKUP, get(backup))
        .fallback(async || Refused::invalid(StatusCode::NOT_FOUND, "there is no such route"))
        .with_state(member);
    connections::accept(listener, |stream, from| admit(stream, from, tls.clone(), routes.clone()))
        .await;
}

async fn admit(stream: TcpStream, from: SocketAddr, tls: Tls, routes: Router) {
    let handshake = timeout(HANDSHAKE_LIMIT, tls.accept(stream)).await;
    match handshake.unwrap_or_else(|elapsed| Err(elapsed.into())) {
        Ok((stream, Some(certificate))) if certificate.has_name(ADMIN_NAME) => {
            // On a task of its own, where newcomers cannot crowd out a backup that is under way.
            tokio::spawn(connections::serve(stream, routes));
        }
        Ok((stream, _)) => {
            let why = || format!("the caller's certificate does not carry the name {ADMIN_NAME}");
            tracing::warn!(%from, "refused an admin call: {}", why());
            let refuse = async move || Refused::invalid(StatusCode::FORBIDDEN, why());
            connections::serve(stream, Router::new().fallback(refuse)).await;
        }
        Err(error) => tracing::debug!(%from, "refused an admin connection: {error}"),
    }
}

async fn status(State(member): State<Handle>) -> Json<Status> {
    Json(member.status())
}

async fn found(State(member): State<Handle>, Body(founding): Body<Founding>) -> Answer<()> {
    Ok(Json(member.found(founding).await?))
}

async fn change_membership(
    State(member): State<Handle>,
    Body(change): Body<MembershipChange>,
) -> Answer<Membership> {
    Ok(Json(member.change_membership(change).await?))
}

async fn hand_over(State(member): State<Handle>, Body(request): Body<HandOver>) -> Answer<()> {
    Ok(Json(member.hand_over(request).await?))
}

async fn hint_addresses(
    State(member): State<Handle>,
    Body(addresses): Body<Addresses>,
) -> Json<()> {
    member.set_addresses(addresses);
    Json(())
}

async fn backup(State(member): State<Handle>) -> Result<axum::body::Body, Refused> {
    Ok(axum::body::Body::from_stream(member.backup().await?))
}

type Answer<T> = Result<Json<T>, Refused>;

/// A JSON body. Unlike [`Json`], it fails with a [`Refusal`].
struct Body<T>(T);

impl<T: DeserializeOwned> FromRequest<Handle> for Body<T> {
    type Rejection = Refused;

    async fn from_request(request: Request, member: &Handle) -> Result<Self, Refused> {
        let bytes = Bytes::from_request(request, member).await;
        let bytes = bytes.map_err(|error| Refused::invalid(error.status(), error.body_text()))?;
        let parsed = serde_json::from_slice(&bytes);
        parsed.map(Self).map_err(|error| Refused::invalid(StatusCode::BAD_REQUEST, error))
    }
}

pub(crate) struct Refused(StatusCode, Refusal);

impl Refused {
    fn invalid(code: StatusCode, message: impl ToString) -> Self {
        Self(code, Refusal { reason: Reason::Invalid, message: message.to_string() })
    }
}

impl From<Refusal> for Refused {
    fn from(refusal: Refusal) -> Self {
        let code = match refusal.reason {
            Reason::Invalid => StatusCode::BAD_REQUEST,
            Reason::StaleVersion | Reason::InProgress | Reason::NoQuorum => StatusCode::CONFLICT,
            Reason::NotLeader | Reason::Interrupted => StatusCode::SERVICE_UNAVAILABLE,
        };
        Self(code, refusal)
    }
}

impl IntoResponse for Refused {
    fn into_response(self) -> Response {
        (self.0, Json(self.1)).into_response()
    }
}
