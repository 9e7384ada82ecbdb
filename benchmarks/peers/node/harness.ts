// Runs the steps of benchmarks/README.md against any Queue.

import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { setTimeout as sleep } from "node:timers/promises";

/** All that a peer has to supply. Messages are numbered from 0. Sends may return promises. */
export interface Queue {
  send(number: number): unknown;
  sendBulk(numbers: number[]): unknown;
  /** Starts the consumer, and resolves once `count` acknowledgements are durable. */
  listen(count: number, handle: (number: number) => void): Promise<void>;
  /** Counts what the store holds unacknowledged. */
  unfinished(): number | Promise<number>;
  version: string;
}

interface Result {
  seconds: number;
  cpu_seconds: number;
  p50_ms?: number;
  p99_ms?: number;
}

const bulkSize = 1000;
const paceMs = 5;
const settlingMs = 200;

// Ids start here so that all have ten digits, and all payloads one size.
const firstId = 1_000_000_000;
const note = "x".repeat(200 - JSON.stringify({ id: firstId, note: "" }).length);
const idAt = '{"id":'.length;

/** The payload, for a peer that does its own encoding. */
export interface Order {
  id: number;
  note: string;
}

export const orderOf = (number: number): Order => ({ id: firstId + number, note });
export const numberOfOrder = (order: Order): number => order.id - firstId;

export const payloadOf = (number: number): string => `{"id":${firstId + number},"note":"${note}"}`;
export const numberOf = (payload: string): number =>
  Number(payload.slice(idAt, idAt + 10)) - firstId;

/** Resolves once the function that `start` receives has been called `count` times. */
export function countdown(count: number, start: (tick: () => void) => unknown): Promise<void> {
  return new Promise((resolve, reject) => {
    Promise.resolve(start(() => --count === 0 && resolve())).catch(reject);
  });
}

/** For a peer that does not report its acknowledgements. */
export async function pollUntilNone(unfinished: () => Promise<number>): Promise<void> {
  while ((await unfinished()) > 0) await sleep(1);
}

async function timed(work: () => Promise<unknown>): Promise<Result> {
  const cpu = process.cpuUsage();
  const start = performance.now();
  await work();
  const { user, system } = process.cpuUsage(cpu);
  return { seconds: (performance.now() - start) / 1e3, cpu_seconds: (user + system) / 1e6 };
}

async function sendBulk(queue: Queue, count: number): Promise<Result> {
  const result = await timed(async () => {
    for (let first = 0; first < count; first += bulkSize) {
      const length = Math.min(bulkSize, count - first);
      await queue.sendBulk(Array.from({ length }, (_, i) => first + i));
    }
  });
  assert.equal(await queue.unfinished(), count, "not every message was stored");
  return result;
}

async function sendEach(queue: Queue, count: number, senders: number): Promise<Result> {
  const send = async (sender: number): Promise<void> => {
    for (let number = sender; number < count; number += senders) {
      await queue.send(number);
    }
  };
  const result = await timed(() => Promise.all(Array.from({ length: senders }, (_, i) => send(i))));
  assert.equal(await queue.unfinished(), count, "not every message was stored");
  return result;
}

async function drain(queue: Queue, count: number): Promise<Result> {
  const seen = new Uint8Array(count);
  const result = await timed(() => queue.listen(count, (number) => (seen[number] = 1)));
  assert(!seen.includes(0), "a message was never handled");
  assert.equal(await queue.unfinished(), 0, "not every message was acknowledged");
  return result;
}

async function latency(queue: Queue, count: number): Promise<Result> {
  const sent = new Float64Array(count);
  const arrived = new Float64Array(count);
  const done = queue.listen(count, (number) => (arrived[number] = performance.now()));
  await sleep(settlingMs);
  const start = performance.now();
  const result = await timed(async () => {
    for (let number = 0; number < count; ++number) {
      await sleep(Math.max(0, start + number * paceMs - performance.now()));
      sent[number] = performance.now();
      await queue.send(number);
    }
    await done;
  });
  assert(!arrived.includes(0), "a message was never handled");
  const delays = arrived.map((time, number) => time - sent[number]!).sort();
  const percentile = (rank: number) => delays[Math.floor((count * rank) / 100)];
  return { ...result, p50_ms: percentile(50), p99_ms: percentile(99) };
}

const steps: Record<string, (queue: Queue, count: number) => Promise<Result>> = {
  "send-bulk": sendBulk,
  fill: sendBulk,
  "send-1": (queue, count) => sendEach(queue, count, 1),
  "send-32": (queue, count) => sendEach(queue, count, 32),
  drain,
  latency,
};

// Not ru_maxrss, which a process inherits across exec.
function peakRss(): number {
  return Number(/VmHWM:\s*(\d+)/.exec(readFileSync("/proc/self/status", "utf8"))?.[1]) * 1024;
}

export function packageVersion(name: string): string {
  const manifest = new URL(`../node_modules/${name}/package.json`, import.meta.url);
  return (JSON.parse(readFileSync(manifest, "utf8")) as { version: string }).version;
}

/** Runs the step that the command line names and prints its result. */
export async function main(
  open: (url: string, step: string) => Queue | Promise<Queue>,
): Promise<void> {
  const [name, url, count, ...rest] = process.argv.slice(2);
  assert(name && url && count && rest.length === 0, "usage: DRIVER STEP URL COUNT");
  const step = steps[name];
  assert(step, `unknown step ${name}`);
  const queue = await open(url, name);
  const messages = Number(count);
  const result = await step(queue, messages);
  const version = `${queue.version}, Node.js ${process.versions.node}`;
  console.log(JSON.stringify({ messages, ...result, peak_rss_bytes: peakRss(), version }));
  // A peer's timers and connections would keep the process alive.
  process.exit(0);
}
