//! A client of one member's admin API.

use std::time::Duration;

use bytes::Bytes;
use futures::{Stream, TryStreamExt};
use reqwest::dns::{Addrs, Name, Resolve, Resolving};
use reqwest::{Certificate, ClientBuilder, Identity, RequestBuilder, Response};

use crate::{
    Addresses, Founding, HandOver, MEMBER_NAME, Membership, MembershipChange, Refusal, Status,
    route,
};

const DEFAULT_DEADLINE: Duration = Duration::from_secs(10);
/// A backup may take as long as it needs, but may not fall silent for longer than this.
const SILENCE_LIMIT: Duration = Duration::from_secs(60);

/// Why a call on the admin API failed.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The certificate, key or roots cannot be used, for this reason. Nothing was sent.
    #[error("unusable admin credentials: {0}")]
    Credentials(String),
    /// This address has no valid port. Nothing was sent.
    #[error("{0:?} is not an address of the form host:port")]
    Address(String),
    /// The member gave no usable answer. The request may or may not have taken effect.
    #[error("no answer from {address}: {cause}")]
    Unanswered {
        /// The member's `host:port`.
        address: String,
        /// The innermost error, such as a refused connection or a timeout.
        cause: String,
    },
    /// The member answered, and refused the request.
    #[error(transparent)]
    Refused(#[from] Refusal),
}

/// A caller's certificate and key, and the roots that it accepts members from.
#[derive(Clone)]
pub struct Credentials {
    identity: Identity,
    roots: Vec<Certificate>,
}

impl Credentials {
    /// Reads a certificate chain, its private key, and one or more root certificates, all in PEM.
    pub fn from_pem(certificate: &[u8], key: &[u8], roots: &[u8]) -> Result<Self, Error> {
        let identity = Identity::from_pem(&[certificate, b"\n", key].concat()).map_err(unusable)?;
        let roots = Certificate::from_pem_bundle(roots).map_err(unusable)?;
        if roots.is_empty() {
            return Err(Error::Credentials("the CA file holds no PEM certificate".into()));
        }
        Ok(Self { identity, roots })
    }
}

/// Calls one member. Clones share their connections.
#[derive(Clone)]
pub struct Client {
    http: reqwest::Client,
    address: String,
    origin: String,
    deadline: Duration,
}

impl Client {
    /// A client of the member at `address` (`host:port`), which must prove [`MEMBER_NAME`].
    pub fn new(address: &str, credentials: &Credentials) -> Result<Self, Error> {
        Self::with_name(address, MEMBER_NAME, credentials)
    }

    /// A client of the member at `address`, which must prove the DNS name `name`.
    pub fn with_name(address: &str, name: &str, credentials: &Credentials) -> Result<Self, Error> {
        let http = builder()
            .dns_resolver(FixedResolver(address.to_owned()))
            .tls_certs_only(credentials.roots.clone())
            .identity(credentials.identity.clone())
            .build()
            .map_err(unusable)?;
        let origin = format!("https://{name}:{}", port_of(address)?);
        Ok(Self { http, address: address.to_owned(), origin, deadline: DEFAULT_DEADLINE })
    }

    /// Limits how long each call may take, connecting included. The default is ten seconds.
    #[must_use]
    pub fn deadline(self, deadline: Duration) -> Self {
        Self { deadline, ..self }
    }

    /// Asks the member what it knows of itself and of its ensemble.
    pub async fn status(&self) -> Result<Status, Error> {
        self.status_at(route::STATUS).await
    }

    /// Makes the member one of the first voters of a new ensemble. Repeating the call is harmless.
    pub async fn found(&self, founding: &Founding) -> Result<(), Error> {
        self.send(self.post(route::FOUND).json(founding)).await.map(drop)
    }

    /// Changes the membership through any serving member, and gives the result once it has settled.
    pub async fn change_membership(&self, change: &MembershipChange) -> Result<Membership, Error> {
        let response = self.send(self.post(route::MEMBERSHIP).json(change)).await?;
        response.json().await.map_err(|error| self.unanswered(&error))
    }

