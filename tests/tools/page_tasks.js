// What a performance engineer does with the timeline and the tables, with the mouse and the keyboard.

import assert from "node:assert/strict";
import { test } from "node:test";
import { HOSTILE_NAME, LONG_NAME, MS, stepStart, US, withPage } from "./page_support.js";

/** @type {(nanos: number) => string} */
function instant(nanos) {
  return `${nanos / MS}ms`;
}

test("a click on a kernel marks its launches, which next and previous go through", () =>
  withPage("solver", async (user) => {
    await user.click(/^stencil/, user.section("Device time"));
    assert.equal(await user.matches(), "60 of 100, 32.0 ms in all", "the longest launch is chosen");
    assert.equal((await user.details()).duration, "340 µs");

    await user.click("Next match");
    assert.equal((await user.details()).start, instant(stepStart(61) + 20 * US));
    await user.press("Shift+N", "Shift+N");
    assert.match(await user.matches(), /^59 of 100/);
    const { from, to } = await user.view();
    assert.ok(from < stepStart(59) + 20 * US && stepStart(59) + 340 * US < to, "the launch is in view");

    const inStencil = await user.pointOf("queue 1 stream 0", stepStart(59) + 200 * US);
    const [marked] = await user.pixels(inStencil.x, inStencil.y - 6);
    await user.openTab("Kernels");
    await user.click("reduce", user.section("Kernels"));
    assert.equal(await user.matches(), "1 of 100, 24.0 ms in all");
    await user.click("Previous match");
    assert.match(await user.matches(), /^100 of 100/, "the last comes before the first");
    const dimmed = await user.pointOf("queue 1 stream 0", stepStart(100) + 200 * US);
    assert.notDeepEqual((await user.pixels(dimmed.x, dimmed.y - 6))[0], marked, "other kernels are dimmed");
  }));

test("a slice leads to its call, and the call back to the slice", () =>
  withPage("solver", async (user) => {
    await user.show(stepStart(5), stepStart(6));
    await user.clickAt("queue 1 stream 0", stepStart(5) + 400 * US);
    const { source, ...slice } = await user.details();
    assert.match(source, /solver\.c:2 in relax\(\)$/);
    assert.deepEqual(slice, {
      title: "reduce",
      duration: "240 µs",
      queued: "331 µs",
      launch: "grid 1×1×1, block 256×1×1",
      takes: "32 registers, 0 B local memory",
      range: "step › solve",
      start: instant(stepStart(5) + 340 * US),
      row: "device 0, queue 1 stream 0",
    });

    await user.click("Go to its call");
    const call = await user.details();
    assert.deepEqual([call.title, call.start], ["Submitting reduce", instant(stepStart(5) + 5 * US)]);
    await user.press("c");
    assert.equal((await user.details()).start, slice.start);
  }));

test("a search finds any part of a long name, and the name can be copied", () =>
  withPage("solver", async (user) => {
    await user.openTab("Kernels");
    await user.press("/");
    await user.page.keyboard.type(" aNEEDLEb");
    assert.equal(await user.matches(), "100, 800 µs in all");
    assert.equal((await user.rows("Kernels")).length, 1);

    await user.press("Enter");
    assert.equal((await user.details())["full name"], LONG_NAME);
    const clipboard = () => user.page.evaluate(() => navigator.clipboard.readText());
    await user.click("Copy name");
    assert.equal(await clipboard(), LONG_NAME);
    await user.click("Copy");
    assert.ok((await clipboard()).includes("\nduration: 8.00 µs\n"));

    const field = user.page.getByRole("searchbox");
    const searchFor = async (/** @type {string} */ text) => {
      await field.fill(text);
      return user.matches();
    };
    assert.match(await searchFor(LONG_NAME), /100, 800 µs/);
    assert.match(await searchFor("solver.c:3"), /^300,/, "the copies, allocations and frees of that line");
    assert.match(await searchFor("(pinned"), /^100,/);
    assert.equal(await searchFor("no such name"), "no match");
  }));

test("names stay text", () =>
  withPage("solver", async (user) => {
    await user.page.getByRole("searchbox").fill("onerror");
    await user.press("Enter");
    assert.equal((await user.details()).title, HOSTILE_NAME);
    for (const tab of await user.page.getByRole("tab").all()) {
      await tab.click();
      assert.equal(await user.page.locator("img").count(), 0);
    }
  }));

test("a table sorts by any column, both ways", () =>
  withPage("solver", async (user) => {
    await user.openTab("Kernels");
    const sortedBy = async (/** @type {string} */ heading) => {
      await user.click(heading, user.section("Kernels"));
      return (await user.rows("Kernels")).map(([name]) => name);
    };
    assert.equal((await sortedBy("mean queued"))[0], "small_4");
    assert.deepEqual((await sortedBy("mean queued")).slice(0, 3), ["gemm", "stencil", "reduce"]);
    assert.deepEqual((await sortedBy("mean queued")).slice(0, 3), ["stencil", "reduce", "gemm"]);
    assert.deepEqual((await sortedBy("name")).slice(-3), ["small_12", "small_13", "stencil"]);
  }));

