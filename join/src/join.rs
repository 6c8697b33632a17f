//! What a user says about a join.

use std::fmt;
use std::sync::Arc;

use pagestore_rows::Result;
use pagestore_rows::arrow::array::{BooleanArray, RecordBatch};
use pagestore_rows::hash::Hasher;
use pagestore_rows::victim::{MostSpilled, VictimPolicy};

use crate::kind::JoinKind;
use crate::side::Side;

/// A column of each side, whose values must be equal.
///
/// Values are compared across integer widths and signs, decimal scales, float widths, string
/// encodings, and time units and zones. -0.0 equals 0.0, and NaN equals NaN.
#[derive(Clone, Debug, PartialEq, Eq)]
#[must_use]
pub struct JoinKey {
    pub(crate) columns: [String; 2],
    pub(crate) is_merged: bool,
}

impl JoinKey {
    /// SQL's `ON left = right`. The output has both columns.
    pub fn new(left: impl Into<String>, right: impl Into<String>) -> Self {
        Self { columns: [left.into(), right.into()], is_merged: false }
    }

    /// SQL's `USING (column)`. The output has the column once, from whichever side has the row.
    pub fn using(column: impl Into<String>) -> Self {
        let column = column.into();
        Self::new(column.clone(), column).merged()
    }

    /// Leaves one column in the output, under the left name, as [`using`](Self::using) does.
    pub fn merged(self) -> Self {
        Self { is_merged: true, ..self }
    }
}

/// As [`JoinKey::using`].
impl From<&str> for JoinKey {
    fn from(column: &str) -> Self {
        Self::using(column)
    }
}

/// As [`JoinKey::using`].
impl From<String> for JoinKey {
    fn from(column: String) -> Self {
        Self::using(column)
    }
}

/// How a pair of spilled partitions is joined if neither side fits in memory. It never changes the answer.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum JoinStrategy {
    /// Partitions both sides again, and falls back to block nested loops where that stops helping.
    #[default]
    Rehash,
    /// Sorts both sides by their keys, and merges them.
    MergeKeys,
    /// Sorts both sides by the hashes of their keys, and merges them.
    MergeHashes,
    /// Indexes one side a block at a time, and reads the other once for each block.
    NestedLoops,
}

/// A way to be faster. None changes the answer.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Technique {
    /// An array takes the place of the hash index, where the keys are integers in a short range.
    DenseKeys,
    /// Each entry of a dictionary is looked up once.
    Dictionaries,
    /// A run of equal keys is looked up once.
    Runs,
    /// A small build side becomes Arrow arrays again, whose strings the output shares.
    SharedColumns,
    /// The probe side's source is told which keys cannot match.
    Sieves,
    /// The columns that rows only carry are stored as small codes.
    NarrowRows,
}

pub(crate) type Predicate = Arc<dyn Fn(&RecordBatch) -> Result<BooleanArray> + Send + Sync>;

/// An equi-join, described once and run on any number of inputs.
///
/// The output has the left columns, then the right. A right name that is taken gets `_right` until
/// it is unique. Kinds without pairs have one side's columns. The rows have no order.
#[derive(Clone)]
#[must_use]
pub struct Join {
    pub(crate) keys: Vec<JoinKey>,
    pub(crate) kind: JoinKind,
    pub(crate) selection: Option<Vec<String>>,
    pub(crate) are_nulls_equal: bool,
    pub(crate) filter: Option<(Vec<String>, Predicate)>,
    pub(crate) build_side: Option<Side>,
    pub(crate) strategy: JoinStrategy,
    pub(crate) victims: Arc<dyn VictimPolicy>,
    pub(crate) hasher: Hasher,
    pub(crate) switched_off: Vec<Technique>,
}

impl Join {
    /// An inner join of the rows that agree in all `keys`.
    pub fn on(keys: impl IntoIterator<Item = impl Into<JoinKey>>) -> Self {
        Self {
            keys: keys.into_iter().map(Into::into).collect(),
            kind: JoinKind::default(),
            selection: None,
            are_nulls_equal: false,
            filter: None,
            build_side: None,
            strategy: JoinStrategy::default(),
            victims: Arc::new(MostSpilled),
            hasher: Hasher::default(),
            switched_off: Vec::new(),
        }
    }

    /// Chooses which rows are returned.
    pub fn kind(self, kind: JoinKind) -> Self {
        Self { kind, ..self }
    }

    /// Returns only these of the output's columns, in this order.
    pub fn select(self, columns: impl IntoIterator<Item = impl Into<String>>) -> Self {
        Self { selection: Some(columns.into_iter().map(Into::into).collect()), ..self }
    }

    /// Lets a NULL key match a NULL key. By default it matches nothing.
    pub fn nulls_equal(self) -> Self {
        Self { are_nulls_equal: true, ..self }
    }

    /// Lets rows with equal keys match only where `predicate` is true, as a further condition in SQL's `ON` does.
    ///
    /// It gets batches of candidate pairs with `columns`, named as an inner join would name them.
    pub fn filter(
        self,
        columns: impl IntoIterator<Item = impl Into<String>>,
        predicate: impl Fn(&RecordBatch) -> Result<BooleanArray> + Send + Sync + 'static,
    ) -> Self {
        Self { filter: Some((columns.into_iter().map(Into::into).collect(), Arc::new(predicate))), ..self }
    }

    /// Chooses the side that is read first and indexed. The default is the smaller one where both
    /// inputs know their size, and else the right.
    pub fn build_side(self, side: Side) -> Self {
        Self { build_side: Some(side), ..self }
    }

    /// Chooses how spilled partitions are joined.
    pub fn strategy(self, strategy: JoinStrategy) -> Self {
        Self { strategy, ..self }
    }

    /// Chooses which partitions of the build side are given up when memory is short. The default is [`MostSpilled`].
    pub fn victim_policy(self, policy: Arc<dyn VictimPolicy>) -> Self {
        Self { victims: policy, ..self }
    }
}

impl fmt::Debug for Join {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Join").field("keys", &self.keys).field("kind", &self.kind).finish_non_exhaustive()
    }
}
