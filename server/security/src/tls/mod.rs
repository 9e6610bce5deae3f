//! TLS over OpenSSL, which unlike rustls accepts the version 1 certificates that people have.

mod certificate;
mod jks;
mod store;
mod stream;
mod trust;

use std::pin::Pin;
use std::sync::{Arc, Weak};
use std::{io, thread};

use consort_config::{self as config, ClientAuth, Error, TlsVersion};
use openssl::error::ErrorStack;
use openssl::ssl::{
    self, Ssl, SslContext, SslContextBuilder, SslMethod, SslMode, SslOptions, SslSessionCacheMode,
    SslVerifyMode, SslVersion,
};
use openssl::x509::X509VerifyResult;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio_openssl::SslStream;

pub use certificate::Certificate;
pub use stream::TlsStream;

use crate::watched::{CHECK_INTERVAL, Watched, secret_path};
use store::Identity;
use trust::{Connections, Roots};

/// For TLS 1.2: forward secrecy and authenticated encryption only.
const DEFAULT_CIPHERS: &str = "ECDHE+AESGCM:ECDHE+CHACHA20";
/// For TLS 1.3: OpenSSL's own three, but with the quickest first.
const DEFAULT_SUITES: &str =
    "TLS_AES_128_GCM_SHA256:TLS_AES_256_GCM_SHA384:TLS_CHACHA20_POLY1305_SHA256";

/// One key store and trust store, from which to accept and make connections. Clones are cheap.
///
/// A handshake verifies the other side's chain, but no name: ask its [`Certificate`] for that.
/// It has no deadline of its own. A connection fails once the trust store drops the root of that
/// chain.
#[derive(Clone, Debug)]
pub struct Tls(Arc<Shared>);

#[derive(Debug)]
struct Shared {
    files: Watched<Loaded>,
    connections: Connections,
}

struct Loaded {
    context: SslContext,
    expiry: Option<i64>,
    roots: Roots,
}

impl Tls {
    /// Reads the key store and the trust store, which are read again when they change. With a trust
    /// store, it also starts a thread that checks open connections against each new version of it.
    pub fn load(settings: &config::Tls) -> Result<Self, Error> {
        let stores =
            [Some(&settings.key_store), settings.trust_store.as_ref()].into_iter().flatten();
        let paths = stores
            .flat_map(|store| [Some(&*store.path), store.password.as_ref().and_then(secret_path)])
            .chain([settings.key_file.as_deref()]);
        let paths = paths.flatten().map(Into::into).collect();
        let own_settings = settings.clone();
        let files = Watched::new(paths, move || load(&own_settings))?;
        let shared = Arc::new(Shared { files, connections: Connections::default() });
        if let Some(trust_store) = &settings.trust_store {
            let shared = Arc::downgrade(&shared);
            let thread = thread::Builder::new().name("trust".into());
            thread.spawn(move || review_connections(&shared)).map_err(|error| {
                Error::file(&trust_store.path, format!("cannot be watched: {error}"))
            })?;
        }
        Ok(Self(shared))
    }

    /// The server's side of a handshake. Only a client port that does not demand a certificate
    /// can yield none.
    pub async fn accept<S>(&self, stream: S) -> io::Result<(TlsStream<S>, Option<Certificate>)>
    where
        S: AsyncRead + AsyncWrite + Unpin,
    {
        let (mut stream, roots) = self.wrap(stream)?;
        let outcome = Pin::new(&mut stream).accept().await;
        outcome.map_err(|error| refusal(&stream, error))?;
        Ok(self.establish(stream, roots))
    }

    /// The client's side of a handshake.
    pub async fn connect<S>(&self, stream: S) -> io::Result<(TlsStream<S>, Option<Certificate>)>
    where
        S: AsyncRead + AsyncWrite + Unpin,
    {
        let (mut stream, roots) = self.wrap(stream)?;
        let outcome = Pin::new(&mut stream).connect().await;
        outcome.map_err(|error| refusal(&stream, error))?;
        Ok(self.establish(stream, roots))
    }

    /// When the certificate that we present expires, in seconds since 1970.
    pub fn expiry(&self) -> Option<i64> {
        self.0.files.get().expiry
    }

    /// The SHA-256, in hexadecimal, of the DER of each certificate in the trust store.
    pub fn trusted_roots(&self) -> Vec<String> {
        self.0.files.get().roots.iter().filter_map(Certificate::fingerprint).collect()
    }

    /// Also gives the roots that the handshake will go by.
    fn wrap<S: AsyncRead + AsyncWrite>(
        &self,
        stream: S,
    ) -> Result<(SslStream<S>, Roots), ErrorStack> {
        let loaded = self.0.files.get();
        Ok((SslStream::new(Ssl::new(&loaded.context)?, stream)?, Arc::clone(&loaded.roots)))
    }

    fn establish<S>(
        &self,
        stream: SslStream<S>,
        roots: Roots,
    ) -> (TlsStream<S>, Option<Certificate>) {
        let certificate = stream.ssl().peer_certificate().map(Certificate);
        let trust = stream.ssl().verified_chain().map(|chain| {
            let chain = chain.iter().map(|link| Certificate(link.to_owned())).collect();
            self.0.connections.add(chain, roots)
        });
        (TlsStream::new(stream, trust), certificate)
    }
}

