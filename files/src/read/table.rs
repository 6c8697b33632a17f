//! Makes one table of many files: matches their columns by name, and widens the types.
//!
//! The columns of files with types come first, then those that only text has, then those in the paths.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use pagestore_rows::arrow::datatypes::{DataType, Field, Schema};
use pagestore_rows::{Error, Result};

use super::member::Member;
use super::open_input::Column;
use super::origins::{Arrangements, Origin, Origins};
use super::partitions::{self, PathValues};
use super::text::{TextFile, TextTable};
use super::{Location, OpenInput, TableFile, failure};
use crate::hive;
use crate::options::TextOptions;
use crate::problem::{Problem, Setting};
use crate::types::matching::{borrowed, names_of, places, unique};
use crate::types::{metadata, type_name, widen};

/// A file whose columns have types.
pub(super) struct TypedFile {
    pub(super) file: Arc<dyn TableFile>,
    pub(super) schema: Arc<Schema>,
    /// Counts its rows, if they can be counted.
    pub(super) count_rows: Box<dyn FnOnce() -> Option<u64>>,
}

pub(super) struct TableBuilder {
    first_path: PathBuf,
    /// The columns of the files with types.
    fields: Vec<Field>,
    /// Whether each of those has had nothing but NULLs.
    are_all_null: Vec<bool>,
    metadata: Option<HashMap<String, String>>,
    pub(super) text: TextTable,
    /// A file of text gets its origins when all columns are known.
    members: Vec<(Member, Option<Arc<TextFile>>, PathValues)>,
    arrangements: Arrangements,
}

impl TableBuilder {
    pub(super) fn new(first_path: &Path, options: &TextOptions) -> Self {
        let (fields, are_all_null, metadata, members, arrangements) = Default::default();
        let (first_path, text) = (first_path.into(), TextTable::new(options));
        Self { first_path, fields, are_all_null, metadata, text, members, arrangements }
    }

    pub(super) fn add_text(&mut self, file: Arc<TextFile>, location: Location, path_values: PathValues) {
        self.members.push((
            Member { file: file.clone(), location, origins: Origins::default() },
            Some(file),
            path_values,
        ));
    }

    pub(super) fn add_typed(&mut self, typed: TypedFile, location: Location, path_values: PathValues) -> Result<()> {
        let TypedFile { file, schema: stored, count_rows } = typed;
        let (schema, index) = metadata::from_file(&stored, count_rows);
        let origin_of = |place: usize| match index {
            Some(index) if place == stored.fields().len() => Origin::Index(index),
            _ => Origin::Stored(place),
        };
        let is_all_null = |place: usize| place < stored.fields().len() && file.facts(place).has_only_nulls;
        let names = unique(&names_of(schema.fields()));
        let places = places(&names_of(&self.fields), &borrowed(&names));

        let mut origins = Vec::new();
        for ((known, was_all_null), place) in self.fields.iter_mut().zip(&mut self.are_all_null).zip(&places) {
            origins.push(place.map_or(Origin::Absent, origin_of));
            let Some(place) = *place else { continue };
            *known = match (*was_all_null, is_all_null(place)) {
                // A writer that had no value to go by may have chosen any type.
                (false, true) => known.clone().with_nullable(true),
                (true, false) => schema.field(place).clone().with_name(known.name()).with_nullable(true),
                (true, true) => known.clone(),
                (false, false) => widen(known, schema.field(place)).map_err(|problem| {
                    failure(location.name(), format!("column {problem}: nothing holds both, so read the files apart"))
                })?,
            };
            *was_all_null &= is_all_null(place);
        }
        let mut is_new = vec![true; names.len()];
        places.iter().flatten().for_each(|&place| is_new[place] = false);
        for (place, name) in names.into_iter().enumerate().filter(|&(place, _)| is_new[place]) {
            origins.push(origin_of(place));
            self.fields.push(schema.field(place).clone().with_name(name));
            self.are_all_null.push(is_all_null(place));
        }
        metadata::merge(self.metadata.get_or_insert_with(|| schema.metadata().clone()), schema.metadata());
        let origins = Origins::new(origins, &mut self.arrangements);
        self.members.push((Member { file, location, origins }, None, path_values));
        Ok(())
    }

