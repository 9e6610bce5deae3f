//! The server's side of SASL DIGEST-MD5 (RFC 2831), with authentication only. No I/O.

use std::collections::HashMap;

use openssl::hash::{MessageDigest, hash};
use subtle::{Choice, ConstantTimeEq};

use crate::{Login, Passwords};

const REALM: &str = "zk-sasl-md5";
const DIGEST_URI: &str = "zookeeper/zk-sasl-md5";
/// The RFC's bound on a client's response.
const MAX_RESPONSE: usize = 4096;

/// One connection's exchange. Give it each token from the client, a null one as empty.
pub struct Sasl {
    passwords: Passwords,
    super_users: Vec<String>,
    stage: Stage,
}

enum Stage {
    Fresh,
    Challenged { nonce: String },
    Over,
}

/// What the server does after one token from the client.
#[derive(Debug, PartialEq, Eq)]
pub enum SaslStep {
    /// Answer with this token, and expect another.
    Challenge(Vec<u8>),
    /// The client has proved who it is.
    Done {
        /// The last token to answer with, which proves that the server knows the password too.
        token: Vec<u8>,
        /// The `sasl` identity that the connection now has.
        login: Login,
    },
    /// Answer `AuthFailed` and close. The reason is for the log, not for the client.
    Failed(&'static str),
}

impl Sasl {
    /// Begins an exchange. A user in `super_users` who logs in skips every check.
    pub fn new(passwords: Passwords, super_users: Vec<String>) -> Self {
        Self { passwords, super_users, stage: Stage::Fresh }
    }

    /// Takes the client's next token. Once a step is `Done` or `Failed`, every later one fails.
    pub fn step(&mut self, token: &[u8]) -> SaslStep {
        match std::mem::replace(&mut self.stage, Stage::Over) {
            Stage::Fresh if token.is_empty() => {
                let nonce = hex::encode(rand::random::<[u8; 20]>());
                let challenge =
                    format!(r#"realm="{REALM}",nonce="{nonce}",charset=utf-8,algorithm=md5-sess"#);
                self.stage = Stage::Challenged { nonce };
                SaslStep::Challenge(challenge.into())
            }
            Stage::Fresh => SaslStep::Failed("the client's mechanism is not DIGEST-MD5"),
            Stage::Challenged { nonce } => {
                self.verify(token, &nonce).unwrap_or_else(SaslStep::Failed)
            }
            Stage::Over => SaslStep::Failed("the exchange is over"),
        }
    }

    fn verify(&self, token: &[u8], nonce: &str) -> Result<SaslStep, &'static str> {
        let response = Response::parse(token).ok_or("the response is malformed")?;
        let expected =
            [("nonce", nonce), ("nc", "00000001"), ("qop", "auth"), ("digest-uri", DIGEST_URI)];
        if !expected.iter().all(|(name, value)| response.get(name).eq_ignore_ascii_case(value)) {
            return Err("the response does not answer the challenge");
        }
        let user = response.get("username");
        if response.0.get("authzid").is_some_and(|other| other != user) {
            return Err("the client asks to act as another user");
        }
        // An unknown user costs the same work as a known one.
        let password = self.passwords.get(user);
        let secret = [user, response.get("realm"), password.map_or("", |p| p.expose())];
        // The RFC has each part hashed as Latin-1 where it can be, but some clients keep to UTF-8.
        for encode in [latin1_if_possible, |text: &str| text.as_bytes().to_vec()] {
            let secret = secret.map(encode).join(&b':');
            let proof = |method| response.proof(&secret, method).ok_or("MD5 is not available");
            let proved =
                proof("AUTHENTICATE")?.as_bytes().ct_eq(response.get("response").as_bytes());
            if (proved & Choice::from(u8::from(password.is_some()))).into() {
                let is_super = self.super_users.iter().any(|name| name == user);
                return Ok(SaslStep::Done {
                    token: format!("rspauth={}", proof("")?).into(),
                    login: Login { id: user.to_owned(), is_super },
                });
            }
        }
        Err("wrong user or password")
    }
}

fn latin1_if_possible(text: &str) -> Vec<u8> {
    let latin1: Result<_, _> = text.chars().map(u8::try_from).collect();
    latin1.unwrap_or_else(|_| text.into())
}

/// The directives of a client's response, by lower-case name.
struct Response(HashMap<String, String>);

impl Response {
    /// Parses `name=value,name="value",...`.
    fn parse(token: &[u8]) -> Option<Self> {
        let token = Some(token).filter(|token| token.len() <= MAX_RESPONSE)?;
        // Without `charset=utf-8`, as Cyrus sends it when it can, the response is Latin-1.
        let text = String::from_utf8(token.to_vec())
            .unwrap_or_else(|_| token.iter().map(|&byte| char::from(byte)).collect());
        let mut directives = HashMap::new();
        let mut rest = text.as_str();
        while !rest.is_empty() {
            let (name, after) = rest.split_once('=')?;
            let (value, after) = match after.trim_start().strip_prefix('"') {
                Some(quoted) => unquote(quoted)?,
                None => {
                    let (value, after) = after.split_once(',').unwrap_or((after, ""));
                    (value.trim().to_owned(), after)
                }
            };
            if directives.insert(name.trim().to_ascii_lowercase(), value).is_some() {
                return None;
            }
            rest = after.trim_start_matches([',', ' ', '\t', '\r', '\n']);
        }
        directives.entry("qop".into()).or_insert_with(|| "auth".into());
        Some(Self(directives))
    }

    fn get(&self, name: &str) -> &str {
        self.0.get(name).map_or("", String::as_str)
    }

    /// The RFC's `response-value`, from `user:realm:password`.
    fn proof(&self, secret: &[u8], method: &str) -> Option<String> {
        let md5 = |bytes: &[u8]| hash(MessageDigest::md5(), bytes).ok();
        let [nonce, nc, cnonce, qop, uri] =
            ["nonce", "nc", "cnonce", "qop", "digest-uri"].map(|name| self.get(name));
        let authzid = self.0.get("authzid").map(|id| format!(":{id}")).unwrap_or_default();
        let a1 = [&md5(secret)?[..], format!(":{nonce}:{cnonce}{authzid}").as_bytes()].concat();
        let a1 = hex::encode(md5(&a1)?);
        let a2 = hex::encode(md5(format!("{method}:{uri}").as_bytes())?);
        md5(format!("{a1}:{nonce}:{nc}:{cnonce}:{qop}:{a2}").as_bytes()).map(hex::encode)
    }
}

/// The value up to the closing quote, and what follows that.
fn unquote(text: &str) -> Option<(String, &str)> {
    let mut value = String::new();
    let mut chars = text.chars();
    loop {
        match chars.next()? {
            '"' => return Some((value, chars.as_str())),
            '\\' => value.push(chars.next()?),
            c => value.push(c),
        }
    }
}
