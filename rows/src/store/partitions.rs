//! The partitioned collection that workers fill together.

use std::sync::Arc;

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
        Self { lists: Mutex::new(lists.collect()), layout: layout.clone(), fan_out, selector: None }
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