    pub(super) fn finish(mut self, filename_column: Option<&str>) -> Result<OpenInput> {
        if self.metadata.is_none() && self.text.names.is_empty() {
            return Err(failure(
                &self.first_path,
                "it is empty, or has no columns: did the program that made it fail?",
            ));
        }
        let mut metadata = self.metadata.take().unwrap_or_default();
        let declared: Option<HashMap<String, String>> =
            metadata.remove(hive::TYPES_KEY).and_then(|types| serde_json::from_str(&types).ok());

        // A column of text has no field yet.
        let mut names: Vec<String> = self.fields.iter().map(|field| field.name().clone()).collect();
        let mut fields: Vec<Option<Field>> = std::mem::take(&mut self.fields).into_iter().map(Some).collect();
        let typed_count = fields.len();
        add_new(&mut names, &self.text.names);
        let stored_count = names.len();
        for (_, _, path_values) in &self.members {
            add_new(&mut names, &path_values.iter().map(|(name, _)| name.clone()).collect::<Vec<_>>());
        }
        fields.resize(names.len(), None);
        let is_in_text = self.text.arrange(&names, typed_count);

        let mut members: Vec<Member> = Vec::new();
        for (mut member, text, path_values) in self.members {
            if let Some(text) = text {
                let places = text.places_of(&names).into_iter().enumerate();
                let origin = |(column, place): (usize, Option<usize>)| match place {
                    Some(_) if is_in_text[column] => Origin::Stored(column),
                    _ => Origin::Absent,
                };
                member.origins = Origins::new(places.map(origin).collect(), &mut self.arrangements);
            }
            member.add_path_values(&names, path_values);
            members.push(member);
        }

        let mut columns = Vec::new();
        for (position, (name, field)) in names.iter().zip(fields).enumerate() {
            let origins = || members.iter().map(|member| &member.origins[position]);
            let field = match field {
                None if position >= stored_count || origins().any(|origin| matches!(origin, Origin::Path(_))) => {
                    let values: Vec<&str> = origins().filter_map(Origin::path_value).collect();
                    let declared = declared.as_ref().and_then(|types| types.get(name));
                    Some(partitions::field_for(name, &values, declared.map(String::as_str), self.text.wording))
                }
                // Text says more of a column than a file without values.
                Some(_) if position < typed_count && self.are_all_null[position] && is_in_text[position] => None,
                field => field,
            };
            let Some(field) = field else {
                columns.push(Column::found_in(&self.text, position));
                continue;
            };
            // Text beside files with types takes those types.
            if is_in_text[position] && !self.text.declare(position, field.data_type()) {
                let problem =
                    format!("text cannot hold {name:?} of type {}: read the files apart", type_name(field.data_type()));
                return Err(failure(self.text.first_path().unwrap_or(&self.first_path), problem));
            }
            let may_lack = is_in_text[position] || origins().any(|origin| !matches!(origin, Origin::Stored(_)));
            let field = field.clone().with_nullable(field.is_nullable() || may_lack);
            columns.push(Column::with_type(field, position, &self.text)?);
        }

        if let Some(name) = filename_column {
            if names.iter().any(|other| other == name) {
                let problem = Problem::new(format!("there is a column {name:?} already"))
                    .remedy("give {} another name", [Setting::FilenameColumn]);
                return Err(Error::Invalid(self.text.wording.text(problem)));
            }
            for member in &mut members {
                member.origins.set(names.len(), Origin::Path(Some(member.location.name().to_string_lossy().into())));
            }
            columns.push(Column::new(Field::new(name, DataType::Utf8, false), names.len()));
        }
        Ok(OpenInput::new(members, self.text, columns, metadata))
    }
}

/// Appends those of `more` that match none of `names`.
fn add_new(names: &mut Vec<String>, more: &[String]) {
    let places = places(&borrowed(more), &borrowed(names));
    for (name, _) in more.iter().zip(places).filter(|(_, place)| place.is_none()) {
        if !names.contains(name) {
            names.push(name.clone());
        }
    }
}
