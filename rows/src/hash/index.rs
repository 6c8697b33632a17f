//! A hash index from keys to row numbers, for both aggregation and join.

use std::ops::{Deref, DerefMut};

use wide::u32x8;

use super::hasher::{TAG_BITS, bin_of};
use crate::cpu::prefetch_far;

/// Eight entries. Zero is an empty one.
pub type Bin = [u32; 8];

const KEYS_PER_BIN: usize = 4;

const OCCUPIED: u32 = 1 << 31;

/// An index from hashes to the ids of rows, in borrowed bins that must be zero at first.
///
/// ```text
/// bin: 8 entries, compared at once         entry:  31  30     id_bits      0
/// +---+---+---+---+---+---+---+---+               +---+--------+-----------+
/// | e | e | e | 0 | 0 | 0 | 0 | 0 |               | 1 |  tag   |    id     |
/// +---+---+---+---+---+---+---+---+               +---+--------+-----------+
/// ```
///
/// Bins are half full on average, and a full one overflows into the next. So a lookup nearly
/// always reads one cache line, and reads a row only if its tag matches.
///
/// ```
/// use pagestore_rows::hash::{Bin, HashIndex};
///
/// let pages = pagestore_rows::BufferManager::builder().memory(1 << 20).build()?;
/// let (keys, hash) = ([7, 9, 7], |key: u64| key.wrapping_mul(0x9E37_79B9_7F4A_7C15));
/// let mut span = pages.span(HashIndex::bytes_for(keys.len()))?;
/// let mut index = HashIndex::new(span.as_mut_slice::<Bin>(), keys.len());
/// for (id, key) in (0..).zip(keys) {
///     match index.find(hash(key), |other| keys[other as usize] == key) {
///         Ok(first) => assert_eq!((first, id), (0, 2)),
///         Err(vacancy) => index.insert(vacancy, id),
///     }
/// }
/// # Ok::<(), pagestore_rows::Error>(())
/// ```
#[derive(Clone, Copy)]
pub struct HashIndex<B> {
    bins: B,
    id_bits: u32,
    id_mask: u32,
}

/// Where a key that was not found belongs.
#[derive(Debug)]
pub struct Vacancy {
    position: usize,
    tag: u32,
}

/// The first step of a lookup. A key whose tag is missing from a bin with room is not in the index.
pub struct Guess {
    /// The id under the first matching tag, or else any number.
    pub id: u32,
    /// Whether a tag matches.
    pub has_tag: bool,
    /// Whether a key without a matching tag needs a full lookup: it may have overflowed into a later bin.
    pub is_in_doubt: bool,
}

impl HashIndex<()> {
    /// How many bins suit so many keys.
    pub fn bins_for(keys: usize) -> usize {
        keys / KEYS_PER_BIN + 1
    }

    /// The size of those bins.
    pub fn bytes_for(keys: usize) -> usize {
        Self::bins_for(keys) * size_of::<Bin>()
    }

    /// The bytes that each key takes.
    pub const BYTES_PER_KEY: usize = size_of::<Bin>() / KEYS_PER_BIN;
}

impl<B: Deref<Target = [Bin]>> HashIndex<B> {
    /// An index of ids below `id_limit`, which is at most 2³¹.
    ///
    /// # Panics
    /// If it is more, or if there is no bin.
    #[inline]
    pub fn new(bins: B, id_limit: usize) -> Self {
        assert!(id_limit <= 1 << 31 && !bins.is_empty(), "an index has a bin, and ids of up to 31 bits");
        let id_bits = id_limit.next_power_of_two().ilog2().max(u32::BITS - TAG_BITS);
        Self { bins, id_bits, id_mask: (1 << id_bits) - 1 }
    }

    /// Starts to load the bin of `hash`.
    #[inline(always)]
    pub fn prefetch(&self, hash: u64) {
        prefetch_far(self.bins.as_ptr().wrapping_add(bin_of(hash, self.bins.len())));
    }

    /// What the bin of `hash` says by itself, without a branch or a look at any row.
    #[inline(always)]
    pub fn guess(&self, hash: u64) -> Guess {
        let bin = &self.bins[bin_of(hash, self.bins.len())];
        let matches = self.matches(bin, self.tag(hash));
        let id = bin[matches.trailing_zeros() as usize % 8] & self.id_mask;
        Guess { id, has_tag: matches != 0, is_in_doubt: bin[7] != 0 }
    }

    /// The id that `is_key` accepts among those stored under `hash`, or else where to [`insert`](Self::insert) the key.
    ///
    /// # Panics
    /// If the key is absent and all bins are full.
    #[inline(always)]
    pub fn find(&self, hash: u64, mut is_key: impl FnMut(u32) -> bool) -> Result<u32, Vacancy> {
        let (mut at, tag) = (bin_of(hash, self.bins.len()), self.tag(hash));
        loop {
            let bin = &self.bins[at];
            let mut matches = self.matches(bin, tag);
            while matches != 0 {
                let id = bin[matches.trailing_zeros() as usize % 8] & self.id_mask;
                if is_key(id) {
                    return Ok(id);
                }
                matches &= matches - 1;
            }
            // The sign bits say which entries are occupied.
            let occupied = u32x8::from(*bin).to_bitmask().trailing_ones() as usize;
            if occupied < 8 {
                return Err(Vacancy { position: at * 8 + occupied, tag });
            }
            at = if at + 1 == self.bins.len() { 0 } else { at + 1 };
            assert!(at != bin_of(hash, self.bins.len()), "the index is full");
        }
    }

    /// How many bins a lookup reads to find that `hash` is absent.
    pub fn probe_length(&self, hash: u64) -> usize {
        let from_home = self.bins.iter().cycle().skip(bin_of(hash, self.bins.len()));
        1 + from_home.take(self.bins.len()).take_while(|bin| bin[7] != 0).count()
    }

    #[inline(always)]
    fn matches(&self, bin: &Bin, tag: u32) -> u32 {
        (u32x8::from(*bin) & u32x8::splat(!self.id_mask)).simd_eq(u32x8::splat(tag)).to_bitmask()
    }

    #[inline(always)]
    fn tag(&self, hash: u64) -> u32 {
        (hash as u32) << self.id_bits | OCCUPIED
    }
}

impl<B: DerefMut<Target = [Bin]>> HashIndex<B> {
    /// Stores `id`, which is below the limit, where the last lookup ended.
    #[inline(always)]
    pub fn insert(&mut self, vacancy: Vacancy, id: u32) {
        self.bins.as_flattened_mut()[vacancy.position] = vacancy.tag | id;
    }
}
