//! Files whose schema is known, and which of their columns to read.

use std::collections::HashMap;
use std::sync::Arc;

use pagestore_rows::arrow::array::new_null_array;
use pagestore_rows::arrow::datatypes::{DataType, Field, Schema, SchemaRef};
use pagestore_rows::internal::{batch_of, find_column};
use pagestore_rows::{Batches, BufferManager, Error, Result};

use super::room::Room;
use super::source::FileSource;
use super::text::{Form, Meaning, TextRequest, TextTable};
use super::{ColumnFacts, Request, TableFile, Vocabulary};

/// Files whose schema is known.
#[must_use]
pub struct OpenInput {
    pub(super) files: Vec<Box<dyn TableFile>>,
    pub(super) text: TextTable,
    /// No file has types of its own.
    pub(super) is_text: bool,
    pub(super) columns: Vec<Column>,
    metadata: HashMap<String, String>,
    pub(super) is_selective: bool,
    is_compact: bool,
    pub(super) outside_budget: usize,
}

#[derive(Clone)]
pub(super) struct Column {
    pub(super) field: Field,
    /// Its place in the files.
    pub(super) position: usize,
    /// How it is read from text.
    pub(super) form: Form,
    /// Something relies on its form.
    pub(super) is_pinned: bool,
    /// Its values can be read in two ways, so they are left as text.
    pub(super) doubt: Option<String>,
    pub(super) is_blank: bool,
    pub(super) is_grouped_by: bool,
    /// It is read as codes for these strings.
    pub(super) vocabulary: Option<Arc<Vocabulary>>,
}

impl Column {
    pub(super) fn new(field: Field, position: usize, form: Form) -> Self {
        Self {
            field,
            position,
            form,
            is_pinned: false,
            doubt: None,
            is_blank: false,
            is_grouped_by: false,
            vocabulary: None,
        }
    }

    pub(super) fn of_text(name: &str, position: usize, form: Form) -> Self {
        let data_type = if let Form::Values(parser) = &form { parser.data_type.clone() } else { DataType::Utf8 };
        let field = Field::new(name, data_type, true);
        let field = match form {
            Form::Json { .. } => crate::labels::JSON.put_on(field),
            Form::Row(..) => crate::labels::ROW.put_on(field),
            _ => field,
        };
        Self::new(field, position, form)
    }

    /// With the type that all its values can have without change.
    fn found_in(text: &TextTable, position: usize) -> Self {
        let column = |form| Self::of_text(&text.names[position], position, form);
        match text.meaning(position) {
            Meaning::Value(parser) => column(Form::Values(parser)),
            Meaning::Empty if text.can_learn_more() => column(Form::Nothing),
            Meaning::Ambiguous(doubt) => Self { doubt: Some(doubt), ..column(Form::Text) },
            _ => column(Form::Text),
        }
    }
}

impl OpenInput {
    pub(super) fn of_text(files: Vec<Box<dyn TableFile>>, text: TextTable) -> Self {
        let columns = (0..text.names.len()).map(|position| Column::found_in(&text, position)).collect();
        let metadata = HashMap::new();
        Self {
            files,
            text,
            is_text: true,
            columns,
            metadata,
            is_selective: false,
            is_compact: false,
            outside_budget: 0,
        }
    }

    /// The columns of `text`, if it has any, are those of `schema`.
    pub(super) fn with_types(files: Vec<Box<dyn TableFile>>, text: TextTable, schema: &Schema) -> Result<Self> {
        let input = Self::of_text(files, text);
        input.columns.iter().try_for_each(|column| input.refuse_doubt(column))?;
        let column = |(position, field): (usize, &Arc<Field>)| {
            let form = input.columns.get(position).map_or(Form::Text, |column| column.form.clone());
            Column::new((**field).clone(), position, form)
        };
        let columns = schema.fields().iter().enumerate().map(column).collect();
        Ok(Self { is_text: false, columns, metadata: schema.metadata().clone(), ..input })
    }

    /// The selected columns, with the types that the files declare or that their text is found to have.
    pub fn schema(&self) -> SchemaRef {
        let fields: Vec<_> = self.columns.iter().map(|column| column.field.clone()).collect();
        Arc::new(Schema::new_with_metadata(fields, self.metadata.clone()))
    }

    /// About how many rows there are.
    pub fn row_count_hint(&self) -> Option<u64> {
        self.files.iter().map(|file| file.row_count_hint()).sum()
    }

    /// What the user may not expect of how the selected columns of text will be read.
    pub fn warnings(&self) -> Vec<String> {
        let doubts = self.columns.iter().filter(|column| !column.is_blank).filter_map(|column| {
            Some(format!("column {:?} stays text, because it {}", column.field.name(), column.doubt.as_ref()?))
        });
        self.text.warnings.iter().cloned().chain(doubts).collect()
    }

