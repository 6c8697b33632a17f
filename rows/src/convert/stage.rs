//! Arrow arrays into rows, a cache-sized chunk at a time.
//!
//! Staged rows borrow their long strings from the arrays. Whoever keeps a row copies those as well.
#![allow(unsafe_code)]

use std::ops::Range;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, ByteView, GenericByteArray, GenericByteViewArray};
use arrow::buffer::{BooleanBuffer, Buffer, NullBuffer};
use arrow::compute::take;
use arrow::datatypes::{ArrowNativeType, ByteArrayType, ByteViewType, DataType};

use super::BATCH_BYTES;
use crate::row::{Column, ColumnKind, Layout, MAX_INLINE, RawString, Rows, describe};
use crate::types::value_type;
use crate::{Error, Result};

const CHUNK_BYTES: usize = 64 << 10;
const MAX_CHUNK_ROWS: usize = 2048;

/// Arrow's offsets of 32 bits must be able to hold any one value.
const MAX_VALUE_BYTES: usize = i32::MAX as usize;

/// A worker's buffer for turning batches into rows.
pub struct Stage {
    layout: Arc<Layout>,
    words: Vec<u64>,
    /// Encoding can make a column far larger, so only so many rows are encoded at once.
    encoded_rows: usize,
}

/// One column of a batch, in a form that can be copied chunk by chunk.
struct Prepared {
    values: Values,
    nulls: Option<NullBuffer>,
}

enum Values {
    Plain(Buffer),
    Booleans(BooleanBuffer),
    Strings { array: ArrayRef, keys: Option<Vec<usize>> },
}

impl Stage {
    /// A stage for rows of `layout`.
    pub fn new(layout: &Arc<Layout>) -> Self {
        let rows = (CHUNK_BYTES / layout.row_bytes()).clamp(1, MAX_CHUNK_ROWS);
        Self { layout: layout.clone(), words: vec![0; rows * layout.words()], encoded_rows: 1 }
    }

    /// Makes chunks of at most so many rows.
    pub fn limit_chunks(mut self, rows: usize) -> Self {
        self.words.truncate(rows.max(1) * self.layout.words());
        self
    }

