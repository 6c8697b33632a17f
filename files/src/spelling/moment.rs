//! Dates and times as people write them: `2024-01-31T09:30:00Z`, `31.1.2024 9:30`, `Jan 31, 2024 9:30 PM`.

use std::ops::RangeInclusive;

use chrono::{Month, NaiveDate};

use super::traits::*;
use crate::DateOrder;
use crate::types::INFINITE_DAYS;

const SECOND: i64 = 1_000_000_000;
pub(crate) const NANOSECONDS_A_DAY: i64 = 86_400 * SECOND;

/// So many days from 1970 fit in 64 bits of nanoseconds.
const NEAR_DAYS: u32 = (i64::MAX / NANOSECONDS_A_DAY) as u32 - 1;

pub(crate) struct Moment {
    /// Since 1970.
    pub(crate) days: i32,
    /// Since that day's midnight, in UTC if it has a zone. It may lie outside the day.
    pub(crate) nanoseconds: i64,
    pub(crate) traits: Traits,
}

impl Moment {
    #[inline]
    pub(crate) fn parse(text: &str, order: DateOrder) -> Option<Self> {
        let mut rest = Rest(text.trim_ascii().as_bytes());
        let ([year, month, day], mut traits) = match *rest.0 {
            [_, _, _, _, b'-', _, _, b'-', _, b'0'..=b'9', ..] if text.len() == rest.0.len() => {
                let year = rest.number(4..=4)?;
                ([year, rest.after(b"-")?.number(2..=2)?, rest.after(b"-")?.number(2..=2)?], 0)
            }
            [b'i' | b'I', ..] | [b'-', b'i' | b'I', ..] => {
                let sign = if rest.accept(b"-").is_some() { -1 } else { 1 };
                let infinite = Self { days: sign * INFINITE_DAYS, nanoseconds: 0, traits: RESPELLED };
                return rest.0.eq_ignore_ascii_case(b"infinity").then_some(infinite);
            }
            // A year with a sign is outside 0 to 9999.
            [sign @ (b'+' | b'-'), ..] => {
                let year = rest.after(b"+-")?.number(4..=6)?;
                let year = if sign == b'-' { year.wrapping_neg() } else { year };
                ([year, rest.after(b"-")?.number(2..=2)?, rest.after(b"-")?.number(2..=2)?], RESPELLED)
            }
            _ => rest.date(order).map(|(date, traits)| (date, traits | RESPELLED | OTHER_DATE))?,
        };
        let days = NaiveDate::from_ymd_opt(year as i32, month, day)?.to_epoch_days();
        if days.unsigned_abs() > NEAR_DAYS {
            traits |= FAR;
        }
        if rest.0.is_empty() {
            return Some(Self { days, nanoseconds: 0, traits: traits | NO_ZONE });
        }
        rest.accept(b",");
        let (nanoseconds, offset) = (rest.after(b"Tt ")?.time()?, rest.offset()?);
        traits |= TIME | RESPELLED | precision(nanoseconds) | if offset.is_some() { ZONE } else { NO_ZONE };
        rest.0.is_empty().then(|| Self { days, nanoseconds: nanoseconds - offset.unwrap_or(0), traits })
    }
}

/// Nanoseconds since midnight.
pub(crate) fn time_of_day(text: &str) -> Option<(i64, Traits)> {
    let mut rest = Rest(text.trim_ascii().as_bytes());
    let nanoseconds = rest.time().filter(|_| rest.0.is_empty())?;
    // 12:34 may as well be minutes and seconds, or a score.
    let is_vague = text.trim_ascii().len() <= 5;
    Some((nanoseconds, RESPELLED | precision(nanoseconds) | if is_vague { LIKE_AN_ID } else { 0 }))
}

fn precision(nanoseconds: i64) -> Traits {
    if nanoseconds % 1000 == 0 { 0 } else { NANOSECONDS }
}

/// What has not been read yet.
struct Rest<'a>(&'a [u8]);

