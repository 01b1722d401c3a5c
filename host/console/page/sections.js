// The page's sections, in the order of the menu. The first is shown when the address names none.

import { approvalsView } from "./approvals.js";
import { flowsView } from "./flows.js";
import { secretsView } from "./secrets.js";
import { serversView } from "./servers.js";
import { sourcesView } from "./sources.js";
import { toolsView } from "./tools.js";
import { tracesView } from "./traces.js";

/** @type {import("./types.js").Section[]} */
export const sections = [
  { id: "tools", title: "Tools", group: "Work", load: toolsView },
  { id: "flows", title: "Flows", group: "Work", load: flowsView },

  { id: "approvals", title: "Approvals", group: "Watch", load: approvalsView },
  { id: "traces", title: "Traces", group: "Watch", load: tracesView },

  { id: "sources", title: "Sources", group: "Set up", load: sourcesView },
  { id: "servers", title: "Servers", group: "Set up", load: serversView },
  { id: "secrets", title: "Secrets", group: "Set up", load: secretsView },
];
