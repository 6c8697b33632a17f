//! Cuts JSON into rows and cells. A string is a quoted cell. Any other value is a bare cell with its JSON text.

use std::borrow::Cow;
use std::collections::HashMap;
use std::fmt;

use serde::de::{Deserializer as _, MapAccess, Visitor};
use serde_json::value::RawValue;

use super::cells::{Cell, Cells, Fault, Row};
use super::rewrite::RECORD_SEPARATOR;
use crate::problem::{Problem, Setting};

/// The keys that have columns.
pub(super) struct Keys {
    names: Vec<String>,
    columns: HashMap<String, usize>,
    /// No other key may come up, because all columns are wanted.
    are_all: bool,
}

impl Keys {
    pub(super) fn new(names: Vec<String>, are_all: bool) -> Self {
        Self { columns: names.iter().cloned().zip(0..).collect(), names, are_all }
    }

    pub(super) fn names(&self) -> &[String] {
        &self.names
    }

    /// Adds rows from `at` on, until `cells` is full or its text ends.
    pub(super) fn fill(&self, cells: &mut Cells<'_>, at: &mut usize, is_array: bool) -> Result<(), Fault> {
        let text = cells.text;
        while let Some(row) = (!cells.is_full()).then(|| next_row(text, at, is_array)).flatten() {
            let (first, mut expected) = (cells.cells.len(), 0);
            cells.cells.resize(first + cells.width, Cell::NULL);
            for_each_member(text, row, &mut |key, value| {
                let fault = |column, problem| Fault::new(row.start as usize, column, problem);
                // Keys mostly come in the same order.
                let is_expected = self.names.get(expected).is_some_and(|name| name == key);
                let Some(column) = is_expected.then_some(expected).or_else(|| self.columns.get(key).copied()) else {
                    let problem = || {
                        Problem::new(format!("the key {key:?} is in none of the first rows"))
                            .remedy("use {}, or {} on a file", [Setting::Select, Setting::Scan])
                    };
                    return if self.are_all {
                        Err(Fault { is_unforeseen: true, ..Fault::new(row.start as usize, None, problem()) })
                    } else {
                        Ok(())
                    };
                };
                if !cells.cells[first + column].is_null() {
                    return Err(fault(Some(column), "the key is in the object twice: remove one".into()));
                }
                let start = value.as_ptr().addr() - text.as_ptr().addr();
                cells.cells[first + column] = match value.starts_with('"').then(|| unquote(value)).transpose() {
                    Ok(Some(Cow::Borrowed(_))) => Cell::quoted(start + 1, start + value.len() - 1),
                    Ok(Some(Cow::Owned(string))) => cells.copy([string.as_str()]),
                    Ok(None) if value == "null" => Cell::NULL,
                    Ok(None) => Cell::bare(start, start + value.len()),
                    Err(error) => return Err(fault(Some(column), explain(&error))),
                };
                expected = column + 1;
                Ok(())
            })?;
            cells.rows.push(row);
        }
        Ok(())
    }
}

/// The keys in `text`, in the order in which they first come up.
pub(super) fn keys_in(text: &str, is_array: bool) -> Result<Vec<String>, Fault> {
    let (mut places, mut at) = (HashMap::new(), 0);
    while let Some(row) = next_row(text, &mut at, is_array) {
        for_each_member(text, row, &mut |key, _| {
            if !places.contains_key(key) {
                places.insert(key.to_owned(), places.len());
            }
            Ok(())
        })?;
    }
    let mut keys: Vec<_> = places.into_iter().collect();
    keys.sort_unstable_by_key(|&(_, place)| place);
    Ok(keys.into_iter().map(|(key, _)| key).collect())
}

