"""From Arrow's columns to NumPy's arrays."""

from typing import Any, TypeAlias

from ..demos.values import Raw

Arrow: TypeAlias = Any  # an object of pyarrow, which is optional and has no type annotations


def to_numpy(column: Arrow) -> Raw:
    """An Arrow array of numbers or of equal lists as an array, and one of structs as a dict."""
    column = getattr(column, "storage", column)  # an extension type wraps a plain array
    if str(column.type).startswith("struct"):
        return {field.name: to_numpy(column.field(field.name)) for field in column.type}
    if "list<" in str(column.type):
        if len(column.value_lengths().unique()) > 1:
            raise ValueError("its rows differ in width")
        flat = to_numpy(column.flatten())
        return flat.reshape(len(column), -1, *flat.shape[1:])
    return column.to_numpy(zero_copy_only=False)
