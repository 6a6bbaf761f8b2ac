"""A loopback endpoint for `webhook_url`, which keeps what it is posted."""

import json
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

TOKEN = "s3cr3t-t0ken"


class Endpoint:
    """`answers` are the status and headers for the first requests. While `open` is clear, requests hang."""

    def __init__(self, *answers):
        self.answers, self.messages, self.headers, self.times = list(answers), [], [], []
        self.open = threading.Event()
        self.open.set()

    def __enter__(self):
        endpoint = self

        class Handler(BaseHTTPRequestHandler):
            def do_POST(self):
                message = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
                endpoint.times.append(time.time())
                endpoint.headers.append(self.headers)
                endpoint.messages.append(message)
                endpoint.open.wait()
                self.answer(*(endpoint.answers.pop(0) if endpoint.answers else (200, {})))

            def do_GET(self):
                self.answer(200, {})

            def answer(self, status, headers):
                self.send_response(status)
                for name, value in {"Content-Length": "0", **headers}.items():
                    self.send_header(name, value)
                self.end_headers()

            def log_message(self, *args):
                pass

        self._server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        threading.Thread(target=self._server.serve_forever, args=(0.02,), daemon=True).start()
        self.url = f"http://127.0.0.1:{self._server.server_port}/services/{TOKEN}"
        return self

    def __exit__(self, *error):
        self.open.set()
        self._server.shutdown()
        self._server.server_close()

    def tools(self):
        return [message["gen_ai.tool.name"] for message in self.messages if "gen_ai.tool.name" in message]

    def counts(self):
        return [message["loop_guard.loops"] for message in self.messages if "loop_guard.loops" in message]
