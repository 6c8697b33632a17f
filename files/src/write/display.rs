//! Values as text. Arrow's own formatters serve, except where they would fail or change a value.

use std::fmt::Write;

use chrono::{DateTime, Datelike, NaiveDate, NaiveTime, Offset, TimeZone};
use pagestore_rows::arrow::array::timezone::Tz;
use pagestore_rows::arrow::array::{Array, AsArray, FixedSizeBinaryArray, Int64Array};
use pagestore_rows::arrow::compute::cast;
use pagestore_rows::arrow::datatypes::{DataType, Field, TimeUnit};
use pagestore_rows::arrow::error::ArrowError;
use pagestore_rows::arrow::util::display::{
    ArrayFormatter, ArrayFormatterFactory, DisplayIndex, FormatOptions, FormatResult,
};

use crate::types::extension::{self, TIME_IN_UTC, UUID};
use crate::types::{INFINITE_DAYS, INFINITE_TICKS, ticks_per_second};

const NULL: &str = "NULL";
const SECONDS_A_DAY: i64 = 86_400;

/// The calendar repeats after 400 years.
const DAYS_IN_400_YEARS: i64 = 146_097;

/// chrono, which Arrow formats with, reaches a little further than so many days from 1970.
const CHRONO_DAYS: i64 = 90_000_000;

/// Since 1973, every zone has been a whole number of minutes from UTC.
const SECONDS_TO_1973: i64 = 3 * 366 * SECONDS_A_DAY;

/// Shows the values of `array`, which has `field`, at any depth.
pub fn formatter<'a>(field: &'a Field, array: &'a dyn Array) -> Result<ArrayFormatter<'a>, ArrowError> {
    let options =
        FormatOptions::new().with_display_error(false).with_null(NULL).with_formatter_factory(Some(&Exceptions));
    Exceptions
        .create_array_formatter(array, &options, Some(field))?
        .map_or_else(|| ArrayFormatter::try_new(array, &options), Ok)
}

#[derive(Debug)]
struct Exceptions;

impl ArrayFormatterFactory for Exceptions {
    fn create_array_formatter<'a>(
        &self,
        array: &'a dyn Array,
        options: &FormatOptions<'a>,
        field: Option<&'a Field>,
    ) -> Result<Option<ArrayFormatter<'a>>, ArrowError> {
        let display: Box<dyn DisplayIndex> = match array.data_type() {
            DataType::FixedSizeBinary(16) if field.is_some_and(|field| extension::is(field, UUID)) => {
                Box::new(Uuids(array.as_fixed_size_binary()))
            }
            DataType::Dictionary(..) if !array.as_any_dictionary().values().is_empty() => {
                let dictionary = array.as_any_dictionary();
                let Some(values) = self.create_array_formatter(dictionary.values(), options, field)? else {
                    return Ok(None);
                };
                Box::new(Coded { array, keys: dictionary.normalized_keys(), values })
            }
            DataType::Interval(_) => return Ok(None),
            times if times.is_temporal() => {
                let width = if times.primitive_width() == Some(4) { DataType::Int32 } else { DataType::Int64 };
                Box::new(Times {
                    data_type: times,
                    ticks: cast(&cast(array, &width)?, &DataType::Int64)?.as_primitive().clone(),
                    zone: if let DataType::Timestamp(_, Some(zone)) = times { Some(zone.parse()?) } else { None },
                    is_in_utc: field.is_some_and(|field| field.metadata().contains_key(TIME_IN_UTC)),
                    usual: ArrayFormatter::try_new(array, options)?,
                })
            }
            _ => return Ok(None),
        };
        Ok(Some(ArrayFormatter::new(display, false)))
    }
}

struct Uuids<'a>(&'a FixedSizeBinaryArray);

impl DisplayIndex for Uuids<'_> {
    fn write(&self, row: usize, text: &mut dyn Write) -> FormatResult {
        if self.0.is_null(row) {
            return Ok(text.write_str(NULL)?);
        }
        for (at, byte) in self.0.value(row).iter().enumerate() {
            write!(text, "{}{byte:02x}", if [4, 6, 8, 10].contains(&at) { "-" } else { "" })?;
        }
        Ok(())
    }
}

struct Coded<'a> {
    array: &'a dyn Array,
    keys: Vec<usize>,
    values: ArrayFormatter<'a>,
}

impl DisplayIndex for Coded<'_> {
    fn write(&self, row: usize, text: &mut dyn Write) -> FormatResult {
        if self.array.is_null(row) {
            Ok(text.write_str(NULL)?)
        } else {
            Ok(self.values.value(self.keys[row]).write(text)?)
        }
    }
}

