#!/usr/bin/env python3
"""Issues a reset code for each address, and stores only a slow hash of it."""

import hashlib
import json
import secrets
import sys
from pathlib import Path


def issue(address: str) -> dict[str, object]:
    if "@" not in address:
        return {"outcome": "reject", "error": "that is not an address"}
    code = secrets.token_urlsafe(8)  # A real service would mail this.
    digest = hashlib.scrypt(code.encode(), salt=address.encode(), n=2**14, r=8, p=1)
    with Path("issued.jsonl").open("a") as issued:
        print(json.dumps({"address": address, "hash": digest.hex()}), file=issued)
    return {"outcome": "done", "reply": f"issued a code for {address}\n"}


for line in sys.stdin:
    message = json.loads(line)
    print(json.dumps({"id": message["id"], **issue(message.get("payload", ""))}), flush=True)
