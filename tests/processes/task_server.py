"""An HTTP task that behaves as each shard's item says."""

import json
import os
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

JOURNAL = Path(os.environ["J"])


def note(kind, context):
    fields = [kind, context["shard"], os.environ["BATCHRUN_WORKER"], context["attempt"], context["token"], os.getpid()]
    with (JOURNAL / "log").open("a") as log:
        log.write(" ".join(map(str, fields)) + "\n")


def wait_for(name):
    while not (JOURNAL / name).exists():
        time.sleep(0.02)


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def answer(self, status, body):
        data = json.dumps(body).encode()
        self.send_response(status)
        self.send_header("Content-Length", str(len(data)))
        self.end_headers()
        self.wfile.write(data)

    def do_GET(self):
        self.answer(200 if (JOURNAL / "ready").exists() else 503, {})

    def do_POST(self):
        context = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        note("start", context)
        item = context["item"]
        if item == "hang" and context["attempt"] == 1:
            wait_for("never")
        if item in ("wait", "crash"):
            wait_for("go")
        if item == "wait":
            time.sleep(0.5)
        if item == "crash":
            os._exit(7)
        if item == "header":
            (JOURNAL / "header").write_text(self.headers["shardingContext"])
        note("end", context)
        result = {"result": item.upper()} if item.startswith("kept") else {}
        self.answer(int(item) if item.isdigit() else 200, {"message": "as asked", "totals": {"rows": 2}, **result})


ThreadingHTTPServer(("127.0.0.1", int(os.environ["BATCHRUN_HTTP_PORT"])), Handler).serve_forever()
