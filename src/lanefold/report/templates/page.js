"use strict";

const all = (selector, root = document) => [...root.querySelectorAll(selector)];
const named = (ids) => (ids ? ids.split(" ").map((id) => document.getElementById(id)) : []);
const inspector = document.getElementById("inspector");
const MARKS = ["selected", "operand", "user", "kin"];
const MOST_LISTED = 12;

const operands = (row) => named(row.dataset.operands);
const users = (row) => all(`[data-operands~="${row.id}"]`, row.parentNode);
const origins = (row) => named(row.dataset.origins);
const successors = (row) => all(`[data-origins~="${row.id}"]`, row.closest(".passes"));
const onLine = (row, selector) => all(`${selector}[data-line="${row.dataset.line}"]`, row.closest(".unit"));

function element(tag, className, text) {
  return Object.assign(document.createElement(tag), { className, textContent: text });
}

// All that `step` reaches from a row. A set also visits what is added on the way.
function reached(row, step) {
  const found = new Set(step(row));
  for (const each of found) step(each).forEach((next) => found.add(next));
  return [...found];
}

function clear() {
  all(MARKS.map((mark) => `.row.${mark}`).join()).forEach((row) => row.classList.remove(...MARKS));
  inspector.hidden = true;
}

// Scrolls each other column to its first marked row.
function reveal(row) {
  for (const rows of all(".rows", row.closest(".unit"))) {
    const first = rows !== row.parentNode && rows.querySelector(".kin");
    const top = first && first.offsetTop - rows.scrollTop;
    if (first && (top < 0 || top > rows.clientHeight - first.offsetHeight)) {
      rows.scrollTop = first.offsetTop - rows.clientHeight / 3;
    }
  }
}

function inspect(row, groups) {
  const text = [...row.childNodes].map((part) => part.textContent.trim()).join(" ");
  inspector.replaceChildren(element("code", "", text));
  for (const [title, mark, rows] of groups.filter((group) => group[2].length)) {
    const group = inspector.appendChild(element("span", "", title));
    for (const other of rows.slice(0, MOST_LISTED)) {
      const label = all("i, b, span", other).map((part) => part.textContent.match(/\S+/)).join(" ");
      group.appendChild(element("button", mark, label)).onclick = () => go(other);
    }
    if (rows.length > MOST_LISTED) group.append(" …");
  }
  inspector.hidden = false;
}

function select(row) {
  clear();
  const isValue = row.classList.contains("value");
  const groups = isValue
    ? [
        ["Operands", "operand", operands(row)],
        ["Users", "user", users(row)],
        ["Came from", "kin", origins(row)],
        ["Became", "kin", successors(row)],
        ["Line", "kin", onLine(row, ".source .row")],
      ]
    : [["Made", "kin", onLine(row, ".column:first-child .value")]];
  const later = isValue ? reached(row, successors) : onLine(row, ".value");
  const earlier = isValue ? reached(row, origins) : [];
  [...earlier, ...later].forEach((other) => other.classList.add("kin"));
  for (const [, mark, rows] of groups) rows.forEach((other) => other.classList.add(mark));
  row.classList.add("selected");
  all('[tabindex="0"]', row.parentNode).forEach((other) => (other.tabIndex = -1));
  row.tabIndex = 0;
  reveal(row);
  inspect(row, groups);
}

function go(row) {
  if (!row) return;
  row.closest(".unit").open = true;
  row.closest(".column").querySelector(".fold").ariaExpanded = true;
  select(row);
  row.focus({ preventScroll: true });
  row.firstChild.scrollIntoView({ block: "nearest", inline: "nearest" });
  row.closest(".column").scrollIntoView({ block: "nearest", inline: "nearest" });
}

function neighbour(row, key) {
  const rows = all("button", row.parentNode);
  const isValue = row.classList.contains("value");
  const moves = {
    ArrowUp: () => rows[rows.indexOf(row) - 1],
    ArrowDown: () => rows[rows.indexOf(row) + 1],
    Home: () => rows[0],
    End: () => rows.at(-1),
    ArrowLeft: () => isValue && (origins(row)[0] ?? onLine(row, ".source .row")[0]),
    ArrowRight: () => (isValue ? successors(row).at(-1) : onLine(row, ".value")[0]),
  };
  return moves[key] && (moves[key]() || row);
}

document.addEventListener("click", ({ target }) => {
  const button = target.closest("button");
  if (button?.matches(".row")) select(button);
  else if (button?.matches(".fold")) button.ariaExpanded = button.ariaExpanded === "false";
  else if (button?.dataset.go) go(document.getElementById(button.dataset.go));
  else if (button?.dataset.goLine) {
    const line = `[data-line="${button.dataset.goLine}"]`;
    const unit = document.querySelector(`.value${line}`)?.closest(".unit") ?? document;
    go(unit.querySelector(`.source ${line}`));
  }
});

document.addEventListener("keydown", (event) => {
  if (event.key === "Escape") return clear();
  const isPlain = !(event.altKey || event.ctrlKey || event.metaKey);
  const next = isPlain && event.target.matches("button.row") && neighbour(event.target, event.key);
  if (next) {
    event.preventDefault();
    go(next);
  }
});
