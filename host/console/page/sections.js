// The page's sections, in the order of the menu. The first is shown when the address names none.

import { activityView } from "./activity.js";
import { approvalsView, followApprovals } from "./approvals.js";
import { chatView } from "./chat.js";
import { editorView } from "./editor.js";
import { flowsView } from "./flows.js";
import { runsView } from "./journal.js";
import { marketView } from "./market.js";
import { secretsView } from "./secrets.js";
import { serversView } from "./servers.js";
import { sourcesView } from "./sources.js";
import { toolsView } from "./tools.js";
import { tracesView } from "./traces.js";

/** @type {import("./types.js").Section[]} */
export const sections = [
  { id: "tools", title: "Tools", group: "Work", load: toolsView },
  { id: "flows", title: "Flows", group: "Work", load: flowsView },
  { id: "editor", title: "Editor", group: "Work", load: editorView },
  { id: "chat", title: "Chat", group: "Work", load: chatView },

  { id: "activity", title: "Activity", group: "Watch", load: activityView },
  { id: "approvals", title: "Approvals", group: "Watch", load: approvalsView, start: followApprovals },
  { id: "runs", title: "Runs", group: "Watch", load: runsView },
  { id: "traces", title: "Traces", group: "Watch", load: tracesView },

  { id: "marketplace", title: "Marketplace", group: "Set up", load: marketView },
  { id: "sources", title: "Sources", group: "Set up", load: sourcesView },
  { id: "servers", title: "Servers", group: "Set up", load: serversView },
  { id: "secrets", title: "Secrets", group: "Set up", load: secretsView },
];
