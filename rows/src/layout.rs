//! Where each column lies in a row.
//!
//! A row is a whole number of 8-byte words:
//!
//! ```text
//!                 |<----------------- key ----------------->|
//! +---------------+-----------+------------+-----------+----+----------------+-----------+----+
//! | payload texts | key texts | key values | NULL bits | 00 | payload values | NULL bits | 00 |
//! +---------------+-----------+------------+-----------+----+----------------+-----------+----+
//! |<-- may hold pointers ---->|<------------------------ plain bytes ------------------------>|
//! ```
//!
//! A NULL's value and all padding are zero. So the key is one run of words that can be hashed and
//! compared without a look at its types, and everything after the texts is safe to overwrite.

use std::cmp::Reverse;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use arrow::compute::SortOptions;
use arrow::datatypes::{DataType, FieldRef, IntervalUnit};
use arrow::row::{RowConverter, SortField};

use crate::convert::{StandIn, depth, value_type};
use crate::store::ROW_AREA_BYTES;
use crate::text::Text;
use crate::{Error, Result};

/// Wider fixed-size values go to the heap.
const MOST_INLINE_BYTES: i32 = 1024;

/// Arrow recurses into nested types, and deeper ones could overflow a stack.
const MOST_DEPTH: usize = 64;

/// How a column is stored, which also says how its values are ordered.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    /// Little-endian two's complement: integers, decimals, dates and times.
    Signed,
    /// Little-endian, and booleans as one byte.
    Unsigned,
    /// IEEE 754, of 4 or 8 bytes.
    Float,
    /// A fixed number of bytes, in byte order.
    Bytes,
    /// A [`Text`], in byte order. Nested and rare types are texts too, encoded by arrow-row.
    Text,
}

/// One column's place in the row.
#[derive(Clone, Copy, Debug)]
pub struct Column {
    /// How it is stored.
    pub kind: Kind,
    /// Its first byte.
    pub offset: usize,
    /// Its size in bytes.
    pub width: usize,
    /// The byte that holds its NULL bit.
    pub null_byte: usize,
    /// That bit, which is set for NULL. Zero if the column has no NULLs.
    pub null_mask: u8,
}

/// The shape of a row, computed from Arrow fields at run time.
#[derive(Debug)]
pub struct Layout {
    fields: Vec<FieldRef>,
    columns: Vec<Column>,
    encoders: Vec<Option<RowConverter>>,
    stand_ins: Vec<Option<StandIn>>,
    shape: Shape,
    key_words: usize,
    has_padding: bool,
    may_hold_offsets: AtomicBool,
}

/// The numbers that every access to a row needs. Views carry a copy, which a loop can keep in registers.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Shape {
    pub(crate) words: u32,
    pub(crate) texts: u32,
    pub(crate) first_key_word: u32,
    pub(crate) key_texts: u32,
}

impl Layout {
    /// Rows of `fields`, of which the first `key_count` make the key.
    pub fn new(fields: Vec<FieldRef>, key_count: usize) -> Result<Arc<Self>> {
        let (mut columns, mut encoders, mut nullable) = (Vec::new(), Vec::new(), Vec::new());
        let mut stand_ins = Vec::new();
        for field in &fields {
            if depth(field.data_type(), MOST_DEPTH + 1) > MOST_DEPTH {
                let name = field.name();
                return Err(Error::Invalid(format!(
                    "column {name:?} is nested more than {MOST_DEPTH} deep: leave it out"
                )));
            }
            let stand_in = StandIn::of(field);
            let field = stand_in.as_ref().map_or(field, StandIn::field);
            let native = native_storage(value_type(field.data_type()));
            let (kind, width) = native.unwrap_or((Kind::Text, size_of::<Text>()));
            columns.push(Column { kind, offset: 0, width, null_byte: 0, null_mask: 0 });
            encoders.push(native.map_or_else(|| encoder(field).map(Some), |_| Ok(None))?);
            // A dictionary or a run can hold a NULL that the array itself does not count.
            nullable
                .push(field.is_nullable() || native.is_none() || value_type(field.data_type()) != field.data_type());
            stand_ins.push(stand_in);
        }
        let (keys, payload) = columns.split_at_mut(key_count);
        let key_start = place_texts(payload, 0);
        let texts_end = place_texts(keys, key_start);
        let key_end = place_values(keys, &nullable[..key_count], texts_end);
        let bytes = place_values(payload, &nullable[key_count..], key_end).max(8);
        if bytes > ROW_AREA_BYTES {
            let advice = "select fewer columns (a string takes 16 bytes)";
            return Err(Error::Invalid(format!(
                "a row takes {bytes} bytes, but the limit is {ROW_AREA_BYTES}: {advice}"
            )));
        }
        Ok(Arc::new(Self {
            has_padding: columns.iter().map(|column| column.width).sum::<usize>() < bytes,
            may_hold_offsets: AtomicBool::new(false),
            fields,
            columns,
            encoders,
            stand_ins,
            shape: Shape {
                words: (bytes / 8) as u32,
                texts: (texts_end / size_of::<Text>()) as u32,
                first_key_word: (key_start / 8) as u32,
                key_texts: ((texts_end - key_start) / size_of::<Text>()) as u32,
            },
            key_words: (key_end - key_start) / 8,
        }))
    }

