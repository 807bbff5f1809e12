// The charts and tables.

const TABLE_ROWS = 500;

/** @type {(parent: Element, tag: string, text?: string, attributes?: Object<string, string | number>) => Element} */
function add(parent, tag, text, attributes = {}) {
  const space = tag === "svg" ? "http://www.w3.org/2000/svg" : parent.namespaceURI;
  const element = parent.appendChild(document.createElementNS(space, tag));
  element.textContent = text;
  Object.entries(attributes).forEach(([name, value]) => element.setAttribute(name, value));
  return element;
}

/** @type {(part: number | null) => string} */
const percent = (part) => (part === null ? "" : `${(100 * part).toFixed(1)}%`);

/** @type {(parent: Element, rows: [{name: string, short: string, colour: string}, number][], whole: number, none: string) => void} */
function bars(parent, rows, whole, none) {
  if (rows.length === 0) add(parent, "p", none, { class: "none" });
  const longest = Math.max(1, ...rows.map(([, nanos]) => nanos));
  for (const [label, nanos] of rows) {
    const row = add(parent, "div", "", { title: label.name });
    add(row, "span", label.short);
    add(row, "span", `${time(nanos)}, ${percent(nanos / Math.max(whole, 1))}`);
    add(row, "i", "", { style: `width: ${(100 * nanos) / longest}%; background: ${label.colour}` });
  }
}

/**
 * Both axes are logarithmic.
 * @type {(parent: Element, transfers: {name: string, sizes: {count: number, mean_bytes: number, gb_per_s?: number}[]}[]) => void}
 */
function bandwidth(parent, transfers) {
  const series = transfers.map((line) => [line, line.sizes.filter((size) => size.gb_per_s > 0 && size.mean_bytes > 0)]);
  const points = series.flatMap(([, sizes]) => sizes);
  if (points.length === 0) return void add(parent, "p", "No copy or fill was timed.", { class: "none" });
  const axis = (values, base, from, to) => {
    const powers = values.map((value) => Math.log(value) / Math.log(base));
    const [low, high] = [Math.ceil(Math.min(...powers) - 1.01), Math.floor(Math.max(...powers) + 1.01)];
    const ticks = Array.from({ length: high - low + 1 }, (_, index) => base ** (low + index));
    const place = (value) => from + ((to - from) * (Math.log(value) / Math.log(base) - low)) / (high - low);
    return [place, ticks.filter((_, index) => index % Math.ceil(ticks.length / 7) === 0)];
  };
  const [x, sizes] = axis(points.map((it) => it.mean_bytes), 4, 56, 392);
  const [y, rates] = axis(points.map((it) => it.gb_per_s), 10, 196, 22);
  const chart = add(parent, "svg", "", { viewBox: "0 0 420 220", role: "img", "aria-label": "GB/s against the size of a transfer" });
  add(chart, "text", "GB/s", { x: 50, y: 10, "text-anchor": "end" });
  for (const size of sizes) {
    add(chart, "line", "", { x1: x(size), x2: x(size), y1: 22, y2: 196 });
    add(chart, "text", bytes(size).replace(/\.0+ /, " "), { x: x(size), y: 212, "text-anchor": "middle" });
  }
  for (const rate of rates) {
    add(chart, "line", "", { x1: 56, x2: 392, y1: y(rate), y2: y(rate) });
    add(chart, "text", `${Number(rate.toPrecision(1))}`, { x: 50, y: y(rate) + 4, "text-anchor": "end" });
  }
  for (const [line, own] of series) {
    const { colour } = labelOf.get(line.name);
    add(chart, "polyline", "", { points: own.map((it) => `${x(it.mean_bytes)},${y(it.gb_per_s)}`).join(" "), fill: "none", stroke: colour });
    for (const it of own) {
      const dot = add(chart, "circle", "", { cx: x(it.mean_bytes), cy: y(it.gb_per_s), r: 4, fill: colour });
      add(dot, "title", `${line.name}: ${it.count} of ${bytes(it.mean_bytes)}, ${it.gb_per_s.toFixed(2)} GB/s`);
    }
    const key = add(parent, "span", "", { class: "key" });
    add(key, "i", "", { style: `background: ${colour}` });
    key.append(line.name);
  }
}

