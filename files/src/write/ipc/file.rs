//! Arrow's IPC file format. It allows a column one dictionary, so dictionaries are gathered and written last.

use std::io::{Read, Write};
use std::sync::Arc;

use arrow_ipc::convert::IpcSchemaEncoder;
use arrow_ipc::writer::{
    DictionaryTracker, EncodedData, IpcDataGenerator, IpcWriteContext, IpcWriteOptions, write_message,
};
use arrow_ipc::{Block, Footer, FooterArgs, MetadataVersion};
use flatbuffers::FlatBufferBuilder;
use pagestore_rows::arrow::array::{RecordBatch, new_empty_array};
use pagestore_rows::arrow::datatypes::{DataType, Field, FieldRef, Schema, SchemaRef};
use pagestore_rows::arrow::error::ArrowError;
use pagestore_rows::convert::batch_of;
use pagestore_rows::internal::map_leaves;
use pagestore_rows::memory::Ratio;
use pagestore_rows::pagestore::internal::budget_too_small;
use pagestore_rows::pagestore::{Error as MemoryError, PageWriter};
use pagestore_rows::types::{any_field, map_fields, value_type};
use pagestore_rows::{BufferManager, Error, Result};

use super::dictionary::GrowingDictionary;
use crate::types::leaves;

const MAGIC: &[u8] = b"ARROW1";
const ALIGNMENT: usize = 64;
const END_OF_STREAM: [u8; 8] = [0xFF, 0xFF, 0xFF, 0xFF, 0, 0, 0, 0];

/// The footer lists every batch. The list is on pages until the end, and is then in memory twice, in growing buffers.
const FOOTER_COPIES: usize = 4;
const UNCHARGED_FOOTER_BYTES: usize = 256 << 10;

/// Of a budget, what dictionaries and the footer are sure to find room in, whatever operators hold.
const LEFT_BY_OPERATORS: Ratio = Ratio::new(1, 12);

pub(super) struct IpcFile<W> {
    pages: BufferManager,
    schema: SchemaRef,
    /// A batch holds only the codes of a dictionary.
    coded_schema: SchemaRef,
    /// From left to right, at any depth.
    dictionaries: Vec<GrowingDictionary>,
    options: IpcWriteOptions,
    context: IpcWriteContext,
    tracker: DictionaryTracker,
    file: W,
    written: usize,
    batches: PageWriter,
}

impl<W: Write> IpcFile<W> {
    pub(super) fn new(pages: &BufferManager, mut file: W, schema: SchemaRef, options: IpcWriteOptions) -> Result<Self> {
        let coded = schema.fields().iter().map(|field| coded(field)).collect::<Result<Vec<_>>>()?;
        let coded_leaves = schema.fields().iter().flat_map(|field| leaves(field)).filter(is_dictionary);
        let dictionaries =
            coded_leaves.map(|leaf| GrowingDictionary::new(value_type(leaf.data_type()))).collect::<Result<_>>()?;
        let mut tracker = DictionaryTracker::new(true);
        let first =
            IpcDataGenerator::default().schema_to_bytes_with_dictionary_tracker(&schema, &mut tracker, &options);
        file.write_all(&[MAGIC, &[0; ALIGNMENT - MAGIC.len()]].concat()).map_err(ArrowError::from)?;
        let (pages, coded_schema, context) = (pages.clone(), Arc::new(Schema::new(coded)), IpcWriteContext::default());
        let (written, batches) = (ALIGNMENT, pages.writer());
        let mut this =
            Self { pages, schema, coded_schema, dictionaries, options, context, tracker, file, written, batches };
        this.append(first)?;
        Ok(this)
    }

    pub(super) fn write(&mut self, batch: RecordBatch) -> Result<()> {
        let (_, mut columns, rows) = batch.into_parts();
        let mut dictionaries = self.dictionaries.iter_mut();
        for ((array, field), coded) in columns.iter_mut().zip(self.schema.fields()).zip(self.coded_schema.fields()) {
            if field.data_type() != coded.data_type() {
                *array = map_leaves(array, field, coded, &mut |array, leaf, _| {
                    if is_dictionary(leaf) {
                        dictionaries.next().expect("each has its own").codes_of(array, leaf, &self.pages)
                    } else {
                        Ok(array.clone())
                    }
                })?;
            }
        }
        if !self.dictionaries.iter().all(GrowingDictionary::has_room) {
            return Ok(());
        }
        let (_, message) = self.encode(&batch_of(&self.coded_schema, columns, rows)?)?;
        let block = self.append(message)?;
        Ok(self.batches.write_slice(&block.0)?)
    }

