//! What a user says about a grouping.

use std::sync::Arc;

use pagestore_rows::hash::Hasher;
use pagestore_rows::victim::{MostSpilled, VictimPolicy};

use crate::functions::Function;

/// A value to group by: a column of any type, or a part of a string.
///
/// NULLs are one group, as are all NaNs, and -0.0 with 0.0.
#[derive(Clone, Debug, PartialEq, Eq)]
#[must_use]
pub struct GroupKey {
    pub(crate) column: String,
    pub(crate) substring: Option<(i64, i64)>,
    pub(crate) name: String,
    /// Its first rows are like the others, so codes may be chosen by them.
    pub(crate) may_narrow: bool,
}

impl GroupKey {
    /// A column as it is.
    pub fn column(column: impl Into<String>) -> Self {
        let column = column.into();
        Self { name: column.clone(), column, substring: None, may_narrow: true }
    }

    /// SQL's `substr`: `length` characters from `start` on, where the first is 1.
    ///
    /// A negative start counts from the end, and a negative length takes the characters before it.
    /// A date or a time counts as its text, such as `2024-01-31 09:30:00`.
    pub fn substr(column: impl Into<String>, start: i64, length: i64) -> Self {
        let column = column.into();
        Self {
            name: format!("substr({column}, {start}, {length})"),
            column,
            substring: Some((start, length)),
            may_narrow: true,
        }
    }

    /// Names the key in the output.
    pub fn named(self, name: impl Into<String>) -> Self {
        Self { name: name.into(), ..self }
    }
}

impl From<&str> for GroupKey {
    fn from(column: &str) -> Self {
        Self::column(column)
    }
}

impl From<String> for GroupKey {
    fn from(column: String) -> Self {
        Self::column(column)
    }
}

/// What happens to input rows before they are partitioned. It never changes the answer. With a median or another
/// quantile, every row is partitioned.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum AggregateStrategy {
    /// Each thread combines rows in a table of its own for as long as that reduces them.
    #[default]
    Adaptive,
    /// Every row goes through the thread's table, and what is partitioned are states.
    PreAggregate,
    /// Every row is partitioned as it comes.
    PartitionFirst,
}

/// A way to be faster. None changes the answer.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Technique {
    /// States are updated from a batch's arrays, and not from rows that were made of them.
    Columns,
    /// An array has the group of each key, where keys are few.
    DenseKeys,
    /// A run of equal keys is looked up once.
    Runs,
    /// Keys are stored as small codes.
    NarrowKeys,
}

/// A grouping, described once and run on any number of inputs.
///
/// The output has the keys, then the functions. Its rows have no order.
#[derive(Clone, Debug)]
#[must_use]
pub struct Aggregate {
    pub(crate) keys: Vec<GroupKey>,
    pub(crate) functions: Vec<Function>,
    pub(crate) strategy: AggregateStrategy,
    pub(crate) victims: Arc<dyn VictimPolicy>,
    pub(crate) hasher: Hasher,
    pub(crate) switched_off: Vec<Technique>,
    /// The column with the tags that functions ask for.
    pub(crate) tags: Option<String>,
}

impl Aggregate {
    /// One row for each distinct combination of `keys`.
    pub fn by(keys: impl IntoIterator<Item = impl Into<GroupKey>>) -> Self {
        let keys = keys.into_iter().map(Into::into).collect();
        Self {
            keys,
            functions: Vec::new(),
            strategy: AggregateStrategy::default(),
            victims: Arc::new(MostSpilled),
            hasher: Hasher::default(),
            switched_off: Vec::new(),
            tags: None,
        }
    }

    /// One row for the whole input, even if that is empty.
    pub fn all() -> Self {
        Self::by(Vec::<GroupKey>::new())
    }

    /// Adds `functions` to what is computed for each group.
    pub fn compute(mut self, functions: impl IntoIterator<Item = Function>) -> Self {
        self.functions.extend(functions);
        self
    }

    /// Chooses what happens to rows before they are partitioned.
    pub fn strategy(self, strategy: AggregateStrategy) -> Self {
        Self { strategy, ..self }
    }

    /// Chooses which partitions are given up when memory is short. The default is [`MostSpilled`].
    pub fn victim_policy(self, policy: Arc<dyn VictimPolicy>) -> Self {
        Self { victims: policy, ..self }
    }
}
