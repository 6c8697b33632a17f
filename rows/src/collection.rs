//! The partitioned rows that the operators use, for anyone's Arrow batches.

use std::fmt;
use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;
use pagestore::{BufferManager, Grant};
use parking_lot::Mutex;

use crate::convert::Stage;
use crate::hash::MAX_PARTITIONS;
use crate::memory::{Planner, READ_AHEAD};
use crate::row::Layout;
use crate::store::{BLOCK_BYTES, Partitioner, RowCursor, RowList};
use crate::victim::PartitionSummary;
use crate::{Error, Result};

/// Two blocks that are pinned together, and the copy of a heap that they share with the next.
const READING_BYTES: usize = 3 * BLOCK_BYTES;

/// Rows in numbered partitions, which may be larger than the budget. Threads may share it.
///
/// The last partitions are the first to spill. Appending to a partition or asking for its size never
/// reads it back, and scanning it does not write it again.
///
/// ```
/// use pagestore_rows::arrow::array::record_batch;
/// use pagestore_rows::{BufferManager, Collection};
/// use pagestore_rows::arrow::datatypes as arrow_schema; // for `record_batch!`
///
/// let pages = BufferManager::builder().memory(16 << 20).build()?;
/// let cities = record_batch!(("city", Utf8, ["Oslo", "Lima", "Riga"]))?;
/// let by_hemisphere = Collection::new(&pages, cities.schema(), 2)?;
///
/// let mut appender = by_hemisphere.appender()?;
/// appender.append(&cities, &[0, 1, 0])?;
/// appender.finish();
///
/// let mut south = Vec::new();
/// by_hemisphere.scan(1, |batch| Ok(south.push(batch)))?;
/// assert_eq!(south, [cities.slice(1, 1)]);
/// # Ok::<(), pagestore_rows::Error>(())
/// ```
pub struct Collection {
    pages: BufferManager,
    schema: SchemaRef,
    layout: Arc<Layout>,
    partitions: Vec<Mutex<Partition>>,
}

struct Partition {
    rows: RowList,
    /// A page could not be read back, so the rest must not pass for the whole.
    is_damaged: bool,
}

/// One thread's way into a [`Collection`]. It pins a page or two for each partition.
pub struct Appender<'a> {
    collection: &'a Collection,
    stage: Stage,
    partitioner: Partitioner,
    _planner: Planner,
}

/// The rows that [`Collection::drain`] took out of a partition, as batches. Dropping it frees those that are left.
pub struct Drain {
    schema: SchemaRef,
    /// Nothing after the last batch.
    reader: Option<(RowCursor, Grant)>,
}

impl Collection {
    /// So many empty partitions, from 1 to 4,096.
    ///
    /// # Errors
    /// If there are fewer or more, or if a row would be too wide.
    pub fn new(pages: &BufferManager, schema: SchemaRef, partitions: usize) -> Result<Self> {
        if !(1..=MAX_PARTITIONS).contains(&partitions) {
            return Err(Error::Invalid(format!("a collection has 1 to {MAX_PARTITIONS} partitions, not {partitions}")));
        }
        let layout = Layout::new(schema.fields().to_vec(), 0)?;
        let lists = pages.lists(partitions).into_iter().map(|list| RowList::on(pages, &layout, list));
        let partitions = lists.map(|rows| Mutex::new(Partition { rows, is_damaged: false })).collect();
        Ok(Self { pages: pages.clone(), schema, layout, partitions })
    }

    /// How many partitions there are. Methods that take a partition panic if it is not below this.
    pub fn partition_count(&self) -> usize {
        self.partitions.len()
    }

