// Which version applications get, and files that need no server.

import { request } from "../api.js";
import { formats } from "../capabilities.js";
import { h, path, saveFile } from "../dom.js";
import { action } from "../forms.js";
import { card } from "../widgets.js";
import { aliasesCard, historyCard } from "./aliases.js";

const REPORT = {
  title: "report",
  description: "One page, for a reviewer to file.",
  suffixes: [".html"],
};

const fetchFile = async (model, route) =>
  (await request(path`v1/models/${model.id}/` + route)).blob();

function downloads(model) {
  const row = (route, { title, description, suffixes }) => {
    const save = async () =>
      saveFile(await fetchFile(model, route), `${model.name}-${model.version}${suffixes[0]}`);
    const button = action("button", `Download ${title}`, save);
    return h("div.row.apart", h("span.muted.small", description), button);
  };
  const files = Object.entries(formats).map(([name, format]) =>
    row(path`export?format=${name}`, format),
  );
  return [...files, row("report", REPORT)];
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
