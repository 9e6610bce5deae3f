//! An established TLS connection, which lasts only as long as the other side is trusted.

use std::io;
use std::pin::Pin;
use std::task::{Context, Poll};

use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio_openssl::SslStream;

use super::trust::Trust;

/// Once the trust store no longer vouches for the other side's certificate, every read and write
/// fails, and so does one that is waiting. Use it from one task.
pub struct TlsStream<S> {
    inner: SslStream<S>,
    /// `None` if the other side presented no certificate.
    trust: Option<Trust>,
}

impl<S> TlsStream<S> {
    pub(super) fn new(inner: SslStream<S>, trust: Option<Trust>) -> Self {
        Self { inner, trust }
    }

    fn check_trust(&mut self, cx: &mut Context) -> io::Result<()> {
        if self.trust.as_mut().is_some_and(|trust| trust.is_withdrawn(cx)) {
            return Err(io::Error::other("its certificate is no longer trusted"));
        }
        Ok(())
    }
}

impl<S: AsyncRead + AsyncWrite + Unpin> AsyncRead for TlsStream<S> {
    fn poll_read(
        mut self: Pin<&mut Self>,
        cx: &mut Context,
        buffer: &mut ReadBuf,
    ) -> Poll<io::Result<()>> {
        self.check_trust(cx)?;
        Pin::new(&mut self.inner).poll_read(cx, buffer)
    }
}

impl<S: AsyncRead + AsyncWrite + Unpin> AsyncWrite for TlsStream<S> {
    fn poll_write(
        mut self: Pin<&mut Self>,
        cx: &mut Context,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        self.check_trust(cx)?;
        Pin::new(&mut self.inner).poll_write(cx, bytes)
    }

    fn poll_flush(mut self: Pin<&mut Self>, cx: &mut Context) -> Poll<io::Result<()>> {
        Pin::new(&mut self.inner).poll_flush(cx)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, cx: &mut Context) -> Poll<io::Result<()>> {
        Pin::new(&mut self.inner).poll_shutdown(cx)
    }
}
