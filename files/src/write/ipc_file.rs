//! Arrow's IPC file format. It allows a column one dictionary, so dictionaries are gathered and written last.

use std::io::Write;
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
use pagestore_rows::internal::batch_of;
use pagestore_rows::pagestore::Reservation;
use pagestore_rows::{BufferManager, Error, Result};

use super::ipc_dictionary::GrowingDictionary;

const MAGIC: &[u8] = b"ARROW1";
const ALIGNMENT: usize = 64;
const END_OF_STREAM: [u8; 8] = [0xFF, 0xFF, 0xFF, 0xFF, 0, 0, 0, 0];

/// The footer lists every batch. It is taken from the budget in steps, of which the first is free.
const FOOTER_BYTES_PER_BATCH: usize = 4 * size_of::<Block>();
const FOOTER_STEP: usize = 256 << 10;

pub(super) struct IpcFile<W> {
    pages: BufferManager,
    schema: SchemaRef,
    /// A batch holds only the codes of a dictionary column.
    coded_schema: SchemaRef,
    dictionaries: Vec<Option<GrowingDictionary>>,
    options: IpcWriteOptions,
    context: IpcWriteContext,
    tracker: DictionaryTracker,
    file: W,
    written: usize,
    batches: Vec<Block>,
    footer_room: Vec<Reservation>,
}

impl<W: Write> IpcFile<W> {
    pub(super) fn new(pages: &BufferManager, mut file: W, schema: SchemaRef, options: IpcWriteOptions) -> Result<Self> {
        let (dictionaries, coded) = schema.fields().iter().map(coded).collect::<Result<(_, Vec<_>)>>()?;
        let mut tracker = DictionaryTracker::new(true);
        let first =
            IpcDataGenerator::default().schema_to_bytes_with_dictionary_tracker(&schema, &mut tracker, &options);
        file.write_all(&[MAGIC, &[0; ALIGNMENT - MAGIC.len()]].concat()).map_err(ArrowError::from)?;
        let (pages, coded_schema, context) = (pages.clone(), Arc::new(Schema::new(coded)), IpcWriteContext::default());
        let (written, batches, footer_room) = (ALIGNMENT, Vec::new(), Vec::new());
        let mut this = Self {
            pages,
            schema,
            coded_schema,
            dictionaries,
            options,
            context,
            tracker,
            file,
            written,
            batches,
            footer_room,
        };
        this.append(first)?;
        Ok(this)
    }

    pub(super) fn write(&mut self, batch: RecordBatch) -> Result<()> {
        let (_, mut columns, rows) = batch.into_parts();
        for ((array, field), dictionary) in columns.iter_mut().zip(self.schema.fields()).zip(&mut self.dictionaries) {
            if let Some(dictionary) = dictionary {
                *array = dictionary.codes_of(array, field, &self.pages)?;
            }
        }
        let (_, message) = self.encode(&batch_of(&self.coded_schema, columns, rows)?)?;
        let block = self.append(message)?;
        self.batches.push(block);
        if self.footer_room.len() < self.batches.len() * FOOTER_BYTES_PER_BATCH / FOOTER_STEP {
            self.footer_room.push(self.pages.reserve(FOOTER_STEP)?);
        }
        Ok(())
    }

    pub(super) fn finish(mut self) -> Result<W> {
        // The encoder gives the dictionaries of a batch, even of one without rows.
        let column = |(field, dictionary): (&FieldRef, Option<GrowingDictionary>)| {
            dictionary
                .map_or_else(|| Ok(new_empty_array(field.data_type())), |known| known.into_array(field.data_type()))
        };
        let columns = self
            .schema
            .fields()
            .iter()
            .zip(std::mem::take(&mut self.dictionaries))
            .map(column)
            .collect::<Result<_>>()?;
        let (messages, _) = self.encode(&batch_of(&self.schema, columns, 0)?)?;
        let dictionaries = messages.into_iter().map(|message| self.append(message)).collect::<Result<Vec<_>>>()?;

        let (mut builder, mut tracker) = (FlatBufferBuilder::new(), DictionaryTracker::new(true));
        let footer = FooterArgs {
            version: MetadataVersion::V5,
            schema: Some(
                IpcSchemaEncoder::new()
                    .with_dictionary_tracker(&mut tracker)
                    .schema_to_fb_offset(&mut builder, &self.schema),
            ),
            dictionaries: Some(builder.create_vector(&dictionaries)),
            recordBatches: Some(builder.create_vector(&self.batches)),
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

/// The dictionary of a column if it has one, and the column as a batch holds it.
fn coded(field: &FieldRef) -> Result<(Option<GrowingDictionary>, Field)> {
    let has_dictionary = |data_type: &DataType| {
        let alone = Schema::new(vec![Field::new("", data_type.clone(), true)]);
        alone.flattened_fields().iter().any(|inner| matches!(inner.data_type(), DataType::Dictionary(..)))
    };
    match field.data_type() {
        DataType::Dictionary(codes, values) if !has_dictionary(values) => {
            Ok((Some(GrowingDictionary::new(values)?), Field::new(field.name(), (**codes).clone(), true)))
        }
        other if has_dictionary(other) => Err(Error::UnsupportedType {
            column: field.name().clone(),
            data_type: other.clone(),
            reason: "a nested dictionary needs another format: write .arrows or .parquet".into(),
        }),
        _ => Ok((None, (**field).clone())),
    }
}
