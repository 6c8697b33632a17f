//! One worker's way from rows to groups, the same at every level of partitioning.
//!
//! ```text
//!                     full, and a larger table would hold all groups
//!                          +------+
//!                          v      |       full, and few rows find their group
//!         rows -------> combining in the table ------------------------------> passing by
//!                          |      ^       <------------------------------          |
//!     full: groups move on |      |             after a while, try again           |
//!                          v      +                                                v
//!                       partitions <-----------------------------------------------+
//! ```

use pagestore_rows::hash::Hasher;
use pagestore_rows::row::Rows;
use pagestore_rows::store::Partitioner;
use pagestore_rows::{BufferManager, Result};

use super::table::Table;
use crate::aggregate::AggregateStrategy;
use crate::memory::{BESIDE_LONG_ROWS, SMALL_TABLE_BYTES};
use crate::plan::Plan;

/// The share of rows that find their group is measured over about so many rows.
const RECENT_ROWS: usize = 8192;

/// After a table has failed to reduce its rows, so many times as many pass by it.
const BACKOFF: usize = 32;

/// A table pays if so many of its rows find their group. Fewer groups than these say nothing about that.
const MIN_HIT_RATE: f64 = 0.5;
const MIN_TELLING_GROUPS: usize = 64;

/// A larger table pays if so many rows are still to come for each group that it would add.
const ROWS_PER_NEW_GROUP: usize = 3;

/// Makes the partitioner when it is first needed, for about so many bytes of rows.
pub(crate) type Overflow<'a> = Box<dyn Fn(Option<usize>) -> Partitioner + Send + 'a>;

/// What is known about a grouper's input before it starts.
pub(crate) struct Task<'a> {
    pub(crate) hasher: Hasher,
    pub(crate) strategy: AggregateStrategy,
    pub(crate) rows: Option<usize>,
    pub(crate) expected_groups: usize,
    pub(crate) max_table_bytes: usize,
    /// Whether a later level will see the rows again, so that this one may leave the longest to it.
    pub(crate) is_first_level: bool,
    pub(crate) overflow: Overflow<'a>,
}

pub(crate) struct Grouper<'a, 'task> {
    pages: &'a BufferManager,
    plan: &'a Plan,
    task: Task<'task>,
    table: Table<'a>,
    /// Counts how often the table was emptied, which voids the numbers of its groups.
    generation: u64,
    scatterer: Scatterer,
    rows_to_pass: usize,
    recent_rows: usize,
    recent_hits: usize,
}

/// Makes its partitioner when the first rows leave the table.
#[derive(Default)]
struct Scatterer {
    partitioner: Option<Partitioner>,
}

impl<'a, 'task> Grouper<'a, 'task> {
    pub(crate) fn new(pages: &'a BufferManager, plan: &'a Plan, mut table: Table<'a>, task: Task<'task>) -> Self {
        table.reset(task.hasher, task.expected_groups);
        let rows_to_pass = if task.strategy == AggregateStrategy::PartitionFirst { usize::MAX } else { 0 };
        let scatterer = Scatterer::default();
        Self { pages, plan, task, table, generation: 0, scatterer, rows_to_pass, recent_rows: 0, recent_hits: 0 }
    }

    pub(crate) fn generation(&self) -> u64 {
        self.generation
    }

