//! Looks many keys up at once.
//!
//! Each step is a short loop over all the keys that prefetches for the next: bins, then rows, then
//! their long strings. So many loads are under way at once, and hardly a branch depends on one.

use super::Guess;
use crate::cpu::{CACHED_BYTES, specialized};
use crate::row::{Row, RowString, Rows};

/// Lookups in a table far larger than the cache go best so many at a time. With more, the first
/// prefetched pages have left the TLB before they are read.
pub const LOOKUPS_AT_ONCE: usize = 512;

const AHEAD: usize = 64;

/// If so many keys have no long string, few of the others have.
const SAMPLE_KEYS: usize = 8;

/// Rows with a hash index. It is copied into the loops, so that its fields stay in registers.
pub trait Indexed<'a>: Copy {
    /// Starts to load the bin of `hash`.
    fn prefetch_bin(self, hash: u64);
    /// What that bin says.
    fn guess(self, hash: u64) -> Guess;
    /// Starts to load a row, if there is one with this id.
    fn prefetch_row(self, id: u32);
    /// The row with this id.
    fn row(self, id: u32) -> Row<'a>;
}

/// Looks many keys up at once, in steps that prefetch for each other.
///
/// It holds the outcome of the last [`run`](Self::run). Keys that are in neither list are absent.
#[derive(Default)]
pub struct Lookups {
    /// The index of each key that was found, and its row's id.
    pub found: Vec<(u32, u32)>,
    /// The indexes of keys that need a full lookup.
    pub doubtful: Vec<u32>,
}

impl Lookups {
    /// Tries the first guess for each of `keys` in a table of about `table_bytes`.
    #[inline(always)]
    pub fn run<'a>(&mut self, table: impl Indexed<'a>, table_bytes: usize, keys: Rows<'_>, hashes: &[u64]) {
        self.found.resize(keys.len(), (0, 0));
        self.doubtful.resize(keys.len(), 0);
        let (found, doubtful, is_far) = (&mut self.found[..], &mut self.doubtful[..], table_bytes > CACHED_BYTES);
        let (hits, doubts) = specialized(
            keys.layout().key_words(),
            #[inline(always)]
            move |key_words| {
                // Read each key's bin, and guess the row with the first matching tag.
                let (guessed, mut doubts) = if is_far {
                    guess::<true>(table, hashes, found, doubtful)
                } else {
                    guess::<false>(table, hashes, found, doubtful)
                };
                // The rows have arrived by now, so their strings can be asked for.
                if is_far
                    && keys.iter().take(SAMPLE_KEYS).any(|row| row.key().parts().0.iter().any(|key| key.heap_len() > 0))
                {
                    found[..guessed]
                        .iter()
                        .for_each(|&(_, id)| table.row(id).strings().iter().for_each(RowString::prefetch));
                }
                // Compare the keys. A wrong guess leaves its key in doubt.
                let mut hits = 0;
                for at in 0..guessed {
                    let (key, id) = found[at];
                    if table.row(id).key_of(key_words) == keys.get(key as usize).key_of(key_words) {
                        found[hits] = (key, id);
                        hits += 1;
                    } else {
                        doubtful[doubts] = key;
                        doubts += 1;
                    }
                }
                (hits, doubts)
            },
        );
        self.found.truncate(hits);
        self.doubtful.truncate(doubts);
    }
}

/// Fills the front of both lists, and returns their lengths.
#[inline(always)]
fn guess<'a, const IS_FAR: bool>(
    table: impl Indexed<'a>,
    hashes: &[u64],
    guesses: &mut [(u32, u32)],
    doubtful: &mut [u32],
) -> (usize, usize) {
    let (mut guessed, mut doubts) = (0, 0);
    if IS_FAR {
        hashes.iter().take(AHEAD).for_each(|&hash| table.prefetch_bin(hash));
    }
    for (key, &hash) in hashes.iter().enumerate() {
        let guess = table.guess(hash);
        if IS_FAR {
            table.prefetch_bin(hashes[(key + AHEAD).min(hashes.len() - 1)]);
            table.prefetch_row(std::hint::select_unpredictable(guess.has_tag, guess.id, 0));
        }
        (guesses[guessed], doubtful[doubts]) = ((key as u32, guess.id), key as u32);
        guessed += usize::from(guess.has_tag);
        doubts += usize::from(!guess.has_tag & guess.is_in_doubt);
    }
    (guessed, doubts)
}
