import { all, get, post, serverNow } from "../api.js";
import { fill, h, path, reload } from "../dom.js";
import { moment } from "../format.js";
import { action, field, group, modal } from "../forms.js";
import { choice, line, NAME, oneOf, rows } from "../inputs.js";
import { storedKey, storeKey } from "../key.js";
import { actionsColumn, badge, deleteButton, empty, pagedTable, pageHead } from "../widgets.js";
import { CREATED } from "./lists.js";

const ROLES = [
  ["predict", "predict: call models"],
  ["train", "train: also read data, and train"],
  ["admin", "admin: also manage keys and encoders"],
];

const isInUse = ({ prefix }) => prefix && storedKey()?.startsWith(prefix);

function state(key) {
  if (key.revoked_at) return badge("revoked");
  if (key.expires_at && new Date(key.expires_at) <= serverNow()) return badge("expired", "failed");
  return [badge("active", "good"), " ", isInUse(key) && badge("yours", "alias")];
}

function revokeButton(key) {
  const consequence = isInUse(key)
    ? "You are using this key. Unless you have another admin key, you cannot make a new one here."
    : "Calls with it are refused from now on. This cannot be undone.";
  const url = path`v1/keys/${key.id}`;
  return !key.revoked_at && deleteButton(key.name, consequence, url, reload, "Revoke");
}

/** Resolves to the new key, or to nothing if the user thought better of it. */
async function askForNewKey(isFirst) {
  const known = [...new Set((await all("v1/models")).map((model) => model.name))].sort();
  const name = line({ name: "name", required: true, maxlength: 200 });
  const role = choice(isFirst ? ROLES.slice(-1) : ROLES, { name: "role", onchange: showModels });
  const model = { ...NAME, "aria-label": "Model", required: true };
  const models = rows("Add a model", () => [oneOf({ known }, model, "model name")]);
  const held = group("Only these models", models, "With none, the key may call every model.");
  const expiry = h("input", { type: "datetime-local", name: "expires_at" });
  held.name = "models";
  function showModels() {
    held.hidden = held.disabled = role.read() !== "predict";
  }
  showModels();

  let issued;
  const content = [
    isFirst &&
      h(
        "p.notice",
        "The first key locks this server for good: every call will need a key. This tab will use the new one.",
      ),
    field("Name", name, "Who or what will use it."),
    field("Role", role),
    held,
    field("Expires", expiry, "In your own time zone. Leave it empty for a key that lasts."),
  ];
  await modal("New key", "Create key", content, async () => {
    issued = await post("v1/keys", {
      name: name.read(),
      role: role.read(),
      models: held.disabled ? undefined : models.read()?.flat(),
      expires_at: expiry.value ? new Date(expiry.value).toISOString() : undefined,
    });
    if (isFirst) storeKey(issued.key);
  });
  return issued;
}

function secret({ name, key }) {
  const text = h("input.code", { readonly: true, value: key, onfocus: () => text.select() });
  const copy = action("button", "Copy", async () => {
    await navigator.clipboard.writeText(key);
    fill(copy, "Copied");
  });
  return h(
    "div.card",
    { role: "status" },
    h("div.inline-form", field(`The key for ${name}`, text), navigator.clipboard && copy),
    h("p.muted.small", "Copy it now. The server keeps only its hash, and cannot show it again."),
  );
}

export async function keysPage() {
  const columns = [
    { title: "Key", cell: (key) => key.name, style: "name" },
    { title: "Begins", cell: ({ prefix }) => prefix && h("code", `${prefix}…`) },
    { title: "Role", cell: (key) => key.role },
    {
      title: "Models",
      cell: ({ models }) => models?.join(", ") ?? h("span.muted", "all"),
      style: "wrap",
    },
    { title: "State", cell: state },
    {
      title: "Expires",
      cell: ({ expires_at: end }) => (end ? moment(end) : h("span.muted", "never")),
    },
    CREATED,
    actionsColumn(revokeButton),
  ];
  const open = empty("No keys yet", "Whoever can reach this server may do anything on it.");
  const list = await pagedTable("v1/keys", columns, open);
  const latest = h("div.stack");
  const create = action("button.primary", "New key", async () => {
    const issued = await askForNewKey(!(await get("v1/keys", { limit: 1 })).items.length);
    if (!issued) return;
    fill(latest, secret(issued)).querySelector("input").focus();
    await list.refresh();
  });
  const subtitle = "A key lets a person or a program use this server, within its role.";
  return [pageHead({ title: "Keys", subtitle }, create), latest, h("div.card", list)];
}
