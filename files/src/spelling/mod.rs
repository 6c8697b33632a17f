//! The values that text can spell: numbers, dates, times and truth values.

mod moment;
mod number;
pub(crate) mod traits;

pub(crate) use moment::{Moment, NANOSECONDS_A_DAY, time_of_day};
pub(crate) use number::{Number, short_number};

use crate::options::{DateOrder, DecimalMark};

pub(crate) fn truth(text: &str) -> Option<(bool, traits::Traits)> {
    let value =
        [false, true].into_iter().zip(["false", "true"]).find(|(_, word)| text.trim_ascii().eq_ignore_ascii_case(word));
    value.map(|(value, word)| (value, if text == word { 0 } else { traits::RESPELLED }))
}

/// Whether `text` is how R, MySQL, pandas or a spreadsheet says that a number or a date is missing.
pub(crate) fn is_missing(text: &str) -> bool {
    let text = text.trim_ascii();
    text.len() <= 4
        && ["NA", "N/A", "#N/A", "<NA>", "NaT", "NULL", "None", "\\N"]
            .iter()
            .any(|word| text.eq_ignore_ascii_case(word))
}

/// Whether `text` could be a number, a date, a time or a truth value.
pub(crate) fn has_a_type(text: &str) -> bool {
    is_number(text) || is_moment(text) || truth(text).is_some()
}

/// Whether `text` is a number or a date, or a number with a unit, such as `$9.00`, `(5)`, `9%` or `12 kg`.
pub(crate) fn is_like_a_value(text: &str) -> bool {
    let Some((first, last)) = text.find(|c: char| c.is_ascii_digit()).zip(text.rfind(|c: char| c.is_ascii_digit()))
    else {
        return false;
    };
    let (before, digits, after) = (&text[..first], &text[first..=last], &text[last + 1..]);
    // `A1` is a name, but `USD 1` and `R$1` are amounts.
    let letters = |text: &str| text.chars().filter(|character| character.is_alphabetic()).count();
    let is_currency = before.contains('$') && letters(before) <= 2
        || before.len() == 4 && before.ends_with(' ') && before[..3].bytes().all(|byte| byte.is_ascii_uppercase());
    let has_unit =
        (letters(before) == 0 || is_currency) && before.chars().count() <= 5 && after.trim().chars().count() <= 4;
    has_unit && is_number(&digits.replace(' ', "")) || is_moment(text)
}

/// Whether `text` tells a date or a duration in a way that is not read, and whose characters are not in its order.
pub(crate) fn is_like_a_time(text: &str) -> bool {
    const NAMES: &str = "january february march april may june july august september october november december \
                         monday tuesday wednesday thursday friday saturday sunday days";
    let is_name =
        |word: &str| word.len() >= 3 && NAMES.split(' ').any(|name| name.starts_with(&word.to_ascii_lowercase()));
    // Such as `PM` and `EST`.
    let is_suffix =
        |word: &str| text.contains(':') && word.len() <= 4 && word.bytes().all(|byte| byte.is_ascii_uppercase());
    let words = || text.split(|character: char| !character.is_alphabetic()).filter(|word| !word.is_empty());
    let has_year = text.rsplit_once('/').is_some_and(|(_, last)| last.starts_with(['1', '2']) && last.len() >= 4);
    text.len() <= 48
        && text.contains(|character: char| character.is_ascii_digit())
        && words().all(|word| is_name(word) || is_suffix(word))
        && (words().any(is_name) || has_year && text.starts_with(|first: char| first.is_ascii_digit()))
}

/// Whether `text` is a mark that stands in for a value, such as `-` or a spreadsheet's `#DIV/0!`.
pub(crate) fn is_placeholder(text: &str) -> bool {
    text.len() <= 8 && (!text.contains(char::is_alphanumeric) || text.starts_with('#') && text.ends_with(['!', '?']))
}

fn is_number(text: &str) -> bool {
    let is_finite = |mark| Number::parse(text, mark).is_some_and(|number| number.traits & traits::FINITE != 0);
    [DecimalMark::Point, DecimalMark::Comma].into_iter().any(is_finite)
}

fn is_moment(text: &str) -> bool {
    let is_date = |order| Moment::parse(text, order).is_some();
    [DateOrder::DayFirst, DateOrder::MonthFirst].into_iter().any(is_date) || time_of_day(text).is_some()
}

/// Whether this name among `names` could pass for a value, unless it is in quotes. Years in a row are names.
pub(crate) fn could_be_data(names: &[&str], column: usize) -> bool {
    let year = |column: usize| names.get(column)?.parse::<i32>().ok().filter(|year| (1800..2200).contains(year));
    let is_beside = |other: usize| year(column).zip(year(other)).is_some_and(|(a, b)| a.abs_diff(b) == 1);
    (has_a_type(names[column]) || is_like_a_value(names[column]) || is_missing(names[column]))
        && !is_beside(column + 1)
        && !is_beside(column.wrapping_sub(1))
}
