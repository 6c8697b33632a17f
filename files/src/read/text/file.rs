//! One file of text: how it is opened, surveyed and read.

use std::io::{self, Read};
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use encoding_rs::Encoding;
use pagestore_rows::{Error, Result};

use super::cells::Fault;
use super::chunks::{CHUNK_BYTES, Chunk, Chunks};
use super::columns::Form;
use super::csv::{Dialect, RowEnds};
use super::ending::{self, ENDING_BYTES};
use super::json::Keys;
use super::passage::Passage;
use super::{rewrite, separator};
use crate::Format;
use crate::options::TextOptions;
use crate::problem::{Problem, Setting};
use crate::read::contents::Contents;
use crate::read::location::Bytes;
use crate::read::oversize::OversizeGate;
use crate::read::{ColumnFacts, Needs, Part, Parts, Request, TableFile, failure};
use crate::types::matching::{borrowed, places};

/// So much of a file is looked at when it is opened.
pub(super) const SAMPLE_BYTES: usize = 1 << 20;

/// A chunk, its cells, and its columns twice over, because a key may be held as text and as a value.
pub(super) const WORKER_BYTES: usize = 7 * CHUNK_BYTES;

#[derive(Clone)]
pub(crate) struct TextFile {
    contents: Contents,
    pub(super) path: Arc<Path>,
    pub(super) options: Arc<TextOptions>,
    pub(super) encoding: &'static Encoding,
    /// How it is separated, unless it is JSON.
    pub(super) dialect: Option<Dialect>,
    /// It is JSON whose objects are in one array, rather than on a line each.
    pub(super) is_array: bool,
    /// The columns of separated text.
    pub(super) names: Arc<[String]>,
    pub(super) header_line: Option<u64>,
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
#[derive(Clone, Default)]
pub(crate) struct TextRequest {
    /// Of all the table's columns, as the text spells them.
    pub(crate) names: Arc<[String]>,
    pub(crate) forms: Vec<Form>,
    /// Columns that come up late must not be passed over.
    pub(crate) wants_all: bool,
    /// Whatever the options say, because a later step adds the rows up.
    pub(crate) refuses_totals: bool,
}

impl TextFile {
    /// Gives nothing for a file that is blank.
    pub(super) fn open(
        contents: Contents,
        format: Option<Format>,
        options: Arc<TextOptions>,
    ) -> Result<Option<(Self, Sample)>> {
        let label = options.encoding.as_deref().unwrap_or("utf-8");
        let encoding = Encoding::for_label_no_replacement(label.as_bytes()).ok_or_else(|| {
            Error::Invalid(format!("there is no encoding {label:?}: try windows-1252, shift_jis or gbk"))
        })?;
        let mut file = Self {
            path: Arc::from(contents.location.name()),
            contents,
            options,
            encoding,
            dialect: None,
            is_array: false,
            names: Arc::default(),
            header_line: None,
            start: 0,
            first_line: 1,
            line_end: b'\n',
            rows: None,
        };
        let (mut bytes, mut share) = file.read_sample()?;
        if bytes.len() < SAMPLE_BYTES && bytes.trim_ascii().is_empty() {
            return Ok(None);
        }
        if bytes.get(..4).is_some_and(|start| matches!(start, [_, 0, _, 0] | [0, _, 0, _])) {
            let problem = Problem::new("it is binary, or UTF-16 without a byte-order mark")
                .remedy("use {} if it is text", [Setting::Encoding(Some("utf-16le"))]);
            return Err(failure(&file.path, problem));
        }
        let is_json = format.map_or_else(
            || starts_like_json(&bytes) || Format::is_named_json(&file.path),
            |format| format == Format::JsonLines,
        );
        let usual = if format == Some(Format::Tsv) { b'\t' } else { b',' };
        file.is_array = is_json && bytes.trim_ascii_start().starts_with(b"[");
        file.dialect = (!is_json).then(|| Dialect::new(usual, &file.options));
        if file.is_array || file.has_backslash_escapes() {
            (bytes, share) = file.read_sample()?;
        }
        if !bytes.contains(&b'\n') && bytes.contains(&b'\r') {
            file.line_end = b'\r';
        }
        let sample = file.find_rows(bytes, usual)?;
        let rows = if file.is_array { rewrite::RECORD_SEPARATOR } else { file.line_end };
        let rows = memchr::memchr_iter(rows, sample.text.as_bytes()).count() as f64 + 1.0;
        file.rows = if sample.is_whole { Some(rows as u64) } else { share.map(|share| (rows / share) as u64) };
        Ok(Some((file, sample)))
    }

