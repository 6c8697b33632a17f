//! The sort as other operators use it: on one thread, from pages to pages.

use std::cmp::Ordering;
use std::sync::Arc;

use pagestore_rows::hash::Hasher;
use pagestore_rows::row::{Layout, Row};
use pagestore_rows::store::RowList;
use pagestore_rows::{BufferManager, Driver, Error, Result};

use super::Merger;
use crate::key::{Order, Position, SortKey};
use crate::memory::{self, Merging};
use crate::plan::Plan;

/// Sorts a [`RowList`] of any size into a *run*: a list in order. It is for operators of your own, and works on the
/// calling thread. Step through runs with a [`RowCursor`](pagestore_rows::store::RowCursor).
///
/// ```
/// use pagestore_rows::arrow::array::record_batch;
/// use pagestore_rows::arrow::datatypes as arrow_schema; // for `record_batch!`
/// use pagestore_rows::convert::Stage;
/// use pagestore_rows::row::Layout;
/// use pagestore_rows::store::{RowAppender, RowCursor, RowList};
/// use pagestore_rows::{BufferManager, Driver};
/// use pagestore_sort::{RowSort, SortKey};
///
/// let pages = BufferManager::builder().memory(8 << 20).build()?;
/// let batch = record_batch!(("n", Int32, [2, 3, 1]))?;
/// let layout = Layout::new(batch.schema().fields().to_vec(), 0)?;
/// let mut appender = RowAppender::new(RowList::new(&pages, &layout));
/// Stage::new(&layout).for_each_chunk(batch.columns(), 3, |rows, _| appender.append(rows))?;
///
/// let sort = RowSort::by(&layout, &[SortKey::descending("n")])?;
/// let run = sort.sort(&pages, &Driver::new(1), RowSort::MIN_BYTES, appender.take())?;
/// let mut cursor = RowCursor::new(run);
/// assert_eq!(cursor.peek()?.unwrap().get(0).value::<i32>(layout.columns()[0].offset), 3);
/// # Ok::<(), pagestore_rows::Error>(())
/// ```
pub struct RowSort(Plan);

impl RowSort {
    /// The least memory that [`sort`](Self::sort) and [`merge`](Self::merge) use.
    pub const MIN_BYTES: usize = memory::MIN_BYTES;

    /// Orders rows of `layout` by `keys`.
    ///
    /// # Errors
    /// If there is no key, or if one names no field of the layout.
    pub fn by(layout: &Arc<Layout>, keys: &[SortKey]) -> Result<Self> {
        if keys.is_empty() {
            return Err(Error::Invalid("a sort needs at least one key".into()));
        }
        Ok(Self(Plan::of_rows(layout, Order::by_name(layout, keys)?)))
    }

    /// Orders by the layout's own key, ascending. With a `hasher`, it orders by the key's hash before that, which is
    /// quicker for long keys and still makes equal ones neighbours.
    pub fn by_key(layout: &Arc<Layout>, hasher: Option<Hasher>) -> Self {
        let ascending = SortKey::ascending("");
        let mut order = Order::new(layout.columns()[..layout.key_count()].iter().map(|&column| (column, &ascending)));
        if let Some(hasher) = hasher {
            order = order.after_hash(hasher);
        }
        Self(Plan::of_rows(layout, order))
    }

    /// Sorts `rows` within so many `bytes` of pins and spans. The rest spills.
    ///
    /// # Errors
    /// If `pages` cannot give those bytes, if spilling fails, or if `driver` is cancelled.
    ///
    /// # Panics
    /// If the rows have another layout or manager.
    pub fn sort(&self, pages: &BufferManager, driver: &Driver, bytes: usize, mut rows: RowList) -> Result<RowList> {
        let runs = self.merger(pages, driver, bytes).make_runs(&mut rows)?;
        self.merge(pages, driver, bytes, runs)
    }

    /// Merges `runs`, which are each in this order, into one. Errors and panics are as for [`sort`](Self::sort).
    pub fn merge(&self, pages: &BufferManager, driver: &Driver, bytes: usize, runs: Vec<RowList>) -> Result<RowList> {
        let merger = self.merger(pages, driver, bytes);
        let mut runs = merger.reduce(runs)?;
        if runs.len() == 1 { Ok(runs.remove(0)) } else { merger.merge_into_run(runs).map(|(run, _)| run) }
    }

    /// Compares `a` with a row of `other`, whose keys have the same types and directions. That may be this sort itself.
    #[inline]
    pub fn compare(&self, a: Row<'_>, other: &RowSort, b: Row<'_>) -> Ordering {
        self.0.order.compare_across(Position::default(), a, &other.0.order, b)
    }

    fn merger<'a>(&'a self, pages: &'a BufferManager, driver: &'a Driver, bytes: usize) -> Merger<'a> {
        Merger {
            pages,
            plan: &self.0,
            driver,
            memory: Merging::new(&self.0.layout, 1, bytes.max(Self::MIN_BYTES)),
            planner: None,
        }
    }
}
