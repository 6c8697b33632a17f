//! GeoParquet's `geo` key, which says which columns hold geometries, and in which coordinates.

use std::collections::HashMap;

use pagestore_rows::arrow::datatypes::Field;
use serde_json::{Map, Value, json};

use crate::labels::GEO;

pub(super) const KEY: &str = "geo";

/// Puts each column's entry on its field.
pub(super) fn label(fields: &mut [Field], metadata: &HashMap<String, String>) {
    let Some(geo) = metadata.get(KEY).and_then(|geo| object(geo)) else { return };
    for field in fields {
        if let Some(entry) = geo.get("columns").and_then(|columns| columns.get(field.name())) {
            GEO.set(field, entry.to_string());
        }
    }
}

/// The entry of a column in two files. Nothing, if their coordinates or encodings differ.
pub(super) fn merge(known: &str, other: &str) -> Option<String> {
    let (mut known, other) = (object(known)?, object(other)?);
    if ["crs", "encoding", "edges", "epoch"].iter().any(|&key| known.get(key) != other.get(key)) {
        return None;
    }
    let bbox = known.get("bbox").zip(other.get("bbox")).and_then(|(a, b)| enclosing_box(a, b));
    let types_of = |entry: &Map<String, Value>| entry.get("geometry_types")?.as_array().cloned();
    // An empty list says that the types are not known.
    let types = match (types_of(&known), types_of(&other)) {
        (Some(mut types), Some(mut added)) if !types.is_empty() && !added.is_empty() => {
            added.retain(|name| !types.contains(name));
            types.append(&mut added);
            types
        }
        _ => Vec::new(),
    };
    known.retain(|key, value| other.get(key) == Some(value));
    known.insert("geometry_types".into(), types.into());
    known.extend(bbox.map(|bbox| ("bbox".into(), bbox)));
    Some(Value::Object(known).to_string())
}

/// A box has all its minimums, and then all its maximums.
fn enclosing_box(a: &Value, b: &Value) -> Option<Value> {
    let corners = |bbox: &Value| bbox.as_array()?.iter().map(Value::as_f64).collect::<Option<Vec<_>>>();
    let (a, b) = (corners(a)?, corners(b)?);
    let axes = a.len() / 2;
    // One that crosses the antimeridian starts east of its end.
    if a.len() != b.len() || axes == 0 || a[0] > a[axes] || b[0] > b[axes] {
        return None;
    }
    Some((0..a.len()).map(|at| if at < axes { a[at].min(b[at]) } else { a[at].max(b[at]) }).collect())
}

/// The key for `fields`. A job leaves the `original` only if it keeps all rows.
pub(super) fn rebuild(fields: &[Field], original: Option<String>) -> Option<String> {
    let original = original.and_then(|geo| object(&geo));
    let mut columns = Map::new();
    for field in fields {
        let Some(mut entry) = GEO.of(field).and_then(object) else { continue };
        if original.is_none() {
            entry.remove("bbox");
            entry.insert("geometry_types".into(), json!([]));
        }
        // After a join, another column may have the name of the one with each row's box.
        let covering = entry.get("covering").and_then(|covering| covering.pointer("/bbox/xmin/0")?.as_str());
        if original.is_none() || !fields.iter().any(|field| Some(field.name().as_str()) == covering) {
            entry.remove("covering");
        }
        columns.insert(field.name().clone(), entry.into());
    }
    let first = fields.iter().map(Field::name).find(|&name| columns.contains_key(name))?;
    let mut geo = original.unwrap_or_default();
    if !geo.get("primary_column").and_then(Value::as_str).is_some_and(|name| columns.contains_key(name)) {
        geo.insert("primary_column".into(), first.as_str().into());
    }
    geo.entry("version").or_insert("1.1.0".into());
    geo.insert("columns".into(), columns.into());
    Some(Value::Object(geo).to_string())
}

fn object(text: &str) -> Option<Map<String, Value>> {
    serde_json::from_str(text).ok()
}
