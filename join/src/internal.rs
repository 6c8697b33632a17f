//! What the pagestore crates share among themselves. **Unstable**: it may change in any release.

use pagestore_rows::Result;
use pagestore_rows::arrow::datatypes::Schema;
use pagestore_rows::hash::Hasher;

use crate::join::Join;
pub use crate::join::Technique;
use crate::plan::Plan;
use crate::side::Sides;

/// Lets tests choose a hash that collides.
pub fn with_hasher(join: Join, hasher: Hasher) -> Join {
    Join { hasher, ..join }
}

/// Lets an experiment or a test do without a technique.
pub fn without(mut join: Join, technique: Technique) -> Join {
    join.switched_off.push(technique);
    join
}

/// The positions of the left and the right columns whose values `join` reads. The others matter only by their names,
/// on which the output's names depend.
pub fn input_columns(join: &Join, left: &Schema, right: &Schema) -> Result<[Vec<usize>; 2]> {
    Ok(Plan::new(join, Sides([left, right]))?.inputs.0.map(|input| input.columns().collect()))
}
