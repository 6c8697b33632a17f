//! Finds the table in the first rows of separated text: its separator, its header and its first row.

use std::collections::{HashMap, HashSet};

use super::MOST_COLUMNS;
use super::cells::{Cells, Fault};
use super::csv::{Dialect, RowEnds, Splitter};
use super::options::TextOptions;
use super::values::has_a_type;

const SEPARATORS: [u8; 4] = [b',', b';', b'\t', b'|'];

/// The table is looked for in so many rows, or in so many bytes once there are two rows.
const ROWS: usize = 100;
const BYTES: usize = 64 << 10;

const NARROW: usize = 64;

pub(super) struct Table {
    pub(super) dialect: Dialect,
    pub(super) names: Vec<String>,
    /// Where the header starts, if there is one.
    pub(super) header: Option<usize>,
    /// Where the rows start.
    pub(super) start: usize,
    /// What was taken for a title could be the header.
    pub(super) is_unsure: bool,
}

/// A row that is not empty.
struct Line {
    start: usize,
    end: usize,
    /// Trimmed.
    cells: Vec<String>,
    follows_a_gap: bool,
    is_padded: bool,
    quotes_all: bool,
}

/// The first rows, as one separator cuts them.
struct Reading {
    dialect: Dialect,
    lines: Vec<Line>,
    fault: Option<Fault>,
    /// The most common number of cells.
    width: usize,
    /// Which of `lines` is the header, or the first row if there is none.
    top: usize,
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
    let read = |separator| Reading::new(text, start, is_whole, [separator, given.unwrap_or(usual)], options);
    let reading = match given {
        Some(separator) => read(separator),
        None => choose(SEPARATORS.map(read).into(), text, usual, options)?,
    };
    reading.into_table(text, start, options)
}

fn choose(mut readings: Vec<Reading>, text: &str, usual: u8, options: &TextOptions) -> Result<Reading, Fault> {
    let best = readings.iter().map(Reading::merit).max().unwrap_or_default();
    readings.retain(|reading| reading.merit() == best);
    let position_of = |separator| readings.iter().position(|reading| reading.dialect.separator == separator);
    let chosen = match &readings[..] {
        [_] => Some(0),
        // One column, or a fault that reading the rows will name.
        _ if best.0 == 0 => position_of(usual).or(Some(0)),
        // With a header, a wrong choice shows in the names. Without one, nothing would show it.
        _ if options.has_no_header => position_of(usual).filter(|_| usual == b'\t'),
        [first, ..] => position_of(usual).filter(|_| usual == b'\t').or_else(|| {
            let rows = &text[first.lines[first.top].start..first.lines[first.lines.len() - 1].end];
            position_of(csv_nose::Sniffer::new().sniff_bytes(rows.as_bytes()).ok()?.dialect.delimiter)
        }),
        [] => None,
    };
    let separators: Vec<_> = readings.iter().map(|reading| char::from(reading.dialect.separator)).collect();
    let problem =
        || Fault::new(0, None, format!("the separator could be any of {separators:?}: name it with --separator"));
    Ok(readings.swap_remove(chosen.ok_or_else(problem)?))
}

