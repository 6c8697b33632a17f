//! Where the store is, and how to reach it.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use object_store::aws::{AmazonS3Builder, AmazonS3ConfigKey};
use object_store::path::Path;
use object_store::{BackoffConfig, ObjectStore, RetryConfig};
use pagestore::PAGE_SIZE;

use crate::S3Store;
use crate::remote::Remote;
use crate::store::MAX_OBJECT_PAGES;

/// The settings of an [`S3Store`].
#[must_use]
pub struct S3StoreBuilder {
    url: String,
    options: Vec<(String, String)>,
    object_bytes: usize,
    retries: usize,
}

impl S3Store {
    /// A store under `url`, such as `s3://bucket/prefix`. It makes a folder of its own there.
    pub fn builder(url: impl Into<String>) -> S3StoreBuilder {
        S3StoreBuilder { url: url.into(), options: Vec::new(), object_bytes: 8 << 20, retries: usize::MAX }
    }
}

impl S3StoreBuilder {
    /// Sets one of [object_store's options](AmazonS3ConfigKey), such as `aws_endpoint_url` or `aws_access_key_id`.
    /// An endpoint that starts with `http://` is used without encryption.
    pub fn option(mut self, key: impl Into<String>, value: impl Into<String>) -> Self {
        self.options.push((key.into(), value.into()));
        self
    }

    /// Sets the options that environment variables such as `AWS_ENDPOINT_URL` and `AWS_ACCESS_KEY_ID` give.
    pub fn options_from_env(mut self) -> Self {
        let variables =
            std::env::vars_os().filter_map(|(key, value)| Some((key.into_string().ok()?, value.into_string().ok()?)));
        let is_option = |key: &str| key.starts_with("AWS_") && key.to_lowercase().parse::<AmazonS3ConfigKey>().is_ok();
        self.options.extend(variables.filter(|(key, _)| is_option(key)));
        self
    }

    /// The size of an object, from one page to 32 MiB. The default is 8 MiB. Three are held in the budget.
    pub fn object_bytes(self, bytes: usize) -> Self {
        Self { object_bytes: bytes, ..self }
    }

    /// Chooses the size of an object to suit a budget of so many bytes.
    pub fn for_budget(self, bytes: usize) -> Self {
        /// The objects that are being filled, sent and read then take a small part of the budget.
        const OBJECTS_IN_BUDGET: usize = 32;
        self.object_bytes((bytes / OBJECTS_IN_BUDGET).clamp(1 << 20, 16 << 20))
    }

    /// How often a request that fails is sent again, at most. By default it is for as long as two minutes last.
    pub fn retries(self, retries: usize) -> Self {
        Self { retries, ..self }
    }

    /// Writes and deletes a small object, so that a wrong setting shows before any work is done.
    ///
    /// # Errors
    /// If the URL or an option is wrong, or if the bucket cannot be written to.
    pub fn open(self) -> io::Result<S3Store> {
        let invalid = |problem: String| io::Error::new(io::ErrorKind::InvalidInput, problem);
        let place =
            self.url.strip_prefix("s3://").ok_or_else(|| invalid("it is not of the form s3://bucket/prefix".into()))?;
        let (bucket, prefix) = place.split_once('/').unwrap_or((place, ""));
        let folder = format!(
            "{}/pagestore-{:032x}",
            prefix.trim_matches('/'),
            fastrand::u128(..) ^ u128::from(std::process::id())
        );
        let folder = Path::parse(folder).map_err(|error| invalid(error.to_string()))?;
        let client = |retries| self.s3_client(bucket, retries).map_err(|error| invalid(error.to_string()));
        let remote = Remote::open(client(self.retries)?, client(0)?, folder)?;
        Ok(S3Store::new(remote, self.url, (self.object_bytes / PAGE_SIZE).clamp(1, MAX_OBJECT_PAGES)))
    }

    fn s3_client(&self, bucket: &str, retries: usize) -> object_store::Result<Arc<dyn ObjectStore>> {
        let backoff = BackoffConfig { max_backoff: Duration::from_secs(5), ..BackoffConfig::default() };
        let retry = RetryConfig { backoff, max_retries: retries, retry_timeout: Duration::from_secs(120) };
        let mut builder = AmazonS3Builder::new().with_retry(retry);
        for (key, value) in &self.options {
            let key = key.to_lowercase().parse()?;
            if matches!(key, AmazonS3ConfigKey::Endpoint | AmazonS3ConfigKey::S3Endpoint)
                && value.starts_with("http://")
            {
                builder = builder.with_allow_http(true);
            }
            builder = builder.with_config(key, value);
        }
        Ok(Arc::new(builder.with_bucket_name(bucket).build()?))
    }
}
