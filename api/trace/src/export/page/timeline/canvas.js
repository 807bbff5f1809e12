// What all drawing on a canvas needs.

/** @import { Stretch } from "page/model/types.js" */
import { clamp } from "page/numbers.js";

const FONT = "11px system-ui, sans-serif";

/** @typedef {Record<"ink" | "faint" | "line" | "paper" | "desk" | "accent", string>} Theme */

/** A canvas that is ready for one frame, and that shows one stretch of time from edge to edge. */
export class Surface {
  /**
   * Sizes and clears the canvas. The context then draws in CSS pixels.
   * @param {HTMLCanvasElement} canvas
   * @param {Stretch} view
   */
  constructor(canvas, view) {
    this.view = view;
    this.width = Math.max(1, canvas.clientWidth);
    this.height = Math.max(1, canvas.clientHeight);
    this.nanosPerPixel = (view.to - view.from) / this.width;

    const style = getComputedStyle(canvas);
    const names = ["ink", "faint", "line", "paper", "desk", "accent"];
    /** The colours of the page's CSS, which differ between the light and the dark scheme. */
    this.theme = /** @type {Theme} */ (
      Object.fromEntries(names.map((name) => [name, style.getPropertyValue(`--${name}`)]))
    );

    canvas.width = Math.round(this.width * devicePixelRatio);
    canvas.height = Math.round(this.height * devicePixelRatio);
    this.context = /** @type {CanvasRenderingContext2D} */ (canvas.getContext("2d"));
    this.context.scale(devicePixelRatio, devicePixelRatio);
    this.context.imageSmoothingEnabled = false;
    this.context.textBaseline = "middle";
    this.context.font = FONT;
    this.fill(this.theme.paper, 0, 0, this.width, this.height);
  }

  /** @type {(time: number) => number} */
  xOf(time) {
    return (time - this.view.from) / this.nanosPerPixel;
  }

  /**
   * Like `xOf`, but no more than a few pixels outside the canvas, which cannot draw far beyond its edges.
   * @type {(time: number) => number}
   */
  nearXOf(time) {
    return clamp(this.xOf(time), -4, this.width + 4);
  }

  /** @type {(colour: string, x: number, y: number, width: number, height: number, opacity?: number) => void} */
  fill(colour, x, y, width, height, opacity = 1) {
    this.context.fillStyle = colour;
    this.context.globalAlpha = opacity;
    this.context.fillRect(x, y, width, height);
    this.context.globalAlpha = 1;
  }

  /** @type {(colour: string, text: string, x: number, y: number, maxWidth?: number) => void} */
  write(colour, text, x, y, maxWidth) {
    this.context.fillStyle = colour;
    this.context.fillText(text, x, y, maxWidth);
  }
}

/**
 * Makes a function that has `draw` called before the next frame, once however often it is asked. That
 * also happens whenever `element` changes its size, or the page its scheme.
 * @type {(element: Element, draw: () => void) => () => void}
 */
export function drawOnDemand(element, draw) {
  let isRequested = false;
  const request = () => {
    if (!isRequested) {
      isRequested = true;
      requestAnimationFrame(() => {
        isRequested = false;
        draw();
      });
    }
  };
  new ResizeObserver(request).observe(element);
  addEventListener("resize", request);
  matchMedia("(prefers-color-scheme: dark)").addEventListener("change", request);
  return request;
}
