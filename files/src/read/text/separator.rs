//! Finds the table in separated text. Its separator is the one that cuts all of the first rows alike.

use std::cmp::Reverse;

use super::cells::{Cells, Fault};
use super::csv::{Dialect, RowEnds, Splitter};
use super::lines::{Line, Lines};
use super::{MAX_COLUMNS, header};
use crate::options::{Header, TextOptions};
use crate::problem::{Problem, Setting};
use crate::types::matching::unique;

const SEPARATORS: [u8; 4] = [b',', b';', b'\t', b'|'];

pub(super) struct Table {
    pub(super) dialect: Dialect,
    pub(super) names: Vec<String>,
    /// Where the header starts, if there is one.
    pub(super) header: Option<usize>,
    /// Where the rows start.
    pub(super) start: usize,
}

/// The first rows under one separator, and which of them is then the header.
struct Reading {
    table: Lines,
    top: Result<usize, Fault>,
}

/// `usual` is the separator that the file's name suggests. `text` is the whole file if `is_whole`.
pub(super) fn find_table(text: &str, is_whole: bool, usual: u8, options: &TextOptions) -> Result<Table, Fault> {
    let after_line = |at: usize| {
        let end = text[at..].find(['\n', '\r']).map_or(text.len(), |end| at + end + 1);
        end + usize::from(text[..end].ends_with('\r') && text[end..].starts_with('\n'))
    };
    let mut start = (0..options.skipped_lines.unwrap_or(0).min(text.len())).fold(0, |at, _| after_line(at));
    let mut given = options.separator;
    // Spreadsheets write and obey such a first line.
    if let [b's' | b'S', b'e' | b'E', b'p' | b'P', b'=', separator, b'\n' | b'\r', ..] = text.as_bytes()[start..] {
        (given, start) = (given.or(Some(separator)), after_line(start));
    }
    let read = |separator| {
        if !u8::is_ascii(&separator) || b"\"\r\n".contains(&separator) {
            return Err(Fault::new(
                0,
                None,
                "the separator must be an ASCII character other than a quote or a line end",
            ));
        }
        let table = Lines::new(text, start, is_whole, Dialect::new(separator, options), options.header != Header::None);
        let is_first = options.header != Header::Found || options.skipped_lines.is_some() || options.has_row_names;
        Ok(Reading { top: if is_first || table.lines.is_empty() { Ok(0) } else { header::find(&table) }, table })
    };
    let reading = match given {
        Some(separator) => read(separator)?,
        None => choose(SEPARATORS.into_iter().map(read).collect::<Result<_, _>>()?, text, usual, options)?,
    };
    reading.into_table(text, start, options)
}

fn choose(mut readings: Vec<Reading>, text: &str, usual: u8, options: &TextOptions) -> Result<Reading, Fault> {
    // A separator that needs fewer titles wins, so a table inside a quoted cell is never taken for the file's.
    let Some(top) = readings.iter().filter_map(|reading| reading.regular_top(options)).min() else {
        let merit = |reading: &Reading| {
            (reading.merit(), reading.table.dialect.separator == usual, Reverse(reading.table.dialect.separator))
        };
        return Ok(readings.into_iter().max_by_key(merit).expect("there are four"));
    };
    readings.retain(|reading| reading.regular_top(options) == Some(top));
    let position_of = |separator| readings.iter().position(|reading| reading.table.dialect.separator == separator);
    let chosen = match &readings[..] {
        [_] => Some(0),
        _ if usual == b'\t' && position_of(usual).is_some() => position_of(usual),
        // With a header, a wrong choice shows in the names. Without one, nothing would show it.
        [Reading { table: Lines { lines, .. }, .. }, ..] if options.header != Header::None => {
            let rows = &text[lines[top].start..lines[lines.len() - 1].end];
            csv_nose::Sniffer::new()
                .sniff_bytes(rows.as_bytes())
                .ok()
                .and_then(|found| position_of(found.dialect.delimiter))
        }
        _ => None,
    };
    let separators: Vec<_> = readings.iter().map(|reading| char::from(reading.table.dialect.separator)).collect();
    let problem = || {
        Fault::new(
            0,
            None,
            Problem::new(format!("the separator could be any of {separators:?}"))
                .remedy("name it with {}", [Setting::Separator]),
        )
    };
    Ok(readings.swap_remove(chosen.ok_or_else(problem)?))
}

