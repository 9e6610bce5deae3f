//! What a certificate says.

use std::net::IpAddr;

use openssl::asn1::Asn1Time;
use openssl::error::ErrorStack;
use openssl::hash::MessageDigest;
use openssl::stack::Stack;
use openssl::x509::store::X509StoreBuilder;
use openssl::x509::verify::{X509CheckFlags, X509VerifyFlags, X509VerifyParam};
use openssl::x509::{X509, X509StoreContext};
use x509_parser::asn1_rs::{FromDer, Tag, ToDer};
use x509_parser::x509::{AttributeTypeAndValue, X509Name};

/// The other side's certificate, whose chain the handshake has verified.
#[derive(Clone, Debug)]
pub struct Certificate(pub(super) X509);

impl Certificate {
    /// Whether it lists exactly this DNS name. For names that stand for a role: no wildcard or
    /// common name can match.
    pub fn has_name(&self, name: &str) -> bool {
        let mut names = self.0.subject_alt_names().into_iter().flatten();
        names.any(|entry| entry.dnsname().is_some_and(|dns| dns.eq_ignore_ascii_case(name)))
    }

    /// Whether it is valid for a host name or IP address, by the usual rules of TLS.
    pub fn is_valid_for(&self, host: &str) -> bool {
        // The bindings offer name matching only as part of verifying a chain.
        let verify = || {
            let mut expected = X509VerifyParam::new()?;
            expected.set_hostflags(X509CheckFlags::NO_PARTIAL_WILDCARDS);
            match host.parse::<IpAddr>() {
                Ok(ip) => expected.set_ip(ip.to_canonical())?,
                Err(_) => expected.set_host(host.trim_end_matches('.'))?,
            }
            let mut store = anchors(std::slice::from_ref(self))?;
            store.set_param(&expected)?;
            let no_chain = Stack::new()?;
            X509StoreContext::new()?.init(&store.build(), &self.0, &no_chain, |c| c.verify_cert())
        };
        // To OpenSSL, no name means any name, and a leading dot any name below it.
        !host.is_empty() && !host.starts_with('.') && verify().unwrap_or(false)
    }

    /// The subject as Java writes RFC 2253, which is what `x509` ACL entries hold.
    pub fn subject(&self) -> Option<String> {
        let der = self.0.subject_name().to_der().ok()?;
        let (_, name) = X509Name::from_der(&der).ok()?;
        let parts = name
            .iter()
            .map(|part| Some(part.iter().map(attribute).collect::<Option<Vec<_>>>()?.join("+")));
        let mut parts = parts.collect::<Option<Vec<_>>>()?;
        parts.reverse();
        Some(parts.join(","))
    }

    pub(super) fn expiry(&self) -> Option<i64> {
        let since_1970 = Asn1Time::from_unix(0).ok()?.diff(self.0.not_after()).ok()?;
        Some(i64::from(since_1970.days) * 86_400 + i64::from(since_1970.secs))
    }

    pub(super) fn fingerprint(&self) -> Option<String> {
        self.0.digest(MessageDigest::sha256()).ok().map(hex::encode)
    }
}

/// As in Java, every certificate in a trust store is an anchor, self-signed or not.
pub(super) fn anchors(certificates: &[Certificate]) -> Result<X509StoreBuilder, ErrorStack> {
    let mut store = X509StoreBuilder::new()?;
    store.set_flags(X509VerifyFlags::PARTIAL_CHAIN)?;
    for certificate in certificates {
        store.add_cert(certificate.0.clone())?;
    }
    Ok(store)
}

/// Whether the first of `chain` leads through the rest to one of `roots`. Dates are left out of it,
/// as a connection outlasts the certificate that opened it.
pub(super) fn chains_to(chain: &[Certificate], roots: &[Certificate]) -> bool {
    let Some((leaf, issuers)) = chain.split_first() else { return false };
    let verify = || {
        let mut store = anchors(roots)?;
        store.set_flags(X509VerifyFlags::NO_CHECK_TIME)?;
        let mut untrusted = Stack::new()?;
        for issuer in issuers {
            untrusted.push(issuer.0.clone())?;
        }
        X509StoreContext::new()?.init(&store.build(), &leaf.0, &untrusted, |c| c.verify_cert())
    };
    verify().unwrap_or(false)
}

fn attribute(attribute: &AttributeTypeAndValue) -> Option<String> {
    let oid = attribute.attr_type().to_id_string();
    let keyword = match oid.as_str() {
        "2.5.4.3" => Some("CN"),
        "2.5.4.6" => Some("C"),
        "2.5.4.7" => Some("L"),
        "2.5.4.8" => Some("ST"),
        "2.5.4.9" => Some("STREET"),
        "2.5.4.10" => Some("O"),
        "2.5.4.11" => Some("OU"),
        "0.9.2342.19200300.100.1.1" => Some("UID"),
        "0.9.2342.19200300.100.1.25" => Some("DC"),
        _ => None,
    };
    let value = attribute.attr_value();
    let text = match value.tag() {
        Tag::BmpString => value.clone().bmpstring().ok().map(|text| text.string()),
        Tag::TeletexString => Some(value.data.iter().map(|&byte| char::from(byte)).collect()),
        _ => attribute.as_str().ok().map(str::to_owned),
    };
    Some(match keyword.zip(text) {
        Some((keyword, text)) => format!("{keyword}={}", escape(&text)),
        None => format!("{}=#{}", keyword.unwrap_or(&oid), hex::encode(value.to_der_vec().ok()?)),
    })
}

fn escape(text: &str) -> String {
    let inner = text.len() - text.trim_start_matches(' ').len()..text.trim_end_matches(' ').len();
    let escaped = text.char_indices().map(|(at, c)| match c {
        '\0' => "\\00".to_owned(),
        _ if ",=+<>#;\"\\".contains(c) || !inner.contains(&at) => format!("\\{c}"),
        _ => c.to_string(),
    });
    escaped.collect()
}
