// The sources that the console is started on: a pack for a shop, and a description of an API that is granted nothing.

/** @param {string} operationId @param {string} summary */
export const operation = (operationId, summary, more = {}) => ({
  operationId,
  summary,
  responses: { 200: { description: "OK" } },
  ...more,
});

/** @param {string} url @param {object} paths */
export const description = (url, paths, more = {}) => ({
  openapi: "3.0.3",
  info: { title: "API", version: "1" },
  servers: [{ url }],
  paths,
  ...more,
});

/** @param {string} origin */
export function inventory(origin) {
  const sku = { type: "string", description: "The product's stock code." };
  const properties = {
    sku,
    quantity: { type: "integer", description: "How many to order." },
    shipping: { type: "string", enum: ["standard", "express"] },
    address: { type: "object", properties: { city: { type: "string" }, floor: { type: "integer", minimum: 0 } } },
    tags: { type: "array", items: { type: "string" } },
  };
  const requestBody = {
    required: true,
    content: { "application/json": { schema: { type: "object", required: ["sku", "quantity"], properties } } },
  };
  const parameters = [{ name: "sku", in: "path", required: true, schema: sku }];
  const paths = {
    "/stock/{sku}": { get: operation("get_stock", "How many of a product are left, and where.", { parameters }) },
    "/orders": { post: operation("create_order", "Order more of a product from its supplier.", { requestBody }) },
    "/account": { get: operation("get_account", "The account that the key belongs to.") },
  };
  const securitySchemes = { ApiKey: { type: "apiKey", in: "header", name: "X-Api-Key" } };
  return description(origin, paths, { components: { securitySchemes }, security: [{ ApiKey: [] }] });
}

/**
 * Its origin is never granted, so nothing is sent there.
 * @param {string} origin
 * @param {number} length
 */
export function reports(origin, length) {
  const path = (/** @type {number} */ n) => [
    `/reports/${n}`,
    { get: operation(`report_${n}`, `Sales in region ${n}.`) },
  ];
  return description(
    origin.replace("127.0.0.1", "localhost"),
    Object.fromEntries(Array.from({ length }, (_, n) => path(n))),
  );
}

/** @param {string} action @param {object} args */
const exec = (action, args) => ({ "mcp.exec": { component: "inventory", action, args } });

/** @param {string} text */
const say = (text) => ({ "templating.handlebars": { text }, routing: "out" });

const restock = {
  id: "restock",
  type: "job",
  description: "Checks a product's stock, and orders more if it is low.",
  nodes: {
    ask: { "qa.process": { questions: [{ id: "sku", prompt: "Which product?" }] }, routing: [{ to: "stock" }] },
    stock: {
      ...exec("get_stock", { sku: "in.sku" }),
      routing: [{ condition: "stock.payload.in_stock < stock.payload.reorder_at", to: "order" }, { to: "enough" }],
    },
    order: { ...exec("create_order", { sku: "in.sku", quantity: 20 }), routing: [{ to: "report" }] },
    enough: say("There are enough."),
    report: say(
      "{{stock.payload.in_stock}} left in {{stock.payload.warehouse}}.\nOrdered 20 more, due in {{order.payload.eta_days}} days.",
    ),
  },
};

/**
 * Returns the arguments for `greentic console`.
 * @param {(path: string, value: unknown) => void} write
 * @param {string} origin
 */
export function writeSources(write, origin) {
  const agent = { endpoint: origin, model: "scripted", prompt: "in.question", tools: ["inventory__get_stock"] };
  const assistant = { id: "assistant", type: "job", nodes: { answer: { agent, routing: "out" } } };
  write("shop/inventory.json", inventory(origin));
  write("shop/restock.ygtc", restock);
  write("shop/assistant.ygtc", assistant);
  write("shop/pack.yaml", {
    pack_id: "shop",
    version: "1.2.0",
    components: [{ id: "inventory", spec: "inventory.json" }],
    flows: ["restock", "assistant"].map((id) => ({ id, file: `${id}.ygtc` })),
  });
  write("reports.json", reports(origin, 3));
  write("bindings.yaml", {
    network: { allow: [origin] },
    rules: [{ tools: "*create_order", when: "args.sku == 'piano'", then: "ask", reason: "Pianos are dear." }],
    components: { inventory: { secrets: { ApiKey: { store: "shop" } } } },
  });
  return ["shop", "reports.json", "--bindings", "bindings.yaml"];
}
