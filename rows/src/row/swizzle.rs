//! How a row finds its long strings although their heap may move. A heap's `base`, in the row page's
//! trailer, says what the rows hold for its first byte:
//!
//! | mode | `base` | at eviction | at a pin | at an access |
//! |---|---|---|---|---|
//! | lazy | where the heap last was | | pointers move, if the heap has | |
//! | eager | the same, or zero | pointers become offsets from zero | the same | |
//! | offsets | a tagged number that no other heap has | | the trailer gets the address | a look into the trailer |
#![allow(unsafe_code)]

use std::ptr;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use pagestore::{Memory, PAGE_SIZE};

use super::{MAX_INLINE, ROW_AREA_BYTES, RowString, Trailer};

/// Set in every offset that stands in for a pointer, and in no address.
pub(crate) const OFFSET_TAG: u64 = 1 << 63;

/// Makes the rows of `page` find the heaps that its trailer names at `addresses`. Returns how many pointers changed.
pub(crate) fn swizzle(page: &mut Memory, addresses: impl Iterator<Item = u64>) -> usize {
    let moved = rebase(page, addresses);
    // For `resolve`, which gets from a row to the trailer. After the writes, which would void it.
    page.as_ptr().expose_provenance();
    moved
}

/// Turns the pointers of `page` into offsets from the starts of their heaps, and returns their number.
pub(crate) fn unswizzle(page: &mut Memory) -> usize {
    rebase(page, std::iter::repeat(0))
}

fn rebase(page: &mut Memory, addresses: impl Iterator<Item = u64>) -> usize {
    let (mut trailer, mut moved) = (Trailer::of(page), 0);
    let (row_words, row_strings) = (usize::from(trailer.row_words), usize::from(trailer.row_strings));
    for (index, address) in addresses.take(trailer.heaps().len()).enumerate() {
        let (rows, heap) = (trailer.rows_of(index), &mut trailer.heaps[index]);
        if heap.base & OFFSET_TAG != 0 {
            heap.address = address;
        } else if heap.base != address {
            let distance = address.wrapping_sub(std::mem::replace(&mut heap.base, address));
            let words = &mut page.as_mut_slice::<u64>()[rows.start * row_words..rows.end * row_words];
            for string in 0..row_strings {
                for row in words.chunks_exact_mut(row_words) {
                    let is_long = row[2 * string] as u32 as usize > MAX_INLINE;
                    row[2 * string + 1] = row[2 * string + 1].wrapping_add(distance * u64::from(is_long));
                    moved += usize::from(is_long);
                }
            }
        } else {
            continue;
        }
        trailer.store(page);
    }
    moved
}

/// The first of so many offsets. No two heaps share one, because strings with equal words count as equal.
pub(crate) fn claim_offsets(bytes: usize) -> u64 {
    static CLAIMED: AtomicU64 = AtomicU64::new(OFFSET_TAG);
    CLAIMED.fetch_add(bytes.next_multiple_of(PAGE_SIZE) as u64, Relaxed)
}

/// The address that the offset in `string` stands for.
///
/// # Safety
/// `string` holds an offset, and lies on a row page that is pinned with its heaps.
#[cold]
#[inline(never)]
pub(crate) unsafe fn resolve(string: &RowString) -> *const u8 {
    let page = ptr::from_ref(string).addr() / PAGE_SIZE * PAGE_SIZE;
    // SAFETY: pages are aligned to their size, and nobody writes to a page whose rows are lent.
    let trailer = unsafe { &*ptr::with_exposed_provenance::<Trailer>(page + ROW_AREA_BYTES) };
    let address = trailer.heaps().iter().find_map(|heap| {
        let offset = string.raw()[1].wrapping_sub(heap.base);
        (offset < u64::from(heap.pages) * PAGE_SIZE as u64).then(|| heap.address + offset)
    });
    ptr::with_exposed_provenance(address.expect("a trailer names the heaps of its rows") as usize)
}
