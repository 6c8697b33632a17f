//! Copies each row once for the plain functions, and once for each column whose distinct values are wanted.

use std::sync::Arc;

use pagestore_rows::arrow::array::{ArrayRef, UInt16Array, new_null_array};
use pagestore_rows::arrow::datatypes::{DataType, Field, Schema};
use pagestore_rows::convert::batch_of;
use pagestore_rows::types::{any_field, find_column, has_categories};
use pagestore_rows::{Batches, Error, Facts, Result};

use super::TAG;

/// A column of the copies.
struct Column {
    name: String,
    /// The input column that it has in the copy with each tag. In the other copies it is NULL.
    sources: Vec<(Option<u16>, usize)>,
}

pub(super) struct Expansion<'a> {
    input: &'a Schema,
    columns: Vec<Column>,
    /// The input column of each tag from 1 on.
    tagged: Vec<usize>,
    has_plain_copy: bool,
}

impl<'a> Expansion<'a> {
    pub(super) fn new(input: &'a Schema, has_plain_copy: bool) -> Self {
        Self { input, columns: Vec::new(), tagged: Vec::new(), has_plain_copy }
    }

    /// The name of a column that has `name` in all copies, or only in that with `tag`.
    pub(super) fn add(&mut self, name: &str, tag: Option<u16>) -> Result<String> {
        let sources = vec![(tag, find_column(self.input, name)?)];
        let name = format!("{name} ({tag:?})");
        if !self.columns.iter().any(|column| column.name == name) {
            self.columns.push(Column { name: name.clone(), sources });
        }
        Ok(name)
    }

    /// The tag of the copy with the values of `name`, and the column that has them.
    ///
    /// Values of one type take turns in one column, so a copy is no wider for the others.
    pub(super) fn add_values(&mut self, name: &str) -> Result<(u16, String)> {
        let position = find_column(self.input, name)?;
        if !self.tagged.contains(&position) {
            self.tagged.push(position);
        }
        let number = self.tagged.iter().take_while(|&&other| other != position).count() + 1;
        let too_many =
            |_| Error::Invalid(format!("up to {} columns can have distinct values: ask for fewer", u16::MAX));
        let source = (Some(u16::try_from(number).map_err(too_many)?), position);

        let field = self.input.field(position);
        let suits = |column: &&mut Column| {
            let (tag, first) = column.sources[0];
            let other = self.input.field(first);
            let is_alike = other.data_type() == field.data_type()
                && ![field, other].iter().any(|field| any_field(field, &has_categories));
            tag > Some(0) && (first == position || is_alike)
        };
        match self.columns.iter_mut().find(suits) {
            Some(column) => {
                if !column.sources.contains(&source) {
                    column.sources.push(source);
                }
                Ok((number as u16, column.name.clone()))
            }
            None => Ok((number as u16, self.add(name, source.0)?)),
        }
    }

    /// Whether the values of several input columns take turns in the column with this `name`.
    pub(super) fn is_shared(&self, name: &str) -> bool {
        self.columns.iter().any(|column| column.name == name && column.sources.len() > 1)
    }

    pub(super) fn copies(&self) -> usize {
        self.tagged.len() + usize::from(self.has_plain_copy)
    }

    /// The copies. Each has its tag in the last column.
    pub(super) fn apply(self, input: Batches) -> Batches {
        let copies = self.copies();
        let tags = u16::from(!self.has_plain_copy)..=self.tagged.len() as u16;
        let Self { input: schema, columns, .. } = self;
        let fields = columns.iter().map(|Column { name, sources }| {
            let field = schema.field(sources[0].1);
            let is_always_there = sources[0].0.is_none() || sources.len() == copies;
            let has_nulls = sources.iter().any(|&(_, source)| schema.field(source).is_nullable());
            field.clone().with_name(name).with_nullable(has_nulls || !is_always_there)
        });
        let expanded =
            Arc::new(Schema::new(fields.chain([Field::new(TAG, DataType::UInt16, false)]).collect::<Vec<_>>()));
        let facts: Vec<_> = columns.iter().map(|column| facts_of(column, &input)).collect();
        let rows = input.row_count_hint();

        let copied = input.flat_map_batches(expanded.clone(), move |batch, each| {
            let len = batch.num_rows();
            // The copies with values go first, because their keys are the ones to make narrow.
            tags.clone().rev().try_for_each(|copy| {
                let arrays = columns.iter().map(|Column { sources, .. }| {
                    match sources.iter().find(|(tag, _)| tag.is_none_or(|tag| tag == copy)) {
                        Some(&(_, source)) => batch.column(source).clone(),
                        None => new_null_array(batch.column(sources[0].1).data_type(), len),
                    }
                });
                let tags: ArrayRef = Arc::new(UInt16Array::from_value(copy, len));
                each(batch_of(&expanded, arrays.chain([tags]).collect(), len)?)
            })
        });
        let copied = copied.with_facts(move |column| facts.get(column).cloned().unwrap_or_default());
        match rows {
            Some(rows) => copied.with_row_count_hint(rows.saturating_mul(copies as u64)),
            None => copied,
        }
    }
}

fn facts_of(column: &Column, input: &Batches) -> Facts {
    // What only plain functions read is no key.
    let facts = |&(tag, source): &(_, usize)| if tag == Some(0) { Facts::default() } else { input.facts(source) };
    column.sources.iter().map(facts).reduce(Facts::union).unwrap_or_default()
}