    /// Calls `each` with every chunk of the `len` rows of `arrays`, and with the index of its first row.
    ///
    /// There is one array for each field. A string may come in any of Arrow's encodings. The rows borrow their long
    /// strings from the arrays, and last only for the call.
    ///
    /// # Errors
    /// Those of `each`, or if an array has another type than its field.
    ///
    /// # Panics
    /// Unless there is one array of `len` values for each field.
    pub fn for_each_chunk(
        &mut self,
        arrays: &[ArrayRef],
        len: usize,
        mut each: impl FnMut(Rows<'_>, usize) -> Result<()>,
    ) -> Result<()> {
        assert!(arrays.len() == self.layout.columns().len() && arrays.iter().all(|array| array.len() == len));
        if !(0..arrays.len()).any(|index| self.layout.is_encoded(index)) {
            return self.stage(arrays, len, &mut each).map(drop);
        }
        let mut first = 0;
        while first < len {
            let rows = self.encoded_rows.min(len - first);
            let slices: Vec<_> = arrays.iter().map(|array| array.slice(first, rows)).collect();
            let bytes = self.stage(&slices, rows, &mut |rows, start| each(rows, first + start))?;
            // Aim at a batch's bytes next time, but grow slowly: the next values may be longer.
            self.encoded_rows = (BATCH_BYTES * rows / bytes.max(1)).clamp(1, (4 * self.encoded_rows).min(BATCH_BYTES));
            first += rows;
        }
        Ok(())
    }

    /// Returns how many bytes the encoded columns came to.
    fn stage(
        &mut self,
        arrays: &[ArrayRef],
        len: usize,
        each: &mut impl FnMut(Rows<'_>, usize) -> Result<()>,
    ) -> Result<usize> {
        let (layout, chunk_rows) = (&*self.layout, self.words.len() / self.layout.words());
        let prepared = arrays.iter().enumerate().map(|(index, array)| prepare(layout, index, array));
        let prepared = prepared.collect::<Result<Vec<_>>>()?;
        for start in (0..len).step_by(chunk_rows) {
            let range = start..len.min(start + chunk_rows);
            let words = &mut self.words[..range.len() * layout.words()];
            // Keys are compared as words, so the bytes between values must be zero.
            if layout.has_padding() {
                words.fill(0);
            }
            for (index, (&column, prepared)) in layout.columns().iter().zip(&prepared).enumerate() {
                let mut cells = Cells { rows: bytemuck::cast_slice_mut(words), row_bytes: layout.row_bytes(), column };
                cells.fill(&prepared.values, range.clone());
                if let Some(nulls) = &prepared.nulls {
                    cells.mark_nulls(
                        &nulls.slice(start, range.len()),
                        if layout.is_encoded(index) { 0 } else { column.width },
                    );
                }
            }
            // SAFETY: every string was just written from an array of its column's type in `prepared`.
            each(unsafe { Rows::new(layout, words) }, start)?;
        }
        let encoded_bytes = |(index, prepared): (usize, &Prepared)| match &prepared.values {
            Values::Strings { array, .. } if layout.is_encoded(index) => array.get_buffer_memory_size(),
            _ => 0,
        };
        Ok(prepared.iter().enumerate().map(encoded_bytes).sum())
    }
}

fn prepare(layout: &Layout, index: usize, array: &ArrayRef) -> Result<Prepared> {
    let (field, column) = (layout.stored_field(index), layout.columns()[index]);
    // An array of another type is refused below.
    let stand_in = layout.stand_in(index).filter(|_| array.data_type() == layout.fields()[index].data_type());
    let array = &stand_in.map_or_else(|| Ok(array.clone()), |stand_in| stand_in.encode(array))?;
    let (expected, found) = (value_type(field.data_type()), value_type(array.data_type()));
    let unfit =
        |reason: String| Error::UnsupportedType { column: field.name().clone(), data_type: found.clone(), reason };
    if found != expected && !(found.is_string() && expected.is_string()) {
        return Err(unfit(format!("the stream's schema says {expected}")));
    }
    let nulls = array.logical_nulls().filter(|nulls| nulls.null_count() > 0);
    if nulls.is_some() && column.null_mask == 0 {
        return Err(unfit("it has NULLs, which the stream's schema rules out".into()));
    }

    let (mut array, mut keys) = (array.clone(), None);
    while let Some(dictionary) = array.as_any_dictionary_opt() {
        let values = dictionary.values();
        // Looking strings up one by one avoids a copy that could be far larger than the batch.
        if column.kind == ColumnKind::String
            && !layout.is_encoded(index)
            && values.data_type() == found
            && !values.is_empty()
        {
            (array, keys) = (values.clone(), Some(dictionary.normalized_keys()));
        } else {
            array = take(values, dictionary.keys(), None)?;
        }
    }
    if let Some(encoder) = layout.encoder(index) {
        array = Arc::new(encoder.convert_columns(&[array])?.try_into_binary()?);
    }
    let values = match (column.kind, array.data_type()) {
        (ColumnKind::String, _) if longest_value(&array) > MAX_VALUE_BYTES => {
            return Err(unfit("one of its values is longer than the limit of 2 GiB".into()));
        }
        (ColumnKind::String, _) => Values::Strings { array, keys },
        (_, DataType::Boolean) => Values::Booleans(array.as_boolean().values().clone()),
        _ => {
            let data = array.to_data();
            Values::Plain(data.buffers()[0].slice(data.offset() * column.width))
        }
    };
    Ok(Prepared { values, nulls })
}

/// An upper bound, which is exact if it is near the limit.
fn longest_value(array: &ArrayRef) -> usize {
    let offsets = match array.data_type() {
        DataType::LargeUtf8 => array.as_string::<i64>().offsets(),
        DataType::LargeBinary => array.as_binary::<i64>().offsets(),
        _ => return MAX_VALUE_BYTES,
    };
    match offsets[offsets.len() - 1] as usize {
        total @ ..=MAX_VALUE_BYTES => total,
        _ => offsets.lengths().max().unwrap_or(0),
    }
}

/// One column of the rows being staged.
struct Cells<'a> {
    rows: &'a mut [u8],
    row_bytes: usize,
    column: Column,
}

impl Cells<'_> {
    fn fill(&mut self, values: &Values, range: Range<usize>) {
        match values {
            Values::Plain(bytes) => self.plain(&bytes[range.start * self.column.width..range.end * self.column.width]),
            Values::Booleans(bits) => self.put(range.map(|index| [u8::from(bits.value(index))])),
            Values::Strings { array, keys: None } => self.strings(array, range),
            Values::Strings { array, keys: Some(keys) } => self.strings(array, keys[range].iter().copied()),
        }
    }

