// One of the training form's fields, which follows what those above it say.

import { fill, h } from "../dom.js";
import { field, group } from "../forms.js";
import { same } from "../inputs.js";
import { LABELS } from "../wording.js";

export class SettingField {
  #control = null;
  #source = null;

  /** `setting` is an entry of `SETTINGS`. */
  constructor(name, setting) {
    this.name = name;
    this.setting = setting;
    this.element = h("fieldset", { role: "none" });
  }

  get value() {
    return this.element.disabled ? undefined : this.#control.read();
  }

  set value(value) {
    this.#control.write(value);
  }

  update(form) {
    const { when = () => true, enabled = when, from = () => null } = this.setting;
    this.element.hidden = !when(form);
    this.element.disabled = this.element.hidden || !enabled(form);
    const source = from(form);
    if (!this.#control || !same(source, this.#source)) this.#build(source);
  }

  #build(source) {
    const { control: makeControl, hint } = this.setting;
    const kept = this.#control?.read();
    [this.#control, this.#source] = [makeControl(source), source];
    this.value = kept;
    const isSingle = this.#control.matches("input, select");
    const labelled = (isSingle ? field : group)(LABELS[this.name], this.#control, hint);
    (isSingle ? this.#control : labelled).name = this.name;
    fill(this.element, labelled);
  }
}
