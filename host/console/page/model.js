import { commandLine, h } from "./dom.js";

/**
 * What Chat and the editor show when the console has no model.
 * @param {string} command
 */
export function howToGiveAModel(command) {
  const how = "The console has no model. Start it again with the address of any OpenAI-compatible server, such as:";
  const local =
    "A local server needs no --key. The page cannot choose the model, since it could then send your key elsewhere.";
  return h("div", "stack", h("p", "", how), commandLine(command), h("p", "help", local));
}
