"""An empty stream worker. With the argument `reply`, it answers each message with its payload."""

import json
import sys

from harness import FIRST_ID, open_ticks

replies = sys.argv[1:] == ["reply"]
ticks = None if replies else open_ticks()

for line in sys.stdin:
    message = json.loads(line)
    answer = {"id": message["id"], "outcome": "done"}
    if ticks is None:
        answer["reply"] = message["payload"]
    else:
        ticks[json.loads(message["payload"])["id"] - FIRST_ID] = 1
    sys.stdout.write(json.dumps(answer) + "\n")
    sys.stdout.flush()
