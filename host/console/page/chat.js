// Conversations with an agent over the chosen tools.

import { api, link } from "./api.js";
import { toolChooser } from "./chat-tools.js";
import { turnView } from "./chat-turn.js";
import { edition, poll } from "./connection.js";
import { button, card, confirmButton, count, empty, fill, h, onSubmit, submitOnEnter, trouble } from "./dom.js";
import { draft, keep } from "./drafts.js";
import { howToGiveAModel } from "./model.js";
import { heading, picker } from "./picker.js";
import { go } from "./router.js";

/** @typedef {import("./work.js").ChatHeading} ChatHeading */
/** @typedef {import("./work.js").Choice} Choice */
/** @typedef {import("./work.js").Turn} Turn */

const NEW = "new";
/** In pixels. A reader who is further from the end than this is not scrolled. */
const NEAR_THE_END = 120;

const lastChoice = draft("chat/tools", /** @type {Choice | null} */ (null));

/**
 * @param {string} id `NEW` for a chat that has no message yet.
 * @param {() => Promise<unknown>} listChanged
 */
function conversation(id, listChanged) {
  const [top, transcript, problem] = [h("div"), h("div", "transcript"), h("div", { role: "alert" })];
  const chooser = toolChooser(lastChoice.set);
  const box = submitOnEnter(
    h("textarea", { rows: 1, required: true, placeholder: "Ask something", "aria-label": "Message" }),
  );
  const typed = keep(box, `chat/${id}`);
  const stop = button("Stop", () => api("chat/stop", { name: id }));
  const send = h("button", "primary", "Send");
  const form = onSubmit(h("form", "composer", problem, box, h("div", "actions", send, stop)), submit);
  const element = h("div", "chat", top, chooser.element, transcript, form);
  /** @type {ReturnType<typeof turnView>[]} */
  let turns = [];
  let following = new AbortController();
  let isChosen = false;

  /** @param {boolean} isAnswering */
  function setAnswering(isAnswering) {
    const hadFocus = [send, stop].some((each) => each === document.activeElement);
    [stop.hidden, send.hidden] = [!isAnswering, isAnswering];
    if (hadFocus) box.focus();
  }

  /** @param {() => void} change */
  function stayingAtTheEnd(change) {
    const page = element.closest(".page");
    const isAtEnd = page && page.scrollHeight - page.scrollTop - page.clientHeight < NEAR_THE_END;
    change();
    if (isAtEnd) page.scrollTop = page.scrollHeight;
  }

  function followLastTurn() {
    following.abort();
    following = new AbortController();
    /** @type {number | undefined} */
    let after;
    const receive = (/** @type {Turn | null} */ turn) => {
      after = turn?.version;
      if (turn) stayingAtTheEnd(() => turns.at(-1)?.draw(turn));
      if (turn?.state === "running" || turn?.state === "waiting") return;
      following.abort();
      // Without a turn, it ended between two requests, and the history has it.
      if (turn) setAnswering(false);
      else load().catch(() => {});
    };
    poll("chat/turn", () => ({ chat: id, after }), receive, { signal: following.signal });
  }

  /** @returns {Promise<ChatHeading>} */
  async function load() {
    /** @type {{ heading: ChatHeading, turns: Turn[] }} */
    const chat = await api("chat", { name: id });
    const hasGrown = chat.turns.length !== turns.length;
    const isSameStart = chat.heading.turns === chat.turns.length;
    turns = chat.turns.map((turn, at) => (isSameStart && turns[at]) || turnView(turn.prompt));
    if (hasGrown || !isSameStart) fill(transcript, ...turns.map((turn) => turn.element));
    const isAnswering = chat.turns.at(-1)?.state === "running";
    // The history has only the start of a turn that is going on.
    chat.turns.forEach((turn, at) => (isAnswering && at === turns.length - 1 && !hasGrown) || turns[at].draw(turn));
    setAnswering(isAnswering);
    if (isAnswering) followLastTurn();
    if (hasGrown) requestAnimationFrame(() => element.closest(".page")?.scrollTo({ top: element.scrollHeight }));
    return chat.heading;
  }

  async function submit() {
    if (send.hidden) return;
    fill(problem);
    try {
      /** @type {string} */
      const chat = await api("chat/send", {
        chat: id === NEW ? undefined : id,
        prompt: box.value,
        choice: chooser.value(),
      });
      box.value = "";
      typed.clear();
      if (id === NEW) go(link("chat", chat));
      else await Promise.all([load(), listChanged()]);
    } catch (error) {
      fill(problem, trouble(error));
    }
  }

  setAnswering(false);
  return {
    id,
    element,
    focus: () => box.focus(),
    stop: () => following.abort(),
    /**
     * @param {import("./work.js").Model} model
     * @param {import("./types.js").ToolSummary[]} tools
     */
    async show(model, tools) {
      const stored = id === NEW ? undefined : await load();
      const question = "Delete this chat, and what the model remembers of it? The audit log keeps its calls.";
      const remove =
        stored &&
        confirmButton("Delete", question, () =>
          api("chat/delete", { name: id }).then(() => go(link("chat"), { replace: true })),
        );
      fill(top, heading(model.name ? `${model.name} at ${model.origin}` : "", stored?.title ?? "New chat", "", remove));
      chooser.set(tools, isChosen ? chooser.value() : (stored?.choice ?? lastChoice.get()));
      isChosen = tools.length > 0;
      chooser.element.hidden = form.hidden = !model.name;
      const advice =
        "The model calls the chosen tools under your rules. A call that needs approval waits for you here.";
      if (!stored) fill(transcript, model.name && empty("Ask something", advice));
      if (model.command) top.append(card("No model", null, howToGiveAModel(model.command)));
    },
  };
}

/** @returns {import("./types.js").View} */
export function chatView() {
  const list = picker("chat");
  list.element
    .querySelector(".search")
    ?.after(h("div", "toolbar above-list", h("a", { class: "button", href: link("chat", NEW) }, "New chat")));
  /** @type {ReturnType<typeof conversation> | undefined} */
  let open;
  /** @type {{ edition: number, tools: import("./types.js").ToolSummary[] } | undefined} */
  let listed;

  async function listChats() {
    /** @type {ChatHeading[]} */
    const chats = await api("chats");
    const detail = (/** @type {ChatHeading} */ chat) =>
      `${count(chat.turns, "message")} · ${new Date(chat.updated_ms).toLocaleString()}`;
    list.setItems(
      chats.map((chat) => ({ href: link("chat", chat.id), group: "", label: chat.title, detail: detail(chat) })),
    );
  }

  return {
    element: list.element,
    async show([id = NEW]) {
      const wasTyping = open?.element.contains(document.activeElement);
      if (open?.id !== id) open?.stop();
      const shown = (open = open?.id === id ? open : conversation(id, listChats));
      /** @type {[import("./work.js").Model, void]} */
      const [model] = await Promise.all([api("model"), listChats()]);
      if (model.name && listed?.edition !== edition())
        listed = { edition: edition(), .../** @type {{ tools: [] }} */ (await api("tools")) };
      await shown.show(model, listed?.tools ?? []);
      if (open !== shown) return shown.stop();
      await list.select(link("chat", id), async () => [shown.element]);
      if (wasTyping && !shown.element.contains(document.activeElement)) shown.focus();
    },
    hide: () => open?.stop(),
  };
}
