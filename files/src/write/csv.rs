//! Rows as separated text. NULL is an empty cell, and an empty string is `""`.

use chrono::{Datelike, NaiveDate};
use pagestore_rows::Result;
use pagestore_rows::arrow::array::{Array, AsArray, RecordBatch, StringViewArray};
use pagestore_rows::arrow::datatypes::{DataType, Date32Type, Decimal64Type, Int32Type, Int64Type, Schema};
use pagestore_rows::arrow::util::display::{ArrayFormatter, FormatOptions};

use super::text::{Encoder, RowEncoder};
use crate::labels::ROW;

const FORMAT: FormatOptions<'static> = FormatOptions::new().with_display_error(false).with_null("NULL");

#[derive(Clone, Copy, PartialEq)]
pub(crate) struct CsvStyle {
    pub(crate) separator: u8,
    pub(super) escapes_formulas: bool,
}

impl CsvStyle {
    pub(super) fn header(self, schema: &Schema) -> Vec<u8> {
        let mut header = Vec::new();
        for field in schema.fields() {
            self.push_cell(&mut header, field.name());
            header.push(self.separator);
        }
        header.pop();
        header.push(b'\n');
        header
    }

    /// Whether cells without quotes that were read with `separator` are written as they are.
    pub(crate) fn keeps_bare_cells_of(self, separator: u8) -> bool {
        self.separator == separator && !self.escapes_formulas
    }

    #[inline]
    pub(crate) fn push_cell(self, text: &mut Vec<u8>, cell: &str) {
        let is_special = |byte: u8| (byte == self.separator) | (byte == b'"') | (byte == b'\n') | (byte == b'\r');
        let needs_quotes = cell.bytes().fold(cell.is_empty(), |any, byte| any | is_special(byte));
        // A spreadsheet may take another separator, and find a formula behind it.
        if needs_quotes || self.escapes_formulas && (is_formula(cell) || cell.contains([',', ';', '\t'])) {
            self.push_quoted(text, cell);
        } else {
            text.extend_from_slice(cell.as_bytes());
        }
    }

    fn push_quoted(self, text: &mut Vec<u8>, cell: &str) {
        text.extend_from_slice(if self.escapes_formulas && is_formula(cell) { b"\"'" } else { b"\"" });
        for piece in cell.split_inclusive('"') {
            text.extend_from_slice(piece.as_bytes());
            text.extend(piece.ends_with('"').then_some(b'"'));
        }
        text.push(b'"');
    }
}

fn is_formula(cell: &str) -> bool {
    let is_number = || cell.replace(',', ".").parse().is_ok_and(f64::is_finite);
    cell.starts_with(['\t', '\r']) || cell.trim_start().starts_with(['=', '+', '-', '@']) && !is_number()
}

pub(super) struct CsvEncoder(pub(super) CsvStyle);

/// A column, in a form that is quick to write where it is common.
enum Cells<'a> {
    Strings(&'a StringViewArray),
    Integers(&'a [i32]),
    /// With so many digits after the point.
    Decimals(&'a [i64], usize),
    Dates(&'a [i32], ArrayFormatter<'a>),
    Others(ArrayFormatter<'a>),
}

impl Encoder for CsvEncoder {
    fn rows_of<'a>(&'a self, batch: &'a RecordBatch) -> Result<RowEncoder<'a>> {
        let style = self.0;
        if let ([field], Some(rows)) =
            (&batch.schema_ref().fields()[..], batch.columns().first().and_then(|rows| rows.as_string_view_opt()))
            && ROW.is_on(field)
        {
            return Ok(Box::new(|row, text| {
                text.extend_from_slice(rows.value(row).as_bytes());
                text.push(b'\n');
                Ok(())
            }));
        }
        let columns = batch.columns().iter().map(|array| Ok((Cells::of(array, style)?, array.logical_nulls())));
        let (columns, mut scratch) = (columns.collect::<Result<Vec<_>>>()?, String::new());
        Ok(Box::new(move |row, text| {
            let start = text.len();
            for (cells, nulls) in &columns {
                if nulls.as_ref().is_none_or(|nulls| nulls.is_valid(row)) {
                    cells.push(row, style, text, &mut scratch)?;
                }
                text.push(style.separator);
            }
            text.truncate(start.max(text.len().saturating_sub(1)));
            // Readers skip an empty line.
            text.extend_from_slice(if text.len() == start { b"\"\"\n" } else { b"\n" });
            Ok(())
        }))
    }
}

impl<'a> Cells<'a> {
    fn of(array: &'a dyn Array, style: CsvStyle) -> Result<Self> {
        let may_need_quotes = matches!(style.separator, b'0'..=b'9' | b'.' | b'-');
        let formatter = ArrayFormatter::try_new(array, &FORMAT)?;
        Ok(match *array.data_type() {
            DataType::Utf8View => Self::Strings(array.as_string_view()),
            _ if may_need_quotes => Self::Others(formatter),
            DataType::Int32 => Self::Integers(array.as_primitive::<Int32Type>().values()),
            DataType::Int64 => Self::Decimals(array.as_primitive::<Int64Type>().values(), 0),
            DataType::Decimal64(_, scale @ 0..) => {
                Self::Decimals(array.as_primitive::<Decimal64Type>().values(), scale as usize)
            }
            DataType::Date32 => Self::Dates(array.as_primitive::<Date32Type>().values(), formatter),
            _ => Self::Others(formatter),
        })
    }

    #[inline(always)]
    fn push(&self, row: usize, style: CsvStyle, text: &mut Vec<u8>, scratch: &mut String) -> Result<()> {
        let mut push_formatted = |formatter: &ArrayFormatter<'_>, text: &mut Vec<u8>| {
            scratch.clear();
            formatter.value(row).write(scratch).map(|()| style.push_cell(text, scratch))
        };
        match self {
            Self::Strings(strings) => style.push_cell(text, strings.value(row)),
            Self::Integers(values) => push_decimal(text, values[row].into(), 0),
            Self::Decimals(values, scale) => push_decimal(text, values[row], *scale),
            Self::Dates(days, formatter) => match NaiveDate::from_epoch_days(days[row]) {
                Some(date) if (0..=9999).contains(&date.year()) => push_date(text, date),
                _ => push_formatted(formatter, text)?,
            },
            Self::Others(formatter) => push_formatted(formatter, text)?,
        }
        Ok(())
    }
}

fn push_decimal(text: &mut Vec<u8>, value: i64, scale: usize) {
    let mut buffer = itoa::Buffer::new();
    let digits = buffer.format(value.unsigned_abs()).as_bytes();
    let (whole, fraction) = digits.split_at(digits.len().saturating_sub(scale));
    text.extend((value < 0).then_some(b'-'));
    text.extend_from_slice(if whole.is_empty() { b"0" } else { whole });
    if scale > 0 {
        text.push(b'.');
        text.resize(text.len() + scale - fraction.len(), b'0');
        text.extend_from_slice(fraction);
    }
}

fn push_date(text: &mut Vec<u8>, date: NaiveDate) {
    let pair = |number: u32| [b'0' + (number / 10) as u8, b'0' + (number % 10) as u8];
    let [[a, b], [c, d], [e, f], [g, h]] =
        [date.year() as u32 / 100, date.year() as u32 % 100, date.month(), date.day()].map(pair);
    text.extend_from_slice(&[a, b, c, d, b'-', e, f, b'-', g, h]);
}
