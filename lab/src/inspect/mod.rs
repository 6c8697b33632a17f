//! The real bytes of a few rows: on their page, and again after it has been evicted and read back.

mod snapshot;
mod svg;
mod text;

use std::sync::Arc;

use pagestore_rows::arrow::array::RecordBatch;
use pagestore_rows::arrow::datatypes::Schema;
use pagestore_rows::convert::Stage;
use pagestore_rows::pagestore::spill::MemoryStore;
use pagestore_rows::pagestore::{PAGE_SIZE, Swizzling};
use pagestore_rows::row::Layout;
use pagestore_rows::store::{RowAppender, RowList};
use pagestore_rows::types::find_column;
use pagestore_rows::{BufferManager, Error, Facts, Packing, Result, Role};
use pagestore_sort::NormalizedKey;
use pagestore_sort::SortKey;

use self::snapshot::Snapshot;

/// More rows than this would not fit on a screen.
const MAX_SHOWN: usize = 16;

/// The first row page that a batch makes, seen twice. It is displayed as text.
#[derive(Clone, Debug)]
pub struct Inspection {
    row_bytes: usize,
    /// Before eviction, and after reloading.
    snapshots: [Snapshot; 2],
    key_names: String,
    /// The digits of each shown row's key.
    keys: Vec<Vec<u64>>,
    pointers_swizzled: u64,
}

impl Inspection {
    /// Puts `batch` on pages as a sort by `keys` does, and shows the first `rows`, up to 16.
    ///
    /// # Errors
    /// If the batch has no rows or no such keys, or if its rows cannot be stored.
    pub fn new(batch: &RecordBatch, keys: &[SortKey], rows: usize) -> Result<Self> {
        Self::of(batch, &Layout::new(batch.schema().fields().to_vec(), 0)?, None, keys, rows)
    }

    /// Like [`new`](Self::new), with the narrow rows that a sort makes of a large input whose columns have these `facts`.
    ///
    /// # Errors
    /// As for [`new`](Self::new), or if such rows would stay wide.
    pub fn narrow(batch: &RecordBatch, facts: &[Facts], keys: &[SortKey], rows: usize) -> Result<Self> {
        let wide = Layout::new(batch.schema().fields().to_vec(), 0)?;
        let mut roles = vec![Role::Carried; batch.num_columns()];
        for key in keys.iter().rev() {
            roles[find_column(batch.schema_ref(), key.column())?] = key.role();
        }
        let stays_wide =
            || Error::Invalid("codes would save these rows less than a fifth, so a sort leaves them wide".into());
        let packing = Packing::new(&wide, &roles, facts, batch.columns()).ok_or_else(stays_wide)?;
        let schema = Arc::new(Schema::new(packing.layout().fields().to_vec()));
        let packed = RecordBatch::try_new(schema, packing.pack(batch.columns())?.ok_or_else(stays_wide)?)?;
        Self::of(&packed, packing.layout(), Some(&packing), keys, rows)
    }

    fn of(
        batch: &RecordBatch,
        layout: &Arc<Layout>,
        packing: Option<&Packing>,
        keys: &[SortKey],
        rows: usize,
    ) -> Result<Self> {
        if batch.num_rows() == 0 {
            return Err(Error::Invalid("the input has no rows, so there is no page to show".into()));
        }
        let key = NormalizedKey::new(layout, keys)?;
        let (pages, mut list) = store(layout, batch)?;

        let pinned = list.pin_front(1)?;
        let mut list = list.sibling();
        let shown = pinned.pages().flat_map(|page| page.iter()).take(rows.clamp(1, MAX_SHOWN));
        let digits: Vec<_> = shown.map(|row| key.digits(row)).collect();
        let before = Snapshot::take(&pinned, packing, digits.len())?;
        list.append_pinned(pinned);

        // Other pages take every frame. Those in our old frames stay, so that ours come back somewhere else.
        let mut others: Vec<_> = std::iter::from_fn(|| pages.allocate_unzeroed().ok()).collect();
        others.retain(|page| before.has_page_at(page.as_ptr().addr()));
        let swizzled_before = pages.stats().pointers_swizzled;
        let after = Snapshot::take(&list.pin()?, packing, digits.len())?;

        let describe =
            |key: &SortKey| format!("{}{}", key.column(), if key.options().descending { " desc" } else { "" });
        Ok(Self {
            row_bytes: layout.row_bytes(),
            snapshots: [before, after],
            key_names: keys.iter().map(describe).collect::<Vec<_>>().join(", "),
            keys: digits,
            pointers_swizzled: pages.stats().pointers_swizzled - swizzled_before,
        })
    }

    fn heading(&self, moment: usize) -> String {
        let Snapshot { address, rows_on_page, heaps, .. } = &self.snapshots[moment];
        match moment {
            0 => format!(
                "Before eviction: a row page at {address:#x}, with {rows_on_page} rows of {} bytes and {} KiB of heap",
                self.row_bytes,
                heaps.iter().map(|heap| heap.len() >> 10).sum::<usize>()
            ),
            _ => format!(
                "After reloading: the row page is at {address:#x}, and {} pointers were swizzled",
                self.pointers_swizzled
            ),
        }
    }

    fn key_heading(&self) -> String {
        format!("Normalized keys for {}: a sort compares these digits as unsigned numbers", self.key_names)
    }

    fn key_lines(&self) -> impl Iterator<Item = String> {
        const MAX_DIGITS: usize = 6;
        self.keys.iter().enumerate().map(|(row, digits)| {
            let shown: Vec<_> = digits.iter().take(MAX_DIGITS).map(|digit| format!("{digit:016x}")).collect();
            format!("row {row:<2} {}{}", shown.join(" "), if digits.len() > MAX_DIGITS { " …" } else { "" })
        })
    }
}

/// At least a page of the batch's rows, in a manager that has room to move them.
fn store(layout: &Arc<Layout>, batch: &RecordBatch) -> Result<(BufferManager, RowList)> {
    let batch = batch.slice(0, batch.num_rows().min(PAGE_SIZE / layout.row_bytes()));
    let mut stage = Stage::new(layout).limit_chunks(1);
    let mut longest = 0;
    stage.for_each_chunk(batch.columns(), batch.num_rows(), |row, _| {
        longest = longest.max(row.heap_bytes());
        Ok(())
    })?;
    let builder = BufferManager::builder().memory((2 << 20) + 8 * longest).swizzling(Swizzling::Lazy);
    let pages = builder.spill_store(Arc::new(MemoryStore::default())).build()?;
    let mut appender = RowAppender::new(RowList::new(&pages, layout));
    stage.for_each_chunk(batch.columns(), batch.num_rows(), |row, _| {
        if appender.full_pages().is_empty() { appender.append(row) } else { Ok(()) }
    })?;
    Ok((pages, appender.take()))
}