    /// The table, unless rows are passing it by.
    pub(crate) fn table(&mut self) -> Option<&mut Table<'a>> {
        (self.rows_to_pass == 0).then_some(&mut self.table)
    }

    /// Takes `rows`. Returns the number of each row's group, if they all went into the table at once.
    pub(crate) fn push(&mut self, rows: Rows<'_>) -> Result<Option<&[u32]>> {
        if self.rows_to_pass == 0 {
            let bytes = rows.total_bytes();
            if rows.len() > 1 && self.table.is_small_for(rows.len(), bytes) {
                return rows
                    .chunks(rows.len().div_ceil(2))
                    .try_for_each(|half| self.push(half).map(drop))
                    .map(|()| None);
            }
            if !self.table.fits(rows.len(), bytes) {
                self.make_room(bytes)?;
            }
        }
        self.task.rows = self.task.rows.map(|left| left.saturating_sub(rows.len()));
        if self.rows_to_pass > 0 {
            self.rows_to_pass = self.rows_to_pass.saturating_sub(rows.len());
            return self.scatterer.scatter(&self.task, rows, self.task.rows).map(|()| None);
        }
        if self.recent_rows >= RECENT_ROWS {
            (self.recent_rows, self.recent_hits) = (self.recent_rows / 2, self.recent_hits / 2);
        }
        let groups_before = self.table.groups().len();
        self.table.absorb(rows);
        self.recent_rows += rows.len();
        self.recent_hits += rows.len() - (self.table.groups().len() - groups_before);
        Ok(Some(self.table.group_of_row()))
    }

    /// The table, and the partitions if there are any. In that case they have all the groups.
    pub(crate) fn finish(mut self) -> Result<(Table<'a>, Option<Partitioner>)> {
        if self.scatterer.partitioner.is_some() {
            self.flush()?;
        }
        Ok((self.table, self.scatterer.partitioner))
    }

    /// Moves the groups to the partitions.
    pub(crate) fn flush(&mut self) -> Result<()> {
        let groups = self.table.groups();
        let coming = self.task.rows.map(|left| left + groups.len());
        groups.chunks(1024).try_for_each(|groups| self.scatterer.scatter(&self.task, groups, coming))?;
        self.table.reset(self.task.hasher, groups.len());
        (self.recent_rows, self.recent_hits) = (0, 0);
        self.generation += 1;
        Ok(())
    }

    /// Says that no more rows will come.
    pub(crate) fn expect_no_more(&mut self) {
        self.task.rows = Some(0);
    }

    #[cold]
    fn make_room(&mut self, bytes: usize) -> Result<()> {
        let groups = self.table.groups().len();
        let capacity = self.table.capacity();
        if bytes > capacity / 2 && self.task.is_first_level {
            self.rows_to_pass = 1;
            return Ok(());
        }
        if bytes > capacity / 2 || groups == 1 && !self.task.is_first_level {
            // One row is that long. A table must hold two, or no level would reduce them.
            let longest = if groups == 1 { bytes.max(self.table.groups().heap_bytes()) } else { bytes };
            if groups > 0 {
                self.flush()?;
            }
            // The old table goes first, to make room for the new one.
            self.table = Table::new(self.pages, self.plan, 0)?;
            self.table = Table::with_room_for_strings(
                self.pages,
                self.plan,
                BESIDE_LONG_ROWS.of(SMALL_TABLE_BYTES),
                2 * longest,
            )?;
            self.table.reset(self.task.hasher, 0);
            return Ok(());
        }
        // If rows fall on groups at random, the share that hits is the share of groups that is known.
        let hit_rate = self.recent_hits as f64 / self.recent_rows.max(1) as f64;
        let all_groups = (groups as f64 / hit_rate) as usize;
        let size = Table::size_to_hold(self.plan, capacity);
        let wanted = (size as f64 / hit_rate) as usize;
        // The old table lives until the new one has its groups.
        let most = self.task.max_table_bytes.saturating_sub(size);
        let will_recur = self.task.rows.is_none_or(|left| left / ROWS_PER_NEW_GROUP >= all_groups - groups);
        if wanted <= most && most >= 2 * size && will_recur {
            return self.grow((2 * wanted).max(4 * size).min(most), all_groups);
        }
        if self.task.strategy == AggregateStrategy::Adaptive && hit_rate < MIN_HIT_RATE && groups >= MIN_TELLING_GROUPS
        {
            self.rows_to_pass = BACKOFF * groups;
        }
        self.flush()
    }

    fn grow(&mut self, bytes: usize, expected_groups: usize) -> Result<()> {
        let mut larger = Table::new(self.pages, self.plan, bytes)?;
        larger.adopt(&self.table, expected_groups);
        self.table = larger;
        Ok(())
    }
}

impl Scatterer {
    fn scatter(&mut self, task: &Task<'_>, rows: Rows<'_>, coming_rows: Option<usize>) -> Result<()> {
        let partitioner = self.partitioner.get_or_insert_with(|| {
            let row_bytes = rows.layout().row_bytes() + rows.heap_bytes() / rows.len().max(1);
            (task.overflow)(coming_rows.map(|coming| coming.saturating_mul(row_bytes)))
        });
        partitioner.scatter_by_hash(rows, task.hasher)
    }
}
