//! A spill store on S3, or on any server that speaks its protocol.
//!
//! A request takes tens of milliseconds and costs money, so pages are gathered into large objects, which are uploaded in
//! the background. The manager's read-ahead fetches runs of pages by ranged requests. An object is deleted with its
//! last page, and the rest when the store is dropped.
//!
//! ```no_run
//! use std::sync::Arc;
//!
//! use pagestore::BufferManager;
//! use pagestore_s3::S3Store;
//!
//! let store = S3Store::builder("s3://bucket/spill").options_from_env().open()?;
//! let pages = BufferManager::builder().memory(1 << 30).spill_store(Arc::new(store)).build()?;
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod builder;
mod remote;
mod store;

pub use builder::S3StoreBuilder;
pub use remote::Requests;
pub use store::S3Store;
