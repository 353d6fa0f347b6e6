import json
from contextlib import closing, contextmanager
from pathlib import Path

import psycopg2

login = json.loads(Path("/etc/database.json").read_text())


@contextmanager
def transaction():
    with closing(psycopg2.connect(**login)) as connection, connection, connection.cursor() as cursor:
        yield cursor


def query(sql, *values):
    with transaction() as cursor:
        cursor.execute(sql, values)
        return [row[0] for row in cursor]
