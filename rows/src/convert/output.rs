//! Rows into Arrow arrays. The arrays own their bytes, so the pages can go.
#![allow(unsafe_code)]

use std::hint::select_unpredictable;
use std::sync::Arc;

use arrow::array::{ArrayData, ArrayRef, BooleanArray, RecordBatch, make_array};
use arrow::buffer::{BooleanBuffer, Buffer, NullBuffer};
use arrow::datatypes::{ArrowNativeType, DataType, SchemaRef};
use bytemuck::Pod;

use super::{BATCH_BYTES, batch_of, for_each_cut};
use crate::row::{Column, ColumnKind, Layout, Rows, copy_long};
use crate::types::dictionaries::{max_rows, with_dictionaries};
use crate::types::{fixed_list_bytes, value_type};
use crate::{Error, Result};

const MAX_BATCH_ROWS: usize = 8192;

impl Layout {
    /// The most rows to turn into one batch.
    pub fn batch_rows(&self) -> usize {
        let capacities = (0..self.fields().len()).map(|index| max_rows(self.stored_field(index).data_type()));
        let lists = self.fields().iter().map(|field| fixed_list_bytes(field.data_type()));
        capacities.fold(
            (BATCH_BYTES / lists.fold(self.row_bytes(), usize::saturating_add)).clamp(1, MAX_BATCH_ROWS),
            usize::min,
        )
    }
}

