// Datasets never change. These dialogs make a new one: read another way, or joined from several.

import { post } from "../api.js";
import { h, path } from "../dom.js";
import { count, plural } from "../format.js";
import { field, modal } from "../forms.js";
import { choice, line, named } from "../inputs.js";
import { LABELS } from "../wording.js";
import { saveDraft, savedDraft } from "./draft.js";
import { uploadOf, uploadTable } from "./files.js";
import { CELL_OPTIONS, readingFields } from "./reading.js";

const open = (dataset) => (location.hash = path`/datasets/${dataset.id}`);
const nameField = (value) => line({ name: "name", value, required: true, maxlength: 255 });

/** Open a copy of a dataset whose cells are read by `options`, with the same training form. */
export async function openReread({ id, name }, options) {
  const copy = await post("v1/datasets", { concat: [id], name, options });
  saveDraft(copy.id, savedDraft(id));
  open(copy);
}

// The columns that a convention is for, and the warning of one that is in doubt.
const CONVENTIONS = {
  decimal: ["numeric", "ambiguous_number"],
  date_order: ["datetime", "ambiguous_date"],
};

/** Stored cells keep a settled convention, unless the option names their column. */
function byColumn(options, { columns, warnings }, chosen) {
  const spread = ([option, value]) => {
    const [type, doubt] = CONVENTIONS[option] ?? [];
    const isOpen = warnings.some(({ code }) => code === doubt);
    const own = columns.filter((column) =>
      chosen ? column.name === chosen : !isOpen && column.type === type,
    );
    const entries = own.map(({ name }) => [name, value]);
    return [option, value && entries.length ? Object.fromEntries(entries) : value];
  };
  return Object.fromEntries(Object.entries(options).map(spread));
}

export function rereadDialog(dataset) {
  const source = uploadOf(dataset.id);
  const fields = source ? readingFields() : readingFields(CELL_OPTIONS);
  fields.write(source?.options ?? {});
  const column = choice([
    [undefined, "every column"],
    ...named(dataset.columns.map(({ name }) => name)),
  ]);
  if (!source) fields.append(field("Apply to", column));
  const name = nameField(dataset.name);
  const content = [
    h(
      "p.muted",
      "This makes a new dataset, and keeps the present one.",
      !source && " For another sheet, header, delimiter or encoding, upload the file again.",
    ),
    fields,
    field("Name", name),
  ];
  return modal("Read it another way", "Read it", content, async () => {
    const copy = { id: dataset.id, name: name.read() };
    if (source) open(await uploadTable(source.file, fields.read(), copy));
    else await openReread(copy, byColumn(fields.read(), dataset, column.read()));
  });
}

export function joinDialog(datasets) {
  const name = nameField(`${datasets[0].name} and ${datasets.length - 1} more`.slice(-255));
  const choices = [
    ["error", "Stops the join"],
    ["missing", "Is left empty in their rows"],
  ];
  const absent = choice(choices, { name: "absent" });
  const rows = datasets.reduce((sum, dataset) => sum + dataset.row_count, 0);
  const content = [
    h("p.muted", `Their ${count(rows)} rows go one after another, with columns matched by name.`),
    h(
      "ol.parts",
      datasets.map((one) => h("li", one.name, " ", h("span.muted", plural(one.row_count, "row")))),
    ),
    field("Name", name),
    field(LABELS.absent, absent),
  ];
  const concat = datasets.map(({ id }) => id);
  return modal(`Join ${datasets.length} datasets`, "Join", content, async () =>
    open(await post("v1/datasets", { concat, name: name.read(), absent: absent.read() })),
  );
}
