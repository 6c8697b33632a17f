//! Types that rows hold in another form, at any depth of nesting.
//!
//! | type | stands in | why |
//! |---|---|---|
//! | an ordered dictionary | its ranks | they compare in the declared order |
//! | binary of size 0 | a truth value | arrow-row divides by the size |
//! | a union | one with the type ids 0, 1, 2 | arrow-row takes them for positions |

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, BooleanArray, FixedSizeBinaryArray};
use arrow::buffer::{BooleanBuffer, Buffer};
use arrow::datatypes::{DataType, Field, FieldRef, UnionFields};

use super::categories::{Categories, has_categories};
use super::nested::{any_field, map_fields, map_leaves};
use crate::Result;

/// Converts the arrays of one field to the form that stands in for them, and back.
#[derive(Debug)]
pub struct StandIn {
    original: Field,
    field: FieldRef,
    /// One for each ordered dictionary, from left to right.
    categories: Vec<Categories>,
}

impl StandIn {
    /// Nothing, if `original` is held as it is.
    pub fn of(original: &Field) -> Option<Self> {
        if !any_field(original, &|field| stand_in_type(field).is_some()) {
            return None;
        }
        let mut categories = Vec::new();
        let field = map_fields(original, &mut |field| {
            let Some(data_type) = stand_in_type(&field) else { return field };
            if has_categories(&field) {
                categories.push(Categories::new(&field));
            }
            field.with_data_type(data_type)
        });
        // A dictionary can hold a NULL that the array itself does not count.
        let field = field.with_nullable(original.is_nullable() || has_categories(original));
        Some(Self { original: original.clone(), field: Arc::new(field), categories })
    }

    /// The field that stands in.
    pub fn field(&self) -> &FieldRef {
        &self.field
    }

    /// From the original type.
    pub fn encode(&self, array: &ArrayRef) -> Result<ArrayRef> {
        let mut categories = self.categories.iter();
        map_leaves(array, &self.original, &self.field, &mut |array, original, _| match original.data_type() {
            _ if has_categories(original) => categories.next().expect("each has its own").ranks(array),
            DataType::FixedSizeBinary(0) => {
                Ok(Arc::new(BooleanArray::new(BooleanBuffer::new_unset(array.len()), array.nulls().cloned())))
            }
            _ => Ok(array.clone()),
        })
    }

    /// Learns the categories of `specimen`, which has the original type. Call it before anything is encoded.
    pub fn declare(&self, specimen: &ArrayRef) -> Result<()> {
        let declare = |categories: &Categories, array: &ArrayRef| {
            categories.declare(array.as_any_dictionary().values()).map(|()| array.clone())
        };
        self.map_ordered(specimen, declare).map(drop)
    }

    /// `array`, whose dictionaries may be in any order, with all the known categories in theirs.
    pub fn recode(&self, array: &ArrayRef) -> Result<ArrayRef> {
        self.map_ordered(array, |categories, array| categories.dictionary(&categories.ranks_by_value(array)?))
    }

    fn map_ordered(
        &self,
        array: &ArrayRef,
        map: impl Fn(&Categories, &ArrayRef) -> Result<ArrayRef>,
    ) -> Result<ArrayRef> {
        let mut categories = self.categories.iter();
        map_leaves(array, &self.original, &self.original, &mut |array, field, _| {
            if has_categories(field) {
                map(categories.next().expect("each has its own"), array)
            } else {
                Ok(array.clone())
            }
        })
    }

    /// To the original type.
    pub fn decode(&self, array: &ArrayRef) -> Result<ArrayRef> {
        let mut categories = self.categories.iter();
        map_leaves(array, &self.field, &self.original, &mut |array, _, original| match original.data_type() {
            _ if has_categories(original) => categories.next().expect("each has its own").dictionary(array),
            DataType::FixedSizeBinary(0) => {
                let nulls = array.nulls().cloned();
                Ok(Arc::new(FixedSizeBinaryArray::try_new_with_len(0, Buffer::default(), nulls, array.len())?))
            }
            _ => Ok(array.clone()),
        })
    }
}

fn stand_in_type(field: &Field) -> Option<DataType> {
    match field.data_type() {
        _ if has_categories(field) => Some(DataType::UInt32),
        DataType::FixedSizeBinary(0) => Some(DataType::Boolean),
        DataType::Union(variants, mode) => {
            let renumbered: UnionFields = (0..).zip(variants.iter().map(|(_, field)| field.clone())).collect();
            (renumbered != *variants).then_some(DataType::Union(renumbered, *mode))
        }
        _ => None,
    }
}
