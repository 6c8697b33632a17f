//! One file of text: how it is opened, surveyed and read.

use std::io::{self, Read};
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use encoding_rs_io::DecodeReaderBytesBuilder;
use pagestore_rows::{Error, Result};

use super::chunks::{CHUNK_BYTES, Chunk, Chunks};
use super::columns::Form;
use super::csv::{Dialect, RowEnds};
use super::json::Keys;
use super::options::TextOptions;
use super::passage::Passage;
use super::sniff;
use crate::Format;
use crate::read::contents::Contents;
use crate::read::location::Bytes;
use crate::read::room::Room;
use crate::read::{ColumnFacts, Needs, Part, Parts, Request, TableFile, failure};

/// So much of a file is looked at when it is opened.
pub(super) const SAMPLE_BYTES: usize = 1 << 20;

/// A chunk, its cells, and its columns twice over, because a key may be held as text and as a value.
pub(super) const WORKER_BYTES: usize = 7 * CHUNK_BYTES;

#[derive(Clone)]
pub(crate) struct TextFile {
    contents: Contents,
    pub(super) path: Arc<Path>,
    pub(super) options: Arc<TextOptions>,
    /// How it is separated, unless it is JSON.
    pub(super) dialect: Option<Dialect>,
    /// The columns of separated text.
    pub(super) names: Arc<[String]>,
    pub(super) header_line: Option<u64>,
    /// The line above the header could be the real one.
    pub(super) is_unsure_of_header: bool,
    /// The bytes and lines before the first row.
    start: usize,
    first_line: u64,
    pub(super) line_end: u8,
    rows: Option<u64>,
}

/// The start of a file.
pub(super) struct Sample {
    /// Whole rows.
    pub(super) text: String,
    pub(super) first_line: u64,
    pub(super) is_whole: bool,
}

/// What is wanted of the text files of an input.
#[derive(Default)]
pub(crate) struct TextRequest {
    pub(crate) names: Vec<String>,
    pub(crate) forms: Vec<Form>,
    /// Columns that come up late must not be passed over.
    pub(crate) wants_all: bool,
}

