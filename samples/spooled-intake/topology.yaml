settings:
  mailroom.messaging.url: "${BROKER:sqlite:broker/jobs.db}"
  # Requests are accepted into this file, whether or not the broker is up.
  mailroom.messaging.spool: spool.db

components:
  intake: {http: /jobs, to: jobs, keep-headers: [callback-url]}
  count: {listen: jobs, command: [wc, -w], to: jobs.done}
  tell:
    listen: jobs.done
    callback: callback-url
    allow: ["http://127.0.0.1:8781/results"]
    secret: ${HOOK_SECRET}
