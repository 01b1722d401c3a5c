// What a form needs to know of a JSON Schema. A schema comes from a tool, so none of its parts is taken on trust.

import { isObject, typeOfValue } from "./json.js";

/** @typedef {import("./types.js").Schema} Schema */

/** References may form a circle, and each may lead to many more. */
const MAX_STEPS = 64;

/**
 * @param {unknown} list
 * @returns {unknown[]}
 */
function listOf(list) {
  return Array.isArray(list) ? list : [];
}

/**
 * Both schemas at once. Where they differ, `over` wins.
 * @param {Schema} under
 * @param {Schema} over
 * @returns {Schema}
 */
function merge(under, over) {
  const merged = { ...under, ...over };
  if (isObject(under.properties) && isObject(over.properties)) {
    const first = under.properties;
    const both = Object.entries(over.properties).map(([name, schema]) => [
      name,
      Object.hasOwn(first, name) ? { allOf: [first[name], schema] } : schema,
    ]);
    merged.properties = { ...first, ...Object.fromEntries(both) };
  }
  merged.required = [...listOf(under.required), ...listOf(over.required)].map(String);
  return merged;
}

/**
 * @param {string} reference
 * @param {Schema} root
 */
function referred(reference, root) {
  const steps = reference.split("/").slice(1);
  /** @type {unknown} */
  let target = reference.startsWith("#") ? root : undefined;
  for (const step of steps.map((each) => each.replaceAll("~1", "/").replaceAll("~0", "~"))) {
    target = target instanceof Object && Object.hasOwn(target, step) ? Reflect.get(target, step) : undefined;
  }
  return isObject(target) ? { name: steps.at(-1), ...target } : {};
}

/**
 * Looks through references, `allOf`, and a union with null. Any other union is left in `oneOf`.
 * @param {unknown} given
 * @param {Schema} root
 * @returns {Schema}
 */
export function resolve(given, root, budget = { steps: MAX_STEPS }) {
  if (!isObject(given) || budget.steps-- <= 0) return {};
  const { $ref, allOf, anyOf, oneOf, ...own } = /** @type {Schema} */ (given);
  const choices = /** @type {Schema[]} */ (listOf(oneOf ?? anyOf).filter((it) => isObject(it) && it.type !== "null"));
  const parts = [...(typeof $ref === "string" ? [referred($ref, root)] : []), ...listOf(allOf)];
  if (choices.length === 1) parts.push(choices[0]);
  const all = [
    ...parts.map((part) => resolve(part, root, budget)),
    choices.length > 1 ? { ...own, oneOf: choices } : own,
  ];
  return all.reduce(merge, {});
}

/** @param {Schema} schema */
function typesOf(schema) {
  return [schema.type ?? []]
    .flat()
    .filter((type) => type !== "null")
    .map(String);
}

/** @param {Schema} schema */
export function typeOf(schema) {
  const types = typesOf(schema);
  if (types.length === 1) return types[0];
  return types.length > 1 ? "any" : schema.properties ? "object" : schema.items ? "array" : "any";
}

/** @param {Schema} schema */
export function propertiesOf(schema) {
  return isObject(schema.properties) ? Object.entries(schema.properties) : [];
}

/**
 * The values that a schema allows, if it lists them.
 * @param {Schema} schema
 * @returns {unknown[] | undefined}
 */
export function choicesOf(schema) {
  if ("const" in schema) return [schema.const];
  if (Array.isArray(schema.enum)) return schema.enum;
  if (schema.oneOf?.every((each) => "const" in each)) return schema.oneOf.map((each) => each.const);
  return typeOf(schema) === "boolean" ? [true, false] : undefined;
}

/**
 * The forms that a union's value may take, each with what the union says of all of them.
 * @param {Schema} schema
 * @param {Schema} root
 * @returns {Schema[]}
 */
export function alternativesOf({ oneOf, ...shared }, root) {
  const common = { ...shared, title: undefined, name: undefined, description: undefined };
  if (!oneOf) return typesOf(shared).length > 1 ? typesOf(shared).map((type) => ({ ...common, type })) : [];
  const each = oneOf.map((choice) => resolve(choice, root));
  // Alternatives that only say which fields are required all have the same form.
  const differ = each.some((it) => it.type || it.properties || it.items || it.oneOf || choicesOf(it));
  return differ ? each.map((choice) => merge(common, choice)) : [];
}

/**
 * The fields that have one possible value, which tell an alternative from the others.
 * @param {Schema} schema
 * @param {Schema} root
 */
function tagsOf(schema, root) {
  return propertiesOf(schema).flatMap(([name, property]) => {
    const choices = choicesOf(resolve(property, root));
    return choices?.length === 1 ? [{ name, value: choices[0] }] : [];
  });
}

/**
 * What to call an alternative in a menu.
 * @param {Schema} schema
 * @param {Schema} root
 */
export function labelOf(schema, root) {
  const names = propertiesOf(schema).map(([name]) => name);
  const some = (names.length > 0 ? names : (choicesOf(schema) ?? [])).slice(0, 3).join(", ");
  const plain = typeOf(schema) === "boolean" ? "boolean" : some || typeOf(schema);
  return String(schema.title ?? schema.name ?? tagsOf(schema, root)[0]?.value ?? plain);
}

/**
 * How well `value` fits an alternative, or -1 if it is of another type.
 * @param {Schema} schema
 * @param {Schema} root
 * @param {unknown} value
 */
export function fit(schema, root, value) {
  const type = typeOf(schema).replace("integer", "number");
  if (choicesOf(schema)) return choicesOf(schema)?.includes(value) ? 2 : -1;
  if (type === "any") return 0;
  if (type !== typeOfValue(value)) return -1;
  if (!isObject(value)) return 1;
  const known = propertiesOf(schema).filter(([name]) => Object.hasOwn(value, name));
  return 1 + known.length + 1000 * tagsOf(schema, root).filter((tag) => value[tag.name] === tag.value).length;
}
