//! The logical types of Parquet that the parquet crate does not bring into Arrow and back, as marks on fields.

use std::sync::Arc;

use pagestore_rows::arrow::datatypes::{DataType, Field};
use pagestore_rows::internal::is_leaf;
use pagestore_rows::types::map_fields;
use parquet::basic::{ConvertedType, EdgeInterpolationAlgorithm as Edges, LogicalType};
use parquet::errors::Result;
use parquet::schema::types::{ColumnDescriptor, PrimitiveTypeBuilder, SchemaDescriptor, Type, TypePtr};
use serde_json::{Value, json};

use super::extension::{self, GEOMETRY, JSON, TIME_IN_UTC, UUID, VARIANT};
use super::{is_binary, leaves};

/// Names an annotation that has no extension type.
const ANNOTATION: &str = "PARQUET:logical_type";

/// What Parquet takes the coordinates for if it is not told.
const DEFAULT_CRS: &str = "OGC:CRS84";
const UNKNOWN_CRS: &str = "srid:0";

const EDGES: [(Edges, &str); 5] = [
    (Edges::SPHERICAL, "spherical"),
    (Edges::VINCENTY, "vincenty"),
    (Edges::THOMAS, "thomas"),
    (Edges::ANDOYER, "andoyer"),
    (Edges::KARNEY, "karney"),
];

/// A struct or a group, by its name and the number of leaves up to its end. Both schemas agree on those.
pub(crate) type GroupPlace = (String, usize);

/// The leaf `field` with a mark for the logical type of `column`.
pub(crate) fn marked(mut field: Field, column: &ColumnDescriptor) -> Field {
    let mut mark = |key: &str, value: &str| _ = field.metadata_mut().insert(key.into(), value.into());
    match (column.logical_type_ref(), column.converted_type()) {
        (Some(LogicalType::Uuid), _) => return extension::with(field, UUID, ""),
        (_, ConvertedType::JSON) => return extension::with(field, JSON, ""),
        (Some(LogicalType::Geometry(geometry)), _) => return geometry_of(field, geometry.crs.as_deref(), None),
        (Some(LogicalType::Geography(geography)), _) => {
            return geometry_of(field, geography.crs.as_deref(), geography.algorithm());
        }
        (Some(LogicalType::Time(time)), _) if time.is_adjusted_to_u_t_c => mark(TIME_IN_UTC, ""),
        (_, ConvertedType::BSON) => mark(ANNOTATION, "BSON"),
        (_, ConvertedType::ENUM) => {
            mark(ANNOTATION, "ENUM");
            if is_binary(field.data_type()) {
                field.set_data_type(DataType::Utf8);
            }
        }
        _ => {}
    }
    field
}

fn geometry_of(field: Field, crs: Option<&str>, edges: Option<Edges>) -> Field {
    let mut metadata = json!({});
    if let Some(crs) = Some(crs.unwrap_or(DEFAULT_CRS)).filter(|&crs| crs != UNKNOWN_CRS) {
        metadata["crs"] = serde_json::from_str(crs).ok().filter(Value::is_object).unwrap_or(crs.into());
    }
    if let Some((_, name)) = EDGES.iter().find(|(known, _)| Some(*known) == edges) {
        metadata["edges"] = (*name).into();
    }
    extension::with(field, GEOMETRY, &metadata.to_string())
}

/// The logical type that the marks on a leaf stand for.
pub(crate) fn logical_type_of(field: &Field) -> Option<LogicalType> {
    if extension::is(field, GEOMETRY) {
        let metadata: Value = serde_json::from_str(field.extension_type_metadata().unwrap_or("")).unwrap_or_default();
        let crs = match &metadata["crs"] {
            Value::Null => UNKNOWN_CRS.into(),
            Value::String(code) if metadata["crs_type"] == "srid" => format!("srid:{code}"),
            Value::String(name) => name.clone(),
            definition => definition.to_string(),
        };
        let crs = Some(crs).filter(|crs| crs != DEFAULT_CRS);
        return Some(match EDGES.iter().find(|(_, name)| metadata["edges"] == *name) {
            Some(&(edges, _)) => LogicalType::geography(crs, Some(edges).filter(|&edges| edges != Edges::SPHERICAL)),
            None => LogicalType::geometry(crs),
        });
    }
    match field.metadata().get(ANNOTATION).map(String::as_str) {
        _ if extension::is(field, UUID) => Some(LogicalType::Uuid),
        _ if extension::is(field, JSON) => Some(LogicalType::Json),
        Some("ENUM") if field.data_type().is_string() => Some(LogicalType::Enum),
        Some("BSON") if is_binary(field.data_type()) => Some(LogicalType::Bson),
        _ => None,
    }
}

