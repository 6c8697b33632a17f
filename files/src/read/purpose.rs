//! Gives each column of text the form that its use in a job calls for.
//!
//! A column that only passes from text to text is never parsed, so it cannot change. A key is compared by its values.
//! If writing those would not give the same text, the key gets a hidden twin with the values, and keeps its text.

use pagestore_rows::arrow::datatypes::DataType;
use pagestore_rows::internal::value_type;
use pagestore_rows::{Error, Result};

use super::open_input::Column;
use super::text::{Form, Meaning, Unforeseen};
use super::{OpenInput, failure};
use crate::labels::HIDDEN;

/// What a job does with a column.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Purpose {
    /// It only passes it on.
    Carrying,
    /// It looks at its characters.
    Characters,
    /// It finds equal values.
    Equality,
    /// It orders the values.
    Order,
    /// It computes with them.
    Arithmetic,
}

impl OpenInput {
    pub(super) fn form_for(&mut self, at: usize, purpose: Purpose) -> Result<Form> {
        let position = self.columns[at].position;
        Ok(match (self.text.meaning(position), purpose) {
            (_, Purpose::Carrying) => self.columns[at].form.clone(),
            (_, Purpose::Characters) => Form::Text,
            (Meaning::Value(parser) | Meaning::Code(parser), Purpose::Arithmetic) => {
                Form::Values(parser.for_arithmetic())
            }
            (Meaning::Value(parser), _) => Form::Values(parser),
            (Meaning::Code(parser), Purpose::Order) if matches!(parser.data_type, DataType::Time64(_)) => {
                Form::Values(parser)
            }
            (Meaning::Empty, Purpose::Equality) if self.text.can_learn_more() => Form::Nothing,
            (Meaning::Ambiguous(doubt), _) if self.text.can_learn_more() => {
                return Err(self.ambiguity(position, &doubt));
            }
            (_, Purpose::Equality) => Form::Text,
            (Meaning::Ambiguous(doubt), _) => return Err(self.ambiguity(position, &doubt)),
            (Meaning::Empty, Purpose::Order) if self.text.is_complete() => Form::Text,
            (Meaning::Empty, Purpose::Order) => Form::Nothing,
            (Meaning::Empty, _) => self.text.presume(position, &DataType::Int64).map_or(Form::Text, Form::Values),
            (_, Purpose::Order) => self.text_with_warning(position, "ordered"),
            (_, _) => {
                let Some(value) = self.text.why_text(position) else { return Ok(Form::Text) };
                let remedy = "mend it, or use --null if it stands for a missing value, or give a type with --types";
                let problem =
                    format!("column {:?} must hold numbers, but it has {value}: {remedy}", self.text.names[position]);
                return Err(self.read_error(problem.into()));
            }
        })
    }

    /// The type that a key has by itself, unless it has no values.
    pub(super) fn key_type(&self, at: usize) -> Result<Option<DataType>> {
        let Column { field, position, .. } = &self.columns[at];
        if !self.is_text {
            return Ok(Some(value_type(field.data_type()).clone()));
        }
        match self.text.meaning(*position) {
            Meaning::Empty => Ok(None),
            Meaning::Text | Meaning::Code(_) => Ok(Some(DataType::Utf8)),
            Meaning::Value(parser) => Ok(Some(parser.data_type)),
            Meaning::Ambiguous(doubt) => Err(self.ambiguity(*position, &doubt)),
        }
    }

