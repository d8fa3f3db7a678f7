"use strict";

const FAILURES = ["mismatch", "crash", "timeout"];
const WORDS = ["missing", "unsupported", "pass", ...FAILURES];

const chosen = (name) => document.getElementById(name).value;
const fits = (name, value) => ["", value].includes(chosen(name));

function matches({ op, backend, dtype, check, outcome }) {
  return (
    op.includes(chosen("op").trim().toLowerCase()) &&
    fits("backend", backend) &&
    fits("dtype", dtype) &&
    fits("check", check) &&
    (chosen("outcome") === "failed" ? FAILURES.includes(outcome) : fits("outcome", outcome))
  );
}

// An entry of the map sums up only the squares that the filters leave.
function relabel(entry) {
  const shown = [...entry.querySelectorAll(".square:not([hidden])")].map((x) => x.dataset);
  const word = WORDS.findLast((word) => shown.some((cell) => cell.word === word)) ?? "";
  const [largest] = shown.sort((a, b) => b.error - a.error);
  entry.dataset.word = word;
  entry.querySelector("b").textContent = word;
  entry.querySelector("small").textContent = word === "pass" ? largest.share : "";
}

function applyFilters() {
  for (const cell of document.querySelectorAll("[data-outcome]")) {
    cell.hidden = !matches(cell.dataset);
  }
  for (const column of document.querySelectorAll("#map :is(th, td)[data-backend]")) {
    column.hidden = !fits("backend", column.dataset.backend);
  }
  for (const row of document.querySelectorAll("#map tbody tr")) {
    row.querySelectorAll("td").forEach(relabel);
    row.hidden = !row.querySelector(".square:not([hidden])");
  }
  const anyRow = document.querySelector("#map tbody tr:not([hidden])");
  document.getElementById("nothing").hidden = Boolean(anyRow);
}

for (const event of ["input", "change"]) {
  document.getElementById("filters").addEventListener(event, applyFilters);
}
