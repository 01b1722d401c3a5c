// A form for an object schema. It edits one value, so what has no field survives a trip through the JSON tab.

import { fill, h, placeholder, switcher } from "./dom.js";
import { format, isObject, parse } from "./json.js";

/** @typedef {import("./types.js").Schema} Schema */
/** @typedef {import("./types.js").JsonObject} JsonObject */
/** @typedef {(value: unknown) => void} Change `undefined` leaves the value out. */

/** References may form a circle. */
const MAX_HOPS = 8;
let lastId = 0;

/**
 * Looks through references, and through a union with null.
 * @param {Schema} schema
 * @param {Schema} root
 */
function resolve(schema, root) {
  for (let hop = 0; hop < MAX_HOPS && isObject(schema); hop++) {
    const { $ref, anyOf, ...rest } = /** @type {Schema} */ (schema);
    const choices = Array.isArray(anyOf) ? anyOf.filter((choice) => choice?.type !== "null") : [];
    const name = String($ref).split("/").pop() ?? "";
    const target = choices.length === 1 ? choices[0] : (root.$defs?.[name] ?? root.definitions?.[name]);
    if (!target) break;
    schema = { ...target, ...rest };
  }
  return /** @type {Schema} */ (isObject(schema) ? schema : {});
}

/** @param {Schema} schema */
function typeOf(schema) {
  const types = [schema.type ?? []].flat().filter((type) => type !== "null");
  return types.length === 1 ? String(types[0]) : schema.properties ? "object" : "any";
}

/**
 * @param {unknown[]} choices
 * @param {unknown} value
 * @param {Change} change
 */
function choiceControl(choices, value, change) {
  const control = h("select", "", h("option"), ...choices.map((choice) => h("option", "", format(choice))));
  control.selectedIndex = choices.findIndex((choice) => JSON.stringify(choice) === JSON.stringify(value)) + 1;
  control.addEventListener("change", () => change(choices[control.selectedIndex - 1]));
  return control;
}

/**
 * @param {string} type
 * @param {unknown} value
 * @param {Change} change
 */
function textControl(type, value, change) {
  const control = h("textarea", { rows: 1, spellcheck: "false", class: type === "string" ? "" : "json" });
  control.value = value === undefined ? "" : type === "string" ? format(value) : JSON.stringify(value, null, 2);
  control.addEventListener("input", () => {
    control.setCustomValidity("");
    try {
      change(control.value === "" ? undefined : type === "string" ? control.value : parse(control.value));
    } catch (error) {
      // Where any type will do, what is not meant as JSON is text.
      if (type === "any" && !/^\s*[[{]/.test(control.value)) return change(control.value);
      const isNumber = type === "number" || type === "integer";
      control.setCustomValidity(isNumber ? "Enter a number" : error instanceof Error ? error.message : "Enter JSON");
    }
  });
  control.addEventListener("keydown", (event) => {
    const isOneLine = ["string", "number", "integer", "any"].includes(type);
    if (event.key === "Enter" && isOneLine && !event.shiftKey && !event.isComposing) {
      event.preventDefault();
      control.form?.requestSubmit();
    }
  });
  return control;
}

/**
 * @param {{ name: string, schema: Schema, root: Schema, required: boolean }} about
 * @param {unknown} value
 * @param {Change} change
 * @returns {HTMLElement}
 */
function field({ name, schema, root, required }, value, change) {
  const type = typeOf(schema);
  const label = [h("b", "", name), h("span", "type", type), required && h("span", "required", "required")];
  const id = `field-${++lastId}`;
  const words = schema.description ?? schema.title;
  const help = words && h("p", { class: "help", id: `${id}-help` }, String(words));
  if (type === "object" && isObject(schema.properties)) {
    // Its fields are made when it is opened, since a schema may contain itself.
    const group = h("details", { class: "field", open: isObject(value) }, h("summary", "", ...label), help);
    const keep = (/** @type {JsonObject} */ inner) => change(required || Object.keys(inner).length ? inner : undefined);
    const open = () => group.append(fields(schema, root, isObject(value) ? value : {}, keep));
    group.addEventListener("toggle", open, { once: true });
    return group;
  }
  const choices = Array.isArray(schema.enum) ? schema.enum : type === "boolean" && [true, false];
  const control = choices ? choiceControl(choices, value, change) : textControl(type, value, change);
  const example = { array: "[…]", object: "{…}", any: "text or JSON" }[type] ?? schema.format ?? "";
  control.setAttribute("placeholder", schema.default === undefined ? example : format(schema.default));
  control.setAttribute("aria-required", String(required));
  if (help) control.setAttribute("aria-describedby", help.id);
  Object.assign(control, { id, name });
  return h("div", "field", h("label", { for: id }, ...label), control, help);
}

/**
 * @param {Schema} schema
 * @param {Schema} root
 * @param {JsonObject} value
 * @param {(value: JsonObject) => void} change
 */
function fields(schema, root, value, change) {
  const required = new Set(Array.isArray(schema.required) ? schema.required : []);
  const properties = Object.entries(schema.properties ?? {});
  properties.sort(([a], [b]) => Number(required.has(b)) - Number(required.has(a)));
  const each = properties.map(([name, property]) => {
    const about = { name, schema: resolve(property, root), root, required: required.has(name) };
    return field(about, Object.hasOwn(value, name) ? value[name] : undefined, (entered) => {
      value = { ...value, [name]: entered };
      if (entered === undefined) delete value[name];
      change(value);
    });
  });
  return h("div", "fields", ...each);
}

/**
 * Put `element` inside a form, whose validity then says whether `value()` is what the user sees.
 * @param {Schema} root
 * @param {() => void} changed
 */
export function editor(root, changed = () => {}) {
  /** @type {JsonObject} */
  let value = {};
  const element = h("div");
  const schema = resolve(root, root);
  const hasFields = Object.keys(schema.properties ?? {}).length > 0;

  /** @type {Change} */
  function change(entered = {}) {
    if (!isObject(entered)) throw new Error("Enter a JSON object");
    value = entered;
    changed();
  }

  /** @param {string} mode */
  function draw(mode) {
    if (element.closest("form")?.reportValidity() === false) return false;
    if (mode === "JSON") {
      const control = textControl("object", value, change);
      control.classList.add("whole");
      control.setAttribute("aria-label", "JSON");
      fill(element, control);
    } else {
      const none = placeholder("No fields are declared. Anything else goes in as JSON.");
      fill(element, hasFields ? fields(schema, root, value, change) : none);
    }
    return true;
  }

  draw("Form");
  return { element, modes: switcher(["Form", "JSON"], draw), value: () => value };
}
