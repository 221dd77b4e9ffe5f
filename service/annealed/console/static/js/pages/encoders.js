import { upload } from "../api.js";
import { h, path } from "../dom.js";
import { bytes, count } from "../format.js";
import { action, field, modal } from "../forms.js";
import { amount, choice, line, NAME, named } from "../inputs.js";
import { actionsColumn, deleteButton, empty, pagedTable, pageHead, warnings } from "../widgets.js";
import { CREATED } from "./lists.js";

const POOLINGS = ["mean", "cls", "max", "weightedmean", "lasttoken"];
const FETCH = "annealed encoders fetch Xenova/all-MiniLM-L6-v2 minilm.zip";

function addDialog(then) {
  const name = line({ ...NAME, name: "name", required: true });
  const onchange = () => (name.value ||= file.files[0]?.name.replace(/\.zip$/i, "") ?? "");
  const file = h("input", { type: "file", name: "file", accept: ".zip", required: true, onchange });
  const pooling = choice([[undefined, "its own"], ...named(POOLINGS)], { name: "options.pooling" });
  const tokens = amount({
    name: "options.max_tokens",
    min: 8,
    max: 8192,
    step: 1,
    placeholder: "its own",
  });
  const prefix = h("input", { name: "options.prefix", maxlength: 1000, placeholder: "its own" });
  const content = [
    field("Zip file", file, "With tokenizer.json and one ONNX file. This command makes one:"),
    h("pre", FETCH),
    field("Name", name),
    h(
      "details",
      h("summary", "Overrule its settings"),
      h(
        "div.fields",
        field("Pooling", pooling),
        field("Most tokens", tokens),
        field("Prefix", prefix),
      ),
    ),
  ];
  return modal("Add an encoder", "Add", content, async () => {
    const options = {
      pooling: pooling.read(),
      max_tokens: tokens.read(),
      prefix: prefix.value || undefined,
    };
    await upload("v1/encoders", file.files[0], {
      name: name.read(),
      options: JSON.stringify(options),
    });
    await then();
  });
}

export async function encodersPage() {
  const condition = "It can be deleted only while no model or job uses it.";
  const deletion = ({ id, name }) =>
    deleteButton(name, condition, path`v1/encoders/${id}`, () => list.refresh());
  const described = ({ name, source, warnings: notices }) => [
    h("strong", name),
    source && h("p.muted.small", source),
    warnings(notices),
  ];
  const columns = [
    { title: "Encoder", cell: described, style: "wrap" },
    { title: "Pooling", cell: ({ pooling }) => pooling ?? "built in" },
    { title: "Dimensions", cell: (encoder) => count(encoder.dimensions), style: "number" },
    { title: "Most tokens", cell: (encoder) => count(encoder.max_tokens), style: "number" },
    { title: "Size", cell: (encoder) => bytes(encoder.bytes), style: "number" },
    CREATED,
    actionsColumn(deletion),
  ];
  const nothing = empty(
    "No encoders yet",
    "Without one, a model knows only the words of its training rows.",
  );
  const list = await pagedTable("v1/encoders", columns, nothing);
  const subtitle =
    "A sentence encoder reads what a text means. Training tries these on every text column.";
  return [
    pageHead(
      { title: "Encoders", subtitle },
      action("button.primary", "Add an encoder", () => addDialog(list.refresh)),
    ),
    h("div.card", list),
  ];
}
