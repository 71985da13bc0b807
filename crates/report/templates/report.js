"use strict";
const [filter, troubled, shown] = ["filter", "troubled", "shown"].map((id) => document.getElementById(id));
const all = (selector, within = document) => [...within.querySelectorAll(selector)];
const notices = all(".finding, .blocker").map((element) => ({ element, text: element.textContent.toLowerCase() }));
const nodes = all(".node").map((element) => ({
  element,
  wasOpen: element.open,
  name: element.querySelector("b").textContent.toLowerCase(),
  rows: all("[data-names]", element).map((row) => ({ row, names: row.dataset.names.toLowerCase() })),
}));
const MOST_OPENED = 5;

function apply() {
  const words = filter.value.toLowerCase().split(/\s+/).filter(Boolean);
  for (const { element, text } of notices) element.hidden = !words.every((word) => text.includes(word));
  for (const { element, name, rows } of nodes) {
    const rest = words.filter((word) => !name.includes(word));
    // Rows are dimmed and not hidden, so that the dependency lines still meet them.
    const misses = rows.filter(({ row, names }) => row.classList.toggle("dim", !rest.every((word) => names.includes(word))));
    const matches = rest.length === 0 || misses.length < rows.length;
    element.hidden = !matches || (troubled.checked && !element.classList.contains("troubled"));
  }
  const left = nodes.filter(({ element }) => !element.hidden);
  for (const { element, wasOpen } of left) element.open = wasOpen || left.length <= MOST_OPENED;
  shown.value = nodes.length > 1 ? `${left.length} of ${nodes.length}` : "";
}

function readAddress() {
  filter.value = new URLSearchParams(location.hash.slice(1)).get("filter") ?? "";
  apply();
}

filter.addEventListener("input", apply);
troubled.addEventListener("change", apply);
addEventListener("hashchange", readAddress);
document.querySelector("search").hidden = false;
readAddress();
