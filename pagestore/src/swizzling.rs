//! What becomes of the pointers in a page when the pages that they point to move.

use crate::BufferManager;

/// How rows find their long strings. To *swizzle* is to turn a stored offset into a live pointer.
///
/// The manager knows nothing about rows. It carries this choice for the code that does.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Swizzling {
    /// Rows hold pointers. Pinning repairs those whose heap has come back at another address.
    #[default]
    Lazy,
    /// As `Lazy`, but pointers become offsets before a page is written, so all need swizzling afterwards.
    Eager,
    /// Rows hold offsets only, and each access looks up where the heap is.
    Offsets,
}

impl BufferManager {
    /// The choice that was given to the builder.
    pub fn swizzling(&self) -> Swizzling {
        self.pool().settings.swizzling
    }
}

/// Turns the pointers in a page into offsets, and returns how many there were.
pub(crate) type Unswizzler = fn(&mut crate::Memory) -> usize;
