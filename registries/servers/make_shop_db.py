"""Makes `shop.db` in the current folder, for `registries/sql.yaml`."""

import sqlite3
from contextlib import closing

with closing(sqlite3.connect("shop.db")) as database:
    database.executescript("""
        CREATE TABLE orders (id integer PRIMARY KEY, customer text, item text, cents integer, state text);
        INSERT INTO orders VALUES
            (1, 'ann', 'Kettle', 3900, 'shipped'), (2, 'bo', 'Teapot', 2450, 'open'), (3, 'ann', 'Cups', 1800, 'open');
    """)
