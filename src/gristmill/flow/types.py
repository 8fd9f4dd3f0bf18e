"""The column types that Gristmill stores, and how differing ones are reconciled without loss."""

import math
from collections import Counter
from collections.abc import Iterable, Sequence

import numpy as np
import pyarrow as pa
from pyarrow import types

from gristmill.errors import GristmillError
from gristmill.native.indexing import edges_of

UNNAMED = "\0"  # Stands for the name of a column of bare values until it has one.

# Field metadata that says what a value was in Python, where the Arrow type does not.
ROLE = b"gristmill"
ARRAY = {ROLE: b"array"}
PATH = {ROLE: b"path"}
LIST_TYPES = pa.LargeListType, pa.FixedSizeListType


def has_role(field: pa.Field, role: dict[bytes, bytes]) -> bool:
    return bool((field.metadata or {}).get(ROLE) == role[ROLE])


def is_list(kind: pa.DataType) -> bool:
    return isinstance(kind, LIST_TYPES)


def is_number(kind: pa.DataType) -> bool:
    return bool(types.is_integer(kind) or types.is_floating(kind))


def leaf_type(kind: pa.DataType) -> pa.DataType:
    return leaf_type(kind.value_type) if is_list(kind) else kind


def holds_arrays(field: pa.Field) -> bool:
    """Whether Python sees this column's values as NumPy arrays."""
    kind = field.type
    if not is_list(kind) or not (types.is_fixed_size_list(kind) or has_role(field, ARRAY)):
        return False
    return is_number(leaf := leaf_type(kind)) or bool(types.is_boolean(leaf))


def stored_type(kind: pa.DataType) -> pa.DataType:
    """With 64-bit offsets, and no dictionaries, views or extensions."""
    if types.is_primitive(kind):
        return kind
    if types.is_string(kind) or types.is_string_view(kind):
        return pa.large_string()
    if types.is_binary(kind) or types.is_binary_view(kind):
        return pa.large_binary()
    if types.is_list(kind) or types.is_large_list(kind) or types.is_list_view(kind) or types.is_large_list_view(kind):
        return pa.large_list(stored_type(kind.value_type))
    if types.is_fixed_size_list(kind):
        return pa.list_(stored_type(kind.value_type), kind.list_size)
    if types.is_struct(kind):
        return pa.struct([(field.name, stored_type(field.type)) for field in kind])
    if types.is_dictionary(kind):
        return stored_type(kind.value_type)
    if isinstance(kind, pa.BaseExtensionType):
        return stored_type(kind.storage_type)
    return kind


def check_distinct(names: list[str]) -> None:
    if len(set(names)) < len(names):
        raise GristmillError(f"Two columns are named {Counter(names).most_common(1)[0][0]!r}. Rename one of them.")


def to_stored(table: pa.Table) -> pa.Table:
    """Another library's table, in our types."""
    check_distinct(table.column_names)
    fields = list(table.schema)
    odd = [
        i for i, field in enumerate(fields) if field.metadata or not (field.nullable and types.is_primitive(field.type))
    ]
    if not odd:
        return table.replace_schema_metadata()
    columns = table.columns
    for place in odd:
        fields[place], columns[place] = _stored_column(fields[place], columns[place])
    return pa.Table.from_arrays(columns, schema=pa.schema(fields))


def _stored_column(field: pa.Field, column: pa.ChunkedArray) -> tuple[pa.Field, pa.ChunkedArray]:
    if isinstance(field.type, pa.FixedShapeTensorType) and len(column):
        column = nest(column.combine_chunks().to_numpy_ndarray())
    if types.is_dictionary(column.type):  # Arrow cannot gather from a dictionary of string views.
        column = column.cast(pa.dictionary(column.type.index_type, stored_type(column.type)))
    role = {key: value for key, value in (field.metadata or {}).items() if key.startswith(ROLE)}
    kind = stored_type(column.type)
    return pa.field(field.name, kind, metadata=role or None), column if column.type == kind else column.cast(kind)


def whole(column: pa.ChunkedArray) -> pa.Array:
    """As one array. `combine_chunks` would copy even a single chunk."""
    return column.chunk(0) if column.num_chunks == 1 else column.combine_chunks()


def nest(array: np.ndarray) -> pa.Array:
    """A column whose rows are `array[0]`, `array[1]` and so on."""
    column = pa.array(array.reshape(-1).astype(array.dtype.newbyteorder("="), copy=False))
    for axis in reversed(range(1, array.ndim)):
        if array.size:
            column = pa.FixedSizeListArray.from_arrays(column, array.shape[axis])
        else:
            column = group_values(column, np.full(math.prod(array.shape[:axis]), array.shape[axis]))
    return column


