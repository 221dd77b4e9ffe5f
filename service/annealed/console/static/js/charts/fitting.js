// One fit as it goes: cooling for the annealed kinds, the objective for the others.

import { plural } from "../format.js";
import { color } from "../theme.js";
import { axis, chart, guide, line, logAxis, percentAxis, plain } from "./chart.js";

/** `current` returns {steps, cursor}: the steps of one run, and the one that the slider is on. */
export const coolingChart = (current) =>
  chart("Error and entropy against temperature", () => {
    const { steps, cursor } = current();
    const series = (name) => steps.map((step) => step[name]);
    const temperatures = series("temperature");
    return {
      traces: [
        line("training error", temperatures, series("error"), color("cool")),
        { ...line("entropy", temperatures, series("entropy"), color("hot")), yaxis: "y2" },
      ],
      layout: {
        hovermode: "x unified",
        shapes: cursor?.temperature ? [guide("x", cursor.temperature)] : [],
        xaxis: logAxis("temperature (hot → cold)", temperatures, {
          reversed: true,
          hoverformat: ".3~r",
        }),
        yaxis: percentAxis("error", { rangemode: "tozero" }),
        yaxis2: axis("entropy", {
          overlaying: "y",
          side: "right",
          showgrid: false,
          rangemode: "tozero",
          tickmode: "auto",
          hoverformat: ".3f",
        }),
      },
    };
  });

const describeRound = ({ rules, added }) =>
  [plural(rules, "rule"), ...added.slice(0, 5).map((rule) => `+ ${plain(rule)}`)].join("<br>");

// By a step's phase: what it is plotted against.
const PROGRESS = {
  fit: { xTitle: "iteration", yTitle: "objective", x: (step) => step.iteration },
  boost: { xTitle: "trees", yTitle: "log loss", x: (step) => step.units },
  induce: {
    xTitle: "round of adding and pruning rules",
    yTitle: "log loss",
    x: (_, i) => i + 1,
    describe: describeRound,
  },
};

export const objectiveChart = (currentSteps) =>
  chart("The objective as the fit goes on", () => {
    const steps = currentSteps();
    const { xTitle, yTitle, x, describe } = PROGRESS[steps[0].phase];
    const trace = line(
      yTitle,
      steps.map(x),
      steps.map((step) => step.log_loss ?? step.objective),
      color("cool"),
    );
    if (describe)
      Object.assign(trace, { mode: "lines+markers", hoverinfo: "text", text: steps.map(describe) });
    return { traces: [trace], layout: { xaxis: axis(xTitle), yaxis: axis(yTitle) } };
  });
