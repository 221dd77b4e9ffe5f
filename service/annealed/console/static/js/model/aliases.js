// Aliases, which say what applications get, and the history of a name.

import { all, get, post, put } from "../api.js";
import { h, path, reload } from "../dom.js";
import { action, field, form, modal } from "../forms.js";
import {
  badge,
  card,
  deleteButton,
  link,
  modelLink,
  pagedTable,
  table,
  timeColumn,
} from "../widgets.js";

const aliasUrl = (name, alias) => path`v1/models/${name}/aliases/${alias}`;

/** The version that callers of the bare name get. */
export const servedVersion = (name) => get(path`v1/models/${name}`);

export const reasonInput = () =>
  h("input", { maxlength: 1000, placeholder: "optional, for the history" });

/** A button that asks first, and passes on the reason given. */
function changeButton(selector, verb, title, consequence, change) {
  return action(selector, verb, () => {
    const reason = reasonInput();
    const content = [h("p.muted", consequence), field("Reason", reason)];
    return modal(title, verb, content, () => change({ reason: reason.value || null }).then(reload));
  });
}

export const promoteButton = ({ name, version }) =>
  changeButton(
    "button",
    "Promote",
    `Promote version ${version}?`,
    `It is marked production, and callers of “${name}” get it within a second.`,
    (body) => put(aliasUrl(name, "production"), { version, ...body }),
  );

const rollbackButton = (name, { alias, previous_version: version }) =>
  changeButton(
    "button",
    "Roll back",
    `Roll ${alias} back to version ${version}?`,
    "Its callers get that version within a second. A second rollback undoes this one.",
    (body) => post(`${aliasUrl(name, alias)}/rollback`, body),
  );

export async function aliasesCard(model) {
  const { name, version } = model;
  const versions = await all("v1/models", { name });
  const held = versions.flatMap((holder) => holder.aliases.map((alias) => ({ alias, holder })));
  const removal = (alias) =>
    deleteButton(
      `the alias ${alias}`,
      "Applications that rely on it will get another version, or none.",
      aliasUrl(name, alias),
      reload,
    );
  const columns = [
    { title: "Alias", cell: ({ alias }) => badge(alias, "alias") },
    { title: "Points at", cell: ({ holder }) => modelLink(holder) },
    { title: "", cell: ({ alias }) => removal(alias), style: "number" },
  ];
  const [alias, reason] = [h("input", { value: "production", required: true }), reasonInput()];
  const point = () =>
    put(aliasUrl(name, alias.value.trim()), { version, reason: reason.value || null }).then(reload);
  return card(
    "Aliases",
    `An application that calls “${name}” gets the version marked production, or the latest until one is marked.`,
    held.length > 0 && table(columns, held),
    form(
      "form.inline-form",
      [field("Alias", alias), field("Reason", reason)],
      h("button", `Point it at version ${version}`),
      point,
    ),
  );
}

const VERBS = {
  trained: "was trained",
  imported: "was imported",
  derived: "was made with a new decision",
  deleted: "was deleted",
  alias_set: "was pointed at",
  alias_removed: "was removed",
  promoted: "was promoted to",
  rolled_back: "was rolled back to",
};

function changeText(name, { action: verb, alias, version, previous_version: previous }) {
  const named = (number) => link(path`#/models/${name}@${number}`, `version ${number}`);
  if (!alias) return [named(version), ` ${VERBS[verb]}`];
  return [
    badge(alias, "alias"),
    ` ${VERBS[verb]} `,
    version && named(version),
    previous && [" from ", named(previous)],
  ];
}

export async function historyCard({ name }) {
  // The history runs newest first, and a rollback undoes only an alias's latest move.
  const latest = new Map();
  const rollback = (change) => {
    if (!change.alias) return null;
    if (!latest.has(change.alias)) latest.set(change.alias, change.at);
    const isLatest = latest.get(change.alias) === change.at;
    return isLatest && change.previous_version && rollbackButton(name, change);
  };
  const columns = [
    { title: "Change", cell: (change) => changeText(name, change), style: "wrap" },
    { title: "", cell: rollback },
    { title: "Reason", cell: ({ reason }) => reason, style: "wrap" },
    { title: "Key", cell: ({ key }) => key },
    timeColumn("When", "at"),
  ];
  const none = h("p.muted", "Nothing yet. The release that made these versions kept no history.");
  return card(
    "History",
    `Every change to the versions and aliases of “${name}”.`,
    await pagedTable(path`v1/models/${name}/history`, columns, none, 20),
  );
}
