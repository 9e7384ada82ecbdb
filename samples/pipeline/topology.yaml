settings:
  mailroom.messaging.url: "${BROKER:db:}"

components:
  intake: {http: /orders, to: orders.placed, key: customer}
  pricing: {listen: orders.placed, command: [./price.py], stream: true, concurrency: 2, to: orders.priced}
  split:
    listen: orders.priced
    route:
      - {header: region, equals: eu, to: orders.eu}
      - {to: orders.abroad}
  shipping: {listen: orders.eu, command: [./ship.mjs], stream: true, to: orders.shipped}
  customs: {listen: orders.abroad, command: [sed, 's/^/held for customs: /'], to: orders.held}
