//! What a user says about a sort.

use std::sync::Arc;

use pagestore_rows::hash::MAX_PARTITIONS;
use pagestore_rows::victim::{MostSpilled, VictimPolicy};

use crate::key::SortKey;

/// How sorted runs become one. Both forms divide the work among threads by Merge Path. It never changes the answer.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum SortStrategy {
    /// As many runs at once as the budget allows.
    #[default]
    KWay,
    /// Two runs at a time, round after round.
    Cascade,
}

/// A way to be faster. None changes the answer.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Technique {
    /// Several threads share each merge.
    MergePath,
    /// Columns are stored as small codes.
    NarrowRows,
    /// A key that is in order is split by its known range, since its first rows say nothing of the others.
    KnownRanges,
    /// A sort with a limit tells its source which rows are too bad to matter.
    Sieve,
}

/// A sort, described once and run on any number of inputs.
#[derive(Clone, Debug)]
#[must_use]
pub struct Sort {
    pub(crate) keys: Vec<SortKey>,
    pub(crate) selection: Option<Vec<String>>,
    pub(crate) limit: Option<usize>,
    pub(crate) is_stable: bool,
    pub(crate) strategy: SortStrategy,
    pub(crate) switched_off: Vec<Technique>,
    pub(crate) max_buckets: usize,
    pub(crate) victims: Arc<dyn VictimPolicy>,
}

impl Sort {
    /// Sorts by the first of `keys`, breaks ties by the second, and so on.
    pub fn by(keys: impl IntoIterator<Item = impl Into<SortKey>>) -> Self {
        let keys = keys.into_iter().map(Into::into).collect();
        Self {
            keys,
            selection: None,
            limit: None,
            is_stable: false,
            strategy: SortStrategy::default(),
            switched_off: Vec::new(),
            max_buckets: 1024,
            victims: Arc::new(MostSpilled),
        }
    }

    /// Returns only these columns, in this order. They need not include the keys.
    pub fn select(self, columns: impl IntoIterator<Item = impl Into<String>>) -> Self {
        Self { selection: Some(columns.into_iter().map(Into::into).collect()), ..self }
    }

    /// Returns only the first `rows`. Each thread then holds at most about twice as many.
    pub fn limit(self, rows: usize) -> Self {
        Self { limit: Some(rows), ..self }
    }

    /// Keeps rows with equal keys in the order of the input, if that has one. It costs 8 bytes a row.
    pub fn stable(self) -> Self {
        Self { is_stable: true, ..self }
    }

    /// Chooses how runs are merged.
    pub fn strategy(self, strategy: SortStrategy) -> Self {
        Self { strategy, ..self }
    }

    /// Spreads the input over at most so many ranges of keys, up to 4,096. The default is 1,024.
    ///
    /// With one, this is the classic external sort: all input becomes runs, and those are merged.
    pub fn most_buckets(self, buckets: usize) -> Self {
        Self { max_buckets: buckets.clamp(1, MAX_PARTITIONS), ..self }
    }

    /// Chooses which ranges of keys are given up when memory is short. The default is [`MostSpilled`].
    pub fn victim_policy(self, policy: Arc<dyn VictimPolicy>) -> Self {
        Self { victims: policy, ..self }
    }
}

/// Lets an experiment or a test do without a technique.
pub fn without(mut sort: Sort, technique: Technique) -> Sort {
    sort.switched_off.push(technique);
    sort
}
