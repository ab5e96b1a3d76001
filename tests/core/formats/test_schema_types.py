import pyarrow as pa
import pytest

from omnispool.formats.export_columns import own_headings
from omnispool.formats.schema_types import arrow_type_of


@pytest.mark.parametrize(
    ("schema", "wanted"),
    [
        ({"type": ["integer", "null"]}, pa.int64()),
        ({"enum": ["a", None]}, pa.string()),
        ({"anyOf": [{"type": "number"}, {"type": "null"}]}, pa.float64()),
        ({"type": "array", "items": {"type": "boolean"}}, pa.list_(pa.bool_())),
        (
            {
                "$ref": "#/$defs/P",
                "$defs": {"P": {"type": "object", "properties": {"x": {"const": 1}}}},
            },
            pa.struct({"x": pa.int64()}),
        ),
        ({"type": ["string", "integer"]}, None),
        ({"type": "object"}, None),
        (
            {
                "$ref": "#/$defs/L",
                "$defs": {"L": {"type": "array", "items": {"$ref": "#/$defs/L"}}},
            },
            None,
        ),
    ],
)
def test_a_schema_gives_a_type_only_if_it_has_just_one(schema, wanted):
    assert arrow_type_of(schema) == wanted


def test_a_users_column_never_takes_one_of_our_names_or_another_of_theirs():
    headings = own_headings(["Text", "input.Text", "age"], ["text"])
    assert headings == ["input.input.Text", "input.Text", "age"]
