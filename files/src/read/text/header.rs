//! Finds the header among the first rows. A mistake would cost a row, so whatever is in doubt is refused.
//!
//! The header is the first row, unless that lacks names for the table's columns. It is then the first row that has
//! them all, but only if something sets it apart from the rows above: an empty row, a comment, or that it has words
//! above numbers.

use super::cells::Fault;
use super::lines::{Line, Lines};
use crate::problem::{Problem, Setting};
use crate::spelling::{could_be_data, has_a_type, is_like_a_value, is_missing};

/// Which of the lines is the header.
pub(super) fn find(table: &Lines) -> Result<usize, Fault> {
    let (first, all) = (&table.lines[0], 0..table.lines.len());
    let Some(full) = all.clone().find(|&at| is_full(table, at)) else { return Ok(0) };
    // Lines under a title may have a cell for each column by chance, as in `Made on Jan 1, 2024`.
    if first.filled() == 1
        && !table.fits(first)
        && let Some(at) = all.clone().take(10).find(|&at| is_full(table, at) && has_only_names(table, at))
        && is_set_apart(table, at)
        && names_values(table, at)
    {
        return Ok(at);
    }
    let rival = match full {
        // Lines that describe an export may be as wide as its table.
        0 => all.skip(1).take(10).find(|&at| is_set_apart(table, at) && names_values(table, at)),
        _ if is_under_titles(table, full) => return Ok(full),
        // The rows below will not fit it, and their error names the options.
        _ if !table.fits(first) && first.filled() > 1 => None,
        _ if !table.fits(first) => Some(full),
        _ => (names_values(table, full) || first.filled() == 1 && has_only_names(table, full)).then_some(full),
    };
    rival.map_or(Ok(0), |at| {
        let problem = Problem::new("this may be the header, under a title, or a row of the table").remedy(
            "say with {} how many lines are above the header, or {} if there are none",
            [Setting::Skip(None), Setting::Skip(Some(0))],
        );
        Err(Fault::new(table.lines[at].start, None, problem))
    })
}

/// Refuses a header that looks like the rows below it.
pub(super) fn expect_names(table: &Lines, at: usize) -> Result<(), Fault> {
    let (line, is_alone) = (&table.lines[at], at + 1 == table.lines.len());
    let above_values = (0..line.cells.len())
        .filter(|&column| !line.cell(column).is_empty() && (is_alone || has_values_below(table, at, column)));
    let are_names: Vec<bool> = above_values.map(|column| is_name(table, at, column)).collect();
    if are_names.contains(&false) && (is_alone || !are_names.contains(&true)) {
        let problem = Problem::new("the first row looks like data").remedy(
            "use {} if it is, {} if it names the columns, or {} if the header is further down",
            [Setting::NoHeader, Setting::Header, Setting::Skip(None)],
        );
        return Err(Fault::new(line.start, None, problem));
    }
    Ok(())
}

/// Whether a row has a cell for each column that the rows below it fill. An index in the first column has no name.
fn is_full(table: &Lines, at: usize) -> bool {
    let (line, below) = (&table.lines[at], &table.lines[at + 1..]);
    let rows = || below.iter().filter(|row| table.fits(row));
    let is_unnamed =
        |column: usize| line.cell(column).is_empty() && rows().take(3).any(|row| !row.cell(column).is_empty());
    // Some programs write the header itself as a comment.
    let is_remark =
        line.is_comment() && below.first().is_some_and(|next| next.is_comment() || names_values(table, at + 1));
    table.fits(line) && !is_remark && !(1..table.width).any(is_unnamed)
}

fn is_under_titles(table: &Lines, at: usize) -> bool {
    let (titles, previous) = (&table.lines[..at], &table.lines[at - 1]);
    let is_plain_title = |line: &Line| line.filled() == 1 || line.is_comment();
    // A header that is one name short, or longer than its rows, is no title.
    let is_short = |line: &Line| is_plain_title(line) || line.filled() + 1 < table.width && !table.fits(line);
    let is_marked = is_set_apart(table, at) || previous.is_comment();
    let is_no_table =
        |line: &Line| is_plain_title(line) || !table.fits(line) && (at == 1 || line.cells.len() < table.width);
    if !has_only_names(table, at) {
        return false;
    }
    if is_marked {
        titles.iter().all(is_no_table) || is_plain_title(&titles[0]) && names_values(table, at)
    } else {
        titles.iter().all(is_short) && names_values(table, at)
    }
}

/// An empty row stands above it, and that is not the file's habit.
fn is_set_apart(table: &Lines, at: usize) -> bool {
    table.lines[at].follows_a_gap && table.lines.get(at + 1).is_none_or(|next| !next.follows_a_gap)
}

/// Whether a row has only names, and one of them stands above numbers or dates.
fn names_values(table: &Lines, at: usize) -> bool {
    let is_above_values =
        |column: usize| !table.lines[at].cell(column).is_empty() && has_values_below(table, at, column);
    has_only_names(table, at) && (0..table.width).any(is_above_values)
}

fn has_only_names(table: &Lines, at: usize) -> bool {
    let line = &table.lines[at];
    (0..line.used_width())
        .all(|column| if line.cell(column).is_empty() { column == 0 } else { is_name(table, at, column) })
}

fn is_name(table: &Lines, at: usize, column: usize) -> bool {
    let (line, first) = (&table.lines[at], column.saturating_sub(1));
    let is_quoted = |line: &Line| line.are_quoted.get(column) == Some(&true);
    // Quotes around a number make it a name, unless the rows have them too or it needs them.
    let is_quoted_alone = is_quoted(line)
        && !line.cell(column).contains(char::from(table.dialect.separator))
        && !table.lines.get(at + 1).is_some_and(is_quoted);
    let neighbours: Vec<&str> = (first..=column + 1).map(|column| line.cell(column)).collect();
    is_quoted_alone || !could_be_data(&neighbours, column - first)
}

/// Whether the next cell with a value is a number or a date, and most later ones too.
fn has_values_below(table: &Lines, at: usize, column: usize) -> bool {
    let cells =
        table.lines[at + 1..].iter().map(|row| row.cell(column)).filter(|cell| !cell.is_empty() && !is_missing(cell));
    let are_values: Vec<bool> = cells.take(10).map(|cell| is_like_a_value(cell) || has_a_type(cell)).collect();
    are_values.first() == Some(&true) && 2 * are_values.iter().filter(|&&is_value| is_value).count() > are_values.len()
}