def group_values(values: pa.Array, lengths: np.ndarray) -> pa.Array:
    """Lists of these lengths, with a fixed size if they are all alike."""
    if len(lengths) and lengths.min() == lengths.max() > 0:
        return pa.FixedSizeListArray.from_arrays(values, int(lengths[0]))
    return pa.LargeListArray.from_arrays(edges_of(lengths), values)


def column_title(name: str) -> str:
    return "The data" if name == UNNAMED else f"The column {name!r}"


def common_type(name: str, one: pa.DataType, other: pa.DataType) -> pa.DataType:
    if one == other or types.is_null(other):
        return one
    if types.is_null(one):
        return other
    if is_list(one) and is_list(other):
        values = common_type(name, one.value_type, other.value_type)
        size = getattr(one, "list_size", None)
        return pa.list_(values, size) if size and size == getattr(other, "list_size", None) else pa.large_list(values)
    if types.is_struct(one) and types.is_struct(other):
        return pa.struct(_common_fields([list(one), list(other)], f"{name}."))
    if is_number(one) and is_number(other):
        if types.is_integer(one) and types.is_integer(other) and pa.uint64() in (one, other):
            return pa.uint64()
        return pa.from_numpy_dtype(np.promote_types(one.to_pandas_dtype(), other.to_pandas_dtype()))
    if one.id == other.id:  # Such as timestamps in two units.
        try:
            schemas = [pa.schema([(name, kind)]) for kind in (one, other)]
            return pa.unify_schemas(schemas, promote_options="permissive")[0].type
        except pa.ArrowException:
            pass
    raise GristmillError(
        f"{column_title(name)} holds {type_name(one)} in some rows and {type_name(other)} in others. "
        "Give it one type, and use None where there is no value."
    )


def _common_fields(groups: Iterable[Iterable[pa.Field]], prefix: str = "") -> list[pa.Field]:
    fields: dict[str, pa.Field] = {}
    for group in groups:
        for field in group:
            seen = fields.setdefault(field.name, field)
            if not seen.equals(field, check_metadata=True):
                kind = common_type(prefix + field.name, seen.type, field.type)
                fields[field.name] = pa.field(field.name, kind, metadata=seen.metadata or field.metadata)
    return list(fields.values())


def common_schema(schemas: Iterable[pa.Schema]) -> pa.Schema:
    """Columns stand in the order of their first appearance."""
    distinct: list[pa.Schema] = []
    for schema in schemas:
        if not (distinct and schema.equals(distinct[-1], check_metadata=True)):
            distinct.append(schema)
    return distinct[0].remove_metadata() if len(distinct) == 1 else pa.schema(_common_fields(distinct))


def cast_column(name: str, column: pa.Array, kind: pa.DataType) -> pa.Array:
    try:
        return column if column.type == kind else column.cast(kind)
    except pa.ArrowException as error:
        raise GristmillError(
            f"The column {name!r} needs the type {type_name(kind)} for some rows, but others do not fit it ({error}). "
            "Give it one type that holds every value, such as text."
        ) from None


def conform(table: pa.Table, schema: pa.Schema) -> pa.Table:
    if table.schema.equals(schema, check_metadata=True):
        return table
    present = set(table.column_names)
    columns = [
        cast_column(field.name, table[field.name], field.type)
        if field.name in present
        else pa.nulls(table.num_rows, field.type)
        for field in schema
    ]
    return pa.Table.from_arrays(columns, schema=schema)


def concat(tables: Sequence[pa.Table]) -> pa.Table:
    if tables and all(table.schema.equals(tables[0].schema, check_metadata=True) for table in tables):
        return pa.concat_tables(tables).replace_schema_metadata()
    texts = {field.name for table in tables for field in table.schema if types.is_large_string(field.type)}
    tables = [_without_nan_columns(table, texts) for table in tables] if texts else tables
    schema = common_schema(table.schema for table in tables)
    return pa.concat_tables([conform(table, schema) for table in tables]) if tables else pa.table({})


def _without_nan_columns(table: pa.Table, texts: set[str]) -> pa.Table:
    """NaN among texts means that there is none, even where a stretch of rows holds nothing else."""
    for place, field in enumerate(table.schema):
        if field.name in texts and types.is_floating(field.type) and np.isnan(table[place].to_numpy()).all():
            table = table.set_column(place, field.name, pa.nulls(table.num_rows))
    return table


def type_name(kind: pa.DataType) -> str:
    """Short and without Arrow's storage details, such as `list<uint16>` or `float32[28, 28]`."""
    shape = []
    while types.is_fixed_size_list(kind):
        shape.append(kind.list_size)
        kind = kind.value_type
    if types.is_large_list(kind):
        name = f"list<{type_name(kind.value_type)}>"
    elif types.is_struct(kind):
        name = "{" + ", ".join(f"{field.name}: {type_name(field.type)}" for field in kind) + "}"
    elif types.is_floating(kind):
        name = f"float{kind.bit_width}"
    else:
        name = str(kind).removeprefix("large_")
    return f"{name}{shape}" if shape else name
