// How each column moves the answer across its range.

import { get } from "../api.js";
import { axis, chart, line, plain } from "../charts/chart.js";
import { spans } from "../charts/spans.js";
import { h, path } from "../dom.js";
import { cell, date, percent, signed } from "../format.js";
import { classColor } from "../theme.js";
import { badge, card, classLabel } from "../widgets.js";
import { unlessLacking } from "./lacking.js";

const FIRST_SHOWN = 6;

const effectsOf = ({ points, missing }) =>
  [...points, missing].filter(Boolean).map(({ effect }) => effect);

const curve = ({ column, type, points }, tone, limits) =>
  chart(
    `The effect of ${column}`,
    () => ({
      traces: [
        {
          ...line(
            column,
            points.map(({ value }) => value),
            points.map(({ effect }) => effect),
            tone,
          ),
          mode: "lines+markers",
          marker: { color: tone, size: points.map(({ share }) => 3 + 10 * Math.sqrt(share)) },
          text: points.map(({ value, effect, share }) =>
            plain(
              `${type === "datetime" ? date(value) : cell(value)}: ${signed(effect)} (${percent(share)} of rows)`,
            ),
          ),
          hoverinfo: "text",
          cliponaxis: false,
        },
      ],
      layout: {
        xaxis: axis("", { type: type === "datetime" ? "date" : "linear", nticks: 5 }),
        yaxis: axis("", { range: [...limits], zeroline: true, zerolinecolor: "#8a8f99" }),
      },
    }),
    170,
  );

const categories = ({ points }, color, limits) =>
  spans(
    points.map(({ value, effect }) => ({
      name: String(value),
      from: 0,
      to: effect,
      text: signed(effect),
      color,
    })),
    { limits },
  );

function panel(item, classes, limits) {
  const { column, type, label, monotone, missing } = item;
  const draw = type === "categorical" ? categories : curve;
  return h(
    "div.stack.tight",
    h(
      "div",
      h("h3", column, " ", monotone && badge(`always ${monotone}`)),
      classes.length > 2 && h("p.muted.small", "on ", classLabel(label, classes)),
    ),
    draw(item, classColor(classes.indexOf(label)), limits),
    missing && h("p.muted.small", `If missing: ${signed(missing.effect)}`),
  );
}

export async function effectsCard({ id, classes }) {
  const title = "Effects of the columns";
  const { items } = (await get(path`v1/models/${id}/effects`).catch(unlessLacking)) ?? {};
  if (!items)
    return card(
      title,
      "This version has none, since it was imported or trained by an earlier release. Train it again to see them.",
    );
  if (!items.length)
    return card(
      title,
      "They are drawn for numbers, dates and categories, and this model reads none.",
    );
  const effects = items.flatMap(effectsOf);
  const limits = [Math.min(...effects, 0) * 1.08, Math.max(...effects, 0) * 1.08];
  const panels = (some) => some.map((item) => panel(item, classes, limits));
  const grid = h("div.multiples", panels(items.slice(0, FIRST_SHOWN)));
  const showRest = ({ target }) => {
    grid.append(...panels(items.slice(FIRST_SHOWN)));
    target.remove();
  };
  return card(
    title,
    `Above zero, a value makes ${classes.length > 2 ? "the class named" : `“${items[0].label}”`} likelier; +0.69 doubles its odds. All are on one scale, the most important first. Larger dots hold more rows.`,
    grid,
    items.length > FIRST_SHOWN &&
      h("button", { onclick: showRest }, `Show ${items.length - FIRST_SHOWN} more`),
  );
}
