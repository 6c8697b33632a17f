//! Where rows go that a table does not keep: inputs that pass it by, and groups that leave it.
//!
//! An input is usually smaller than a group of one, so the two are kept apart. A worker has open pages for only one
//! kind. Rows of the other wait in a single list, because they are usually few.

use std::sync::{Arc, OnceLock};

use pagestore_rows::hash::Hasher;
use pagestore_rows::pagestore::PAGE_SIZE;
use pagestore_rows::row::{Layout, Rows};
use pagestore_rows::store::{BLOCK_BYTES, Partitioner, Partitions, RowAppender, RowList};
use pagestore_rows::victim::VictimPolicy;
use pagestore_rows::{BufferManager, Result};
use parking_lot::Mutex;

use crate::plan::Layouts;

/// Once the waiting rows are so many times the open pages, they get those pages.
const WAITING_PER_OPEN: usize = 4;

/// All rows with some keys: the inputs, and the groups.
pub(crate) struct Partition(pub(super) [RowList; 2]);

impl Partition {
    pub(crate) fn is_given_up(&self) -> bool {
        self.0.iter().any(RowList::is_given_up)
    }

    pub(crate) fn largest_block(&self) -> usize {
        self.0.iter().map(RowList::largest_block).max().unwrap_or(0)
    }

    /// Starts to read up to so many `bytes` of each kind, and returns how many there are in all.
    pub(crate) fn prefetch(&mut self, bytes: usize) -> Result<usize> {
        self.0.iter_mut().map(|list| list.prefetch(bytes).map(|()| list.bytes())).sum()
    }

    pub(super) fn len(&self) -> usize {
        self.0.iter().map(RowList::len).sum()
    }

    /// What its rows would take if each were a group.
    pub(super) fn bytes_as_groups(&self) -> usize {
        let [inputs, groups] = &self.0;
        let strings = inputs.bytes() - inputs.row_page_count() * PAGE_SIZE;
        inputs.len() * groups.layout().row_bytes() + strings + groups.bytes()
    }
}

/// The partitions of one level, which all its workers fill.
pub(super) struct Overflow<'a> {
    pages: &'a BufferManager,
    layouts: &'a Layouts,
    hasher: Hasher,
    victims: Option<&'a Arc<dyn VictimPolicy>>,
    /// From the bytes that a worker still has to scatter, if those are known.
    fan_out: Box<dyn Fn(Option<usize>) -> usize + Send + Sync + 'a>,
    partitions: OnceLock<[Partitions; 2]>,
    undivided: Mutex<[RowList; 2]>,
}

impl<'a> Overflow<'a> {
    pub(super) fn new(
        pages: &'a BufferManager,
        layouts: &'a Layouts,
        hasher: Hasher,
        victims: Option<&'a Arc<dyn VictimPolicy>>,
        fan_out: impl Fn(Option<usize>) -> usize + Send + Sync + 'a,
    ) -> Self {
        let undivided = Mutex::new(kinds(layouts).map(|layout| RowList::new(pages, layout)));
        Self { pages, layouts, hasher, victims, fan_out: Box::new(fan_out), partitions: OnceLock::new(), undivided }
    }

    pub(super) fn hasher(&self) -> Hasher {
        self.hasher
    }

    /// The partitions that have rows. There is at most one if no worker has opened any.
    pub(super) fn finish(self) -> Result<Vec<Partition>> {
        let max_open = self.max_open();
        let undivided = self.undivided.into_inner();
        let mut all = match self.partitions.into_inner() {
            None => vec![Partition(undivided)],
            Some(partitions) => {
                for (list, partitions) in undivided.into_iter().zip(&partitions) {
                    let mut partitioner = partitions.partitioner_within(max_open);
                    list.drain(|rows| partitioner.scatter_by_hash(rows, self.hasher))?;
                    partitions.collect(partitioner);
                }
                let group = partitions[0].group().max(partitions[1].group());
                let [inputs, groups] = partitions.map(|partitions| RowList::unite(partitions.into_lists(), group));
                inputs.into_iter().zip(groups).map(|(inputs, groups)| Partition([inputs, groups])).collect()
            }
        };
        all.retain(|partition| partition.len() > 0);
        Ok(all)
    }

