// Code that calls a model. Names and values are quoted for each language, so that a pasted
// snippet runs nothing that came from the data.

import { fill, h, path, pause } from "../dom.js";
import { modelRef } from "../format.js";
import { action, field, segments, select } from "../forms.js";
import { storedKey } from "../key.js";

const quoted = JSON.stringify;
const shellQuoted = (text) => `'${text.replaceAll("'", `'\\''`)}'`;

function pythonRow(row) {
  const entries = Object.entries(row).map(
    ([name, value]) => `${quoted(name)}: ${value === null ? "None" : quoted(value)}`,
  );
  return `{${entries.join(", ")}}`;
}

const lines = (...given) => given.filter((text) => text !== false).join("\n");

const LANGUAGES = {
  curl: ({ url, row, needsKey }) =>
    lines(
      `curl ${shellQuoted(url)} \\`,
      needsKey && `  -H "Authorization: Bearer $ANNEALED_API_KEY" \\`,
      `  -H 'Content-Type: application/json' \\`,
      `  -d ${shellQuoted(quoted({ rows: [row] }))}`,
    ),
  Python: ({ server, ref, row, needsKey }) =>
    lines(
      "from annealed import Client",
      "",
      `client = Client(${quoted(server)})${needsKey ? "  # reads ANNEALED_API_KEY" : ""}`,
      `answer = client.predict(${quoted(ref)}, [${pythonRow(row)}])`,
      "print(answer.labels, answer.probabilities)",
    ),
  JavaScript: ({ url, row, needsKey }) =>
    lines(
      `const response = await fetch(${quoted(url)}, {`,
      `  method: "POST",`,
      `  headers: {`,
      `    "Content-Type": "application/json",`,
      needsKey && "    Authorization: `Bearer ${process.env.ANNEALED_API_KEY}`,",
      `  },`,
      `  body: JSON.stringify({ rows: [${quoted(row)}] }),`,
      `});`,
      "console.log(await response.json());",
    ),
};

/** The references to call, as [reference, what it means]. The first outlasts this version. */
function references(model, served) {
  const { name, version, aliases } = model;
  const follows = served.aliases.includes("production") ? "production" : "the latest version";
  const bare = [name, `follows ${follows}, now version ${served.version}`];
  const aliased = aliases.map((alias) => [
    `${name}@${alias}`,
    `follows the alias, now version ${version}`,
  ]);
  const moving = served.id === model.id ? [bare, ...aliased] : [...aliased, bare];
  return [...moving, [modelRef(model), "always this version"]];
}

/** An element whose `showRow` puts a row into the code. `served` is what the bare name gives. */
export function snippets(model, served, firstRow) {
  const server = new URL(".", location.href).href.replace(/\/$/, "");
  const call = { server, row: firstRow, needsKey: Boolean(storedKey()) };
  const choices = references(model, served).map(([ref, meaning]) => [ref, `${ref}: ${meaning}`]);
  const reference = select(choices, null, { onchange: render });
  const notYetServed = h(
    "p.notice.info",
    `“${model.name}” now serves version ${served.version}. This code reaches version ${model.version} once you promote it.`,
  );
  const code = h("code");
  let language;

  function render() {
    const ref = reference.value;
    notYetServed.hidden = ref !== model.name || served.id === model.id;
    fill(
      code,
      LANGUAGES[language]({ ...call, ref, url: server + path`/v1/models/${ref}/predict` }),
    );
  }

  const copy = action("button", "Copy", async () => {
    getSelection().selectAllChildren(code);
    // Browsers offer the clipboard only on HTTPS and localhost; elsewhere the selection has to do.
    await navigator.clipboard?.writeText(code.textContent);
    fill(copy, navigator.clipboard ? "Copied" : "Selected");
    pause(1500).then(() => fill(copy, "Copy"));
  });
  const choice = segments("Language", Object.keys(LANGUAGES), (name) => {
    language = name;
    render();
  });
  const showRow = (row) => {
    call.row = row;
    render();
  };
  const element = h(
    "div.stack.tight",
    field("Model to call", reference),
    notYetServed,
    h("div.row.apart", choice, copy),
    h("pre", { tabindex: 0 }, code),
  );
  return Object.assign(element, { showRow });
}