    /// The form in which a key compares with one of type `other`, if it is text.
    pub(super) fn form_to_match(&mut self, at: usize, other: Option<&DataType>) -> Option<Form> {
        let position = self.is_text.then_some(self.columns[at].position)?;
        Some(match (self.text.meaning(position), other) {
            (Meaning::Empty, Some(other)) => self.text.presume(position, other).map_or(Form::Text, Form::Values),
            (Meaning::Value(_), Some(other)) if other.is_string() => Form::Text,
            (Meaning::Value(parser), Some(other)) if other.is_floating() && parser.data_type.is_numeric() => {
                Form::Values(parser.into_floats())
            }
            (Meaning::Value(parser), Some(DataType::Timestamp(..))) if parser.data_type == DataType::Date32 => {
                Form::Values(parser.into_timestamps())
            }
            (Meaning::Value(parser), _) => Form::Values(parser),
            (Meaning::Empty, None) if self.text.can_learn_more() => Form::Nothing,
            (Meaning::Text | Meaning::Code(_), _) => self.text_with_warning(position, "compared"),
            _ => Form::Text,
        })
    }

    pub(super) fn text_with_warning(&mut self, position: usize, verb: &str) -> Form {
        if let Some(value) = self.text.why_text(position).filter(|_| self.text.looks_typed(position)) {
            let name = &self.text.names[position];
            let warning =
                format!("column {name:?} is {verb} as text, because of {value}: --types or --null changes that");
            if !self.text.warnings.contains(&warning) {
                self.text.warnings.push(warning);
            }
        }
        Form::Text
    }

    /// A form like `form` that the column itself can take without a change in what is written.
    pub(super) fn verbatim(&self, at: usize, form: &Form) -> Option<Form> {
        let column = &self.columns[at];
        // Later rows may well have 1.5 after 1.25, and that should not stop the job.
        let has_one_spelling =
            |data_type: &DataType| self.text.is_complete() || matches!(data_type, DataType::Int64 | DataType::Date32);
        let verbatim = match (form, &column.form) {
            (form, own) if form == own => form.clone(),
            (Form::Values(parser), Form::Text | Form::Json { .. })
                if parser.is_verbatim && has_one_spelling(&parser.data_type) =>
            {
                Form::Values(parser.clone().insisting_on_verbatim())
            }
            (Form::Text, Form::Json { has_a_type: false }) if !self.text.has_bare_json(column.position) => {
                Form::JsonStrings
            }
            (Form::Nothing, _) => Form::Nothing,
            _ => return None,
        };
        self.can_become(at, &verbatim).then_some(verbatim)
    }

    pub(super) fn can_become(&self, at: usize, form: &Form) -> bool {
        !self.columns[at].is_pinned || self.columns[at].form == *form
    }

    pub(super) fn replace(&mut self, at: usize, form: Form) -> String {
        let column = &mut self.columns[at];
        if column.form != form {
            *column = Column::of_text(column.field.name(), column.position, form);
        }
        column.is_pinned = true;
        column.field.name().clone()
    }

    pub(super) fn add_twin(&mut self, at: usize, form: Form) -> String {
        self.columns[at].is_pinned = true;
        let position = self.columns[at].position;
        let is_twin = |other: &&Column| other.position == position && other.form == form && HIDDEN.is_on(&other.field);
        if let Some(twin) = self.columns.iter().find(is_twin) {
            return twin.field.name().clone();
        }
        let name = self.unused_name(format!("{} (value)", self.text.names[position]));
        let mut twin = Column::of_text(&name, position, form);
        twin.field = HIDDEN.put_on(twin.field);
        self.columns.push(twin);
        name
    }

    pub(super) fn unused_name(&self, mut name: String) -> String {
        while self.columns.iter().any(|column| *column.field.name() == name) {
            name.push(' ');
        }
        name
    }

    pub(super) fn refuse_doubt(&self, column: &Column) -> Result<()> {
        column.doubt.as_ref().map_or(Ok(()), |doubt| Err(self.ambiguity(column.position, doubt)))
    }

    fn ambiguity(&self, position: usize, doubt: &str) -> Error {
        let problem = format!("column {:?} {doubt}", self.text.names[position]);
        self.read_error(if self.text.can_learn_more() { Unforeseen(problem).into() } else { problem.into() })
    }

    fn read_error(&self, source: Box<dyn std::error::Error + Send + Sync>) -> Error {
        failure(self.text.first_path().unwrap_or("the input".as_ref()), source)
    }
}
