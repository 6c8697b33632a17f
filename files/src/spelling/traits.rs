//! What is notable about how a value is spelled. The traits of a column are the union of those of its values.

pub(crate) type Traits = u16;

/// Writing the value would not give this text back.
pub(crate) const RESPELLED: Traits = 1;
/// It starts with a zero or a plus, as postcodes and phone numbers do.
pub(crate) const LIKE_AN_ID: Traits = 1 << 1;
pub(crate) const FRACTION: Traits = 1 << 2;
/// It has a point or a comma between thousands.
pub(crate) const GROUPED: Traits = 1 << 3;
/// It has an exponent, or is not finite.
pub(crate) const ONLY_FLOAT: Traits = 1 << 4;
/// A float would round it.
pub(crate) const NOT_FLOAT: Traits = 1 << 5;
pub(crate) const NOT_INT64: Traits = 1 << 6;
pub(crate) const FINITE: Traits = 1 << 7;
/// Its day and month could be the other way round.
pub(crate) const ORDERED: Traits = 1 << 8;
/// Its year has two digits.
pub(crate) const SHORT_YEAR: Traits = 1 << 9;
pub(crate) const TIME: Traits = 1 << 10;
pub(crate) const ZONE: Traits = 1 << 11;
pub(crate) const NO_ZONE: Traits = 1 << 12;
/// It is finer than a microsecond.
pub(crate) const NANOSECONDS: Traits = 1 << 13;
/// It is too early or too late for 64 bits of nanoseconds.
pub(crate) const FAR: Traits = 1 << 14;
/// Its date is not spelled as in ISO 8601.
pub(crate) const OTHER_DATE: Traits = 1 << 15;
