// The controls of a form made from a schema: one kind for text, for a choice, for an object, for a list and for a union.
// Each keeps what it was given until it is edited, so a value that no control fits survives a trip through the form.

import { button, fill, h, submitOnEnter } from "./dom.js";
import { labelled } from "./fields.js";
import { format, isObject, parseExactly, typeOfValue } from "./json.js";
import { folded } from "./picker.js";
import { alternativesOf, choicesOf, fit, labelOf, propertiesOf, resolve, typeOf } from "./schema.js";

/** @typedef {import("./types.js").Control} Control */
/** @typedef {import("./types.js").Fault} Fault */
/** @typedef {import("./types.js").Slot} Slot */

/** Deeper groups start folded, even if they are required, since a schema may require itself. */
const MAX_OPEN_DEPTH = 1;
const MAX_UNION_DEPTH = 6;
/** A longer list is edited as JSON. */
const MAX_ITEMS = 100;

/** @param {Slot} slot */
function labelParts({ path, schema, isRequired }, type = typeOf(schema)) {
  const name = path.at(-1);
  return [
    h("b", "", typeof name === "number" ? `Item ${name + 1}` : name),
    h("span", "type", type),
    isRequired && typeof name !== "number" && h("span", "required", "required"),
  ];
}

/** @param {Slot} slot */
function helpOf({ schema }) {
  const words = schema.description ?? schema.title;
  return words ? folded(String(words), "help") : undefined;
}

/**
 * @param {Slot} slot
 * @param {HTMLElement} input
 * @param {import("./dom.js").Child[]} label
 */
function field(slot, input, label) {
  input.setAttribute("name", slot.path.join("."));
  if (slot.isBare) return h("div", "field", Object.assign(input, { ariaLabel: slot.path.join(".") }));
  input.setAttribute("aria-required", String(slot.isRequired));
  return labelled(input, label, helpOf(slot));
}

/**
 * @param {Slot} slot
 * @param {HTMLElement} input
 * @param {string} problem
 * @returns {Fault[]}
 */
function fault({ path }, input, problem) {
  return [{ input, message: `${path.join(".") || "The input"} ${problem}` }];
}

/**
 * Reads what was typed as a value of `type`. Text that is no such value is kept as text, with what is wrong with it.
 * @param {string} text
 * @param {string} type
 * @returns {{ value: unknown, problem?: string }}
 */
