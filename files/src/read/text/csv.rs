//! Cuts separated text into rows and cells.
//!
//! A quote opens a cell only at its start, so `5" disk` needs none. Inside, a doubled quote stands for one.

use super::cells::{Cell, Cells, Fault, Row};
use super::marks::Marks;
use super::rewrite::RECORD_SEPARATOR;
use crate::options::TextOptions;
use crate::problem::{Problem, Setting};

#[derive(Clone, Copy)]
pub(super) struct Dialect {
    pub(super) separator: u8,
    pub(super) has_quotes: bool,
    /// A space follows each separator, and belongs to it.
    pub(super) is_padded: bool,
    /// Every cell is in quotes, so `""` is the only way to say NULL.
    pub(super) quotes_all: bool,
    pub(super) keeps_empty_rows: bool,
    pub(super) has_short_rows: bool,
}

impl Dialect {
    pub(super) fn new(separator: u8, options: &TextOptions) -> Self {
        Self {
            separator,
            has_quotes: !options.has_no_quotes,
            is_padded: false,
            quotes_all: false,
            keeps_empty_rows: options.keeps_empty_rows,
            has_short_rows: options.has_short_rows,
        }
    }
}

#[derive(Clone)]
pub(super) struct Splitter<'a> {
    dialect: Dialect,
    bytes: &'a [u8],
    marks: Marks<'a>,
    /// Where the next row starts.
    at: usize,
}

impl<'a> Splitter<'a> {
    pub(super) fn new(dialect: Dialect, text: &'a str, at: usize) -> Self {
        let quote = if dialect.has_quotes { b'"' } else { dialect.separator };
        Self { dialect, bytes: text.as_bytes(), marks: Marks::new(text.as_bytes(), at, [dialect.separator, quote]), at }
    }

    pub(super) fn position(&self) -> usize {
        self.at.min(self.bytes.len())
    }

    pub(super) fn is_at_end(&self) -> bool {
        self.at >= self.bytes.len()
    }

    /// Adds rows of the table's width until `cells` is full or the text ends.
    pub(super) fn fill(&mut self, cells: &mut Cells<'a>) -> Result<(), Fault> {
        while !self.is_at_end() && !cells.is_full() {
            let first = cells.cells.len();
            let (mut row, count) = self.split_row(cells, cells.width + 1)?;
            let is_usual = count == cells.width && self.bytes[row.start as usize].is_ascii_alphanumeric();
            if is_usual || self.mend(&mut row, first, cells)? {
                cells.rows.push(row);
            }
        }
        if self.dialect.quotes_all {
            cells.blank("");
        }
        Ok(())
    }

    /// Adds the cells of the next row, and counts them. Of those from number `most` on, it keeps one that has a value.
    #[inline(always)]
    pub(super) fn split_row(&mut self, cells: &mut Cells<'a>, most: usize) -> Result<(Row, usize), Fault> {
        let (Dialect { separator, is_padded, .. }, first) = (self.dialect, cells.cells.len());
        let mut row = Row { start: self.at as u32, end: 0, is_simple: !is_padded };
        let mut count = 0;
        cells.cells.resize(first + most, Cell::NULL);
        let end = loop {
            if !is_padded {
                count += self.bare_cells(&mut cells.cells[first + count..][..most - 1 - count]);
            }
            let mut end = self.next_mark();
            let mut cell = Cell::bare(self.at, end);
            if self.bytes.get(end) == Some(&b'"') {
                (cell, end) = self.cell_with_quote(self.at, end, count, cells)?;
                row.is_simple = false;
            }
            if count + 1 < most || !cells.text_of(cell).trim_ascii().is_empty() {
                cells.cells[first + count] = cell;
            }
            self.at = end + 1;
            if self.bytes.get(end) != Some(&separator) {
                break end;
            }
            count = (count + 1).min(most - 1);
            self.at += usize::from(is_padded && self.bytes.get(self.at) == Some(&b' '));
        };
        if self.bytes.get(end..end + 2) == Some(b"\r\n") {
            self.at = self.next_mark() + 1;
        }
        cells.cells.truncate(first + count + 1);
        row.end = end as u32;
        Ok((row, count + 1))
    }

    /// The usual case, with its state in registers: takes cells for as long as separators end them. Says how many.
    #[inline(always)]
    fn bare_cells(&mut self, cells: &mut [Cell]) -> usize {
        let (mut marks, mut start, separator, bytes) = (self.marks, self.at, self.dialect.separator, self.bytes);
        let mut count = 0;
        while let Some((cell, end)) = cells.get_mut(count).zip(marks.peek().filter(|&end| bytes[end] == separator)) {
            marks.skip_one();
            (*cell, start, count) = (Cell::bare(start, end), end + 1, count + 1);
        }
        (self.marks, self.at) = (marks, start);
        count
    }

    #[inline(always)]
    fn next_mark(&mut self) -> usize {
        self.marks.next().unwrap_or(self.bytes.len())
    }

