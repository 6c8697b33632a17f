//! Files whose schema is known, and which of their columns to read.

use std::collections::HashMap;
use std::sync::Arc;

use pagestore_rows::arrow::array::new_null_array;
use pagestore_rows::arrow::compute::can_cast_types;
use pagestore_rows::arrow::datatypes::{DataType, Field, Schema, SchemaRef};
use pagestore_rows::convert::batch_of;
use pagestore_rows::types::find_column;
use pagestore_rows::{Batches, BufferManager, Error, Result};

use super::given::Given;
use super::member::Member;
use super::oversize::OversizeGate;
use super::source::{FileSource, Selection, Share};
use super::text::{Form, Meaning, TextRequest, TextTable};
use super::{ColumnFacts, Request};
use crate::labels::{JSON, ROW, UNORDERED};
use crate::problem::Problem;
use crate::types::extension;

/// Files whose schema is known. A clone reads them again.
#[derive(Clone)]
#[must_use]
pub struct OpenInput {
    pub(super) members: Arc<[Member]>,
    /// Its rows, if they are in no file.
    pub(super) given: Option<Arc<Given>>,
    pub(super) text: TextTable,
    pub(super) columns: Vec<Column>,
    /// Of the whole table, whichever are selected.
    pub(super) column_count: usize,
    metadata: HashMap<String, String>,
    pub(super) is_selective: bool,
    is_compact: bool,
    pub(super) share: Share,
    pub(super) outside_budget: usize,
    pub(super) refuses_totals: bool,
    pub(super) decodes_flat_columns: bool,
}

#[derive(Clone)]
pub(super) struct Column {
    pub(super) field: Field,
    /// Its place in the table.
    pub(super) position: usize,
    /// No file or path gives it a type.
    pub(super) is_text: bool,
    /// How it is read from text.
    pub(super) form: Form,
    /// Something relies on its form.
    pub(super) is_pinned: bool,
    /// Its values can be read in two ways, so they are left as text.
    pub(super) doubt: Option<Problem>,
    pub(super) is_blank: bool,
    pub(super) is_grouped_by: bool,
}

impl Column {
    pub(super) fn new(field: Field, position: usize) -> Self {
        Self {
            field,
            position,
            is_text: false,
            form: Form::Text,
            is_pinned: false,
            doubt: None,
            is_blank: false,
            is_grouped_by: false,
        }
    }

    pub(super) fn of_text(name: &str, position: usize, form: Form) -> Self {
        let data_type = if let Form::Values(parser) = &form { parser.data_type.clone() } else { DataType::Utf8 };
        let field = Field::new(name, data_type, true);
        let field = match form {
            Form::Json(_) => extension::with(JSON.put_on(field), extension::JSON, ""),
            Form::Row(..) => ROW.put_on(field),
            _ => field,
        };
        Self { is_text: true, form, ..Self::new(field, position) }
    }

    /// With the type that all its values can have without change.
    pub(super) fn found_in(text: &TextTable, position: usize) -> Self {
        let column = |form| Self::of_text(&text.names[position], position, form);
        let mut column = match text.meaning(position) {
            Meaning::Value(parser) => column(Form::Values(parser)),
            Meaning::Empty if text.can_learn_more() => column(Form::Nothing),
            Meaning::Ambiguous(doubt) => Self { doubt: Some(doubt), ..column(Form::Text) },
            _ => column(text.form_for_equality(position)),
        };
        if let Some(reason) = text.why_unordered(position) {
            UNORDERED.set(&mut column.field, reason);
        }
        column
    }

    /// With the type of `field`, which has been declared to `text` if that has the column.
    pub(super) fn with_type(field: Field, position: usize, text: &TextTable) -> Result<Self> {
        let form = match text.meaning(position) {
            Meaning::Value(parser) => Form::Values(parser),
            Meaning::Ambiguous(doubt) => return Err(text.ambiguity(position, &doubt)),
            _ => Form::Text,
        };
        Ok(Self { form, ..Self::new(field, position) })
    }
}

impl OpenInput {
    pub(super) fn new(
        members: Vec<Member>,
        text: TextTable,
        columns: Vec<Column>,
        metadata: HashMap<String, String>,
    ) -> Self {
        let (members, share) = (members.into(), Share::WHOLE);
        Self {
            members,
            given: None,
            text,
            column_count: columns.len(),
            columns,
            metadata,
            is_selective: false,
            is_compact: false,
            share,
            outside_budget: 0,
            refuses_totals: false,
            decodes_flat_columns: true,
        }
    }

    /// The selected columns, with the types that the files declare or that their text is found to have.
    pub fn schema(&self) -> SchemaRef {
        let fields: Vec<_> = self.columns.iter().map(|column| column.field.clone()).collect();
        Arc::new(Schema::new_with_metadata(fields, self.metadata.clone()))
    }

    /// About how many rows there are.
    pub fn row_count_hint(&self) -> Option<u64> {
        match &self.given {
            Some(given) => given.row_count_hint(),
            None => self.members.iter().map(|member| member.file.row_count_hint()).sum(),
        }
    }

    /// What the user may not expect of how the selected columns of text will be read.
    pub fn warnings(&self) -> Vec<String> {
        let doubts = self.columns.iter().filter(|column| !column.is_blank).filter_map(|column| {
            Some(column.doubt.clone()?.after(format!("column {:?} stays text, because it ", column.field.name())))
        });
        self.text.warnings.iter().cloned().chain(doubts).map(|problem| self.text.wording.text(problem)).collect()
    }