test("a drag measures a pause from edge to edge", () =>
  withPage("solver", async (user) => {
    const start = stepStart(5);
    await user.show(start, stepStart(6));
    await user.drag("queue 1 stream 0", start + 1048 * US, start + 621 * US);
    assert.equal(await user.selected(), "432 µs selected");
    assert.equal(await user.page.getByLabel("from", { exact: true }).inputValue(), instant(start + 618 * US));
    await user.press("Escape");
    assert.equal(await user.selected(), "Whole run");

    await user.page.keyboard.down("Shift");
    await user.drag("host", start + 1500 * US, start + 500 * US);
    assert.ok(
      Math.abs((await user.view()).from - (start + MS)) < 5 * US,
      "with Shift, a drag moves the view",
    );
    await user.page.keyboard.up("Shift");
  }));

test("a listed gap leads to its place, and says what the device waited for", () =>
  withPage("solver", async (user) => {
    await user.openTab("Gaps");
    assert.deepEqual((await user.rows("Idle gaps"))[0].slice(0, 6), [
      "gemm → stencil",
      "117 ms",
      "99",
      "1.19 ms",
      "50.7 ms",
      "host code",
    ]);
    await user.click("gemm → stencil");
    assert.equal(await user.matches(), "37 of 99, 117 ms in all");
    const gap = await user.details();
    assert.equal(gap["whole gap"], "50.7 ms idle");
    assert.match(gap.causes, /^host code 50.5 ms, allocation 150 µs/);
    await user.press("m");
    assert.equal(await user.selected(), "50.7 ms selected");

    await user.clickAt("device 0", stepStart(38) + 300 * US);
    assert.equal((await user.details()).title, "Device busy", "a device has a row of its own");
  }));

test("the waits' row has all the time that the chart has, and a finding the count that the table has", () =>
  withPage("solver", async (user) => {
    assert.match(await user.section("Host blocked for").getByRole("heading").innerText(), /89\.8 ms/);
    await user.click(/^with none of its work running/);
    assert.match(await user.matches(), /of 200, 89\.8 ms in all$/);

    await user.openTab("Transfers");
    const [name, , , count] = (await user.rows("Transfers"))[0];
    assert.deepEqual([name, count], ["Memcpy DtoH (Device -> Pageable)", "100"]);
    assert.match(
      (await user.section("Findings").textContent()) ?? "",
      /Of 100 copies to or from pageable memory, 50 large/,
    );
  }));

test("the keyboard alone chooses bars and gives their details", () =>
  withPage("solver", async (user) => {
    await user.show(stepStart(5), stepStart(5) + 400 * US);
    await user.press("/", "Escape", "ArrowDown");
    assert.equal((await user.details()).title, "stencil");
    await user.press("ArrowRight");
    assert.equal((await user.details()).title, "reduce");
    await user.press("f");
    assert.deepEqual(await user.view(), { from: stepStart(5) + 280 * US, to: stepStart(5) + 640 * US });
    await user.press("ArrowUp", "ArrowUp");
    assert.equal((await user.details()).title, "Wait for events");
    await user.press("m");
    assert.equal(await user.selected(), "548 µs selected");
    await user.press("0");
    assert.deepEqual(await user.view(), { from: 0, to: 325 * MS });
  }));

test("W, S and the wheel zoom on the pointer, and hovering gives a tooltip", () =>
  withPage("solver", async (user) => {
    const time = stepStart(90) + 100 * US;
    const before = await user.pointOf("queue 1 stream 0", time);
    const { from, to } = await user.view();
    await user.page.mouse.move(before.x, before.y);
    await user.press("w", "w", "w", "s");
    await user.page.keyboard.down("Control");
    await user.page.mouse.wheel(0, -100);
    await user.page.keyboard.up("Control");
    const after = await user.pointOf("queue 1 stream 0", time);
    const zoomed = await user.view();
    assert.equal(Math.round((to - from) / (zoomed.to - zoomed.from)), 6);
    assert.ok(Math.abs(after.x - before.x) < 1, `${before.x} became ${after.x}`);

    await user.page.mouse.move(after.x + 1, after.y);
    assert.match(await user.page.getByRole("tooltip").innerText(), /^stencil\nduration: 320 µs/);
  }));

test("a reload keeps the view, the selection, the matches, the mark and the tab", () =>
  withPage("solver", async (user) => {
    await user.openTab("Gaps");
    await user.click("gemm → stencil");
    await user.press("n", "m", "s");
    const look = async () => [
      await user.view(),
      await user.selected(),
      await user.matches(),
      await user.details(),
      await user.page.getByRole("tabpanel").innerText(),
    ];
    const before = await look();
    await user.page.reload();
    await user.plot.waitFor();
    assert.deepEqual(await look(), before);

    const damaged = "view=9_1&selection=x&mark=99_1&toggled=-1&tab=none&find=%7B%22roles%22%3A5%7D";
    await user.page.goto(`${user.page.url().split("#")[0]}#${damaged}`);
    await user.section("Wall time").waitFor();
    assert.equal(await user.selected(), "Whole run");
  }));

