// Runs in every page before the page's own scripts, as window.__extraction.
(() => {
  let changedAt = performance.now();
  new MutationObserver(() => (changedAt = performance.now())).observe(document, {
    childList: true,
    characterData: true,
    subtree: true,
  });

  // A virtual list drops the rows that scroll out of view, so rows are noted as they pass.
  // A list is named by its path and the kind of its rows; each row by its text.
  const lists = new Map();
  const kindOf = (element) => `${element.localName}.${element.classList[0] ?? ""}`;

  function* findLists(root) {
    const waiting = [[root, ""]];
    while (waiting.length) {
      const [parent, path] = waiting.pop();
      const kinds = new Map();
      for (const child of parent.children) {
        if (["script", "style", "svg", "select"].includes(child.localName)) continue;
        const name = `${path}>${kindOf(child)}`;
        if (!kinds.has(name)) kinds.set(name, []);
        kinds.get(name).push(child);
        waiting.push([child, name]);
      }
      yield* kinds;
    }
  }

  function linesOf(row) {
    const walker = document.createTreeWalker(row, NodeFilter.SHOW_TEXT);
    const lines = [];
    while (walker.nextNode()) lines.push(walker.currentNode.data.trim());
    return lines.filter(Boolean);
  }

  // Returns how many rows were new.
  function noteRows() {
    let fresh = 0;
    for (const [name, rows] of findLists(document.body)) {
      if (!lists.has(name) && !looksLikeList(rows)) continue;
      if (!lists.has(name)) lists.set(name, new Map());
      const known = lists.get(name);
      for (const row of rows) {
        const text = row.textContent.trim();
        if (!text || known.has(text)) continue;
        known.set(text, { markup: row.outerHTML, lines: linesOf(row) });
        fresh += 1;
      }
    }
    return fresh;
  }

  // Bare divs side by side are often a page's layout, unless they are built alike.
  function looksLikeList(rows) {
    const builds = new Set(rows.map(({ firstElementChild: first }) => first && kindOf(first)));
    return rows.length > 1 && builds.size <= Math.max(1, rows.length / 2);
  }

  function wholePage() {
    const copy = document.documentElement.cloneNode(true);
    const present = new Map();
    for (const [name, rows] of findLists(copy.querySelector("body") ?? copy)) {
      if (lists.has(name)) present.set(name, [...(present.get(name) ?? []), ...rows]);
    }
    const restored = [];
    // Outer lists come first: their rows hold the inner lists' rows.
    for (const name of [...present.keys()].sort((a, b) => a.length - b.length)) {
      if (restored.some((outer) => name.startsWith(`${outer}>`))) continue;
      const rows = present.get(name);
      const dropped = droppedRows(lists.get(name), rows);
      if (!dropped.length) continue;
      rows[0].insertAdjacentHTML("beforebegin", dropped.join(""));
      restored.push(name);
    }
    return `<!DOCTYPE html>${copy.outerHTML}`;
  }

  function droppedRows(known, rows) {
    const texts = new Set(rows.map((row) => row.textContent.trim()));
    const grown = rows.filter((row) => row.children.length).map((row) => new Set(linesOf(row)));
    const hasOnlyGrown = (row) => grown.some((now) => row.lines.every((line) => now.has(line)));
    return [...known]
      .filter(([text, row]) => !texts.has(text) && !hasOnlyGrown(row))
      .map(([, row]) => row.markup);
  }

  // Scrolls the window and its large panes by most of a screen. Returns whether any moved.
  function scroll() {
    const isPane = (element) =>
      element.clientHeight >= 100 &&
      element.scrollHeight > element.clientHeight + 1 &&
      /auto|scroll/.test(getComputedStyle(element).overflowY);
    const panes = [...document.querySelectorAll("body, body *")].filter(isPane);
    let moved = false;
    for (const pane of [document.scrollingElement, ...panes]) {
      const before = pane.scrollTop;
      const top = Math.min(pane.clientHeight, innerHeight) * 0.8;
      pane.scrollBy({ top, behavior: "instant" });
      moved ||= pane.scrollTop > before;
    }
    return moved;
  }

  // The page with its controls numbered, so that one that is chosen outside can be found here.
  const CONTROLS = "a, button, input, [role=button], [data-page]";
  let controls = [];
  function withControls() {
    const copy = document.documentElement.cloneNode(true);
    controls = [...document.documentElement.querySelectorAll(CONTROLS)];
    copy.querySelectorAll(CONTROLS).forEach((twin, number) => {
      twin.setAttribute("data-extraction-control", number);
      if (!controls[number].getClientRects().length) twin.setAttribute("hidden", "");
    });
    return copy.outerHTML;
  }

  const control = (number) => controls[number];
  const quietSeconds = () => (performance.now() - changedAt) / 1000;
  const value = Object.freeze({ noteRows, wholePage, withControls, control, scroll, quietSeconds });
  Object.defineProperty(window, "__extraction", { value });
})();