export function readTyped(text, type) {
  if (text === "" || type === "string") return { value: text || undefined };
  const isNumber = type === "number" || type === "integer";
  try {
    const value = parseExactly(text);
    const fits = type === "any" || value === null || typeOfValue(value) === (isNumber ? "number" : type);
    if (fits) return { value };
  } catch (error) {
    // Where any type will do, what is not meant as JSON is text.
    if (type === "any" && !/^\s*[[{]/.test(text)) return { value: text };
    if (!isNumber) return { value: text, problem: `is not valid JSON: ${/** @type {Error} */ (error).message}` };
  }
  return { value: text, problem: isNumber ? "must be a number" : `must be a JSON ${type}` };
}

/**
 * @param {Slot} slot
 * @param {unknown} initial
 * @returns {Control}
 */
function textControl(slot, initial) {
  const { schema } = slot;
  const type = typeOf(schema);
  const example = { array: "[…]", object: "{…}", any: "text or JSON" }[type] ?? schema.format ?? "";
  const input = h("textarea", {
    rows: 1,
    spellcheck: "false",
    autocomplete: "off",
    class: schema.format === "password" ? "masked" : type === "string" ? "" : "json",
    placeholder: schema.default === undefined ? String(example) : format(schema.default),
  });
  if (type !== "array" && type !== "object") submitOnEnter(input);
  // Text that would be read as something else, such as "5" where any type will do, is shown in quotes.
  const isBareText = typeof initial === "string" && readTyped(initial, type).value === initial;
  input.value = initial === undefined ? "" : isBareText ? initial : JSON.stringify(initial, null, 2);
  let state = { value: initial, problem: isBareText && type !== "any" ? readTyped(initial, type).problem : undefined };

  const reading = h("span", "type");
  const explain = () => fill(reading, type === "any" && input.value && `sent as ${typeOfValue(state.value)}`);
  input.addEventListener("input", () => {
    state = { problem: undefined, ...readTyped(input.value, type) };
    explain();
  });
  return {
    element: field(slot, input, [...labelParts(slot), explain()]),
    isFilled: () => state.value !== undefined,
    read: () => state.value,
    faults(isNeeded) {
      const problem = state.problem ?? (isNeeded && state.value === undefined && "is required");
      return problem ? fault(slot, input, problem) : [];
    },
    find: () => input,
  };
}

/**
 * @param {Slot} slot
 * @param {unknown} initial
 * @param {unknown[]} listed
 * @returns {Control}
 */
function choiceControl(slot, initial, listed) {
  const isInitial = (/** @type {unknown} */ choice) => JSON.stringify(choice) === JSON.stringify(initial);
  const choices = initial === undefined || listed.some(isInitial) ? listed : [...listed, initial];
  // A required field with one possible value fills itself in.
  const isFixed = slot.isRequired && choices.length === 1;
  const { default: usual } = slot.schema;
  const none = !isFixed && h("option", "", usual === undefined ? "" : `(default: ${format(usual)})`);
  const input = h("select", "", none, ...choices.map((choice) => h("option", "", format(choice))));
  input.selectedIndex = isFixed ? 0 : choices.findIndex(isInitial) + 1;
  const read = () => choices[isFixed ? 0 : input.selectedIndex - 1];
  const type = typeOf(slot.schema);
  return {
    element: field(slot, input, labelParts(slot, type === "any" ? "one of" : type)),
    isFilled: () => (isFixed ? initial !== undefined : read() !== undefined),
    read,
    faults: (isNeeded) => (isNeeded && read() === undefined ? fault(slot, input, "is required") : []),
    find: () => input,
  };
}

/**
 * @param {Slot} parent
 * @param {string | number} step
 * @param {unknown} schema
 * @param {boolean} isRequired
 * @returns {Slot}
 */
function below({ root, path }, step, schema, isRequired) {
  return { root, path: [...path, step], schema: resolve(schema, root), isRequired };
}

/**
 * @param {Slot} slot
 * @param {import("./types.js").JsonObject | undefined} initial
 * @returns {Control}
 */
function objectControl(slot, initial) {
  const required = new Set(slot.schema.required);
  /** @type {Map<string, Control>} */
  const children = new Map();
  const body = h("div", "fields");
  function makeFields() {
    if (children.size > 0) return;
    const properties = propertiesOf(slot.schema).sort(([a], [b]) => Number(required.has(b)) - Number(required.has(a)));
    for (const [name, schema] of properties) {
      const value = initial && Object.hasOwn(initial, name) ? initial[name] : undefined;
      children.set(name, control(below(slot, name, schema, required.has(name)), value));
    }
    fill(body, ...[...children.values()].map((child) => child.element));
  }

  // A folded group's fields are made when it is opened, since a schema may contain itself.
  const isItem = typeof slot.path.at(-1) === "number";
  const isOpen =
    slot.isBare || isItem || initial !== undefined || (slot.isRequired && slot.path.length <= MAX_OPEN_DEPTH);
  const summary = h("summary", "", ...labelParts(slot));
  const element = slot.isBare ? body : h("details", { class: "field", open: isOpen }, summary, helpOf(slot), body);
  if (isOpen) makeFields();
  element.addEventListener("toggle", makeFields);
  let isUntouched = true;
  element.addEventListener("input", () => (isUntouched = false));

  const others = () => Object.entries(initial ?? {}).filter(([name]) => !children.has(name));
  const isFilled = () =>
    (isUntouched && initial !== undefined) || others().length > 0 || [...children.values()].some((it) => it.isFilled());
  const isWanted = (/** @type {string} */ name) => required.has(name) && !slot.isPartial;
  return {
    element,
    isFilled,
    read() {
      const given = [...children].filter(([name, child]) => child.isFilled() || isWanted(name));
      const values = given.map(([name, child]) => [name, child.read()]).filter(([, value]) => value !== undefined);
      return Object.fromEntries([...values, ...others()]);
    },
    faults(isNeeded) {
      if (isNeeded && children.size === 0 && required.size > 0) return fault(slot, summary, "is required");
      return isNeeded || isFilled() ? [...children].flatMap(([name, child]) => child.faults(isWanted(name))) : [];
    },
    find([step, ...rest]) {
      makeFields();
      return children.get(step)?.find(rest) ?? (slot.isBare ? undefined : summary);
    },
  };
}

/**
 * @param {Slot} slot
 * @param {unknown[] | undefined} initial
 * @returns {Control}
 */
function listControl(slot, initial) {
  /** @type {Control[]} */
  let items = [];
  const rows = h("div", "fields");
  const name = slot.path.join(".");
  const add = button("Add item", () => change([...values(), undefined], items.length), "repeatable");
  add.ariaLabel = `Add item to ${name}`;
  const values = () => items.map((item) => (item.isFilled() ? item.read() : undefined));
  let wasGivenEmpty = initial?.length === 0;

  /** @param {unknown[]} all */
  function draw(all) {
    items = all.map((value, index) => {
      const itemSlot = below(slot, index, slot.schema.items, true);
      const isSimple = !["object", "array"].includes(typeOf(itemSlot.schema)) && !itemSlot.schema.oneOf;
      return control({ ...itemSlot, isBare: isSimple && !Array.isArray(itemSlot.schema.type) }, value);
    });
    const row = (/** @type {Control} */ item, /** @type {number} */ index) => {
      const remove = button("Remove", () => change(values().toSpliced(index, 1)), "quiet");
      remove.ariaLabel = `Remove ${name}.${index}`;
      return h("div", "item", item.element, remove);
    };
    fill(rows, ...items.map(row), h("div", "", add));
  }

  /**
   * @param {unknown[]} all
   * @param {number} [added]
   */
  function change(all, added) {
    wasGivenEmpty = false;
    draw(all);
    const first = items[added ?? -1]?.element.querySelector("textarea, select");
    (first instanceof HTMLElement ? first : add).focus();
    rows.dispatchEvent(new Event("input", { bubbles: true }));
  }

  draw(initial ?? []);
  const label = !slot.isBare && h("p", "", ...labelParts(slot, "list"));
  return {
    element: h("div", { class: "field", role: "group", "aria-label": name }, label, helpOf(slot), rows),
    isFilled: () => items.length > 0 || wasGivenEmpty,
    read: () => items.map((item) => item.read()).filter((value) => value !== undefined),
    faults: () => items.flatMap((item) => item.faults(true)),
    find: ([step, ...rest]) => items[Number(step)]?.find(rest) ?? add,
  };
}

/**
 * @param {Slot} slot
 * @param {unknown} initial
 * @param {import("./types.js").Schema[]} alternatives
 * @returns {Control}
 */
function unionControl(slot, initial, alternatives) {
  const options = alternatives.map((each) => h("option", "", labelOf(each, slot.root)));
  const menu = h("select", "", h("option", "", "Choose a form…"), ...options);
  const fits = alternatives.map((each) => fit(each, slot.root, initial));
  const best = initial === undefined ? -1 : fits.indexOf(Math.max(...fits));
  menu.selectedIndex = best + 1;
  /** @type {Control[]} Each is kept once made, so that trying another form loses nothing. */
  const made = [];
  const body = h("div", "fields");
  function chosen() {
    const index = menu.selectedIndex - 1;
    if (index < 0) return undefined;
    const inner = {
      ...slot,
      schema: alternatives[index],
      isRequired: true,
      isBare: true,
      unions: (slot.unions ?? 0) + 1,
    };
    return (made[index] ??= control(inner, index === best ? initial : undefined));
  }
  const draw = () => fill(body, chosen()?.element);
  menu.addEventListener("input", draw);
  const element = field({ ...slot, path: [...slot.path, "form"] }, menu, labelParts(slot, "one of"));
  element.append(draw());
  return {
    element,
    isFilled: () => chosen() !== undefined,
    read: () => chosen()?.read(),
    faults: (isNeeded) => chosen()?.faults(true) ?? (isNeeded ? fault(slot, menu, "is required") : []),
    find: (steps) => chosen()?.find(steps) ?? menu,
  };
}

/**
 * @param {Slot} slot
 * @param {unknown} value
 * @returns {Control}
 */
export function control(slot, value) {
  const { schema, root, unions = 0 } = slot;
  const [type, choices] = [typeOf(schema), choicesOf(schema)];
  if (choices) return choiceControl(slot, value, choices);
  const alternatives = unions < MAX_UNION_DEPTH ? alternativesOf(schema, root) : [];
  if (alternatives.length > 0) return unionControl(slot, value, alternatives);
  if (type === "object" && propertiesOf(schema).length > 0 && (value === undefined || isObject(value))) {
    return objectControl(slot, value);
  }
  const isShortList = Array.isArray(value) && value.length <= MAX_ITEMS;
  if (type === "array" && isObject(schema.items) && (value === undefined || isShortList))
    return listControl(slot, value);
  return textControl(slot, value);
}
