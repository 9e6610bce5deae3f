//! Making and reading certificates.

use std::collections::BTreeSet;

use jiff::Timestamp;
use rcgen::{
    BasicConstraints, CertificateParams, DnType, ExtendedKeyUsagePurpose, IsCa, Issuer, KeyPair,
    KeyUsagePurpose, PublicKeyData,
};
use time::{Duration, OffsetDateTime};
use x509_parser::extensions::GeneralName;
use x509_parser::pem::Pem;

use crate::json::sha256;

/// How far, in seconds, certificates are backdated for machines whose clocks are behind.
pub const CLOCK_SKEW: i64 = 300;

/// The parts of a certificate that renewal goes by. Times are in seconds since 1970.
#[derive(Clone, Debug)]
pub struct Certificate {
    /// The certificate alone, as it is stored.
    pub pem: String,
    /// The SHA-256 of its DER, by which members name the roots that they trust.
    pub fingerprint: String,
    /// Whom it was issued to, in DER.
    pub subject: Vec<u8>,
    /// Its CA's subject, in DER.
    pub issuer: Vec<u8>,
    /// The DNS names among its subject alternative names.
    pub names: BTreeSet<String>,
    /// When it was made, which is later than the backdated start of its validity.
    pub issued: i64,
    /// The end of its validity.
    pub expires: i64,
}

impl Certificate {
    /// Each readable certificate in a PEM file.
    pub fn all(text: &str) -> impl Iterator<Item = Self> {
        text.split_inclusive("-----END CERTIFICATE-----").filter_map(Self::parse)
    }

    /// Whether it names `ca` as its issuer. Every CA that the operator makes has a subject of its
    /// own, so the signature need not be checked to tell them apart.
    pub fn is_issued_by(&self, ca: &Self) -> bool {
        self.issuer == ca.subject
    }

    fn parse(text: &str) -> Option<Self> {
        let block = Pem::iter_from_buffer(text.as_bytes()).next()?.ok()?;
        let certificate = block.parse_x509().ok()?;
        let alternatives = certificate.subject_alternative_name().ok()?;
        let names = alternatives.iter().flat_map(|names| &names.value.general_names);
        let names = names.filter_map(|name| match name {
            GeneralName::DNSName(name) => Some((*name).to_owned()),
            _ => None,
        });
        Some(Self {
            pem: format!("{}\n", text.trim()),
            fingerprint: sha256(&block.contents),
            subject: certificate.subject().as_raw().into(),
            issuer: certificate.issuer().as_raw().into(),
            names: names.collect(),
            issued: certificate.validity().not_before.timestamp() + CLOCK_SKEW,
            expires: certificate.validity().not_after.timestamp(),
        })
    }
}

/// A certificate and its private key.
#[derive(Clone)]
pub struct Identity {
    /// The public half.
    pub certificate: Certificate,
    /// The private key, in PEM.
    pub key: String,
}

impl Identity {
    /// Reads the two PEM files of a TLS Secret. `None` if either is unreadable.
    pub fn parse(certificate: &str, key: &str) -> Option<Self> {
        KeyPair::from_pem(key).ok()?;
        Some(Self { certificate: Certificate::all(certificate).next()?, key: key.into() })
    }

    /// Makes a self-signed CA that lasts `lifetime` seconds.
    pub fn new_ca(common_name: &str, now: Timestamp, lifetime: i64) -> Result<Self, rcgen::Error> {
        let key = KeyPair::generate()?;
        // A subject of its own tells this CA's certificates from those of the one before.
        let common_name = format!("{common_name} {}", &sha256(key.der_bytes())[..8]);
        let mut params = params(&common_name, &BTreeSet::new(), now, now.as_second() + lifetime)?;
        params.is_ca = IsCa::Ca(BasicConstraints::Constrained(0));
        params.key_usages = vec![KeyUsagePurpose::KeyCertSign];
        Self::new(&params.self_signed(&key)?, &key)
    }

    /// Has this CA issue a certificate for both ends of a TLS connection. It lasts `lifetime`
    /// seconds, or until the CA expires if that is sooner.
    pub fn issue(
        &self,
        common_name: &str,
        names: &BTreeSet<String>,
        now: Timestamp,
        lifetime: i64,
    ) -> Result<Self, rcgen::Error> {
        let issuer =
            Issuer::from_ca_cert_pem(&self.certificate.pem, KeyPair::from_pem(&self.key)?)?;
        let key = KeyPair::generate()?;
        let expires = self.certificate.expires.min(now.as_second() + lifetime);
        let mut params = params(common_name, names, now, expires)?;
        params.is_ca = IsCa::ExplicitNoCa;
        params.use_authority_key_identifier_extension = true;
        params.key_usages = vec![KeyUsagePurpose::DigitalSignature];
        params.extended_key_usages =
            vec![ExtendedKeyUsagePurpose::ServerAuth, ExtendedKeyUsagePurpose::ClientAuth];
        Self::new(&params.signed_by(&key, &issuer)?, &key)
    }

    fn new(certificate: &rcgen::Certificate, key: &KeyPair) -> Result<Self, rcgen::Error> {
        Self::parse(&certificate.pem(), &key.serialize_pem())
            .ok_or(rcgen::Error::CouldNotParseCertificate)
    }
}

fn params(
    common_name: &str,
    names: &BTreeSet<String>,
    now: Timestamp,
    expires: i64,
) -> Result<CertificateParams, rcgen::Error> {
    let mut params = CertificateParams::new(Vec::from_iter(names.iter().cloned()))?;
    params.distinguished_name.push(DnType::CommonName, common_name);
    params.not_before =
        OffsetDateTime::UNIX_EPOCH + Duration::seconds(now.as_second() - CLOCK_SKEW);
    params.not_after = OffsetDateTime::UNIX_EPOCH + Duration::seconds(expires);
    Ok(params)
}