    pub(super) fn finish(mut self) -> Result<W> {
        let footer_bytes = (FOOTER_COPIES * self.batches.position() as usize).saturating_sub(UNCHARGED_FOOTER_BYTES);
        let last_bytes = footer_bytes + self.dictionaries.iter().map(GrowingDictionary::last_bytes).sum::<usize>();
        let _room = match self.pages.reserve(last_bytes) {
            Ok(room) if self.dictionaries.iter().all(GrowingDictionary::has_room) => room,
            Ok(_) | Err(MemoryError::BudgetTooSmall { .. }) => {
                let bytes = footer_bytes + self.dictionaries.iter().map(GrowingDictionary::bytes).sum::<usize>();
                return Err(
                    budget_too_small(&self.pages, self.pages.budget() + LEFT_BY_OPERATORS.whole_for(bytes)).into()
                );
            }
            Err(other) => return Err(other.into()),
        };
        // The encoder gives the dictionaries of a batch, even of one without rows.
        let mut gathered = std::mem::take(&mut self.dictionaries).into_iter();
        let column = |field: &FieldRef| {
            map_leaves(&new_empty_array(field.data_type()), field, field, &mut |empty, leaf, _| {
                if is_dictionary(leaf) {
                    gathered.next().expect("each has its own").into_array(leaf.data_type())
                } else {
                    Ok(empty.clone())
                }
            })
        };
        let columns = self.schema.fields().iter().map(column).collect::<Result<_>>()?;
        let (messages, _) = self.encode(&batch_of(&self.schema, columns, 0)?)?;
        let dictionaries = messages.into_iter().map(|message| self.append(message)).collect::<Result<Vec<_>>>()?;

        let (mut listed, mut bytes) = (self.batches.into_reader(), Vec::new());
        listed.read_to_end(&mut bytes).map_err(ArrowError::from)?;
        let batches: Vec<_> = bytes.as_chunks().0.iter().copied().map(Block).collect();
        drop(bytes);

        let (mut builder, mut tracker) = (FlatBufferBuilder::new(), DictionaryTracker::new(true));
        let footer = FooterArgs {
            version: MetadataVersion::V5,
            schema: Some(
                IpcSchemaEncoder::new()
                    .with_dictionary_tracker(&mut tracker)
                    .schema_to_fb_offset(&mut builder, &self.schema),
            ),
            dictionaries: Some(builder.create_vector(&dictionaries)),
            recordBatches: Some(builder.create_vector(&batches)),
            custom_metadata: None,
        };
        let footer = Footer::create(&mut builder, &footer);
        builder.finish(footer, None);
        let footer = builder.finished_data();
        for bytes in [&END_OF_STREAM, footer, &(footer.len() as i32).to_le_bytes(), MAGIC] {
            self.file.write_all(bytes).map_err(ArrowError::from)?;
        }
        Ok(self.file)
    }

    fn encode(&mut self, batch: &RecordBatch) -> Result<(Vec<EncodedData>, EncodedData)> {
        Ok(IpcDataGenerator::default().encode(batch, &mut self.tracker, &self.options, &mut self.context)?)
    }

    fn append(&mut self, message: EncodedData) -> Result<Block> {
        let (header, body) = write_message(&mut self.file, message, &self.options)?;
        let block = Block::new(self.written as i64, header as i32, body as i64);
        self.written += header + body;
        Ok(block)
    }
}

fn is_dictionary(field: &Field) -> bool {
    matches!(field.data_type(), DataType::Dictionary(..))
}

/// The column as a batch holds it.
fn coded(column: &Field) -> Result<Field> {
    let has_inner_dictionary = |leaf: &Field| match leaf.data_type() {
        DataType::Dictionary(_, values) => any_field(&Field::new("", (**values).clone(), true), &is_dictionary),
        _ => false,
    };
    if leaves(column).iter().any(has_inner_dictionary) {
        return Err(Error::UnsupportedType {
            column: column.name().clone(),
            data_type: column.data_type().clone(),
            reason: "a dictionary inside a dictionary needs another format: write .arrows or .parquet".into(),
        });
    }
    Ok(map_fields(column, &mut |field| match field.data_type().clone() {
        DataType::Dictionary(codes, _) => field.with_data_type(*codes),
        _ => field,
    }))
}
