//! Gives each column of text the form that its use in a job calls for.
//!
//! A column that only passes from text to text is never parsed, so it cannot change. A key is compared by its values.
//! If writing those would not give the same text, the key gets a hidden twin with the values, and keeps its text.

use pagestore_rows::arrow::datatypes::DataType;
use pagestore_rows::types::value_type;
use pagestore_rows::{Error, Result};

use super::OpenInput;
use super::open_input::Column;
use super::text::{Form, JsonCells, Meaning};
use crate::labels::HIDDEN;
use crate::problem::{Problem, Setting};
use crate::spelling::{is_like_a_value, short_number};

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
    pub(super) fn form_for(&self, at: usize, purpose: Purpose) -> Result<Form> {
        let (text, position) = (&self.text, self.columns[at].position);
        Ok(match (purpose, text.meaning(position)) {
            (Purpose::Carrying, _) => self.columns[at].form.clone(),

            // The characters of a date are those of ISO 8601, however the file spells it.
            (Purpose::Characters, Meaning::Value(parser)) if parser.data_type == DataType::Date32 => {
                Form::Values(parser)
            }
            (Purpose::Characters, Meaning::Value(parser)) if text.has_other_dates(position) => Form::Values(parser),
            (Purpose::Characters, Meaning::Ambiguous(doubt)) if text.has_other_dates(position) => {
                return Err(text.ambiguity(position, &doubt));
            }
            (Purpose::Characters, Meaning::Empty) if text.can_learn_more() => Form::Nothing,
            (Purpose::Characters, _) => Form::Text,

            (Purpose::Equality | Purpose::Order, Meaning::Value(parser)) => Form::Values(parser),
            (Purpose::Equality, Meaning::Empty) if text.can_learn_more() => Form::Nothing,
            (Purpose::Equality, Meaning::Ambiguous(_)) if !text.can_learn_more() => Form::Text,
            (_, Meaning::Ambiguous(doubt)) => return Err(text.ambiguity(position, &doubt)),
            (Purpose::Equality, _) => text.form_for_equality(position),

            (Purpose::Order, Meaning::Empty) if text.is_complete() => Form::Text,
            (Purpose::Order, Meaning::Empty) => Form::Nothing,
            (Purpose::Order, Meaning::Code(parser)) => match text.common_digits(position) {
                Some(digits) => Form::Digits(digits),
                None if parser.data_type == DataType::Date32 => return Err(text.disorder(position)),
                None => Form::Values(parser.for_arithmetic()),
            },
            (Purpose::Order, Meaning::Text) if text.why_unordered(position).is_some() => {
                return Err(text.disorder(position));
            }
            (Purpose::Order, Meaning::Text) => Form::Text,

            (Purpose::Arithmetic, Meaning::Value(parser) | Meaning::Code(parser)) => {
                Form::Values(parser.for_arithmetic())
            }
            (Purpose::Arithmetic, Meaning::Empty) => {
                text.presume(position, &DataType::Int64).map_or(Form::Text, Form::Values)
            }
            (Purpose::Arithmetic, Meaning::Text) => text.lack_of_numbers(position).map_or(Ok(Form::Text), Err)?,
        })
    }

    /// The type that a key has by itself, unless it has no values.
    pub(super) fn key_type(&self, at: usize) -> Result<Option<DataType>> {
        let Column { field, position, is_text, .. } = &self.columns[at];
        if !is_text {
            return Ok(Some(value_type(field.data_type()).clone()));
        }
        match self.text.meaning(*position) {
            Meaning::Empty => Ok(None),
            Meaning::Text | Meaning::Code(_) => Ok(Some(DataType::Utf8)),
            Meaning::Value(parser) => Ok(Some(parser.data_type)),
            Meaning::Ambiguous(doubt) => Err(self.text.ambiguity(*position, &doubt)),
        }
    }

    /// The form in which a key compares with one of type `other`, if it is text.
    pub(super) fn form_to_match(&self, at: usize, other: Option<&DataType>) -> Option<Form> {
        let position = self.columns[at].is_text.then_some(self.columns[at].position)?;
        Some(match (self.text.meaning(position), other) {
            (Meaning::Empty, Some(other)) => self.text.presume(position, other).map_or(Form::Text, Form::Values),
            (Meaning::Value(_), Some(other)) if other.is_string() => Form::Text,
            (Meaning::Value(parser), Some(DataType::Timestamp(..))) if parser.data_type == DataType::Date32 => {
                Form::Values(parser.into_timestamps())
            }
            (Meaning::Value(parser), _) => Form::Values(parser),
            (Meaning::Empty, None) if self.text.can_learn_more() => Form::Nothing,
            _ => self.text.form_for_equality(position),
        })
    }

    /// Refuses to compare a key with the values in `other` as text, unless equal values are then sure to meet.
    pub(super) fn refuse_spellings(&self, at: usize, other: &Self, other_at: usize) -> Result<()> {
        let (own, others) = (&self.columns[at], &other.columns[other_at]);
        let has_values = others.is_text && matches!(other.text.meaning(others.position), Meaning::Value(_));
        let is_other_spelling =
            |value: &&str| is_like_a_value(value) && !matches!(short_number(value, b'.'), Some((_, 0)));
        let mut in_paths = self.path_values(own).filter(|_| has_values && own.field.data_type().is_string());
        if let Some(value) = in_paths.find(is_other_spelling) {
            let cause = format!(
                "column {:?} is text, as {value:?} in a folder's name is, but its match is not",
                own.field.name()
            );
            let problem = Problem::new(cause).remedy("give both one type with {}", [Setting::ColumnType]);
            return Err(Error::Invalid(self.text.wording.text(problem)));
        }
        if !own.is_text || !has_values || !self.text.looks_like_values(own.position) {
            return Ok(());
        }
        let have_one_spelling =
            self.text.has_plain_integers(own.position) && other.text.has_plain_integers(others.position);
        if have_one_spelling { Ok(()) } else { Err(self.text.disorder(own.position)) }
    }

    /// What the files' paths say of a `column`.
    pub(super) fn path_values(&self, column: &Column) -> impl Iterator<Item = &str> {
        let position = column.position;
        self.members.iter().filter_map(move |member| member.origins[position].path_value())
    }

    /// A form like `form` that the column itself can take without a change in what is written.
    pub(super) fn verbatim(&self, at: usize, form: &Form) -> Option<Form> {
        let column = &self.columns[at];
        // Later rows may well have 1.5 after 1.25, or `NA` in a pipe, and that should not stop the job.
        let has_one_spelling = |data_type: &DataType| {
            self.text.is_complete()
                || self.text.can_learn_more() && matches!(data_type, DataType::Int64 | DataType::Date32)
        };
        let verbatim = match (form, &column.form) {
            (form, own) if form == own => form.clone(),
            (Form::Values(parser), Form::Text | Form::Json(_))
                if parser.is_verbatim && has_one_spelling(&parser.data_type) =>
            {
                Form::Values(parser.clone().insisting_on_verbatim())
            }
            (Form::Text, Form::JsonStrings) => Form::JsonStrings,
            (Form::Text | Form::JsonStrings, Form::Json(JsonCells::Strings))
                if !self.text.has_bare_json(column.position) =>
            {
                Form::JsonStrings
            }
            (Form::JsonStrings | Form::Digits(_), Form::Text) | (Form::Nothing, _) => form.clone(),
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
}
