"""Applies the files of migrations/ that have not been applied: all of them, or none."""
from pathlib import Path

from database import transaction

with transaction() as cursor:
    # The old release is serving, and its queries would queue behind a migration that waits for a lock.
    cursor.execute("SET lock_timeout = '5s'")
    cursor.execute("CREATE TABLE IF NOT EXISTS migrations (name text PRIMARY KEY)")
    for file in sorted(Path(__file__).with_name("migrations").glob("*.sql")):
        cursor.execute("INSERT INTO migrations VALUES (%s) ON CONFLICT DO NOTHING", [file.name])
        if cursor.rowcount:
            print("Applying", file.name)
            cursor.execute(file.read_text(encoding="utf-8-sig"))
