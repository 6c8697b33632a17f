//! Seeded tables with a key `k`, a small number `v`, and perhaps a `payload`.

use std::net::Ipv4Addr;
use std::ops::Range;
use std::sync::Arc;

use fastrand::Rng;
use pagestore_rows::Batches;
use pagestore_rows::arrow::array::{ArrayRef, AsArray, Float64Array, Int64Array, RecordBatch, StringArray};
use pagestore_rows::arrow::datatypes::{Float64Type, Int64Type};

const BATCH_ROWS: usize = 8192;

/// What a key looks like.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, clap::ValueEnum)]
pub enum KeyType {
    /// Any 64-bit integer
    #[default]
    Int,
    /// A positive float, over many orders of magnitude
    Float,
    /// An IP address as text
    Ip,
    /// 48 bytes of text, of which the first 32 are always the same
    Url,
    /// A word and a number, as in `customer-0004711`
    Label,
}

/// The description of a table.
#[derive(Clone, Copy, Debug, Default)]
pub struct Shape {
    /// How many rows.
    pub rows: usize,
    /// The bytes of each payload. With none, there is no such column.
    pub width: usize,
    /// The type of the key.
    pub key: KeyType,
    /// How many values the keys are drawn from. By default each row has its own.
    pub cardinality: Option<usize>,
    /// The exponent of the power law by which they are drawn.
    pub skew: f64,
    /// The same seed gives the same table.
    pub seed: u64,
}

/// Batches on the heap, made before any clock starts.
#[derive(Clone, Debug)]
pub struct Table(pub Vec<RecordBatch>);

/// A key as the naive contenders see it. A positive float has the order of its bits.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Key<'a> {
    /// An integer, or a float's bits.
    Number(i64),
    /// A string.
    Text(&'a str),
}

impl Shape {
    /// So many rows with unique integer keys.
    pub fn of(rows: usize) -> Self {
        Self { rows, ..Self::default() }
    }

    /// The table.
    pub fn generate(self) -> Table {
        let batch = |(rows, mut random): (Range<usize>, Rng)| {
            let ids = rows.map(|row| self.cardinality.map_or(row, |count| self.draw(count, &mut random)));
            let keys = self.key.array(ids, self.seed);
            self.batch(keys, &mut random)
        };
        Table(self.batches().map(batch).collect())
    }

    /// The table with the integer `key(row)` as each row's key.
    pub fn generate_with(self, key: impl Fn(usize) -> i64) -> Table {
        let keys = |rows: Range<usize>| Arc::new(Int64Array::from_iter_values(rows.map(&key)));
        Table(self.batches().map(|(rows, mut random)| self.batch(keys(rows), &mut random)).collect())
    }

    /// The rows of each batch, with random numbers of its own so that threads can share the work.
    pub fn batches(self) -> impl Iterator<Item = (Range<usize>, Rng)> + Send {
        let random = move |start| Rng::with_seed(scramble(self.seed) ^ scramble(start as u64 + 1).rotate_left(7));
        (0..self.rows).step_by(BATCH_ROWS).map(move |start| (start..self.rows.min(start + BATCH_ROWS), random(start)))
    }

    /// A number below `count`. Small ones are the more likely, the greater the skew is.
    pub fn draw(self, count: usize, random: &mut Rng) -> usize {
        let (end, power) = (count as f64 + 1.0, 1.0 - self.skew);
        let rank = match self.skew {
            0.0 => return random.usize(..count),
            1.0 => end.powf(random.f64()),
            _ => ((end.powf(power) - 1.0) * random.f64() + 1.0).powf(power.recip()),
        };
        (rank as usize).clamp(1, count) - 1
    }

    fn batch(self, keys: ArrayRef, random: &mut Rng) -> RecordBatch {
        let rows = 0..keys.len();
        let values = Int64Array::from_iter_values(rows.clone().map(|_| random.i64(1..1000)));
        let mut columns = vec![("k", keys, false), ("v", Arc::new(values), false)];
        if self.width > 0 {
            let payloads = rows.map(|_| random.alphanumeric().to_string().repeat(self.width));
            columns.push(("payload", Arc::new(StringArray::from_iter_values(payloads)), false));
        }
        RecordBatch::try_from_iter_with_nullable(columns).expect("the columns are equally long")
    }
}

impl KeyType {
    fn array(self, ids: impl Iterator<Item = usize>, seed: u64) -> ArrayRef {
        let bits_of = |id: usize| scramble(id as u64 + (seed << 40));
        let float = |bits: u64| (bits as f64 / u64::MAX as f64 * 40.0).exp();
        let address = |bits: u64| Ipv4Addr::from(bits as u32).to_string();
        let url = |bits: u64| format!("https://example.org/shop/basket/{bits:016x}");
        match self {
            Self::Int => Arc::new(Int64Array::from_iter_values(ids.map(|id| bits_of(id) as i64))),
            Self::Float => Arc::new(Float64Array::from_iter_values(ids.map(bits_of).map(float))),
            Self::Ip => Arc::new(StringArray::from_iter_values(ids.map(bits_of).map(address))),
            Self::Url => Arc::new(StringArray::from_iter_values(ids.map(bits_of).map(url))),
            Self::Label => Arc::new(StringArray::from_iter_values(ids.map(|id| format!("customer-{id:07}")))),
        }
    }
}

impl Table {
    /// The batches, as an operator takes them.
    pub fn stream(&self) -> Batches {
        Batches::from_table(self.0[0].schema(), self.0.clone())
    }

    /// Each row's key and number.
    pub fn rows(&self) -> impl Iterator<Item = (Key<'_>, i64)> {
        self.0.iter().flat_map(rows_of)
    }

    /// About the size of its values.
    pub fn bytes(&self) -> usize {
        let columns = self.0.iter().flat_map(RecordBatch::columns);
        columns.map(|column| column.to_data().get_slice_memory_size().expect("the types are flat")).sum()
    }
}

/// The first two columns of `batch`, as a key and a number.
pub fn rows_of(batch: &RecordBatch) -> impl Iterator<Item = (Key<'_>, i64)> {
    let keys = batch.column(0);
    let (integers, floats) = (keys.as_primitive_opt::<Int64Type>(), keys.as_primitive_opt::<Float64Type>());
    let (texts, views) = (keys.as_string_opt::<i32>(), keys.as_string_view_opt());
    let key = move |row| match (integers, floats, texts, views) {
        (Some(integers), ..) => Key::Number(integers.value(row)),
        (_, Some(floats), ..) => Key::Number(floats.value(row).to_bits() as i64),
        (.., Some(texts), _) => Key::Text(texts.value(row)),
        (.., Some(views)) => Key::Text(views.value(row)),
        _ => panic!("{} is not a type of key", keys.data_type()),
    };
    batch.column(1).as_primitive::<Int64Type>().values().iter().enumerate().map(move |(row, &value)| (key(row), value))
}

/// A permutation of all numbers that looks random.
pub fn scramble(number: u64) -> u64 {
    (0..3).fold(number, |bits, _| (bits ^ bits >> 31).wrapping_mul(0x9E37_79B9_7F4A_7C15))
}
