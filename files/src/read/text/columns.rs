//! Turns cells into Arrow columns.

use std::sync::Arc;

use pagestore_rows::arrow::array::{
    ArrayRef, ArrowPrimitiveType, BooleanArray, NullBufferBuilder, PrimitiveArray, StringViewBuilder, new_null_array,
};
use pagestore_rows::arrow::datatypes::*;

use super::cells::{Cell, Cells, Fault};
use super::csv::Dialect;
use super::literal::Literal;
use super::meaning::Parser;
use super::survey::{IN_JSON_QUOTES, excerpt};
use crate::options::DecimalMark;
use crate::problem::{Problem, Setting};
use crate::spelling::traits::*;
use crate::spelling::{Moment, NANOSECONDS_A_DAY, Number, is_missing, short_number, time_of_day, truth};
use crate::types::{INFINITE_DAYS, INFINITE_TICKS, type_name};
use crate::write::{CsvStyle, push_json_string};

/// What to make of a column's cells.
#[derive(Clone, PartialEq)]
pub(crate) enum Form {
    /// Their characters.
    Text,
    /// The same, if they are JSON strings.
    JsonStrings,
    /// The same, if they are so many digits. Their characters are then in the order of their values.
    Digits(usize),
    /// Their JSON text.
    Json(JsonCells),
    Values(Parser),
    /// NULLs, because nothing says how to read anything else.
    Nothing,
    /// Several columns, as the row of separated text that they will be written as.
    Row(Vec<usize>, CsvStyle),
}

/// What the cells of separated text become in JSON.
#[derive(Clone, PartialEq)]
pub(crate) enum JsonCells {
    Strings,
    /// Strings, or `null` where a value is missing.
    Moments,
    /// The same, but numbers and truth values are JSON's own.
    Literals(Parser),
}

/// A batch of cells, and what is known of their file.
pub(super) struct Batch<'a> {
    pub(super) cells: &'a Cells<'a>,
    /// How the file is separated, unless it is JSON.
    pub(super) dialect: Option<Dialect>,
    /// For each column of the table, its place in a row.
    pub(super) places: &'a [Option<usize>],
}

