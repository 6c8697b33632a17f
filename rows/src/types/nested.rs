//! Walks over nested types and arrays. A *leaf* is a field without children; a dictionary counts as one.

use std::sync::Arc;

use arrow::array::{
    Array, ArrayRef, AsArray, GenericListArray, MapArray, OffsetSizeTrait, StructArray, UnionArray, make_array,
};
use arrow::buffer::OffsetBuffer;
use arrow::datatypes::{DataType, Field, FieldRef};

use crate::Result;

/// Gives the array for a leaf: it gets the array at hand, that array's field, and the wanted field.
pub type LeafMap<'a> = dyn FnMut(&ArrayRef, &Field, &Field) -> Result<ArrayRef> + 'a;

/// The fields directly inside a nested type.
pub fn children(data_type: &DataType) -> Vec<&FieldRef> {
    use DataType::*;
    match data_type {
        List(item) | LargeList(item) | ListView(item) | LargeListView(item) => vec![item],
        FixedSizeList(item, _) | Map(item, _) => vec![item],
        RunEndEncoded(ends, values) => vec![ends, values],
        Struct(fields) => fields.iter().collect(),
        Union(fields, _) => fields.iter().map(|(_, field)| field).collect(),
        Dictionary(_, values) => children(values),
        _ => Vec::new(),
    }
}

/// What the lists of a fixed size in one value take in an array. They do so even where they are NULL.
pub fn fixed_list_bytes(data_type: &DataType) -> usize {
    match data_type {
        DataType::FixedSizeList(item, size) => {
            let own = item.data_type().primitive_width().unwrap_or(size_of::<u128>());
            own.max(fixed_list_bytes(item.data_type())).saturating_mul(*size as usize)
        }
        DataType::Struct(fields) => {
            fields.iter().map(|field| fixed_list_bytes(field.data_type())).fold(0, usize::saturating_add)
        }
        _ => 0,
    }
}

/// How many levels of nested types there are, or `most` if there are more.
pub(crate) fn depth(data_type: &DataType, most: usize) -> usize {
    let inner = children(data_type).into_iter().take_while(|_| most > 0);
    inner.map(|field| 1 + depth(field.data_type(), most - 1)).max().unwrap_or(0)
}

/// Whether `holds` is true of `field` or of any field inside it.
pub fn any_field(field: &Field, holds: &dyn Fn(&Field) -> bool) -> bool {
    holds(field) || children(field.data_type()).iter().any(|child| any_field(child, holds))
}

/// `field` after `map` has replaced each field in it, children first, and then itself.
pub fn map_fields(field: &Field, map: &mut dyn FnMut(Field) -> Field) -> Field {
    use DataType::*;
    let mut child = |field: &FieldRef| Arc::new(map_fields(field, map));
    let data_type = match field.data_type() {
        List(item) => List(child(item)),
        LargeList(item) => LargeList(child(item)),
        ListView(item) => ListView(child(item)),
        LargeListView(item) => LargeListView(child(item)),
        FixedSizeList(item, size) => FixedSizeList(child(item), *size),
        Map(entries, is_sorted) => Map(child(entries), *is_sorted),
        RunEndEncoded(ends, values) => RunEndEncoded(child(ends), child(values)),
        Struct(fields) => Struct(fields.iter().map(child).collect()),
        Union(fields, mode) => Union(fields.iter().map(|(id, field)| (id, child(field))).collect(), *mode),
        leaf => leaf.clone(),
    };
    map(field.clone().with_data_type(data_type))
}

/// `array`, which has the type of `from`, in the type of `to`. Both are nested alike, down to where `from` or `to`
/// has a leaf. `leaf` converts those, from left to right.
pub fn map_leaves(array: &ArrayRef, from: &Field, to: &Field, leaf: &mut LeafMap<'_>) -> Result<ArrayRef> {
    if is_leaf(from) || is_leaf(to) {
        return leaf(array, from, to);
    }
    let mut fields = children(from.data_type()).into_iter().zip(children(to.data_type()));
    map_children(array, to.data_type(), &mut |child| {
        let (from, to) = fields.next().expect("the types are nested alike");
        map_leaves(child, from, to, leaf)
    })
}

/// Whether nothing is nested in `field`, other than in the values of a dictionary.
pub fn is_leaf(field: &Field) -> bool {
    matches!(field.data_type(), DataType::Dictionary(..)) || children(field.data_type()).is_empty()
}

/// A nested `array` with the children that `map` makes of its own. `to` is the same kind of type.
pub fn map_children(
    array: &ArrayRef,
    to: &DataType,
    map: &mut dyn FnMut(&ArrayRef) -> Result<ArrayRef>,
) -> Result<ArrayRef> {
    Ok(match to {
        DataType::List(item) => Arc::new(map_items::<i32>(array.as_list(), item, map)?),
        DataType::LargeList(item) => Arc::new(map_items::<i64>(array.as_list(), item, map)?),
        DataType::Map(field, is_sorted) => {
            let maps = array.as_map();
            let (offsets, entries) = used_items(maps.offsets(), maps.entries());
            let entries = map(&entries)?.as_struct().clone();
            Arc::new(MapArray::try_new(field.clone(), offsets, entries, maps.nulls().cloned(), *is_sorted)?)
        }
        DataType::Struct(fields) => {
            let columns = array.as_struct().columns().iter().map(map).collect::<Result<_>>()?;
            Arc::new(StructArray::try_new_with_length(fields.clone(), columns, array.nulls().cloned(), array.len())?)
        }
        DataType::Union(fields, _) => {
            let (own, ids, offsets, variants) = array.as_union().clone().into_parts();
            let mut new_ids = [0; 128];
            for ((old, _), (new, _)) in own.iter().zip(fields.iter()) {
                new_ids[old as usize] = new;
            }
            let ids = ids.iter().map(|&id| new_ids[id as usize]).collect();
            let variants = variants.iter().map(map).collect::<Result<_>>()?;
            Arc::new(UnionArray::try_new(fields.clone(), ids, offsets, variants)?)
        }
        _ => {
            let data = array.to_data();
            let children = data.child_data().iter().map(|child| Ok(map(&make_array(child.clone()))?.to_data()));
            let children = children.collect::<Result<_>>()?;
            make_array(data.into_builder().data_type(to.clone()).child_data(children).build()?)
        }
    })
}

fn map_items<O: OffsetSizeTrait>(
    lists: &GenericListArray<O>,
    item: &FieldRef,
    map: &mut dyn FnMut(&ArrayRef) -> Result<ArrayRef>,
) -> Result<GenericListArray<O>> {
    let (offsets, items) = used_items(lists.offsets(), lists.values());
    Ok(GenericListArray::try_new(item.clone(), offsets, map(&items)?, lists.nulls().cloned())?)
}

/// A slice of lists has all the items of the array that it was cut from. This leaves out the others.
fn used_items<O: OffsetSizeTrait>(offsets: &OffsetBuffer<O>, items: &dyn Array) -> (OffsetBuffer<O>, ArrayRef) {
    let (first, end) = (offsets[0].as_usize(), offsets[offsets.len() - 1].as_usize());
    (OffsetBuffer::from_lengths(offsets.lengths()), items.slice(first, end - first))
}
