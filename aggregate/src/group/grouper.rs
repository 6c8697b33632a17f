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

use pagestore_rows::arrow::array::ArrayRef;
use pagestore_rows::row::Rows;
use pagestore_rows::{BufferManager, Result};

use super::overflow::{Overflow, Scatterer};
use super::table::{Load, Table};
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

/// So few groups of one worker are not worth partitioning.
const FEW_GROUPS: usize = 16 << 10;

/// What is known about a grouper's input before it starts.
pub(super) struct Task {
    pub(super) strategy: AggregateStrategy,
    pub(super) rows: Option<usize>,
    pub(super) expected_groups: usize,
    pub(super) max_table_bytes: usize,
    /// Whether a later level will see the rows again, so that this one may leave the longest to it.
    pub(super) is_first_level: bool,
}

pub(super) struct Grouper<'a, 'overflow> {
    pages: &'a BufferManager,
    plan: &'a Plan,
    task: Task,
    table: Table<'a>,
    /// Counts how often the table was emptied, which voids the numbers of its groups.
    generation: u64,
    overflow: &'overflow Overflow<'overflow>,
    scatterer: Scatterer<'overflow>,
    rows_to_pass: usize,
    recent_rows: usize,
    recent_hits: usize,
    /// Of those hits, the ones that only followed an equal key. They say nothing of the groups to come.
    recent_followers: usize,
}

impl<'a, 'overflow> Grouper<'a, 'overflow> {
    pub(super) fn new(
        pages: &'a BufferManager,
        plan: &'a Plan,
        mut table: Table<'a>,
        overflow: &'overflow Overflow<'overflow>,
        task: Task,
    ) -> Self {
        table.reset(overflow.hasher(), task.expected_groups);
        let rows_to_pass = if task.strategy == AggregateStrategy::PartitionFirst { usize::MAX } else { 0 };
        let scatterer = Scatterer::new(overflow, task.is_first_level);
        Self {
            pages,
            plan,
            task,
            table,
            generation: 0,
            overflow,
            scatterer,
            rows_to_pass,
            recent_rows: 0,
            recent_hits: 0,
            recent_followers: 0,
        }
    }

    pub(super) fn generation(&self) -> u64 {
        self.generation
    }

    /// Whether rows are passing the table by.
    pub(super) fn is_passing(&self) -> bool {
        self.rows_to_pass > 0
    }

    /// Takes inputs or groups. Returns the number of each row's group, if they all went into the table at once.
    pub(super) fn push(&mut self, rows: Rows<'_>) -> Result<Option<&[u32]>> {
        if !self.is_passing() {
            let load = self.table.load_of(rows);
            if rows.len() > 1 && self.table.is_small_for(load) {
                rows.chunks(rows.len().div_ceil(2)).try_for_each(|half| self.push(half).map(drop))?;
                return Ok(None);
            }
            if !self.table.fits(load) {
                self.make_room(rows, load)?;
            }
        }
        if self.is_passing() {
            self.scatterer.open_for(rows, self.task.rows);
            self.rows_to_pass = self.rows_to_pass.saturating_sub(rows.len());
            self.task.rows = self.task.rows.map(|left| left.saturating_sub(rows.len()));
            return self.scatterer.take(rows).map(|()| None);
        }
        let groups_before = self.table.groups().len();
        self.table.absorb(rows)?;
        self.note(rows.len(), groups_before);
        Ok(Some(self.table.group_of_row()))
    }

    /// Takes inputs as rows of `keys` and `arrays` of arguments, if the table has room for them as it is.
    pub(super) fn push_columns(&mut self, keys: Rows<'_>, arrays: &[Option<ArrayRef>]) -> Result<bool> {
        if self.is_passing() || !self.table.fits(self.table.load_of(keys)) {
            return Ok(false);
        }
        let groups_before = self.table.groups().len();
        self.table.absorb_inputs(keys, arrays)?;
        self.note(keys.len(), groups_before);
        Ok(true)
    }

    /// The number of the group of each of `keys`, which start runs of so many `rows` in all, if the table has room.
    pub(super) fn number_runs(&mut self, keys: Rows<'_>, rows: usize) -> Option<&[u32]> {
        if self.is_passing() || !self.table.fits(self.table.load_of(keys)) {
            return None;
        }
        let groups_before = self.table.groups().len();
        self.table.number(keys);
        self.note(rows, groups_before);
        self.recent_followers += rows - keys.len();
        Some(self.table.group_of_row())
    }

    /// Adds inputs to the groups that [`number_runs`](Self::number_runs) has given.
    pub(super) fn update(&mut self, targets: &[u32], arrays: &[Option<ArrayRef>]) -> Result<()> {
        self.plan.update(self.table.groups_mut(), targets, arrays, None)
    }