    /// The Arrow fields, keys first.
    pub fn fields(&self) -> &[FieldRef] {
        &self.fields
    }

    /// Where each field lies.
    pub fn columns(&self) -> &[Column] {
        &self.columns
    }

    /// The length of a row in 8-byte words.
    #[inline]
    pub fn words(&self) -> usize {
        self.shape.words as usize
    }

    /// The length of a row in bytes.
    #[inline]
    pub fn row_bytes(&self) -> usize {
        self.words() * 8
    }

    /// How many texts a row starts with.
    #[inline]
    pub fn texts(&self) -> usize {
        self.shape.texts as usize
    }

    /// The length of the key in words.
    #[inline]
    pub fn key_words(&self) -> usize {
        self.key_words
    }

    /// How many texts the key starts with.
    #[inline]
    pub(crate) fn key_texts(&self) -> usize {
        self.shape.key_texts as usize
    }

    #[inline]
    pub(crate) fn shape(&self) -> Shape {
        self.shape
    }

    /// Whether some bytes belong to no value.
    pub(crate) fn has_padding(&self) -> bool {
        self.has_padding
    }

    /// Says that such rows will be put on pages with offsets in place of pointers.
    pub(crate) fn expect_offsets(&self) {
        self.may_hold_offsets.store(true, Relaxed);
    }

    pub(crate) fn may_hold_offsets(&self) -> bool {
        self.may_hold_offsets.load(Relaxed)
    }

    pub(crate) fn stand_in(&self, column: usize) -> Option<&StandIn> {
        self.stand_ins[column].as_ref()
    }

    /// The field as rows hold it.
    pub(crate) fn stored_field(&self, column: usize) -> &FieldRef {
        self.stand_in(column).map_or(&self.fields[column], StandIn::field)
    }

    pub(crate) fn encoder(&self, column: usize) -> Option<&RowConverter> {
        self.encoders[column].as_ref()
    }

    /// Whether a column is stored in arrow-row's encoding.
    pub(crate) fn is_encoded(&self, column: usize) -> bool {
        self.encoders[column].is_some()
    }
}

fn native_storage(data_type: &DataType) -> Option<(Kind, usize)> {
    use DataType::*;
    let kind = match data_type {
        Boolean => return Some((Kind::Unsigned, 1)),
        Utf8 | LargeUtf8 | Utf8View | Binary | LargeBinary | BinaryView => {
            return Some((Kind::Text, size_of::<Text>()));
        }
        &FixedSizeBinary(width @ 1..=MOST_INLINE_BYTES) => return Some((Kind::Bytes, width as usize)),
        UInt8 | UInt16 | UInt32 | UInt64 => Kind::Unsigned,
        Float32 | Float64 => Kind::Float,
        Int8 | Int16 | Int32 | Int64 | Decimal32(..) | Decimal64(..) | Decimal128(..) => Kind::Signed,
        Date32 | Date64 | Time32(_) | Time64(_) | Timestamp(..) | Duration(_) => Kind::Signed,
        Interval(IntervalUnit::YearMonth) => Kind::Signed,
        _ => return None,
    };
    Some((kind, data_type.primitive_width()?))
}

fn encoder(field: &FieldRef) -> Result<RowConverter> {
    // Inside a nested value, NULL is greater than everything else.
    let order = SortOptions { descending: false, nulls_first: false };
    let encoded = SortField::new_with_options(value_type(field.data_type()).clone(), order);
    RowConverter::new(vec![encoded]).map_err(|error| Error::UnsupportedType {
        column: field.name().clone(),
        data_type: field.data_type().clone(),
        reason: format!("Arrow cannot turn that into rows ({error}): leave the column out"),
    })
}

fn place_texts(columns: &mut [Column], mut offset: usize) -> usize {
    for column in columns.iter_mut().filter(|column| column.kind == Kind::Text) {
        column.offset = offset;
        offset += column.width;
    }
    offset
}

/// Places values, widest first so that they are aligned, then NULL bits. Returns the next word's offset.
fn place_values(columns: &mut [Column], nullable: &[bool], mut offset: usize) -> usize {
    let mut values: Vec<_> = columns.iter_mut().filter(|column| column.kind != Kind::Text).collect();
    values.sort_by_key(|column| Reverse(column.width.trailing_zeros()));
    for column in values {
        column.offset = offset;
        offset += column.width;
    }
    let mut bits = 0_usize;
    for (column, _) in columns.iter_mut().zip(nullable).filter(|&(_, &nullable)| nullable) {
        (column.null_byte, column.null_mask) = (offset + bits / 8, 1 << (bits % 8));
        bits += 1;
    }
    (offset + bits.div_ceil(8)).next_multiple_of(8)
}
