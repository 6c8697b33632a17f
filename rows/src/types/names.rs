//! Finding a column by its name.

use arrow::datatypes::Schema;

use crate::{Error, Result};

/// The position of the one column called exactly `name`.
pub fn find_column(schema: &Schema, name: &str) -> Result<usize> {
    let names = || schema.fields().iter().map(|field| field.name().as_str());
    let mut found = names().enumerate().filter(|&(_, other)| other == name);
    match (found.next(), found.next()) {
        (Some((position, _)), None) => Ok(position),
        (Some(_), Some(_)) => Err(Error::Invalid(format!("several columns are called {name:?}: rename all but one"))),
        (None, _) => Err(Error::UnknownColumn { name: name.into(), nearest: nearest_names(name, names()) }),
    }
}

/// The positions of the columns in `selection`, or of all columns if there is none.
pub fn find_columns(schema: &Schema, selection: Option<&[String]>) -> Result<Vec<usize>> {
    match selection {
        Some(names) => names.iter().map(|name| find_column(schema, name)).collect(),
        None => Ok((0..schema.fields().len()).collect()),
    }
}

/// Up to three of `names` that are about as similar to `name` as the most similar one.
pub fn nearest_names<'a>(name: &str, names: impl Iterator<Item = &'a str>) -> Vec<String> {
    let similarity = |other: &str| strsim::normalized_damerau_levenshtein(&name.to_lowercase(), &other.to_lowercase());
    let mut ranked: Vec<_> = names.map(|other| (similarity(other), other)).collect();
    ranked.sort_by(|a, b| b.0.total_cmp(&a.0));
    ranked.iter().take(3).filter(|(score, _)| score + 0.15 >= ranked[0].0).map(|&(_, other)| other.into()).collect()
}
