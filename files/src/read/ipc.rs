//! Arrow IPC input. A part is a record batch, which is read whole.

use std::collections::HashMap;
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use arrow_ipc::convert::fb_to_schema;
use arrow_ipc::reader::{read_dictionary, read_footer_length, read_record_batch};
use arrow_ipc::{Block, Footer, root_as_footer, root_as_message};
use pagestore_rows::Result;
use pagestore_rows::arrow::array::{ArrayRef, RecordBatch};
use pagestore_rows::arrow::buffer::Buffer;
use pagestore_rows::arrow::datatypes::SchemaRef;
use pagestore_rows::pagestore::Reservation;

use super::contents::Contents;
use super::location::Bytes;
use super::shared_file::SharedFile;
use super::{Needs, Part, Parts, Request, TableFile, failure, guarded};

const SLICE_ROWS: usize = 4096;

/// What a worker needs beside its batch: a slice of it in other types.
const SLICE_BYTES: usize = 1 << 20;

const MOST_HEADER_BYTES: usize = 16 << 20;

pub(super) struct IpcFile {
    contents: Contents,
    /// The file format lists its messages in a footer. The stream format has none.
    has_footer: bool,
    schema: SchemaRef,
    rows: Option<u64>,
    /// What the largest known batch takes. A larger one claims the rest when it comes.
    batch_bytes: usize,
}

impl IpcFile {
    pub(super) fn open_file(contents: Contents) -> Result<(Self, SchemaRef)> {
        let (schema, rows, batch_bytes) = guarded(contents.location.name(), || {
            let (file, footer) = read_footer(&contents)?;
            let footer = root_as_footer(&footer).map_err(|_| damaged())?;
            let (mut rows, mut batch_bytes) = (0, 0);
            let batches = footer.recordBatches().unwrap_or_default();
            if let Some(largest) = batches.iter().max_by_key(|block| block.bodyLength()) {
                let header = Header::read(&mut file.at(largest.offset() as u64))?.ok_or_else(damaged)?;
                let body = largest.offset() as u64 + largest.metaDataLength() as u64;
                batch_bytes = header.body_bytes + header.unpacked_bytes(|offset| file.at(body + offset as u64))?;
                rows = header.batch().map_or(0, |batch| batch.length() as u64).saturating_mul(batches.len() as u64);
            }
            io::Result::Ok((Arc::new(fb_to_schema(footer.schema().ok_or_else(damaged)?)), rows, batch_bytes))
        })?;
        Ok((Self { contents, has_footer: true, schema: schema.clone(), rows: Some(rows), batch_bytes }, schema))
    }

    pub(super) fn open_stream(contents: Contents) -> Result<(Self, SchemaRef)> {
        let (schema, batch_bytes) = guarded(contents.location.name(), || {
            let mut bytes = contents.peek()?;
            let first = Header::read(&mut bytes)?.ok_or_else(damaged)?;
            let schema = fb_to_schema(first.message().header_as_schema().ok_or_else(damaged)?);
            io::Result::Ok((Arc::new(schema), Header::read(&mut bytes)?.map_or(0, |next| next.body_bytes)))
        })?;
        Ok((Self { contents, has_footer: false, schema: schema.clone(), rows: None, batch_bytes }, schema))
    }
}

impl TableFile for IpcFile {
    fn row_count_hint(&self) -> Option<u64> {
        self.rows
    }

    fn memory(&self, _: &Request) -> Result<Needs> {
        Ok(Needs { shared: self.contents.memory(), each_worker: self.batch_bytes + SLICE_BYTES })
    }

    fn into_parts(self: Box<Self>, request: &Arc<Request>) -> Result<Parts> {
        let path = self.contents.location.name().to_owned();
        let messages = guarded(&path, || {
            if !self.has_footer {
                return io::Result::Ok(Messages::Stream(self.contents.consume()?));
            }
            let (file, footer) = read_footer(&self.contents)?;
            Ok(Messages::Listed(file, blocks(root_as_footer(&footer).map_err(|_| damaged())?).into_iter()))
        })?;
        let (request, dictionaries, held) = (request.clone(), Arc::default(), HashMap::new());
        let mut reader =
            Reader { path, messages, request, schema: self.schema, batch_bytes: self.batch_bytes, dictionaries, held };
        Ok(Box::new(std::iter::from_fn(move || reader.next_part().transpose())))
    }
}

enum Messages {
    Stream(Bytes),
    Listed(SharedFile, std::vec::IntoIter<Block>),
}

struct Reader {
    path: PathBuf,
    messages: Messages,
    request: Arc<Request>,
    schema: SchemaRef,
    batch_bytes: usize,
    dictionaries: Arc<HashMap<i64, ArrayRef>>,
    /// The room that each dictionary takes.
    held: HashMap<i64, Vec<Reservation>>,
}

