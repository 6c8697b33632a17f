//! The functions that can be computed for a group, and the states that they keep in its row.

mod accumulator;
mod binder;
mod extreme;
mod function;
mod moments;
mod numbers;
mod quantile;
mod state;
mod totals;

pub use accumulator::Accumulator;
pub(crate) use binder::{Argument, Binder, Finisher};
pub(crate) use extreme::Extreme;
pub use function::Function;
pub(crate) use function::Kind;
pub(crate) use quantile::{NO_VALUE, Quantiles};
pub(crate) use state::{Inputs, NO_GROUP, State};