impl Reading {
    fn new(text: &str, start: usize, is_whole: bool, [separator, usual]: [u8; 2], options: &TextOptions) -> Self {
        let dialect = Dialect {
            separator,
            has_quotes: !options.has_no_quotes,
            is_padded: false,
            quotes_all: false,
            keeps_empty_rows: options.keeps_empty_rows,
        };
        let (mut splitter, mut cells) = (Splitter::new(dialect, text, start), Cells::new(text, 0));
        let (mut lines, mut fault, mut follows_a_gap) = (Vec::new(), None, false);
        while !splitter.is_at_end() && lines.len() < ROWS && (lines.len() < 2 || splitter.position() < start + BYTES) {
            // Most rows are narrow, and room for the widest takes longer to clear than they take to cut.
            let is_narrow = splitter.clone().split_row(&mut cells, NARROW).is_ok_and(|(_, count)| count < NARROW);
            cells.clear();
            let row = match splitter.split_row(&mut cells, if is_narrow { NARROW } else { MOST_COLUMNS + 1 }) {
                Ok((row, _)) if is_whole || (row.end as usize) + 1 < text.len() => row,
                outcome => {
                    fault = outcome.err();
                    break;
                }
            };
            let trimmed: Vec<String> = cells.cells.iter().map(|&cell| cells.text_of(cell).trim().into()).collect();
            let is_empty = trimmed.iter().all(String::is_empty);
            if !is_empty {
                let bytes = &text.as_bytes()[row.start as usize..row.end as usize];
                let spaces = bytes.windows(2).filter(|pair| *pair == [separator, b' ']).count();
                let is_padded =
                    separator != b'\t' && spaces + usize::from(bytes.ends_with(&[separator])) + 1 >= trimmed.len();
                let (start, end) = (row.start as usize, splitter.position());
                let quotes_all = cells.cells.iter().all(|cell| cell.is_quoted());
                lines.push(Line { start, end, cells: trimmed, follows_a_gap, is_padded, quotes_all });
            }
            follows_a_gap = is_empty;
        }
        let count = |width: usize| lines.iter().filter(|line| line.cells.len() == width).count();
        let width = lines.iter().map(|line| line.cells.len()).max_by_key(|&width| count(width)).unwrap_or(0);
        let mut reading = Self { dialect, lines, fault, width, top: 0 };
        if !options.has_no_header && options.skipped_lines.is_none() {
            reading.top = reading.header_below_titles(separator == usual).unwrap_or(0);
        }
        reading
    }

    /// Whether `line` could be a row of the table, given that empty cells at its end do not count.
    fn fits(&self, line: &Line) -> bool {
        line.used_width() <= self.width && (line.cells.len() >= self.width || self.has_empty_end(line.cells.len()))
    }

    fn has_empty_end(&self, width: usize) -> bool {
        self.lines.iter().filter(|line| line.cells.len() == self.width).all(|line| line.used_width() <= width)
    }

    /// A header that passed for a title would cost the first row, so in doubt there is no title.
    fn header_below_titles(&self, is_usual_separator: bool) -> Option<usize> {
        let top = (0..self.lines.len()).find(|&at| self.fits(&self.lines[at]) && !self.is_wide_title(at))?;
        let (titles, header) = (&self.lines[..top], &self.lines[top]);
        let is_title = |line: &Line| {
            let is_prose = line.is_padded && !header.is_padded;
            self.fits(line) || line.filled() == 1 || line.is_comment() || is_prose || header.follows_a_gap
        };
        // One column whose cells hold some other separator looks just like a table under a title.
        let is_table = is_usual_separator || self.is_surely_header(top);
        (header.cells.iter().any(is_name) && is_table && titles.iter().all(is_title)).then_some(top)
    }

    fn is_surely_header(&self, at: usize) -> bool {
        at == 0 || self.lines[at].follows_a_gap || self.lines[at - 1].is_comment() || self.names_values(at)
    }

    /// Whether a row that is as wide as the table stands above its header all the same.
    fn is_wide_title(&self, at: usize) -> bool {
        let (line, Some(next)) = (&self.lines[at], self.lines.get(at + 1)) else { return false };
        let is_above_names = self.names_values(at + 1) && next.filled() >= line.filled();
        let is_set_apart = next.follows_a_gap && self.lines.get(at + 2).is_some_and(|row| !row.follows_a_gap);
        match () {
            // An index column has no name.
            _ if line.cells[0].is_empty() => false,
            _ if line.is_comment() => next.is_comment() || is_above_names,
            _ if line.filled() == 1 && self.width > 1 => next.follows_a_gap || next.has_only_names(),
            // Names of groups of columns.
            _ if line.filled() < next.filled() => is_above_names,
            // Prose that happens to hold a separator.
            _ => is_above_names && line.is_padded && !next.is_padded && (is_set_apart || at > 0),
        }
    }

    /// Whether a row has only words, and one of them stands above numbers or dates.
    fn names_values(&self, at: usize) -> bool {
        let (line, rows) = (&self.lines[at], &self.lines[at + 1..]);
        let has_values =
            |column: usize| rows.first().and_then(|row| row.cells.get(column)).is_some_and(|cell| has_a_type(cell));
        line.has_only_names() && (0..line.used_width()).any(has_values)
    }

