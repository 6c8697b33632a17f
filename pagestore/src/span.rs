//! Several contiguous pages that stay in memory.
#![allow(unsafe_code)]

use std::ops::{Deref, DerefMut};
use std::sync::Arc;
use std::{fmt, slice};

use bytemuck::TransparentWrapper;

use crate::budget::Charge;
use crate::ledger::Account;
use crate::system::Mapping;
use crate::{BufferManager, Memory, PAGE_SIZE, Result};

/// Contiguous, zeroed memory from the budget, for hash directories, scratch arrays and long values.
///
/// A span has a mapping of its own, so pinned pages that are scattered over the arena cannot
/// prevent one. That costs system calls: reuse a span rather than ask for many.
pub struct Span {
    mapping: Mapping,
    /// Declared last: the budget gets the bytes back after the system has.
    paid: SpanCharge,
}

struct SpanCharge {
    charge: Charge,
    account: Arc<Account>,
}

impl BufferManager {
    /// A [`Span`] of `bytes`, rounded up to whole pages.
    ///
    /// # Errors
    /// If the grant has less left, if evicting every unpinned page would not make room, or if evicting fails.
    pub fn span(&self, bytes: usize) -> Result<Span> {
        let bytes = bytes.div_ceil(PAGE_SIZE).saturating_mul(PAGE_SIZE);
        self.account.withdraw(bytes)?;
        let charge = Charge::new(self.pool(), bytes).inspect_err(|_| self.account.deposit(bytes))?;
        let paid = SpanCharge { charge, account: self.account.clone() };
        Ok(Span { mapping: Mapping::new(bytes, self.pool().settings.page_size)?, paid })
    }
}

impl Drop for SpanCharge {
    fn drop(&mut self) {
        self.account.deposit(self.charge.refund());
    }
}

impl Deref for Span {
    type Target = Memory;

    #[inline]
    fn deref(&self) -> &Memory {
        // SAFETY: the span owns the mapping, which is this long and initialized by the system.
        Memory::wrap_ref(unsafe { slice::from_raw_parts(self.mapping.start(), self.paid.charge.bytes()) })
    }
}

impl DerefMut for Span {
    #[inline]
    fn deref_mut(&mut self) -> &mut Memory {
        // SAFETY: as for `deref`, and `&mut self` makes the borrow exclusive.
        Memory::wrap_mut(unsafe { slice::from_raw_parts_mut(self.mapping.start(), self.paid.charge.bytes()) })
    }
}

impl fmt::Debug for Span {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Span").field("bytes", &self.len()).finish()
    }
}
