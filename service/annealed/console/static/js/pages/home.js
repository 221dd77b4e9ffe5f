import { get, request, unlessRefused } from "../api.js";
import { fill, h, path } from "../dom.js";
import { bytes } from "../format.js";
import { action, showRefusal } from "../forms.js";
import { forwardedFiles, takeDrops, uploadTable } from "../train/files.js";
import { readingOptions } from "../train/reading.js";
import { card, loading, table } from "../widgets.js";
import { MODEL_COLUMNS } from "./lists.js";

const isSameFile = (a, b) => a.name === b.name && a.size === b.size;

function dropZone(signal) {
  const input = h("input.offscreen", { type: "file", onchange: () => take([...input.files]) });
  const invitation = () => [
    h("strong", "Drop a table here"),
    h("span.muted", "CSV, Excel, Parquet or JSON, with one column that you want to predict"),
    h("span.button.primary", "Choose a file"),
  ];
  const prompt = h("span.prompt", invitation());
  const zone = h("label.drop", input, prompt);
  const options = readingOptions();
  const again = h("div.row", { hidden: true }, h("button", "Read it again"));
  const onsubmit = (event) => {
    event.preventDefault();
    if (file) send();
  };
  const element = h("form.stack", { onsubmit }, zone, options, again);
  let [file, sending, removeRefusal] = [null, null, null];

  function refuse(error) {
    removeRefusal?.();
    removeRefusal = showRefusal(error, zone, element);
  }

  function take([next, ...others]) {
    input.value = "";
    if (others.length) refuse({ message: "Drop one file at a time. “Datasets” can join them." });
    if (!next || others.length) return;
    // Options that suit one file misread another without a word.
    if (file && !isSameFile(file, next)) options.reset();
    file = next;
    again.hidden = false;
    element.requestSubmit();
  }

  async function send() {
    sending?.abort();
    sending = new AbortController();
    const own = sending.signal;
    removeRefusal?.();
    again.hidden = true;
    fill(prompt, loading(`Reading ${file.name} (${bytes(file.size)})…`));
    try {
      const dataset = await uploadTable(file, options.read(), { signal: own });
      if (!signal.aborted) location.hash = path`/datasets/${dataset.id}`;
    } catch (error) {
      if (own.aborted) return;
      fill(prompt, invitation());
      again.hidden = false;
      options.open ||= error.status === 422;
      refuse(error);
    }
  }

  takeDrops(signal, take);
  // A form submits only once it is on the page.
  setTimeout(take, 0, forwardedFiles());
  return element;
}

function sampleButton({ name, title, description }) {
  return action(
    "button.sample",
    [
      h("img", { src: path`console/pictures/${name}.svg`, alt: "" }),
      h("strong", title),
      h("span.muted", description),
    ],
    async () => {
      const csv = await (await request(path`v1/samples/${name}`)).blob();
      const dataset = await uploadTable(new File([csv], `${name}.csv`), {}, { name });
      location.hash = path`/datasets/${dataset.id}?sample=${name}`;
    },
  );
}

export async function homePage({ signal }) {
  document.title = "annealed";
  const [samples, models] = await Promise.all([
    get("v1/samples").catch(unlessRefused),
    get("v1/models", { limit: 5 }),
  ]);
  return [
    h(
      "div.hero",
      h("h1", "From a table to an endpoint"),
      h(
        "p",
        "Give it labelled rows. It trains a small classifier, tells you how often it will be wrong, and serves it with a reason for every answer.",
      ),
    ),
    h(
      "div.stack.start",
      samples
        ? [
            dropZone(signal),
            h("h2", "Or try a sample"),
            h("div.samples", samples.items.map(sampleButton)),
          ]
        : h("p.notice.info", "This key may call models, but not train them."),
      models.items.length > 0 && card("Latest models", null, table(MODEL_COLUMNS, models.items)),
    ),
  ];
}