    /// Finds the table in `bytes`, which are the start of the text.
    fn find_rows(&mut self, mut bytes: Vec<u8>, usual_separator: u8) -> Result<Sample> {
        let is_whole = bytes.len() < SAMPLE_BYTES;
        if !is_whole {
            // The file's last lines may begin here, and its last character may be cut.
            bytes.truncate(bytes[..SAMPLE_BYTES - ENDING_BYTES].iter().rposition(u8::is_ascii).map_or(0, |at| at + 1));
        } else if self.dialect.is_some() {
            bytes
                .truncate(ending::end_of_rows(&bytes, true, &self.options).map_err(|fault| self.error(&bytes, fault))?);
        }
        let text = self.passage(&bytes).text()?;
        if self.dialect.is_some() {
            let table = separator::find_table(text, is_whole, usual_separator, &self.options);
            let table = table.map_err(|fault| self.error(&bytes, fault))?;
            self.header_line = table.header.map(|at| self.passage(&bytes).line_at(at));
            self.first_line = self.passage(&bytes).line_at(table.start);
            (self.dialect, self.names, self.start) = (Some(table.dialect), table.names.into(), table.start);
            if is_whole {
                let outcome = ending::refuse_totals(&bytes[self.start..], table.dialect.separator, &self.options);
                outcome.map_err(|fault| self.error(&bytes, Fault { offset: self.start + fault.offset, ..fault }))?;
            }
        }
        let rows = &text[self.start..];
        let end = if is_whole { rows.len() } else { self.row_ends().last(rows.as_bytes(), 0).unwrap_or(0) };
        Ok(Sample { text: rows[..end].into(), first_line: self.first_line, is_whole })
    }

    fn passage<'a>(&self, start: &'a [u8]) -> Passage<'_, 'a> {
        Passage { file: self, bytes: start, first_line: 1 }
    }

    fn error(&self, start: &[u8], fault: Fault) -> Error {
        self.passage(start).error(&[], fault)
    }

    /// The start of the text, and what share of the file that is.
    fn read_sample(&mut self) -> Result<(Vec<u8>, Option<f64>)> {
        let (location, count) = (self.contents.location.clone(), Arc::new(AtomicU64::new(0)));
        let mut read = || {
            let (text, mut bytes);
            (text, self.encoding) =
                self.rewritten(self.contents.unpack(Box::new(Counted(location.peek()?, count.clone())))?)?;
            bytes = Vec::new();
            text.take(SAMPLE_BYTES as u64).read_to_end(&mut bytes)?;
            io::Result::Ok((bytes, location.file()?.map(|file| count.load(Relaxed) as f64 / file.len() as f64)))
        };
        read().map_err(|error| failure(location.name(), error))
    }

    /// `bytes` as the parsers take them, and the encoding that they were in.
    fn rewritten(&self, bytes: Bytes) -> io::Result<(Bytes, &'static Encoding)> {
        let (mut text, encoding) = rewrite::decoded(bytes, self.encoding)?;
        if self.is_array {
            text = rewrite::array_items(text);
        } else if self.has_backslash_escapes() {
            text = rewrite::without_backslashes(text);
        }
        Ok((text, encoding))
    }

    fn has_backslash_escapes(&self) -> bool {
        self.dialect.is_some() && self.options.has_backslash_escapes
    }

    pub(super) fn row_ends(&self) -> RowEnds {
        self.dialect.map_or_else(|| RowEnds::of_json(self.is_array), RowEnds::separated)
    }

    pub(crate) fn is_repeatable(&self) -> bool {
        self.contents.location.is_repeatable()
    }

    /// What cutting it into chunks takes.
    pub(super) fn shared_bytes(&self) -> usize {
        self.contents.memory() + 2 * CHUNK_BYTES + if self.is_repeatable() { 0 } else { SAMPLE_BYTES }
    }

    pub(super) fn chunks(&self, gate: &OversizeGate) -> Result<Chunks> {
        let rows = || {
            let (mut text, _) = self.rewritten(self.contents.consume()?)?;
            io::copy(&mut text.by_ref().take(self.start as u64), &mut io::sink()).map(|_| text)
        };
        Ok(Chunks::new(self.clone(), rows().map_err(|error| failure(&self.path, error))?, self.first_line, gate))
    }

    /// For each of `names`, its place in a row of this file. JSON has a place for any key.
    pub(crate) fn places_of(&self, names: &[String]) -> Vec<Option<usize>> {
        match self.dialect {
            Some(_) => places(&borrowed(names), &borrowed(&self.names)),
            None => (0..names.len()).map(Some).collect(),
        }
    }
}

/// With an object, or with an array of them.
fn starts_like_json(text: &[u8]) -> bool {
    let signs: Vec<u8> = text.iter().copied().filter(|byte| !byte.is_ascii_whitespace()).take(3).collect();
    matches!(signs[..], [b'{', b'"' | b'}', ..] | [b'[', b'{', b'"' | b'}'] | [b'[', b']'])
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

    fn parts(mut self: Arc<Self>, request: &Arc<Request>) -> Result<Parts> {
        let TextRequest { names, wants_all, refuses_totals, .. } = &request.text;
        if *refuses_totals {
            Arc::make_mut(&mut Arc::make_mut(&mut self).options).passes_totals = false;
        }
        let mut chunks = self.chunks(&request.gate)?;
        let shared = Arc::new((Keys::new(names.to_vec(), *wants_all), self.places_of(names), self, request.clone()));
        let part = move |chunk: Chunk| {
            let shared = shared.clone();
            let decode = move |each: crate::read::Each<'_>| {
                let (keys, places, file, request) = &*shared;
                chunk.of(file).read(request, keys, places, each)
            };
            Part { first_row: 0, decode: Box::new(decode) }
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
