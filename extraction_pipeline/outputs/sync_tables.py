"""Create and extend tables in the user's database, and refuse those that are not ours."""

from collections.abc import Mapping
from decimal import Decimal
from typing import Any

import sqlalchemy as sa
from sqlalchemy.dialects.postgresql import JSONB
from sqlalchemy.types import TypeEngine

from extraction_pipeline.errors import PipelineError
from extraction_pipeline.history.layout import digest_of

Types = Mapping[str, TypeEngine[Any]]

# A table is ours if its primary key has a name that starts so. The mark goes with the table, so a
# table that the user creates under the same name later is not mistaken for it.
OWNER_MARK = "extraction_pipeline_"
MAX_NAME_BYTES = 63  # PostgreSQL cuts longer names


class ExactDecimal(sa.types.UserDefinedType[Decimal]):
    """Store a decimal from its text, with no limit on places and no detour through a float."""

    cache_ok = True

    def get_col_spec(self, **options: Any) -> str:
        """Return the column's SQL type."""
        return "NUMERIC"

    def bind_processor(self, dialect: sa.Dialect) -> Any:
        """Return the function that passes a decimal to the driver as text."""
        return lambda value: None if value is None else f"{value:f}"


JSON = sa.JSON(none_as_null=True).with_variant(JSONB(none_as_null=True), "postgresql")
TYPES: Types = {
    "VARCHAR": sa.Text(),
    "BIGINT": sa.BigInteger(),
    "DOUBLE": sa.Double(),
    "DECIMAL": ExactDecimal(),
    "BOOLEAN": sa.Boolean(),
    "DATE": sa.Date(),
    "TIMESTAMP": sa.DateTime(),
}


def sql_type_of(duckdb_type: str) -> TypeEngine[Any]:
    """Return the type for a column of the warehouse. Lists and objects become JSON."""
    if duckdb_type.endswith("]"):
        return JSON
    return TYPES.get(duckdb_type.partition("(")[0], JSON)


def fitted_name(name: str) -> str:
    """Shorten a name that PostgreSQL would cut, so that two long names stay apart."""
    encoded = name.encode()
    if len(encoded) <= MAX_NAME_BYTES:
        return name
    suffix = f"_{digest_of(name)[:8]}"
    return encoded[: MAX_NAME_BYTES - len(suffix)].decode(errors="ignore") + suffix


def has_own_table(connection: sa.Connection, name: str) -> bool:
    """Return True if `sync` made this table, and False if the name is free."""
    inspector = sa.inspect(connection)
    if not inspector.has_table(name):
        return False
    if not (inspector.get_pk_constraint(name)["name"] or "").startswith(OWNER_MARK):
        raise PipelineError(
            f"The database already has a `{name}` that `sync` did not make, so it was left as it "
            "is. Rename it, or sync to another database or schema."
        )
    return True


def ensure_table(connection: sa.Connection, name: str, types: Types, *key: str) -> sa.Table:
    """Return our table of this name, after creating it or giving it the columns that it lacks.

    A table is never dropped, because the user's views and grants depend on it.
    """
    table = sa.Table(
        name,
        sa.MetaData(),
        *(sa.Column(column, kind, autoincrement=False) for column, kind in types.items()),
        sa.PrimaryKeyConstraint(*key, name=OWNER_MARK + digest_of(name)),
    )
    if has_own_table(connection, name):
        _add_columns(connection, table)
    else:
        table.create(connection)
    return table


def empty_table(connection: sa.Connection, name: str) -> None:
    """Delete the rows of our table of this name, if there is one."""
    if has_own_table(connection, name):
        connection.execute(sa.table(name).delete())


def _add_columns(connection: sa.Connection, table: sa.Table) -> None:
    """Add what is missing. A column of another type is replaced, as all rows are written anew."""
    dialect = connection.dialect
    quote = dialect.identifier_preparer.quote
    # SQLite takes `Price` and `price` for one name.
    fold = str.lower if dialect.name == "sqlite" else str
    found = sa.inspect(connection).get_columns(table.name)
    present = {fold(column["name"]): column["type"].compile(dialect) for column in found}
    for column in table.columns:
        wanted = column.type.compile(dialect)
        current = present.get(fold(column.name))
        if current == wanted:
            continue
        alter = f"ALTER TABLE {quote(table.name)}"
        if current:
            connection.exec_driver_sql(f"{alter} DROP COLUMN {quote(column.name)}")
        connection.exec_driver_sql(f"{alter} ADD COLUMN {quote(column.name)} {wanted}")
