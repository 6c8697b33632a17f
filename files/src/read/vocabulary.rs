//! A column with few different strings goes through a sort as one byte a row, where a string takes 16 or more.
//!
//! A string's code is its rank among all the column's strings, so codes sort as their strings do.

use std::collections::BTreeSet;
use std::sync::Arc;

use pagestore_rows::arrow::array::{Array, ArrayRef, AsArray, StringViewArray, UInt8Array};
use pagestore_rows::arrow::compute::take;
use pagestore_rows::arrow::datatypes::{DataType, FieldRef, Int32Type, Schema};
use pagestore_rows::convert::{batch_of, for_each_cut};
use pagestore_rows::{Batches, Result};

const MAX_STRINGS: usize = 1 << u8::BITS;

/// Of all the strings of a column together.
const MAX_BYTES: usize = 4 << 10;

/// The strings of a column that have been seen so far.
#[derive(Default)]
pub(super) struct FewStrings {
    strings: BTreeSet<String>,
    bytes: usize,
}

impl FewStrings {
    /// `None` if they are no longer few.
    pub(super) fn with(mut self, string: &str) -> Option<Self> {
        if !self.strings.contains(string) {
            self.bytes += string.len();
            self.strings.insert(string.into());
        }
        (self.strings.len() <= MAX_STRINGS && self.bytes <= MAX_BYTES).then_some(self)
    }
}

/// All the strings of a column, in byte order.
pub(super) struct Vocabulary(StringViewArray);

impl From<FewStrings> for Vocabulary {
    fn from(few: FewStrings) -> Self {
        Self(StringViewArray::from_iter_values(few.strings))
    }
}

impl Vocabulary {
    /// The type of the arrays that can be encoded.
    pub(super) fn read_as() -> DataType {
        DataType::Dictionary(Box::new(DataType::Int32), Box::new(DataType::Utf8))
    }

    /// `None` if a row has a string that is not in the vocabulary.
    pub(super) fn encode(&self, array: &dyn Array) -> Option<ArrayRef> {
        let (array, known) = (array.as_dictionary_opt::<Int32Type>()?, Vec::from_iter(self.0.iter()));
        let rank = |string| known.binary_search(&string).ok().map(|rank| rank as u8);
        let ranks: Vec<_> = array.values().as_string_opt::<i32>()?.iter().map(rank).collect();
        let code = |key: i32| ranks.get(key as usize).copied().flatten();
        if ranks.contains(&None) && array.keys().iter().flatten().any(|key| code(key).is_none()) {
            return None;
        }
        let codes: UInt8Array = array.keys().unary(|key| code(key).unwrap_or(0));
        Some(Arc::new(codes))
    }

    /// The most that a row takes once it is a string again.
    fn row_bytes(&self) -> usize {
        size_of::<u128>() + self.0.lengths().max().unwrap_or(0) as usize
    }
}

/// The columns that are read as codes, by name.
#[derive(Default)]
#[must_use = "without it, codes never become strings again"]
pub struct Codebook(pub(super) Vec<(String, Arc<Vocabulary>)>);

impl Codebook {
    /// Puts strings in place of the codes.
    pub fn decode(self, coded: Batches) -> Batches {
        let given = coded.schema();
        let vocabulary_of = |field: &FieldRef| Some(self.0.iter().find(|(name, _)| name == field.name())?.1.clone());
        let vocabularies: Vec<_> = given.fields().iter().map(vocabulary_of).collect();
        let row_bytes: usize = vocabularies.iter().flatten().map(|vocabulary| vocabulary.row_bytes()).sum();
        let fields = given.fields().iter().zip(&vocabularies).map(|(field, vocabulary)| match vocabulary {
            Some(_) => Arc::new((**field).clone().with_data_type(DataType::Utf8View)),
            None => field.clone(),
        });
        let schema = Arc::new(Schema::new_with_metadata(fields.collect::<Vec<_>>(), given.metadata().clone()));
        coded.flat_map_batches(schema.clone(), move |batch, each| {
            for_each_cut(0..batch.num_rows(), &|rows| rows.len() * row_bytes, &mut |rows, _| {
                let column = |(array, vocabulary): (&ArrayRef, &Option<Arc<Vocabulary>>)| -> Result<ArrayRef> {
                    let array = array.slice(rows.start, rows.len());
                    Ok(match vocabulary {
                        Some(vocabulary) => take(&vocabulary.0, &array, None)?,
                        None => array,
                    })
                };
                let columns = batch.columns().iter().zip(&vocabularies).map(column).collect::<Result<_>>()?;
                each(batch_of(&schema, columns, rows.len())?)
            })
        })
    }
}

#[cfg(test)]
mod tests {
    use pagestore_rows::arrow::array::DictionaryArray;

    use super::*;

    #[test]
    fn a_string_outside_the_vocabulary_gets_no_code() {
        let vocabulary = Vocabulary::from(FewStrings::default().with("b").and_then(|few| few.with("a")).unwrap());
        let strings = DictionaryArray::<Int32Type>::from_iter([Some("b"), None, Some("a"), Some("c")]);
        let codes = vocabulary.encode(&strings.slice(0, 3)).unwrap();
        assert_eq!(*codes, UInt8Array::from(vec![Some(1), None, Some(0)]));
        assert_eq!(vocabulary.encode(&strings), None);
    }
}
