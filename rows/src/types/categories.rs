//! The values of an ordered dictionary, such as low < mid < high. A value's *rank* is its place among them.

use std::collections::HashMap;

use arrow::array::{Array, ArrayData, ArrayRef, AsArray, UInt32Array, make_array, new_empty_array};
use arrow::compute::{CastOptions, cast_with_options, concat, take};
use arrow::datatypes::{DataType, Field, UInt32Type};
use arrow::row::{RowConverter, SortField};
use parking_lot::Mutex;

use super::value_type;
use crate::{Error, Result};

/// They are held outside the budget.
const MAX_CATEGORIES: usize = 100_000;

/// The categories of one field, learnt from its dictionaries as they come.
#[derive(Debug)]
pub struct Categories {
    field: Field,
    known: Mutex<Known>,
}

#[derive(Debug)]
struct Known {
    values: ArrayRef,
    /// By the value in arrow-row's encoding.
    ranks: HashMap<Box<[u8]>, u32>,
    /// The latest dictionary and the ranks of its values. Most batches share one.
    latest: Option<(ArrayData, UInt32Array)>,
}

/// Whether `field` is a dictionary whose values are in a declared order.
pub fn has_categories(field: &Field) -> bool {
    field.dict_is_ordered() == Some(true)
}

impl Categories {
    /// None are known at first.
    pub fn new(field: &Field) -> Self {
        let values = new_empty_array(value_type(field.data_type()));
        Self { field: field.clone(), known: Mutex::new(Known { values, ranks: HashMap::new(), latest: None }) }
    }

    /// Those that are known, in order.
    pub fn values(&self) -> ArrayRef {
        self.known.lock().values.clone()
    }

    /// Adds `values`, each in its place. Call it before any rank is asked for, because it changes them.
    pub fn declare(&self, values: &ArrayRef) -> Result<()> {
        let mut known = self.known.lock();
        let count = known.ranks.len() as u32;
        let ranks = self.learn(&mut known, values)?;
        // Merge the two lists: a new value goes just before the next one that both have.
        let (mut order, mut waiting, mut next) = (Vec::new(), Vec::new(), 0);
        for rank in first_occurrences(&ranks) {
            if rank >= count {
                waiting.push(rank);
            } else if rank < next {
                return Err(self.disagreement());
            } else {
                order.extend((next..rank).chain(waiting.drain(..)).chain([rank]));
                next = rank + 1;
            }
        }
        order.extend((next..count).chain(waiting));
        let merged = take(&known.values, &UInt32Array::from(order), None)?;
        *known = Self::new(&self.field).known.into_inner();
        self.learn(&mut known, &merged).map(drop)
    }

    /// The rank of each row of a dictionary array. Its dictionary must agree with the earlier ones.
    pub fn ranks(&self, array: &ArrayRef) -> Result<ArrayRef> {
        self.look_up(array, |ranks| first_occurrences(ranks).is_sorted())
    }

    /// Like [`ranks`](Self::ranks), for an array whose own dictionary is in no order.
    pub fn ranks_by_value(&self, array: &ArrayRef) -> Result<ArrayRef> {
        self.look_up(array, |_| true)
    }

    /// An array of the field's type, with all categories as its dictionary.
    pub fn dictionary(&self, ranks: &ArrayRef) -> Result<ArrayRef> {
        let DataType::Dictionary(key_type, _) = self.field.data_type() else { unreachable!("it has categories") };
        let keys = cast_with_options(ranks, key_type, &CastOptions { safe: false, ..CastOptions::default() })?;
        let builder = keys.to_data().into_builder().data_type(self.field.data_type().clone());
        Ok(make_array(builder.child_data(vec![self.values().to_data()]).build()?))
    }

    fn look_up(&self, array: &ArrayRef, is_sound: impl Fn(&UInt32Array) -> bool) -> Result<ArrayRef> {
        let (dictionary, mut known) = (array.as_any_dictionary(), self.known.lock());
        let data = dictionary.values().to_data();
        let ranks = match &known.latest {
            Some((latest, ranks)) if latest.ptr_eq(&data) => ranks.clone(),
            _ => Some(self.learn(&mut known, dictionary.values())?)
                .filter(is_sound)
                .ok_or_else(|| self.disagreement())?,
        };
        known.latest = Some((data, ranks.clone()));
        drop(known);
        let ranks = take(&ranks, dictionary.keys(), None)?;
        // What lies under a NULL must be a valid key too.
        let values = ranks.as_primitive::<UInt32Type>().iter().map(|rank| rank.unwrap_or(0)).collect();
        Ok(std::sync::Arc::new(UInt32Array::new(values, ranks.nulls().cloned())))
    }

    /// The ranks of `values`. Those that are new come after all others.
    fn learn(&self, known: &mut Known, values: &ArrayRef) -> Result<UInt32Array> {
        let too_many = || self.refusal(&format!("an ordered column may have at most {MAX_CATEGORIES} categories"));
        let converter = RowConverter::new(vec![SortField::new(values.data_type().clone())])?;
        let (rows, nulls) = (converter.convert_columns(std::slice::from_ref(values))?, values.logical_nulls());
        let (mut ranks, mut added) = (Vec::new(), Vec::new());
        for (at, row) in rows.iter().enumerate() {
            let next = known.ranks.len() as u32;
            let is_valid = nulls.as_ref().is_none_or(|nulls| nulls.is_valid(at));
            ranks.push(is_valid.then(|| *known.ranks.entry(row.as_ref().into()).or_insert(next)));
            if ranks[at] == Some(next) {
                added.push(at as u32);
            }
            if known.ranks.len() > MAX_CATEGORIES {
                return Err(too_many());
            }
        }
        if !added.is_empty() {
            known.values = concat(&[&known.values, &take(values, &UInt32Array::from(added), None)?])?;
        }
        Ok(ranks.into())
    }

    fn disagreement(&self) -> Error {
        self.refusal("its parts disagree on the order of the categories")
    }

    fn refusal(&self, problem: &str) -> Error {
        let (column, data_type) = (self.field.name().clone(), self.field.data_type().clone());
        Error::UnsupportedType { column, data_type, reason: format!("{problem}: make it a column of plain values") }
    }
}

fn first_occurrences(ranks: &UInt32Array) -> impl Iterator<Item = u32> {
    let mut seen = std::collections::HashSet::new();
    ranks.iter().flatten().filter(move |&rank| seen.insert(rank))
}
