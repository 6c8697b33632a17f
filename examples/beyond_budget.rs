//! Holds 32 MiB of pages in a budget of 4 MiB.
//!
//! `cargo run --release --example beyond_budget`

use pagestore::{BufferManager, Result};

fn main() -> Result<()> {
    let pages = BufferManager::builder().memory(4 << 20).build()?;

    // A new page is pinned. Once it is unpinned, the manager may move it to the disk.
    let mut held = Vec::new();
    for number in 0..1024_u64 {
        let mut page = pages.allocate()?;
        page.as_mut_slice::<u64>().fill(number);
        held.push(page.unpin());
    }

    // Pinning brings it back, and its bytes can be reached for as long as the guard lives.
    for (number, page) in (0_u64..).zip(&held) {
        assert!(page.pin()?.as_slice::<u64>().iter().all(|&value| value == number));
    }

    let stats = pages.stats();
    assert!(stats.peak_bytes <= pages.budget() && stats.page_reads > 0);
    println!("{} pages, of which {} are in memory", stats.live_pages, stats.resident_pages);
    Ok(())
}
