// Whether the page can be read: density, colours, contrast, a narrow window and the dark scheme.

/** @import { Page } from "playwright-core" */
import assert from "node:assert/strict";
import { test } from "node:test";
import { diffPage, stepStart, withPage } from "./page_support.js";

/** @type {(colour: string) => number[]} */
function channelsOf(colour) {
  return (colour.match(/\d+/g) ?? []).slice(0, 3).map(Number);
}

/**
 * The contrast of two colours, as WCAG 2 defines it.
 * @type {(first: number[], second: number[]) => number}
 */
function contrastOf(first, second) {
  const luminances = [first, second].map((channels) => {
    const [red, green, blue] = channels.map((value) =>
      value <= 10 ? value / 3294.6 : ((value / 255 + 0.055) / 1.055) ** 2.4,
    );
    return 0.2126 * red + 0.7152 * green + 0.0722 * blue + 0.05;
  });
  return Math.max(...luminances) / Math.min(...luminances);
}

/**
 * The texts that the plot writes in its next frame, each with its colour and the colour behind it.
 * @type {(page: Page) => Promise<{text: string, y: number, ink: number[], ground: number[]}[]>}
 */
async function textsOfPlot(page) {
  const texts = await page.evaluate(async () => {
    /** @type {{text: string, y: number, ink: string, ground: number[]}[]} */
    const written = [];
    const { prototype } = CanvasRenderingContext2D;
    const { fillText } = prototype;
    prototype.fillText = function (text, x, y, maxWidth) {
      written.push({
        text,
        y,
        ink: String(this.fillStyle),
        ground: [...this.getImageData(x + 2, y, 1, 1).data.slice(0, 3)],
      });
      fillText.call(this, text, x, y, maxWidth);
    };
    dispatchEvent(new Event("resize"));
    await new Promise(requestAnimationFrame);
    prototype.fillText = fillText;
    return written;
  });
  return texts.map((text) => ({
    ...text,
    ink: [1, 3, 5].map((at) => parseInt(text.ink.slice(at, at + 2), 16)),
  }));
}

test("zoomed out, a row is as high as the device is busy", () =>
  withPage("launch-bound", async (user) => {
    await user.openTab("Devices");
    const use = parseFloat((await user.rows("Devices"))[0][1]) / 100;
    assert.ok(use > 0.15 && use < 0.3, `${use}`);

    const { from, to } = await user.view();
    const { x, y } = await user.pointOf("device 0", (from + to) / 2);
    const pixels = await user.pixels(x - 100, y - 8, 200, 16);
    const solid = pixels.filter((pixel) => String(pixel) === String(pixels.at(-1)));
    assert.ok(
      Math.abs(solid.length / pixels.length - use) < 0.04,
      `${solid.length / pixels.length} against ${use}`,
    );
  }));

for (const trace of ["solver", "ranks"]) {
  test(`${trace}: the ten largest kernels and transfers have colours of their own`, () =>
    withPage(trace, async (user) => {
      const colours = [];
      for (const tab of ["Transfers", "Kernels"]) {
        await user.openTab(tab);
        const swatches = user.section(tab).locator("td .swatch");
        colours.push(...(await swatches.evaluateAll((all) => all.map((swatch) => swatch.style.background))));
      }
      assert.equal(colours.length, 17);
      for (const colour of colours.slice(0, 10)) {
        assert.equal(colours.filter((other) => other === colour).length, 1, colour);
      }
    }));
}

test("a change to the dark scheme reaches the timeline, and labels have contrast in both", () =>
  withPage("solver", async (user) => {
    await user.show(stepStart(5), stepStart(6));
    for (const colorScheme of /** @type {const} */ (["light", "dark"])) {
      await user.page.emulateMedia({ colorScheme });
      const paper = await user
        .section("Timeline")
        .evaluate((section) => getComputedStyle(section).backgroundColor);
      assert.equal(channelsOf(paper)[0] > 128, colorScheme === "light");
      const empty = await user.pointOf("thread 1 calls", stepStart(5) + 1_810_000);
      assert.deepEqual(await user.pixels(empty.x, empty.y), [channelsOf(paper)]);

      const texts = await textsOfPlot(user.page);
      assert.ok(
        ["stencil", "reduce", "step #5", "host code"].every((name) =>
          texts.some(({ text }) => text === name),
        ),
      );
      for (const { text, ink, ground } of texts) {
        assert.ok(contrastOf(ink, ground) >= 4.5, `${text}: ${ink} on ${ground}`);
      }
    }
  }));

for (const trace of ["solver", "ranks"]) {
  test(`${trace}: at 500 px a table has names and figures, the ruler has labels, and nothing sticks out`, () =>
    withPage(
      trace,
      async (user) => {
        assert.ok((await textsOfPlot(user.page)).filter(({ y }) => y < 24).length >= 3);
        for (const tab of await user.page.getByRole("tab").all()) {
          await tab.click();
          assert.ok(await user.page.evaluate(() => document.documentElement.scrollWidth <= innerWidth));
        }

        await user.openTab("Kernels");
        const cells = user.section("Kernels").locator("tbody tr").first().locator("td");
        /** @type {(index: number) => Promise<boolean>} */
        const isOnScreen = async (index) => {
          const box = await cells.nth(index).boundingBox();
          return box !== null && box.x >= 0 && box.x + box.width <= 500;
        };
        assert.ok(
          (await isOnScreen(0)) && (await isOnScreen(3)),
          "the name, the total, the share and the count",
        );
        await cells.nth(8).scrollIntoViewIfNeeded();
        assert.ok((await isOnScreen(0)) && (await isOnScreen(8)), "the name stays while the figures scroll");
      },
      { width: 500 },
    ));
}

test("on several ranks a row shows how busy its own device is, and labels have contrast in the dark", () =>
  withPage("ranks", async (user) => {
    /** @type {(row: string) => Promise<number>} */
    const filledPixels = async (row) => {
      const [paper] = await user.pointOf(row, stepStart(37) + 25e6).then(({ x, y }) => user.pixels(x, y));
      const { x, y } = await user.pointOf(row, stepStart(50));
      const pixels = await user.pixels(x, y - 8, 200, 16);
      return pixels.filter((pixel) => String(pixel) !== String(paper)).length;
    };
    assert.ok((await filledPixels("rank 3 device 0")) > (await filledPixels("rank 0 device 0")));

    await user.page.emulateMedia({ colorScheme: "dark" });
    await user.click(/^stencil/, user.section("Device time"));
    const texts = await textsOfPlot(user.page);
    assert.ok(texts.some(({ text }) => text === "stencil"));
    for (const { text, ink, ground } of texts) {
      assert.ok(contrastOf(ink, ground) >= 4.5, `${text}: ${ink} on ${ground}`);
    }
  }));

test("a comparison shows each row's verdict in a window of any width", () =>
  withPage("solver", async ({ page }) => {
    await page.goto("about:blank");
    await page.setContent(diffPage("solver", "ranks"));
    const verdicts = page.getByRole("cell", { name: /FAILS/ });
    assert.ok((await verdicts.count()) > 0);
    for (const width of [390, 701, 1001]) {
      await page.setViewportSize({ width, height: 1000 });
      const edges = await verdicts.evaluateAll((cells) =>
        cells.map((cell) => cell.getBoundingClientRect().right),
      );
      assert.ok(Math.max(...edges) <= width, `${edges.join()} at a width of ${width}`);
    }
  }));
