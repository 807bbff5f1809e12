// The figures of a selected stretch of time are those of `urtick report --from --to`.

/** @import { User } from "./page_support.js" */
import assert from "node:assert/strict";
import { test } from "node:test";
import { MS, report, stepStart, storedTrace, US, withPage } from "./page_support.js";

/**
 * Asserts that the report has each figure that the page has, and lists of the same lengths.
 * @type {(ofPage: unknown, ofReport: unknown, path: string) => void}
 */
function assertAgrees(ofPage, ofReport, path) {
  if (typeof ofPage === "object" && ofPage !== null) {
    assert.ok(typeof ofReport === "object" && ofReport !== null, path);
    assert.equal(Reflect.get(ofPage, "length"), Reflect.get(ofReport, "length"), `${path}.length`);
    for (const [key, value] of Object.entries(ofPage)) {
      assertAgrees(value, Reflect.get(ofReport, key), `${path}.${key}`);
    }
  } else if (typeof ofPage === "number" && typeof ofReport === "number" && !Number.isInteger(ofPage)) {
    assert.ok(Math.abs(ofPage - ofReport) <= 1e-12 * ofReport, `${path}: ${ofPage} against ${ofReport}`);
  } else {
    assert.ok(ofPage === ofReport, `${path}: ${ofPage} against ${ofReport}`);
  }
}

/** @type {(user: User) => Promise<string[]>} */
async function textsOfTabs(user) {
  const texts = [];
  for (const tab of [
    "Overview",
    "Kernels",
    "Transfers",
    "Gaps",
    "Ranges",
    "Flame graph",
    "Devices",
    "Ranks",
  ]) {
    await user.openTab(tab);
    const sections = await user.page.getByRole("tabpanel").locator("section").allInnerTexts();
    texts.push(...sections.filter((text) => !/^(Occupancy|Slowest rank)/.test(text)));
  }
  return texts;
}

test("after a drag, every tab shows what the page of --from and --to does", () =>
  withPage("ranks", async (user) => {
    await user.show(stepStart(30), stepStart(45));
    await user.drag("rank 0 host", stepStart(33) + 200 * US, stepStart(41) + 1200 * US);
    const [from, to] = await Promise.all(
      ["from", "to"].map((name) => user.page.getByLabel(name, { exact: true }).inputValue()),
    );
    const ofSelection = await textsOfTabs(user);
    assert.match(ofSelection[0], /^Mean wall time\s+6\d\.\d ms/);

    const flags = ["--from", from, "--to", to];
    await withPage("ranks", async (other) => assert.deepEqual(ofSelection, await textsOfTabs(other)), {
      flags,
    });
  }));

test("a time can be typed, and a wrong one gets its cause", () =>
  withPage("solver", async (user) => {
    /** @type {(from: string, to: string) => Promise<string>} */
    const type = async (from, to) => {
      await user.page.getByLabel("from", { exact: true }).fill(from);
      await user.page.getByLabel("to", { exact: true }).fill(to);
      await user.press("Enter");
      return user.page.getByRole("navigation").innerText();
    };
    assert.match(await type(" 0.07 ", "74 MS"), /4\.00 ms selected/);
    await user.openTab("Kernels");
    await user.click("stencil", user.section("Kernels"));
    assert.equal(await user.matches(), "1 of 2, 640 µs in all in the selection");
    assert.match(await type("300ms", ""), /25\.0 ms selected/);
    assert.match(await type("70000 \u00b5s", "73000\u03bcs"), /3\.00 ms selected/);
    assert.match(await type("7e-2", "+72ms"), /2\.00 ms selected/);
    assert.match(await type("0", "1e400"), /"1e400" is no time/);
    assert.match(await type("1,5s", ""), /"1,5s" is no time/);
    assert.match(await type("2s", "1s"), /has to be later than the start/);
    assert.match(await type("70", "74"), /The start \(70\.0 s\) lies after the timeline's end \(325 ms\)/);
    assert.match(await type("", ""), /Whole run/);
  }));

/** @type {[trace: string, flags: string[], micros: [number, number][]][]} */
const CASES = [
  // The ends lie in kernels, waits, gaps, a library's kernel and on the edges of slices, or beyond all.
  [
    "solver",
    [],
    [
      [0, 999_000],
      [1000, 70_125],
      [70_020, 70_340],
      [71_060, 71_330],
      [71_330, 201_111],
      [150_000, 160_000],
    ],
  ],
  ["ranks", [], [[70_500, 260_777]]],
  ["solver", ["--kernel", "reduce"], [[72_400, 91_100]]],
  ["launch-bound", [], [[12_345, 23_456]]],
  [
    storedTrace("v2.urtrace"),
    [],
    [
      [0, 5000],
      [100, 650],
      [460, 1200],
      [720, 900],
      [1100, 1700],
    ],
  ],
  [
    storedTrace("v1.urtrace"),
    [],
    [
      [0, 999_000],
      [30, 120],
      [100, 400],
    ],
  ],
];

for (const [trace, flags, stretches] of CASES) {
  test(`the figures of ${[trace.split("/").at(-1), ...flags].join(" ")} agree to the nanosecond`, () =>
    withPage(
      trace,
      async ({ page }) => {
        for (const [from, to] of stretches) {
          const stretch = { from: from * US, to: to * US };
          const ofPage = await page.evaluate(
            async (selected) => (await import("page/figures/stretch.js")).figuresIn(selected),
            stretch,
          );
          const ofReport = report(trace, [
            ...flags,
            "--json",
            "--from",
            `${stretch.from / MS}ms`,
            "--to",
            `${stretch.to / MS}ms`,
          ]);
          assertAgrees(ofPage, JSON.parse(ofReport), `${from}-${to}`);
        }
      },
      { flags },
    ));
}