impl Batch<'_> {
    /// The table's column `position`. It has the type `wanted` where that is cheap.
    pub(super) fn column(&self, position: usize, form: &Form, wanted: &DataType) -> Result<ArrayRef, Fault> {
        let (cells, place) = (self.cells, self.places[position].expect("only what a file has is asked of it"));
        let refuse_any = |is_wrong: &dyn Fn(Cell) -> bool, problem: &str| match cells.column(place).position(is_wrong) {
            Some(row) => Err(self.unforeseen(row, place, problem)),
            None => Ok(()),
        };
        match form {
            Form::Text => Ok(self.strings(place)),
            Form::JsonStrings => {
                let is_wrong = |cell: Cell| self.dialect.is_none() && !cell.is_null() && !cell.is_quoted();
                refuse_any(&is_wrong, "is no string, as the first values are").map(|()| self.strings(place))
            }
            Form::Digits(count) => {
                let is_wrong = |cell: Cell| {
                    let text = cells.text_of(cell);
                    !(text.len() == *count && text.bytes().all(|byte| byte.is_ascii_digit()) || text.is_empty())
                };
                refuse_any(&is_wrong, "has other digits than the first values").map(|()| self.strings(place))
            }
            Form::Json(kind) => self.json(place, kind),
            Form::Values(parser) => self.values(place, parser, wanted),
            Form::Nothing => {
                refuse_any(&|cell| !cell.is_null(), "is the column's first value")?;
                Ok(new_null_array(wanted, cells.rows.len()))
            }
            Form::Row(positions, style) => Ok(self.rows(positions, *style)),
        }
    }

    fn builder(&self, long_bytes: usize) -> StringViewBuilder {
        StringViewBuilder::with_capacity(self.cells.rows.len()).with_fixed_block_size(long_bytes.max(64) as u32)
    }

    fn strings(&self, place: usize) -> ArrayRef {
        let cells = self.cells;
        let mut builder = self.builder(cells.column(place).map(Cell::len).filter(|&bytes| bytes > 12).sum());
        for cell in cells.column(place) {
            if cell.is_null() { builder.append_null() } else { builder.append_value(cells.text_of(cell)) }
        }
        Arc::new(builder.finish())
    }

    fn json(&self, place: usize, kind: &JsonCells) -> Result<ArrayRef, Fault> {
        let cells = self.cells;
        let (mut builder, mut string) =
            (self.builder(cells.column(place).map(|cell| cell.len() + 2).sum()), Vec::new());
        for (row, cell) in cells.column(place).enumerate() {
            let text = cells.text_of(cell);
            if cell.is_null()
                || *kind != JsonCells::Strings && self.dialect.is_some() && (text.is_empty() || is_missing(text))
            {
                builder.append_null();
                continue;
            }
            let literal = match (self.dialect, kind) {
                (None, _) if !cell.is_quoted() => Literal::Spelled(text.into()),
                (Some(dialect), JsonCells::Literals(parser)) => Literal::of(text, parser, dialect),
                _ => Literal::None,
            };
            match (literal, kind) {
                (Literal::Spelled(json), _) => builder.append_value(json),
                (Literal::InDoubt, JsonCells::Literals(parser)) => return Err(self.misfit(row, place, parser)),
                _ => {
                    push_json_string(&mut string, text);
                    builder.append_value(as_text(&string));
                    string.clear();
                }
            }
        }
        Ok(Arc::new(builder.finish()))
    }

    fn rows(&self, positions: &[usize], style: CsvStyle) -> ArrayRef {
        let (cells, places) = (self.cells, Vec::from_iter(positions.iter().map(|&position| self.places[position])));
        let can_copy =
            self.dialect.is_some_and(|dialect| dialect.has_quotes && style.keeps_bare_cells_of(dialect.separator));
        let is_whole = places.iter().copied().eq((0..cells.width).map(Some));
        let bytes = cells.rows.iter().map(|row| (row.end - row.start) as usize).sum();
        let (mut builder, mut line) = (self.builder(bytes), Vec::new());
        for (at, row) in cells.rows.iter().enumerate() {
            if can_copy && is_whole && row.is_simple {
                builder.append_value(&cells.text[row.start as usize..row.end as usize]);
                continue;
            }
            let mut wanted =
                places.iter().map(|place| place.map_or(Cell::NULL, |place| cells.row(at)[place])).peekable();
            while let Some(cell) = wanted.next() {
                match cell.bare_span().filter(|_| can_copy) {
                    // Neighbours without quotes are copied together with the separators between them.
                    Some(mut span) if !span.is_empty() => {
                        let follows = |end: usize, next: &Cell| {
                            next.bare_span().is_some_and(|next| next.start == end + 1)
                                && cells.text.as_bytes()[end] == style.separator
                        };
                        while let Some(next) = wanted.next_if(|next| follows(span.end, next)) {
                            span.end += 1 + next.len();
                        }
                        line.extend_from_slice(&cells.text.as_bytes()[span]);
                    }
                    _ if cell.is_null() => {}
                    _ => style.push_cell(&mut line, cells.text_of(cell)),
                }
                line.push(style.separator);
            }
            builder.append_value(as_text(&line[..line.len() - 1]));
            line.clear();
        }
        Arc::new(builder.finish())
    }

    fn values(&self, place: usize, parser: &Parser, wanted: &DataType) -> Result<ArrayRef, Fault> {
        let data_type = &parser.data_type;
        let ticks = |nanoseconds: i128, unit: &TimeUnit| {
            let tick = [1_000_000_000, 1_000_000, 1_000, 1][*unit as usize];
            i64::try_from(nanoseconds.div_euclid(tick))
                .ok()
                .filter(|_| nanoseconds % tick == 0 || parser.drops_nanoseconds)
        };
        let retyped = |ticks: PrimitiveArray<Int64Type>| {
            pagestore_rows::arrow::compute::cast(&ticks, data_type).expect("times are stored as integers")
        };
        Ok(match *data_type {
            DataType::Boolean => {
                let bits = self
                    .parse::<Int8Type>(place, parser, |text| truth(text).map(|(bit, traits)| (bit.into(), traits)))?;
                Arc::new(BooleanArray::from_unary(&bits, |bit| bit != 0))
            }
            DataType::Date32 => Arc::new(self.parse::<Date32Type>(place, parser, |text| {
                Moment::parse(text, parser.order).map(|moment| (moment.days, moment.traits))
            })?),
            DataType::Timestamp(ref unit, _) => retyped(self.parse(place, parser, |text| {
                let Moment { days, nanoseconds, traits } = Moment::parse(text, parser.order)?;
                if days.abs() == INFINITE_DAYS {
                    return Some((i64::from(days.signum()) * INFINITE_TICKS, traits));
                }
                Some((ticks(i128::from(days) * i128::from(NANOSECONDS_A_DAY) + i128::from(nanoseconds), unit)?, traits))
            })?),
            DataType::Time64(ref unit) => retyped(self.parse(place, parser, |text| {
                time_of_day(text).and_then(|(nanoseconds, traits)| Some((ticks(nanoseconds.into(), unit)?, traits)))
            })?),
            DataType::Float16 | DataType::Float32 | DataType::Float64 => {
                Arc::new(self.parse::<Float64Type>(place, parser, |text| parser.float(text))?)
            }
            DataType::Decimal32(digits, scale)
            | DataType::Decimal64(digits, scale)
            | DataType::Decimal128(digits, scale)
            | DataType::Decimal256(digits, scale) => {
                let limit = 10_i128.pow(digits.min(38).into());
                let exact = |text: &str| parser.exact(text, scale).filter(|(value, _)| value.abs() < limit);
                if let DataType::Decimal64(..) = wanted {
                    let short = |text: &str| exact(text).map(|(value, traits)| (value as i64, traits));
                    Arc::new(self.parse::<Decimal64Type>(place, parser, short)?.with_data_type(wanted.clone()))
                } else {
                    let data_type = DataType::Decimal128(digits.min(38), scale);
                    Arc::new(self.parse::<Decimal128Type>(place, parser, exact)?.with_data_type(data_type))
                }
            }
            DataType::UInt64 => Arc::new(self.parse::<UInt64Type>(place, parser, |text| parser.integer(text))?),
            _ => Arc::new(self.parse::<Int64Type>(place, parser, |text| parser.integer(text))?),
        })
    }

    #[inline(always)]
    fn parse<T: ArrowPrimitiveType>(
        &self,
        place: usize,
        parser: &Parser,
        parse: impl Fn(&str) -> Option<(T::Native, Traits)>,
    ) -> Result<PrimitiveArray<T>, Fault> {
        let (cells, rows) = (self.cells, self.cells.rows.len());
        let (mut values, mut nulls) = (vec![T::Native::default(); rows], NullBufferBuilder::new(rows));
        let minds_quotes = self.dialect.is_none() && !parser.data_type.is_temporal();
        for (row, (cell, value)) in cells.column(place).zip(&mut values).enumerate() {
            let text = cells.text_of(cell);
            let quotes = |traits| {
                let is_quoted_number = minds_quotes && cell.is_quoted() && traits & (ONLY_FLOAT | FINITE) != ONLY_FLOAT;
                if is_quoted_number { IN_JSON_QUOTES } else { 0 }
            };
            match parse(text) {
                Some((parsed, traits)) if (traits | quotes(traits)) & parser.forbidden == 0 => *value = parsed,
                _ if cell.is_null()
                    || (text.trim_ascii().is_empty() || is_missing(text)) && parser.forbidden & RESPELLED == 0 =>
                {
                    nulls.append_n_non_nulls(row - nulls.len());
                    nulls.append_null();
                }
                _ => return Err(self.misfit(row, place, parser)),
            }
        }
        nulls.append_n_non_nulls(rows - nulls.len());
        Ok(PrimitiveArray::new(values.into(), nulls.finish()))
    }

    #[cold]
    fn misfit(&self, row: usize, place: usize, Parser { data_type, is_declared, .. }: &Parser) -> Fault {
        let name = type_name(data_type);
        if !is_declared {
            return self.unforeseen(row, place, &format!("is unlike the values of type {name} in the first rows"));
        }
        let problem = Problem::new(format!("is not of type {name}")).remedy(
            "mend it, or use {}, {} or {}, or give another type with {}",
            [Setting::Null, Setting::Decimal(None), Setting::DateOrder(None), Setting::ColumnType],
        );
        self.fault(row, place, problem)
    }

    fn unforeseen(&self, row: usize, place: usize, cause: &str) -> Fault {
        let remedy = "give the column a type with {}, or save a pipe in a file and use {}";
        let problem = Problem::new(cause).remedy(remedy, [Setting::ColumnType, Setting::Scan]);
        Fault { is_unforeseen: true, ..self.fault(row, place, problem) }
    }

    fn fault(&self, row: usize, place: usize, problem: Problem) -> Fault {
        let value = excerpt(self.cells.text_of(self.cells.row(row)[place]));
        Fault::new(self.cells.rows[row].start as usize, Some(place), problem.after(format!("{value} ")))
    }
}

