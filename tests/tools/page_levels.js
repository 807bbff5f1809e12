// Traces that are not of single kernels only: libraries' work, paging, upper bounds, a summary, nothing.

import assert from "node:assert/strict";
import { test } from "node:test";
import { storedTrace, US, withPage } from "./page_support.js";

test("the page shows libraries' work, paging and upper bounds", () =>
  withPage(storedTrace("v2.urtrace"), async (user) => {
    /** @type {(row: string, micros: number) => Promise<Record<string, string>>} */
    const detailsAt = async (row, micros) => {
      await user.clickAt(row, micros * US);
      return user.details();
    };
    const row = "device 0, libraries, stream 10";
    assert.deepEqual(await detailsAt("libraries, stream 10", 600), {
      title: "fft",
      duration: "200 µs",
      start: "0.5ms",
      row,
    });
    const unknownBytes = {
      title: "Memcpy DtoD (Device -> Device)",
      duration: "40.0 µs",
      start: "0.7ms",
      row,
    };
    assert.deepEqual(await detailsAt("libraries, stream 10", 720), unknownBytes);
    assert.equal((await detailsAt("queue 1 stream 0", 350))["asked for"], "8.00 MiB");
    assert.equal((await detailsAt("device page faults", 100)).amount, "512 faults in 200 µs");
    assert.equal((await detailsAt("migration to the device", 100)).amount, "2.00 MiB in 100 µs");

    await user.openTab("Kernels");
    const [saxpy] = await user.rows("Kernels");
    assert.deepEqual(saxpy.slice(0, 9), [
      "saxpy",
      "≤ 935 µs",
      "54.2%",
      "4",
      "≤ 234 µs",
      "100 µs",
      "285 µs",
      "100 µs",
      "285 µs",
    ]);
    assert.equal(saxpy.at(-1), "1 device shared, 1 thread held up");
    await user.click("saxpy", user.section("Kernels"));
    await user.press("0", "Escape", "Shift+N");
    assert.equal((await user.details())["upper bound"], "the submitting thread was held up");

    await user.openTab("Memory");
    assert.ok(
      (await user.rows("Managed memory")).some(
        (cells) => cells.join() === "Migration to the device,,100 µs,2.00 MiB,20.97",
      ),
    );
    await user.openTab("Notes");
    const text = await user.page.getByRole("main").innerText();
    assert.ok(
      text.includes("Timer: on device 1: markers (another profiler has CUPTI).") &&
        text.includes("1 lost, 2 too late"),
    );
  }));

test("the chart of bandwidth has a dot for each size", () =>
  withPage("solver", async (user) => {
    await user.openTab("Transfers");
    assert.equal(await user.section("Bandwidth against size").locator("circle").count(), 10);
  }));

test("a summary has its tables, and no timeline", () =>
  withPage("summary", async (user) => {
    assert.match(await user.page.getByRole("main").innerText(), /A summary trace/);
    assert.equal(await user.plot.count(), 0);
    await user.openTab("Kernels");
    assert.deepEqual((await user.rows("Occupancy"))[0].slice(0, 6), [
      "gemm",
      "50.0%",
      "registers",
      "25.0%",
      "264 × 256",
      "64",
    ]);
    await user.openTab("Devices");
    const [power] = await user.rows("Power");
    assert.deepEqual([...power.slice(2, 5), power.at(-1)], ["700 J", "700 W", "700 W", "1.00 s by power"]);
    await user.openTab("Flame graph");
    await user.click("gemm (8.00 µs, 100.0%)");
  }));

test("a run without any work has its wall time", () =>
  withPage("empty", async (user) => {
    assert.match(await user.section("Wall time").innerText(), /host code\s+1\.00 ms/);
    await user.press("/", "Escape", "ArrowDown", "ArrowDown", "w", "n", "c");
    assert.equal((await user.details()).title, "Host: host code");
  }));
