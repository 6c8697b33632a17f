//! The values that text can spell: numbers, dates, times and truth values.

mod moment;
mod number;
pub(super) mod traits;

pub(super) use moment::{Moment, NANOSECONDS_A_DAY, time_of_day};
pub(super) use number::{Number, short_number};

use super::options::{DateOrder, DecimalMark};

pub(super) fn truth(text: &str) -> Option<(bool, traits::Traits)> {
    let value =
        [false, true].into_iter().zip(["false", "true"]).find(|(_, word)| text.trim_ascii().eq_ignore_ascii_case(word));
    value.map(|(value, word)| (value, if text == word { 0 } else { traits::RESPELLED }))
}

/// Whether `text` could be a number or a date.
pub(super) fn has_a_type(text: &str) -> bool {
    let is_number = |mark| Number::parse(text, mark).is_some_and(|number| number.traits & traits::FINITE != 0);
    [DecimalMark::Point, DecimalMark::Comma].into_iter().any(is_number)
        || [DateOrder::DayFirst, DateOrder::MonthFirst].into_iter().any(|order| Moment::parse(text, order).is_some())
}
