"""POST / adds a job, and GET / lists the jobs."""
from wsgiref.simple_server import make_server

from database import query


def application(request, respond):
    if request["REQUEST_METHOD"] == "POST":
        text = request["wsgi.input"].read(int(request["CONTENT_LENGTH"])).decode()
        lines = query("INSERT INTO jobs (text) VALUES (%s) RETURNING id", text)
    elif request["PATH_INFO"] == "/health":
        query("SELECT text FROM jobs LIMIT 1")
        lines = ["release 1"]
    else:
        lines = query("SELECT text FROM jobs ORDER BY id")
    respond("200 OK", [("Content-Type", "text/plain; charset=utf-8")])
    return ["".join(f"{line}\n" for line in lines).encode()]


make_server("", 80, application).serve_forever()
