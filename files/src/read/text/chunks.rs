//! Cuts a stream of text into chunks of whole rows, which workers parse at the same time.
//!
//! Only this step is serial. It follows quotes and line ends, and looks at nothing else.

use std::io::Read;

use pagestore_rows::Result;

use super::csv::{RowEnds, never_closed};
use super::ending::{self, ENDING_BYTES};
use super::file::TextFile;
use super::passage::Passage;
use crate::problem::Problem;
use crate::read::failure;
use crate::read::location::Bytes;
use crate::read::oversize::{OversizeGate, OversizeReservation};

/// With its cells and its columns, a chunk fits in the second-level cache.
pub(super) const CHUNK_BYTES: usize = 256 << 10;

/// A row up to so long needs no more memory than a worker has anyway.
const USUAL_ROW_BYTES: usize = 2 * CHUNK_BYTES;

/// A cell's length has 30 bits.
const MAX_ROW_BYTES: usize = 512 << 20;

pub(super) struct Chunk {
    bytes: Vec<u8>,
    first_line: u64,
    _claim: OversizeReservation,
}

impl Chunk {
    pub(super) fn of<'a>(&'a self, file: &'a TextFile) -> Passage<'a, 'a> {
        Passage { file, bytes: &self.bytes, first_line: self.first_line }
    }
}

pub(super) struct Chunks {
    file: TextFile,
    text: Bytes,
    gate: OversizeGate,
    first_line: u64,
    next_line: u64,
    /// The start of the next chunk.
    rest: Vec<u8>,
    has_ended: bool,
}

impl Chunks {
    /// `text` has the rows of `file`, from `first_line` on.
    pub(super) fn new(file: TextFile, text: Bytes, first_line: u64, gate: &OversizeGate) -> Self {
        Self { file, text, gate: gate.clone(), first_line, next_line: first_line, rest: Vec::new(), has_ended: false }
    }

    pub(super) fn next_chunk(&mut self) -> Result<Option<Chunk>> {
        if self.has_ended {
            return Ok(None);
        }
        let (mut bytes, mut reservation) = (std::mem::take(&mut self.rest), self.gate.reservation());
        let (mut row_ends, mut seen) = (self.file.row_ends(), 0);
        let end = loop {
            // A long row is held as text and as a column.
            let fits = bytes.len() < USUAL_ROW_BYTES || reservation.grow_to(2 * bytes.len())?;
            if !fits || bytes.len() > MAX_ROW_BYTES {
                return Err(self.refuse_long_row(bytes.split_off(seen.max(1) - 1), seen, row_ends)?);
            }
            self.has_ended = self.read_more(&mut bytes)? < CHUNK_BYTES;
            if self.has_ended {
                break self.end_of_rows(&bytes)?;
            }
            // What is left over may be the end of the file, which must be seen in one piece.
            let limit = bytes.len() - ENDING_BYTES;
            if let Some(end) = row_ends.last(&bytes[..limit], seen) {
                break end;
            }
            seen = limit;
        };
        if !self.has_ended {
            self.rest.reserve(bytes.len() - end + CHUNK_BYTES);
            self.rest.extend_from_slice(&bytes[end..]);
        }
        bytes.truncate(end);
        let first_line = self.next_line;
        self.next_line += memchr::memchr_iter(self.file.line_end, &bytes).count() as u64;
        Ok((end > 0).then_some(Chunk { bytes, first_line, _claim: reservation }))
    }

    fn end_of_rows(&self, last: &[u8]) -> Result<usize> {
        let Some(dialect) = self.file.dialect else { return Ok(last.len()) };
        let options = &self.file.options;
        ending::refuse_totals(last, dialect.separator, options)
            .and_then(|()| ending::end_of_rows(last, self.next_line == self.first_line, options))
            .map_err(|fault| Passage { file: &self.file, bytes: last, first_line: self.next_line }.error(&[], fault))
    }

    fn read_more(&mut self, bytes: &mut Vec<u8>) -> Result<usize> {
        let held = bytes.len();
        bytes.resize(held + CHUNK_BYTES, 0);
        let mut filled = held;
        while filled < bytes.len() {
            match self.text.read(&mut bytes[filled..]) {
                Ok(0) => break,
                Ok(count) => filled += count,
                Err(error) if error.kind() == std::io::ErrorKind::Interrupted => {}
                Err(error) => {
                    return Err(failure(&self.file.path, format!("after line {}: {error}", self.next_line - 1)));
                }
            }
        }
        bytes.truncate(filled);
        Ok(filled - held)
    }

    /// Reads to the end of the file, and returns about the length of its longest row from `bytes` on.
    fn longest_stretch(&mut self, mut bytes: Vec<u8>, mut row_ends: RowEnds) -> Result<usize> {
        let (mut length, mut longest) = (CHUNK_BYTES, 0);
        while self.file.is_repeatable() && length <= MAX_ROW_BYTES && self.read_more(&mut bytes)? > 0 {
            length += bytes.len() - 1;
            longest = longest.max(length);
            length = row_ends.last(&bytes, 1).map_or(length, |end| bytes.len() - end);
            bytes.drain(..bytes.len() - 1);
        }
        Ok(longest)
    }

    /// Follows a row that cannot be held to its end, to say what is wrong with it. `row_ends` has seen the first
    /// `length` bytes of the row, and the first of `bytes`.
    #[cold]
    fn refuse_long_row(
        &mut self,
        mut bytes: Vec<u8>,
        mut length: usize,
        mut row_ends: RowEnds,
    ) -> Result<pagestore_rows::Error> {
        let problem: Problem = loop {
            let end = row_ends.last(&bytes, 1);
            length += end.unwrap_or(bytes.len() - 1);
            bytes.drain(..bytes.len() - 1);
            let has_ended = end.is_none() && self.read_more(&mut bytes)? == 0;
            if length > MAX_ROW_BYTES {
                break "the row is longer than 512 MiB, which is the limit: is a closing quote missing?".into();
            } else if has_ended && row_ends.is_in_quotes {
                break never_closed();
            } else if end.is_some() || has_ended {
                // The budget that is named must also do for the rows that are still to come.
                let longest = if has_ended { 0 } else { self.longest_stretch(bytes, row_ends)? };
                let piece = if longest > length + 2 * CHUNK_BYTES { "the row, or a later one," } else { "the row" };
                break self.gate.problem(piece, length.max(longest));
            }
        };
        Ok(failure(&self.file.path, problem.after(format!("line {}: ", self.next_line))))
    }
}
