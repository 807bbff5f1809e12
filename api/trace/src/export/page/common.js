// What the timeline and the report share. Names from the trace only ever become text nodes.
"use strict";

/** @type {(id: string) => HTMLElement} */
const byId = (id) => document.getElementById(id);
const data = JSON.parse(byId("data").textContent);
byId("data").remove();

const PALETTE = ["#3b7dd8", "#d9731f", "#2e9e6b", "#c9485b", "#8562c9", "#1f9bb0", "#a8861a", "#c456a8", "#6f9427", "#96664b"];
const GREY = "#8791a1";
/** @type {(thing: {name: string, symbol?: string}) => string} */
const identity = (thing) => thing.symbol ?? thing.name;

// The labels that took longest get the first colours.
const labelOf = new Map(data.labels.map((label) => [identity(label), label]));
[...data.report.kernels, ...data.report.transfers, ...data.report.others].forEach((line, index) => {
  labelOf.get(identity(line)).colour = PALETTE[index % PALETTE.length];
});

/** @type {(value: number, step: number, units: string[]) => string} */
function scaled(value, step, units) {
  let power = 0;
  for (; value >= step && power < units.length - 1; power++) value /= step;
  return `${value.toFixed(power === 0 || value >= 100 ? 0 : value >= 10 ? 1 : 2)} ${units[power]}`;
}

/** @type {(nanos: number) => string} */
const time = (nanos) => scaled(nanos, 1000, ["ns", "µs", "ms", "s"]);
/** @type {(count: number) => string} */
const bytes = (count) => scaled(count, 1024, ["B", "KiB", "MiB", "GiB", "TiB"]);

/**
 * The greatest of 1, 2 and 5 times a power of ten that is at most `most`.
 * @type {(most: number) => number}
 */
function roundStep(most) {
  const power = 10 ** Math.floor(Math.log10(most));
  return power * ([5, 2].find((factor) => factor * power <= most) ?? 1);
}

