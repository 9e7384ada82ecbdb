#!/usr/bin/env node
import { createInterface } from "node:readline";

for await (const line of createInterface({ input: process.stdin })) {
  /** @type {{id: string, payload: string}} */
  const message = JSON.parse(line);
  /** @type {{customer: string, cents: number}} */
  const order = JSON.parse(message.payload);
  const reply = `shipped to ${order.customer} for ${order.cents} cents`;
  console.log(JSON.stringify({ id: message.id, outcome: "done", reply }));
}
