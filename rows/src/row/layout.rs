//! Where each column lies in a row.

use std::cmp::Reverse;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};

use arrow::compute::SortOptions;
use arrow::datatypes::{DataType, FieldRef, IntervalUnit};
use arrow::row::{RowConverter, SortField};

use super::{ROW_AREA_BYTES, RowString};
use crate::types::{StandIn, depth, value_type};
use crate::{Error, Result};

/// Wider fixed-size values go to the heap.
const MAX_INLINE_BYTES: i32 = 1024;

/// Arrow recurses into nested types, and deeper ones could overflow a stack.
const MAX_DEPTH: usize = 64;

/// What a string is taken to have on the heap. Most are inline and have nothing there.
const TYPICAL_HEAP_BYTES: usize = 16;

/// How a column is stored, which also says how its values are ordered.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ColumnKind {
    /// Little-endian two's complement: integers, decimals, dates and times.
    Signed,
    /// Little-endian, and booleans as one byte.
    Unsigned,
    /// IEEE 754, of 4 or 8 bytes.
    Float,
    /// A fixed number of bytes, in byte order.
    Bytes,
    /// A [`RowString`], in byte order. Nested and rare types are strings too, encoded by arrow-row.
    String,
}

/// One column's place in the row.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Column {
    /// How it is stored.
    pub kind: ColumnKind,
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
///
/// A row is a whole number of 8-byte words:
///
/// ```text
///                   |<------------------ key ------------------>|
/// +-----------------+-------------+------------+-----------+----+----------------+-----------+----+
/// | payload strings | key strings | key values | NULL bits | 00 | payload values | NULL bits | 00 |
/// +-----------------+-------------+------------+-----------+----+----------------+-----------+----+
/// |<---- may hold pointers ------>|<------------------------ plain bytes ------------------------>|
/// ```
///
/// A NULL's value and all padding are zero. So the key is one run of words that can be hashed and
/// compared without a look at its types, and everything after the strings is safe to overwrite.
///
/// Rows belong to the very layout that they were made with. Giving them to a list or a buffer with
/// another, even an equal one, panics.
#[derive(Debug)]
pub struct Layout {
    fields: Vec<FieldRef>,
    columns: Vec<Column>,
    encoders: Vec<Option<RowConverter>>,
    stand_ins: Vec<Option<Arc<StandIn>>>,
    /// Layouts with the same number have the same key.
    key_id: u64,
    /// The words after the key, in a row whose other fields are NULL or zero.
    empty_payload: Vec<u64>,
    shape: Shape,
    key_count: usize,
    key_words: usize,
    has_padding: bool,
    may_hold_offsets: AtomicBool,
}

/// The numbers that every access to a row needs. Views carry a copy, which a loop can keep in registers.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Shape {
    pub(crate) words: u32,
    pub(crate) strings: u32,
    pub(crate) first_key_word: u32,
    pub(crate) key_strings: u32,
}

impl Layout {
    /// Rows of `fields`, of which the first `key_count` make the key.
    ///
    /// Keys are equal if their bytes are, so pass floats through [`canonical_floats`](crate::types::canonical_floats).
    ///
    /// # Errors
    /// If there are fewer fields than keys, if a row would be wider than a page, or if a type cannot be stored.
    pub fn new(fields: Vec<FieldRef>, key_count: usize) -> Result<Arc<Self>> {
        static KEYS_NAMED: AtomicU64 = AtomicU64::new(0);
        Self::with_key(fields, key_count, KEYS_NAMED.fetch_add(1, Relaxed), &[])
    }

    /// Rows with this layout's key, and then `payload`. Keys can be compared and copied between the two.
    ///
    /// # Errors
    /// As for [`new`](Self::new).
    pub fn with_payload(&self, payload: impl IntoIterator<Item = FieldRef>) -> Result<Arc<Self>> {
        let fields = self.fields[..self.key_count].iter().cloned().chain(payload).collect();
        Self::with_key(fields, self.key_count, self.key_id, &self.stand_ins[..self.key_count])
    }

