//! Arrow IPC input. A part is a record batch, which is read whole.

mod message;

use std::collections::HashMap;
use std::io;
use std::path::Path;
use std::sync::Arc;

use pagestore_rows::Result;
use pagestore_rows::arrow::array::{ArrayRef, AsArray, new_empty_array};
use pagestore_rows::arrow::buffer::Buffer;
use pagestore_rows::arrow::datatypes::{Schema, SchemaRef};
use pagestore_rows::internal::map_leaves;
use pagestore_rows::pagestore::Reservation;
use pagestore_rows::types::has_categories;

use self::message::{Dictionaries, Header, Messages, damaged};
use super::contents::Contents;
use super::table::TypedFile;
use super::{Needs, Part, Parts, Request, TableFile, guarded};

const SLICE_ROWS: usize = 4096;

/// What a worker needs beside its batch: a slice of it in other types.
const SLICE_BYTES: usize = 1 << 20;

/// Dictionaries are read ahead for their categories, outside the budget, only if they take less than this.
const MAX_PEEKED_BYTES: usize = 8 << 20;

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
    pub(super) fn open_file(contents: Contents) -> Result<TypedFile> {
        let (schema, rows, batch_bytes) = guarded(contents.location.name(), || {
            let (schema, file, blocks) = Messages::of_file(&contents)?;
            let Some(largest) = blocks.iter().max_by_key(|block| block.bodyLength()) else { return Ok((schema, 0, 0)) };
            let mut body = file.at(largest.offset() as u64);
            let header = Header::read(&mut body)?.ok_or_else(damaged)?;
            let unpacked = header.unpacked_bytes(|offset| body.after(offset as u64))?;
            let rows = header.rows().unwrap_or(0).saturating_mul(blocks.len() as u64);
            io::Result::Ok((schema, rows, header.body_bytes + unpacked))
        })?;
        Ok(Self { contents, has_footer: true, schema: Arc::new(schema), rows: Some(rows), batch_bytes }.into_typed())
    }

    pub(super) fn open_stream(contents: Contents) -> Result<TypedFile> {
        let (schema, batch_bytes) = guarded(contents.location.name(), || {
            let (schema, mut messages) = Messages::of_stream(contents.peek()?)?;
            io::Result::Ok((schema, messages.next_header()?.map_or(0, |next| next.body_bytes)))
        })?;
        Ok(Self { contents, has_footer: false, schema: Arc::new(schema), rows: None, batch_bytes }.into_typed())
    }

    fn into_typed(self) -> TypedFile {
        let file = Arc::new(self);
        TypedFile { file: file.clone(), schema: file.schema.clone(), count_rows: Box::new(move || file.count_rows()) }
    }

    fn path(&self) -> &Path {
        self.contents.location.name()
    }

    /// `bytes` gives the bytes of a stream.
    fn messages(&self, bytes: fn(&Contents) -> io::Result<super::location::Bytes>) -> Result<Messages> {
        guarded(self.path(), || {
            if self.has_footer {
                Messages::of_file(&self.contents).map(|(_, file, blocks)| Messages::Listed(file, blocks.into_iter()))
            } else {
                Messages::of_stream(bytes(&self.contents)?).map(|(_, messages)| messages)
            }
        })
    }

    /// Shows `each` the header of every message, unless the file cannot be read. Reading its rows will then say why.
    fn scan(&self, mut each: impl FnMut(&Header)) -> Option<()> {
        let mut messages = self.contents.location.is_repeatable().then(|| self.messages(Contents::peek))?.ok()?;
        while let Some(header) = messages.next_header().ok()? {
            each(&header);
            messages.skip_body(&header).ok()?;
        }
        Some(())
    }

    fn count_rows(&self) -> Option<u64> {
        let mut rows = 0_u64;
        self.scan(|header| rows = rows.saturating_add(header.rows().unwrap_or(0))).map(|()| rows)
    }
}

impl TableFile for IpcFile {
    fn row_count_hint(&self) -> Option<u64> {
        self.rows
    }

