// Draws the gallery's cards as they are needed. cards.py defines the data.
// Users' text reaches the page only as text nodes and attribute values.
"use strict";

const CARDS_AT_A_TIME = 24;
const SVG = "http://www.w3.org/2000/svg";

const byId = (id) => document.getElementById(id);
const data = JSON.parse(byId("data").textContent);
const cards = data.cards.map(([name, row, marks, image, query, shared, sides]) => (
  { name, row, marks, image, query, shared, sides }
));
const number = (value) => value.toLocaleString("en");

function fill(node, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  node.append(...children.flat(Infinity).filter(Boolean));
  return node;
}
const html = (tag, attributes, ...children) => fill(document.createElement(tag), attributes, children);
const svg = (tag, attributes, ...children) => fill(document.createElementNS(SVG, tag), attributes, children);

// The filters. Their state is the address's fragment, so it survives Back and a reload.

const choices = [];
const filters = data.filters.map(([key, label, names]) => {
  const filter = { key, label, names, first: choices.length };
  choices.push(...names.map((name) => ({ filter, name })));
  const options = names.map((name) => html("option", { value: name }, name));
  filter.select = html("select", { id: key }, html("option", { value: "" }, "all"), options);
  byId("facets").append(html("label", {}, html("span", {}, label), filter.select));
  return filter;
});
const controls = { text: byId("text"), sort: byId("sort") };
for (const filter of filters) controls[filter.key] = filter.select;

function readAddress() {
  const state = new URLSearchParams(location.hash.slice(1));
  for (const [key, control] of Object.entries(controls)) {
    control.value = state.get(key) ?? "";
    if (control.selectedIndex < 0) control.value = "";
  }
  update();
}

let lastChanged = null;
function writeAddress(control) {
  const state = new URLSearchParams();
  for (const [key, each] of Object.entries(controls)) if (each.value) state.set(key, each.value);
  // A search is one step of the history, however many keys it took.
  const isTypingOn = control === controls.text && lastChanged === control;
  lastChanged = control;
  try {
    history[isTypingOn ? "replaceState" : "pushState"](null, "", `#${state}`);
  } catch {
    // A sandboxed preview has no history. The filters work without one.
  }
}

// The search.

const cardsById = new Map();
for (const card of cards) {
  // `testA/12` is also found by `12`.
  for (const id of new Set([card.name, card.name.slice(card.name.lastIndexOf("/") + 1)])) {
    if (!cardsById.has(id)) cardsById.set(id, []);
    cardsById.get(id).push(card);
  }
}

function textsOf([kind, ...fields]) {
  if (kind === "reply") return fields[0];
  if (kind === "texts") return fields[1];
  if (kind === "verdict") return fields.slice(2);
  return [];
}

function ownText(card) {
  if (card.text === undefined) {
    const blocks = [...card.shared, ...card.sides.flatMap((side) => side.at(-1))];
    card.text = [card.name, card.image, card.query, ...blocks.flatMap(textsOf)].join("\n").normalize();
  }
  return card.text;
}

// Ids find just those samples. Other words must all occur, and quotes keep words together.
function parseSearch(written) {
  const text = written.trim();
  const phrases = [...text.normalize().matchAll(/"([^"]+)"|[^\s"]+/g)].map((match) => match[1] ?? match[0]);
  const escaped = (words) => words.map((word) => word.replace(/[\\^$.*+?()[\]{}|]/g, "\\$&"));
  const anyOf = (words) => (words.length ? new RegExp(`(${escaped(words).join("|")})`, "iu") : null);
  const patterns = escaped(phrases).map((word) => new RegExp(word, "iu"));
  const hasAllWords = (card) => patterns.every((pattern) => pattern.test(ownText(card)));

  // An id may hold spaces or commas itself.
  const lists = [[text], text.split(/\s*,\s*/), text.split(/[\s,]+/)].map((ids) => ids.filter(Boolean));
  const isId = (id) => cardsById.has(id);
  let ids = lists.find((list) => list.length && list.every(isId));
  if (!ids && lists.some((list) => list.some(isId)) && !cards.some(hasAllWords)) {
    ids = lists.find((list) => list.some(isId));
  }
  if (!ids) return { areIds: false, anyWord: anyOf(phrases), finds: hasAllWords };
  const named = new Set(ids.filter(isId).flatMap((id) => cardsById.get(id)));
  const unknown = ids.filter((id) => !isId(id));
  return { areIds: true, unknown, anyWord: anyOf(ids), finds: (card) => named.has(card) };
}

let search = parseSearch("");
const isFoundIn = (text) => !search.areIds && Boolean(search.anyWord?.test(text.normalize()));

