//! Accepting connections, and speaking HTTP/1.1 on one.

use std::collections::VecDeque;
use std::net::SocketAddr;
use std::time::Duration;

use axum::Router;
use hyper::server::conn::http1;
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::service::TowerToHyperService;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::{TcpListener, TcpStream};
use tokio::task::JoinHandle;

const MAX_CONNECTIONS: usize = 128;
const MAX_HEADER_BYTES: usize = 32 << 10;
/// Longer than clients keep a pooled connection, so that none sends a request as we close.
const IDLE_LIMIT: Duration = Duration::from_secs(120);

/// Runs `each` for every connection. At the limit the oldest makes way: if the newest were turned
/// away instead, idle connections could fail a liveness probe.
pub(super) async fn accept<F>(listener: TcpListener, each: impl Fn(TcpStream, SocketAddr) -> F)
where
    F: Future<Output = ()> + Send + 'static,
{
    let mut open = VecDeque::<JoinHandle<()>>::new();
    loop {
        let (stream, from) = crate::runtime::net::accept(&listener).await;
        open.retain(|task| !task.is_finished());
        if open.len() == MAX_CONNECTIONS
            && let Some(oldest) = open.pop_front()
        {
            oldest.abort();
        }
        open.push_back(tokio::spawn(each(stream, from)));
    }
}

pub(super) async fn serve(stream: impl AsyncRead + AsyncWrite + Unpin, routes: Router) {
    let served = http1::Builder::new()
        .timer(TokioTimer::new())
        .header_read_timeout(IDLE_LIMIT)
        .max_buf_size(MAX_HEADER_BYTES)
        .serve_connection(TokioIo::new(stream), TowerToHyperService::new(routes));
    if let Err(error) = served.await {
        tracing::debug!("an HTTP connection ended: {error}");
    }
}
