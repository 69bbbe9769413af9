"""A table's rows as PyIceberg, DuckDB and Spark see them, in one comparable form.

A filter is a (column, operator, value) tuple. It is pushed down to each engine, which then
skips files and row groups by their partition values and statistics.
"""

import math
import operator
from datetime import date, datetime, time
from decimal import Decimal
from uuid import UUID

from pyiceberg import expressions

from stack import engines

OPERATORS = {
    "=": (operator.eq, expressions.EqualTo),
    "<=": (operator.le, expressions.LessThanOrEqual),
    ">=": (operator.ge, expressions.GreaterThanOrEqual),
}


def is_nan(value):
    return isinstance(value, float) and math.isnan(value)


def comparable(value):
    """Floats become text, so that NaN equals NaN and -0.0 differs from 0.0."""
    match value:
        case dict():
            return {key: comparable(item) for key, item in value.items()}
        case list():
            return [comparable(item) for item in value]
        case float() | UUID():
            return str(value)
    return value


class Reader:
    def rows(self, table, where=None):
        """The rows that pass the filter, as dicts."""
        return comparable(self.arrow(table, where).to_pylist(maps_as_pydicts="strict"))

    def ids(self, table, where=None):
        """The sorted `id` of the rows that pass the filter."""
        return sorted(self.arrow(table, where, "id")["id"].to_pylist())

    def __repr__(self):
        return type(self).__name__


class PyIceberg(Reader):
    def __init__(self, catalog, namespace):
        self.catalog = engines.pyiceberg(catalog)
        self.namespace = namespace

    def table(self, name):
        return self.catalog.load_table((self.namespace, name))

    def count(self, name):
        """The committed rows by the snapshot's summary; 0 before the table exists."""
        if not self.catalog.table_exists((self.namespace, name)):
            return 0
        snapshot = self.table(name).current_snapshot()
        return int(snapshot.summary["total-records"]) if snapshot else 0

    def files(self, name):
        return [task.file for task in self.table(name).scan().plan_files()]

    def arrow(self, table, where=None, column="*"):
        match where:
            case None:
                condition = expressions.AlwaysTrue()
            case (name, "=", None):
                condition = expressions.IsNull(name)
            case (name, "=", value) if is_nan(value):
                condition = expressions.IsNaN(name)
            case (name, op, value):
                condition = OPERATORS[op][1](name, value)
        return self.table(table).scan(condition, (column,)).to_arrow()


class SQLReader(Reader):
    def arrow(self, table, where=None, column="*"):
        match where:
            case None:
                condition = "true"
            case (name, "=", None):
                condition = f"{name} IS NULL"
            case (name, op, value):
                condition = f"{name} {op} {self.literal(value)}"
        return self.sql(f"SELECT {column} FROM {self.prefix}.{table} WHERE {condition}")

    def literal(self, value):
        match value:
            case float():
                return f"CAST('{value}' AS DOUBLE)"
            case Decimal():
                _, digits, exponent = value.as_tuple()
                return f"CAST('{value:f}' AS DECIMAL({max(len(digits), -exponent)}, {-exponent}))"
            case int():
                return str(value)
            case datetime():
                return f"{self.timestamptz if value.tzinfo else self.timestamp} '{value}'"
            case date() | time():
                return f"{type(value).__name__} '{value}'"
            case bytes():
                return f"unhex('{value.hex()}')"
        return "'" + str(value).replace("'", "''") + "'"


class DuckDB(SQLReader):
    timestamp, timestamptz = "TIMESTAMP", "TIMESTAMPTZ"

    def __init__(self, catalog, namespace):
        self.db = engines.duck(catalog)
        self.prefix = f"lake.{namespace}"

    def sql(self, query):
        return self.db.sql(query).to_arrow_table()


class Spark(SQLReader):
    timestamp, timestamptz = "TIMESTAMP_NTZ", "TIMESTAMP"

    def __init__(self, session, catalog, namespace):
        self.session = session
        self.catalog = engines.attach(session, catalog)
        self.prefix = f"{self.catalog}.{namespace}"

    def sql(self, query):
        return self.session.sql(query).toArrow()


def assert_rows(readers, table, rows):
    """Every reader returns exactly these rows, which have a unique `id`."""
    expected = sorted(comparable(rows), key=operator.itemgetter("id"))
    for reader in readers:
        assert sorted(reader.rows(table), key=operator.itemgetter("id")) == expected, reader


def assert_filters(readers, table, rows, filters):
    """Every reader's filtered read returns the rows that the same filter picks from the input."""
    wrong = []
    for where in filters:
        column, op, value = where
        unordered = set()
        if value is None or is_nan(value):
            expected = [r["id"] for r in rows if comparable(r[column]) == comparable(value)]
        else:
            # Engines disagree on where NaN sorts, so a comparison may or may not return it.
            unordered = {r["id"] for r in rows if is_nan(r[column])}
            test = OPERATORS[op][0]
            expected = [r["id"] for r in rows if r[column] is not None and test(r[column], value)]
        for reader in readers:
            found = [i for i in reader.ids(table, where) if i not in unordered]
            if found != sorted(expected):
                wrong.append(f"{reader}: {column} {op} {value!r:.60} gave {found}, not {expected}")
    assert not wrong, "\n".join(wrong)
