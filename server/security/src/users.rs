//! Clients' credentials, and which of them belong to the super user.

use std::fs;
use std::path::Path;
use std::sync::Arc;

use base64::prelude::{BASE64_STANDARD, Engine};
use consort_config::{Auth, DigestAlgorithm, Error, Secret, SecretSource, read_text};
use openssl::hash::{MessageDigest, hash};
use subtle::ConstantTimeEq;

use crate::watched::{Watched, read_secret, read_secret_file, secret_path};
use crate::{Certificate, Passwords, Sasl};

const SUPER: &str = "super";
const UNUSABLE: &str = "the password is empty, or is not UTF-8";

/// An identity that a client has proved, within the scheme that it used.
#[derive(Clone, PartialEq, Eq)]
pub struct Login {
    /// What an ACL entry holds: `user:hash` for `digest`, a name for `sasl`, a subject for `x509`.
    pub id: String,
    /// It also gets the `super` identity, which skips every check.
    pub is_super: bool,
}

impl std::fmt::Debug for Login {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let user = self.id.split(':').next();
        f.debug_struct("Login").field("user", &user).field("is_super", &self.is_super).finish()
    }
}

/// Turns credentials into identities. Clones are cheap.
#[derive(Clone, Debug)]
pub struct Users(Arc<Inner>);

#[derive(Debug)]
struct Inner {
    auth: Auth,
    super_digest: Option<Watched<Secret>>,
    super_password: Option<Watched<Secret>>,
    passwords: Watched<Option<Passwords>>,
}

impl Users {
    /// Reads the users and super-user secrets that `auth` names. The files are read again when they
    /// change.
    pub fn load(auth: &Auth) -> Result<Self, Error> {
        let super_digest = auth.super_digest.clone().map(|source| {
            let paths = secret_path(&source).into_iter().map(Into::into).collect();
            Watched::new(paths, move || read_super_digest(&source))
        });
        let super_password = auth
            .super_password_file
            .clone()
            .map(|path| Watched::new(vec![path.clone()], move || read_super_password(&path)));
        let settings = auth.clone();
        Ok(Self(Arc::new(Inner {
            auth: auth.clone(),
            super_digest: super_digest.transpose()?,
            super_password: super_password.transpose()?,
            passwords: Watched::new(auth.sasl_sources(), move || read_passwords(&settings))?,
        })))
    }

    /// The `digest` identity for `user:password`. Any credential has one, unless the scheme is off.
    pub fn digest(&self, credential: &[u8]) -> Option<Login> {
        let algorithm = match self.0.auth.digest? {
            DigestAlgorithm::Sha1 => MessageDigest::sha1(),
            DigestAlgorithm::Sha256 => MessageDigest::sha256(),
            DigestAlgorithm::Sha3_256 => MessageDigest::sha3_256(),
        };
        let user = String::from_utf8_lossy(credential.split(|&byte| byte == b':').next()?);
        let id = format!("{user}:{}", BASE64_STANDARD.encode(hash(algorithm, credential).ok()?));
        let holds = |secret: &Option<Watched<Secret>>, given: &[u8]| {
            secret.as_ref().is_some_and(|held| held.get().expose().as_bytes().ct_eq(given).into())
        };
        let password = credential.strip_prefix(format!("{SUPER}:").as_bytes());
        let is_super = holds(&self.0.super_digest, id.as_bytes())
            || password.is_some_and(|password| holds(&self.0.super_password, password));
        Some(Login { id, is_super })
    }

    /// The `x509` identity of a client whose certificate the TLS handshake verified.
    pub fn x509(&self, certificate: &Certificate) -> Option<Login> {
        let id = certificate.subject()?;
        Some(Login { is_super: self.0.auth.x509_super_user.as_ref() == Some(&id), id })
    }

    /// Begins a SASL exchange, or returns `None` if no SASL is set up.
    pub fn sasl(&self) -> Option<Sasl> {
        let passwords = Option::clone(&self.0.passwords.get())?;
        let mut super_users = self.0.auth.sasl_super_users.clone();
        super_users.extend(self.0.super_password.is_some().then(|| SUPER.to_owned()));
        Some(Sasl::new(passwords, super_users))
    }
}

fn read_super_digest(source: &SecretSource) -> Result<Secret, Error> {
    let secret = read_secret(source)?;
    let digest = secret.expose().trim();
    let hash = digest.split_once(':').and_then(|(_, hash)| BASE64_STANDARD.decode(hash).ok());
    if hash.is_some_and(|hash| [20, 32].contains(&hash.len())) {
        return Ok(digest.into());
    }
    let problem = "must hold user:hash, where hash is the base64 of the SHA-1 of user:password";
    Err(match secret_path(source) {
        Some(path) => Error::file(path, problem),
        None => Error::key("DigestAuthenticationProvider.superDigest", problem),
    })
}

/// Where two sources name one user, the later in [`Auth::sasl_sources`] counts.
fn read_passwords(auth: &Auth) -> Result<Option<Passwords>, Error> {
    let mut passwords = None;
    if let Some(path) = &auth.jaas_file {
        let parsed = Passwords::parse(&read_text(path)?, &auth.jaas_section);
        passwords = parsed.map_err(|problem| Error::file(path, problem))?;
        let is_required = auth.required_schemes.iter().any(|scheme| scheme == "sasl");
        if passwords.is_none() && is_required && auth.sasl_sources().len() == 1 {
            let problem =
                format!("has no {} section, yet clients must use SASL", auth.jaas_section);
            return Err(Error::file(path, problem));
        }
    }
    if let Some(dir) = &auth.users_dir {
        read_users_dir(dir, passwords.get_or_insert_default())?;
    }
    if let (Some(passwords), Some(password)) = (&mut passwords, &auth.sasl_super_password) {
        passwords.insert(SUPER, password.clone());
    }
    if let Some(path) = &auth.super_password_file {
        passwords.get_or_insert_default().insert(SUPER, read_super_password(path)?);
    }
    Ok(passwords)
}

fn read_users_dir(dir: &Path, passwords: &mut Passwords) -> Result<(), Error> {
    let unreadable = |error| Error::file(dir, error);
    for entry in fs::read_dir(dir).map_err(unreadable)? {
        let entry = entry.map_err(unreadable)?;
        let (name, path) = (entry.file_name(), entry.path());
        // Kubernetes keeps its own entries, such as `..data`, beside a Secret's keys.
        let Some(user) = name.to_str().filter(|name| !name.starts_with('.')) else { continue };
        match read_secret_file(&path)? {
            password if is_usable(&password) => passwords.insert(user, password),
            // One user's slip must not keep a member from starting.
            _ => tracing::warn!("the user {user:?} cannot log in: {UNUSABLE}"),
        }
    }
    Ok(())
}

fn read_super_password(path: &Path) -> Result<Secret, Error> {
    Some(read_secret_file(path)?).filter(is_usable).ok_or_else(|| Error::file(path, UNUSABLE))
}

/// Bytes that are not UTF-8 are all read as one character, which would be easy to guess.
fn is_usable(password: &Secret) -> bool {
    !password.expose().is_empty() && !password.expose().contains(char::REPLACEMENT_CHARACTER)
}
