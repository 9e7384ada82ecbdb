// Dead letters: by destination, by error, and one by one.

import { settleButtons } from "./actions.js";
import { watch } from "./api.js";
import { modal } from "./dialogs.js";
import { h, redraw } from "./dom.js";
import { bytes, count, plural } from "./format.js";
import { amend, amended, href, withQuery } from "./route.js";
import {
  button, card, empty, figure, firstOf, heading, matches, nothing, searchBox, table,
} from "./widgets.js";

const pageSize = 50;
const shownApart = ["mailroom-error", "mailroom-group"];

/** @type {Map<string, LetterName>} */
const picked = new Map();
let pickedFrom = "";

/** @param {LetterName} letter */
function letterKey({ id, group, digest }) {
  return JSON.stringify([id, group, digest]);
}

/**
 * @param {string} destination
 * @param {(answer?: Walk) => boolean} isCurrent
 * @returns {ReturnType<typeof watch<DeadErrors>>}
 */
export function deadErrors(destination, isCurrent) {
  return watch(withQuery("dead/errors", { destination }), isCurrent);
}

/**
 * A walk is repeated only when the number of dead letters has changed.
 * @param {Figure} dead
 */
function covers(dead) {
  return (/** @type {Walk | undefined} */ walk) => walk?.scanned === dead;
}

/**
 * Says why a list is not whole yet, if it is not.
 * @param {ReturnType<typeof watch<Walk>>} answer
 */
function progress({ value, error }) {
  if (error) return h("p.banner.critical", {}, `Cannot read the dead letters: ${error.message}`);
  return !value?.complete && h("p.reading", {}, `Reading… ${count(value?.scanned ?? 0)} so far`);
}

/**
 * @param {Destination} from
 * @param {Query} query
 * @param {string} [group] Shows only this one's.
 */
export function errorTable({ name: destination, dead }, query, group) {
  const answer = deadErrors(destination, covers(dead));
  const { errors = [], others = 0, complete = false } = answer.value ?? {};
  const own = errors.filter((row) => !group || row.group === group);
  const [rows, more] = group ? [own.slice(0, 8), null] : firstOf(own, 8, query);
  return [progress(answer), (complete || rows.length > 0) && table(rows, ({ kind }) => kind, [
    { title: "Error", kind: "wide", cell: ({ kind, error }) => h("a.error", {
      href: href("dead", { destination, kind: kind === query.kind ? "" : kind, show: query.show }),
      "aria-current": kind === query.kind && "true",
    }, error || "(no error text)") },
    { title: "Group", cell: (row) => row.group },
    { title: "Letters", kind: "number", cell: (row) => [
      count(row.count), h("meter", { max: own[0].count, value: row.count, "aria-hidden": "true" }),
    ] },
    { title: "Actions", kind: "actions", cell: ({ kind, count: size, error }) => settleButtons(
      { destination, kind }, { size, exact: complete, which: ` with an error like “${error}”` }) },
  ], "There are none."), more || (others > 0 && !group
    && h("footer.soft", {}, `Rarer errors account for ${plural(others, "more letter")}.`))];
}

/**
 * @param {LetterName[]} letters
 * @param {string} label
 */
function pickBox(letters, label) {
  const checked = letters.every((letter) => picked.has(letterKey(letter)));
  return h("input", { type: "checkbox", "aria-label": label, checked, onchange: () => {
    for (const { id, group, digest } of letters) {
      if (checked) picked.delete(letterKey({ id, group, digest }));
      else picked.set(letterKey({ id, group, digest }), { id, group, digest });
    }
    redraw();
  } });
}

/**
 * @param {number} skip
 * @param {DeadLetters} found
 */
function pager(skip, { letters, matched, complete }) {
  const turn = (/** @type {number} */ to) => () => amend({ skip: to > 0 ? String(to) : "" });
  const range = letters.length > 0 ? `${count(skip + 1)}–${count(skip + letters.length)}` : "None";
  return (skip > 0 || matched > pageSize) && h("footer", {},
    h("span.soft", {}, `${range} of ${complete ? "" : "at least "}${count(matched)}`),
    button("Previous", turn(skip - pageSize), { disabled: skip === 0 }),
    button("Next", turn(skip + pageSize), { disabled: skip + pageSize >= matched }));
}

/**
 * @param {Destination} from
 * @param {Query} query
 */
