//! Values of four or eight bytes. Floats pass as integers with their bits.

use bytemuck::Pod;
use bytes::Bytes;
use pagestore_rows::arrow::array::{ArrayData, ArrayRef, make_array};
use pagestore_rows::arrow::buffer::{Buffer, NullBuffer};
use pagestore_rows::arrow::datatypes::{ArrowNativeType, DataType};
use pagestore_rows::cpu::gather;

use super::{Values, spread, take_front};

pub(super) struct Numbers<T> {
    data_type: DataType,
    dictionary: Vec<T>,
    present: Vec<T>,
}

impl<T: ArrowNativeType + Pod + Into<i64>> Numbers<T> {
    /// Unless `data_type` needs more than a change of width.
    pub(super) fn new(data_type: &DataType) -> Option<Self> {
        use DataType::*;
        let is_plain = match data_type {
            Int8 | Int16 | UInt8 | UInt16 => size_of::<T>() == 4,
            Decimal64(..) | Decimal128(..) => true,
            Interval(_) => false,
            other => other.primitive_width() == Some(size_of::<T>()),
        };
        is_plain.then(|| Self { data_type: data_type.clone(), dictionary: Vec::new(), present: Vec::new() })
    }
}

impl<T: ArrowNativeType + Pod + Into<i64>> Values for Numbers<T> {
    fn set_dictionary(&mut self, mut page: Bytes, count: usize) -> Option<()> {
        self.dictionary.clear();
        append(&mut self.dictionary, &mut page, count)
    }

    fn push_plain(&mut self, page: &mut Bytes, count: usize) -> Option<()> {
        append(&mut self.present, page, count)
    }

    fn push_coded(&mut self, codes: &[u32]) -> Option<()> {
        gather(&self.dictionary, codes, &mut self.present)
    }

    fn finish(&mut self, nulls: Option<NullBuffer>) -> Option<ArrayRef> {
        let values = spread(std::mem::take(&mut self.present), nulls.as_ref());
        let len = values.len();
        let wide = values.iter().map(|&value| value.into());
        let buffer = match self.data_type.primitive_width()? {
            same if same == size_of::<T>() => Buffer::from_vec(values),
            1 => Buffer::from_vec(wide.map(|value| value as i8).collect()),
            2 => Buffer::from_vec(wide.map(|value| value as i16).collect()),
            8 => Buffer::from_vec(wide.collect()),
            _ => Buffer::from_vec(wide.map(i128::from).collect()),
        };
        ArrayData::builder(self.data_type.clone()).len(len).nulls(nulls).add_buffer(buffer).build().ok().map(make_array)
    }
}

fn append<T: Pod>(values: &mut Vec<T>, page: &mut Bytes, count: usize) -> Option<()> {
    let bytes = take_front(page, count * size_of::<T>())?;
    values.extend(bytes.chunks_exact(size_of::<T>()).map(bytemuck::pod_read_unaligned::<T>));
    Some(())
}
