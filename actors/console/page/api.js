// Calls to the server, and the answers that the page keeps fresh.

import { redraw } from "./dom.js";

const pollMs = 2000;
const unfinishedPollMs = 400;
const patienceMs = 30_000;
const pollPatienceMs = 10_000;

export class ApiError extends Error {
  /**
   * @param {string} message
   * @param {number} status 0 if there was no answer.
   */
  constructor(message, status) {
    super(message);
    this.status = status;
  }
}

/**
 * @param {string} path
 * @param {object} [body] Makes it a POST.
 * @returns {Promise<unknown>}
 * @throws {ApiError}
 */
export async function call(path, body) {
  const post = body && {
    method: "POST",
    headers: { "Content-Type": "application/json", "X-Mailroom": "1" },
    body: JSON.stringify(body),
  };
  const signal = AbortSignal.timeout(body ? patienceMs : pollPatienceMs);
  const response = await fetch(`api/${path}`, { ...post, signal }).catch(() => {
    throw new ApiError("the server does not answer", 0);
  });
  if (response.status === 401) throw new ApiError("your sign-in has expired", 401);
  // A proxy's error page is not JSON.
  const answer = await response.json().catch(() => null);
  if (response.ok && answer) return answer;
  throw new ApiError(answer?.error ?? `the server answered ${response.status}`, response.status);
}

/**
 * Whether the server is still reading dead letters, or has yet to hear from the broker.
 * @param {unknown} answer
 */
export function isUnfinished(answer) {
  const { complete, sampled, error } = /** @type {Partial<Walk & Overview>} */ (answer);
  return complete === false || (sampled === null && !error);
}

class Watched {
  /** @type {unknown} */
  value;
  /** @type {ApiError | undefined} */
  error;
  /** @type {(value: unknown) => boolean} */
  isCurrent = () => false;
  wanted = true;
  #path;
  #timer = 0;
  #loading = false;
  #outdated = false;
  #stopped = false;

  /** @param {string} path */
  constructor(path) {
    this.#path = path;
    this.load();
  }

  async load() {
    clearTimeout(this.#timer);
    this.#outdated = this.#loading;
    if (this.#loading || this.#stopped || document.hidden) return;
    this.#loading = true;
    let unfinished = false;
    try {
      const answer = await call(this.#path);
      unfinished = isUnfinished(answer);
      // A whole answer stays up while the server works out the next.
      if (!unfinished || !this.value || isUnfinished(this.value)) this.value = answer;
      this.error = undefined;
    } catch (error) {
      this.error = /** @type {ApiError} */ (error);
    }
    this.#loading = false;
    if (unfinished || this.#outdated) this.#timer = setTimeout(() => this.load(), unfinishedPollMs);
    else this.#rest();
    redraw();
  }

  #rest() {
    this.#timer = setTimeout(() => {
      const answered = !this.error || this.error.status === 404;
      if (answered && this.isCurrent(this.value)) this.#rest();
      else this.load();
    }, pollMs);
  }

  stop() {
    this.#stopped = true;
    clearTimeout(this.#timer);
  }
}

/** @type {Map<string, Watched>} */
const watched = new Map();

/**
 * The latest answer to a GET, which is asked again for as long as each drawing calls this.
 * @template T
 * @param {string} path
 * @param {(value?: NoInfer<T>) => boolean} [isCurrent] While it holds, nothing is asked again.
 * @returns {{value: T | undefined, error: ApiError | undefined}}
 */
export function watch(path, isCurrent) {
  const entry = watched.get(path) ?? new Watched(path);
  watched.set(path, entry);
  entry.wanted = true;
  entry.isCurrent = (value) => isCurrent?.(/** @type {T} */ (value)) ?? false;
  return { value: /** @type {T | undefined} */ (entry.value), error: entry.error };
}

/** Ends a drawing: stops asking for whatever it did not watch. */
export function dropUnwatched() {
  for (const [path, entry] of watched) {
    if (!entry.wanted) {
      entry.stop();
      watched.delete(path);
    }
    entry.wanted = false;
  }
}

export function refresh() {
  for (const entry of watched.values()) entry.load();
}

document.addEventListener("visibilitychange", refresh);
