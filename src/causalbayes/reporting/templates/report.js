// Sorting, filtering, and the causes and effects of one variable. Names enter the page only as
// text nodes. The page holds the first rows of each table, and this script draws the rest.
"use strict";
const FIRST = 15, MORE = 100, PRINTED = 60;
const byId = id => document.getElementById(id);
const { variables, shown, tables } = JSON.parse(byId("contents").textContent);
const position = new Map(variables.map((name, index) => [name, index]));
const alphabet = new Intl.Collator("en", { numeric: true });

function element(tag, className, ...children) {
  const made = Object.assign(document.createElement(tag), { className });
  made.append(...children);
  return made;
}

function link(name) {
  if (!position.has(name)) return name;
  const button = element("button", "", element("bdi", "", name));
  button.onclick = () => choose(name, true);
  return button;
}

// ">99%" sorts above "99%", and "<1%" below "1%". An empty cell gives NaN.
const value = text => parseFloat(text.replace(">99", "100").replace("<1", "0").replaceAll(",", ""));

function animate(box) {
  const [columns, all] = tables[box.dataset.table];
  const filter = box.querySelector("input"), more = box.querySelector(".more");
  const headings = box.querySelectorAll("th");
  let sorted = all, limit = FIRST;
  filter.hidden = all.length < 2;

  function draw(count = limit) {
    const words = filter.value.toLowerCase().split(/\s+/).filter(Boolean);
    const rows = sorted.filter(row => words.every(word => row.join("\n").toLowerCase().includes(word)));
    const cell = (text, index) => {
      const kind = columns[index][2];
      return element("td", kind, kind === "variable" ? link(text) : text);
    };
    const lines = rows.slice(0, count).map(row => element("tr", "", ...row.map(cell)));
    box.querySelector("tbody").replaceChildren(...lines);
    box.querySelector("[role=status]").textContent =
      `${lines.length.toLocaleString("en")} of ${rows.length.toLocaleString("en")} ` +
      (rows.length === 1 ? "row" : "rows") + (words.length ? ` with “${filter.value}”.` : ".");
    more.hidden = rows.length <= count;
  }

  headings.forEach((heading, index) => heading.querySelector("button").onclick = () => {
    const isText = ["text", "variable"].includes(columns[index][2]);
    const before = heading.getAttribute("aria-sort");
    const rising = before ? before === "descending" : isText;
    const compare = isText ? alphabet.compare : (a, b) => value(a) - value(b);
    headings.forEach(other => other.removeAttribute("aria-sort"));
    heading.setAttribute("aria-sort", rising ? "ascending" : "descending");
    // Empty cells go last either way.
    sorted = [...all].sort(({ [index]: a }, { [index]: b }) =>
      a && b ? (rising ? compare(a, b) : compare(b, a)) : !a - !b);
    draw();
  });
  filter.oninput = () => draw();
  more.onclick = () => draw(limit += MORE);
  addEventListener("beforeprint", () => draw(Math.max(limit, PRINTED)));
  addEventListener("afterprint", () => draw());
  draw();
}

function records(name, key, wanted) {
  const [columns, rows] = tables[name], keys = columns.map(column => column[0]);
  const index = keys.indexOf(key);
  return rows.filter(row => row[index] === wanted)
    .map(row => Object.fromEntries(keys.map((own, place) => [own, row[place]])));
}

function choose(name, scroll) {
  const item = (subject, ...notes) =>
    element("li", "", subject, " ", element("span", "note", notes.filter(Boolean).join(", ")));
  const arrow = (row, end) =>
    item(link(row[end]), row.probability, row.sign, row.direction === "open" && "direction open");
  const clear = row => Math.max(value(row.rise), value(row.fall)) >= 95;
  const moved = row => item(row.condition, value(row.mean) > 0 ? `+${row.mean}` : row.mean);
  byId("choice").value = position.get(name);
  byId("its-causes").replaceChildren(...records("arrows", "effect", name).map(row => arrow(row, "cause")));
  byId("its-effects").replaceChildren(...records("arrows", "cause", name).map(row => arrow(row, "effect")));
  byId("its-treatments")?.replaceChildren(...records("responses", "variable", name).filter(clear).map(moved));
  document.querySelectorAll(".node").forEach(node =>
    node.setAttribute("aria-pressed", shown[node.dataset.node] === name));
  if (scroll) {
    byId("explorer").scrollIntoView({ block: "nearest" });
    byId("choice").focus({ preventScroll: true });
  }
}

document.body.classList.add("scripted");
document.querySelectorAll(".table").forEach(animate);
document.querySelectorAll(".node").forEach(node => node.onclick = () => choose(shown[node.dataset.node], true));
byId("choice").append(...[...variables].sort(alphabet.compare).map(name => new Option(name, position.get(name))));
byId("choice").onchange = event => choose(variables[event.target.value], false);
choose(tables.arrows[1][0]?.[0] ?? variables[0], false);