    /// Asks the member, which must lead, to pass leadership on. Returns once that has begun.
    pub async fn hand_over(&self, hand_over: &HandOver) -> Result<(), Error> {
        self.send(self.post(route::HAND_OVER).json(hand_over)).await.map(drop)
    }

    /// Tells the member where its peers are, so that it need not wait for DNS.
    pub async fn hint_addresses(&self, addresses: &Addresses) -> Result<(), Error> {
        self.send(self.post(route::ADDRESSES).json(addresses)).await.map(drop)
    }

    /// The bytes of a backup file. The deadline does not apply; a minute's silence is an error.
    pub async fn backup(
        &self,
    ) -> Result<impl Stream<Item = Result<Bytes, Error>> + Send + use<>, Error> {
        let response = self.send(self.http.get(self.url(route::BACKUP))).await?;
        let client = self.clone();
        Ok(response.bytes_stream().map_err(move |error| client.unanswered(&error)))
    }

    async fn status_at(&self, route: &str) -> Result<Status, Error> {
        let response = self.send(self.http.get(self.url(route)).timeout(self.deadline)).await?;
        response.json().await.map_err(|error| self.unanswered(&error))
    }

    fn url(&self, route: &str) -> String {
        format!("{}{route}", self.origin)
    }

    fn post(&self, route: &str) -> RequestBuilder {
        self.http.post(self.url(route)).timeout(self.deadline)
    }

    async fn send(&self, request: RequestBuilder) -> Result<Response, Error> {
        let response = request.send().await.map_err(|error| self.unanswered(&error))?;
        match response.error_for_status_ref() {
            Ok(_) => Ok(response),
            Err(status) => {
                Err(response.json().await.map_or_else(|_| self.unanswered(&status), Error::Refused))
            }
        }
    }

    fn unanswered(&self, error: &reqwest::Error) -> Error {
        Error::Unanswered { address: self.address.clone(), cause: root_cause(error) }
    }
}

/// Reads any member's status from its plain, read-only HTTP port (`admin.serverPort`). Nothing
/// proves who answered. Clones share their connections.
#[derive(Clone)]
pub struct PlainClient(reqwest::Client);

impl PlainClient {
    /// A client that can be used for any number of members.
    pub fn new() -> Result<Self, Error> {
        // With no roots of its own the client would load the system's, which an image may lack.
        builder().tls_certs_only([]).build().map(Self).map_err(unusable)
    }

    /// The status of the member whose HTTP port is `address` (`host:port`). The whole call may take
    /// up to `deadline`.
    pub async fn status(&self, address: &str, deadline: Duration) -> Result<Status, Error> {
        port_of(address)?;
        let (http, origin) = (self.0.clone(), format!("http://{address}"));
        Client { http, address: address.to_owned(), origin, deadline }.status_at("/status").await
    }
}

fn unusable(error: reqwest::Error) -> Error {
    Error::Credentials(root_cause(&error))
}

fn builder() -> ClientBuilder {
    reqwest::Client::builder()
        .no_proxy()
        .redirect(reqwest::redirect::Policy::none())
        .connect_timeout(DEFAULT_DEADLINE)
        .read_timeout(SILENCE_LIMIT)
}

fn port_of(address: &str) -> Result<u16, Error> {
    let port = address.rsplit_once(':').and_then(|(_, port)| port.parse().ok());
    port.ok_or_else(|| Error::Address(address.to_owned()))
}

/// The innermost cause; the outer layers only say that a request failed.
fn root_cause(error: &(dyn std::error::Error + 'static)) -> String {
    error.source().map_or_else(|| error.to_string(), root_cause)
}

/// Resolves every name to one address, so that the name to verify need not exist in DNS.
struct FixedResolver(String);

impl Resolve for FixedResolver {
    fn resolve(&self, _: Name) -> Resolving {
        let address = self.0.clone();
        Box::pin(async move { Ok(Box::new(tokio::net::lookup_host(address).await?) as Addrs) })
    }
}
