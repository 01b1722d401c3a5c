// Starts the page. `sections.js` lists what it shows.

import { banner } from "./banner.js";
import { onChange } from "./connection.js";
import { ignoreRepeatedPresses } from "./dom.js";
import { drawFrame } from "./frame.js";
import { showRoute, startRouter } from "./router.js";
import { follow } from "./runs.js";
import { sections } from "./sections.js";
import { adoptAddress } from "./token.js";

ignoreRepeatedPresses();
const frame = drawFrame(sections, banner());
await adoptAddress();
startRouter(sections, frame);
addEventListener("hashchange", () => adoptAddress().then(showRoute));
onChange(showRoute);
showRoute();
follow();
sections.forEach((section) => section.start?.());

addEventListener("keydown", (event) => {
  const isTyping = event.target instanceof Element && event.target.matches("input, textarea, select");
  const search = frame.main.querySelector("input[type=search]");
  if (event.key === "/" && !isTyping && search instanceof HTMLElement) {
    event.preventDefault();
    search.focus();
  }
});