    /// For how many partitions a worker may have open pages now.
    fn max_open(&self) -> usize {
        (self.fan_out)(Some(usize::MAX))
    }

    fn partitioner(&self, kind: usize, coming_bytes: Option<usize>) -> Partitioner {
        self.partitions(kind, coming_bytes).partitioner_within(self.max_open())
    }

    fn partitions(&self, kind: usize, coming_bytes: Option<usize>) -> &Partitions {
        let make = || {
            let fan_out = (self.fan_out)(coming_bytes);
            kinds(self.layouts).map(|layout| match (Partitions::new(self.pages, layout, fan_out), self.victims) {
                (partitions, Some(victims)) => partitions.victims(self.pages, victims),
                (partitions, None) => partitions,
            })
        };
        &self.partitions.get_or_init(make)[kind]
    }
}

fn kinds(layouts: &Layouts) -> [&Arc<Layout>; 2] {
    [&layouts.inputs, &layouts.groups]
}

/// One worker's way into an [`Overflow`].
pub(super) struct Scatterer<'a> {
    overflow: &'a Overflow<'a>,
    /// A worker that reads no list has the memory to read its waiting rows.
    can_change_kind: bool,
    open: Option<(usize, Partitioner)>,
    waiting: Option<(usize, RowAppender)>,
}

impl<'a> Scatterer<'a> {
    pub(super) fn new(overflow: &'a Overflow<'a>, can_change_kind: bool) -> Self {
        Self { overflow, can_change_kind, open: None, waiting: None }
    }

    pub(super) fn is_open(&self) -> bool {
        self.open.is_some()
    }

    /// Opens the partitions for rows like `sample`, unless some are open. About so many rows are to come.
    pub(super) fn open_for(&mut self, sample: Rows<'_>, coming_rows: Option<usize>) {
        if self.open.is_none() {
            let kind = self.kind_of(sample);
            let coming_bytes = coming_rows.map(|rows| rows.saturating_mul(sample.total_bytes() / sample.len().max(1)));
            self.open = Some((kind, self.overflow.partitioner(kind, coming_bytes)));
        }
    }

    /// Scatters `rows` if the partitions are open for their kind, and else lets them wait.
    pub(super) fn take(&mut self, rows: Rows<'_>) -> Result<()> {
        let kind = self.kind_of(rows);
        if let Some((_, partitioner)) = self.open.as_mut().filter(|(open, _)| *open == kind) {
            return partitioner.scatter_by_hash(rows, self.overflow.hasher);
        }
        let appender = || (kind, RowAppender::new(self.overflow.undivided.lock()[kind].sibling()));
        let (_, waiting) = self.waiting.get_or_insert_with(appender);
        waiting.append(rows)?;
        let list = waiting.full_pages();
        let open_bytes = self.open.as_ref().map(|(_, open)| Partitioner::pinned_bytes(list.layout(), open.fan_out()));
        let are_many = open_bytes.is_some_and(|bytes| list.bytes() > WAITING_PER_OPEN * bytes);
        // No share has room to pin rows that are longer than a block.
        if are_many && self.can_change_kind && list.largest_block() <= BLOCK_BYTES {
            self.change_kind()?;
        }
        Ok(())
    }

    pub(super) fn finish(mut self) {
        self.close();
        if let Some((kind, mut waiting)) = self.waiting {
            self.overflow.undivided.lock()[kind].append(waiting.take());
        }
    }

    fn change_kind(&mut self) -> Result<()> {
        let Some((kind, mut waiting)) = self.waiting.take() else { return Ok(()) };
        self.close();
        let (_, partitioner) = self.open.insert((kind, self.overflow.partitioner(kind, None)));
        let mut list = waiting.take();
        while !list.is_empty() {
            list.pin_front(1)?.pages().try_for_each(|rows| partitioner.scatter_by_hash(rows, self.overflow.hasher))?;
        }
        Ok(())
    }

    fn close(&mut self) {
        if let Some((kind, partitioner)) = self.open.take() {
            self.overflow.partitions(kind, None).collect(partitioner);
        }
    }

    fn kind_of(&self, rows: Rows<'_>) -> usize {
        self.overflow.layouts.are_groups(rows).into()
    }
}