    /// Starts to append. The rows join the collection at [`Appender::finish`].
    ///
    /// # Errors
    /// If the budget cannot grant the open pages.
    pub fn appender(&self) -> Result<Appender<'_>> {
        let planner = Planner::new(&self.pages, Partitioner::pinned_bytes(&self.layout, self.partition_count()))?;
        let own_end = |partition: &Mutex<Partition>| {
            let mut rows = partition.lock().rows.sibling();
            rows.hand_over(planner.pages());
            rows
        };
        let partitioner = Partitioner::new(self.partitions.iter().map(own_end).collect());
        Ok(Appender { collection: self, stage: Stage::new(&self.layout), partitioner, _planner: planner })
    }

    /// The size of a partition.
    pub fn summary(&self, partition: usize) -> PartitionSummary {
        self.partitions[partition].lock().rows.summary(partition)
    }

    /// Starts to read a partition back, up to an eighth of what spans and reservations leave of the budget.
    ///
    /// # Errors
    /// If making room fails.
    pub fn prefetch(&self, partition: usize) -> Result<()> {
        let room = self.pages.budget().saturating_sub(self.pages.stats().reserved_bytes);
        self.partitions[partition].lock().rows.prefetch(READ_AHEAD.of(room))
    }

    /// Calls `each` with the rows of a partition, in the order in which they joined it.
    ///
    /// The partition is locked meanwhile, so `each` must not use it or make or finish an appender.
    ///
    /// # Errors
    /// Those of `each`, or if the budget cannot grant a few blocks of pages; the rows then stay. If a
    /// page cannot be read back, this and every later scan fail until the partition is cleared.
    pub fn scan(&self, partition: usize, mut each: impl FnMut(RecordBatch) -> Result<()>) -> Result<()> {
        let grant = self.grant_for_reading()?;
        let mut guard = self.partitions[partition].lock();
        guard.expect_whole(partition)?;
        let Partition { rows, is_damaged } = &mut *guard;
        let (mut unread, mut outcome) = (rows.take(), Ok(()));
        unread.hand_over(&grant.pages());
        *is_damaged = true;
        while !unread.is_empty() && outcome.is_ok() {
            unread.read_ahead()?;
            let block = unread.pin_front(BLOCK_BYTES)?;
            outcome = block.pages().try_for_each(|page| page.for_each_batch(|rows| each(rows.to_batch(&self.schema)?)));
            rows.append_pinned(block);
        }
        rows.append(unread);
        *is_damaged = false;
        outcome
    }

    /// Takes the rows out of a partition, to be read once. Each page is freed as soon as it has been read.
    ///
    /// The partition is empty afterwards and is not locked, so the reader may append to the collection.
    ///
    /// # Errors
    /// As for [`scan`](Self::scan). If a page cannot be read back, the iterator ends with that error.
    pub fn drain(&self, partition: usize) -> Result<Drain> {
        let grant = self.grant_for_reading()?;
        let mut guard = self.partitions[partition].lock();
        guard.expect_whole(partition)?;
        let mut rows = guard.rows.take();
        rows.hand_over(&grant.pages());
        Ok(Drain { schema: self.schema.clone(), reader: Some((RowCursor::new(rows), grant)) })
    }

    /// Frees the pages of a partition, without reading them.
    pub fn clear(&self, partition: usize) {
        let partition = &mut *self.partitions[partition].lock();
        *partition = Partition { rows: partition.rows.sibling(), is_damaged: false };
    }

    fn grant_for_reading(&self) -> Result<Grant> {
        Ok(self.pages.grant(READING_BYTES)?.with_overdraft())
    }
}

impl Partition {
    fn expect_whole(&self, number: usize) -> Result<()> {
        if self.is_damaged {
            return Err(Error::Invalid(format!("partition {number} lost rows in an earlier scan; clear it")));
        }
        Ok(())
    }
}

impl Drain {
    fn next_batch(&mut self) -> Result<Option<RecordBatch>> {
        let Some((cursor, _)) = &mut self.reader else { return Ok(None) };
        let Some(rows) = cursor.peek()? else { return Ok(None) };
        let batch = rows.first_batch().to_batch(&self.schema)?;
        cursor.advance(batch.num_rows());
        Ok(Some(batch))
    }
}

impl Iterator for Drain {
    type Item = Result<RecordBatch>;

    fn next(&mut self) -> Option<Self::Item> {
        let next = self.next_batch().transpose();
        if !matches!(next, Some(Ok(_))) {
            self.reader = None;
        }
        next
    }
}

impl fmt::Debug for Drain {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Drain").finish_non_exhaustive()
    }
}

impl Appender<'_> {
    /// Appends each row of `batch` to the partition that `partitions` gives for it.
    ///
    /// # Errors
    /// If the batch has other fields, if `partitions` does not name one for each row, or if no page can
    /// be had. In the last case some of the rows have been appended.
    pub fn append(&mut self, batch: &RecordBatch, partitions: &[u16]) -> Result<()> {
        let count = self.collection.partition_count();
        if !self.collection.schema.contains(batch.schema_ref()) {
            return Err(Error::Invalid("the batch has other fields than the collection".into()));
        }
        if partitions.len() != batch.num_rows()
            || usize::from(partitions.iter().fold(0, |most, &one| most.max(one))) >= count
        {
            return Err(Error::Invalid(format!("each row needs one partition, below {count}")));
        }
        self.stage.for_each_chunk(batch.columns(), batch.num_rows(), |rows, start| {
            self.partitioner.scatter(rows, &partitions[start..])
        })
    }

    /// Adds the rows to the collection. An appender that is dropped adds none.
    pub fn finish(self) {
        let partitions = self.collection.partitions.iter().zip(self.partitioner.finish());
        partitions.for_each(|(partition, rows)| partition.lock().rows.append(rows));
    }
}

impl fmt::Debug for Collection {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Collection").field("partitions", &self.partition_count()).finish_non_exhaustive()
    }
}

impl fmt::Debug for Appender<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Appender").field(self.collection).finish()
    }
}
