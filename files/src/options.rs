//! What a user can say about text files, where they do not say it themselves.

/// How to read CSV, TSV and JSON. By default, all that is unambiguous is found in the files.
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct TextOptions {
    pub(crate) separator: Option<u8>,
    pub(crate) header: Header,
    pub(crate) has_row_names: bool,
    pub(crate) has_short_rows: bool,
    pub(crate) has_backslash_escapes: bool,
    pub(crate) has_no_quotes: bool,
    pub(crate) skipped_lines: Option<usize>,
    pub(crate) skipped_last_lines: Option<usize>,
    /// A last row of totals gets only a warning, because the job adds nothing up.
    pub(crate) passes_totals: bool,
    pub(crate) keeps_empty_rows: bool,
    pub(crate) encoding: Option<String>,
    pub(crate) null: Option<String>,
    pub(crate) decimal_mark: Option<DecimalMark>,
    pub(crate) date_order: Option<DateOrder>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) enum Header {
    #[default]
    Found,
    FirstRow,
    None,
}

/// What stands before the fraction of a number. The other of the two may group thousands.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum DecimalMark {
    /// As in `1,234.5`.
    Point,
    /// As in `1.234,5`.
    Comma,
}

/// How to read a date whose year comes last.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum DateOrder {
    /// `01/02/2024` is in February.
    DayFirst,
    /// `01/02/2024` is in January.
    MonthFirst,
}

impl TextOptions {
    /// The ASCII character between cells.
    pub fn separator(self, separator: u8) -> Self {
        Self { separator: Some(separator), ..self }
    }

    /// The first row is data. The columns are called `column0`, `column1` and so on.
    pub fn no_header(self) -> Self {
        Self { header: Header::None, ..self }
    }

    /// The first row names the columns, even if it looks like data.
    pub fn header(self) -> Self {
        Self { header: Header::FirstRow, ..self }
    }

    /// The header has no cell for the first column, as R writes it. That column is called `column0`.
    pub fn row_names(self) -> Self {
        Self { has_row_names: true, ..self }
    }

    /// A row may end early. The cells that it lacks are NULL.
    pub fn short_rows(self) -> Self {
        Self { has_short_rows: true, ..self }
    }

    /// Inside quotes, `\"` is a quote and `\\` a backslash, as Spark and MySQL write them.
    pub fn backslash_escapes(self) -> Self {
        Self { has_backslash_escapes: true, ..self }
    }

    /// A double quote is a character like any other.
    pub fn no_quotes(self) -> Self {
        Self { has_no_quotes: true, ..self }
    }

    /// The table starts after exactly so many lines.
    pub fn skip(self, lines: usize) -> Self {
        Self { skipped_lines: Some(lines), ..self }
    }

    /// Leaves out so many lines at the end of each file, not counting empty ones. With 0, a last row that looks like
    /// totals is a row. By default it is an error.
    pub fn skip_last(self, lines: usize) -> Self {
        Self { skipped_last_lines: Some(lines), ..self }
    }

    /// A last row that looks like totals is a row, with a warning. That suits a job that adds nothing up.
    pub fn pass_totals(self) -> Self {
        Self { passes_totals: true, ..self }
    }

    /// A row without values is a row of NULLs. By default it is skipped.
    pub fn keep_empty_rows(self) -> Self {
        Self { keeps_empty_rows: true, ..self }
    }

    /// The encoding of files without a byte-order mark, such as `windows-1252`. The default is UTF-8.
    pub fn encoding(self, label: impl Into<String>) -> Self {
        Self { encoding: Some(label.into()), ..self }
    }

    /// A cell with this text is NULL, as an empty one is.
    pub fn null(self, text: impl Into<String>) -> Self {
        Self { null: Some(text.into()), ..self }
    }

    /// Settles numbers such as `1,234`.
    pub fn decimal(self, mark: DecimalMark) -> Self {
        Self { decimal_mark: Some(mark), ..self }
    }

    /// Settles dates such as `01/02/2024`.
    pub fn date_order(self, order: DateOrder) -> Self {
        Self { date_order: Some(order), ..self }
    }
}
