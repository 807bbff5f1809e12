// Opens pages in Chromium, and uses them as a person would.
//
// `URTICK` is the command, and `URTICK_TEST_TRACES` the folder that `page_traces.rs` has filled.

/** @import { Browser, Locator, Page } from "playwright-core" */
import assert from "node:assert/strict";
import { execFileSync, spawnSync } from "node:child_process";
import { existsSync } from "node:fs";
import path from "node:path";
import { fileURLToPath, pathToFileURL } from "node:url";
import { chromium } from "playwright-core";

export const US = 1e3;
export const MS = 1e6;
export const HOSTILE_NAME = "</script><img src=x onerror=alert(1)>";
export const LONG_NAME = `long_${"a".repeat(1100)}needle${"b".repeat(1031)}`;

/**
 * When a step of the traces `solver` and `ranks` begins. Steps count from 1.
 * @type {(step: number) => number}
 */
export function stepStart(step) {
  return (68 + 2 * step + (step > 37 ? 50 : 0)) * MS;
}

/** @type {(name: string) => string} */
export function storedTrace(name) {
  return fileURLToPath(new URL(`../../api/trace/tests/${name}`, import.meta.url));
}

/** @type {() => Promise<Browser>} */
export function launch() {
  const folders = (process.env.PATH ?? "").split(path.delimiter);
  const names = ["chromium", "chromium-browser", "google-chrome"];
  const executablePath = names
    .flatMap((name) => folders.map((folder) => path.join(folder, name)))
    .find(existsSync);
  assert.ok(executablePath, "Chromium is not on the PATH");
  return chromium.launch({
    executablePath,
    args: ["--disable-gpu", "--host-resolver-rules=MAP * ~NOTFOUND"],
  });
}

/**
 * Runs `urtick report` on a trace, which is a path or the name of one of `page_traces.rs`.
 * @type {(trace: string, flags: string[]) => string}
 */
export function report(trace, flags) {
  const { URTICK = "urtick", URTICK_TEST_TRACES: cwd } = process.env;
  return execFileSync(URTICK, ["report", trace, ...flags], { cwd, encoding: "utf8", maxBuffer: 1 << 30 });
}

/** @type {(trace: string, flags: string[]) => string} */
function urlOfPage(trace, flags) {
  const name = [path.basename(trace), ...flags].join("").replace(/\W/g, "_");
  const file = path.resolve(process.env.URTICK_TEST_TRACES ?? "", `${name}.html`);
  if (!existsSync(file)) {
    report(trace, [...flags, "--html", file]);
  }
  return pathToFileURL(file).href;
}

/**
 * The page that compares two traces, with a gate.
 * @type {(before: string, after: string) => string}
 */
export function diffPage(before, after) {
  const { URTICK = "urtick", URTICK_TEST_TRACES: cwd } = process.env;
  const args = ["diff", before, after, "--fail-above", "5%", "--html", "-"];
  return spawnSync(URTICK, args, { cwd, encoding: "utf8" }).stdout;
}

/** @type {Page | undefined} All tests use one tab, because a new one costs a new process. */
let tab;
/** @type {string[]} What the tab has done wrong. */
const faults = [];

async function openBrowserTab() {
  const page = await (await launch()).newPage({ permissions: ["clipboard-read", "clipboard-write"] });
  page.on("pageerror", (error) => faults.push(error.stack ?? error.message));
  page.on("dialog", (dialog) => {
    faults.push(`a dialog: ${dialog.message()}`);
    return dialog.dismiss();
  });
  page.on("request", (request) => /^(file|data|blob):/.test(request.url()) || faults.push(request.url()));
  return page;
}

export async function closeBrowser() {
  await tab?.context().browser()?.close();
}

/**
 * Calls `use` with a trace's page. The page must neither fail nor ask the network for anything.
 * @type {(trace: string, use: (user: User) => Promise<void>, options?: {flags?: string[], width?: number}) => Promise<void>}
 */
export async function withPage(trace, use, { flags = [], width = 1400 } = {}) {
  tab ??= await openBrowserTab();
  await tab.setViewportSize({ width, height: 1000 });
  await tab.emulateMedia({ colorScheme: "light" });
  await tab.mouse.move(0, 0);
  try {
    await tab.goto(urlOfPage(trace, flags));
    await tab.locator("main").waitFor();
    await use(new User(tab));
  } finally {
    assert.deepEqual(faults.splice(0), []);
  }
}

