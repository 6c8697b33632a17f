//! One side's part of some output rows. Columns are made of it only when they are asked for.

use std::ops::Range;

use pagestore_rows::arrow::array::{Array, ArrayRef, AsArray, UInt32Array};
use pagestore_rows::arrow::datatypes::DataType;
use pagestore_rows::convert::select_rows;
use pagestore_rows::row::Rows;
use pagestore_rows::{Narrowing, Packing, Result};

/// Views are not copied, but whoever comes next may copy them. So they count with this part of their bytes.
const VIEW_DIVISOR: usize = 8;

pub(crate) enum Picked<'a> {
    /// With the side's packing, if it has one.
    Rows(Rows<'a>, Option<&'a Packing>),
    /// Neighbours in Arrow arrays, which pass without a copy.
    Slice(&'a [ArrayRef], Range<usize>),
    /// Any rows of Arrow arrays, each of which adds at most so many bytes to a batch.
    Taken(&'a [ArrayRef], UInt32Array, usize),
    /// Rows that each come several times in a row. Their values are made once.
    Repeated(Box<Picked<'a>>, Repeats),
    /// Rows that have codes in each field for which there is a narrowing.
    Coded(Box<Picked<'a>>, &'a [Option<Narrowing>]),
}

pub(crate) struct Repeats {
    /// For each row, the number of its run.
    runs: Vec<u32>,
    longest_run: usize,
}

impl Repeats {
    /// Those of `ids` and the id of each run, if they at least halve the rows.
    pub(crate) fn of(ids: &[u32]) -> Option<(Self, Vec<u32>)> {
        let changes = ids.windows(2).filter(|pair| pair[0] != pair[1]).count();
        let mut distinct = vec![*ids.first().filter(|_| 2 * changes < ids.len())?; changes + 1];
        let (mut run, mut length, mut longest_run) = (0, 0, 0);
        let mut last = ids[0];
        let run_of = |&id: &u32| {
            let is_new = id != std::mem::replace(&mut last, id);
            run += u32::from(is_new);
            distinct[run as usize] = id;
            length = std::hint::select_unpredictable(is_new, 1, length + 1);
            longest_run = longest_run.max(length);
            run
        };
        let runs = ids.iter().map(run_of).collect();
        Some((Self { runs, longest_run }, distinct))
    }

    fn runs_in(&self, rows: &Range<usize>) -> Range<usize> {
        self.runs[rows.start] as usize..self.runs[rows.end - 1] as usize + 1
    }

    /// The runs that `rows` are in, and the place of each row among those.
    fn within(&self, rows: Range<usize>) -> (Range<usize>, UInt32Array) {
        let runs = self.runs_in(&rows);
        (runs.clone(), UInt32Array::from_iter_values(self.runs[rows].iter().map(|run| run - runs.start as u32)))
    }
}

impl<'a> Picked<'a> {
    pub(crate) fn of_arrays(arrays: &'a [ArrayRef], rows: &[u32], bytes_each: usize) -> Self {
        let first = rows.first().map_or(0, |&first| first);
        let has_span = rows.last().is_none_or(|last| last.wrapping_sub(first) as usize + 1 == rows.len());
        if has_span && rows.windows(2).fold(true, |all, pair| all & (pair[0] < pair[1])) {
            return Self::Slice(arrays, first as usize..first as usize + rows.len());
        }
        Self::Taken(arrays, rows.to_vec().into(), bytes_each)
    }

    /// The most that one row of `array` adds to a batch, beyond a fixed size.
    pub(crate) fn bytes_each(array: &ArrayRef) -> usize {
        let longest_view = |views: &[u128]| views.iter().map(|&view| view as u32).max().unwrap_or(0) as usize;
        match array.data_type() {
            DataType::Utf8View => longest_view(array.as_string_view().views()) / VIEW_DIVISOR,
            DataType::BinaryView => longest_view(array.as_binary_view().views()) / VIEW_DIVISOR,
            DataType::Utf8 => array.as_string::<i32>().offsets().lengths().max().unwrap_or(0),
            DataType::Binary => array.as_binary::<i32>().offsets().lengths().max().unwrap_or(0),
            DataType::LargeUtf8 => array.as_string::<i64>().offsets().lengths().max().unwrap_or(0),
            DataType::LargeBinary => array.as_binary::<i64>().offsets().lengths().max().unwrap_or(0),
            &DataType::FixedSizeBinary(width) => width as usize,
            DataType::Dictionary(..) => Self::bytes_each(array.as_any_dictionary().values()) / VIEW_DIVISOR,
            DataType::Null | DataType::Boolean => 0,
            plain if plain.is_primitive() => 0,
            // Any one row may be all of it.
            _ => array.to_data().get_slice_memory_size().unwrap_or(array.get_buffer_memory_size()),
        }
    }

    pub(crate) fn len(&self) -> usize {
        match self {
            Self::Rows(rows, _) => rows.len(),
            Self::Slice(_, rows) => rows.len(),
            Self::Taken(_, rows, _) => rows.len(),
            Self::Repeated(_, repeats) => repeats.runs.len(),
            Self::Coded(rows, _) => rows.len(),
        }
    }

    /// What a `range` of the rows adds to a batch, beyond their fixed size.
    pub(crate) fn heap_bytes(&self, range: Range<usize>) -> usize {
        match self {
            Self::Rows(rows, _) => rows.slice(range).heap_bytes(),
            Self::Slice(..) => 0,
            Self::Taken(.., bytes_each) => range.len() * bytes_each,
            Self::Coded(rows, _) => rows.heap_bytes(range),
            Self::Repeated(distinct, repeats) => {
                distinct.heap_bytes(repeats.runs_in(&range)) * repeats.longest_run.min(range.len())
            }
        }
    }

    pub(crate) fn column(&self, field: usize, range: Range<usize>) -> Result<ArrayRef> {
        match self {
            Self::Rows(rows, Some(packing)) => packing.column(rows.slice(range), field),
            Self::Rows(rows, None) => rows.slice(range).to_array(field),
            Self::Slice(arrays, rows) => Ok(arrays[field].slice(rows.start + range.start, range.len())),
            Self::Taken(arrays, rows, _) => select_rows(&arrays[field], &rows.slice(range.start, range.len())),
            Self::Repeated(distinct, repeats) => {
                let (own, places) = repeats.within(range);
                select_rows(&distinct.column(field, own)?, &places)
            }
            Self::Coded(rows, narrowings) => match (rows.column(field, range)?, &narrowings[field]) {
                (codes, Some(narrowing)) => narrowing.decode(0, &codes),
                (values, None) => Ok(values),
            },
        }
    }
}