/// Dates, timestamps, times of day or durations.
struct Times<'a> {
    data_type: &'a DataType,
    ticks: Int64Array,
    zone: Option<Tz>,
    is_in_utc: bool,
    usual: ArrayFormatter<'a>,
}

impl DisplayIndex for Times<'_> {
    fn write(&self, row: usize, text: &mut dyn Write) -> FormatResult {
        let ticks = self.ticks.value(row);
        let infinity = if ticks < 0 { "-infinity" } else { "infinity" };
        match *self.data_type {
            _ if self.ticks.is_null(row) => text.write_str(NULL)?,
            DataType::Date32 if ticks.abs() == i64::from(INFINITE_DAYS) => text.write_str(infinity)?,
            DataType::Date32 => write_date(text, ticks)?,
            DataType::Date64 if ticks % (1000 * SECONDS_A_DAY) == 0 => {
                write_date(text, ticks / (1000 * SECONDS_A_DAY))?
            }
            DataType::Date64 => write_moment(text, ticks, TimeUnit::Millisecond)?,
            DataType::Timestamp(..) if ticks.checked_abs() == Some(INFINITE_TICKS) => text.write_str(infinity)?,
            DataType::Timestamp(unit, _) if !self.suits_arrow(ticks.div_euclid(ticks_per_second(unit))) => {
                write_moment(text, ticks, unit)?;
                text.write_str(if self.zone.is_some() { "Z" } else { "" })?;
            }
            DataType::Time32(unit) | DataType::Time64(unit) => {
                write_time(text, ticks, unit)?;
                text.write_str(if self.is_in_utc { "+00" } else { "" })?;
            }
            DataType::Duration(TimeUnit::Second) if ticks.unsigned_abs() > i64::MAX as u64 / 1000 => {
                write!(text, "{}PT{}S", if ticks < 0 { "-" } else { "" }, ticks.unsigned_abs())?;
            }
            DataType::Duration(TimeUnit::Millisecond) if ticks == i64::MIN => {
                text.write_str("-PT9223372036854775.808S")?
            }
            _ => self.usual.value(row).write(text)?,
        }
        Ok(())
    }
}

impl Times<'_> {
    /// Arrow rounds a zone's offset to minutes, which would move the instant.
    fn suits_arrow(&self, seconds: i64) -> bool {
        let has_whole_minutes = |zone: &Tz| {
            let offset =
                DateTime::from_timestamp(seconds, 0).map(|utc| zone.offset_from_utc_datetime(&utc.naive_utc()));
            offset.is_some_and(|offset| offset.fix().local_minus_utc() % 60 == 0)
        };
        (seconds / SECONDS_A_DAY).abs() < CHRONO_DAYS
            && (seconds > SECONDS_TO_1973 || self.zone.as_ref().is_none_or(has_whole_minutes))
    }
}

fn write_date(text: &mut dyn Write, days: i64) -> std::fmt::Result {
    let date = NaiveDate::from_epoch_days(days.rem_euclid(DAYS_IN_400_YEARS) as i32).expect("it is before 2370");
    match i64::from(date.year()) + 400 * days.div_euclid(DAYS_IN_400_YEARS) {
        year @ 0..=9999 => write!(text, "{year:04}-{:02}-{:02}", date.month(), date.day()),
        year => write!(text, "{year:+05}-{:02}-{:02}", date.month(), date.day()),
    }
}

fn write_moment(text: &mut dyn Write, ticks: i64, unit: TimeUnit) -> std::fmt::Result {
    let day = SECONDS_A_DAY * ticks_per_second(unit);
    write_date(text, ticks.div_euclid(day))?;
    text.write_char('T')?;
    write_time(text, ticks.rem_euclid(day), unit)
}

/// It may be 24:00:00 or later, which chrono has not.
fn write_time(text: &mut dyn Write, ticks: i64, unit: TimeUnit) -> std::fmt::Result {
    let second = ticks_per_second(unit) as u64;
    let (seconds, nanoseconds) =
        (ticks.unsigned_abs() / second, ticks.unsigned_abs() % second * (1_000_000_000 / second));
    let rest = NaiveTime::from_num_seconds_from_midnight_opt((seconds % 3600) as u32, nanoseconds as u32);
    let rest = rest.expect("it is less than an hour").to_string();
    write!(text, "{}{:02}{}", if ticks < 0 { "-" } else { "" }, seconds / 3600, &rest[2..])
}