/// `fields` after `map` has replaced each field in them. It also gets the number of leaves up to that field's end.
pub(crate) fn map_counting_leaves<'a>(
    fields: impl IntoIterator<Item = &'a Field>,
    mut map: impl FnMut(Field, usize) -> Field,
) -> Vec<Field> {
    let mut count = 0;
    let mut counting = |field: Field| {
        count += usize::from(is_leaf(&field));
        map(field, count)
    };
    fields.into_iter().map(|field| map_fields(field, &mut counting)).collect()
}

pub(crate) fn all_leaves<'a>(fields: impl IntoIterator<Item = &'a Field>) -> Vec<Field> {
    fields.into_iter().flat_map(leaves).collect()
}

/// Where `fields` have variants.
pub(crate) fn variant_fields(fields: &[Field]) -> Vec<GroupPlace> {
    let mut places = Vec::new();
    map_counting_leaves(fields, |field, end| {
        if extension::is(&field, VARIANT) {
            places.push((field.name().clone(), end));
        }
        field
    });
    places
}

/// Where `schema` has variants.
pub(crate) fn variant_groups(schema: &SchemaDescriptor) -> Vec<GroupPlace> {
    fn visit(node: &Type, count: &mut usize, places: &mut Vec<GroupPlace>) {
        if node.is_primitive() {
            return *count += 1;
        }
        node.get_fields().iter().for_each(|child| visit(child, count, places));
        if let Some(LogicalType::Variant(_)) = node.get_basic_info().logical_type_ref() {
            places.push((node.name().into(), *count));
        }
    }
    let mut places = Vec::new();
    visit(schema.root_schema(), &mut 0, &mut places);
    places
}

/// Gives a leaf's replacement, if it has one. It gets the leaf and its number.
type Retype<'a> = dyn Fn(&Type, usize) -> Option<PrimitiveTypeBuilder<'_>> + 'a;

/// `schema` with other types for some leaves, and with the groups at `variants` annotated as such.
pub(crate) fn retyped(
    schema: &SchemaDescriptor,
    variants: &[GroupPlace],
    leaf: &Retype<'_>,
) -> Result<SchemaDescriptor> {
    fn visit(node: &TypePtr, count: &mut usize, variants: &[GroupPlace], leaf: &Retype<'_>) -> Result<TypePtr> {
        let info = node.get_basic_info();
        let id = info.has_id().then(|| info.id());
        if node.is_primitive() {
            *count += 1;
            let Some(builder) = leaf(node, *count - 1) else { return Ok(node.clone()) };
            return Ok(Arc::new(builder.with_repetition(info.repetition()).with_id(id).build()?));
        }
        let children = node.get_fields().iter().map(|child| visit(child, count, variants, leaf));
        let mut group = Type::group_type_builder(node.name()).with_fields(children.collect::<Result<_>>()?).with_id(id);
        if info.has_repetition() {
            group = group.with_repetition(info.repetition());
        }
        let is_variant = info.has_repetition() && variants.contains(&(node.name().into(), *count));
        let logical_type =
            if is_variant { Some(LogicalType::variant(Some(1))) } else { info.logical_type_ref().cloned() };
        Ok(Arc::new(group.with_logical_type(logical_type).with_converted_type(info.converted_type()).build()?))
    }
    Ok(SchemaDescriptor::new(visit(&schema.root_schema_ptr(), &mut 0, variants, leaf)?))
}