    /// How well this separator explains the rows: the share that fit, and then how few it takes for titles.
    fn merit(&self) -> (usize, usize) {
        let rows = &self.lines[self.top..];
        if self.width < 2 || !rows.first().is_some_and(|top| self.fits(top) && top.cells.len() > 1) {
            return (0, usize::from(rows.first().is_some_and(|top| top.cells.len() > 1)));
        }
        let fitting = rows.iter().filter(|line| self.fits(line)).count();
        (1000 * fitting / rows.len(), fitting)
    }

    fn into_table(self, text: &str, start: usize, options: &TextOptions) -> Result<Table, Fault> {
        let is_unsure = !self.is_surely_header(self.top);
        let Some((top, rows)) = self.lines[self.top..].split_first() else {
            let problem = "there is no header or first row in the first 1 MiB: is this the right file?";
            return Err(self.fault.unwrap_or_else(|| Fault::new(start, None, problem)));
        };
        if top.cells.len() > MOST_COLUMNS {
            return Err(Fault::new(
                top.start,
                None,
                format!("it has more than {MOST_COLUMNS} columns, which is the limit"),
            ));
        }
        // A separator at the end of each row makes no column. Without a header, nothing tells it from an empty one.
        let used = self.lines[self.top..].iter().map(Line::used_width).max().unwrap_or(0);
        let is_enough = used < top.cells.len() && !options.has_no_header && holds(self.dialect, &text[top.end..], used);
        let width = if is_enough { used } else { top.cells.len() };
        let is_padded = width > 1 && top.is_padded && rows.iter().all(|line| line.is_padded);
        let quotes_all = top.quotes_all && rows.iter().all(|line| line.quotes_all);
        let names = top.cells[..width].iter().map(|name| if options.has_no_header { "" } else { name });
        Ok(Table {
            dialect: Dialect { is_padded, quotes_all, ..self.dialect },
            is_unsure,
            names: unique(names.collect()),
            header: (!options.has_no_header).then_some(top.start),
            start: if options.has_no_header { start } else { top.end },
        })
    }
}

/// Whether so many columns hold all values in the whole rows of `text`.
fn holds(dialect: Dialect, text: &str, width: usize) -> bool {
    let text = &text[..RowEnds::new(Some(dialect)).last(text.as_bytes(), 0).unwrap_or(0)];
    let (mut splitter, mut cells) = (Splitter::new(dialect, text, 0), Cells::new(text, width));
    while !splitter.is_at_end() {
        cells.clear();
        if splitter.fill(&mut cells).is_err() {
            return false;
        }
    }
    true
}

fn is_name(cell: impl AsRef<str>) -> bool {
    !cell.as_ref().is_empty() && !has_a_type(cell.as_ref())
}

impl Line {
    fn is_comment(&self) -> bool {
        self.cells[0] == "#" || self.cells[0].starts_with("# ")
    }

    fn has_only_names(&self) -> bool {
        self.cells[..self.used_width()].iter().all(is_name)
    }

    fn filled(&self) -> usize {
        self.cells.iter().filter(|cell| !cell.is_empty()).count()
    }

    fn used_width(&self) -> usize {
        self.cells.iter().rposition(|cell| !cell.is_empty()).map_or(0, |last| last + 1)
    }
}

/// An empty name becomes `column3`, and a repeated one gets a number, as in `v_1`.
fn unique<'a>(names: Vec<&'a str>) -> Vec<String> {
    let mut taken: HashSet<String> = names.iter().map(|&name| name.into()).collect();
    let (mut seen, mut numbers) = (HashSet::new(), HashMap::new());
    let name_of = |(column, name): (usize, &'a str)| {
        if !name.is_empty() && seen.insert(name) {
            return name.to_owned();
        }
        let base = if name.is_empty() { format!("column{column}") } else { name.to_owned() };
        let (mut name, number) = (base.clone(), numbers.entry(base.clone()).or_insert(0));
        while !taken.insert(name.clone()) {
            *number += 1;
            name = format!("{base}_{number}");
        }
        name
    };
    names.into_iter().enumerate().map(name_of).collect()
}
