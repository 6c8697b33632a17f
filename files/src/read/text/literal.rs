//! Spells the numbers and truth values of separated text as JSON does, with all their digits.

use std::borrow::Cow;

use pagestore_rows::arrow::datatypes::DataType;

use super::csv::Dialect;
use super::meaning::Parser;
use crate::options::DecimalMark;
use crate::spelling::traits::*;
use crate::spelling::{Number, short_number, truth};

pub(super) enum Literal<'a> {
    Spelled(Cow<'a, str>),
    /// Only a string keeps it, as with `007` or `NaN`.
    None,
    /// It suggests another decimal mark than the first rows did.
    InDoubt,
}

impl<'a> Literal<'a> {
    pub(super) fn of(text: &'a str, parser: &Parser, dialect: Dialect) -> Self {
        let has_point = parser.mark == DecimalMark::Point;
        // While the mark is not settled, a column's first `1.234` between semicolons may well have thousands.
        let is_open = parser.forbidden & GROUPED != 0 && dialect.separator == b';';
        let doubtful = parser.forbidden & if is_open { GROUPED | FRACTION } else { GROUPED };
        let is_plain = |(_, decimals)| decimals == 0 || has_point && doubtful & FRACTION == 0;
        if short_number(text, b'.').is_some_and(is_plain) {
            return Self::Spelled(text.into());
        }
        if let Some((value, _)) = truth(text).filter(|_| parser.data_type == DataType::Boolean) {
            return Self::Spelled(if value { "true" } else { "false" }.into());
        }
        let number = Number::parse(text, parser.mark);
        let other_mark = if has_point { DecimalMark::Comma } else { DecimalMark::Point };
        if number.as_ref().is_none_or(|number| number.traits & doubtful != 0)
            && Number::parse(text, other_mark).is_some()
        {
            return Self::InDoubt;
        }
        number.and_then(|number| number.json()).map_or(Self::None, |json| Self::Spelled(json.into()))
    }
}
