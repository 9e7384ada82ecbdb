settings:
  mailroom.messaging.url: "${BROKER:db:}"
  # Beyond this many waiting, callers get 429.
  mailroom.messaging.destinations.resets.max-backlog: 1000

components:
  # Somebody is waiting for these, so they go first, and get the answer.
  urgent: {http: /reset, to: resets, priority: 9, reply: true, timeout: 20s}
  # Such as every account at once, after a leak.
  bulk: {http: /reset-later, to: resets}
  issuer:
    listen: resets
    command: [./issue.py]
    stream: true
    concurrency: ${ISSUERS:2}
    timeout: 10s
