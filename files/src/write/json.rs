//! Rows as JSON objects, one on each line.

use std::io::Write;
use std::sync::Arc;

use arrow_json::writer::{EncoderFactory, EncoderOptions, NullableEncoder, make_encoder};
use pagestore_rows::arrow::array::{Array, AsArray, Float64Array, RecordBatch, StringViewArray, new_empty_array};
use pagestore_rows::arrow::compute::cast;
use pagestore_rows::arrow::datatypes::{DataType, FieldRef, SchemaRef};
use pagestore_rows::arrow::error::ArrowError;
use pagestore_rows::arrow::util::display::ArrayFormatter;
use pagestore_rows::{Error, Result};

use super::formatter;
use super::text::{Encoder, RowEncoder};
use crate::labels::JSON;
use crate::types::extension;

pub(super) struct JsonEncoder {
    schema: SchemaRef,
    /// What stands before each value, such as `,"price":`.
    openings: Vec<Vec<u8>>,
    options: EncoderOptions,
}

impl JsonEncoder {
    pub(super) fn new(schema: SchemaRef) -> Result<Self> {
        let options = EncoderOptions::default().with_explicit_nulls(true).with_encoder_factory(Arc::new(Exceptions));
        let mut openings = Vec::new();
        for field in schema.fields() {
            if make_encoder(field, &new_empty_array(field.data_type()), &options).is_err() {
                let (column, data_type) = (field.name().clone(), field.data_type().clone());
                let reason = "JSON cannot hold that: choose another format, or leave the column out".into();
                return Err(Error::UnsupportedType { column, data_type, reason });
            }
            let mut opening = if openings.is_empty() { Vec::new() } else { vec![b','] };
            push_json_string(&mut opening, field.name());
            opening.push(b':');
            openings.push(opening);
        }
        Ok(Self { schema, openings, options })
    }
}

impl Encoder for JsonEncoder {
    fn rows_of<'a>(&'a self, batch: &'a RecordBatch) -> Result<RowEncoder<'a>> {
        let columns = self.schema.fields().iter().zip(batch.columns());
        let columns =
            columns.map(|(field, array)| Ok((make_encoder(field, array, &self.options)?, array.logical_nulls())));
        let mut columns = columns.collect::<Result<Vec<_>>>()?;
        Ok(Box::new(move |row, text| {
            text.push(b'{');
            for ((values, nulls), opening) in columns.iter_mut().zip(&self.openings) {
                text.extend_from_slice(opening);
                if nulls.as_ref().is_some_and(|nulls| nulls.is_null(row)) {
                    text.extend_from_slice(b"null")
                } else {
                    values.encode(row, text)
                }
            }
            text.extend_from_slice(b"}\n");
            Ok(())
        }))
    }
}

pub(crate) fn push_json_string(text: &mut Vec<u8>, string: &str) {
    serde_json::to_writer(text, string).expect("a vector takes any bytes");
}

/// The columns that Arrow's own encoders would change.
#[derive(Debug)]
struct Exceptions;

/// Strings that are JSON themselves.
struct Verbatim {
    texts: StringViewArray,
    are_checked: bool,
}

/// Values that are written as strings, with the text that CSV has.
struct Shown<'a>(ArrayFormatter<'a>);

/// JSON has no NaN or infinity. Arrow writes `null` for them, and this writes their names as strings.
struct Floats<'a>(Float64Array, NullableEncoder<'a>);

impl EncoderFactory for Exceptions {
    fn make_default_encoder<'a>(
        &self,
        field: &'a FieldRef,
        array: &'a dyn Array,
        _: &'a EncoderOptions,
    ) -> Result<Option<NullableEncoder<'a>>, ArrowError> {
        static USUAL: std::sync::LazyLock<EncoderOptions> = std::sync::LazyLock::new(EncoderOptions::default);
        let encoder: Box<dyn arrow_json::Encoder> = match array.data_type() {
            strings if strings.is_string() && extension::is(field, extension::JSON) => {
                let texts = cast(array, &DataType::Utf8View)?.as_string_view().clone();
                Box::new(Verbatim { texts, are_checked: JSON.is_on(field) })
            }
            DataType::FixedSizeBinary(_) if extension::is(field, extension::UUID) => {
                Box::new(Shown(formatter(field, array)?))
            }
            times if times.is_temporal() => Box::new(Shown(formatter(field, array)?)),
            floats if floats.is_floating() => Box::new(Floats(
                cast(array, &DataType::Float64)?.as_primitive().clone(),
                make_encoder(field, array, &USUAL)?,
            )),
            _ => return Ok(None),
        };
        Ok(Some(NullableEncoder::new(encoder, array.nulls().cloned())))
    }
}

impl arrow_json::Encoder for Verbatim {
    fn encode(&mut self, row: usize, text: &mut Vec<u8>) {
        let value = self.texts.value(row);
        if !self.are_checked && serde_json::from_str::<serde::de::IgnoredAny>(value).is_err() {
            return push_json_string(text, value);
        }
        // In JSON a line end is only white space, but here it would end the row.
        text.extend(value.bytes().map(|byte| if matches!(byte, b'\n' | b'\r') { b' ' } else { byte }));
    }
}

impl arrow_json::Encoder for Shown<'_> {
    fn encode(&mut self, row: usize, text: &mut Vec<u8>) {
        write!(text, "\"{}\"", self.0.value(row)).expect("every time has a text, and a vector takes any bytes");
    }
}

impl arrow_json::Encoder for Floats<'_> {
    fn encode(&mut self, row: usize, text: &mut Vec<u8>) {
        match self.0.value(row) {
            f64::INFINITY => push_json_string(text, "Infinity"),
            f64::NEG_INFINITY => push_json_string(text, "-Infinity"),
            value if value.is_nan() => push_json_string(text, "NaN"),
            _ => self.1.encode(row, text),
        }
    }
}