    fn with_key(
        fields: Vec<FieldRef>,
        key_count: usize,
        key_id: u64,
        key_stand_ins: &[Option<Arc<StandIn>>],
    ) -> Result<Arc<Self>> {
        if key_count > fields.len() {
            return Err(Error::Invalid(format!("a row of {} fields cannot have {key_count} keys", fields.len())));
        }
        let (mut columns, mut encoders, mut nullable) = (Vec::new(), Vec::new(), Vec::new());
        let mut stand_ins = Vec::new();
        for (index, field) in fields.iter().enumerate() {
            if depth(field.data_type(), MAX_DEPTH + 1) > MAX_DEPTH {
                let name = field.name();
                return Err(Error::Invalid(format!(
                    "column {name:?} is nested more than {MAX_DEPTH} deep: leave it out"
                )));
            }
            // The ranks of categories are counted as they come, so layouts with one key must count together.
            let stand_in = key_stand_ins.get(index).cloned().unwrap_or_else(|| StandIn::of(field).map(Arc::new));
            let field = stand_in.as_deref().map_or(field, StandIn::field);
            let native = native_storage(value_type(field.data_type()));
            let (kind, width) = native.unwrap_or((ColumnKind::String, size_of::<RowString>()));
            columns.push(Column { kind, offset: 0, width, null_byte: 0, null_mask: 0 });
            encoders.push(native.map_or_else(|| encoder(field).map(Some), |_| Ok(None))?);
            // A dictionary or a run can hold a NULL that the array itself does not count.
            nullable
                .push(field.is_nullable() || native.is_none() || value_type(field.data_type()) != field.data_type());
            stand_ins.push(stand_in);
        }
        let (keys, payload) = columns.split_at_mut(key_count);
        let key_start = place_strings(payload, 0);
        let strings_end = place_strings(keys, key_start);
        let key_end = place_values(keys, &nullable[..key_count], strings_end);
        let bytes = place_values(payload, &nullable[key_count..], key_end).max(8);
        if bytes > ROW_AREA_BYTES {
            let advice = "select fewer columns (a string takes 16 bytes)";
            return Err(Error::Invalid(format!(
                "a row takes {bytes} bytes, but the limit is {ROW_AREA_BYTES}: {advice}"
            )));
        }
        let mut empty_payload = vec![0_u64; (bytes - key_end) / 8];
        for column in payload.iter().filter(|column| column.null_mask != 0) {
            bytemuck::cast_slice_mut::<_, u8>(&mut empty_payload)[column.null_byte - key_end] |= column.null_mask;
        }
        Ok(Arc::new(Self {
            key_id,
            empty_payload,
            has_padding: columns.iter().map(|column| column.width).sum::<usize>() < bytes,
            may_hold_offsets: AtomicBool::new(false),
            fields,
            columns,
            encoders,
            stand_ins,
            shape: Shape {
                words: (bytes / 8) as u32,
                strings: (strings_end / size_of::<RowString>()) as u32,
                first_key_word: (key_start / 8) as u32,
                key_strings: ((strings_end - key_start) / size_of::<RowString>()) as u32,
            },
            key_count,
            key_words: (key_end - key_start) / 8,
        }))
    }

    /// The Arrow fields, keys first.
    pub fn fields(&self) -> &[FieldRef] {
        &self.fields
    }

    /// How many of the fields make the key.
    pub fn key_count(&self) -> usize {
        self.key_count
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

    /// A guess at what so many rows take with their strings, for planning before any has been seen.
    pub fn estimate_bytes(&self, rows: u64) -> usize {
        (rows as usize).saturating_mul(self.row_bytes() + self.strings() * TYPICAL_HEAP_BYTES)
    }

    /// How many strings a row starts with.
    #[inline]
    pub fn strings(&self) -> usize {
        self.shape.strings as usize
    }

    /// The length of the key in words.
    #[inline]
    pub fn key_words(&self) -> usize {
        self.key_words
    }

    #[inline]
    pub(crate) fn shape(&self) -> Shape {
        self.shape
    }

    #[inline]
    pub(crate) fn has_key_of(&self, other: &Layout) -> bool {
        self.key_id == other.key_id
    }

    #[inline]
    pub(crate) fn empty_payload(&self) -> &[u64] {
        &self.empty_payload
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
        self.stand_ins[column].as_deref()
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

fn native_storage(data_type: &DataType) -> Option<(ColumnKind, usize)> {
    use DataType::*;
    let kind = match data_type {
        Boolean => return Some((ColumnKind::Unsigned, 1)),
        Utf8 | LargeUtf8 | Utf8View | Binary | LargeBinary | BinaryView => {
            return Some((ColumnKind::String, size_of::<RowString>()));
        }
        &FixedSizeBinary(width @ 1..=MAX_INLINE_BYTES) => return Some((ColumnKind::Bytes, width as usize)),
        UInt8 | UInt16 | UInt32 | UInt64 => ColumnKind::Unsigned,
        Float32 | Float64 => ColumnKind::Float,
        Int8 | Int16 | Int32 | Int64 | Decimal32(..) | Decimal64(..) | Decimal128(..) => ColumnKind::Signed,
        Date32 | Date64 | Time32(_) | Time64(_) | Timestamp(..) | Duration(_) => ColumnKind::Signed,
        Interval(IntervalUnit::YearMonth) => ColumnKind::Signed,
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

fn place_strings(columns: &mut [Column], mut offset: usize) -> usize {
    for column in columns.iter_mut().filter(|column| column.kind == ColumnKind::String) {
        column.offset = offset;
        offset += column.width;
    }
    offset
}

/// Places values, widest first so that they are aligned, then NULL bits. Returns the next word's offset.
fn place_values(columns: &mut [Column], nullable: &[bool], mut offset: usize) -> usize {
    let mut values: Vec<_> = columns.iter_mut().filter(|column| column.kind != ColumnKind::String).collect();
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
