"""POST / adds a note, and GET / lists the notes."""
import sys
from http.server import BaseHTTPRequestHandler
from socketserver import TCPServer

import store

if "--check" in sys.argv:
    store.connect(":memory:")
    sys.exit()

database = store.connect()


class Handler(BaseHTTPRequestHandler):
    timeout = 5

    def do_POST(self):
        text = self.rfile.read(int(self.headers["Content-Length"])).decode()
        with database:
            database.execute("INSERT INTO notes (text) VALUES (?)", [text])
        self.answer(201, "saved")

    def do_GET(self):
        if self.path == "/health":
            database.execute("SELECT 1 FROM notes LIMIT 1").fetchall()
            self.answer(200, "release 1")
        else:
            self.answer(200, "\n".join(text for (text,) in database.execute("SELECT text FROM notes")))

    def answer(self, status, body):
        self.send_response(status)
        self.end_headers()
        self.wfile.write(f"{body}\n".encode())


TCPServer.allow_reuse_address = True
TCPServer(("", 80), Handler).serve_forever()
