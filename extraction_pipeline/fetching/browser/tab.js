// Runs in every page before the page's own scripts, as window.__extraction. tab.py calls
// these functions to wait for the page, to scroll it, and to get its HTML as a visitor sees it.
(() => {
  let changes = 0;
  new MutationObserver(() => changes++).observe(document, {
    childList: true,
    characterData: true,
    subtree: true,
  });

  // A page that waits for a short timer is still loading. A timer that keeps setting another is a
  // clock or a poll, so only the first few of such a chain count.
  const LONGEST_TIMER_MS = 1500;
  const LONGEST_CHAIN = 3;
  const timers = new Set(); // the ids of the pending timers that we wait for
  const { setTimeout: setTimer, setInterval: setRepeater, clearTimeout: clearTimer } = window;
  let chain = 0; // while a timer's task runs, how many timers in a row led to it
  // Wraps setTimeout or setInterval. An interval is awaited only until its first tick, and only if
  // its delay is at most a third of the limit. Timers that its task sets are never awaited.
  const watched = (start, repeats) => (task, delay, ...rest) => {
    if (typeof task !== "function") return start(task, delay, ...rest);
    const depth = chain + 1;
    const run = function (...given) {
      timers.delete(id);
      chain = repeats ? LONGEST_CHAIN : depth;
      try {
        return task.apply(this, given);
      } finally {
        chain = 0;
      }
    };
    const id = start(run, delay, ...rest);
    const longest = repeats ? LONGEST_TIMER_MS / LONGEST_CHAIN : LONGEST_TIMER_MS;
    // This is not `delay <= longest`, since a delay that is left out must count as short.
    if (depth <= LONGEST_CHAIN && !(delay > longest)) timers.add(id);
    return id;
  };
  window.setTimeout = watched(setTimer, false);
  window.setInterval = watched(setRepeater, true);
  window.clearTimeout = window.clearInterval = (id) => (timers.delete(id), clearTimer(id));

  // Returns true if the page waits for no timer, and does not change in the next two frames.
  async function isStill() {
    const before = changes;
    for (let frames = 0; frames < 2; frames++) {
      // The timer is a fallback, in case the browser paints no frame.
      await new Promise((done) => (requestAnimationFrame(done), setTimer(done, 100)));
    }
    return changes === before && !timers.size && document.readyState !== "loading";
  }

  // The copy of the page as a visitor sees it: with the content of open shadow roots and of the
  // site's frames, and with a `style` on what is hidden, struck out or raised.
  const COPIED_WHOLE = ["head", "script", "style", "template", "svg", "select", "textarea"];
  const PANELS = "[role=tabpanel], .tab-pane, .collapse, details > *";
  const frameContents = new WeakMap();
  // Elements that are made in this document load nothing and run nothing.
  let inert;

  // Returns the copy as `root`, and `copies`, which maps each original element to its copy.
  function snapshot(root) {
    inert ??= document.implementation.createHTMLDocument();
    // A panel is an element that a tab, an accordion or a link within the page opens.
    const openers = [...document.querySelectorAll("[aria-controls]:not([aria-haspopup]), a[href^='#']")];
    const opened = new Set(openers.map((each) => each.getAttribute("aria-controls") ?? each.getAttribute("href").slice(1)));
    const isPanel = (element) => (element.id && opened.has(element.id)) || element.matches(PANELS);
    const copies = new Map();

    // `isSeen` is false inside an element with `display: none`, where no more marks are needed.
    function copy(node, isSeen) {
      if (!(node instanceof Element) || COPIED_WHOLE.includes(node.localName)) {
        return inert.importNode(node, true);
      }
      const twin = inert.importNode(node, false);
      copies.set(node, twin);
      if (isSeen) {
        const style = getComputedStyle(node);
        isSeen = style.display !== "none";
        // What a visitor can open with one click is part of the page.
        const marks = isSeen ? marksOf(node, style) : isPanel(node) ? "" : "display:none;";
        if (marks) twin.setAttribute("style", marks + (node.getAttribute("style") ?? ""));
      }
      for (const child of shownChildren(node)) twin.append(copy(child, isSeen));
      // A visible frame is followed by a <div> with the content that `fillFrame` was given.
      if (!frameContents.has(node) || !isSeen) return twin;
      const box = inert.createElement("div");
      box.innerHTML = frameContents.get(node);
      const both = inert.createDocumentFragment();
      both.append(twin, box);
      return both;
    }
    return { root: copy(root, true), copies };
  }

  function shownChildren(element) {
    const assigned = element.localName === "slot" ? element.assignedNodes() : [];
    const children = assigned.length ? assigned : (element.shadowRoot ?? element).childNodes;
    // A shadow root's rules are for itself alone.
    return element.shadowRoot ? [...children].filter((each) => each.localName !== "style") : children;
  }

  // Returns the inline style that records how a displayed element looks, or "".
  function marksOf(element, style) {
    if (style.visibility !== "visible") {
      const seen = { visibilityProperty: true };
      const showsPart = [...element.querySelectorAll("*")].some((each) => each.checkVisibility(seen));
      return showsPart ? "" : "visibility:hidden;";
    }
    let marks = "";
    if (style.textDecorationLine.includes("line-through") && !element.matches("del, s, strike")) {
      marks += "text-decoration:line-through;";
    }
    if (element.localName !== "sup" && isRaised(element, style)) marks += "vertical-align:super;";
    return marks;
  }

  // Returns true for a superscript, or for small, short text that is moved up, as cents are.
  function isRaised(element, style) {
    const isShifted = style.position === "relative" && parseFloat(style.top) < 0;
    if (style.verticalAlign === "super") return true;
    if (!(isShifted || /top/.test(style.verticalAlign)) || !element.parentElement) return false;
    const around = getComputedStyle(element.parentElement);
    const isSmall = parseFloat(style.fontSize) < parseFloat(around.fontSize);
    return isSmall && style.display.startsWith("inline") && element.textContent.trim().length < 4;
  }

  // A frame's own content, with links that work in the page around it.
  function frameContent() {
    const { root } = snapshot(document.body);
    for (const each of root.querySelectorAll("script, style")) each.remove();
    for (const name of ["href", "src"]) {
      for (const each of root.querySelectorAll(`[${name}]`)) {
        const address = each.getAttribute(name);
        if (URL.canParse(address, document.baseURI)) {
          each.setAttribute(name, new URL(address, document.baseURI));
        }
      }
    }
    return root.innerHTML;
  }
  const fillFrame = (frame, content) => void frameContents.set(frame, content);

  // A virtual list drops the rows that scroll out of view, so rows are noted as they pass.
  // A list is named by its path and the kind of its rows; each row by its text.
  // So this maps a name such as ">div.grid>div.card" to a map from text to {markup, lines}.
  const lists = new Map();
  const kindOf = (element) => `${element.localName}.${element.classList[0] ?? ""}`;

  // Yields [name, elements] for each set of siblings with the same tag and first class.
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
    for (const [name, rows] of findLists(snapshot(document.body).root)) {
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

  // Bare divs side by side are often a page's layout, unless they are built alike. So the rows'
  // first children may be of at most one kind for every two rows.
  function looksLikeList(rows) {
    const builds = new Set(rows.map(({ firstElementChild: first }) => first && kindOf(first)));
    return rows.length > 1 && builds.size <= Math.max(1, rows.length / 2);
  }

  // Returns the page's HTML, with the dropped rows put back at the start of their lists. The
  // comment "styles applied" tells page/dom/visibility.py that no style sheet needs reading.
  function wholePage() {
    const copy = snapshot(document.documentElement).root;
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
    return `<!DOCTYPE html><!--styles applied-->${copy.outerHTML}`;
  }

  // Returns the markup of the noted rows that are gone. A row is not gone if a present row has all
  // of its lines, since it has then only gained text.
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
    const { root, copies } = snapshot(document.documentElement);
    controls = [...copies.keys()].filter((element) => element.matches(CONTROLS));
    controls.forEach((control, number) => {
      copies.get(control).setAttribute("data-extraction-control", number);
      if (!control.getClientRects().length) copies.get(control).setAttribute("hidden", "");
    });
    return `<!--styles applied-->${root.outerHTML}`;
  }

  const control = (number) => controls[number];
  const functions = { noteRows, wholePage, withControls, control, scroll, isStill };
  const value = Object.freeze({ ...functions, frameContent, fillFrame });
  Object.defineProperty(window, "__extraction", { value });
})();
