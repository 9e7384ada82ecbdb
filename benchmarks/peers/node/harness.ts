// Runs the steps of benchmarks/README.md against any Queue or Service.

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

/** A peer whose callers each wait for an answer. A wrong one rejects. */
export interface Service {
  call(number: number): Promise<unknown>;
  version: string;
}

type Step<Peer> = (peer: Peer, count: number) => Promise<Result>;
type Open<Peer> = (url: string, step: string) => Peer | Promise<Peer>;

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

function fromMany(
  count: number,
  callers: number,
  work: (number: number) => unknown,
): Promise<unknown> {
  const takeTurns = async (first: number): Promise<void> => {
    for (let number = first; number < count; number += callers) {
      await work(number);
    }
  };
  return Promise.all(Array.from({ length: callers }, (_, first) => takeTurns(first)));
}

function percentiles(delays: Float64Array): Partial<Result> {
  delays.sort();
  const percentile = (rank: number) => delays[Math.floor((delays.length * rank) / 100)];
  return { p50_ms: percentile(50), p99_ms: percentile(99) };
}

async function sendEach(queue: Queue, count: number, senders: number): Promise<Result> {
  const result = await timed(() => fromMany(count, senders, (number) => queue.send(number)));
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
  return { ...result, ...percentiles(arrived.map((time, number) => time - sent[number]!)) };
}

/** Does all the work twice, and times the second. */
async function warmed(work: () => Promise<unknown>): Promise<Result> {
  await work();
  return timed(work);
}

function limit(service: Service, count: number, callers: number): Promise<Result> {
  return warmed(() => fromMany(count, callers, (number) => service.call(number)));
}

async function request(service: Service, count: number, callers: number): Promise<Result> {
  const delays = new Float64Array(count);
  const call = async (number: number): Promise<void> => {
    const start = performance.now();
    await service.call(number);
    delays[number] = performance.now() - start;
  };
  return { ...(await warmed(() => fromMany(count, callers, call))), ...percentiles(delays) };
}

const serviceSteps: Record<string, Step<Service>> = {
  "limit-1": (service, count) => limit(service, count, 1),
  "limit-64": (service, count) => limit(service, count, 64),
  "request-1": (service, count) => request(service, count, 1),
  "request-64": (service, count) => request(service, count, 64),
};

const queueSteps: Record<string, Step<Queue>> = {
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
async function run<Peer extends { version: string }>(
  steps: Record<string, Step<Peer>>,
  open: Open<Peer>,
): Promise<void> {
  const [name, url, count, ...rest] = process.argv.slice(2);
  assert(name && url && count && rest.length === 0, "usage: DRIVER STEP URL COUNT");
  const step = steps[name];
  assert(step, `unknown step ${name}`);
  const peer = await open(url, name);
  const messages = Number(count);
  const result = await step(peer, messages);
  const version = `${peer.version}, Node.js ${process.versions.node}`;
  console.log(JSON.stringify({ messages, ...result, peak_rss_bytes: peakRss(), version }));
  // A peer's timers and connections would keep the process alive.
  process.exit(0);
}

export const main = (open: Open<Queue>): Promise<void> => run(queueSteps, open);
export const mainOfService = (open: Open<Service>): Promise<void> => run(serviceSteps, open);