    /// The cell from `start` whose first quote is at `quote`, and where it ends.
    #[inline]
    fn cell_with_quote(
        &mut self,
        start: usize,
        quote: usize,
        column: usize,
        cells: &mut Cells<'a>,
    ) -> Result<(Cell, usize), Fault> {
        let bytes = self.bytes;
        let is_quote = |at: usize| bytes.get(at) == Some(&b'"');
        let is_spaces = |from: usize, to: usize| bytes[from..to].iter().all(|&byte| byte == b' ');
        if !is_spaces(start, quote) {
            let end = self.marks.find(|&at| !is_quote(at)).unwrap_or(bytes.len());
            return Ok((Cell::quoted(start, end), end));
        }
        let mut has_escapes = false;
        let close = loop {
            match self.marks.find(|&at| is_quote(at)) {
                Some(at) if is_quote(at + 1) => has_escapes = self.marks.next().is_some(),
                Some(at) => break at,
                None => return Err(Fault::new(quote, Some(column), never_closed())),
            }
        };
        let end = self.next_mark();
        if is_quote(end) || !is_spaces(close + 1, end) {
            let problem = Problem::new("a quoted cell goes on after its closing quote").remedy(
                "double the quotes inside it, or use {} if they follow a backslash, or {} if they mean nothing",
                [Setting::BackslashEscapes, Setting::NoQuotes],
            );
            return Err(Fault::new(quote, Some(column), problem));
        }
        let pieces = cells.text[quote + 1..close].split_inclusive('"').step_by(2);
        Ok((if has_escapes { cells.copy(pieces) } else { Cell::quoted(quote + 1, close) }, end))
    }

    /// Gives the last row, whose cells start at `first`, the table's width. Says whether it is kept.
    fn mend(&self, row: &mut Row, first: usize, cells: &mut Cells<'a>) -> Result<bool, Fault> {
        let (count, width) = (cells.cells.len() - first, cells.width);
        let is_blank = |&cell: &Cell| cells.text_of(cell).trim_ascii().is_empty();
        // Writers put quotes into a row to keep it from being an empty line.
        let quoted = cells.cells[first..].iter().filter(|cell| cell.is_quoted()).count();
        let is_empty = quoted == 0 && cells.cells[first..].iter().all(is_blank);
        if is_empty && !self.dialect.keeps_empty_rows {
            cells.cells.truncate(first);
            return Ok(false);
        }
        if !is_empty && count < width && !self.dialect.has_short_rows {
            let problem = Problem::new(format!("the row ends after {count} of {width} cells")).remedy(
                "use {} if the others are empty, {} if it is a note below the table, or use {} or {} if the table was \
                 not recognized",
                [Setting::ShortRows, Setting::SkipLast(None), Setting::Separator, Setting::Skip(None)],
            );
            return Err(Fault::new(row.start as usize, Some(count), problem));
        }
        if count > width && !cells.cells[first + width..].iter().all(is_blank) {
            let problem = Problem::new(format!("the row has more cells than the table's {width}")).remedy(
                "put quotes around cells that hold a separator, use {} if the header has no name for the first column, \
                 or use {} or {} if the table was not recognized",
                [Setting::RowNames, Setting::Separator, Setting::Skip(None)],
            );
            return Err(Fault::new(row.start as usize, Some(width), problem));
        }
        // This is how we write a row of NULLs.
        if width > 1 && cells.cells[first].len() == 0 && cells.cells[first + 1..].iter().all(|cell| cell.is_null()) {
            cells.cells[first] = Cell::NULL;
        }
        row.is_simple &= count == width;
        cells.cells.resize(first + width, Cell::NULL);
        Ok(true)
    }
}

pub(super) fn never_closed() -> Problem {
    Problem::new("a quote is never closed").remedy(
        "close it, or use {} if \\\" is a quote, or {} if it means nothing",
        [Setting::BackslashEscapes, Setting::NoQuotes],
    )
}

/// Finds where rows end without cutting them into cells. It reads quotes as [`Splitter`] does.
#[derive(Clone, Copy, Default)]
pub(super) struct RowEnds {
    /// The separator, if the text has quotes.
    separator: Option<u8>,
    pub(super) is_in_quotes: bool,
    /// The last quote closed a cell, unless another follows at once.
    has_just_closed: bool,
    /// Rows are the items of a JSON array, which may span lines.
    is_array: bool,
}

impl RowEnds {
    pub(super) fn separated(dialect: Dialect) -> Self {
        Self { separator: dialect.has_quotes.then_some(dialect.separator), ..Self::default() }
    }

    pub(super) fn of_json(is_array: bool) -> Self {
        Self { is_array, ..Self::default() }
    }

    /// Where the last row ends that ends at `from` or later. The bytes before were seen by earlier calls.
    pub(super) fn last(&mut self, bytes: &[u8], from: usize) -> Option<usize> {
        // A line feed may yet follow a final carriage return.
        let bytes = bytes.strip_suffix(b"\r").unwrap_or(bytes);
        let (from, mut last) = (from.min(bytes.len()), None);
        if self.is_array {
            return memchr::memrchr(RECORD_SEPARATOR, &bytes[from..]).map(|at| from + at + 1);
        }
        let Some(separator) =
            self.separator.filter(|_| self.is_in_quotes || memchr::memchr(b'"', &bytes[from..]).is_some())
        else {
            return memchr::memrchr2(b'\n', b'\r', &bytes[from..]).map(|at| from + at + 1);
        };
        for at in Marks::new(bytes, from, [b'"'; 2]) {
            if bytes[at] != b'"' {
                last = if self.is_in_quotes { last } else { Some(at + 1) };
            } else if self.is_in_quotes {
                (self.is_in_quotes, self.has_just_closed) = (false, true);
            } else {
                let before = bytes[..at].iter().rev().find(|&&byte| byte != b' ' || byte == separator);
                self.is_in_quotes = match before {
                    Some(b'"') => self.has_just_closed,
                    Some(&byte) => byte == separator || matches!(byte, b'\n' | b'\r'),
                    None => true,
                };
                self.has_just_closed = false;
            }
        }
        last
    }
}
