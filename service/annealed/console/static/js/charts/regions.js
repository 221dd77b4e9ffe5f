// The plane of a two-feature table: its rows, the prototypes, and the class that wins where.

import { number } from "../format.js";
import { classColor, color } from "../theme.js";
import { axis, plain } from "./chart.js";

const evenly = ([low, high], n) =>
  Array.from({ length: n }, (_, i) => low + (i * (high - low)) / (n - 1));

/** One filled contour per class, so that borders are lines and not the grid's staircase. */
function regions({ regions: grid, bounds, classes }) {
  const at = (row, column, label) =>
    grid[row]?.[column] === undefined ? null : Number(grid[row][column] === label);
  const nearby = (row, column, label) => {
    const votes = [-1, 0, 1]
      .flatMap((dy) => [-1, 0, 1].map((dx) => at(row + dy, column + dx, label)))
      .filter((vote) => vote !== null);
    return votes.reduce((sum, vote) => sum + vote) / votes.length;
  };
  return classes.map((_, label) => ({
    type: "contour",
    x: evenly(bounds[0], grid[0].length),
    y: evenly(bounds[1], grid.length),
    z: grid.map((cells, row) => cells.map((_, column) => nearby(row, column, label))),
    contours: { type: "constraint", operation: "<", value: 0.5 },
    fillcolor: `${classColor(label)}24`,
    line: { width: 0 },
    hoverinfo: "skip",
  }));
}

/** The trace of an earlier release has no dots. */
function rowDots({ dots = [], bounds }) {
  const along = (i) => dots.map((dot) => bounds[i][0] + dot[i] * (bounds[i][1] - bounds[i][0]));
  return {
    name: "rows",
    x: along(0),
    y: along(1),
    mode: "markers",
    marker: { size: 4.5, opacity: 0.6, color: dots.map(([, , label]) => classColor(label)) },
    hoverinfo: "skip",
  };
}

function prototypeDots({ prototypes, classes }) {
  return {
    x: prototypes.map(({ values }) => values[0]),
    y: prototypes.map(({ values }) => values[1]),
    text: prototypes.map(
      ({ label, values }) => `${plain(label)} (${values.map(number).join(", ")})`,
    ),
    hoverinfo: "text",
    mode: "markers",
    marker: {
      size: 15,
      symbol: "diamond",
      color: prototypes.map(({ label }) => classColor(classes.indexOf(label))),
      line: { color: color("ink"), width: 1.8 },
    },
  };
}

export function describePlane(snapshot) {
  const planeAxis = (i) =>
    axis(snapshot.columns[i], { range: [...snapshot.bounds[i]], showgrid: false });
  return {
    traces: [...regions(snapshot), rowDots(snapshot), prototypeDots(snapshot)],
    layout: { showlegend: false, xaxis: planeAxis(0), yaxis: planeAxis(1) },
  };
}
