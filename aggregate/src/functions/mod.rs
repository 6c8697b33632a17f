//! The functions that can be computed for a group, and the states that they keep in its row.

mod accumulator;
mod extreme;
mod function;
mod moments;
mod state;
mod totals;

pub use accumulator::Accumulator;
pub(crate) use extreme::Extreme;
pub use function::Function;
pub(crate) use function::Kind;
pub(crate) use state::{Binder, Finisher, Pair, State, expect_number};