    /// Takes the inputs whose groups are known, which are so many of the `targets`.
    pub(super) fn push_known(&mut self, targets: &[u32], known: usize, arrays: &[Option<ArrayRef>]) -> Result<()> {
        self.note(known, self.table.groups().len());
        self.update(targets, arrays)
    }

    /// Ends the first level, which leaves all groups to the next.
    pub(super) fn hand_over(mut self) -> Result<()> {
        let groups = self.table.groups();
        if groups.len() > FEW_GROUPS {
            self.scatterer.open_for(groups, Some(groups.len()));
        }
        groups.chunks(1024).try_for_each(|groups| self.scatterer.take(groups))?;
        self.scatterer.finish();
        Ok(())
    }

    /// Ends a later level. The table has all groups, or none if any has overflowed.
    pub(super) fn finish(mut self) -> Result<Table<'a>> {
        if self.scatterer.is_open() {
            self.flush()?;
        }
        self.scatterer.finish();
        Ok(self.table)
    }

    /// So many `rows` have gone into the table.
    fn note(&mut self, rows: usize, groups_before: usize) {
        self.task.rows = self.task.rows.map(|left| left.saturating_sub(rows));
        if self.recent_rows >= RECENT_ROWS {
            self.recent_rows /= 2;
            self.recent_hits /= 2;
            self.recent_followers /= 2;
        }
        self.recent_rows += rows;
        self.recent_hits += rows - (self.table.groups().len() - groups_before);
    }

    /// Moves the groups to the partitions.
    fn flush(&mut self) -> Result<()> {
        let groups = self.table.groups();
        if !groups.is_empty() {
            self.scatterer.open_for(groups, self.task.rows.map(|left| left + groups.len()));
        }
        groups.chunks(1024).try_for_each(|groups| self.scatterer.take(groups))?;
        self.table.reset(self.overflow.hasher(), groups.len());
        self.recent_rows = 0;
        self.recent_hits = 0;
        self.recent_followers = 0;
        self.generation += 1;
        Ok(())
    }

    /// The table has no room for `rows`, which are this `load`.
    #[cold]
    fn make_room(&mut self, rows: Rows<'_>, Load { bytes, .. }: Load) -> Result<()> {
        let layouts = self.table.layouts();
        let groups = self.table.groups().len();
        let capacity = self.table.capacity();
        if bytes > capacity / 2 && self.task.is_first_level {
            self.rows_to_pass = 1;
            return Ok(());
        }
        if bytes > capacity / 2 || groups == 1 && !self.task.is_first_level {
            // One row is that long. A table must hold two, or no level would reduce them.
            let longest = if groups == 1 { bytes.max(self.table.groups().heap_bytes()) } else { bytes };
            self.flush()?;
            // The old table goes first, to make room for the new one.
            self.table = Table::new(self.pages, self.plan, layouts, 0, 0)?;
            self.table =
                Table::new(self.pages, self.plan, layouts, BESIDE_LONG_ROWS.of(SMALL_TABLE_BYTES), 2 * longest)?;
            self.table.reset(self.overflow.hasher(), 0);
            return Ok(());
        }
        // If rows fall on groups at random, the share that hits is the share of groups that is known.
        let hit_rate = self.recent_hits as f64 / self.recent_rows.max(1) as f64;
        let lookups = (self.recent_rows - self.recent_followers).max(1);
        let known_share = (self.recent_hits - self.recent_followers) as f64 / lookups as f64;
        let all_groups = (groups as f64 / known_share) as usize;
        let size = Table::size_to_hold(layouts, capacity);
        let wanted = (size as f64 / known_share) as usize;
        // The old table lives until the new one has its groups.
        let most = self.task.max_table_bytes.saturating_sub(size);
        let will_recur = self.task.rows.is_none_or(|left| left / ROWS_PER_NEW_GROUP >= all_groups - groups);
        if wanted <= most && most >= 2 * size && will_recur {
            let mut larger = Table::new(self.pages, self.plan, layouts, (2 * wanted).max(4 * size).min(most), 0)?;
            larger.adopt(&self.table, all_groups);
            self.table = larger;
            return Ok(());
        }
        if self.task.strategy == AggregateStrategy::Adaptive && hit_rate < MIN_HIT_RATE && groups >= MIN_TELLING_GROUPS
        {
            self.rows_to_pass = BACKOFF * groups;
            // Far more rows will pass than leave the table now, so they get the open pages.
            self.scatterer.open_for(rows, self.task.rows);
        }
        self.flush()
    }
}