impl Reader {
    fn next_part(&mut self) -> Result<Option<Part>> {
        loop {
            let mut listed;
            let mut bytes: &mut dyn Read = match &mut self.messages {
                Messages::Stream(bytes) => bytes,
                Messages::Listed(file, blocks) => {
                    let Some(block) = blocks.next() else { return Ok(None) };
                    listed = file.at(block.offset() as u64);
                    &mut listed
                }
            };
            let Some(header) = guarded(&self.path, || Header::read(&mut bytes))? else { return Ok(None) };
            let mut claim = self.request.room.claim();
            let mut make_room = |bytes: usize| match claim.grow_to(bytes.saturating_sub(self.batch_bytes))? {
                true => Ok(()),
                false => Err(failure(&self.path, format!("a record batch {}", claim.refusal(bytes)))),
            };
            make_room(header.body_bytes)?;
            let body = guarded(&self.path, || read_exactly(&mut bytes, header.body_bytes))?;
            let unpacked = guarded(&self.path, || header.unpacked_bytes(|offset| &body[offset..]))?;
            make_room(body.len().saturating_add(unpacked))?;
            let (body, message) = (Buffer::from_vec(body), header.message());

            if let Some(dictionary) = message.header_as_dictionary_batch() {
                let held = self.held.entry(dictionary.id()).or_default();
                held.truncate(if dictionary.isDelta() { usize::MAX } else { 0 });
                held.push(self.request.room.pages().reserve(body.len() + unpacked)?);
                let known = Arc::make_mut(&mut self.dictionaries);
                guarded(&self.path, || read_dictionary(&body, dictionary, &self.schema, known, &message.version()))?;
            } else if message.header_as_record_batch().is_some() {
                let (path, schema) = (self.path.clone(), self.schema.clone());
                let (dictionaries, request) = (self.dictionaries.clone(), self.request.clone());
                return Ok(Some(Box::new(move |each| {
                    let _claim = claim;
                    let batch = header.decode(&path, &body, schema, &dictionaries, &request.positions)?;
                    let rows = batch.num_rows();
                    (0..rows).step_by(SLICE_ROWS).try_for_each(|row| each(batch.slice(row, SLICE_ROWS.min(rows - row))))
                })));
            }
        }
    }
}

/// What a message says about its body. It has been verified.
struct Header {
    bytes: Vec<u8>,
    body_bytes: usize,
}

impl Header {
    /// The next one, unless the stream ends.
    fn read(stream: &mut impl Read) -> io::Result<Option<Self>> {
        let mut word = Vec::new();
        stream.take(4).read_to_end(&mut word)?;
        if word == [0xFF; 4] {
            word = read_exactly(stream, 4)?;
        }
        if word.is_empty() || word == [0; 4] {
            return Ok(None);
        }
        let length = u32::from_le_bytes(word.try_into().map_err(|_| damaged())?) as usize;
        let bytes = if length <= MOST_HEADER_BYTES { read_exactly(stream, length)? } else { Vec::new() };
        let body_bytes = size(root_as_message(&bytes).map_err(|_| damaged())?.bodyLength())?;
        Ok(Some(Self { bytes, body_bytes }))
    }

    fn message(&self) -> arrow_ipc::Message<'_> {
        root_as_message(&self.bytes).expect("it was verified when it was read")
    }

    fn batch(&self) -> Option<arrow_ipc::RecordBatch<'_>> {
        let message = self.message();
        message.header_as_record_batch().or_else(|| message.header_as_dictionary_batch()?.data())
    }

    /// What decompressing the body allocates. Each compressed buffer starts with its size.
    fn unpacked_bytes<R: Read>(&self, body_at: impl Fn(usize) -> R) -> io::Result<usize> {
        let buffers = self.batch().filter(|batch| batch.compression().is_some()).and_then(|batch| batch.buffers());
        buffers.into_iter().flatten().filter(|buffer| buffer.length() >= 8).try_fold(0, |total, buffer| {
            let mut prefix = [0; 8];
            body_at(size(buffer.offset())?).read_exact(&mut prefix)?;
            Ok(total + size(i64::from_le_bytes(prefix).max(0))?)
        })
    }

    fn decode(
        &self,
        path: &Path,
        body: &Buffer,
        schema: SchemaRef,
        dictionaries: &HashMap<i64, ArrayRef>,
        columns: &[usize],
    ) -> Result<RecordBatch> {
        let (batch, version) = (self.batch().ok_or_else(|| failure(path, damaged()))?, self.message().version());
        guarded(path, || read_record_batch(body, batch, schema, dictionaries, Some(columns), &version))
    }
}

fn read_footer(contents: &Contents) -> io::Result<(SharedFile, Vec<u8>)> {
    let file = contents.location.file()?.ok_or_else(damaged)?;
    let mut end = [0; 10];
    let end_start = file.len().checked_sub(10).ok_or_else(damaged)?;
    file.at(end_start).read_exact(&mut end)?;
    let length = read_footer_length(end).map_err(|_| damaged())?;
    let start = end_start.checked_sub(length as u64).ok_or_else(damaged)?;
    Ok((file.clone(), read_exactly(&mut file.at(start), length)?))
}

fn blocks(footer: Footer<'_>) -> Vec<Block> {
    [footer.dictionaries(), footer.recordBatches()].into_iter().flatten().flatten().copied().collect()
}

fn read_exactly(stream: &mut impl Read, length: usize) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::with_capacity(length);
    if stream.take(length as u64).read_to_end(&mut bytes)? == length { Ok(bytes) } else { Err(damaged()) }
}

fn size(stated: i64) -> io::Result<usize> {
    usize::try_from(stated).ok().filter(|&bytes| bytes < 1 << 40).ok_or_else(damaged)
}

fn damaged() -> io::Error {
    io::Error::other("it is not Arrow IPC, or it is damaged or cut short")
}
