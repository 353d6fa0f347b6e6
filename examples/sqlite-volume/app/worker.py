"""Sends each new note on. Two workers would send a note twice."""
import time

import store

database = store.connect()
while True:
    notes = database.execute("SELECT id, text FROM notes WHERE NOT sent").fetchall()
    for _, text in notes:
        print("Sending", text, flush=True)
    with database:
        database.executemany("UPDATE notes SET sent = 1 WHERE id = ?", [[id] for id, _ in notes])
    time.sleep(1)