impl Parser {
    #[inline(always)]
    fn short(&self, text: &str) -> Option<(i64, usize)> {
        short_number(text, if self.mark == DecimalMark::Point { b'.' } else { b',' })
    }

    #[inline(always)]
    fn integer<T: TryFrom<i128>>(&self, text: &str) -> Option<(T, Traits)> {
        self.exact(text, 0).and_then(|(value, traits)| Some((value.try_into().ok()?, traits)))
    }

    /// The value times ten to the power of `scale`.
    #[inline(always)]
    fn exact(&self, text: &str, scale: i8) -> Option<(i128, Traits)> {
        match self.short(text) {
            Some((value, decimals)) if decimals as i8 == scale => Some((value.into(), 0)),
            Some((value, decimals)) if (decimals as i8) < scale && scale <= 18 => {
                Some((i128::from(value) * i128::from(10_i64.pow(scale as u32 - decimals as u32)), RESPELLED))
            }
            _ => {
                let number = Number::parse(text, self.mark)?;
                let is_verbatim = number.fraction.len() as i64 == i64::from(scale);
                Some((number.scaled(scale.into())?, number.traits | if is_verbatim { 0 } else { RESPELLED }))
            }
        }
    }

    #[inline(always)]
    fn float(&self, text: &str) -> Option<(f64, Traits)> {
        match self.short(text) {
            // Both are exact as floats, so their quotient is rounded only once.
            Some((value, decimals)) if value.abs() < 1_000_000_000_000_000 => {
                Some((value as f64 / 10_i64.pow(decimals as u32) as f64, 0))
            }
            _ => {
                let number = Number::parse(text, self.mark)?;
                let (value, traits) = number.float()?;
                (value.is_finite() || number.traits & FINITE == 0).then_some((value, traits | number.traits))
            }
        }
    }
}

fn as_text(bytes: &[u8]) -> &str {
    simdutf8::basic::from_utf8(bytes).expect("it was put together from text and ASCII signs")
}