function marked(text, isName = false) {
  if (!search.anyWord || (search.areIds && !isName)) return text;
  // Splitting at a group puts the matches at the odd places.
  const parts = text.normalize().split(search.anyWord);
  return parts.map((part, place) => (place % 2 ? html("mark", {}, part) : part));
}

// Drawing. card.html.jinja writes the same elements for a reader without JavaScript.

function drawShape([isTruth, x1, y1, x2, y2], width, isHalo) {
  const style = isHalo ? "halo" : ["guess", "truth"][isTruth];
  // A ring and a dot, so that a small target shows through.
  if (x2 === undefined) {
    const ring = svg("circle", { class: style, cx: x1, cy: y1, r: width / 50 });
    return [ring, svg("path", { class: `dot ${style}`, d: `M${x1} ${y1}h0.01` })];
  }
  const size = { width: Math.max(x2 - x1, 1), height: Math.max(y2 - y1, 1) };
  return svg("rect", { class: style, x: x1, y: y1, ...size });
}

function drawFigure(width, height, shapes, photo, painting, caption, labels) {
  const layer = (place, style) => place !== null && svg("image", {
    class: style, href: data.pictures[place], width, height, preserveAspectRatio: "none",
  });
  const frame = svg(
    "svg",
    { class: "frame", viewBox: `0 0 ${width} ${height}`, role: "img", "aria-label": caption || "The sample" },
    svg(
      "svg",
      { width, height },
      svg("rect", { class: "blank", width, height }),
      layer(photo, painting === null ? "photo" : "photo under"),
      layer(painting, "painting"),
      shapes.map((shape) => drawShape(shape, width, true)),
      shapes.map((shape) => drawShape(shape, width, false)),
      labels.map((label, place) => (
        svg("text", { x: shapes[place][1], y: shapes[place][2], dx: "0.2em", dy: "1em", "font-size": width / 12 }, label)
      )),
    ),
  );
  const button = html("button", { class: "enlarge", type: "button", title: "Enlarge" }, frame);
  return html("figure", {}, button, caption && html("figcaption", {}, caption));
}

const DRAW = {
  figure: drawFigure,
  tiles: (figures) => html("div", { class: `tiles of-${figures.length}` }, figures.map(drawBlock)),
  legend: (keys) => html("p", { class: "legend" }, keys.map(([colour, name]) => {
    const swatch = svg("svg", { viewBox: "0 0 1 1" }, svg("rect", { width: 1, height: 1, fill: colour }));
    return html("span", { class: "key" }, swatch, name);
  })),
  numbers: (values) => html("p", { class: "numbers" }, values.map(([name, value]) => (
    html("span", {}, html("span", { class: "faint" }, name), " ", value)
  ))),
  note: (phrase) => html("p", { class: "note" }, data.phrases[phrase]),
  heading: (text) => html("p", { class: "faint" }, text),
  reply: (text, folded) => html(
    "details",
    folded && !isFoundIn(text) ? {} : { open: "" },
    html("summary", {}, text.trim() ? "reply" : "the reply is empty"),
    html("pre", {}, marked(text)),
  ),
  texts: (label, texts) => html(
    "div",
    { class: `texts ${label}` },
    html("span", { class: "faint" }, label),
    html("ul", {}, texts.map((text) => html("li", {}, marked(text)))),
  ),
  verdict: (label, tone, text, evidence) => html(
    "p",
    { class: "check" },
    html("span", { class: tone }, label), " ", marked(text), " ",
    html("span", { class: "faint" }, marked(evidence)),
  ),
};

function drawBlock([kind, ...fields]) {
  return DRAW[kind](...fields);
}

function drawSide([run, cause, isMiss, score, blocks]) {
  const [scoreName, highest] = data.score;
  const top = html(
    "div",
    { class: "top" },
    data.runs.length > 1 && html("b", { class: "run" }, data.runs[run]),
    html("span", { class: isMiss ? "tag miss" : "tag" }, data.phrases[cause]),
    score && html("span", { class: "score" }, `${scoreName} `, html("b", {}, score), ` / ${highest}`),
  );
  return html("div", { class: "side" }, top, blocks.map(drawBlock));
}

function drawCard(card) {
  const labels = card.marks.map((mark) => choices[mark]).filter(({ filter }) => /^(by|change)/.test(filter.key));
  return html(
    "article",
    { class: "panel card" },
    html(
      "p",
      { class: "name" },
      html("span", { class: "id" }, marked(card.name, true)),
      labels.map(({ filter, name }) => html("span", { class: "faint" }, `${filter.label}: ${name}`)),
      isFoundIn(card.image) && html("span", { class: "faint" }, marked(card.image)),
    ),
    card.query && html("p", { class: "query" }, marked(card.query)),
    html("div", { class: "sides" }, card.sides.map(drawSide)),
    card.shared.map(drawBlock),
  );
}

