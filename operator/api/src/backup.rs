use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

/// Where backups go, when they are taken, and how many are kept.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(extend("x-kubernetes-validations" = one_location()))]
pub struct Backup {
    /// When to back up, in cron's format and in UTC. If left out, only on request.
    pub schedule: Option<String>,
    /// How many backups to keep. Older ones are deleted after each success.
    #[serde(default = "default_keep")]
    #[schemars(range(min = 1))]
    pub keep: u16,
    /// The directory within the bucket or claim. By default `NAMESPACE/NAME`.
    #[schemars(length(min = 1, max = 512))]
    pub path: Option<String>,
    /// The bucket or claim to write to.
    #[serde(flatten)]
    pub location: Location,
}

/// The backup that a new ensemble starts from.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(extend("x-kubernetes-validations" = one_location()))]
pub struct Restore {
    /// The file within the bucket or claim, or a directory ending in `/` for its newest backup.
    /// A directory that holds backups of several ensembles is refused.
    #[schemars(length(min = 1, max = 512))]
    pub path: String,
    /// The bucket or claim to read from.
    #[serde(flatten)]
    pub location: Location,
}

/// Where backups are stored. The API server admits exactly one of the two fields.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Location {
    /// S3-compatible storage. Give either this or `claim`.
    pub s3: Option<S3>,
    /// The name of a PersistentVolumeClaim of your own. Give either this or `s3`.
    pub claim: Option<String>,
}

/// A bucket of an S3-compatible service, and how to reach it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct S3 {
    /// The bucket's name.
    #[schemars(regex(pattern = "^[-._a-zA-Z0-9]+$"))]
    pub bucket: String,
    /// The service's URL. By default Amazon's.
    #[schemars(regex(pattern = r"^https?://\S+$"))]
    pub endpoint: Option<String>,
    /// The bucket's region.
    pub region: Option<String>,
    /// A Secret with the keys `AWS_ACCESS_KEY_ID` and `AWS_SECRET_ACCESS_KEY`.
    pub credentials_secret: String,
    /// A Secret whose key `ca.crt` holds the roots to verify the endpoint with.
    pub ca_secret: Option<String>,
}

fn default_keep() -> u16 {
    7
}

fn one_location() -> Value {
    json!([{"rule": "has(self.s3) != has(self.claim)", "message": "give either s3 or claim"}])
}