/** @type {<Row>(title: string, rows: Row[], columns: Object<string, (row: Row) => string>) => void} */
function table(title, rows, columns) {
  if (rows.length === 0) return;
  const section = add(byId("tables"), "section");
  add(section, "h2", title);
  const body = add(section, "table");
  const head = add(body, "tr");
  Object.keys(columns).forEach((name) => add(head, "th", name));
  for (const row of rows.slice(0, TABLE_ROWS)) {
    const cells = add(body, "tr", "", { title: row.name });
    Object.values(columns).forEach((cell) => add(cells, "td", cell(row)));
  }
  if (rows.length > TABLE_ROWS) add(section, "p", `and ${rows.length - TABLE_ROWS} more, which --json lists`, { class: "none" });
}

{
  const { report } = data;
  const { kernels, transfers, others, waits, processes, imbalance } = report;
  const label = (line) => labelOf.get(identity(line));
  const times = (...names) => Object.fromEntries(names.map((name) => [name, (row) => time(row[`${name}_ns`])]));
  const doubt = processes.reduce((most, it) => Math.max(most, it.uncertainty_ns), 0);
  const corrections = processes.reduce((sum, it) => sum + it.corrections, 0);
  byId("title").textContent = processes[0].program;
  document.title = `${processes[0].program}: urtick`;
  byId("about").textContent =
    `A ${report.level} trace of ${processes.length > 1 ? `${processes.length} processes` : processes[0].title}, ` +
    `on the ${report.clock} clock. Device times are within ${time(doubt)} of the host's, after ${corrections} corrections.`;
  const cut = data.leftOut ? [`The timeline lacks the last ${data.leftOut} commands. The charts and tables count all.`] : [];
  [...report.warnings, ...cut].forEach((text) => add(byId("notes"), "li", text, { class: "warning" }));
  report.findings.forEach((finding) => add(byId("notes"), "li", finding.text));

  const busy = [...kernels, ...transfers, ...others].reduce((sum, line) => sum + (line.share ? line.total_ns : 0), 0);
  const longest = kernels.length > 0 || others.length === 0 ? kernels : others;
  if (longest === others) byId("top-title").textContent = "Top spans";
  bars(byId("top"), longest.slice(0, 10).map((line) => [label(line), line.total_ns]), busy, "No kernel was timed.");
  const rest = waits.rows.slice(9).reduce((sum, row) => sum + row.blocked_ns, 0);
  const plain = [["other work", rest], ["waiting, with none of its work running", waits.unexplained_ns]];
  const billed = [
    ...waits.rows.slice(0, 9).map((row) => [label(row), row.blocked_ns]),
    ...plain.filter(([, nanos]) => nanos > 0).map(([name, nanos]) => [{ name, short: name, colour: GREY }, nanos]),
  ];
  bars(byId("waits"), billed, waits.total_ns, "The host never waited.");
  bandwidth(byId("bandwidth"), transfers);

  const counted = { name: (row) => label(row).short, count: (row) => row.count.toLocaleString("en"), ...times("total"), share: (row) => percent(row.share) };
  const spread = { ...times("mean", "median", "p95", "min", "max"), "mean queued": (row) => time(row.queued_ns / row.count) };
  table("Kernels", kernels, { ...counted, ...spread });
  table("Transfers", transfers, { ...counted, bytes: (row) => bytes(row.bytes), "GB/s": (row) => row.gb_per_s?.toFixed(2) ?? "", ...spread });
  table("Other work", others, { ...counted, ...spread });
  const devices = processes.flatMap((process) => process.devices.map((it) => ({ ...it, name: `${process.title}: ${it.name} (${it.id})` })));
  table("Devices", devices, { device: (row) => row.name, ...times("first", "last", "busy", "idle", "kernel") });
  table("Imbalance between ranks", imbalance ? [imbalance.busy, ...imbalance.kernels] : [], {
    name: (row) => label(row)?.short ?? row.name,
    ...times("mean", "max"),
    "max / mean": (row) => row.ratio.toFixed(2),
    slowest: (row) => row.slowest,
  });
}