    /// Reads a column as `data_type`: a string, a number, a truth value, a date or a time. A value that this would
    /// change is an error when it is read.
    ///
    /// # Errors
    /// If the column is unknown or ambiguous, or cannot have the type.
    pub fn column_type(mut self, name: &str, data_type: DataType) -> Result<Self> {
        let at = find_column(&self.schema(), name)?;
        let Column { position, is_text, ref field, .. } = self.columns[at];
        let is_plain = |data_type: &DataType| !data_type.is_nested();
        let can_convert = is_text || is_plain(field.data_type()) && can_cast_types(field.data_type(), &data_type);
        let is_in_text = position < self.text.names.len();
        if !can_convert || !is_plain(&data_type) || is_in_text && !self.text.declare(position, &data_type) {
            let reason = format!("it cannot be read as {data_type}");
            return Err(Error::UnsupportedType { column: name.into(), data_type: field.data_type().clone(), reason });
        }
        let field = Field::new(name, data_type, true);
        let column =
            if is_in_text { Column::with_type(field, position, &self.text)? } else { Column::new(field, position) };
        self.columns[at] = Column { is_text, ..column };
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
        let selection = Selection::Share(self.share);
        self.read_selection(pages, selection)
    }

    pub(super) fn schema_as_read(&self) -> SchemaRef {
        match &self.given {
            Some(given) => {
                let fields: Vec<_> = self.columns.iter().map(|column| given.field_of(column)).collect();
                Arc::new(Schema::new_with_metadata(fields, self.metadata.clone()))
            }
            None if self.is_compact => self.compact_schema(),
            None => self.schema(),
        }
    }

    pub(super) fn read_selection(self, pages: &BufferManager, selection: Selection) -> Result<Batches> {
        for column in self.columns.iter().filter(|column| !column.is_blank && self.text.can_learn_more()) {
            column.doubt.as_ref().map_or(Ok(()), |doubt| Err(self.text.ambiguity(column.position, doubt)))?;
        }
        let schema = self.schema_as_read();
        let are_blank: Vec<bool> = self.columns.iter().map(|column| column.is_blank).collect();
        let request = self.request(&schema, pages)?;
        let batches = match self.given {
            Some(given) => given.read(request.positions, request.schema)?,
            None => Batches::new(
                FileSource::new(self.members, request, selection, self.outside_budget, self.text.wording)
                    .map_err(|error| self.text.wording.apply(error))?,
            ),
        };
        Ok(if are_blank.contains(&true) { with_blanks(batches, &schema, are_blank) } else { batches })
    }

    /// For the columns that are not blank, in the types of `schema`.
    pub(super) fn request(&self, schema: &Schema, pages: &BufferManager) -> Result<Request> {
        let (filled, read): (Vec<usize>, Vec<&Column>) =
            self.columns.iter().enumerate().filter(|(_, column)| !column.is_blank).unzip();
        Ok(Request {
            positions: read.iter().map(|column| column.position).collect(),
            schema: Arc::new(schema.project(&filled)?),
            sifters: Vec::new(),
            text: TextRequest {
                names: self.text.keys.clone(),
                forms: read.iter().map(|column| column.form.clone()).collect(),
                wants_all: !self.is_selective,
                refuses_totals: self.refuses_totals,
            },
            worker_bytes: 0,
            gate: OversizeGate::new(pages),
            decodes_flat_columns: self.decodes_flat_columns,
        })
    }

    /// Whether `fact` is true of `column` in every file.
    pub(super) fn holds(&self, column: &Column, fact: fn(ColumnFacts) -> bool) -> bool {
        self.members.iter().all(|member| fact(member.facts(column.position)))
    }

    fn compact_schema(&self) -> SchemaRef {
        let mut keys = self.columns.iter().filter(|column| column.is_grouped_by);
        let has_coded_keys = keys.all(|column| self.holds(column, |facts| facts.has_small_dictionaries));
        let compact = |column: &Column| {
            let field = &column.field;
            let data_type = match *field.data_type() {
                DataType::Utf8 | DataType::LargeUtf8 | DataType::Utf8View if has_coded_keys && column.is_grouped_by => {
                    DataType::Dictionary(Box::new(DataType::Int32), Box::new(DataType::Utf8))
                }
                DataType::Utf8 | DataType::LargeUtf8 => DataType::Utf8View,
                DataType::Binary | DataType::LargeBinary => DataType::BinaryView,
                DataType::Decimal128(precision @ ..=18, scale)
                    if self.holds(column, |facts| facts.has_short_decimals) =>
                {
                    DataType::Decimal64(precision, scale)
                }
                ref other => other.clone(),
            };
            let is_nullable = field.is_nullable() && !self.holds(column, |facts| facts.has_no_nulls);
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
    let mut places = 0..;
    let origins = are_blank.iter().map(|&is_blank| if is_blank { None } else { places.next() }).collect();
    read.map_columns(schema.clone(), origins, move |batch| {
        let (blank, mut columns) = (new_null_array(&DataType::Null, batch.num_rows()), batch.columns().iter());
        let columns = are_blank.iter().filter_map(|&is_blank| if is_blank { Some(&blank) } else { columns.next() });
        batch_of(&schema, columns.cloned().collect(), batch.num_rows())
    })
}