/** A person at a page, who knows only what the page and its URL show. */
export class User {
  /** @param {Page} page */
  constructor(page) {
    this.page = page;
    this.plot = page.getByRole("application");
  }

  /** @type {(name: string | RegExp, within?: Locator | Page) => Promise<void>} */
  click(name, within = this.page) {
    return within.getByRole("button", { name, exact: true }).first().click();
  }

  /** @type {(name: string) => Promise<void>} */
  openTab(name) {
    return this.page.getByRole("tab", { name }).click();
  }

  /** @type {(...keys: string[]) => Promise<void>} */
  async press(...keys) {
    for (const key of keys) {
      await this.page.keyboard.press(key);
    }
  }

  /** @type {(title: string) => Locator} */
  section(title) {
    return this.page.getByRole("region", { name: title, exact: true });
  }

  /**
   * The cells of a table's rows, below its headings.
   * @type {(title: string) => Promise<string[][]>}
   */
  async rows(title) {
    const lines = await this.section(title).locator("tbody tr").allInnerTexts();
    return lines.map((line) => line.split("\t").map((cell) => cell.trim()));
  }

  /** What the toolbar says of the matches. */
  matches() {
    return this.page.getByLabel("Matches", { exact: true }).innerText();
  }

  selected() {
    return this.page.getByLabel("Selected time").innerText();
  }

  /**
   * The details panel, with its heading as `title`.
   * @type {() => Promise<Record<string, string>>}
   */
  async details() {
    const texts = await this.section("Details").locator("h2, dt, dd").allInnerTexts();
    const pairs = ["title", ...texts];
    return Object.fromEntries(
      pairs.flatMap((text, index) => (index % 2 === 0 ? [[text, pairs[index + 1]]] : [])),
    );
  }

  /** The URL follows the page after a delay. A timer that is set later, for as long, fires after that. */
  async address() {
    const hash = await this.page.evaluate(
      () => new Promise((resolve) => setTimeout(() => resolve(location.hash.slice(1)), 100)),
    );
    return new URLSearchParams(hash);
  }

  async view() {
    const [from, to] = ((await this.address()).get("view") ?? "").split("_").map(Number);
    return { from, to };
  }

  /**
   * Follows a link to a view.
   * @type {(from: number, to: number) => Promise<void>}
   */
  async show(from, to) {
    const address = await this.address();
    address.set("view", `${from}_${to}`);
    await this.page.goto(`${this.page.url().split("#")[0]}#${address}`);
  }

  /**
   * The place on the screen of a time on the `nth` row that has a title.
   * @type {(title: string, time: number, nth?: number) => Promise<{x: number, y: number}>}
   */
  async pointOf(title, time, nth = 0) {
    const heading = this.page.locator("#titles").getByText(title, { exact: true }).nth(nth);
    await heading.scrollIntoViewIfNeeded();
    const { from, to } = await this.view();
    const [row, plot] = [await heading.boundingBox(), await this.plot.boundingBox()];
    assert.ok(row && plot);
    return { x: plot.x + (plot.width * (time - from)) / (to - from), y: row.y + row.height / 2 };
  }

  /** @type {(title: string, time: number, nth?: number) => Promise<void>} */
  async clickAt(title, time, nth) {
    const { x, y } = await this.pointOf(title, time, nth);
    await this.page.mouse.click(x, y);
  }

  /** @type {(title: string, from: number, to: number) => Promise<void>} */
  async drag(title, from, to) {
    const [start, end] = [await this.pointOf(title, from), await this.pointOf(title, to)];
    await this.page.mouse.move(start.x, start.y);
    await this.page.mouse.down();
    await this.page.mouse.move(end.x, end.y, { steps: 3 });
    await this.page.mouse.up();
  }

  /**
   * The plot's pixels in a rectangle of the screen, row by row, each as `[red, green, blue]`.
   * @type {(x: number, y: number, width?: number, height?: number) => Promise<number[][]>}
   */
  pixels(x, y, width = 1, height = 1) {
    return this.plot.evaluate(
      async (/** @type {HTMLCanvasElement} */ canvas, area) => {
        await new Promise((resolve) => requestAnimationFrame(() => requestAnimationFrame(resolve)));
        const box = canvas.getBoundingClientRect();
        const image = canvas
          .getContext("2d")
          ?.getImageData(area.x - box.x, area.y - box.y, area.width, area.height);
        return Array.from({ length: area.width * area.height }, (_, at) => [
          ...(image?.data.slice(4 * at, 4 * at + 3) ?? []),
        ]);
      },
      { x, y, width, height },
    );
  }
}
