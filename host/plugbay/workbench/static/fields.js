// The controls for one JSON Schema. Each `read`s as JSON text, or as undefined for "absent".
// No value passes through a JavaScript number, so what is typed is what is sent.

import { button, fill, h, isObject, newId, select, textBox } from "./dom.js";

const NUMBER = /^-?(0|[1-9]\d*)(\.\d+)?([eE][+-]?\d+)?$/;
const DEEPEST = 6;
const LIMITS = { minimum: "at least", maximum: "at most", format: "format", pattern: "matching" };

const json = (value) => JSON.stringify(value);
const isBlank = (made) => made.isEmpty?.() ?? made.input?.value === "";
const indented = (lines) => `\n  ${lines.join(",\n").replaceAll("\n", "\n  ")}\n`;

/** `place` has the `root` schema, the `path` to here, and a `budget` of controls still to spend. */
export function control(given, place) {
  const schema = resolved(given, place.root);
  const size = Math.max(schema.enum?.length ?? 0, Object.keys(schema.properties ?? {}).length);
  if (place.budget.left-- <= size || place.path.length > DEEPEST) return rawJson(schema, place);
  if ("const" in schema || Array.isArray(schema.enum)) {
    return choice("const" in schema ? [schema.const] : schema.enum);
  }
  const variants = variantsOf(schema);
  if (variants) return union(variants, place);
  if (schema.type === "boolean") return choice([true, false]);
  if (schema.type === "null") return { element: h("code", "null"), read: () => "null" };
  if (schema.type === "string") return string(schema);
  if (schema.type === "integer" || schema.type === "number") return number(schema, place);
  if (schema.type === "array" && isObject(schema.items)) return list(schema, place);
  const hasFields = isObject(schema.properties) && [undefined, "object"].includes(schema.type);
  return hasFields ? object(schema, place) : rawJson(schema, place);
}