    /// Reads a column of text as `data_type`: a string, a number, a truth value, a date or a time.
    ///
    /// # Errors
    /// If the column is unknown, is not text or is ambiguous, or if text cannot spell the type.
    pub fn column_type(mut self, name: &str, data_type: DataType) -> Result<Self> {
        let at = find_column(&self.schema(), name)?;
        let position = self.columns[at].position;
        if !self.is_text || !self.text.declare(position, &data_type) {
            let reason =
                format!("only a column of a text file can be given a type, and only a plain one, not {data_type}");
            return Err(Error::UnsupportedType {
                column: name.into(),
                data_type: self.columns[at].field.data_type().clone(),
                reason,
            });
        }
        let column = Column::found_in(&self.text, position);
        self.refuse_doubt(&column)?;
        self.columns[at] = Column { field: column.field.clone().with_data_type(data_type), ..column };
        Ok(self)
    }

    /// Reads only these columns. They keep the files' order.
    ///
    /// # Errors
    /// If a column is unknown.
    pub fn select(mut self, columns: impl IntoIterator<Item = impl AsRef<str>>) -> Result<Self> {
        let (schema, mut are_kept) = (self.schema(), vec![false; self.columns.len()]);
        for name in columns {
            are_kept[find_column(&schema, name.as_ref())?] = true;
        }
        let mut are_kept = are_kept.into_iter();
        self.columns.retain(|_| are_kept.next() == Some(true));
        Ok(Self { is_selective: true, ..self })
    }

    /// Gives the types that are quickest to decode and to hold, rather than the declared ones: string
    /// views, 64-bit decimals, and no room for NULLs where there are none. The values are the same.
    ///
    /// An [`Output`](crate::Output) that is opened with the declared types converts back.
    pub fn compact_types(self) -> Self {
        Self { is_compact: true, ..self }
    }

    /// The rows of all files, in order. Reading starts when the result is first used.
    ///
    /// # Errors
    /// If `pages` cannot grant what one reader needs.
    pub fn read(self, pages: &BufferManager) -> Result<Batches> {
        let read: Vec<&Column> = self.columns.iter().filter(|column| !column.is_blank).collect();
        if self.text.can_learn_more() {
            read.iter().try_for_each(|column| self.refuse_doubt(column))?;
        }
        let schema = if self.is_compact { self.compact_schema() } else { self.schema() };
        let are_blank: Vec<bool> = self.columns.iter().map(|column| column.is_blank).collect();
        let filled: Vec<usize> = (0..are_blank.len()).filter(|&at| !are_blank[at]).collect();
        let request = Request {
            positions: read.iter().map(|column| column.position).collect(),
            schema: Arc::new(schema.project(&filled)?),
            vocabularies: read.iter().map(|column| column.vocabulary.clone()).collect(),
            text: TextRequest {
                names: self.text.names,
                forms: read.iter().map(|column| column.form.clone()).collect(),
                wants_all: !self.is_selective,
            },
            room: Room::new(pages),
        };
        let batches = Batches::new(FileSource::new(self.files, request, self.outside_budget)?);
        Ok(if are_blank.contains(&true) { with_blanks(batches, &schema, are_blank) } else { batches })
    }

    fn compact_schema(&self) -> SchemaRef {
        let holds = |column: &Column, fact: fn(ColumnFacts) -> bool| {
            self.files.iter().all(|file| fact(file.facts(column.position)))
        };
        let mut keys = self.columns.iter().filter(|column| column.is_grouped_by);
        let has_coded_keys = keys.all(|column| holds(column, |facts| facts.has_small_dictionaries));
        let compact = |column: &Column| {
            let field = &column.field;
            let data_type = match *field.data_type() {
                _ if column.vocabulary.is_some() => DataType::UInt8,
                DataType::Utf8 | DataType::LargeUtf8 | DataType::Utf8View if has_coded_keys && column.is_grouped_by => {
                    DataType::Dictionary(Box::new(DataType::Int32), Box::new(DataType::Utf8))
                }
                DataType::Utf8 | DataType::LargeUtf8 => DataType::Utf8View,
                DataType::Binary | DataType::LargeBinary => DataType::BinaryView,
                DataType::Decimal128(precision @ ..=18, scale) if holds(column, |facts| facts.has_short_decimals) => {
                    DataType::Decimal64(precision, scale)
                }
                ref other => other.clone(),
            };
            let is_nullable = field.is_nullable() && !holds(column, |facts| facts.has_no_nulls);
            field.clone().with_data_type(data_type).with_nullable(is_nullable)
        };
        let fields: Vec<_> = self.columns.iter().map(compact).collect();
        Arc::new(Schema::new_with_metadata(fields, self.metadata.clone()))
    }
}

fn with_blanks(read: Batches, schema: &Schema, are_blank: Vec<bool>) -> Batches {
    let field = |(field, &is_blank): (&Arc<Field>, &bool)| {
        if is_blank { Arc::new(Field::new(field.name(), DataType::Null, true)) } else { field.clone() }
    };
    let schema = Arc::new(Schema::new(schema.fields().iter().zip(&are_blank).map(field).collect::<Vec<_>>()));
    read.map_batches(schema.clone(), move |batch| {
        let (blank, mut columns) = (new_null_array(&DataType::Null, batch.num_rows()), batch.columns().iter());
        let columns = are_blank.iter().filter_map(|&is_blank| if is_blank { Some(&blank) } else { columns.next() });
        batch_of(&schema, columns.cloned().collect(), batch.num_rows())
    })
}
