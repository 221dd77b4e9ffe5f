import { get } from "../api.js";
import { kinds } from "../capabilities.js";
import { h, path } from "../dom.js";
import { bytes, columnCount, modelRef, moment, plural } from "../format.js";
import { deployView, reportButton } from "../model/deploy.js";
import { doubtsView } from "../model/doubts.js";
import { evaluationsView } from "../model/evaluations.js";
import { insideView } from "../model/inside.js";
import { monitorView } from "../model/monitor.js";
import { overview } from "../model/overview.js";
import { predictView } from "../model/predict.js";
import { scoreView } from "../model/score.js";
import { thresholdView } from "../model/threshold.js";
import { aliasBadges, deleteButton, link, pageHead } from "../widgets.js";

// A view takes the model and the visit's {query, signal}.
const TABS = new Map([
  ["overview", { title: "Overview", view: overview }],
  ["inside", { title: "Inside", view: insideView }],
  ["rows", { title: "Rows to look at", view: doubtsView }],
  [
    "threshold",
    { title: "Threshold", view: thresholdView, suits: (model) => model.classes.length === 2 },
  ],
  ["predict", { title: "Predict", view: predictView }],
  ["score", { title: "Score a file", view: scoreView }],
  ["evaluations", { title: "Evaluations", view: evaluationsView }],
  ["deploy", { title: "Deploy", view: deployView }],
  ["monitor", { title: "Monitor", view: monitorView }],
]);

function beyondTheKey(error) {
  if (error.status !== 403) throw error;
  return h("p.notice.info", "This key may call the model, but this page needs one that may train.");
}

export async function modelPage(visit, ref, tab = "overview") {
  const model = await get(path`v1/models/${ref}`);
  const tabs = new Map([...TABS].filter(([, { suits }]) => suits?.(model) ?? true));
  if (!tabs.has(tab)) throw { status: 404, message: "This model has no such page." };
  const content = await Promise.resolve(tabs.get(tab).view(model, visit)).catch(beyondTheKey);
  const address = (name) => path`#/models/${modelRef(model)}/${name}`;
  const subtitle = [
    `${kinds[model.kind].title} classifier of “${model.target}”`,
    `${plural(model.classes.length, "class", "classes")} from ${plural(columnCount(model), "column")}`,
    bytes(model.size.bytes),
    moment(model.created_at),
  ];
  return [
    pageHead(
      {
        eyebrow: link("#/models", "Models"),
        title: modelRef(model),
        badges: aliasBadges(model),
        subtitle: subtitle.join(" · "),
      },
      deleteButton(
        modelRef(model),
        "Calls to this version will fail, and it cannot be brought back.",
        path`v1/models/${model.id}`,
        () => (location.hash = "/models"),
      ),
      reportButton(model),
      h(
        "a.button",
        { href: path`#/compare/${model.name}?keep=${modelRef(model)}` },
        "Compare versions",
      ),
    ),
    h(
      "nav.tabs.wrapped",
      { "aria-label": "Model" },
      [...tabs].map(([name, { title }]) =>
        h("a", { href: address(name), "aria-current": name === tab && "page" }, title),
      ),
    ),
    content,
  ];
}
