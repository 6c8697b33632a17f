//! The partitioned collection that workers fill together.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use pagestore::BufferManager;
use parking_lot::Mutex;

use super::selector::VictimSelector;
use super::{Partitioner, RowList};
use crate::hash::MAX_PARTITIONS;
use crate::row::Layout;
use crate::victim::VictimPolicy;

/// Row lists that will be needed in order, so the last are the first to spill.
pub struct Partitions {
    lists: Mutex<Vec<RowList>>,
    layout: Arc<Layout>,
    fan_out: usize,
    group: AtomicUsize,
    selector: Option<Arc<VictimSelector>>,
}

impl Partitions {
    /// So many empty partitions.
    ///
    /// # Panics
    /// Unless they are from 1 to [`MAX_PARTITIONS`].
    pub fn new(pages: &BufferManager, layout: &Arc<Layout>, fan_out: usize) -> Self {
        assert!((1..=MAX_PARTITIONS).contains(&fan_out), "there are 1 to {MAX_PARTITIONS} partitions");
        let lists = pages.lists(fan_out).into_iter().map(|list| RowList::on(pages, layout, list));
        Self { lists: Mutex::new(lists.collect()), layout: layout.clone(), fan_out, group: 1.into(), selector: None }
    }

    /// Lets `policy` give partitions up while they fill.
    pub fn victims(self, pages: &BufferManager, policy: &Arc<dyn VictimPolicy>) -> Self {
        Self {
            selector: policy.acts_early().then(|| Arc::new(VictimSelector::new(pages, policy, self.fan_out))),
            ..self
        }
    }

    /// The layout of the rows.
    pub fn layout(&self) -> &Arc<Layout> {
        &self.layout
    }

    /// How many there are.
    pub fn fan_out(&self) -> usize {
        self.fan_out
    }

    /// A worker's own ends of the partitions, to be handed back to [`collect`](Self::collect).
    pub fn partitioner(&self) -> Partitioner {
        Partitioner::new(self.lists.lock().iter().map(RowList::sibling).collect()).reporting_to(self.selector.as_ref())
    }

    /// Like [`partitioner`](Self::partitioner), with open pages for at most so many `partitions`.
    ///
    /// If there are more, as after the budget has shrunk, neighbours share the list of the first. In the end, each
    /// [`group`](Self::group) of lists must be [united](RowList::unite).
    pub fn partitioner_within(&self, partitions: usize) -> Partitioner {
        let group = self.fan_out.div_ceil(partitions.max(1)).next_power_of_two();
        self.group.fetch_max(group, Relaxed);
        self.partitioner().grouping(group)
    }

    /// How many neighbours may have rows in each other's lists. It is a power of two, and usually one.
    pub fn group(&self) -> usize {
        self.group.load(Relaxed)
    }

    /// Takes over what a worker has appended.
    ///
    /// # Panics
    /// If `partitioner` has another layout, manager or fan-out.
    pub fn collect(&self, partitioner: Partitioner) {
        assert_eq!(partitioner.fan_out(), self.fan_out, "the partitioner has another fan-out");
        let appended = partitioner.finish();
        self.lists.lock().iter_mut().zip(appended).for_each(|(list, rows)| list.append(rows));
    }

    /// The rows of each partition.
    pub fn into_lists(self) -> Vec<RowList> {
        let mut lists = self.lists.into_inner();
        if let Some(selector) = self.selector {
            selector.apply(lists.iter_mut());
        }
        lists
    }
}
