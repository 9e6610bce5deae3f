use std::io::{self, Read, Write};
use std::sync::Arc;

use object_store::aws::{AmazonS3Builder, AmazonS3ConfigKey as Key};
use object_store::buffered::{BufReader, BufWriter};
use object_store::path::Path;
use object_store::{ClientConfigKey, ObjectMeta, ObjectStore, ObjectStoreExt, RetryConfig};
use tokio::io::AsyncWriteExt;
use tokio::runtime::Handle;
use tokio_util::io::SyncIoBridge;

use super::{Folder, Listed, Upload};

/// The size of each request. S3 allows 10,000 parts, so this makes room for 80 GiB.
const PART_BYTES: usize = 8 << 20;
const INSTANCE_ROLE: &str = "CONSORT_S3_INSTANCE_ROLE";

pub(super) struct Prefix {
    bucket: Arc<dyn ObjectStore>,
    path: Path,
    runtime: Handle,
}

impl Prefix {
    /// `folder` is `BUCKET/`, or `BUCKET/PREFIX/`.
    pub fn from_env(folder: &str) -> io::Result<Self> {
        let (bucket, path) = folder.split_once('/').unwrap_or((folder, ""));
        if bucket.is_empty() {
            return Err(io::Error::other("the bucket's name is missing"));
        }
        let retry = RetryConfig { max_retries: 5, ..RetryConfig::default() };
        let mut builder = AmazonS3Builder::from_env().with_bucket_name(bucket).with_retry(retry);
        // Keys from a file or a Secret often end in a line feed, which no header can carry.
        for key in [Key::AccessKeyId, Key::SecretAccessKey, Key::Token] {
            if let Some(value) = builder.get_config_value(&key) {
                builder = builder.with_config(key, value.trim());
            }
        }
        let is_set = |key: &Key| builder.get_config_value(key).is_some();
        if !has_credentials(is_set) && !std::env::var(INSTANCE_ROLE).is_ok_and(|on| on == "true") {
            return Err(io::Error::other(format!(
                "there are no S3 credentials. Set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or \
                 {INSTANCE_ROLE}=true to use this machine's role"
            )));
        }
        let endpoint = [Key::S3Endpoint, Key::Endpoint].map(|key| builder.get_config_value(&key));
        if let Some(endpoint) = endpoint.into_iter().flatten().next() {
            let url =
                url::Url::parse(&endpoint).ok().filter(|url| url.scheme().starts_with("http"));
            let bad =
                || io::Error::other(format!("the S3 endpoint {endpoint:?} is not an HTTP URL"));
            if url.ok_or_else(bad)?.scheme() == "http" {
                builder = builder.with_config(Key::Client(ClientConfigKey::AllowHttp), "true");
            }
        }
        let path = Path::parse(path).map_err(io::Error::other)?;
        Ok(Self { bucket: Arc::new(builder.build()?), path, runtime: Handle::current() })
    }

    fn reader(&self, object: &ObjectMeta) -> Box<dyn Read> {
        let reader = BufReader::with_capacity(self.bucket.clone(), object, PART_BYTES);
        Box::new(SyncIoBridge::new_with_handle(reader, self.runtime.clone()))
    }

    fn path_of(&self, name: &str) -> io::Result<Path> {
        Path::parse(format!("{}/{name}", self.path)).map_err(io::Error::other)
    }
}

/// Whether the client would get by without the machine's metadata service. That service answers
/// with the machine's role, which a pod is seldom meant to use.
fn has_credentials(is_set: impl Fn(&Key) -> bool) -> bool {
    let ways: [&[Key]; 4] = [
        &[Key::AccessKeyId],
        &[Key::WebIdentityTokenFile, Key::RoleArn],
        &[Key::ContainerCredentialsRelativeUri],
        &[Key::ContainerCredentialsFullUri, Key::ContainerAuthorizationTokenFile],
    ];
    ways.iter().any(|keys| keys.iter().all(&is_set))
}

impl Folder for Prefix {
    fn list(&self) -> io::Result<Vec<Listed>> {
        let listing = self.runtime.block_on(self.bucket.list_with_delimiter(Some(&self.path)))?;
        let listed = |object: &ObjectMeta| {
            Some(Listed { name: object.location.filename()?.into(), bytes: object.size })
        };
        Ok(listing.objects.iter().filter_map(listed).collect())
    }

    fn open(&self, name: &str) -> io::Result<(Box<dyn Read>, u64)> {
        let object = self.runtime.block_on(self.bucket.head(&self.path_of(name)?))?;
        Ok((self.reader(&object), object.size))
    }

    fn existing(&self, name: &str) -> io::Result<Option<Box<dyn Read>>> {
        use object_store::Error::{NotFound, PermissionDenied};
        match self.runtime.block_on(self.bucket.head(&self.path_of(name)?)) {
            Ok(object) => Ok(Some(self.reader(&object))),
            // Credentials that can only write are common, and S3 does not tell them what exists.
            Err(NotFound { .. } | PermissionDenied { .. }) => Ok(None),
            Err(error) => Err(error.into()),
        }
    }

    fn create(&self, name: &str) -> io::Result<Box<dyn Upload>> {
        let writer = BufWriter::with_capacity(self.bucket.clone(), self.path_of(name)?, PART_BYTES);
        let writer = writer.with_max_concurrency(2);
        Ok(Box::new(Unfinished { writer, runtime: self.runtime.clone() }))
    }

    fn remove(&self, name: &str) -> io::Result<()> {
        Ok(self.runtime.block_on(self.bucket.delete(&self.path_of(name)?))?)
    }
}

struct Unfinished {
    writer: BufWriter,
    runtime: Handle,
}

impl Write for Unfinished {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.runtime.block_on(self.writer.write(bytes))
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl Upload for Unfinished {
    fn commit(mut self: Box<Self>) -> io::Result<()> {
        self.runtime.block_on(self.writer.shutdown())
    }
}

impl Drop for Unfinished {
    fn drop(&mut self) {
        // This does nothing after a commit. Parts that it cannot remove never become an object.
        self.runtime.block_on(self.writer.abort()).ok();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn half_a_set_of_credentials_does_not_count() {
        let with = |keys: &[Key]| has_credentials(|key| keys.contains(key));
        assert!(with(&[Key::AccessKeyId]) && with(&[Key::WebIdentityTokenFile, Key::RoleArn]));
        assert!(!with(&[]) && !with(&[Key::RoleArn, Key::ContainerCredentialsFullUri]));
    }
}
