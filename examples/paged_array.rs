//! A spillable structure of one's own: a growing array of numbers, searched by bisection.
//!
//! `cargo run --release --example paged_array`

use pagestore::{BufferManager, Grant, PAGE_SIZE, PageList, PinnedPage, Result};

const PER_PAGE: usize = PAGE_SIZE / size_of::<u64>();

struct PagedArray {
    pages: BufferManager,
    /// Unpinned, so these may spill.
    full: PageList,
    /// Pinned, so appending costs no more than it does in a `Vec`.
    last: PinnedPage,
    len: usize,
    /// Promises the two pages that are pinned at once, whatever else shares the budget.
    _grant: Grant,
}

impl PagedArray {
    fn new(pages: &BufferManager) -> Result<Self> {
        let _grant = pages.grant(2 * PAGE_SIZE)?;
        Ok(Self { pages: pages.clone(), full: pages.list(), last: pages.allocate()?, len: 0, _grant })
    }

    fn push(&mut self, value: u64) -> Result<()> {
        if self.len == (self.full.len() + 1) * PER_PAGE {
            self.full.push(std::mem::replace(&mut self.last, self.pages.allocate()?));
        }
        self.last.as_mut_slice()[self.len % PER_PAGE] = value;
        self.len += 1;
        Ok(())
    }

    fn get(&self, index: usize) -> Result<u64> {
        assert!(index < self.len);
        let (page, place) = (index / PER_PAGE, index % PER_PAGE);
        Ok(if page < self.full.len() { self.full.pin(page)?.as_slice()[place] } else { self.last.as_slice()[place] })
    }

    /// How many values are less than `wanted`, if they are in order.
    fn rank(&self, wanted: u64) -> Result<usize> {
        let (mut low, mut high) = (0, self.len);
        while low < high {
            let middle = low.midpoint(high);
            (low, high) = if self.get(middle)? < wanted { (middle + 1, high) } else { (low, middle) };
        }
        Ok(low)
    }
}

fn main() -> Result<()> {
    let pages = BufferManager::builder().memory(2 << 20).build()?;
    let mut squares = PagedArray::new(&pages)?;
    (0..2_000_000).try_for_each(|number| squares.push(number * number))?;

    let root = squares.rank(1_522_756_000_000)?;
    let stats = pages.stats();
    assert!(root == 1_234_000 && stats.page_writes > 0);
    println!("Found the root {root} by reading {} of {} pages back", stats.page_reads, stats.live_pages);
    Ok(())
}