function resolved(schema, root, hops = 0) {
  if (!isObject(schema)) return {};
  const { $ref, ...rest } = schema;
  if (typeof $ref !== "string" || !/^#(\/|$)/.test($ref) || hops > DEEPEST) return schema;
  const steps = $ref.split("/").slice(1);
  const found = steps.reduce((at, s) => at?.[s.replaceAll("~1", "/").replaceAll("~0", "~")], root);
  return { ...resolved(found, root, hops + 1), ...rest };
}

function variantsOf(schema) {
  if (Array.isArray(schema.type)) return schema.type.map((type) => ({ ...schema, type }));
  return schema.properties || schema.type ? null : (schema.anyOf ?? schema.oneOf);
}

const typeName = (schema) =>
  [schema.type ?? variantsOf(schema)?.map((each) => each.type ?? "value") ?? []]
    .flat()
    .join(" or ");

const placeholder = (schema) => "default" in schema && `default: ${json(schema.default)}`;

function refuse(input, place, what) {
  input.focus();
  throw { message: `/${place.path.join("/")}: ${what}` };
}

function choice(values) {
  const areWords = values.every((value) => typeof value === "string" && /^\S+( \S+)*$/.test(value));
  const shown = areWords ? values : values.map(json);
  const element = select([["", "—"], ...values.map((value, at) => [json(value), shown[at]])]);
  return { element, input: element, read: () => element.value || undefined };
}

function string(schema) {
  const element = textBox({ placeholder: placeholder(schema), spellcheck: "false" });
  const isEmpty = () => !element.value;
  return { element, input: element, isEmpty, read: () => json(element.value) };
}

function number(schema, place) {
  const element = h("input", { placeholder: placeholder(schema), autocomplete: "off" });
  function read() {
    const text = element.value.trim();
    if (text && !NUMBER.test(text)) refuse(element, place, `${text} is not a JSON number.`);
    return text || undefined;
  }
  return { element, input: element, read };
}

function rawJson(schema, place) {
  const element = h("textarea.code", { rows: 2, placeholder: placeholder(schema) || "JSON" });
  function read() {
    if (!element.value.trim()) return undefined;
    try {
      JSON.parse(element.value);
    } catch (error) {
      refuse(element, place, `this is not JSON. ${error.message}`);
    }
    return element.value.trim();
  }
  return { element, input: element, read };
}

function union(variants, place) {
  const schemas = variants.map((each) => resolved(each, place.root));
  const names = schemas.map((each, at) => [at, each.title ?? (typeName(each) || `kind ${at + 1}`)]);
  const name = place.path.at(-1) ?? "it";
  const kind = select(names, { "aria-label": `Type of ${name}`, onchange: () => show() });
  const slot = h("div.grow");
  let chosen;
  function show() {
    chosen = control(schemas[kind.value], place);
    chosen.input?.setAttribute("aria-label", name);
    fill(slot, chosen.element);
  }
  show();
  const isEmpty = () => isBlank(chosen);
  return { element: h("div.row.top", slot, kind), isEmpty, read: () => chosen.read() };
}

function list(schema, place) {
  const items = [];
  const rows = h("div.stack");
  const name = place.path.at(-1) ?? "the list";
  const changed = () => rows.dispatchEvent(new Event("input", { bubbles: true }));
  const adding = button("Add", add, "", { "aria-label": `Add to ${name}` });
  function add() {
    const within = { ...place, path: [...place.path, items.length], budget: { left: 200 } };
    const item = control(schema.prefixItems?.[items.length] ?? schema.items, within);
    const row = h("div.row.top", h("div.grow", item.element), button("Remove", remove, "pb-quiet"));
    function remove() {
      items.splice(items.indexOf(item), 1);
      row.remove();
      adding.focus();
      changed();
    }
    item.input?.setAttribute("aria-label", `${name} ${items.length + 1}`);
    items.push(item);
    rows.append(row);
    row.querySelector("input, textarea, select")?.focus();
    changed();
  }
  function read() {
    const texts = items.map((item, at) => {
      return item.read() ?? refuse(item.input ?? adding, place, `item ${at + 1} is empty.`);
    });
    return texts.length ? `[${indented(texts)}]` : "[]";
  }
  return { element: h("div.stack", rows, h("div", adding)), isEmpty: () => !items.length, read };
}

function object(schema, place) {
  const members = Object.entries(schema.properties).map(([name, each]) => {
    const within = { ...place, path: [...place.path, name] };
    return member(name, resolved(each, place.root), schema.required?.includes?.(name), within);
  });
  function read() {
    const lines = members.map((each) => each.read()).filter(Boolean);
    return lines.length ? `{${indented(lines)}}` : "{}";
  }
  const element = h(
    "div.members",
    members.map((each) => each.element),
  );
  return { element, read, isEmpty: () => members.every((each) => each.isEmpty()) };
}

/** An optional "", [] or {} looks like nothing at all, so a box says whether it is sent. */
function member(name, schema, isRequired, place) {
  const inner = control(schema, place);
  const id = newId();
  inner.input?.setAttribute("id", id);
  const needsBox = !isRequired && !(inner.input && !inner.isEmpty);
  const box = needsBox && h("input", { type: "checkbox", "aria-label": `Send ${name}` });
  for (const event of box ? ["input", "change"] : []) {
    inner.element.addEventListener(event, () => (box.checked = !isBlank(inner)));
  }
  const head = h(
    "div.row",
    h("label", { for: inner.input && id }, typeof schema.title === "string" ? schema.title : name),
    h("span.help.grow", [typeName(schema), isRequired && "required"].filter(Boolean).join(", ")),
    box && h("label.help.row", box, "send"),
  );
  function read() {
    const text = box && !box.checked ? undefined : inner.read();
    return text && `${json(name)}: ${text}`;
  }
  const group = inner.input ? {} : { role: "group", "aria-label": name };
  const help = helpFor(schema);
  const element = h("div.field", group, head, inner.element, help && h("p.help", help));
  return { element, read, isEmpty: () => (box ? !box.checked : isBlank(inner)) };
}

function helpFor(schema) {
  const limits = Object.keys(LIMITS).filter((key) => key in schema);
  const said = limits
    .map((key) => `${LIMITS[key]} ${key === "pattern" ? schema[key] : json(schema[key])}`)
    .join(", ");
  return [schema.description, said].filter(Boolean).join(" · ");
}
