//! The order of rows: keys as the user gives them, and as digits that compare like numbers.

mod digits;
mod normalized;
mod sort_key;
mod word_code;

pub(crate) use digits::{Order, Position};
pub use normalized::NormalizedKey;
pub use sort_key::SortKey;
pub(crate) use word_code::WordCode;
