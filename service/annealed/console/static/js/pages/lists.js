// What the lists share, and the list of models.

import { kinds } from "../capabilities.js";
import { h } from "../dom.js";
import { bytes } from "../format.js";
import { metricText, metricTitle } from "../metrics.js";
import { forwardDrops } from "../train/files.js";
import { aliasBadges, empty, modelLink, pagedTable, pageHead, timeColumn } from "../widgets.js";

export const CREATED = timeColumn("Created");

export const uploadLink = () => h("a.button", { href: "#/" }, "Upload a table");

export const nothingYet = (things, explanation) =>
  empty(
    `No ${things} yet`,
    explanation,
    h("a.button.primary", { href: "#/" }, "Start with a table"),
  );

function score({ headline }) {
  if (!headline) return "–";
  const { metric, value, split } = headline;
  const name = metricTitle(metric) + (split === "train" ? " in training" : "");
  return [h("span.muted", name), " ", metricText(value, metric)];
}

export const MODEL_COLUMNS = [
  { title: "Model", cell: (model) => [modelLink(model), " ", aliasBadges(model)] },
  { title: "Score", cell: score, style: "number" },
  {
    title: "A guess",
    cell: ({ headline }) => h("span.muted", metricText(headline?.baseline, headline?.metric)),
    style: "number",
  },
  { title: "Kind", cell: (model) => kinds[model.kind].title },
  { title: "Size", cell: (model) => bytes(model.size.bytes), style: "number" },
  CREATED,
];

export async function modelsPage({ signal }) {
  forwardDrops(signal);
  const nothing = nothingYet(
    "models",
    "Each training makes a new version of a model, ready to be called.",
  );
  const list = await pagedTable("v1/models", MODEL_COLUMNS, nothing);
  return [pageHead({ title: "Models" }, uploadLink()), h("div.card", list)];
}