impl TextFile {
    /// Gives nothing for a file that is blank.
    pub(super) fn open(
        contents: Contents,
        format: Option<Format>,
        options: Arc<TextOptions>,
    ) -> Result<Option<(Self, Sample)>> {
        let (path, names) = (Arc::from(contents.location.name()), Arc::default());
        let mut file = Self {
            contents,
            path,
            options,
            dialect: None,
            names,
            header_line: None,
            is_unsure_of_header: false,
            start: 0,
            first_line: 1,
            line_end: b'\n',
            rows: None,
        };
        let (mut bytes, share) = file.read_sample()?;
        let is_whole = bytes.len() < SAMPLE_BYTES;
        if !bytes.contains(&b'\n') && bytes.contains(&b'\r') {
            file.line_end = b'\r';
        }
        bytes.truncate(if is_whole {
            bytes.len()
        } else {
            bytes.iter().rposition(u8::is_ascii).map_or(0, |at| at + 1)
        });
        if is_whole && bytes.trim_ascii().is_empty() {
            return Ok(None);
        }
        let passage = Passage { file: &file, bytes: &bytes, first_line: 1 };
        if bytes.get(..4).is_some_and(|start| matches!(start, [_, 0, _, 0] | [0, _, 0, _])) {
            let problem = "it is binary, or UTF-16 without a byte-order mark: use --encoding utf-16le if it is text";
            return Err(failure(&file.path, problem));
        }
        let text = passage.text()?;
        let starts_like_json =
            || text.trim_start().strip_prefix('{').is_some_and(|rest| rest.trim_start().starts_with(['"', '}']));
        let is_named_json = || file.path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("json"));
        if !format.map_or_else(|| starts_like_json() || is_named_json(), |format| format == Format::JsonLines) {
            let usual = if format == Some(Format::Tsv) { b'\t' } else { b',' };
            let table =
                sniff::find_table(text, is_whole, usual, &file.options).map_err(|fault| passage.error(&[], fault))?;
            (file.header_line, file.first_line) =
                (table.header.map(|at| passage.line_at(at)), passage.line_at(table.start));
            file.is_unsure_of_header = table.is_unsure;
            (file.dialect, file.names, file.start) = (Some(table.dialect), table.names.into(), table.start);
        }
        let rows = &text[file.start..];
        let end = if is_whole { rows.len() } else { RowEnds::new(file.dialect).last(rows.as_bytes(), 0).unwrap_or(0) };
        let lines = memchr::memchr_iter(file.line_end, rows.as_bytes()).count() as f64 + 1.0;
        file.rows = if is_whole { Some(lines as u64) } else { share.map(|share| (lines / share) as u64) };
        let sample = Sample { text: rows[..end].into(), first_line: file.first_line, is_whole };
        Ok(Some((file, sample)))
    }

    /// The start of the text, and what share of the file that is.
    fn read_sample(&self) -> Result<(Vec<u8>, Option<f64>)> {
        let (location, count) = (&self.contents.location, Arc::new(AtomicU64::new(0)));
        let raw = location.peek().and_then(|raw| self.contents.unpack(Box::new(Counted(raw, count.clone()))));
        let mut bytes = Vec::new();
        let outcome = self.decoded(raw)?.take(SAMPLE_BYTES as u64).read_to_end(&mut bytes);
        let file = outcome.and_then(|_| location.file()).map_err(|error| failure(&self.path, error))?;
        Ok((bytes, file.map(|file| count.load(Relaxed) as f64 / file.len() as f64)))
    }

    fn decoded(&self, bytes: io::Result<Bytes>) -> Result<Bytes> {
        let unknown =
            |label| Error::Invalid(format!("there is no encoding {label:?}: try windows-1252, shift_jis or gbk"));
        let encoding = self.options.encoding.as_ref().map(|label| {
            encoding_rs::Encoding::for_label_no_replacement(label.as_bytes()).ok_or_else(|| unknown(label))
        });
        // UTF-8 passes as it is, so that a wrong byte is reported rather than replaced.
        let encoding = encoding.transpose()?.filter(|&encoding| encoding != encoding_rs::UTF_8);
        let mut decoder = DecodeReaderBytesBuilder::new();
        decoder.encoding(encoding).utf8_passthru(true).strip_bom(true).bom_override(true);
        Ok(Box::new(decoder.build(bytes.map_err(|error| failure(&self.path, error))?)))
    }

    pub(crate) fn is_repeatable(&self) -> bool {
        self.contents.location.is_repeatable()
    }

    /// What cutting it into chunks takes.
    pub(super) fn shared_bytes(&self) -> usize {
        self.contents.memory() + 2 * CHUNK_BYTES + if self.is_repeatable() { 0 } else { SAMPLE_BYTES }
    }

    pub(super) fn chunks(&self, room: &Room) -> Result<Chunks> {
        let mut text = self.decoded(self.contents.consume())?;
        io::copy(&mut text.by_ref().take(self.start as u64), &mut io::sink())
            .map_err(|error| failure(&self.path, error))?;
        Ok(Chunks {
            path: self.path.to_path_buf(),
            text,
            room: room.clone(),
            row_ends: RowEnds::new(self.dialect),
            line_end: self.line_end,
            next_line: self.first_line,
            rest: Vec::new(),
        })
    }

    /// For each of `names`, its place in a row of this file. Letter case is ignored where no name is the same.
    pub(super) fn places_of(&self, names: &[String]) -> Option<Vec<usize>> {
        if self.dialect.is_none() || *self.names == *names {
            return Some((0..names.len()).collect());
        }
        let place_of = |name: &String| {
            let is_alike = |own: &String| own.to_lowercase() == name.to_lowercase();
            self.names.iter().position(|own| own == name).or_else(|| self.names.iter().position(is_alike))
        };
        let places: Vec<usize> = names.iter().map(place_of).collect::<Option<_>>()?;
        let mut sorted = places.clone();
        sorted.sort_unstable();
        sorted.into_iter().eq(0..self.names.len()).then_some(places)
    }
}

impl TableFile for TextFile {
    fn row_count_hint(&self) -> Option<u64> {
        self.rows
    }

    fn facts(&self, _: usize) -> ColumnFacts {
        ColumnFacts { has_short_decimals: true, ..ColumnFacts::default() }
    }

    fn memory(&self, _: &Request) -> Result<Needs> {
        Ok(Needs { shared: self.shared_bytes(), each_worker: WORKER_BYTES })
    }

    fn into_parts(self: Box<Self>, request: &Arc<Request>) -> Result<Parts> {
        let TextRequest { names, wants_all, .. } = &request.text;
        let places =
            self.places_of(names).ok_or_else(|| failure(&self.path, "its columns are not those of the others"))?;
        let mut chunks = self.chunks(&request.room)?;
        let shared = Arc::new((Keys::new(names.clone(), *wants_all), *self, places, request.clone()));
        let part = move |chunk: Chunk| -> Part {
            let shared = shared.clone();
            Box::new(move |each| {
                let (keys, file, places, request) = &*shared;
                chunk.of(file).read(request, keys, places, each)
            })
        };
        Ok(Box::new(std::iter::from_fn(move || chunks.next_chunk().transpose()).map(move |chunk| chunk.map(&part))))
    }
}

struct Counted(Bytes, Arc<AtomicU64>);

impl Read for Counted {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        // A decompressor reads ahead. Short reads keep the count close to what it has used.
        let most = buffer.len().min(8 << 10);
        self.0.read(&mut buffer[..most]).inspect(|&count| _ = self.1.fetch_add(count as u64, Relaxed))
    }
}
