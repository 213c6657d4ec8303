// The tools, resources and prompts that the conformance suite asks for, on the official SDK, over stdio.
import { setTimeout as sleep } from "node:timers/promises";
import { ResourceNotFoundError, Server, type ServerContext, type Tool } from "@modelcontextprotocol/server";
import { serveStdio } from "@modelcontextprotocol/server/stdio";

type Handler = (context: ServerContext, server: Server) => object | Promise<object>;

const text = (value: string) => ({ type: "text", text: value });
const say = (value: string) => ({ content: [text(value)] });
const image = { type: "image", data: "iVBORw0KGgo=", mimeType: "image/png" };
const resource = { type: "resource", resource: { uri: "test://r", mimeType: "text/plain", text: "r" } };

const form = (properties: object) => ({
  method: "elicitation/create",
  params: { message: "Please answer", requestedSchema: { type: "object", properties } },
});
const name = form({ name: { type: "string" } });
const sample = {
  method: "sampling/createMessage",
  params: { messages: [{ role: "user", content: text("Say something") }], maxTokens: 10 },
};
const roots = { method: "roots/list", params: {} };
const titled = [{ const: "a", title: "A" }];

/** Asks one round of questions after another, and then repeats the last answers. */
function asks(...rounds: Record<string, object>[]): Handler {
  return ({ mcpReq }) => {
    const asked = Number(mcpReq.requestState() ?? 0);
    const answers = mcpReq.inputResponses ?? {};
    const round = Object.keys(rounds[asked]).every((key) => key in answers) ? asked + 1 : asked;
    return round < rounds.length
      ? { resultType: "input_required", inputRequests: rounds[round], requestState: String(round) }
      : say(`state-ok ${JSON.stringify(answers)}`);
  };
}

async function logs({ mcpReq }: ServerContext): Promise<object> {
  for (const step of ["started", "working", "completed"]) await mcpReq.log("info", step);
  return say("done");
}

let changes = 0;

const handlers: Record<string, Handler> = {
  test_simple_text: () => say("This is a simple text response for testing."),
  test_logging_tool: logs,
  test_tool_with_logging: logs,
  test_image_content: () => ({ content: [image] }),
  test_audio_content: () => ({ content: [{ type: "audio", data: "UklGRg==", mimeType: "audio/wav" }] }),
  test_embedded_resource: () => ({ content: [resource] }),
  test_multiple_content_types: () => ({ content: [text("three"), image, resource] }),
  test_error_handling: () => ({ ...say("This tool always fails"), isError: true }),
  test_custom_headers: () => say("done"),
  json_schema_2020_12_tool: () => say("done"),
  test_tool_with_progress: async ({ mcpReq }) => {
    const progressToken = mcpReq._meta?.progressToken;
    for (const progress of progressToken === undefined ? [] : [0, 50, 100]) {
      await mcpReq.notify({ method: "notifications/progress", params: { progressToken, progress, total: 100 } });
      await sleep(50);
    }
    return say("done");
  },
  test_trigger_tool_change: async (_, server) => {
    changes += 1;
    await server.sendToolListChanged();
    return say("changed");
  },
  test_trigger_prompt_change: async (_, server) => {
    changes += 1;
    await server.sendPromptListChanged();
    return say("changed");
  },
  test_sampling: asks({ answer: sample }),
  test_missing_capability: asks({ answer: sample }),
  test_elicitation: asks({ user: form({ username: { type: "string" }, email: { type: "string" } }) }),
  test_streaming_elicitation: asks({ user_name: name }),
  test_elicitation_sep1034_defaults: asks({
    defaults: form({
      name: { type: "string", default: "John Doe" },
      age: { type: "integer", default: 30 },
      score: { type: "number", default: 95.5 },
      status: { type: "string", enum: ["active", "inactive", "pending"], default: "active" },
      verified: { type: "boolean", default: true },
    }),
  }),
  test_elicitation_sep1330_enums: asks({
    enums: form({
      untitledSingle: { type: "string", enum: ["a"] },
      titledSingle: { type: "string", oneOf: titled },
      legacyEnum: { type: "string", enum: ["a"], enumNames: ["A"] },
      untitledMulti: { type: "array", items: { type: "string", enum: ["a"] } },
      titledMulti: { type: "array", items: { anyOf: titled } },
    }),
  }),
  test_input_required_result_elicitation: asks({ user_name: name }),
  test_input_required_result_sampling: asks({ capital_question: sample }),
  test_input_required_result_capabilities: asks({ answer: sample }),
  test_input_required_result_list_roots: asks({ client_roots: roots }),
  test_input_required_result_request_state: asks({ confirm: form({ ok: { type: "boolean" } }) }),
  test_input_required_result_tampered_state: asks({ confirm: form({ ok: { type: "boolean" } }) }),
  test_input_required_result_multiple_inputs: asks({ user_name: name, greeting: sample, client_roots: roots }),
  test_input_required_result_multi_round: asks({ step1: name }, { step2: form({ color: { type: "string" } }) }),
};