/// The next line, or item of an array, that is not blank.
fn next_row(text: &str, at: &mut usize, is_array: bool) -> Option<Row> {
    let is_filler = |byte: u8| byte.is_ascii_whitespace() || byte == RECORD_SEPARATOR;
    let start = *at + text.as_bytes()[*at..].iter().position(|&byte| !is_filler(byte))?;
    let rest = &text.as_bytes()[start..];
    let length = if is_array { memchr::memchr(RECORD_SEPARATOR, rest) } else { memchr::memchr2(b'\n', b'\r', rest) };
    *at = start + length.unwrap_or(rest.len());
    Some(Row { start: start as u32, end: *at as u32, is_simple: false })
}

type Member<'m, 'a> = &'m mut dyn FnMut(&str, &'a str) -> Result<(), Fault>;

/// Calls `member` with each key of the row's object, and the JSON text of its value.
fn for_each_member<'a>(text: &'a str, row: Row, member: Member<'_, 'a>) -> Result<(), Fault> {
    let object = &text[row.start as usize..row.end as usize];
    let parsed = with_finite_numbers(object);
    let mut in_original = |key: &str, value: &str| {
        let start = value.as_ptr().addr() - parsed.as_ptr().addr();
        member(key, &object[start..start + value.len()])
    };
    let mut parser = serde_json::Deserializer::from_str(&parsed);
    let outcome = parser.deserialize_map(Members(&mut in_original)).and_then(|outcome| parser.end().map(|()| outcome));
    outcome.unwrap_or_else(|error| {
        let (words, at) = (explain(&error), error.column());
        let problem =
            format!("{words}, at character {at}: each line, or each item of one array, must be one JSON object");
        let earlier_lines = object.split_inclusive('\n').take(error.line().saturating_sub(1));
        Err(Fault::new(row.start as usize + earlier_lines.map(str::len).sum::<usize>(), None, problem))
    })
}

/// Python writes `NaN` and `Infinity`, which JSON has not. For the parser, numbers of the same length stand in.
fn with_finite_numbers(object: &str) -> Cow<'_, str> {
    let word_at =
        |at: usize| ["NaN", "Infinity"].into_iter().find(|word| object.as_bytes()[at..].starts_with(word.as_bytes()));
    if !memchr::memchr2_iter(b'N', b'I', object.as_bytes()).any(|at| word_at(at).is_some()) {
        return object.into();
    }
    let (mut finite, mut is_in_string, mut is_escaped) = (object.as_bytes().to_vec(), false, false);
    for (at, byte) in object.bytes().enumerate() {
        is_in_string ^= byte == b'"' && !is_escaped;
        is_escaped = is_in_string && byte == b'\\' && !is_escaped;
        if let Some(word) = word_at(at).filter(|_| !is_in_string) {
            finite[at..at + word.len()].copy_from_slice(&b"0.000000"[..word.len()]);
        }
    }
    String::from_utf8(finite).expect("ASCII was replaced by ASCII").into()
}

struct Members<'m, 'a>(Member<'m, 'a>);

impl<'a> Visitor<'a> for Members<'_, 'a> {
    type Value = Result<(), Fault>;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<A: MapAccess<'a>>(self, mut object: A) -> Result<Self::Value, A::Error> {
        let mut outcome = Ok(());
        while let Some((key, value)) = object.next_entry::<&RawValue, &RawValue>()? {
            let key = unquote(key.get()).map_err(serde::de::Error::custom)?;
            outcome = outcome.and_then(|()| self.0(&key, value.get()));
        }
        Ok(outcome)
    }
}

fn unquote(string: &str) -> serde_json::Result<Cow<'_, str>> {
    if string.as_bytes().contains(&b'\\') {
        serde_json::from_str::<String>(string).map(Cow::Owned)
    } else {
        Ok(Cow::Borrowed(&string[1..string.len() - 1]))
    }
}

/// The parser's words, without its line number, which counts from the row's start.
fn explain(error: &serde_json::Error) -> String {
    let message = error.to_string();
    message.rsplit_once(" at line ").map_or(&*message, |(words, _)| words).into()
}
