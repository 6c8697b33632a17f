//! An array that grows without moving, so that it can be read without a lock.

use std::ops::Index;
use std::sync::OnceLock;

type Lazy<T> = OnceLock<Box<[T]>>;

pub(crate) struct StableVec<T> {
    /// Each lists twice as many chunks as the one before, so that a short array has a short list.
    levels: [Lazy<Lazy<T>>; u32::BITS as usize],
    chunk_bits: u32,
}

impl<T: Default> StableVec<T> {
    /// Its elements are allocated about `chunk_len` at a time, when first indexed.
    pub(crate) fn new(chunk_len: usize) -> Self {
        Self { levels: Default::default(), chunk_bits: chunk_len.next_power_of_two().ilog2() }
    }

    pub(crate) fn chunk_len(&self) -> usize {
        1 << self.chunk_bits
    }
}

impl<T: Default> Index<u32> for StableVec<T> {
    type Output = T;

    fn index(&self, index: u32) -> &T {
        let number = (index as usize >> self.chunk_bits) + 1;
        let first_of_level = 1 << number.ilog2();
        let chunk = &filled(&self.levels[number.ilog2() as usize], first_of_level)[number - first_of_level];
        &filled(chunk, self.chunk_len())[index as usize & (self.chunk_len() - 1)]
    }
}

fn filled<T: Default>(lazy: &Lazy<T>, len: usize) -> &[T] {
    lazy.get_or_init(|| (0..len).map(|_| T::default()).collect())
}
