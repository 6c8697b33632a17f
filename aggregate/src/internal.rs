//! What the pagestore crates share among themselves. **Unstable**: it may change in any release.

use pagestore_rows::hash::Hasher;

use crate::aggregate::Aggregate;
pub use crate::aggregate::Technique;
use crate::functions::{Extreme, Function, Kind};

/// Lets tests choose a hash that collides.
pub fn with_hasher(aggregate: Aggregate, hasher: Hasher) -> Aggregate {
    Aggregate { hasher, ..aggregate }
}

/// Lets an experiment or a test do without a technique.
pub fn without(mut aggregate: Aggregate, technique: Technique) -> Aggregate {
    aggregate.switched_off.push(technique);
    aggregate
}

/// The names of the columns that `aggregate` reads. One may come more than once.
pub fn input_columns(aggregate: &Aggregate) -> impl Iterator<Item = &str> {
    let keys = aggregate.keys.iter().map(|key| &key.column);
    keys.chain(aggregate.functions.iter().flat_map(|function| &function.inputs)).map(String::as_str)
}

/// Whether the result of `function` may be another in every run.
pub fn is_arbitrary(function: &Function) -> bool {
    matches!(function.kind, Kind::Extreme(extreme) if extreme == Extreme::Any || function.inputs.len() > 1)
}
