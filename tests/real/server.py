"""A thread per request, in front of a bounded cache."""
import functools
import http.server
import json
import socketserver
import sys
import zlib


@functools.lru_cache(maxsize=200)
def page(path):
    return zlib.compress(json.dumps([{"id": i, "path": path} for i in range(300)]).encode()) * 4


class Handler(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        self.send_response(200)
        self.end_headers()
        self.wfile.write(page(self.path))

    def log_message(self, *_):
        pass


socketserver.ThreadingUnixStreamServer(sys.argv[1], Handler).serve_forever()
