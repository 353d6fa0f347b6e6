import sqlite3


def connect(path="/mnt/notes/notes.db"):
    database = sqlite3.connect(path, timeout=30)
    database.execute("CREATE TABLE IF NOT EXISTS notes (id INTEGER PRIMARY KEY, text TEXT, sent INTEGER DEFAULT 0)")
    return database