impl<'a> Rows<'a> {
    /// Calls `each` with runs of the rows that are few and short enough for a batch.
    pub fn for_each_batch(self, mut each: impl FnMut(Rows<'a>) -> Result<()>) -> Result<()> {
        self.chunks(self.layout().batch_rows()).try_for_each(|rows| {
            for_each_cut(0..rows.len(), &|range| rows.slice(range).heap_bytes(), &mut |range, _| {
                each(rows.slice(range))
            })
        })
    }

    /// As many of the first rows as are few and short enough for a batch, and at least one.
    pub(crate) fn first_batch(self) -> Self {
        let mut rows = self.slice(0..self.len().min(self.layout().batch_rows()));
        while rows.len() > 1 && rows.heap_bytes() > BATCH_BYTES {
            rows = rows.slice(0..rows.len() / 2);
        }
        rows
    }

    /// The column at `index` as an array of its field's type.
    pub fn to_array(self, index: usize) -> Result<ArrayRef> {
        let field = self.layout().stored_field(index);
        let array = with_dictionaries(self.array_of_type(index, value_type(field.data_type()))?, field)?;
        match self.layout().stand_in(index) {
            Some(stand_in) => stand_in.decode(&array),
            None => Ok(array),
        }
    }

    /// The first columns, as many as `schema` has fields, as a batch. Call it with the runs of
    /// [`for_each_batch`](Self::for_each_batch), so that no batch is too large.
    pub fn to_batch(self, schema: &SchemaRef) -> Result<RecordBatch> {
        let arrays = (0..schema.fields().len()).map(|index| self.to_array(index));
        batch_of(schema, arrays.collect::<Result<_>>()?, self.len())
    }

    fn array_of_type(self, index: usize, data_type: &DataType) -> Result<ArrayRef> {
        let column = &self.layout().columns()[index];
        if let Some(encoder) = self.layout().encoder(index) {
            let parser = encoder.parser();
            let decoded = encoder.convert_rows(self.iter().map(|row| parser.parse(row.string(column).bytes())))?;
            return Ok(decoded[0].clone());
        }
        let nulls = (column.null_mask != 0)
            .then(|| NullBuffer::new(BooleanBuffer::collect_bool(self.len(), |row| !self.get(row).is_null(column))))
            .filter(|nulls| nulls.null_count() > 0);
        let buffers = match (data_type, column.kind) {
            (DataType::Boolean, _) => {
                let values =
                    BooleanBuffer::collect_bool(self.len(), |row| self.get(row).value::<u8>(column.offset) != 0);
                return Ok(Arc::new(BooleanArray::new(values, nulls)));
            }
            (DataType::Utf8View | DataType::BinaryView, _) => self.views(column)?,
            (DataType::Utf8 | DataType::Binary, _) => self.offsets::<i32>(column)?,
            (_, ColumnKind::String) => self.offsets::<i64>(column)?,
            _ => vec![self.plain(column)],
        };
        let data = ArrayData::builder(data_type.clone()).len(self.len()).nulls(nulls).buffers(buffers);
        // SAFETY: the buffers have the type's shape, and a string column's strings came from strings.
        Ok(make_array(unsafe { data.build_unchecked() }))
    }

    fn plain(self, column: &Column) -> Buffer {
        match column.width {
            8 if self.layout().words() == 1 => Buffer::from_vec(self.words().to_vec()),
            1 => self.values::<u8>(column),
            2 => self.values::<u16>(column),
            4 => self.values::<u32>(column),
            8 => self.values::<u64>(column),
            16 => self.values::<i128>(column),
            24 => self.words_of::<3>(column),
            32 => self.words_of::<4>(column),
            40 => self.words_of::<5>(column),
            width => {
                let mut bytes = Vec::with_capacity(self.len() * width);
                self.iter().for_each(|row| bytes.extend_from_slice(&row.bytes()[column.offset..][..width]));
                Buffer::from_vec(bytes)
            }
        }
    }

    fn values<T: ArrowNativeType + Pod>(self, column: &Column) -> Buffer {
        let offset = column.offset;
        Buffer::from_vec(self.iter().map(|row| row.value::<T>(offset)).collect::<Vec<T>>())
    }

    fn words_of<const WORDS: usize>(self, column: &Column) -> Buffer {
        let offset = column.offset;
        let values: Vec<[u64; WORDS]> = self.iter().map(|row| row.value(offset)).collect();
        Buffer::from_vec(values.into_flattened())
    }

    fn views(self, column: &Column) -> Result<Vec<Buffer>> {
        // One pass copies the short strings and lists the long ones, without a branch between the two.
        // A string that the row before points to as well, as in a join on a clustered key, is copied once.
        let (mut long, mut long_count, mut total) = (vec![0_u32; self.len()], 0, 0);
        let (mut previous, mut offset) = ([0; 2], 0);
        let views = self.iter().zip(0..).map(|(row, index)| {
            let string = row.string(column);
            let ([head, tail], is_long) = (string.raw(), string.heap_len() > 0);
            let is_new = is_long & ((head != previous[0]) | (tail != previous[1]));
            (previous, offset) = ([head, tail], select_unpredictable(is_new, total, offset));
            let tail = select_unpredictable(is_long, (offset as u64) << 32, tail);
            long[long_count] = index;
            long_count += usize::from(is_new);
            total += select_unpredictable(is_new, string.len(), 0);
            u128::from(tail) << 64 | u128::from(head)
        });
        let views = Buffer::from_vec(views.collect::<Vec<u128>>());
        if total == 0 {
            return Ok(vec![views]);
        }
        i32::try_from(total).map_err(|_| too_long())?;

        let (mut bytes, long) = (Vec::<u8>::with_capacity(total), &long[..long_count]);
        let mut to = bytes.as_mut_ptr();
        for (done, &index) in long.iter().enumerate() {
            if let Some(&later) = long.get(done + 32) {
                self.get(later as usize).string(column).prefetch();
            }
            let string = self.get(index as usize).string(column);
            // SAFETY: the string is long, and `bytes` has room for all the listed strings.
            unsafe { copy_long(string, to) };
            to = to.wrapping_add(string.len());
        }
        // SAFETY: the listed strings, of `total` bytes together, have been written one after the other.
        unsafe { bytes.set_len(total) };
        Ok(vec![views, Buffer::from_vec(bytes)])
    }

    fn offsets<O: ArrowNativeType>(self, column: &Column) -> Result<Vec<Buffer>> {
        let strings = self.iter().map(|row| row.string(column));
        let total: usize = strings.clone().inspect(|string| string.prefetch()).map(|string| string.len()).sum();
        O::from_usize(total).ok_or_else(too_long)?;
        let (mut offsets, mut bytes) = (Vec::with_capacity(self.len() + 1), Vec::with_capacity(total));
        offsets.push(O::usize_as(0));
        offsets.extend(strings.map(|string| {
            bytes.extend_from_slice(string.bytes());
            O::usize_as(bytes.len())
        }));
        Ok(vec![Buffer::from_vec(offsets), Buffer::from_vec(bytes)])
    }
}

fn too_long() -> Error {
    Error::Invalid("a value is longer than the limit of 2 GiB".into())
}
