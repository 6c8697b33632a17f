//! The last lines of separated text, which may be totals or notes rather than rows.

use super::cells::Fault;
use crate::options::TextOptions;
use crate::problem::{Problem, Setting};
use crate::spelling::is_like_a_value;

/// So much of the end of a file is always in its last chunk.
pub(super) const ENDING_BYTES: usize = 16 << 10;

const SEPARATORS: [char; 4] = [',', ';', '\t', '|'];

const TOTALS: [&str; 12] = [
    "total",
    "totals",
    "grand total",
    "subtotal",
    "all",
    "sum",
    "summe",
    "gesamt",
    "totaal",
    "totale",
    "totalt",
    "итого",
];

/// Where the rows in `text` end, which is the end of a file. It has all the file's rows if `is_whole`.
pub(super) fn end_of_rows(text: &[u8], is_whole: bool, options: &TextOptions) -> Result<usize, Fault> {
    let mut end = text.len();
    for _ in 0..options.skipped_last_lines.unwrap_or(0) {
        match last_line(&text[..end], options) {
            Some((start, _)) => end = start,
            None if is_whole => return Ok(0),
            None => {
                let problem = Problem::new("the lines to leave out are not all in the last 16 KiB")
                    .remedy("{} reaches no further, so cut the file first", [Setting::SkipLast(None)]);
                return Err(Fault::new(0, None, problem));
            }
        }
    }
    Ok(end)
}

/// Where a last row starts that has a word for totals, and a number.
pub(super) fn totals_in(text: &[u8], separator: u8, options: &TextOptions) -> Option<usize> {
    let (start, line) = last_line(text, options).filter(|_| options.skipped_last_lines.is_none())?;
    let line = str::from_utf8(line).ok().filter(|line| line.matches('"').count() % 2 == 0)?;
    let mut cells = line
        .split(char::from(separator))
        .map(|cell| cell.trim_matches(['"', ' ', ':']))
        .filter(|cell| !cell.is_empty());
    let is_totals = TOTALS.contains(&cells.next()?.to_lowercase().as_str()) && cells.any(is_like_a_value);
    is_totals.then_some(start)
}

/// Refuses a last row of totals, which would be counted with the rows that it sums up.
pub(super) fn refuse_totals(text: &[u8], separator: u8, options: &TextOptions) -> Result<(), Fault> {
    let problem = Problem::new("the last row looks like totals")
        .remedy("leave it out with {}, or keep it with {}", [Setting::SkipLast(None), Setting::SkipLast(Some(0))]);
    let totals = totals_in(text, separator, options).filter(|_| !options.passes_totals);
    totals.map_or(Ok(()), |start| Err(Fault::new(start, None, problem)))
}

/// The last line that is not empty, and where it starts.
fn last_line<'a>(text: &'a [u8], options: &TextOptions) -> Option<(usize, &'a [u8])> {
    let is_filler =
        |&byte: &u8| byte.is_ascii_whitespace() || SEPARATORS.contains(&byte.into()) || options.separator == Some(byte);
    let last = text.iter().rposition(|byte| !is_filler(byte))?;
    let start = memchr::memrchr2(b'\n', b'\r', &text[..last]).map_or(0, |end| end + 1);
    Some((start, &text[start..=last]))
}