impl Reading {
    /// Where the table starts, if it has several columns and all its rows fit.
    fn regular_top(&self, options: &TextOptions) -> Option<usize> {
        let top = *self.top.as_ref().ok()?;
        let (first, rows) = self.table.lines.get(top..)?.split_first()?;
        let has_columns = options.has_row_names || first.cells.len() > 1 && self.table.fits(first);
        (has_columns && self.table.width > 1 && rows.iter().all(|row| self.table.fits(row))).then_some(top)
    }

    /// For text that no separator cuts alike. Zero means one column. Any other reading will name what is wrong.
    fn merit(&self) -> usize {
        let Lines { lines, fault, width, dialect, .. } = &self.table;
        let Some(first) = lines.first() else { return usize::from(fault.is_some()) };
        let fitting = lines.iter().filter(|line| line.cells.len() > 1 && self.table.fits(line)).count();
        // One column may well have commas or bars in each cell, but hardly the same number of semicolons or tabs.
        let is_under_a_title = *width > 1
            && fitting > 1
            && (self.top.as_ref().is_ok_and(|&top| top > 0)
                || b";\t".contains(&dialect.separator) && fitting + 1 == lines.len());
        if first.cells.len() > 1 || is_under_a_title { 1 + fitting } else { 0 }
    }

    fn into_table(self, text: &str, start: usize, options: &TextOptions) -> Result<Table, Fault> {
        let (at, table) = (self.top?, self.table);
        let Some((top, rows)) = table.lines[at..].split_first() else {
            let problem = "there is no header or first row in the first 1 MiB: is this the right file?";
            return Err(table.fault.unwrap_or_else(|| Fault::new(start, None, problem)));
        };
        if top.cells.len() > MAX_COLUMNS {
            return Err(Fault::new(
                top.start,
                None,
                format!("it has more than {MAX_COLUMNS} columns, which is the limit"),
            ));
        }
        let has_header = options.header != Header::None;
        if options.header == Header::Found && !options.has_row_names {
            header::expect_names(&table, at)?;
        }
        let mut names: Vec<&str> = match options.header {
            Header::None => vec![""; if table.dialect.has_short_rows { table.width } else { top.cells.len() }],
            _ => options.has_row_names.then_some("").into_iter().chain(top.cells.iter().map(String::as_str)).collect(),
        };
        // A separator at the end of each row makes no column. Without a header, nothing tells it from an empty one.
        let used = table.lines[at..].iter().map(Line::used_width).max().unwrap_or(0).max(1);
        if used < top.cells.len()
            && has_header
            && !options.has_row_names
            && holds(table.dialect, &text[top.end..], used)
        {
            names.truncate(used);
        }
        let is_padded = names.len() > 1 && top.is_padded && rows.iter().all(|line| line.is_padded);
        let quotes_all = table.lines[at..].iter().all(|line| !line.are_quoted.contains(&false));
        Ok(Table {
            dialect: Dialect { is_padded, quotes_all, ..table.dialect },
            names: unique(&names),
            header: has_header.then_some(top.start),
            start: if has_header { top.end } else { start },
        })
    }
}

/// Whether so many columns hold all values in the whole rows of `text`.
fn holds(dialect: Dialect, text: &str, width: usize) -> bool {
    let text = &text[..RowEnds::separated(dialect).last(text.as_bytes(), 0).unwrap_or(0)];
    let (mut splitter, mut cells) = (Splitter::new(dialect, text, 0), Cells::new(text, width));
    while !splitter.is_at_end() {
        cells.clear();
        if splitter.fill(&mut cells).is_err() {
            return false;
        }
    }
    true
}
