//! What the `pagestore` and `pagestore-sql` commands must do alike.

use std::io;
use std::path::Path;

use bytesize::ByteSize;
use pagestore_rows::pagestore::Stats;
use pagestore_rows::{Driver, Error};
use serde_json::{Value, json};

/// `--memory`, or else 70% of the memory that is available to the process.
pub fn budget_or_default(memory: Option<ByteSize>) -> usize {
    let default = || {
        let mut system = sysinfo::System::new();
        system.refresh_memory();
        let limit = system.cgroup_limits().map_or(u64::MAX, |limits| limits.total_memory);
        system.available_memory().min(limit) / 10 * 7
    };
    memory.map_or_else(default, |size| size.0) as usize
}

/// `--spill-dir`, if it names a place on S3.
pub fn s3_url(spill_dir: &Path) -> Option<&str> {
    spill_dir.to_str().filter(|dir| dir.starts_with("s3://"))
}

/// What `--stats` says about the budget.
pub fn stats_json(stats: &Stats, driver: &Driver) -> Value {
    json!({
        "threads": driver.threads(),
        "budget_bytes": stats.budget_bytes,
        "peak_bytes": stats.peak_bytes,
        "peak_pool_bytes": stats.peak_pool_bytes,
        "spill_bytes_written": stats.spill_bytes_written,
        "spill_bytes_read": stats.spill_bytes_read,
        "page_writes": stats.page_writes,
        "page_reads": stats.page_reads,
        "pointers_swizzled": stats.pointers_swizzled,
        "pointers_unswizzled": stats.pointers_unswizzled,
    })
}

/// Whether whoever reads the output has seen enough.
pub fn is_closed_pipe(error: &Error) -> bool {
    let Error::Write { source, .. } = error else { return false };
    source.downcast_ref().is_some_and(|error: &io::Error| error.kind() == io::ErrorKind::BrokenPipe)
}
