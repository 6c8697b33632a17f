//! Rows of text that have been cut into cells, which all formats of text have in common.

use crate::problem::Problem;
use std::ops::Range;

/// A batch has at most so many rows and cells, so that it stays in the cache.
const MAX_ROWS: usize = 4096;
const MAX_CELLS: usize = 32 << 10;

/// Where a cell's characters are. The two highest bits of the length say how it was written.
#[derive(Clone, Copy)]
pub(super) struct Cell {
    start: u32,
    length: u32,
}

impl Cell {
    pub(super) const NULL: Self = Self { start: 0, length: 0 };
    const QUOTED: u32 = 1 << 31;
    /// It had escapes, so its characters are in [`Cells::unescaped`].
    const COPIED: u32 = 1 << 30;

    pub(super) fn bare(start: usize, end: usize) -> Self {
        Self { start: start as u32, length: (end - start) as u32 }
    }

    pub(super) fn quoted(start: usize, end: usize) -> Self {
        Self { start: start as u32, length: (end - start) as u32 | Self::QUOTED }
    }

    pub(super) fn len(self) -> usize {
        (self.length & (Self::COPIED - 1)) as usize
    }

    /// Where it is in the text, if it stands there just as it would be written.
    pub(super) fn bare_span(self) -> Option<Range<usize>> {
        (!self.is_quoted()).then(|| self.start as usize..self.start as usize + self.len())
    }

    pub(super) fn is_null(self) -> bool {
        self.length == 0
    }

    pub(super) fn is_quoted(self) -> bool {
        self.length & Self::QUOTED != 0
    }
}

/// Where a row is in its text.
#[derive(Clone, Copy)]
pub(super) struct Row {
    pub(super) start: u32,
    pub(super) end: u32,
    /// It is just its cells with separators between them.
    pub(super) is_simple: bool,
}

pub(super) struct Cells<'a> {
    pub(super) text: &'a str,
    pub(super) width: usize,
    pub(super) rows: Vec<Row>,
    /// Row after row.
    pub(super) cells: Vec<Cell>,
    unescaped: String,
}

/// What is wrong at some place of a text.
pub(super) struct Fault {
    pub(super) offset: usize,
    pub(super) column: Option<usize>,
    pub(super) problem: Box<Problem>,
    /// It would not have come up if the columns and their types had been found from all rows.
    pub(super) is_unforeseen: bool,
}

impl Fault {
    pub(super) fn new(offset: usize, column: Option<usize>, problem: impl Into<Problem>) -> Self {
        Self { offset, column, problem: Box::new(problem.into()), is_unforeseen: false }
    }
}

impl<'a> Cells<'a> {
    pub(super) fn new(text: &'a str, width: usize) -> Self {
        let cells = Vec::with_capacity(text.len().min(MAX_CELLS) + width);
        Self { text, width, rows: Vec::new(), cells, unescaped: String::new() }
    }

    pub(super) fn clear(&mut self) {
        self.rows.clear();
        self.cells.clear();
        self.unescaped.clear();
    }

    pub(super) fn is_full(&self) -> bool {
        self.rows.len() >= MAX_ROWS || self.cells.len() >= MAX_CELLS
    }

    /// A quoted cell whose characters are `pieces`.
    pub(super) fn copy<'p>(&mut self, pieces: impl IntoIterator<Item = &'p str>) -> Cell {
        let start = self.unescaped.len();
        self.unescaped.extend(pieces);
        let cell = Cell::quoted(start, self.unescaped.len());
        Cell { length: cell.length | Cell::COPIED, ..cell }
    }

    #[inline(always)]
    pub(super) fn text_of(&self, cell: Cell) -> &str {
        let holder = if cell.length & Cell::COPIED == 0 { self.text } else { &self.unescaped };
        &holder[cell.start as usize..cell.start as usize + cell.len()]
    }

    pub(super) fn row(&self, row: usize) -> &[Cell] {
        &self.cells[row * self.width..][..self.width]
    }

    pub(super) fn column(&self, column: usize) -> impl ExactSizeIterator<Item = Cell> {
        self.cells.chunks_exact(self.width).map(move |row| row[column])
    }

    /// Makes NULL the cells that say `null`.
    pub(super) fn blank(&mut self, null: &str) {
        for at in 0..self.cells.len() {
            if self.text_of(self.cells[at]) == null {
                self.cells[at] = Cell::NULL;
                self.rows[at / self.width].is_simple = false;
            }
        }
    }
}
