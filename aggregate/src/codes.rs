//! Small numbers that stand for the keys of one batch, where its keys have few possible values.

use pagestore_rows::arrow::array::{Array, ArrayRef, AsArray, PrimitiveArray, downcast_integer_array};
use pagestore_rows::arrow::datatypes::{ArrowNativeType, ArrowPrimitiveType, DataType, Date32Type};
use pagestore_rows::cpu::vectorized;

/// A column with more different views than this is left to the hash table.
const MAX_VIEWS: usize = 64;

/// Rows with equal codes have equal keys. A dictionary or a view of a long string may give one key several codes.
#[derive(Default)]
pub(crate) struct Codes {
    pub(crate) of_row: Vec<u32>,
    /// All codes are below this.
    pub(crate) count: usize,
}

impl Codes {
    /// Numbers `len` rows with up to `most` codes, if each key is a dictionary, a boolean, an integer in a short range
    /// or one of a few string views.
    pub(crate) fn assign(&mut self, keys: &[ArrayRef], len: usize, most: usize) -> bool {
        self.of_row.clear();
        self.of_row.resize(len, 0);
        self.count = 1;
        // Views come last, because the others are ruled out sooner.
        let (views, others): (Vec<_>, Vec<_>) = keys.iter().partition(|key| *key.data_type() == DataType::Utf8View);
        others.iter().chain(&views).all(|key| self.add(key, most).is_some())
    }

    fn add(&mut self, key: &dyn Array, most: usize) -> Option<()> {
        let (numbers, entries) =
            key.as_any_dictionary_opt().map_or((key, None), |key| (key.keys(), Some(key.values().len())));
        downcast_integer_array! {
            numbers => self.add_numbers(numbers, entries, most),
            DataType::Date32 => self.add_numbers(numbers.as_primitive::<Date32Type>(), entries, most),
            DataType::Boolean => self.add_digits(key, 2, most, key.as_boolean().values().iter().map(u32::from)),
            DataType::Utf8View => {
                let (digits, range) = number_views(key.as_string_view().views())?;
                self.add_digits(key, range, most, digits.iter().map(|&digit| digit.into()))
            }
            _ => None,
        }
    }

    fn add_numbers<T: ArrowPrimitiveType<Native: Ord>>(
        &mut self,
        numbers: &PrimitiveArray<T>,
        entries: Option<usize>,
        most: usize,
    ) -> Option<()> {
        let range_of = |values: &[T::Native]| {
            let (least, greatest) = vectorized(
                #[inline(always)]
                || (values.iter().copied().min(), values.iter().copied().max()),
            );
            let span = greatest?.as_usize().wrapping_sub(least?.as_usize());
            Some((least?.as_usize(), span.checked_add(1).filter(|&range| range <= most)?))
        };
        let values = &numbers.values()[..];
        // A look at the first few rules out most keys with a long range.
        let (least, range) = entries.map_or_else(
            || range_of(&values[..values.len().min(16)]).and_then(|_| range_of(values)),
            |entries| Some((0, entries)),
        )?;
        self.add_digits(numbers, range, most, values.iter().map(|value| value.as_usize().wrapping_sub(least) as u32))
    }

    /// Appends a digit below `range` to each code. NULL is one more digit.
    fn add_digits(
        &mut self,
        key: &dyn Array,
        range: usize,
        most: usize,
        digits: impl Iterator<Item = u32>,
    ) -> Option<()> {
        self.count = self.count.checked_mul(range + 1).filter(|&count| count <= most)?;
        let (codes, null) = (self.of_row.iter_mut().zip(digits), range as u32);
        match key.nulls() {
            None => vectorized(
                #[inline(always)]
                || codes.for_each(|(code, digit)| *code = *code * (null + 1) + digit),
            ),
            Some(nulls) => codes
                .zip(nulls)
                .for_each(|((code, digit), is_valid)| *code = *code * (null + 1) + if is_valid { digit } else { null }),
        }
        Some(())
    }

    /// The last row with each code that occurs, in the order of the codes.
    pub(crate) fn representatives(&self) -> Vec<u32> {
        let mut rows = vec![u32::MAX; self.count];
        self.of_row.iter().zip(0..).for_each(|(&code, row)| rows[code as usize] = row);
        rows.retain(|&row| row != u32::MAX);
        rows
    }
}

/// A number for each view, and how many differ. Equal views are equal strings, so no string is read.
fn number_views(views: &[u128]) -> Option<(Vec<u8>, usize)> {
    const FREE: u8 = u8::MAX;
    const SLOT_BITS: u32 = 10;
    let (mut slots, mut known, mut count) = ([FREE; 1 << SLOT_BITS], [0; 1 << u8::BITS], 0);
    let mut numbers = vec![0; views.len()];
    for (number, &view) in numbers.iter_mut().zip(views) {
        let folded = view as u64 ^ ((view >> 64) as u64).rotate_left(7);
        let mut slot = (folded.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> (64 - SLOT_BITS)) as usize;
        while slots[slot] != FREE && known[usize::from(slots[slot])] != view {
            slot = (slot + 1) % slots.len();
        }
        if slots[slot] == FREE {
            if count == MAX_VIEWS {
                return None;
            }
            (slots[slot], known[count]) = (count as u8, view);
            count += 1;
        }
        *number = slots[slot];
    }
    Some((numbers, count))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn views_are_numbered_as_they_appear_until_there_are_too_many() {
        let mut random = fastrand::Rng::with_seed(1);
        let different: Vec<u128> = (0..=MAX_VIEWS).map(|_| random.u128(..)).collect();
        let expected = Vec::from_iter(0..MAX_VIEWS as u8).repeat(3);
        assert_eq!(number_views(&different[..MAX_VIEWS].repeat(3)), Some((expected, MAX_VIEWS)));
        assert_eq!(number_views(&different), None);
    }
}