test("the flame graph has the device's time by range and site, and leads to the slices", () =>
  withPage("solver", async (user) => {
    await user.openTab("Flame graph");
    const graph = user.section("Device time by range and launch site");
    const frames = await graph.getByRole("button").allInnerTexts();
    assert.deepEqual(frames.slice(0, 5), [
      "all device time (91.8 ms, 100.0%)",
      "step (89.8 ms, 97.8%)",
      "solve (64.8 ms, 70.6%)",
      "solver.c:2 (59.8 ms, 65.1%)",
      "stencil (32.0 ms, 34.9%)",
    ]);
    await user.click(/^solver\.c:3/, graph);
    assert.match(await user.matches(), /of 100, 25\.0 ms in all$/);
    assert.equal((await graph.getByRole("button").allInnerTexts()).length, 4, "the frame is zoomed in on");
  }));

test("ranges, memory and power are on the timeline", () =>
  withPage("solver", async (user) => {
    await user.openTab("Ranges");
    await user.click("#1", user.section("Ranges"));
    const range = await user.details();
    assert.deepEqual([range.title, range.duration, range["device time"]], ["step #1", "1.90 ms", "898 µs"]);

    await user.openTab("Memory");
    await user.click("device 0", user.section("Memory"));
    const peak = await user.details();
    assert.deepEqual(
      [peak.title, peak.start],
      ["memory: device 0: 356 MiB", instant(stepStart(100) + 1500 * US)],
    );

    await user.click("All");
    await user.clickAt("power", 210 * MS);
    const reading = await user.details();
    assert.deepEqual([reading.title, reading["throttled by"]], ["power: 700 W", "power"]);
  }));

test("several ranks start folded, and matches, links and gaps stay with their rank", () =>
  withPage("ranks", async (user) => {
    const titles = user.page.locator("#titles > *");
    assert.equal(await titles.count(), 8);
    await user.click(/^stencil/, user.section("Device time"));
    assert.equal(await user.matches(), "240 of 400, 188 ms in all");
    assert.equal((await user.details()).row, "rank 3 device 0, queue 1 stream 0");
    await user.press("c");
    assert.equal((await user.details()).row, "rank 3 host, thread 1 calls");
    await user.press("c", "n");
    const next = await user.details();
    assert.deepEqual(
      [next.row, next.start],
      ["rank 0 device 0, queue 1 stream 0", instant(stepStart(61) + 20 * US)],
    );

    await user.show(stepStart(61), stepStart(62));
    await user.drag("rank 0 device 0", stepStart(61) + 619 * US, stepStart(61) + 1049 * US);
    assert.equal(await user.selected(), "432 µs selected");
    await user.openTab("Ranks");
    await user.click("device busy", user.section("Processes"));
    assert.deepEqual((await user.rows("Processes"))[0].slice(0, 2), ["rank 3", "300 µs"]);
    await user.openTab("Gaps");
    await user.press("Escape");
    await user.click("gemm → stencil");
    assert.match(await user.matches(), /of 396,/);

    const count = await titles.count();
    await user.click("rank 0 device 0");
    assert.ok((await titles.count()) < count, "a click on a heading folds its rows");
  }));

test("on several ranks a name is found and copied, keys choose bars, and a reload keeps them", () =>
  withPage("ranks", async (user) => {
    await user.press("/");
    await user.page.keyboard.type("needle");
    assert.equal(await user.matches(), "400, 3.20 ms in all");
    await user.press("Enter");
    await user.click("Copy name");
    assert.equal(await user.page.evaluate(() => navigator.clipboard.readText()), LONG_NAME);

    await user.click(/^stencil/, user.section("Device time"));
    await user.press("/", "Escape", "f", "ArrowRight");
    const next = await user.details();
    assert.deepEqual([next.title, next.row], ["reduce", "rank 3 device 0, queue 1 stream 0"]);
    await user.press("m");
    assert.equal(await user.selected(), "240 µs selected");

    const look = async () => [await user.view(), await user.selected(), await user.details()];
    const before = await look();
    await user.page.reload();
    await user.plot.waitFor();
    assert.deepEqual(await look(), before);
  }));

test("on several ranks the waits' rows have all the time that the chart has", () =>
  withPage("ranks", async (user) => {
    const heading = await user.section("Host blocked for").getByRole("heading").innerText();
    const [total] = heading.match(/[\d.]+ ms/) ?? ["no time"];
    await user.click(/^with none of its work running/);
    assert.ok((await user.matches()).endsWith(`of 800, ${total} in all`), await user.matches());
  }));
