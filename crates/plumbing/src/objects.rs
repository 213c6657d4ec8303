//! Object storage: an S3-compatible bucket, or a directory that stands in for one.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use futures_util::TryStreamExt;
use object_store::aws::{AmazonS3Builder, AmazonS3ConfigKey as Key};
use object_store::local::LocalFileSystem;
use object_store::path::Path;
use object_store::prefix::PrefixStore;
use object_store::{ObjectStore, ObjectStoreExt, RetryConfig};

use crate::files;
use crate::http::client_tls;

/// Any of these says where credentials come from.
const CREDENTIALS: [Key; 5] = [
    Key::AccessKeyId,
    Key::WebIdentityTokenFile,
    Key::ContainerCredentialsRelativeUri,
    Key::ContainerCredentialsFullUri,
    Key::MetadataEndpoint,
];

/// A bucket that cannot be used.
#[derive(Debug, thiserror::Error)]
#[error("cannot use {bucket}: {problem}")]
pub struct BucketError {
    bucket: String,
    problem: String,
}

impl BucketError {
    fn new(bucket: &str, problem: impl fmt::Display) -> Self {
        Self { bucket: bucket.to_owned(), problem: problem.to_string() }
    }
}

/// The objects under one prefix. Names are paths with `/`. It displays as its URL.
#[derive(Clone, Debug)]
pub struct Bucket {
    url: String,
    objects: Arc<dyn ObjectStore>,
    /// This is set for a private directory, because the library would create files that anybody can
    /// read.
    private_dir: Option<Arc<LocalFileSystem>>,
}

impl Bucket {
    /// Opens `s3://BUCKET/PREFIX` with the process's `AWS_*` variables, or else a directory
    /// whose files are private.
    pub fn open(url: &str) -> Result<Self, BucketError> {
        Self::open_with(url, std::env::vars().filter(|(name, _)| name.starts_with("AWS_")))
    }

    /// Like [`Bucket::open`], for what is published: other users may read a directory's files.
    pub fn open_public(url: &str) -> Result<Self, BucketError> {
        if let Some(path) = directory_of(url) {
            files::public::create_dir(path).map_err(|error| BucketError::new(url, error))?;
        }
        Ok(Self { private_dir: None, ..Self::open(url)? })
    }

    /// Like [`Bucket::open`], with these variables: `AWS_ACCESS_KEY_ID`, `AWS_SECRET_ACCESS_KEY`,
    /// `AWS_REGION`, `AWS_ENDPOINT_URL` and the others that AWS's own tools read.
    pub fn open_with(
        url: &str,
        variables: impl IntoIterator<Item = (String, String)>,
    ) -> Result<Self, BucketError> {
        let failed = |problem| BucketError::new(url, problem);
        if let Some(path) = directory_of(url) {
            let dir = directory(path).map_err(failed)?;
            return Ok(Self { url: url.to_owned(), objects: dir.clone(), private_dir: Some(dir) });
        }
        let objects = match url.strip_prefix("s3://") {
            Some(bucket_and_prefix) => s3(bucket_and_prefix, variables),
            None => Err("expected s3://BUCKET/PREFIX or a directory".into()),
        };
        Ok(Self { url: url.to_owned(), objects: objects.map_err(failed)?, private_dir: None })
    }

    /// Durably stores an object, in place of any of that name.
    pub async fn put(&self, name: &str, contents: impl Into<Bytes>) -> Result<(), BucketError> {
        let contents: Bytes = contents.into();
        let Some(dir) = &self.private_dir else {
            let stored = self.objects.put(&name.into(), contents.into()).await;
            return stored.map(drop).map_err(|error| self.failed(&error));
        };
        let path = dir.path_to_filesystem(&name.into()).map_err(|error| self.failed(&error))?;
        let written = tokio::task::spawn_blocking(move || files::replace(path, contents)).await;
        written.map_err(|error| self.failed(&error))?.map_err(|error| self.failed(&error))
    }

