// Appended to a page by tools.rs. It uses the page as a reader would, and leaves only what it saw.
{
  const canvas = byId("timeline");
  const box = canvas.getBoundingClientRect();
  const lane = timeline.lanes.findLast((it) => it.count > 0);
  const at = (index) => ({
    clientX: box.left + timeline.gutter + (lane.start[index] + lane.length[index] / 2 - timeline.from) / timeline.scale,
    clientY: box.top + lane.top + 10,
  });
  const middle = lane.count >> 1;
  const pixel = canvas.getContext("2d").getImageData(at(middle).clientX - box.left, lane.top + 3, 1, 1).data;
  const whole = timeline.span;
  byId("in").click();
  const zoomed = timeline.span / whole;
  canvas.dispatchEvent(new WheelEvent("wheel", { ...at(middle), deltaY: -100, ctrlKey: true }));
  const wheeled = timeline.span / whole;
  timeline.show(lane.start[middle] - 5 * lane.length[middle], 11 * lane.length[middle]);
  canvas.dispatchEvent(new MouseEvent("dblclick", at(middle)));
  const fitted = timeline.span / lane.length[middle];
  canvas.dispatchEvent(new PointerEvent("pointermove", at(middle)));
  const seen = {
    marks: timeline.lanes.reduce((sum, it) => sum + it.count, 0),
    painted: pixel[3] > 0,
    zooms: [zoomed, wheeled, fitted].map((it) => it.toFixed(2)).join(" "),
    tip: byId("tip").hidden ? "" : byId("tip").textContent,
    top: byId("top").querySelector("span").textContent,
    dots: document.querySelectorAll("circle").length,
    injected: document.querySelectorAll("img").length,
  };
  document.documentElement.textContent = `@${btoa(JSON.stringify(seen).replace(/[^ -~]/g, "?"))}@`;
}
