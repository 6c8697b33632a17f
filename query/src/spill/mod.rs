//! From `--spill-dir` to a spill store.

mod tmpfs;

use std::path::Path;
use std::sync::Arc;

use pagestore_rows::Result;
use pagestore_rows::pagestore::spill::{FileStore, SpillStore};

/// `--spill-dir`, if it names a place on S3.
pub fn s3_url(spill_dir: &Path) -> Option<&str> {
    spill_dir.to_str().filter(|dir| dir.starts_with("s3://"))
}

/// A file in `dir`, or else in the system's temporary folder.
pub fn spill_to_folder(
    dir: Option<&Path>,
    configure: impl FnOnce(FileStore) -> FileStore,
) -> Result<Arc<dyn SpillStore>> {
    let file = dir.map_or_else(|| Ok(FileStore::default()), FileStore::in_dir)?;
    Ok(tmpfs::with_warning(Arc::new(configure(file)), dir.unwrap_or(&std::env::temp_dir())))
}

/// Objects under `url` that suit `budget`, with the credentials of the environment.
#[cfg(feature = "s3")]
pub fn spill_to_s3(url: &str, budget: usize) -> Result<Arc<pagestore_s3::S3Store>> {
    let opened = pagestore_s3::S3Store::builder(url).options_from_env().for_budget(budget).open();
    opened.map(Arc::new).map_err(|error| pagestore_rows::Error::Write {
        path: url.into(),
        source: format!("{error}. Check the AWS_ variables").into(),
    })
}
