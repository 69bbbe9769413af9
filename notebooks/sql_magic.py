"""`%load_ext sql_magic` gives `%%sql`: the cell runs in Spark and shows as a table.

`%%sql NAME` also keeps the result, a pandas DataFrame, in the variable NAME.
"""

import pandas as pd
from IPython.core.interactiveshell import InteractiveShell
from pyspark.sql import SparkSession

MAX_ROWS = 1000


def load_ipython_extension(shell: InteractiveShell) -> None:
    def sql(name: str, query: str) -> pd.DataFrame | None:
        rows = SparkSession.active().sql(query).limit(MAX_ROWS + 1).toArrow()
        if not rows.num_columns:
            return None
        if rows.num_rows > MAX_ROWS:
            print(f"Only the first {MAX_ROWS} rows are shown.")
        # Through Arrow, because times before 1677 do not fit pandas' nanoseconds.
        frame = rows.slice(0, MAX_ROWS).to_pandas()
        if name.strip():
            shell.user_ns[name.strip()] = frame
        return frame

    shell.register_magic_function(sql, magic_kind="cell")
