//! Cuts a stream of text into chunks of whole rows, which workers parse at the same time.
//!
//! Only this step is serial. It follows quotes and line ends, and looks at nothing else.

use std::io::Read;
use std::path::PathBuf;

use pagestore_rows::Result;

use super::csv::{NEVER_CLOSED, RowEnds};
use super::file::TextFile;
use super::passage::Passage;
use crate::read::failure;
use crate::read::location::Bytes;
use crate::read::room::{Claim, Room};

/// With its cells and its columns, a chunk fits in the second-level cache.
pub(super) const CHUNK_BYTES: usize = 256 << 10;

/// A row up to so long needs no more memory than a worker has anyway.
const USUAL_ROW_BYTES: usize = 2 * CHUNK_BYTES;

/// A cell's length has 30 bits.
const MOST_ROW_BYTES: usize = 512 << 20;

pub(super) struct Chunk {
    bytes: Vec<u8>,
    first_line: u64,
    _claim: Claim,
}

impl Chunk {
    pub(super) fn of<'a>(&'a self, file: &'a TextFile) -> Passage<'a, 'a> {
        Passage { file, bytes: &self.bytes, first_line: self.first_line }
    }
}

pub(super) struct Chunks {
    pub(super) path: PathBuf,
    pub(super) text: Bytes,
    pub(super) room: Room,
    pub(super) row_ends: RowEnds,
    pub(super) line_end: u8,
    pub(super) next_line: u64,
    /// The start of the next chunk.
    pub(super) rest: Vec<u8>,
}

impl Chunks {
    pub(super) fn next_chunk(&mut self) -> Result<Option<Chunk>> {
        let (mut bytes, mut claim) = (std::mem::take(&mut self.rest), self.room.claim());
        let (mut row_ends, mut seen) = (self.row_ends, 0);
        let end = loop {
            // A long row is held as text and as a column.
            let fits = bytes.len() < USUAL_ROW_BYTES || claim.grow_to(2 * bytes.len())?;
            if !fits || bytes.len() > MOST_ROW_BYTES {
                return Err(self.refuse_long_row(bytes, row_ends, &claim)?);
            }
            if self.read_more(&mut bytes)? < CHUNK_BYTES {
                break bytes.len();
            }
            if let Some(end) = row_ends.last(&bytes, seen) {
                break end;
            }
            seen = bytes.len();
        };
        self.rest.reserve(bytes.len() - end + CHUNK_BYTES);
        self.rest.extend_from_slice(&bytes[end..]);
        bytes.truncate(end);
        let first_line = self.next_line;
        self.next_line += memchr::memchr_iter(self.line_end, &bytes).count() as u64;
        Ok((end > 0).then_some(Chunk { bytes, first_line, _claim: claim }))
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
                Err(error) => return Err(failure(&self.path, format!("after line {}: {error}", self.next_line - 1))),
            }
        }
        bytes.truncate(filled);
        Ok(filled - held)
    }

    /// Follows a row that cannot be held to its end, to say what is wrong with it.
    #[cold]
    fn refuse_long_row(
        &mut self,
        mut bytes: Vec<u8>,
        mut row_ends: RowEnds,
        claim: &Claim,
    ) -> Result<pagestore_rows::Error> {
        let mut length = bytes.len();
        let problem = loop {
            bytes.drain(..bytes.len() - 1);
            let count = self.read_more(&mut bytes)?;
            let end = row_ends.last(&bytes, 1);
            length += end.unwrap_or(count);
            if length > MOST_ROW_BYTES {
                break "the row is longer than 512 MiB, which is the limit: is a closing quote missing?".into();
            } else if end.is_none() && count == 0 && row_ends.is_in_quotes {
                break NEVER_CLOSED.into();
            } else if end.is_some() || count == 0 {
                break format!("the row {}", claim.refusal(length));
            }
        };
        Ok(failure(&self.path, format!("line {}: {problem}", self.next_line)))
    }
}