/// Runs until the last clone of the [`Tls`] has gone. With only idle connections, nothing else
/// would look at the files.
fn review_connections(shared: &Weak<Shared>) {
    loop {
        thread::sleep(CHECK_INTERVAL);
        let Some(shared) = shared.upgrade() else { return };
        shared.connections.review(|| Arc::clone(&shared.files.get().roots));
    }
}

/// Why a handshake failed.
fn refusal<S>(stream: &SslStream<S>, error: ssl::Error) -> io::Error {
    let verdict = stream.ssl().verify_result();
    if verdict != X509VerifyResult::OK {
        return io::Error::other(format!("its certificate was refused: {verdict}"));
    }
    error.into_io_error().unwrap_or_else(|error| {
        let cause = error.ssl_error().map_or_else(|| error.to_string(), reason);
        io::Error::other(format!("the TLS handshake failed: {cause}"))
    })
}

/// OpenSSL's cause, without its source files and codes.
fn reason(stack: &ErrorStack) -> String {
    let first = stack.errors().iter().find_map(|error| error.reason());
    first.unwrap_or("no reason given").to_owned()
}

fn load(settings: &config::Tls) -> Result<Loaded, Error> {
    let identity = store::identity(&settings.key_store, settings.key_file.as_deref())?;
    let roots = settings.trust_store.as_ref().map(store::roots).transpose()?.unwrap_or_default();
    let unusable = |stack| Error::file(&settings.key_store.path, reason(&stack));
    let mut builder = context(settings, &identity, &roots).map_err(unusable)?;
    if !settings.cipher_suites.is_empty() {
        restrict_ciphers(&mut builder, settings)?;
    }
    Ok(Loaded { context: builder.build(), expiry: identity.leaf.expiry(), roots: roots.into() })
}

fn context(
    settings: &config::Tls,
    identity: &Identity,
    roots: &[Certificate],
) -> Result<SslContextBuilder, ErrorStack> {
    let mut builder = SslContext::builder(SslMethod::tls())?;
    builder.set_min_proto_version(Some(version(settings.min_version)))?;
    builder.set_max_proto_version(Some(version(settings.max_version)))?;
    builder.set_cipher_list(DEFAULT_CIPHERS)?;
    builder.set_ciphersuites(DEFAULT_SUITES)?;
    // Otherwise each record takes two system calls, one for its header and one for its body.
    builder.set_read_ahead(true);
    builder.set_mode(
        SslMode::ACCEPT_MOVING_WRITE_BUFFER
            | SslMode::ENABLE_PARTIAL_WRITE
            | SslMode::RELEASE_BUFFERS,
    );
    // A resumed session would skip verification, and so outlive a change of trust store.
    builder.set_options(SslOptions::NO_TICKET | SslOptions::NO_RENEGOTIATION);
    builder.set_session_cache_mode(SslSessionCacheMode::OFF);
    builder.set_num_tickets(0)?;

    builder.set_certificate(&identity.leaf.0)?;
    builder.set_private_key(&identity.key)?;
    for issuer in &identity.issuers {
        builder.add_extra_chain_cert(issuer.clone())?;
    }
    builder.set_cert_store(certificate::anchors(roots)?.build());
    for root in roots {
        // Java picks the key to present by the issuers that the server names.
        builder.add_client_ca(&root.0)?;
    }
    builder.set_verify(match settings.client_auth {
        ClientAuth::Need => SslVerifyMode::PEER | SslVerifyMode::FAIL_IF_NO_PEER_CERT,
        ClientAuth::Want => SslVerifyMode::PEER,
        ClientAuth::None => SslVerifyMode::NONE,
    });
    Ok(builder)
}

fn version(version: TlsVersion) -> SslVersion {
    match version {
        TlsVersion::V1_2 => SslVersion::TLS1_2,
        TlsVersion::V1_3 => SslVersion::TLS1_3,
    }
}

/// OpenSSL keeps one list for TLS 1.3 and one for older versions. As in Java, a version with no
/// suite is off, and a name that the library lacks is passed over while others remain.
fn restrict_ciphers(builder: &mut SslContextBuilder, settings: &config::Tls) -> Result<(), Error> {
    let names = settings.cipher_suites.iter().map(|name| ssl::cipher_name(name));
    let (modern, older): (Vec<_>, Vec<_>) =
        names.filter(|&name| name != "(NONE)").partition(|name| name.starts_with("TLS_"));
    let min = if older.is_empty() { TlsVersion::V1_3 } else { settings.min_version };
    let max = if modern.is_empty() { TlsVersion::V1_2 } else { settings.max_version };
    let key = format!("ciphersuites={}", settings.cipher_suites.join(","));
    if min > max {
        return Err(Error::key(key, "names no suite that the enabled protocols can use"));
    }
    let mut restrict = || {
        builder.set_min_proto_version(Some(version(min)))?;
        builder.set_max_proto_version(Some(version(max)))?;
        builder.set_ciphersuites(&modern.join(":"))?;
        if older.is_empty() { Ok(()) } else { builder.set_cipher_list(&older.join(":")) }
    };
    restrict().map_err(|stack| Error::key(key, reason(&stack)))
}