// Choosing and counting.

let chosen = [];

function drawMore() {
  const drawn = byId("cards").childElementCount;
  const added = chosen.slice(drawn, drawn + CARDS_AT_A_TIME).map(drawCard);
  byId("cards").append(...added);
  for (const mark of added.map((card) => card.querySelector("pre mark")).filter(Boolean)) {
    mark.parentNode.scrollTop = mark.offsetTop - 40;
  }
  const left = chosen.length - drawn - added.length;
  byId("more").hidden = !left;
  byId("more").textContent = `Show more (${number(left)} left)`;
  byId("undrawn").textContent = left ? `${number(left)} more are not printed.` : "";
}

function update() {
  search = parseSearch(controls.text.value);
  const active = filters.filter((filter) => filter.select.value);
  const wanted = active.map((filter) => filter.first + filter.select.selectedIndex - 1);
  const counts = choices.map(() => 0);

  // A choice's count is what choosing it would leave, so its own filter takes no part in it.
  function passes(marks, times) {
    const failed = active.filter((_, place) => !marks.includes(wanted[place]));
    for (const mark of failed.length < 2 ? marks : []) {
      if (!failed.length || choices[mark].filter === failed[0]) counts[mark] += times;
    }
    return !failed.length;
  }
  chosen = cards.filter((card) => search.finds(card) && passes(card.marks, 1));
  let total = cards.length;
  let absent = 0;
  for (const [marks, times] of data.leftOut) {
    total += times;
    if (!search.anyWord && passes(marks, times)) absent += times;
  }
  choices.forEach(({ filter, name }, mark) => {
    filter.select.options[mark - filter.first + 1].textContent = `${name} (${number(counts[mark])})`;
  });

  if (controls.sort.value === "best") chosen.reverse();
  if (controls.sort.value === "file") chosen.sort((one, other) => one.row - other.row);
  const status = [`${number(chosen.length + absent)} of ${number(total)} samples`];
  if (absent) status.push(`${number(absent)} of them are not in this page`);
  if (search.anyWord && total > cards.length) status.push(`only the ${number(cards.length)} in this page were searched`);
  if (search.areIds) status.push("by id (in quotes, it is looked for in the texts)");
  if (search.unknown?.length) status.push(`not in this page: ${search.unknown.join(", ")}`);
  byId("shown").textContent = status.join("; ");
  const terms = active.map((filter) => `${filter.label}: ${filter.select.value}`);
  byId("terms").textContent = [...terms, controls.text.value].filter(Boolean).join("; ");
  byId("cards").replaceChildren();
  drawMore();
}

function enlarge(button) {
  const [side, card] = [button.closest(".side"), button.closest(".card")];
  const parts = [
    card.querySelector(".name"),
    card.querySelector(".query"),
    side?.querySelector(".top"),
    button.firstChild,
    button.nextSibling,
    side?.querySelector(".legend") ?? card.querySelector(":scope > .legend"),
  ];
  byId("enlarged").replaceChildren(...parts.filter(Boolean).map((part) => part.cloneNode(true)));
  byId("viewer").showModal();
}

// Wiring.

for (const control of Object.values(controls)) {
  control.addEventListener(control === controls.text ? "input" : "change", () => {
    writeAddress(control);
    update();
    // Far down the old list, the start of the new one would be out of sight.
    if (byId("samples").getBoundingClientRect().top < 0) byId("cards").scrollIntoView();
  });
}
addEventListener("hashchange", () => {
  lastChanged = null;
  readAddress();
});
addEventListener("click", (event) => {
  if (event.target.closest("a.live")) byId("samples").scrollIntoView();
  if (event.target.closest(".enlarge")) enlarge(event.target.closest(".enlarge"));
  else if (event.target.closest("#viewer")) byId("viewer").close();
});
byId("more").addEventListener("click", drawMore);
new IntersectionObserver((entries) => entries.at(-1).isIntersecting && drawMore(), { rootMargin: "600px" })
  .observe(byId("more"));
// What gets the focus is scrolled clear of the bar.
byId("cards").addEventListener("focusin", ({ target }) => {
  const isCovered = target.getBoundingClientRect().top < byId("filters").getBoundingClientRect().bottom;
  if (isCovered && target.matches(":focus-visible")) target.scrollIntoView();
});
new ResizeObserver(() => {
  document.documentElement.style.setProperty("--bar", `${byId("filters").offsetHeight}px`);
}).observe(byId("filters"));

for (const element of document.querySelectorAll(".live")) element.hidden = false;
byId("static").remove();
readAddress();
