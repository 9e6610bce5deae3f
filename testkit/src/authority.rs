//! A certificate authority, and the PEM files that it issues.

use std::fs;
use std::net::IpAddr;
use std::path::PathBuf;
use std::time::{SystemTime, UNIX_EPOCH};

use openssl::asn1::Asn1Time;
use openssl::bn::BigNum;
use openssl::ec::{EcGroup, EcKey};
use openssl::error::ErrorStack;
use openssl::hash::MessageDigest;
use openssl::nid::Nid;
use openssl::pkey::{PKey, Private};
use openssl::x509::extension::{BasicConstraints, SubjectAlternativeName};
use openssl::x509::{X509, X509Name};
use tempfile::TempDir;

const DAY: i64 = 86_400;

/// What a certificate is to say.
#[derive(Clone, Debug, Default)]
pub struct Profile<'a> {
    /// Attributes in the order of the certificate, which RFC 2253 reverses.
    pub subject: &'a [(&'a str, &'a str)],
    /// DNS names and IP addresses. With none it is a version 1 certificate, which rustls refuses.
    pub names: &'a [&'a str],
    /// Days from now, 90 by default. It is valid from a year before that.
    pub expires_in: Option<i64>,
}

/// A key and its certificate, in files that last as long as this does.
#[derive(Debug)]
pub struct Credential {
    /// The certificate, then those of any intermediate authorities.
    pub certificate: PathBuf,
    /// The private key alone, as unencrypted PKCS #8.
    pub key: PathBuf,
    /// The key and the certificates together, as a PEM key store has them.
    pub key_store: PathBuf,
    /// In seconds since 1970.
    pub expiry: i64,
    _dir: TempDir,
}

/// A certificate authority with a fresh key, which lives for one test.
#[derive(Debug)]
pub struct Authority {
    key: PKey<Private>,
    certificate: X509,
    /// What a holder must present after its own certificate.
    chain: Vec<u8>,
    files: Credential,
}

impl Authority {
    /// Makes a self-signed root whose subject is `CN=<name>`.
    pub fn new(name: &str) -> Self {
        Self::under(None, name)
    }

    /// Makes an authority that this one signs, for tests of certificate chains.
    pub fn intermediate(&self, name: &str) -> Self {
        Self::under(Some(self), name)
    }

    fn under(parent: Option<&Self>, name: &str) -> Self {
        let profile = Profile { subject: &[("CN", name)], ..Profile::default() };
        let (key, certificate, files) = make(parent, &profile, true).expect("making an authority");
        let chain = parent.map(|_| fs::read(&files.certificate).expect("reading the chain"));
        Self { key, certificate, chain: chain.unwrap_or_default(), files }
    }

    /// Its own certificate, as a PEM trust store.
    pub fn trust_store(&self) -> &PathBuf {
        &self.files.certificate
    }

    /// Issues to `CN=<common_name>`, for these DNS names and IP addresses.
    pub fn issue(&self, common_name: &str, names: &[&str]) -> Credential {
        self.issue_as(&Profile { subject: &[("CN", common_name)], names, expires_in: None })
    }

    /// Issues a certificate with any subject or expiry, which [`issue`](Self::issue) cannot.
    pub fn issue_as(&self, profile: &Profile) -> Credential {
        make(Some(self), profile, false).expect("issuing a certificate").2
    }
}

fn make(
    issuer: Option<&Authority>,
    profile: &Profile,
    is_authority: bool,
) -> Result<(PKey<Private>, X509, Credential), ErrorStack> {
    let curve = EcGroup::from_curve_name(Nid::X9_62_PRIME256V1)?;
    let key = PKey::from_ec_key(EcKey::generate(&curve)?)?;
    let mut subject = X509Name::builder()?;
    for (attribute, value) in profile.subject {
        subject.append_entry_by_text(attribute, value)?;
    }
    let subject = subject.build();
    let now = SystemTime::now().duration_since(UNIX_EPOCH).expect("the clock is past 1970");
    let expiry = now.as_secs().cast_signed() + profile.expires_in.unwrap_or(90) * DAY;

    let mut builder = X509::builder()?;
    builder.set_serial_number(&*BigNum::from_u32(fastrand::u32(1..))?.to_asn1_integer()?)?;
    builder.set_subject_name(&subject)?;
    builder.set_issuer_name(issuer.map_or(&subject, |issuer| issuer.certificate.subject_name()))?;
    builder.set_not_before(&*Asn1Time::from_unix(expiry - 365 * DAY)?)?;
    builder.set_not_after(&*Asn1Time::from_unix(expiry)?)?;
    builder.set_pubkey(&key)?;
    if is_authority {
        builder.set_version(2)?;
        builder.append_extension(BasicConstraints::new().critical().ca().build()?)?;
    } else if !profile.names.is_empty() {
        let mut names = SubjectAlternativeName::new();
        for name in profile.names {
            if name.parse::<IpAddr>().is_ok() {
                names.ip(name)
            } else {
                names.dns(name)
            };
        }
        builder.set_version(2)?;
        builder.append_extension(names.build(&builder.x509v3_context(None, None))?)?;
    }
    builder.sign(issuer.map_or(&key, |issuer| &issuer.key), MessageDigest::sha256())?;
    let certificate = builder.build();

    let dir = TempDir::with_prefix("consort-").expect("a temporary directory");
    let write = |name, parts: &[&[u8]]| {
        let path = dir.path().join(name);
        fs::write(&path, parts.concat()).expect("writing a PEM file");
        path
    };
    let (key_pem, pem) = (key.private_key_to_pem_pkcs8()?, certificate.to_pem()?);
    let chain = issuer.map_or(&[][..], |issuer| &issuer.chain);
    let files = Credential {
        certificate: write("tls.crt", &[&pem, chain]),
        key: write("tls.key", &[&key_pem]),
        key_store: write("keystore.pem", &[&key_pem, &pem, chain]),
        expiry,
        _dir: dir,
    };
    Ok((key, certificate, files))
}
