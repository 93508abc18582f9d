"use strict";
// The page is whole without this script, which adds search, sorting, folding, copying and the choice of theme.

const FIRST_ITEMS = 12;
const MOST_HIGHLIGHTED = 200;
const all = (selector, within = document) => [...within.querySelectorAll(selector)];
const search = document.getElementById("search");

const entriesOf = (list) => all(":scope > details, tbody > tr", list);

function fold(list) {
  const items = entriesOf(list);
  const folded = items.length > FIRST_ITEMS + 3 && !list.dataset.unfolded && !search.value.trim();
  items.forEach((item, place) => item.classList.toggle("folded", folded && place >= FIRST_ITEMS));
  list.querySelector(".more").hidden = !folded;
}

function unfold(list) {
  list.dataset.unfolded = "yes";
  fold(list);
}

for (const list of all("[data-list]")) {
  const textContent = `Show all ${entriesOf(list).length}`;
  const more = Object.assign(document.createElement("button"), { type: "button", className: "more", textContent });
  more.addEventListener("click", () => unfold(list));
  list.append(more);
  fold(list);
}

const collator = new Intl.Collator(undefined, { numeric: true });

function sortBy(heading) {
  const body = heading.closest("table").tBodies[0];
  const isNumber = heading.classList.contains("number");
  const before = heading.getAttribute("aria-sort");
  const descending = before ? before === "ascending" : isNumber;
  const sign = descending ? -1 : 1;
  all("th", heading.parentElement).forEach((other) => other.removeAttribute("aria-sort"));
  heading.setAttribute("aria-sort", descending ? "descending" : "ascending");
  const compare = (left, right) => {
    const [a, b] = [left.dataset.order, right.dataset.order];
    // An unknown number is neither large nor small, and goes last both ways.
    if ((a === undefined) !== (b === undefined)) return a === undefined ? 1 : -1;
    return sign * (a - b || collator.compare(left.textContent, right.textContent));
  };
  const column = heading.cellIndex;
  body.append(...[...body.rows].sort((left, right) => compare(left.cells[column], right.cells[column])));
  fold(heading.closest("[data-list]"));
}

for (const heading of all("[data-list] th")) {
  const button = Object.assign(document.createElement("button"), { type: "button", title: "Sort" });
  button.append(...heading.childNodes);
  button.addEventListener("click", () => sortBy(heading));
  heading.append(button);
}

// Text outside a card or a row is found on its own.
for (const loose of all("section :is(.text, .facts, .diff)")) {
  if (!loose.closest("[data-item]")) loose.dataset.item = "";
}
const items = all("[data-item]").map((element) => {
  const label = element.closest("[data-group]")?.querySelector("[data-label]")?.textContent ?? "";
  const parts = element.cells ? [...element.cells] : [element];
  const texts = parts.flatMap((part) => [part.textContent, part.dataset.aliases]);
  return { element, text: [label, ...texts].join(" ").toLowerCase() };
});
const openedBySearch = new Set();

function filter() {
  // A name may be pasted from SQL, in its quotes.
  const words = search.value.toLowerCase().replace(/["`]/g, "").split(/\s+/).filter(Boolean);
  const searching = words.length > 0;
  document.body.classList.toggle("searching", searching);
  for (const { element, text } of items) element.hidden = !words.every((word) => text.includes(word));
  for (const holder of all("section, [data-group], [data-list]")) {
    holder.hidden = searching && !holder.querySelector("[data-item]:not([hidden])");
  }
  for (const link of all("nav a")) link.hidden = document.querySelector(link.hash).hidden;
  openedBySearch.forEach((details) => (details.open = false));
  openedBySearch.clear();
  for (const details of searching ? all("details:not([open], [hidden])") : []) {
    details.open = true;
    openedBySearch.add(details);
  }
  all("[data-list]").forEach(fold);
  const found = items.filter(({ element }) => !element.hidden);
  document.getElementById("matches").replaceChildren(...(searching ? status(found.length) : []));
  highlight(searching ? found : [], words);
}

function status(found) {
  const sheets = all(".download").flatMap((link) => {
    const beyond = link.dataset.beyond || (link.closest("section").querySelector("[data-cut]") && "all its rows");
    return beyond ? [Object.assign(link.cloneNode(true), { className: "" }), ` has ${beyond}. `] : [];
  });
  const count = `${found || "No"} ${found > 1 ? "matches" : "match"} on this page.`;
  const more = document.createElement("small");
  more.append(...sheets);
  return sheets.length ? [count, " ", more] : [count];
}

function highlight(found, words) {
  if (!CSS.highlights) return;
  const marks = new Highlight();
  for (const { element } of found.slice(0, MOST_HIGHLIGHTED)) {
    const texts = document.createTreeWalker(element, NodeFilter.SHOW_TEXT);
    while (texts.nextNode()) {
      const node = texts.currentNode;
      for (const word of words) {
        const at = node.data.toLowerCase().indexOf(word);
        const range = { startContainer: node, startOffset: at, endContainer: node, endOffset: at + word.length };
        if (at >= 0) marks.add(new StaticRange(range));
      }
    }
  }
  CSS.highlights.set("match", marks);
}

search.hidden = false;
search.addEventListener("input", () => {
  filter();
  scrollTo(0, 0);
});
// A link into the page ends the search, which may be hiding its target.
for (const link of all('a[href^="#"]:not(nav a)')) {
  link.addEventListener("click", () => {
    search.value = "";
    filter();
  });
}
document.addEventListener("keydown", (event) => {
  if (event.key === "/" && event.target !== search) {
    event.preventDefault();
    search.focus();
  }
});

const theme = document.getElementById("theme");
theme.hidden = false;
theme.addEventListener("click", () => {
  const chosen = document.documentElement.dataset;
  const isDark = chosen.theme ? chosen.theme === "dark" : matchMedia("(prefers-color-scheme: dark)").matches;
  chosen.theme = isDark ? "light" : "dark";
  try {
    localStorage.setItem("custodian-theme", chosen.theme);
  } catch {}
});

const openAll = document.getElementById("open-all");
if (openAll) {
  openAll.hidden = false;
  openAll.addEventListener("click", () => {
    const opening = openAll.textContent === "Open all";
    all("#findings [data-list]").forEach(unfold);
    all("#findings details").forEach((details) => (details.open = opening));
    openAll.textContent = opening ? "Close all" : "Open all";
  });
}

for (const code of navigator.clipboard ? all("dd.next code") : []) {
  if (!/^(custodian|dbt) /.test(code.textContent)) continue;
  const copy = Object.assign(document.createElement("button"), { type: "button", className: "copy" });
  copy.ariaLabel = "Copy the command";
  copy.addEventListener("click", async () => {
    await navigator.clipboard.writeText(code.textContent);
    copy.classList.add("done");
    setTimeout(() => copy.classList.remove("done"), 1500);
  });
  code.append(copy);
}

let openedForPrint = [];
addEventListener("beforeprint", () => {
  openedForPrint = all("details:not([open])");
  openedForPrint.forEach((details) => (details.open = true));
});
addEventListener("afterprint", () => openedForPrint.forEach((details) => (details.open = false)));
