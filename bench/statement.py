"""python statement.py EXTENSIONS SETUP SQL: DuckDB runs SETUP, and then SQL against the clock.

EXTENSIONS are names with commas between. The last line printed is the wall and CPU seconds of SQL.
"""

import sys
import time
from importlib.resources import files
from pathlib import Path

import duckdb


def main() -> None:
    extensions, setup, sql = sys.argv[1:]
    db = duckdb.connect(config={"autoinstall_known_extensions": False})
    for name in filter(None, extensions.split(",")):
        package = Path(str(files(f"duckdb_extension_{name}")))
        db.load_extension(str(next(package.glob("**/*.duckdb_extension"))))
    db.execute(f"SET TimeZone = 'UTC'; SET preserve_insertion_order = false; {setup}")
    wall, cpu = time.monotonic(), time.process_time()
    db.execute(sql)
    print(time.monotonic() - wall, time.process_time() - cpu)


if __name__ == "__main__":
    main()
