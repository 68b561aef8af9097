// One record's page: its charts, offers, values and changes.
// browsing.py writes the data. `row` is the record's entry in the index, `page` has its values,
// changes and offers, and `source` describes its source's columns. A pack is one block of pages.
// `html`, `when`, `unpack` and other helpers come from basics.js, and `stepChart` from chart.js.

const CAUSES = {
  repair: "after a repair", correction: "a correction", definition: "from editing the source", upgrade: "from an upgrade",
};
const METHODS = {model: "by the model", context: "from the source's file"};
const LOG_STEP = 200;  // how many more changes each click shows

// A whole number too large for a float keeps its digits.
const exactly = (name, value, context) =>
  Number.isInteger(value) && !Number.isSafeInteger(value) && context?.source ? context.source : value;
// A field may have any name, such as "constructor".
const own = (object, name) => (object && Object.hasOwn(object, name) ? object[name] : null);

async function readPage(row, index) {
  const pack = await unpack(`pack-${Math.floor(row.page / index.packSize)}`).text();
  return JSON.parse(pack, exactly)[row.page % index.packSize];
}

// One shop's prices of a product, in the currency that it is compared in.
async function shopSeries(offer, index) {
  const row = index.rows.find(each => each.key === offer.key && each.source === offer.source);
  const source = index.sources[offer.source], log = readLog((await readPage(row, index)).changes);
  const converted = value => (value === null || !offer.converted ? value : (value * offer.rate).toFixed(2));
  const points = seriesOf(log, source.price, source).points.map(({time, value}) => ({time, value: converted(value)}));
  return {offer, points, end: offer.last_read, isCurrent: !offer.as_of, style: offer.style};
}

function staleNote(page, source) {
  if (!page.lastRead) return null;
  const failing = source.failingSince && [" The site has been failing since ", when(source.failingSince), "."];
  return html("p.stale-note", "Last read ", when(page.lastRead), ", so it may have changed.", failing);
}

async function recordPage(sourceName, key) {
  const index = await indexRead;
  const row = index.rows.find(each => each.key === key && each.source === sourceName);
  if (!row) {
    return [html("h1", {tabindex: -1}, "No such record"),
      html("p.lede", html("a", {href: route("records", {q: key ?? ""})}, "Search for it"), " among the others.")];
  }
  const page = await readPage(row, index), source = index.sources[row.source], log = readLog(page.changes);
  // An offer in a currency that has no rate keeps a chart of its own.
  const comparable = page.offers.filter(offer => offer.rate);
  const isComparable = comparable.some(offer => offer.key === key && offer.source === sourceName);
  const shops = isComparable ? await Promise.all(comparable.map(offer => shopSeries(offer, index))) : [];
  const section = (title, content) => content && html("section", html("h2", title), content);
  return [
    html("header",
      html("p.eyebrow", html("a", {href: route("records", {source: row.source})}, row.source), " · ", html("bdi", row.key)),
      html("h1", {tabindex: -1}, html("bdi", row.name)),
      html("p.headline", html("strong", html(row.amount === null ? "bdi" : "bdi.amount", row.summary)),
        row.percent && [percentPill(row), html("span.muted", "in the report's period")], tagPills(row),
        page.link && webLink("Open on the site", page.link)),
      staleNote(page, source)),
    section("Held", page.held.length && html("ul.card.holds.trouble.held", page.held.map(hold => heldChange(hold, source)))),
    section("History", charts(log, source, page, shops.filter(shop => shop.points.length))),
    section("Who is cheapest", page.offers.length && html("ul.card.offers", page.offers.map(offerTile))),
    section(`${log.length.toLocaleString("en")} change${log.length === 1 ? "" : "s"}`, changeList(log, source)),
    section(row.tags.includes("gone") ? "Last values" : "Values", valueList(page.values, source, name => lastWord(log, name), ".card")),
  ].filter(Boolean);
}

// Oldest first, each with the record as it stood before and after that time.
function readLog(changes) {
  const log = changes
    .map(([time, kind, field, old, value, cause, url, evidence, parts]) => ({time, kind, field, old, value, cause, url, evidence, parts}))
    .sort((a, b) => a.time - b.time);
  let before = {}, after = {};
  // The changes of one time share one `after`, so each of them sees what all of them did. Adding or
  // removing the record first clears it.
  log.forEach((change, at) => {
    if (change.time !== log[at - 1]?.time) [before, after] = [after, Object.assign(Object.create(null), after)];
    if (change.kind === "changed") after[change.field] = change.value;
    else for (const name of Object.keys(after)) delete after[name];
    if (change.kind === "added") Object.assign(after, change.value);
    Object.assign(change, {before, after, isBack: change.kind === "added" && at > 0});
  });
  return log;
}

// The change that gave a field its present value.
const lastWord = (log, name) => log.findLast(change => change.field === name || change.kind === "added");

// Format a field's value. `record` has the values of that time, from which a price takes its
// currency.
function shown(value, name, record, source) {
  if (!source.numbers.includes(name)) return typeof value === "string" ? webLink(value, value) : html("bdi", spelled(value));
  const currency = value !== null && own(record, own(source.currencies, name));
  return html("bdi.amount", grouped(value) + (currency ? ` ${currency}` : ""));
}

const became = (old, value) =>
  [html("del", old), " ", html("span.arrow", {role: "img", "aria-label": "became"}, "→"), " ", html("ins", value)];

function evidenceOf(change, name, tag = "p") {
  if (!change?.url) return html(`${tag}.evidence`, "No evidence is kept.");
  const [method, snippet, url] = own(change.evidence, name) ?? [];
  const address = url || change.url, page = isWebLink(address) ? webLink("The page", address) : html("bdi", address);
  return html(`${tag}.evidence`,
    snippet ? [page, " showed ", html("samp", html("bdi", snippet))] : [page, " was read"],
    own(METHODS, method) && `${snippet ? ", read" : ""} ${METHODS[method]}`, ".");
}

