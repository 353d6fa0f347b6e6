"""Answers requests, and counts them for Prometheus."""
from http.server import BaseHTTPRequestHandler, HTTPServer

counts = {200: 0, 500: 0}


def answer(number):
    return 200, "release 1\n"


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        if self.path == "/metrics":
            status = 200
            body = "".join(f'http_requests_total{{code="{code}"}} {n}\n' for code, n in counts.items())
        else:
            status, body = answer(sum(counts.values()))
            counts[status] += 1
        self.send_response(status)
        self.send_header("Content-Type", "text/plain; version=0.0.4")
        self.end_headers()
        self.wfile.write(body.encode())


HTTPServer(("", 80), Handler).serve_forever()
