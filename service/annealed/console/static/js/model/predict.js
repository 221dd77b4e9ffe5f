// A form that predicts and explains as the user types, beside the code that makes the same call.

import { firstRows, get, post } from "../api.js";
import { fill, h, path } from "../dom.js";
import { errorNotice } from "../forms.js";
import { card, loading } from "../widgets.js";
import { servedVersion } from "./aliases.js";
import { answerView } from "./answer.js";
import { rowInputs } from "./inputs.js";
import { MOST_REASONS } from "./reasons.js";
import { snippets } from "./snippets.js";

const EXAMPLE_ROWS = 50;
const TYPING_PAUSE_MS = 200;

export async function predictView(model) {
  const [schema, realRows, served] = await Promise.all([
    get(path`v1/models/${model.id}/schema`),
    firstRows(model.dataset_id, EXAMPLE_ROWS),
    servedVersion(model.name),
  ]);
  const examples = realRows.length ? realRows : schema.examples;
  const inputs = rowInputs(model, schema);
  const row = () => Object.fromEntries(inputs.flatMap(({ read }) => read()));
  const answer = h("div.stack.tight.answer", { "aria-live": "polite" });
  const code = snippets(model, served, row());
  const origin = h("span.muted.small");
  let latest = 0;
  let timer;

  async function predict(turn) {
    const asked = { rows: [row()], reasons: MOST_REASONS };
    const view = await post(path`v1/models/${model.id}/explain`, asked)
      .then((given) => answerView(model, given))
      .catch(errorNotice);
    if (turn !== latest) return;
    fill(answer, view).style.minHeight = "";
  }

  /** The old answer goes at once, but keeps its room, so that the page does not jump. */
  function rowChanged(delay) {
    answer.style.minHeight = `${answer.offsetHeight}px`;
    fill(answer, loading("Working it out…"));
    code.showRow(row());
    clearTimeout(timer);
    timer = setTimeout(predict, delay, ++latest);
  }

  const oninput = () => {
    fill(origin);
    rowChanged(TYPING_PAUSE_MS);
  };

  let shown = 0;
  function nextExample() {
    const example = examples[shown++ % examples.length];
    for (const { write } of inputs) write(example);
    fill(
      origin,
      realRows.length > 0 &&
        `From your table, where it is labelled ${example[model.target] ?? "with nothing"}.`,
    );
    rowChanged(0);
  }

  nextExample();
  const another =
    examples.length > 1 &&
    h("div.row.apart", origin, h("button", { onclick: nextExample }, "Another row"));
  const fields = h(
    "div.fields.inputs",
    { oninput },
    inputs.map(({ element }) => element),
  );
  return h(
    "div.playground",
    card("A row", "Change a value and the answer follows.", fields, another),
    card("Prediction", null, answer),
    card("The same call from your code", "The endpoint is live already.", code),
  );
}
