//! The framing of Arrow IPC: each message is a length, a header, and a body whose size the header gives.

use std::collections::HashMap;
use std::io::{self, Read};

use arrow_ipc::convert::fb_to_schema;
use arrow_ipc::reader::{read_dictionary, read_footer_length, read_record_batch};
use arrow_ipc::{Block, Endianness, root_as_footer, root_as_message};
use pagestore_rows::arrow::array::{ArrayRef, RecordBatch};
use pagestore_rows::arrow::buffer::Buffer;
use pagestore_rows::arrow::datatypes::{Schema, SchemaRef};
use pagestore_rows::arrow::error::ArrowError;

use crate::read::contents::Contents;
use crate::read::location::Bytes;
use crate::read::shared_file::SharedFile;

const MAX_HEADER_BYTES: usize = 16 << 20;

/// A stated size is trusted up to this before its bytes have come.
const MAX_UNSEEN_BYTES: usize = 64 << 20;

/// By their ids.
pub(super) type Dictionaries = HashMap<i64, ArrayRef>;

/// The messages of a file or a stream, dictionaries before the batches that use them.
pub(super) enum Messages {
    Stream(Bytes),
    /// The file format lists them in a footer.
    Listed(SharedFile, std::vec::IntoIter<Block>),
}

impl Messages {
    pub(super) fn of_file(contents: &Contents) -> io::Result<(Schema, SharedFile, Vec<Block>)> {
        let file = contents.location.file()?.ok_or_else(damaged)?;
        let mut end = [0; 10];
        let end_start = file.len().checked_sub(10).ok_or_else(damaged)?;
        file.at(end_start).read_exact(&mut end)?;
        let length = read_footer_length(end).map_err(|_| damaged())?;
        let footer = read_exactly(&mut file.at(end_start.checked_sub(length as u64).ok_or_else(damaged)?), length)?;
        let footer = root_as_footer(&footer).map_err(|_| damaged())?;
        let blocks = [footer.dictionaries(), footer.recordBatches()].into_iter().flatten().flatten().copied();
        Ok((schema_of(footer.schema())?, file, blocks.collect()))
    }

    /// The schema, and the messages after it.
    pub(super) fn of_stream(mut bytes: Bytes) -> io::Result<(Schema, Self)> {
        let first = Header::read(&mut bytes)?.ok_or_else(damaged)?;
        Ok((schema_of(first.message().header_as_schema())?, Self::Stream(bytes)))
    }

    /// Read or skip its body before the next call.
    pub(super) fn next_header(&mut self) -> io::Result<Option<Header>> {
        match self {
            Self::Stream(bytes) => Header::read(bytes),
            Self::Listed(file, blocks) => {
                let Some(block) = blocks.next() else { return Ok(None) };
                *file = file.at(size(block.offset())? as u64);
                Header::read(file)?.ok_or_else(damaged).map(Some)
            }
        }
    }

    pub(super) fn body(&mut self, header: &Header) -> io::Result<Vec<u8>> {
        match self {
            Self::Stream(bytes) => read_exactly(bytes, header.body_bytes),
            Self::Listed(file, _) => read_exactly(file, header.body_bytes),
        }
    }

    pub(super) fn skip_body(&mut self, header: &Header) -> io::Result<()> {
        if let Self::Stream(bytes) = self {
            io::copy(&mut bytes.take(header.body_bytes as u64), &mut io::sink())?;
        }
        Ok(())
    }
}

fn schema_of(schema: Option<arrow_ipc::Schema<'_>>) -> io::Result<Schema> {
    let schema = schema.ok_or_else(damaged)?;
    if schema.endianness() != Endianness::Little {
        return Err(io::Error::other("it is big-endian Arrow: read it with pyarrow, and write it again"));
    }
    Ok(fb_to_schema(schema))
}

/// What a message says about its body. It has been verified.
pub(super) struct Header {
    bytes: Vec<u8>,
    pub(super) body_bytes: usize,
}

impl Header {
    /// The next one, unless the stream ends.
    pub(super) fn read(stream: &mut impl Read) -> io::Result<Option<Self>> {
        let mut word = Vec::new();
        stream.take(4).read_to_end(&mut word)?;
        if word == [0xFF; 4] {
            word = read_exactly(stream, 4)?;
        }
        if word.is_empty() || word == [0; 4] {
            return Ok(None);
        }
        let length = u32::from_le_bytes(word.try_into().map_err(|_| damaged())?) as usize;
        let bytes = if length <= MAX_HEADER_BYTES { read_exactly(stream, length)? } else { Vec::new() };
        let body_bytes = size(root_as_message(&bytes).map_err(|_| damaged())?.bodyLength())?;
        Ok(Some(Self { bytes, body_bytes }))
    }

    fn message(&self) -> arrow_ipc::Message<'_> {
        root_as_message(&self.bytes).expect("it was verified when it was read")
    }

    /// The number of rows, if it is a record batch.
    pub(super) fn rows(&self) -> Option<u64> {
        self.message().header_as_record_batch().map(|batch| batch.length().max(0) as u64)
    }

    pub(super) fn dictionary(&self) -> Option<arrow_ipc::DictionaryBatch<'_>> {
        self.message().header_as_dictionary_batch()
    }

    /// What decompressing the body allocates. Each compressed buffer starts with its size.
    pub(super) fn unpacked_bytes<R: Read>(&self, body_at: impl Fn(usize) -> R) -> io::Result<usize> {
        let batch = self.message().header_as_record_batch().or_else(|| self.dictionary()?.data());
        let buffers = batch.filter(|batch| batch.compression().is_some()).and_then(|batch| batch.buffers());
        buffers.into_iter().flatten().filter(|buffer| buffer.length() >= 8).try_fold(0, |total, buffer| {
            let mut prefix = [0; 8];
            body_at(size(buffer.offset())?).read_exact(&mut prefix).map_err(|_| damaged())?;
            size(total as i64 + size(i64::from_le_bytes(prefix).max(0))? as i64)
        })
    }

    /// Adds the dictionary in `body` to `known`.
    pub(super) fn decode_dictionary(
        &self,
        body: &Buffer,
        schema: &Schema,
        known: &mut Dictionaries,
    ) -> Result<(), ArrowError> {
        read_dictionary(body, self.dictionary().ok_or_else(damaged)?, schema, known, &self.message().version())
    }

    pub(super) fn decode(
        &self,
        body: &Buffer,
        schema: SchemaRef,
        dictionaries: &Dictionaries,
        columns: &[usize],
    ) -> Result<RecordBatch, ArrowError> {
        let batch = self.message().header_as_record_batch().filter(|batch| batch.length() >= 0).ok_or_else(damaged)?;
        read_record_batch(body, batch, schema, dictionaries, Some(columns), &self.message().version())
    }
}

fn read_exactly(stream: &mut impl Read, length: usize) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::with_capacity(length.min(MAX_UNSEEN_BYTES));
    let mut stream = stream.take(length as u64);
    (&mut stream).take(MAX_UNSEEN_BYTES as u64).read_to_end(&mut bytes)?;
    if bytes.len() == MAX_UNSEEN_BYTES {
        bytes.try_reserve_exact(length - MAX_UNSEEN_BYTES)?;
        stream.read_to_end(&mut bytes)?;
    }
    if bytes.len() == length { Ok(bytes) } else { Err(damaged()) }
}

fn size(stated: i64) -> io::Result<usize> {
    usize::try_from(stated).ok().filter(|&bytes| bytes < 1 << 40).ok_or_else(damaged)
}

pub(super) fn damaged() -> io::Error {
    io::Error::other("it is not Arrow IPC, or it is damaged or cut short")
}
