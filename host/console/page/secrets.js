import { api, link } from "./api.js";
import { ago, card, confirmButton, empty, fill, h, notice, onSubmit, table, toast, trouble } from "./dom.js";
import { keep } from "./drafts.js";
import { controlOf, secretField, textField } from "./fields.js";
import { heading } from "./picker.js";
import { go } from "./router.js";

/**
 * @param {import("./types.js").StoredSecret} secret
 * @param {() => Promise<void>} removed
 */
function secretRow({ name, kind, updated, users }, removed) {
  const use = users.length > 0 ? ` It is used by ${users.join(", ")}.` : "";
  const remove = confirmButton(
    "Remove",
    `Remove the secret ${name}? Its value cannot be recovered.${use}`,
    async () => {
      await api("secret/remove", { name });
      toast(`Removed ${name}.`);
      await removed();
    },
  );
  const replace = h("a", { class: "button", href: link("secrets", name), "aria-label": `Replace ${name}` }, "Replace");
  remove.ariaLabel = `Remove ${name}`;
  const actions = h("div", "aside", kind === "value" && replace, remove);
  return [h("code", "", `store:${name}`), kind, users.join(", ") || "–", ago(Date.parse(updated)), actions];
}

/** @returns {import("./types.js").View} `#/secrets/NAME` starts the form with that name. */
export function secretsView() {
  const [list, outcome] = [h("div"), h("div", { role: "status" })];
  const fields = h(
    "div",
    "fields row",
    textField("Name", { name: "name", required: true, placeholder: "weather" }, "A secret of this name is replaced."),
    secretField("Value", { name: "value", required: true }, "It may have several lines, and is never shown again."),
  );
  const form = h(
    "form",
    "",
    card("Set a secret", null, fields, h("div", "actions", h("button", "primary", "Set")), outcome),
  );
  const [name, value] = [controlOf(form, "name"), controlOf(form, "value")];
  const typedName = keep(name, "secrets/name");
  /** @type {string | undefined} */
  let named;

  async function drawList() {
    /** @type {import("./types.js").StoredSecret[]} */
    const secrets = await api("secrets");
    const rows = secrets.map((secret) => secretRow(secret, drawList));
    const none = empty("The store is empty", "Set a key here, and grant it to a component as store:NAME.");
    fill(list, rows.length > 0 ? table(["Use it as", "Kind", "Used by", "Set", "Actions"], rows) : none);
  }

  onSubmit(form, async () => {
    try {
      await api("secret/set", { name: name.value, value: value.value });
    } catch (error) {
      return void fill(outcome, trouble(error));
    }
    fill(outcome, notice("good", `Stored ${name.value}.`));
    form.reset();
    typedName.clear();
    if (named) go(link("secrets"), { replace: true });
    else await drawList();
  });

  const top = heading(
    "",
    "Secrets",
    "Values are encrypted and write-only. A component gets one only through a grant that names it.",
  );
  return {
    element: h("div", "page narrow", top, card("Stored secrets", null, list), form),
    show([wanted]) {
      if (wanted && wanted !== named) {
        name.value = wanted;
        value.focus();
      }
      named = wanted;
      return drawList();
    },
  };
}