impl<'a> Rest<'a> {
    /// Year, month and day.
    fn date(&mut self, order: DateOrder) -> Option<([u32; 3], Traits)> {
        if let Some(month) = self.month() {
            let day = self.after(b" -/")?.number(1..=2)?;
            self.accept(b",");
            let (year, traits) = self.after(b" -/")?.year()?;
            return Some(([year, month, day], traits));
        }
        let is_year_first = self.0.get(..4).is_some_and(|year| year.iter().all(u8::is_ascii_digit));
        let (first, mark) = (self.number(1..=if is_year_first { 4 } else { 2 })?, self.accept(b"-/. ")?);
        self.accept(b" ");
        let (second, is_named) = match self.month() {
            Some(month) => (month, true),
            None => (self.number(1..=2).filter(|_| mark != b' ')?, false),
        };
        self.after(&[mark, if is_named { b' ' } else { mark }])?.accept(b" ");
        if is_year_first {
            return Some(([first, second, self.number(1..=2)?], 0));
        }
        let (year, mut traits) = self.year()?;
        if !is_named && mark != b'/' && traits & SHORT_YEAR != 0 {
            // 1.2.24 is more often a version, and 12-34-56 a code.
            traits |= LIKE_AN_ID;
        }
        // Nobody writes the month first with points.
        if is_named || mark == b'.' || first == second {
            return Some(([year, second, first], traits));
        }
        Some((
            if order == DateOrder::DayFirst { [year, second, first] } else { [year, first, second] },
            traits | ORDERED,
        ))
    }

    /// Two digits stand for a year from 1969 to 2068, as in POSIX.
    fn year(&mut self) -> Option<(u32, Traits)> {
        let digits = self.run(u8::is_ascii_digit);
        match (digits.len(), Rest(digits).number(2..=4)?) {
            (2, year) => Some((year + if year < 69 { 2000 } else { 1900 }, SHORT_YEAR)),
            (4, year) => Some((year, 0)),
            _ => None,
        }
    }

    fn month(&mut self) -> Option<u32> {
        let mut ahead = Rest(self.0);
        let name = str::from_utf8(ahead.run(u8::is_ascii_alphabetic)).ok()?;
        let month = name.parse::<Month>().ok()?;
        *self = ahead;
        Some(month.number_from_month())
    }

    fn time(&mut self) -> Option<i64> {
        let (mut hour, minute) = (self.number(1..=2)?, self.after(b":")?.number(2..=2)?);
        let second = if self.accept(b":").is_some() { self.number(2..=2)? } else { 0 };
        let mut fraction = 0;
        if self.accept(b".,").is_some() {
            let digits = self.run(u8::is_ascii_digit);
            fraction = Rest(digits).number(1..=9)? * 10_u32.pow(9 - digits.len() as u32);
        }
        if let [half @ (b'A' | b'a' | b'P' | b'p'), b'M' | b'm', rest @ ..] = self.0.trim_ascii_start() {
            hour = (1..=12).contains(&hour).then_some(hour % 12 + if half | 32 == b'p' { 12 } else { 0 })?;
            self.0 = rest;
        }
        let seconds = i64::from((hour * 60 + minute) * 60 + second);
        (hour < 24 && minute < 60 && second < 60).then_some(seconds * SECOND + i64::from(fraction))
    }

    /// How far the time is ahead of UTC, if it says.
    fn offset(&mut self) -> Option<Option<i64>> {
        self.accept(b" ");
        if matches!(self.0, b"Z" | b"z" | b"UTC" | b"GMT") {
            self.0 = &[];
            return Some(Some(0));
        }
        let Some(sign) = self.accept(b"+-") else { return Some(None) };
        let (hours, rest) = self.0.split_at_checked(2)?;
        self.0 = rest.strip_prefix(b":").unwrap_or(rest);
        let (hours, minutes) = (Rest(hours).number(2..=2)?, if rest.is_empty() { 0 } else { self.number(2..=2)? });
        let offset = i64::from(hours * 60 + minutes) * 60 * SECOND;
        (hours < 24 && minutes < 60).then_some(Some(if sign == b'-' { -offset } else { offset }))
    }

    #[inline(always)]
    fn number(&mut self, lengths: RangeInclusive<usize>) -> Option<u32> {
        let digits = self.run(u8::is_ascii_digit);
        lengths
            .contains(&digits.len())
            .then(|| digits.iter().fold(0, |value, digit| value * 10 + u32::from(digit - b'0')))
    }

    #[inline(always)]
    fn run(&mut self, belongs: impl Fn(&u8) -> bool) -> &'a [u8] {
        let run;
        (run, self.0) = self.0.split_at(self.0.iter().position(|byte| !belongs(byte)).unwrap_or(self.0.len()));
        run
    }

    /// Takes one of `bytes`, if it comes next.
    #[inline(always)]
    fn accept(&mut self, bytes: &[u8]) -> Option<u8> {
        let (&first, rest) = self.0.split_first().filter(|(first, _)| bytes.iter().any(|byte| byte == *first))?;
        self.0 = rest;
        Some(first)
    }

    #[inline(always)]
    fn after(&mut self, bytes: &[u8]) -> Option<&mut Self> {
        self.accept(bytes).map(|_| self)
    }
}