    /// An object's contents, if there is one of that name.
    pub async fn get(&self, name: &str) -> Result<Option<Bytes>, BucketError> {
        match async { self.objects.get(&name.into()).await?.bytes().await }.await {
            Err(object_store::Error::NotFound { .. }) => Ok(None),
            other => other.map(Some).map_err(|error| self.failed(&error)),
        }
    }

    /// The names of all objects at any depth in `folder`, sorted.
    pub async fn list(&self, folder: &str) -> Result<Vec<String>, BucketError> {
        let names = self.objects.list(Some(&folder.into())).map_ok(|o| o.location.to_string());
        let mut names: Vec<_> = names.try_collect().await.map_err(|error| self.failed(&error))?;
        // A crash can leave a file half written.
        let unfinished = format!("/{}", files::TEMPORARY_PREFIX);
        names.retain(|name: &String| !name.contains(&unfinished));
        names.sort();
        Ok(names)
    }

    fn failed(&self, error: &impl fmt::Display) -> BucketError {
        BucketError::new(&self.url, error)
    }
}

impl fmt::Display for Bucket {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.url)
    }
}

type Opened<Store> = Result<Arc<Store>, Box<dyn std::error::Error>>;

fn directory_of(url: &str) -> Option<&str> {
    url.strip_prefix("file://").or((!url.contains("://")).then_some(url))
}

fn directory(path: &str) -> Opened<LocalFileSystem> {
    files::create_dir(path)?;
    Ok(Arc::new(LocalFileSystem::new_with_prefix(path)?.with_fsync(true)))
}

fn s3(
    bucket_and_prefix: &str,
    variables: impl IntoIterator<Item = (String, String)>,
) -> Opened<dyn ObjectStore> {
    let (bucket, prefix) = bucket_and_prefix.split_once('/').unwrap_or((bucket_and_prefix, ""));
    // Callers retry on their own schedule, and should learn of an outage soon.
    let retry = RetryConfig {
        max_retries: 3,
        retry_timeout: Duration::from_secs(30),
        ..RetryConfig::default()
    };
    let mut builder = AmazonS3Builder::new().with_bucket_name(bucket).with_retry(retry);
    for (name, value) in variables {
        if let Ok(key) = name.to_ascii_lowercase().parse() {
            builder = builder.with_config(key, value.trim());
        }
    }
    // The library would otherwise try a cloud's metadata address, and fail slowly everywhere else.
    if CREDENTIALS.iter().all(|key| builder.get_config_value(key).is_none()) {
        return Err("no credentials; set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, use a \
            workload identity, or set AWS_METADATA_ENDPOINT for an instance's role"
            .into());
    }
    // The library builds its own HTTP client with the process's crypto provider, which may be set
    // already.
    rustls::crypto::CryptoProvider::clone(client_tls(None)?.crypto_provider())
        .install_default()
        .ok();
    let s3 = builder.with_allow_http(true).build()?;
    Ok(Arc::new(PrefixStore::new(s3, Path::from(prefix))))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn a_directory_serves_as_a_bucket() {
        let dir = tempfile::tempdir().unwrap();
        let bucket = Bucket::open(dir.path().join("new").to_str().unwrap()).unwrap();
        assert_eq!(bucket.get("a/2").await.unwrap(), None);
        for name in ["a/2", "a/1", "b"] {
            bucket.put(name, name).await.unwrap();
        }
        assert_eq!(bucket.get("a/2").await.unwrap().unwrap(), "a/2");
        assert_eq!(bucket.list("a").await.unwrap(), ["a/1", "a/2"]);
    }

    #[test]
    fn missing_credentials_and_other_schemes_are_named() {
        let error = |url| Bucket::open_with(url, []).unwrap_err().to_string();
        assert!(error("s3://evidence/refunds").contains("AWS_ACCESS_KEY_ID"));
        assert!(error("gs://evidence").contains("s3://BUCKET/PREFIX"));
    }
}
