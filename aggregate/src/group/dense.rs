//! An array from keys to their groups, for keys that are integers in short ranges, truth values or dictionaries.
//!
//! Each key is one digit of a *code*, which is the place in the array. The array is only a cache of the table, so it
//! is cleared and laid out anew whenever a batch does not suit it.

use pagestore_rows::arrow::array::{Array, ArrayRef, AsArray, PrimitiveArray, downcast_integer_array};
use pagestore_rows::arrow::datatypes::{ArrowNativeType, ArrowPrimitiveType, DataType, Date32Type};
use pagestore_rows::cpu::{gather, vectorized};
use pagestore_rows::pagestore::Span;
use pagestore_rows::{BufferManager, Result};

use crate::functions::NO_GROUP;

/// Each row earns the right to clear so many places of the array, which takes less time than hashing it would.
const CREDIT_PER_ROW: usize = 8;

/// At first, the largest array may be cleared so often.
const FIRST_CLEARINGS: usize = 3;

/// A range that grows gets this part of itself to spare on each side.
const MARGIN_DIVISOR: i128 = 8;

/// What one key has in a batch, or what its digit has room for. NULL is one more value.
#[derive(Clone)]
struct Domain {
    least: i128,
    greatest: i128,
    /// The values that a dictionary's codes refer to.
    entries: Option<ArrayRef>,
}

pub(super) struct DenseKeys<'a> {
    pages: &'a BufferManager,
    max_codes: usize,
    /// One for each key, unless the array is void.
    digits: Option<Vec<Domain>>,
    /// That of the table whose groups the array has.
    generation: u64,
    groups: Option<Span>,
    credit: usize,
    codes: Vec<u32>,
}

/// Calls `$visit` with `$key` as a primitive array of integers, or else evaluates `$otherwise`.
macro_rules! with_integers {
    ($key:ident, $visit:expr, $otherwise:expr) => {
        downcast_integer_array! {
            $key => { $visit }
            DataType::Date32 => {
                let $key = $key.as_primitive::<Date32Type>();
                $visit
            }
            _ => $otherwise,
        }
    };
}

impl<'a> DenseKeys<'a> {
    pub(super) fn new(pages: &'a BufferManager, max_bytes: usize) -> Self {
        let max_codes = max_bytes / size_of::<u32>();
        Self {
            pages,
            max_codes,
            digits: None,
            generation: 0,
            groups: None,
            credit: FIRST_CLEARINGS * max_codes,
            codes: Vec::new(),
        }
    }

    /// Fills `groups` with the group of each of `len` rows, or [`NO_GROUP`]. Returns whether the keys are dense at all.
    pub(super) fn look_up(
        &mut self,
        keys: &[ArrayRef],
        len: usize,
        generation: u64,
        groups: &mut Vec<u32>,
    ) -> Result<bool> {
        self.credit = self.credit.saturating_add(CREDIT_PER_ROW * len);
        let Some(seen) = keys.iter().map(|key| Domain::of(key, self.max_codes)).collect::<Option<Vec<_>>>() else {
            return Ok(false);
        };
        let suits = |digits: &Vec<Domain>| digits.iter().zip(&seen).all(|(digit, seen)| digit.covers(seen));
        if (generation != self.generation || !self.digits.as_ref().is_some_and(suits))
            && !self.lay_out(seen, generation)?
        {
            return Ok(false);
        }
        let (Some(digits), Some(array)) = (&self.digits, &self.groups) else { return Ok(false) };

        self.codes.clear();
        self.codes.resize(len, 0);
        for (key, digit) in keys.iter().zip(digits) {
            let key = key.as_any_dictionary_opt().map_or(&**key, |dictionary| dictionary.keys());
            with_integers!(key, digit.append_integers(key, &mut self.codes), {
                digit.append(key, key.as_boolean().values().iter().map(u32::from), &mut self.codes)
            });
        }
        groups.clear();
        Ok(gather(array.as_slice(), &self.codes, groups).is_some())
    }

    /// Notes the group of a `row` of the last lookup.
    pub(super) fn learn(&mut self, row: u32, group: u32) {
        if let Some(array) = &mut self.groups {
            array.as_mut_slice()[self.codes[row as usize] as usize] = group;
        }
    }

