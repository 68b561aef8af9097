// The scripts are joined into one module. Text from pages only ever becomes text nodes.

const byId = id => document.getElementById(id);

function fill(node, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  node.append(...children.flat(Infinity).filter(Boolean));
  return node;
}

// html("p.why", "text", node), or html("a", {href}, "text").
function html(selector, ...children) {
  const [tag, ...classes] = selector.split(".");
  const attributes = children[0]?.constructor === Object ? children.shift() : {};
  if (classes.length) attributes.class = classes.join(" ");
  return fill(document.createElement(tag), attributes, children);
}

const route = (view, query) => `#${view}?${new URLSearchParams(query)}`;
const isWebLink = text => /^https?:\/\/[^\s/@\\]+(\/\S*)?$/i.test(text) && !text.includes("${");

function webLink(text, address) {
  const label = html("bdi", text);
  return isWebLink(address) ? html("a", {href: address, rel: "noopener noreferrer"}, label) : label;
}

// Return a Response with the content of a data block, which browsing.py compressed and wrote in
// Base64.
function unpack(name) {
  const text = atob(byId(`data-${name}`).textContent);
  const bytes = new Uint8Array(text.length);
  for (let at = 0; at < text.length; at++) bytes[at] = text.charCodeAt(at);
  return new Response(new Blob([bytes]).stream().pipeThrough(new DecompressionStream("deflate")));
}

// Letters that Unicode does not take apart, and the apostrophes of word processors.
const PLAIN_FORMS = {ß: "ss", æ: "ae", œ: "oe", ø: "o", ł: "l", đ: "d", ð: "d", þ: "th", ı: "i", ς: "σ", "’": "'", "‘": "'"};
const SPECIAL_FORMS = new RegExp(`[${Object.keys(PLAIN_FORMS).join("")}]`, "g");

// Without case or accents.
function folded(text) {
  if (!/[^ -~]/.test(text)) return text.toLowerCase();
  return text.normalize("NFKD").replace(/\p{M}/gu, "").toLowerCase().replace(SPECIAL_FORMS, letter => PLAIN_FORMS[letter]);
}

// People type "levis" for "Levi's", and "k100" for "K-100".
const withoutMarks = text => text.replace(/[^\p{L}\p{N} ]/gu, "");

// Each row arrives as a list, in the order of IndexRow in browsing.py. `place` is its rank by name.
// `text` and `bare` are caches that the search in records.js fills.
async function readIndex() {
  const index = await unpack("index").json();
  index.rows = index.rows.map(
    ([page, source, key, name, code, summary, amount, ratio, percent, tags, changedAt, words], place) =>
      ({place, page, source, key, name, code, summary, amount, ratio, percent, tags, changedAt, words, text: "", bare: ""}));
  return index;
}
const indexRead = readIndex();

const MONTHS = "Jan Feb Mar Apr May Jun Jul Aug Sep Oct Nov Dec".split(" ");

function timeParts(seconds) {
  const moment = new Date(seconds * 1000), iso = moment.toISOString();
  const day = `${moment.getUTCDate()} ${MONTHS[moment.getUTCMonth()]}`;
  return {iso, day, date: `${day} ${moment.getUTCFullYear()}`, clock: iso.slice(11, 16)};
}

function shortDate(seconds) {
  const {iso, day, date} = timeParts(seconds);
  return iso.startsWith(new Date().getUTCFullYear()) ? day : date;
}

function when(seconds) {
  const {iso, date, clock} = timeParts(seconds);
  return html("time", {datetime: iso}, `${date}, ${clock}`);
}

const isNumber = value => typeof value !== "object" && /^-?\d+(\.\d+)?(e[+-]?\d+)?$/i.test(value);

// Add thousands separators. This works on the text, since a price may have more digits than a
// float. A whole number of four digits gets none, as it could be a year.
function grouped(value) {
  if (!isNumber(value) || (Number.isInteger(value) && Math.abs(value) < 10000)) return spelled(value);
  return String(value).replace(/\d+/, digits => digits.replace(/\B(?=(\d{3})+$)/g, ","));
}

function spelled(value) {
  if (value === null || value === undefined) return "none";
  if (typeof value === "boolean") return value ? "yes" : "no";
  if (Array.isArray(value)) return value.map(spelled).join(", ") || "none";
  if (typeof value === "object") return Object.entries(value).map(([name, part]) => `${name}: ${spelled(part)}`).join("; ");
  return String(value);
}

// The CSS class that colours each tag. A tag that is not listed here gets no pill.
const TAG_TONES = {
  "new": "ok", "back": "ok", "back in stock": "ok", "cheapest": "ok",
  "held": "held", "gone": "broken", "sold out": "level", "cheaper elsewhere": "level",
};
const tagPills = row => row.tags.filter(tag => tag in TAG_TONES).map(tag => [" ", html(`span.pill.tag.${TAG_TONES[tag]}`, tag)]);
const percentPill = row => row.percent && html(`span.pill.${row.ratio < 0 ? "down" : "up"}`, row.percent);