function valueList(values, source, changeOf, classes = "") {
  const currencies = Object.values(source.currencies);
  const names = [...new Set([...source.fields, ...Object.keys(values)])]
    .filter(name => own(values, name) !== null && !currencies.includes(name));
  return html(`dl.facts${classes}`, names.map(name =>
    html("div", html("dt", name), html("dd", shown(values[name], name, values, source)), evidenceOf(changeOf(name), name, "dd"))));
}

// A chart for the price, and for each other number that has changed. If `shops` has the series of
// the product's offers, the price's chart shows them all.
function charts(log, source, page, shops) {
  const cards = source.numbers.map(name => {
    const {points, currency} = seriesOf(log, name, source);
    if (name === source.price && shops.length) return shopsChart(name, shops);
    const isKnown = points.some(point => point.value !== null);
    if (!isKnown || (points.length < 2 && name !== source.price)) return null;
    const series = [{points, end: page.lastRead ?? source.seen, isCurrent: !page.lastRead}];
    const description = describeRange(series, currency ? ` ${currency}` : "");
    return html("article.card", html("div.heading", html("h3", name), html("p", description)),
      stepChart(series, `${name}: ${description}`));
  }).filter(Boolean);
  return cards.length && cards;
}

function shopsChart(name, shops) {
  const description = `${describeRange(shops, "")}, in ${shops.length} shop${shops.length === 1 ? "" : "s"}`;
  const legend = shops.map(({offer, style}) => html("li", html("span", {class: `swatch ${style}`}), html("bdi", offer.shop)));
  return html("article.card", html("div.heading", html("h3", name), html("p", description)),
    stepChart(shops, `${name}: ${description}`), html("ul.legend", legend));
}

function describeRange(series, unit) {
  const points = series.flatMap(each => each.points), [low, high] = extremes(points).map(grouped);
  const range = low === high ? `always ${low}${unit}` : `between ${low} and ${high}${unit}`;
  return `${range} since ${timeParts(Math.min(...series.map(each => each.points[0].time))).date}`;
}

// A field's values over time, since its currency last changed, as amounts in two do not compare.
function seriesOf(log, name, source) {
  let points = [], currency = null;
  for (const {time, after} of log) {
    const value = isNumber(own(after, name)) ? after[name] : null, unit = own(after, own(source.currencies, name));
    if (unit && currency && unit !== currency) points = [];
    currency = unit ?? currency;
    if (value !== (points.at(-1)?.value ?? null)) points.push({time, value});
  }
  return {points, currency};
}

function changeList(log, source) {
  const list = html("ul.log"), more = html("button.more", {type: "button"}, "Show earlier changes");
  const waiting = log.toSorted((a, b) => b.time - a.time);
  const extend = () => {
    const items = waiting.splice(0, LOG_STEP).map(change => changeItem(change, source));
    list.append(...items);
    more.hidden = !waiting.length;
    return items[0];
  };
  more.addEventListener("click", () => fill(extend(), {tabindex: -1}, []).focus());
  extend();
  return html("div.card", list, more);
}

function changedPart([path, old, value]) {
  const [before, after] = [old, value].map(text => html("bdi", text));
  const words = old && value ? became(before, after) : value ? ["added: ", html("ins", after)] : old && ["removed: ", html("del", before)];
  return html("p.values.part", html("bdi.path", path), " ", words);
}

function changeItem(change, source) {
  const {field, before, after} = change, cause = CAUSES[change.cause];
  const mark = cause && [" ", html("span.pill.tag.held", cause)];
  if (change.kind === "changed") {
    return html("li", when(change.time),
      change.parts.length ? html("div", change.parts.map(changedPart), mark) : html("p.values", html("span.field", field), " ",
        became(shown(change.old, field, before, source), shown(change.value, field, after, source)), mark),
      change.value === null && !own(change.evidence, field) && change.url
        ? html("p.evidence", webLink("The page", change.url), " showed none.")
        : evidenceOf(change, field));
  }
  if (change.kind === "removed") {
    return html("li", when(change.time), html("p.values", html("ins", "Gone"), mark),
      html("p.evidence", cause ? "" : "A complete visit did not find it."));
  }
  const price = own(after, source.price);
  return html("li", when(change.time),
    html("p.values", html("ins", change.isBack ? "Back" : "First seen"), price !== null && [" at ", shown(price, source.price, after, source)], mark),
    price !== null && evidenceOf(change, source.price),
    html("details", html("summary", "Its values then"), valueList(change.value, source, () => change)));
}

function heldChange(hold, source) {
  const command = verb => html("dd", html("code", `extraction-pipeline held ${verb} ${hold.arguments}`));
  return html("li",
    html("p.values", html("span.field", hold.field), " ", became(...[hold.old, hold.new].map(value => shown(value, hold.field, {}, source)))),
    html("p.why", `Held because ${hold.why}. `, hold.snippet && [webLink("The page", hold.url), " shows ", html("samp", html("bdi", hold.snippet)), "."]),
    hold.arguments && html("dl.commands", html("dt", "Accept"), command("accept"), html("dt", "Drop"), command("drop")));
}

const offerTile = ({source, key, shop, price, converted, cheapest, remark, as_of}) =>
  html(cheapest ? "li.cheapest" : "li", html("a", {href: route("record", {source, key})}, shop), " ", html("small", remark), " ",
    html("strong.amount", html("bdi", price), converted && [" ", html("span", `≈ ${converted}`)]), as_of && [" ", html("em", as_of)]);
