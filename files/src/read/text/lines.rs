//! The first rows of separated text, as one separator cuts them.

use super::MAX_COLUMNS;
use super::cells::{Cells, Fault};
use super::csv::{Dialect, Splitter};

/// The table is looked for in so many rows, or in so many bytes once there are two rows.
const ROWS: usize = 100;
const BYTES: usize = 64 << 10;

const NARROW: usize = 64;

/// A row that is not empty.
pub(super) struct Line {
    pub(super) start: usize,
    pub(super) end: usize,
    /// Trimmed.
    pub(super) cells: Vec<String>,
    pub(super) are_quoted: Vec<bool>,
    pub(super) follows_a_gap: bool,
    /// A space follows each separator.
    pub(super) is_padded: bool,
}

pub(super) struct Lines {
    pub(super) dialect: Dialect,
    pub(super) lines: Vec<Line>,
    /// Why there are no more.
    pub(super) fault: Option<Fault>,
    /// How many cells the rows of the table have.
    pub(super) width: usize,
    /// How many of those any row fills.
    used_width: usize,
}

impl Lines {
    /// From `start` on. `text` is the whole file if `is_whole`.
    pub(super) fn new(text: &str, start: usize, is_whole: bool, dialect: Dialect, has_header: bool) -> Self {
        let (mut splitter, mut cells) = (Splitter::new(dialect, text, start), Cells::new(text, 0));
        let (mut lines, mut fault, mut follows_a_gap) = (Vec::<Line>::new(), None, false);
        while !splitter.is_at_end() && lines.len() < ROWS && (lines.len() < 2 || splitter.position() < start + BYTES) {
            // Most rows are narrow, and room for the widest takes longer to clear than they take to cut.
            let is_narrow = splitter.clone().split_row(&mut cells, NARROW).is_ok_and(|(_, count)| count < NARROW);
            cells.clear();
            let row = match splitter.split_row(&mut cells, if is_narrow { NARROW } else { MAX_COLUMNS + 1 }) {
                Ok((row, _)) if is_whole || (row.end as usize) + 1 < text.len() => row,
                outcome => {
                    fault = outcome.err();
                    break;
                }
            };
            let trimmed: Vec<String> = cells.cells.iter().map(|&cell| cells.text_of(cell).trim().into()).collect();
            let are_quoted: Vec<bool> = cells.cells.iter().map(|cell| cell.is_quoted()).collect();
            let is_empty = trimmed.iter().all(String::is_empty);
            if !is_empty || lines.is_empty() && are_quoted.contains(&true) {
                let (bytes, separator) = (&text.as_bytes()[row.start as usize..row.end as usize], dialect.separator);
                let spaces = bytes.windows(2).filter(|pair| *pair == [separator, b' ']).count();
                let is_padded =
                    separator != b'\t' && spaces + usize::from(bytes.ends_with(&[separator])) + 1 >= trimmed.len();
                let (start, end) = (row.start as usize, splitter.position());
                lines.push(Line { start, end, cells: trimmed, are_quoted, follows_a_gap, is_padded });
            }
            follows_a_gap = is_empty;
        }
        // Quotes make a first row of empty cells a row of NULLs, or the header of one column without a name.
        let has_columns = lines.iter().any(|line| line.cells.len() > 1);
        if lines.first().is_some_and(|first| first.filled() == 0 && has_header && has_columns) {
            lines.remove(0);
        }
        let widths = lines.iter().map(|line| line.cells.len());
        let count = |width: usize| widths.clone().filter(|&other| other == width).count();
        let width = if dialect.has_short_rows {
            widths.clone().max()
        } else {
            widths.clone().max_by_key(|&width| count(width))
        };
        let width = width.unwrap_or(0);
        let used_width = lines.iter().filter(|line| line.cells.len() == width).map(Line::used_width).max().unwrap_or(0);
        Self { dialect, lines, fault, width, used_width }
    }

    /// Whether `line` could be a row of the table, given that empty cells at its end do not count.
    pub(super) fn fits(&self, line: &Line) -> bool {
        line.used_width() <= self.width && (line.cells.len() >= self.used_width || self.dialect.has_short_rows)
    }
}

impl Line {
    pub(super) fn cell(&self, column: usize) -> &str {
        self.cells.get(column).map_or("", String::as_str)
    }

    pub(super) fn filled(&self) -> usize {
        self.cells.iter().filter(|cell| !cell.is_empty()).count()
    }

    pub(super) fn used_width(&self) -> usize {
        self.cells.iter().rposition(|cell| !cell.is_empty()).map_or(0, |last| last + 1)
    }

    pub(super) fn is_comment(&self) -> bool {
        !self.are_quoted[0] && (self.cells[0].starts_with("# ") || self.cells[0].starts_with('#') && self.filled() == 1)
    }
}
