// Says that the console has stopped or does not take this tab's token, and takes its new address.

import { onState, probe } from "./connection.js";
import { fill, h, onSubmit, withCode } from "./dom.js";
import { adoptPasted } from "./token.js";

const WORDS = {
  stopped: [
    "The console has stopped.",
    "What you typed is kept. Start it again, and paste the address that it prints.",
  ],
  locked: [
    "This tab needs the console's address.",
    "Its token is new at each start. Open or paste the address that `greentic console` printed.",
  ],
};

export function banner() {
  const words = h("p", { role: "alert" });
  const mistake = h("p", { class: "mistake", role: "alert" });
  const address = h("input", {
    "aria-label": "The console's address",
    placeholder: "http://127.0.0.1:PORT/#token=…",
    autocomplete: "off",
    spellcheck: "false",
  });
  const form = onSubmit(h("form", "", address, h("button", "primary", "Connect"), mistake), async () => {
    try {
      await adoptPasted(address.value);
      await probe();
    } catch (error) {
      fill(mistake, /** @type {Error} */ (error).message);
    }
  });
  const element = h("section", { class: "banner", "aria-label": "Connection" }, words, form);
  onState((state) => {
    element.hidden = state === "live" || state === "connecting";
    fill(mistake);
    if (state === "stopped" || state === "locked")
      fill(words, h("b", "", WORDS[state][0]), " ", ...withCode(WORDS[state][1]));
    else form.reset();
  });
  return element;
}