    fn specimen(&self, column: usize) -> Result<Option<ArrayRef>> {
        let (mut messages, mut dictionaries, mut bytes) = (self.messages(Contents::peek)?, Dictionaries::new(), 0);
        while let Some(header) =
            guarded(self.path(), || messages.next_header())?.filter(|header| header.dictionary().is_some())
        {
            bytes += header.body_bytes;
            if bytes > MAX_PEEKED_BYTES {
                break;
            }
            let body = guarded(self.path(), || messages.body(&header))?;
            bytes += guarded(self.path(), || header.unpacked_bytes(|offset| body.get(offset..).unwrap_or_default()))?;
            if bytes > MAX_PEEKED_BYTES {
                break;
            }
            guarded(self.path(), || {
                header.decode_dictionary(&Buffer::from_vec(body), &self.schema, &mut dictionaries)
            })?;
        }
        let field = self.schema.field(column);
        let specimen = map_leaves(&new_empty_array(field.data_type()), field, field, &mut |array, field, _| {
            #[expect(deprecated, reason = "nothing else ties a field to its dictionary")]
            let values = field.dict_id().and_then(|id| dictionaries.get(&id)).filter(|_| has_categories(field));
            Ok(values.map_or_else(|| array.clone(), |values| array.as_any_dictionary().with_values(values.clone())))
        });
        specimen.map(Some)
    }

    fn memory(&self, _: &Request) -> Result<Needs> {
        Ok(Needs { shared: self.contents.memory(), each_worker: self.batch_bytes + SLICE_BYTES })
    }

    fn largest_piece(&self, _: &Request) -> Result<usize> {
        let mut largest = 0;
        self.scan(|header| largest = largest.max(header.body_bytes));
        Ok(largest)
    }

    fn parts(self: Arc<Self>, request: &Arc<Request>) -> Result<Parts> {
        let (messages, request) = (self.messages(Contents::consume)?, request.clone());
        let mut reader =
            Reader { file: self, messages, request, dictionaries: Arc::default(), held: HashMap::new(), rows: 0 };
        Ok(Box::new(std::iter::from_fn(move || reader.next_part().transpose())))
    }
}

struct Reader {
    file: Arc<IpcFile>,
    messages: Messages,
    request: Arc<Request>,
    dictionaries: Arc<Dictionaries>,
    /// The room that each dictionary takes.
    held: HashMap<i64, Vec<Reservation>>,
    /// In the parts so far.
    rows: u64,
}

impl Reader {
    fn next_part(&mut self) -> Result<Option<Part>> {
        let (path, schema): (&Path, &Schema) = (self.file.path(), &self.file.schema);
        while let Some(header) = guarded(path, || self.messages.next_header())? {
            let mut reservation = self.request.gate.reservation();
            let mut make_room = |bytes: usize| {
                let fits = reservation.grow_to(bytes.saturating_sub(self.file.batch_bytes))?;
                if fits { Ok(()) } else { Err(self.request.gate.refusal(path, "a record batch", bytes)) }
            };
            make_room(header.body_bytes)?;
            let body = guarded(path, || self.messages.body(&header))?;
            let unpacked = guarded(path, || header.unpacked_bytes(|offset| body.get(offset..).unwrap_or_default()))?;
            make_room(body.len() + unpacked)?;
            let body = Buffer::from_vec(body);

            if let Some(dictionary) = header.dictionary() {
                let held = self.held.entry(dictionary.id()).or_default();
                held.truncate(if dictionary.isDelta() { usize::MAX } else { 0 });
                held.push(self.request.gate.pages().reserve(body.len() + unpacked)?);
                guarded(path, || header.decode_dictionary(&body, schema, Arc::make_mut(&mut self.dictionaries)))?;
            } else if let Some(rows) = header.rows() {
                let (file, dictionaries, request) =
                    (self.file.clone(), self.dictionaries.clone(), self.request.clone());
                let decode = move |each: super::Each<'_>| {
                    let _claim = reservation;
                    let batch = guarded(file.path(), || {
                        header.decode(&body, file.schema.clone(), &dictionaries, &request.positions)
                    })?;
                    let rows = batch.num_rows();
                    (0..rows).step_by(SLICE_ROWS).try_for_each(|row| each(batch.slice(row, SLICE_ROWS.min(rows - row))))
                };
                let first_row = self.rows;
                self.rows = first_row.saturating_add(rows);
                return Ok(Some(Part { first_row, decode: Box::new(decode) }));
            }
        }
        Ok(None)
    }
}
