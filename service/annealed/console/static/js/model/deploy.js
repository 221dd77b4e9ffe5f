// Which version applications get, and files that need no server.

import { request } from "../api.js";
import { h, path, saveFile } from "../dom.js";
import { action } from "../forms.js";
import { card } from "../widgets.js";
import { aliasesCard, historyCard } from "./aliases.js";

const FILES = [
  {
    route: "export?format=native",
    title: "model file",
    suffix: "annealed",
    use: "Loads in Python, or into another server.",
  },
  {
    route: "export?format=onnx",
    title: "ONNX",
    suffix: "onnx",
    use: "Runs wherever ONNX Runtime does.",
  },
  {
    route: "export?format=c",
    title: "C header",
    suffix: "h",
    use: "C99 with no heap, for a microcontroller.",
  },
  { route: "report", title: "report", suffix: "html", use: "One page, for a reviewer to file." },
];

const fetchFile = async (model, route) =>
  (await request(path`v1/models/${model.id}/` + route)).blob();

function downloads(model) {
  const download = ({ route, title, suffix }) =>
    action("button", `Download ${title}`, async () =>
      saveFile(await fetchFile(model, route), `${model.name}-${model.version}.${suffix}`),
    );
  return FILES.map((file) => h("div.row.apart", h("span.muted.small", file.use), download(file)));
}

/** A link could not send the key. The tab opens first, since a browser allows that only on a click. */
export const reportButton = (model) =>
  action("button", "Report", async () => {
    const tab = open();
    if (!tab) throw new Error("The browser blocked a new tab. The report is also under Deploy.");
    try {
      tab.location = URL.createObjectURL(await fetchFile(model, "report"));
    } catch (error) {
      tab.close();
      throw error;
    }
  });

export async function deployView(model) {
  const [aliases, history] = await Promise.all([aliasesCard(model), historyCard(model)]);
  return [
    h("div.pair", aliases, card("Downloads", "Take the model with you.", downloads(model))),
    history,
  ];
}