const schemas: Record<string, object> = {
  test_custom_headers: { properties: { region: { type: "string", "x-mcp-header": "Region" } } },
  json_schema_2020_12_tool: {
    $schema: "https://json-schema.org/draft/2020-12/schema",
    $defs: { address: { $anchor: "addressDef", type: "object" } },
    properties: { address: { $ref: "#/$defs/address" }, phone: {}, email: {} },
    allOf: [{ anyOf: [{ required: ["phone"] }, { required: ["email"] }] }],
    if: { required: ["address"] },
    then: { required: ["phone"] },
    else: { required: ["email"] },
    additionalProperties: false,
  },
};

function define(tool: string): Tool {
  return { name: tool, description: `Revision ${changes}`, inputSchema: { type: "object", ...schemas[tool] } };
}

const prompt = (content: object) => ({ messages: [{ role: "user", content }] });

const prompts: Record<string, (args: Record<string, string>, context: ServerContext) => object> = {
  test_simple_prompt: () => prompt(text("A simple prompt")),
  test_prompt_with_arguments: ({ arg1, arg2 }) => prompt(text(`A prompt with ${arg1} and ${arg2}`)),
  test_prompt_with_embedded_resource: () => prompt(resource),
  test_prompt_with_image: () => prompt(image),
  test_input_required_result_prompt: (_, { mcpReq }) =>
    mcpReq.inputResponses ? prompt(text("Thank you")) : { resultType: "input_required", inputRequests: { name } },
};

const resources: Record<string, object> = {
  "test://static-text": { mimeType: "text/plain", text: "A static text" },
  "test://static-binary": { mimeType: image.mimeType, blob: image.data },
  "test://watched-resource": { mimeType: "text/plain", text: "A watched text" },
};

function read(uri: string): object {
  const id = uri.match(/^test:\/\/template\/(\w+)\/data$/)?.[1];
  const content = id ? { mimeType: "text/plain", text: `The data of ${id}` } : resources[uri];
  if (!content) throw new ResourceNotFoundError(uri);
  return { contents: [{ uri, ...content }] };
}

const capabilities = {
  tools: { listChanged: true },
  prompts: { listChanged: true },
  resources: { subscribe: true },
  completions: {},
  logging: {},
};

serveStdio(() => {
  const server = new Server({ name: "fixture", version: "1" }, { capabilities });
  server.setRequestHandler("tools/list", () => ({ tools: Object.keys(handlers).map(define) }));
  server.setRequestHandler("tools/call", ({ params }, context) => handlers[params.name](context, server) as never);
  server.setRequestHandler("prompts/list", () => ({
    prompts: Object.keys(prompts).map((name) => ({ name, description: `Revision ${changes}` })),
  }));
  server.setRequestHandler("prompts/get", ({ params }, context) => prompts[params.name](params.arguments ?? {}, context) as never);
  server.setRequestHandler("completion/complete", () => ({ completion: { values: ["paris", "park"] } }));
  server.setRequestHandler("resources/list", () => ({ resources: Object.keys(resources).map((uri) => ({ uri, name: uri })) }));
  server.setRequestHandler("resources/templates/list", () => ({
    resourceTemplates: [{ uriTemplate: "test://template/{id}/data", name: "data" }],
  }));
  server.setRequestHandler("resources/read", ({ params }) => read(params.uri) as never);
  server.setRequestHandler("resources/subscribe", () => ({}));
  server.setRequestHandler("resources/unsubscribe", () => ({}));
  return server;
});
