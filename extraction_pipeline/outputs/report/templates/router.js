// The address's fragment says what is shown, so Back, reloading and bookmarks work.

const VIEWS = {overview: byId("overview"), records: byId("records-view"), record: byId("record-view")};
const TITLE = document.title, TYPING_PAUSE = 120;
const search = byId("search");
const lastLinks = {};  // by view: the link that it was left by
let shownView = null, typing;  // `typing` is the timer of a search that waits for a pause

const fragment = () => location.hash.slice(1).split("?");
const currentView = () => (["records", "record"].includes(fragment()[0]) ? fragment()[0] : "overview");
const currentQuery = () => Object.fromEntries(new URLSearchParams(fragment()[1]));

// Show the view that the address names, such as "#records?q=kettle". After each wait, stop if the
// address has changed meanwhile, since a later call then takes over.
async function show() {
  const address = location.hash, view = currentView(), query = currentQuery();
  if (view === "record") {
    const page = await recordPage(query.source, query.key);
    if (address !== location.hash) return;
    VIEWS.record.replaceChildren(...page);
  }
  const isOpening = shownView === null, isNew = view !== shownView || view === "record";
  const heading = VIEWS[view].querySelector("h1"), isReturn = shownView === "record" && view !== "record";
  shownView = view;
  for (const [name, node] of Object.entries(VIEWS)) node.hidden = name !== view;
  for (const link of document.querySelectorAll(".bar a")) {
    link.ariaCurrent = link.hash.startsWith(`#${view}`) ? "page" : null;
  }
  document.title = view === "overview" ? TITLE : `${heading.textContent} · extraction-pipeline`;
  const isTyping = document.activeElement === search;
  // Copy the address's search into the box, unless that would overwrite what is being typed.
  if (view !== "record" && !(isTyping && typing)) search.value = query.q ?? "";
  if (view === "records") await showRecords(query);
  // Move the focus only on a change of view, and not when the page first loads. After a record, it
  // goes back to the link that led there. Otherwise it goes to the heading, but stays in the search
  // box while the user types.
  if (!isNew || isOpening || address !== location.hash) return;
  if (isReturn && lastLinks[view]?.isConnected) {
    lastLinks[view].focus();
    lastLinks[view].scrollIntoView({block: "center"});
  } else if (!isTyping || view === "record") {
    scrollTo(0, 0);
    heading.focus({preventScroll: true});
  }
}

// Go to the table of records with these parameters changed. Within that view, add no step to Back.
function refine(changes) {
  clearTimeout(typing);
  typing = null;
  const isThere = currentView() === "records";
  const query = Object.entries({...(isThere ? currentQuery() : {}), ...changes}).filter(([, value]) => value);
  history[isThere ? "replaceState" : "pushState"](null, "", route("records", query));
  return show();
}

search.addEventListener("input", () => {
  clearTimeout(typing);
  typing = setTimeout(() => refine({q: search.value}), TYPING_PAUSE);
});
search.addEventListener("keydown", async event => {
  if (event.key !== "Enter") return;
  await refine({q: search.value});
  const links = VIEWS.records.querySelectorAll("tbody a");
  if (links.length === 1) links[0].click();
  else links[0]?.focus();
});
byId("filter-source").addEventListener("change", event => refine({source: event.target.value}));
byId("filter-show").addEventListener("change", event => refine({show: event.target.value, sort: ""}));
document.addEventListener("keydown", event => {
  if (event.key !== "/" || event.ctrlKey || event.metaKey || event.target.matches("input, select")) return;
  event.preventDefault();
  search.select();
});
document.addEventListener("click", event => {
  const link = event.target.closest("a");
  if (link?.hash.startsWith("#record?")) lastLinks[shownView] = link;
  if (link?.closest(".bar")) delete lastLinks.overview;
});
addEventListener("hashchange", show);
addEventListener("unhandledrejection", ({reason}) => {
  document.querySelector("main").prepend(html("p.card.empty", {role: "alert"},
    `The records cannot be shown (${reason}). The file may be cut short, or the browser too old.`));
});
show();
