//! The hash of a key, and which partition and bin it belongs to.

use crate::cpu::specialized;
use crate::row::{Key, MAX_INLINE, Row, RowString, Rows};

/// The most partitions that one level can tell apart.
pub const MAX_PARTITIONS: usize = 1 << 12;

pub(crate) const TAG_BITS: u32 = 20;

/// Odd constants without pattern: the fractions of the square roots of 2, 3 and 5.
const MIX: [u64; 3] = [0x6A09_E667_F3BC_C909, 0xBB67_AE85_84CA_A73B, 0x3C6E_F372_FE94_F82B];

/// Hashes keys for one level of partitioning. The same key gives the same hash in any layout.
#[derive(Clone, Copy, Debug)]
pub struct Hasher {
    seed: u64,
    kept_bits: u64,
}

impl Default for Hasher {
    fn default() -> Self {
        Self { seed: MIX[0], kept_bits: u64::MAX }
    }
}

impl Hasher {
    /// A hasher with only 256 values, so that tests meet collisions. Its next level is a good one.
    pub fn colliding() -> Self {
        Self { kept_bits: 0xC00F_0000_0000_0003, ..Self::default() }
    }

    /// A hasher that is independent of this one.
    pub fn next_level(self) -> Self {
        Self { seed: fold(self.seed, MIX[1]), kept_bits: u64::MAX }
    }

    /// Replaces `hashes` by those of the keys of `rows`.
    pub fn hash(self, rows: Rows<'_>, hashes: &mut Vec<u64>) {
        hashes.resize(rows.len(), 0);
        let hashes = &mut hashes[..];
        specialized(
            rows.layout().key_words(),
            #[inline(always)]
            move |key_words| {
                for (hash, row) in hashes.iter_mut().zip(rows.iter()) {
                    *hash = self.hash_key(row.key_of(key_words));
                }
            },
        );
    }

    /// The hash of one row's key.
    pub fn hash_row(self, row: Row<'_>) -> u64 {
        self.hash_key(row.key())
    }

    #[inline(always)]
    fn hash_key(self, key: Key<'_>) -> u64 {
        let mix_words = |hash: u64, words: &[u64]| words.iter().fold(hash, |hash, word| fold(hash ^ word, MIX[1]));
        let hash = match key.parts() {
            ([], _) => mix_words(self.seed, key.words()),
            ([string], words) => mix_words(self.mix_string(self.seed, string), words),
            (strings, words) => {
                mix_words(strings.iter().fold(self.seed, |hash, string| self.mix_string(hash, string)), words)
            }
        };
        fold(hash, MIX[2]) & self.kept_bits
    }

    #[inline(always)]
    fn mix_string(self, mut hash: u64, string: &RowString) -> u64 {
        let mix = |hash: u64, [a, b]: [u64; 2]| fold(a ^ hash, b ^ self.seed.rotate_left(32)).wrapping_add(hash);
        if string.len() <= MAX_INLINE {
            return mix(hash, string.raw());
        }
        let bytes = string.bytes();
        hash = hash.wrapping_add((bytes.len() as u64).wrapping_mul(MIX[1]));
        let Some(&last) = bytes.last_chunk::<16>() else { return mix(hash, [string.word_at(0), string.word_at(8)]) };
        for &chunk in bytes[..bytes.len() - 1].as_chunks::<16>().0 {
            hash = mix(hash, bytemuck::cast(chunk));
        }
        mix(hash, bytemuck::cast(last))
    }
}

/// Which of `count` partitions a hash belongs to. Any count up to `MAX_PARTITIONS` will do.
#[inline(always)]
pub fn partition_of(hash: u64, count: usize) -> usize {
    (hash >> 52) as usize * count / MAX_PARTITIONS
}

/// Replaces `partitions` by those of `hashes`.
pub fn assign_partitions(hashes: impl Iterator<Item = u64>, count: usize, partitions: &mut Vec<u16>) -> &[u16] {
    partitions.clear();
    partitions.extend(hashes.map(|hash| partition_of(hash, count) as u16));
    partitions
}

/// Which of `count` bins a hash belongs to.
#[inline(always)]
pub(crate) fn bin_of(hash: u64, count: usize) -> usize {
    ((hash >> TAG_BITS) as u32 as usize * count) >> 32
}

/// Both halves of the full product, so that high bits of the input reach low bits of the result.
#[inline(always)]
fn fold(a: u64, b: u64) -> u64 {
    let product = u128::from(a) * u128::from(b);
    product as u64 ^ (product >> 64) as u64
}
