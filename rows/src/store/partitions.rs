//! The partitioned collection that workers fill together.

use std::sync::Arc;

use pagestore::BufferManager;
use parking_lot::Mutex;

use super::referee::Referee;
use super::{Partitioner, RowList};
use crate::layout::Layout;
use crate::victim::VictimPolicy;

/// Row lists that will be needed in order, so the last are the first to spill.
pub struct Partitions {
    lists: Mutex<Vec<RowList>>,
    fan_out: usize,
    referee: Option<Arc<Referee>>,
}

impl Partitions {
    /// So many empty partitions.
    pub fn new(pages: &BufferManager, layout: &Arc<Layout>, fan_out: usize) -> Self {
        let lists = pages.lists(fan_out).into_iter().map(|list| RowList::on(pages, layout, list));
        Self { lists: Mutex::new(lists.collect()), fan_out, referee: None }
    }

    /// Lets `policy` give partitions up while they fill.
    pub fn victims(self, pages: &BufferManager, policy: &Arc<dyn VictimPolicy>) -> Self {
        Self { referee: policy.acts_early().then(|| Arc::new(Referee::new(pages, policy, self.fan_out))), ..self }
    }

    /// How many there are.
    pub fn fan_out(&self) -> usize {
        self.fan_out
    }

    /// A worker's own ends of the partitions, to be handed back to [`collect`](Self::collect).
    pub fn partitioner(&self) -> Partitioner {
        Partitioner::new(self.lists.lock().iter().map(RowList::sibling).collect()).refereed_by(self.referee.as_ref())
    }

    /// Takes over what a worker has appended.
    pub fn collect(&self, partitioner: Partitioner) {
        let appended = partitioner.finish();
        self.lists.lock().iter_mut().zip(appended).for_each(|(list, rows)| list.append(rows));
    }

    /// The rows of each partition.
    pub fn into_lists(self) -> Vec<RowList> {
        let mut lists = self.lists.into_inner();
        self.referee.inspect(|referee| referee.apply(lists.iter_mut()));
        lists
    }
}