function letterCard({ name: destination, dead }, query) {
  const { kind, search } = query;
  const filter = { destination, kind: kind || undefined, search: search || undefined };
  if (pickedFrom !== JSON.stringify(filter)) picked.clear();
  pickedFrom = JSON.stringify(filter);
  const skip = Math.max(Math.floor(Number(query.skip)) || 0, 0);
  /** @type {ReturnType<typeof watch<DeadLetters>>} */
  const answer = watch(withQuery("dead/letters", { ...filter, skip: String(skip) }), covers(dead));
  const found = answer.value;

  /** @type {Child} */
  let bulk;
  if (picked.size > 0) {
    bulk = settleButtons({ destination, letters: [...picked.values()] }, {
      size: picked.size, suffix: ` ${count(picked.size)} selected`, after: () => picked.clear(),
    });
  } else if ((kind || search) && found?.matched) {
    bulk = settleButtons(filter, {
      size: found.matched, exact: found.complete, suffix: ` ${count(found.matched)} found`,
      which: `${kind ? " with this error" : ""}${search ? ` that holds “${search}”` : ""}`,
    });
  }
  return card("Letters", [
    bulk,
    kind && h("a.button", { href: amended({ kind: "", skip: "" }) }, "Show every error"),
    searchBox("Search id, key, error, payload", query),
  ], progress(answer), found && (found.complete || found.letters.length > 0) && [
    table(found.letters, letterKey, [
      { title: "Select", kind: "pick", head: pickBox(found.letters, "Select all on this page"),
        cell: (letter) => pickBox([letter], `Select ${letter.id}`) },
      { title: "Message", kind: "wide", cell: ({ id, group, digest, preview }) => [
        h("a.id", { href: amended({ id, group, digest }) }, id), h("p.preview", {}, preview),
      ] },
      { title: "Error", kind: "wide", cell: ({ error }) => h("span.error", {}, error) },
      { title: "Key", cell: ({ key }) => key ? h("span.key", {}, key) : nothing },
      { title: "Group", cell: ({ group }) => group },
      { title: "Size", kind: "number", cell: ({ size }) => bytes(size) },
    ], kind || search ? "No dead letter matches." : "There are none."),
    pager(skip, found),
  ]);
}

/**
 * Indents JSON, unless that would change more than its spacing, as it does to a very long number.
 * @param {string} payload
 */
function readable(payload) {
  try {
    const indented = JSON.stringify(JSON.parse(payload), null, 2);
    return indented.replace(/\s/g, "") === payload.replace(/\s/g, "") ? indented : payload;
  } catch {
    return payload;
  }
}

/**
 * @param {string} destination
 * @param {LetterName} name
 */
function letterDialog(destination, name) {
  /** @type {ReturnType<typeof watch<Letter>>} */
  const { value: letter, error } =
    watch(withQuery("dead/letter", { destination, ...name }), () => true);
  const dialog = (/** @type {Child[]} */ ...body) =>
    modal("Dead letter", () => amend({ id: "", group: "", digest: "" }), body);
  if (error?.status === 404) return dialog(empty("It is gone: it has been replayed or purged."));
  if (error) return dialog(empty(`Cannot read it: ${error.message}`));
  if (!letter || letter.complete === false) return dialog(empty("Looking for it…"));

  const fields = (/** @type {[string, string | null][]} */ pairs) => h("dl.fields", {},
    pairs.map(([title, value]) => [h("dt", {}, title), h("dd", {}, value || nothing)]));
  const headers = Object.entries(letter.headers).filter(([header]) => !shownApart.includes(header));
  const form = [
    bytes(letter.size),
    letter.payload === undefined && "not text, so shown in base64",
    letter.truncated && "only the start is shown",
  ];
  return dialog(
    fields([["Id", letter.id], ["Key", letter.key], ["Group", letter.group]]),
    h("h3", {}, "Error"), h("pre.critical", { tabindex: 0 }, letter.error),
    headers.length > 0 && [h("h3", {}, "Headers"), fields(headers)],
    h("h3", {}, "Payload ", h("span.soft", {}, form.filter(Boolean).join(", "))),
    h("pre.payload", { tabindex: 0 }, letter.payload_base64 ?? readable(letter.payload ?? "")),
    h("footer", {}, settleButtons({ destination, letters: [name] }, { size: 1, after: () => {
      picked.delete(letterKey(name));
      document.querySelector(/** @type {"dialog"} */ ("main dialog"))?.close();
    } })));
}

/** @param {Scene} scene */
export function deadView({ overview: { destinations }, query }) {
  const { destination: name, id, group = "", digest = "" } = query;
  if (!name) {
    const [rows, more] = firstOf(
      destinations.filter((each) => each.dead !== 0 && matches(query, each.name)), 50, query);
    return [
      heading("Dead letters", "Messages that a group rejected, or failed on their last attempt."),
      card("Destinations", searchBox("Filter destinations", query), table(rows, (row) => row.name, [
        { title: "Destination", kind: "wide", cell: (row) =>
          h("a.title", { href: href("dead", { destination: row.name }) }, row.name) },
        { title: "Dead letters", kind: "number", cell: ({ dead }) => figure(dead) },
      ], query.search ? "No destination matches." : "There are no dead letters."), more),
    ];
  }
  const destination = destinations.find((each) => each.name === name)
    ?? { name, dead: null, sent_rate: null, groups: [] };
  // Reading them is fresher than the broker's count, and not every broker has one.
  const walk = deadErrors(name, covers(destination.dead)).value;
  const dead = walk?.complete ? walk.scanned : destination.dead;
  const all = settleButtons({ destination: name, all: true }, { size: dead, suffix: " all" });
  return [
    heading("Dead letters", [
      dead === null ? "Of " : `${plural(dead, "letter")} of `,
      h("a", { href: href("groups", { destination: name }) }, name),
    ], dead !== 0 && all),
    card("By error", null, errorTable(destination, query)),
    letterCard(destination, query),
    id && letterDialog(name, { id, group, digest }),
  ];
}
