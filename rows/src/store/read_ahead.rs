//! The order in which partitions are read back.

use std::collections::VecDeque;

use pagestore::BufferManager;

use super::RowList;
use crate::Result;
use crate::memory::{MAX_READ_AHEAD, READ_AHEAD};

/// Hands out tasks in order, while the rows of the next ones are being read back.
pub struct ReadAhead<T, F> {
    tasks: VecDeque<T>,
    prefetch: F,
    pages: BufferManager,
    /// What has been asked for, for each task at the front.
    requested: VecDeque<usize>,
}

impl<T, F: FnMut(&mut T, usize) -> Result<usize>> ReadAhead<T, F> {
    /// `prefetch(task, bytes)` starts to read up to so many of a task's bytes, and returns how many it has in all.
    pub fn new(pages: &BufferManager, tasks: impl IntoIterator<Item = T>, prefetch: F) -> Self {
        Self { tasks: tasks.into_iter().collect(), prefetch, pages: pages.clone(), requested: VecDeque::new() }
    }

    /// Whether it has handed out all its tasks.
    pub fn is_empty(&self) -> bool {
        self.tasks.is_empty()
    }

    /// The tasks that it has not handed out.
    pub fn into_rest(self) -> VecDeque<T> {
        self.tasks
    }
}

impl ReadAhead<RowList, fn(&mut RowList, usize) -> Result<usize>> {
    /// For tasks that are one list each.
    pub fn of_lists(pages: &BufferManager, lists: impl IntoIterator<Item = RowList>) -> Self {
        Self::new(pages, lists, |list, bytes| list.prefetch(bytes).map(|()| list.bytes()))
    }
}

impl<T, F: FnMut(&mut T, usize) -> Result<usize>> Iterator for ReadAhead<T, F> {
    type Item = Result<T>;

    fn next(&mut self) -> Option<Result<T>> {
        let window = READ_AHEAD.of(self.pages.budget()).min(MAX_READ_AHEAD);
        let mut ahead: usize = self.requested.iter().sum();
        while let Some(task) = self.tasks.get_mut(self.requested.len()).filter(|_| ahead < window) {
            // No task gets the whole window, so that the one after it is always on its way too.
            match (self.prefetch)(task, window / 2) {
                Ok(bytes) => {
                    self.requested.push_back(bytes);
                    ahead += bytes;
                }
                Err(error) => return Some(Err(error)),
            }
        }
        self.requested.pop_front();
        self.tasks.pop_front().map(Ok)
    }
}
