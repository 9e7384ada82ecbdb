#!/usr/bin/env python3
import json
import sys

for line in sys.stdin:
    message = json.loads(line)
    order: dict[str, int] = json.loads(message["payload"])
    answer: dict[str, object] = {"outcome": "reject", "error": "there is nothing to price"}
    if order.get("teas", 0) > 0:
        answer = {"outcome": "done", "reply": {**order, "cents": 350 * order["teas"]}}
    print(json.dumps({"id": message["id"], **answer}), flush=True)
