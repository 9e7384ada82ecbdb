#!/usr/bin/env python3
"""Waits for one callback, checks its signature and its age, and prints it."""

import base64
import hmac
import os
import time
from http.server import BaseHTTPRequestHandler, HTTPServer


class Callback(BaseHTTPRequestHandler):
    def do_POST(self) -> None:
        body = self.rfile.read(int(self.headers["Content-Length"]))
        message_id, sent_at = self.headers["Webhook-Id"], self.headers["Webhook-Timestamp"]
        signed = f"{message_id}.{sent_at}.".encode() + body
        digest = hmac.digest(os.environ["HOOK_SECRET"].encode(), signed, "sha256")
        expected = "v1," + base64.b64encode(digest).decode()
        genuine = hmac.compare_digest(expected, self.headers.get("Webhook-Signature", ""))
        accepted = genuine and abs(time.time() - int(sent_at)) < 300
        print(f"{message_id} has {body.decode().strip()} words" if accepted else "refused")
        self.send_response(204 if accepted else 401)
        self.end_headers()


HTTPServer(("127.0.0.1", 8781), Callback).handle_request()