    fn plain(&mut self, bytes: &[u8]) {
        match self.column.width {
            width if width == self.row_bytes => self.rows.copy_from_slice(bytes),
            1 => self.put(bytes.as_chunks::<1>().0.iter().copied()),
            2 => self.put(bytes.as_chunks::<2>().0.iter().copied()),
            4 => self.put(bytes.as_chunks::<4>().0.iter().copied()),
            8 => self.put(bytes.as_chunks::<8>().0.iter().copied()),
            16 => self.put(bytes.as_chunks::<16>().0.iter().copied()),
            24 => self.put(bytes.as_chunks::<24>().0.iter().copied()),
            40 => self.put(bytes.as_chunks::<40>().0.iter().copied()),
            32 => self.put(bytes.as_chunks::<32>().0.iter().copied()),
            width => {
                for (row, value) in self.rows.chunks_exact_mut(self.row_bytes).zip(bytes.chunks_exact(width)) {
                    row[self.column.offset..][..width].copy_from_slice(value);
                }
            }
        }
    }

    fn strings(&mut self, array: &ArrayRef, indexes: impl Iterator<Item = usize>) {
        match array.data_type() {
            DataType::Utf8View => self.views(array.as_string_view(), indexes),
            DataType::BinaryView => self.views(array.as_binary_view(), indexes),
            DataType::Utf8 => self.offsets(array.as_string::<i32>(), indexes),
            DataType::LargeUtf8 => self.offsets(array.as_string::<i64>(), indexes),
            DataType::LargeBinary => self.offsets(array.as_binary::<i64>(), indexes),
            _ => self.offsets(array.as_binary::<i32>(), indexes),
        }
    }

    fn views<T: ByteViewType>(&mut self, array: &GenericByteViewArray<T>, indexes: impl Iterator<Item = usize>) {
        let (views, buffers) = (&array.views()[..], array.data_buffers());
        if buffers.is_empty() {
            return self.put(indexes.map(|index| views[index].to_le_bytes()));
        }
        self.put_strings(indexes.map(|index| {
            let (raw, view) = (views[index], ByteView::from(views[index]));
            let is_long = view.length as usize > MAX_INLINE;
            let buffer = &buffers[std::hint::select_unpredictable(is_long, view.buffer_index as usize, 0)];
            let pointer = buffer.as_ptr().expose_provenance() as u64 + u64::from(view.offset);
            [raw as u64, std::hint::select_unpredictable(is_long, pointer, (raw >> 64) as u64)]
        }));
    }

    fn offsets<T: ByteArrayType>(&mut self, array: &GenericByteArray<T>, indexes: impl Iterator<Item = usize>) {
        let (offsets, bytes) = (array.value_offsets(), array.value_data());
        self.put_strings(indexes.map(|index| {
            let (start, end) = (offsets[index].as_usize(), offsets[index + 1].as_usize());
            describe(bytes, start, end - start)
        }));
    }

    #[inline(always)]
    fn put_strings(&mut self, strings: impl Iterator<Item = RawString>) {
        self.put(strings.map(bytemuck::cast::<RawString, [u8; 16]>));
    }

    #[inline(always)]
    fn put<const WIDTH: usize>(&mut self, values: impl Iterator<Item = [u8; WIDTH]>) {
        let offset = self.column.offset;
        for (row, value) in self.rows.chunks_exact_mut(self.row_bytes).zip(values) {
            row[offset..offset + WIDTH].copy_from_slice(&value);
        }
    }

    /// Sets the NULL bits, and erases `erased` bytes of whatever the array held under each NULL.
    fn mark_nulls(&mut self, nulls: &NullBuffer, erased: usize) {
        for index in (!nulls.inner()).set_indices() {
            let row = &mut self.rows[index * self.row_bytes..];
            row[self.column.null_byte] |= self.column.null_mask;
            row[self.column.offset..][..erased].fill(0);
        }
    }
}
