//! Which pages leave memory.

mod hands;
mod planned;
mod ranked;
mod victims;

pub use hands::{Clock, Sieve};
pub use planned::Planned;
pub use ranked::{Fifo, Lru, Mru, Random};
pub(crate) use victims::Victims;

use crate::PageId;

/// The [`next_use`](Candidate::next_use) of a page that has been prefetched, until it is pinned.
pub const NEEDED_NOW: u64 = 0;

/// The least [`next_use`](Candidate::next_use) of a page whose list has been [given up](crate::PageList::give_up).
pub const GIVEN_UP: u64 = 1 << 63;

/// The [`next_use`](Candidate::next_use) of a page about which its owner has said nothing.
pub const UNDECLARED: u64 = u64::MAX;

/// Stands for the list of a page that is in none, but has a [next use](crate::Page::set_next_use).
pub(crate) const NO_LIST: u32 = u32::MAX;

/// The names that [`by_name`] knows. The first is the default.
pub const NAMES: &[&str] = &["planned", "lru", "mru", "fifo", "clock", "sieve", "random"];

/// A page that may be evicted: it is in memory and not pinned.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Candidate {
    /// The page.
    pub page: PageId,
    /// Its place in memory. Frames are numbered densely, and candidates come in their order.
    pub frame: u32,
    /// When its owner says that it will be needed: the greater, the later. The pages of one
    /// [`PageList`](crate::PageList) have the same value.
    pub next_use: u64,
    /// When it came into memory, on a clock that ticks at every allocation, read and unpin.
    pub loaded_at: u64,
    /// When it was last unpinned, on the same clock.
    pub used_at: u64,
    /// How often it has been unpinned since it came into memory.
    pub uses: u32,
    /// Whether evicting it takes a write.
    pub is_dirty: bool,
    pub(crate) list: u32,
}

/// Chooses the pages to evict.
pub trait EvictionPolicy: Send {
    /// Returns between one and `wanted` of the `candidates`, the first to go first.
    ///
    /// There is at least one candidate. Any other answer, or a panic, fails the request that needed
    /// the room with [`Error::Policy`](crate::Error::Policy). The manager is locked during the
    /// call, so the policy must not use it.
    fn choose(&mut self, candidates: &[Candidate], wanted: usize) -> Vec<PageId>;
}

/// A new built-in policy, if `name` is one of [`NAMES`].
pub fn by_name(name: &str) -> Option<Box<dyn EvictionPolicy>> {
    Some(match name {
        "planned" => Box::new(Planned::default()),
        "lru" => Box::new(Lru),
        "mru" => Box::new(Mru),
        "fifo" => Box::new(Fifo),
        "clock" => Box::new(Clock::default()),
        "sieve" => Box::new(Sieve::default()),
        "random" => Box::new(Random::default()),
        _ => return None,
    })
}
