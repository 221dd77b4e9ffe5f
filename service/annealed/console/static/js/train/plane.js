// The picture of a two-feature model, with a slider over the temperatures that it passed through.

import { chart } from "../charts/chart.js";
import { describePlane } from "../charts/regions.js";
import { fill, h } from "../dom.js";
import { percent, plural } from "../format.js";
import { classLabel } from "../widgets.js";

const REPLAY_MS = 5000;
const SLOWEST_FRAME_MS = 400;

export class Plane {
  #steps = [];
  #player = null;

  constructor(onmove) {
    this.onmove = onmove;
    this.picture = chart(
      "Rows, prototypes and decision regions",
      () => describePlane(this.step.snapshot),
      360,
    );
    this.slider = h("input", {
      type: "range",
      min: 0,
      max: 0,
      value: 0,
      "aria-label": "Temperature",
      oninput: () => this.#scrub(),
    });
    this.button = h(
      "button",
      { onclick: () => (this.#player ? this.#stop() : this.replay()) },
      "Replay",
    );
    this.legend = h("div.legend");
    this.caption = h("output.muted.small");
    const scrubber = h(
      "div.scrubber",
      this.button,
      h("span.muted", "hot"),
      this.slider,
      h("span.muted", "cold"),
    );
    this.element = h(
      "div.stack.tight",
      this.picture,
      scrubber,
      h("div.row.apart", this.legend, this.caption),
    );
  }

  get step() {
    return this.#steps[this.slider.value];
  }

  /** The slider follows the newest step unless the user has moved it back. */
  show(steps) {
    const isFollowing = this.slider.value === this.slider.max;
    this.#steps = steps;
    if (!steps.length) return;
    this.slider.max = steps.length - 1;
    if (isFollowing) this.slider.value = this.slider.max;
    this.#render();
  }

  replay() {
    if (this.#steps.length < 2 || this.#player) return;
    if (this.slider.value === this.slider.max) this.slider.value = 0;
    fill(this.button, "Pause");
    this.#render();
    this.#player = setInterval(
      () => {
        this.slider.stepUp();
        if (this.slider.value === this.slider.max || !this.element.isConnected) this.#stop();
        this.#render();
      },
      Math.min(REPLAY_MS / this.#steps.length, SLOWEST_FRAME_MS),
    );
  }

  #stop() {
    clearInterval(this.#player);
    this.#player = null;
    fill(this.button, "Replay");
  }

  #scrub() {
    this.#stop();
    this.#render();
  }

  #render() {
    if (!this.step) return;
    const {
      temperature,
      units,
      error,
      snapshot: { classes, prototypes, dots },
    } = this.step;
    const stage = temperature ? `T = ${Number(temperature.toPrecision(2))}` : "first guess";
    const text = `${stage} · ${plural(units, prototypes.length ? "distinct prototype" : "unit")} · ${percent(error)} error`;
    fill(this.caption, text);
    fill(
      this.legend,
      classes.map((label) => classLabel(label, classes)),
      !dots && h("span.muted", "An earlier release trained this model, and kept no rows to draw."),
    );
    this.slider.ariaValueText = text;
    this.picture.draw();
    this.onmove();
  }
}
