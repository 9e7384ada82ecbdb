// What the server answers, and what the modules share. Times are milliseconds since 1970.

/** `null` where the broker cannot tell. */
type Figure = number | null;

interface Group {
  name: string;
  ready: Figure;
  in_flight: Figure;
  waiting: Figure;
  oldest_ms: Figure;
  paused: boolean;
  listeners: number;
  handled_rate: Figure;
  failed_rate: Figure;
  handler_ms: Figure;
  handler_p95_ms: Figure;
}

interface Destination {
  name: string;
  dead: Figure;
  sent_rate: Figure;
  groups: Group[];
}

interface Component {
  path: string;
  state: "up" | "restarting" | "down" | "needs_repair" | "failed";
  cause: string | null;
  restarts: number;
}

interface Listener {
  destination: string;
  group: string;
  concurrency: number;
  paused: boolean;
  running: number;
  handled: number;
  retried: number;
  dead: number;
}

interface Instance {
  id: string;
  application: string;
  host: string;
  pid: number;
  version: string;
  phase: "starting" | "running" | "draining";
  started: number;
  reported: number;
  up: boolean;
  components: Component[];
  listeners: Listener[];
  senders: { destination: string; sent: number; failed: number }[];
}

interface Unsent {
  kind: "outbox" | "spool";
  instance: string;
  application: string;
  depth: Figure;
  oldest_ms: Figure;
}

interface Schedule {
  name: string;
  application: string;
  timing: string;
  running: boolean;
  last: Figure;
  next: Figure;
  last_error: string | null;
}

interface Overview {
  now: number;
  served_by: string;
  application: string;
  broker: string;
  sampled: Figure;
  error: string | null;
  destinations: Destination[];
  instances: Instance[];
  unsent: Unsent[];
  schedules: Schedule[];
}

type Measure = "backlog" | "oldest_ms" | "handled_rate" | "failed_rate" | "handler_ms";
type Series = { times: number[] } & Record<Measure, Figure[]>;

interface Walk {
  complete: boolean;
  scanned: number;
}

interface DeadErrors extends Walk {
  /** Letters whose errors are too rare to be listed. */
  others: number;
  errors: { kind: string; error: string; group: string; count: number }[];
}

interface LetterName {
  id: string;
  group: string;
  digest: string;
}

interface DeadLetters extends Walk {
  matched: number;
  letters: (LetterName & { key: string | null; error: string; size: number; preview: string })[];
}

interface Letter extends LetterName {
  complete?: false;
  key: string | null;
  error: string;
  headers: Record<string, string>;
  size: number;
  payload?: string;
  payload_base64?: string;
  truncated: boolean;
}

interface LetterChoice {
  destination: string;
  all?: true;
  kind?: string;
  search?: string;
  letters?: LetterName[];
}

interface Task {
  done: boolean;
  cancelled: boolean;
  count: number;
  error: string | null;
}

type Level = "critical" | "warning" | "notice";

/** Something that needs attention, and the page on which it is put right. */
interface Finding {
  key: string;
  level: Level;
  label: string;
  title: string;
  detail: string;
  href: string;
  destination?: Destination;
  group?: Group;
}

interface Attributes {
  /** Tells a node from its siblings, so that it keeps its element when they move. */
  key?: string;
  mounted?: (element: Element) => void;
  [handler: `on${string}`]: (event: Event) => unknown;
  [name: string]: unknown;
}

interface Markup {
  tag: string;
  attributes: Attributes;
  children: (Markup | string)[];
}

type Child = Markup | string | false | null | undefined | Child[];
type Query = Record<string, string | undefined>;

interface Scene {
  overview: Overview;
  findings: Finding[];
  query: Query;
}

interface Column<Row> {
  title: string;
  cell: (row: Row) => Child;
  kind?: "number" | "actions" | "wide" | "pick";
  head?: Child;
}

/** The part of Chart.js that is used. */
declare class Chart {
  constructor(canvas: HTMLCanvasElement, configuration: object);
  data: { datasets: object[] };
  options: object;
  update(): void;
  destroy(): void;
}
