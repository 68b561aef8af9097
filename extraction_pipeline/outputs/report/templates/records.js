// The table of all records. DataTables sorts, filters and pages it.
// A `row` is one of the index, from readIndex in basics.js. A `query` is the parameters in the
// address: `q` for the search, `source`, `show` for the filter, and `sort`, as in "-price".

// The name by which `sort` knows each column, in the columns' order. A "-" before it means descending.

const SORTS = ["name", "source", "price", "move", "changed"];
// Any other value of `show` selects the rows that have that tag.
const FILTERS = {
  "": () => true,
  current: row => !row.tags.includes("gone"),
  down: row => row.ratio < 0,
  up: row => row.ratio > 0,
};
const USUAL_SORTS = {down: "move", up: "-move"};

async function loadDataTables() {
  const code = new Blob([await unpack("datatables").arrayBuffer()], {type: "text/javascript"});
  return (await import(URL.createObjectURL(code))).jQuery.fn.dataTable;
}

// Records without a value come last in either direction.
const emptyLast = sign => (a, b) => (a === b ? 0 : a === null ? 1 : b === null ? -1 : a < b ? -sign : sign);

function column(title, data, display, more = {}) {
  // Cells are filled with nodes, since DataTables would take a string for HTML.
  return {
    title, data, type: "plain", searchable: false, orderSequence: ["asc", "desc"],
    render: {display: () => ""},
    createdCell: (cell, _, row) => fill(cell, {}, [display(row)]),
    ...more,
  };
}

const nameCell = row => html("div.record",
  html("a", {href: route("record", {source: row.source, key: row.key})}, html("bdi", row.name)), tagPills(row),
  row.code && html("small", html("bdi", row.code)));

async function makeTable(onSort) {
  const [DataTable, index] = await Promise.all([loadDataTables(), indexRead]);
  DataTable.type("plain", {order: {asc: emptyLast(1), desc: emptyLast(-1)}});
  const prices = Object.values(index.sources).filter(source => source.fields.length).map(source => source.price);
  const table = new DataTable("#records-table", {
    data: index.rows,
    columns: [
      column("Record", "place", nameCell),
      column("Source", "source", row => row.source, {className: "muted"}),
      column(prices.every(Boolean) ? "Price" : "Value", "amount", row => html(row.amount === null ? "bdi" : "bdi.amount", row.summary), {className: "number"}),
      column("Move", "ratio", percentPill, {className: "number"}),
      column("Changed", "changedAt", row => row.changedAt && shortDate(row.changedAt),
        {className: "number muted", orderSequence: ["desc", "asc"]}),
    ],
    order: [], orderMulti: false, orderClasses: false, orderDescReverse: false, autoWidth: false, pageLength: 50,
    layout: {topStart: null, topEnd: null, bottomStart: "info", bottomEnd: {paging: {buttons: 5, firstLast: false}}},
    language: {
      info: "_START_ to _END_ of _TOTAL_ _ENTRIES-TOTAL_", infoEmpty: "No records", infoFiltered: "",
      entries: {_: "records", 1: "record"},
      zeroRecords: "No record matches. Try fewer words, or other filters.", emptyTable: "There are no records yet.",
    },
  });
  table.on("order", () => onSort(table.order()[0]));
  table.on("page", () => byId("records-view").scrollIntoView());
  byId("loading").hidden = true;
  return {table, rows: index.rows};
}

// Return a test for the rows that contain every word of the search, with or without punctuation.
function matcher(query, rows) {
  const having = words => {
    const bare = words.map(withoutMarks);
    return row => {
      row.text ||= folded(`${row.name} ${row.key} ${row.code} ${row.words}`);
      return words.every((word, at) =>
        row.text.includes(word) || (bare[at] && (row.bare ||= withoutMarks(row.text)).includes(bare[at])));
    };
  };
  const words = folded(query).split(/\s+/).filter(Boolean);
  if (words.length === 1 && isWebLink(words[0])) {
    // A pasted address may carry tracking parts, or differ in how it starts and ends. Take the
    // first form that some row has: the whole of it, with only its first parameter, or with none.
    const whole = words[0].replace(/^https?:\/\/(www\.)?|#.*/g, "");
    const forms = [whole, whole.replace(/&.*/, ""), whole.replace(/\/?(\?.*)?$/, "")];
    return having([forms.find(form => rows.some(having([form]))) ?? whole]);
  }
  return words.length ? having(words) : () => true;
}

// `tableMade` is the promise of the table, which is built on first use. `shownQuery` is the query
// that it shows, as JSON, or null while showRecords is applying one.
let tableMade, shownQuery;

async function showRecords(query) {
  const {q = "", source = "", show = ""} = query;
  tableMade ??= makeTable(order => {
    const sort = order && (order[1] === "desc" ? "-" : "") + SORTS[order[0]];
    // Put the order into the address only if the user changed it, and not if showRecords did.
    if (!sort || !shownQuery || sort === sortOf(currentQuery())) return;
    history.replaceState(null, "", route("records", {...currentQuery(), sort}));
    shownQuery = JSON.stringify(currentQuery());
  });
  byId("filter-source").value = source;
  byId("filter-show").value = show;
  const {table, rows} = await tableMade;
  if (shownQuery === JSON.stringify(query)) return;  // back from a record, on the same page of rows
  shownQuery = null;
  const matches = matcher(q, rows), fits = own(FILTERS, show) ?? (row => row.tags.includes(show)), sort = sortOf(query);
  table.search.fixed("chosen", (_, row) => (!source || row.source === source) && fits(row) && matches(row));
  table.order([[Math.max(SORTS.indexOf(sort.replace("-", "")), 0), sort.startsWith("-") ? "desc" : "asc"]]).draw();
  shownQuery = JSON.stringify(query);
}

const sortOf = query => query.sort ?? own(USUAL_SORTS, query.show) ?? (query.q ? "name" : "-changed");
