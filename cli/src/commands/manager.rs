//! From the command line's options to a buffer manager.

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use pagestore_query::{budget_or_default, s3_url, spill_to_folder};
use pagestore_rows::pagestore::spill::{CompressedStore, MemoryStore, SpillStore, ThrottledStore};
use pagestore_rows::pagestore::{BufferManagerBuilder, Swizzling, eviction};
use pagestore_rows::{Error, Result};

use crate::args::Common;
use crate::args::lab::{StoreName, SwizzleName};

/// Everything but the budget.
pub fn configure(builder: BufferManagerBuilder, common: &Common) -> Result<BufferManagerBuilder> {
    let swizzling = match common.lab.swizzle {
        SwizzleName::Lazy => Swizzling::Lazy,
        SwizzleName::Eager => Swizzling::Eager,
        SwizzleName::Offsets => Swizzling::Offsets,
    };
    Ok(builder
        .eviction_policy(eviction::by_name(&common.lab.eviction).expect("the parser knows the names"))
        .swizzling(swizzling)
        .batch_pages(common.lab.batch_pages.into())
        .spill_store(spill_store(common)?))
}

fn spill_store(Common { spill_dir, max_spill, memory, lab, .. }: &Common) -> Result<Arc<dyn SpillStore>> {
    let url = spill_dir.as_deref().and_then(s3_url);
    let mut store = match url {
        Some(_) if max_spill.is_some() => return Err(Error::Invalid("--max-spill is for a local --spill-dir".into())),
        Some(url) => on_s3(url, budget_or_default(*memory))?,
        None => local(spill_dir.as_deref(), max_spill.map_or(u64::MAX, |size| size.0), lab.spill_store)?,
    };
    if lab.spill_latency.is_some() || lab.spill_bandwidth.is_some() {
        let latency = Duration::from_micros(lab.spill_latency.unwrap_or(0).into());
        let bandwidth = lab.spill_bandwidth.map_or(u64::MAX, |size| size.0);
        store = Arc::new(ThrottledStore::new(store).latency(latency).bandwidth(bandwidth));
    }
    Ok(if lab.compress_spill { Arc::new(CompressedStore::new(store)) } else { store })
}

fn local(dir: Option<&Path>, limit: u64, name: StoreName) -> Result<Arc<dyn SpillStore>> {
    match name {
        StoreName::Direct => spill_to_folder(dir, |file| file.limit(limit)),
        StoreName::Buffered => spill_to_folder(dir, |file| file.limit(limit).buffered()),
        StoreName::Mapped => spill_to_folder(dir, |file| file.limit(limit).mapped()),
        StoreName::Memory => Ok(Arc::new(MemoryStore::default().limit(limit))),
    }
}

#[cfg(feature = "s3")]
fn on_s3(url: &str, budget: usize) -> Result<Arc<dyn SpillStore>> {
    Ok(pagestore_query::spill_to_s3(url, budget)?)
}

#[cfg(not(feature = "s3"))]
fn on_s3(url: &str, _: usize) -> Result<Arc<dyn SpillStore>> {
    Err(Error::Invalid(format!("this build cannot spill to {url}: install pagestore-cli with --features s3")))
}