    /// Makes an empty array with room for what was `seen`, if there is memory and credit for one.
    #[cold]
    fn lay_out(&mut self, seen: Vec<Domain>, generation: u64) -> Result<bool> {
        let with_earlier = self
            .digits
            .as_ref()
            .map(|digits| digits.iter().zip(&seen).map(|(digit, seen)| digit.grown_for(seen)).collect());
        let affordable = self.max_codes.min(self.credit);
        let count = |digits: &Vec<Domain>| {
            digits
                .iter()
                .try_fold(1_usize, |count, digit| count.checked_mul(digit.count()?))
                .filter(|&count| count <= affordable)
        };
        let mut choices = with_earlier.into_iter().chain([seen]);
        let Some((count, digits)) = choices.find_map(|digits| Some((count(&digits)?, digits))) else {
            return Ok(false);
        };

        self.digits = None;
        let array = match self.groups.take().filter(|array| array.len() >= count * size_of::<u32>()) {
            Some(array) => array,
            None => self.pages.span(count * size_of::<u32>())?,
        };
        self.groups.insert(array).as_mut_slice()[..count].fill(NO_GROUP);
        self.credit -= count;
        self.generation = generation;
        self.digits = Some(digits);
        Ok(true)
    }
}

impl Domain {
    /// Of `key`, if it has up to `most` values.
    fn of(key: &dyn Array, most: usize) -> Option<Self> {
        if let Some(dictionary) = key.as_any_dictionary_opt() {
            let entries = dictionary.values();
            return Some(Self { least: 0, greatest: entries.len() as i128, entries: Some(entries.clone()) });
        }
        let truth_values =
            (*key.data_type() == DataType::Boolean).then_some(Self { least: 0, greatest: 1, entries: None });
        with_integers!(key, Self::of_integers(key.values(), most), truth_values)
    }

    fn of_integers<T: Copy + Ord + Into<i128>>(values: &[T], most: usize) -> Option<Self> {
        let of = |values: &[T]| {
            let (least, greatest) = vectorized(
                #[inline(always)]
                || (values.iter().copied().min(), values.iter().copied().max()),
            );
            Some(Self { least: least?.into(), greatest: greatest?.into(), entries: None })
                .filter(|domain| domain.count().is_some_and(|count| count <= most))
        };
        // A look at the first few rules out most keys with a long range.
        of(&values[..values.len().min(16)]).and_then(|_| of(values))
    }

    fn count(&self) -> Option<usize> {
        usize::try_from(self.greatest - self.least + 2).ok()
    }

    fn covers(&self, seen: &Self) -> bool {
        match (&self.entries, &seen.entries) {
            (Some(own), Some(others)) => own.to_data().ptr_eq(&others.to_data()),
            _ => self.least <= seen.least && seen.greatest <= self.greatest,
        }
    }

    fn grown_for(&self, seen: &Self) -> Self {
        if self.covers(seen) {
            return self.clone();
        }
        if seen.entries.is_some() {
            return seen.clone();
        }
        let (least, greatest) = (self.least.min(seen.least), self.greatest.max(seen.greatest));
        let margin = (greatest - least) / MARGIN_DIVISOR;
        Self { least: least - margin, greatest: greatest + margin, entries: None }
    }

    fn append_integers<T: ArrowPrimitiveType>(&self, key: &PrimitiveArray<T>, codes: &mut [u32]) {
        let least = self.least as u32;
        self.append(key, key.values().iter().map(move |value| (value.as_usize() as u32).wrapping_sub(least)), codes);
    }

    /// Appends a digit to each code.
    #[inline(always)]
    fn append(&self, key: &dyn Array, digits: impl Iterator<Item = u32>, codes: &mut [u32]) {
        let null = (self.greatest - self.least + 1) as u32;
        let pairs = codes.iter_mut().zip(digits);
        match key.nulls() {
            None => vectorized(
                #[inline(always)]
                || pairs.for_each(|(code, digit)| *code = *code * (null + 1) + digit),
            ),
            Some(nulls) => pairs
                .zip(nulls)
                .for_each(|((code, digit), is_valid)| *code = *code * (null + 1) + if is_valid { digit } else { null }),
        }
    }
}
