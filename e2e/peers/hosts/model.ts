// A mock model behind the APIs of Anthropic and OpenAI. It calls the refund tool that its host
// offers, and then repeats the tool's result.
import { createServer } from "node:http";
import type { AddressInfo } from "node:net";
import { json } from "node:stream/consumers";

type Json = Record<string, any>;

const REFUND = JSON.stringify({ customer_id: "cust_123", amount: 2500 });

const isRefund = (tool: Json): boolean => /refund/.test(tool.name ?? "");
const repeat = (result: unknown): string => `The tool said: ${JSON.stringify(result)}`;

/** The events that answer a request to Anthropic's Messages API. */
function messages(request: Json): Json[] {
  const blocks: Json[] = request.messages.flatMap((message: Json) => message.content);
  const result = blocks.find((block) => block.type === "tool_result");
  const tool = result ? undefined : request.tools?.find(isRefund);
  const text = result ? repeat(result.content) : "There is no tool for refunds.";
  const [content_block, delta] = tool
    ? [{ type: "tool_use", id: "toolu_1", name: tool.name, input: {} }, { type: "input_json_delta", partial_json: REFUND }]
    : [{ type: "text", text: "" }, { type: "text_delta", text }];
  const usage = { input_tokens: 1, output_tokens: 1 };
  const id = `msg_${request.messages.length}`;
  return [
    { type: "message_start", message: { id, type: "message", role: "assistant", model: request.model, content: [], usage } },
    { type: "content_block_start", index: 0, content_block },
    { type: "content_block_delta", index: 0, delta },
    { type: "content_block_stop", index: 0 },
    { type: "message_delta", delta: { stop_reason: tool ? "tool_use" : "end_turn" }, usage },
    { type: "message_stop" },
  ];
}

/** The events that answer a request to OpenAI's Responses API, where tools may be grouped in namespaces. */
function responses(request: Json): Json[] {
  const result = request.input.find((item: Json) => item.type === "function_call_output");
  const members = (tool: Json): Json[] => tool.tools?.map((member: Json) => ({ ...member, namespace: tool.name })) ?? [tool];
  const tool = result ? undefined : request.tools?.flatMap(members).find(isRefund);
  const text = result ? repeat(result.output) : "There is no tool for refunds.";
  const item = tool
    ? { type: "function_call", call_id: "call_1", name: tool.name, namespace: tool.namespace, arguments: REFUND }
    : { type: "message", role: "assistant", content: [{ type: "output_text", text }] };
  const response = { id: `resp_${request.input.length}` };
  return [
    { type: "response.created", response },
    { type: "response.output_item.done", item },
    { type: "response.completed", response },
  ];
}

const apis: Record<string, (request: Json) => Json[]> = { "/v1/messages": messages, "/v1/responses": responses };

const server = createServer(async (request, response) => {
  const api = apis[(request.url ?? "").split("?")[0]];
  if (!api || request.method !== "POST") return void response.writeHead(404).end();
  const body = (await json(request)) as Json;
  console.log(JSON.stringify(body));
  response.writeHead(200, { "content-type": "text/event-stream" });
  response.end(api(body).map((event) => `event: ${event.type}\ndata: ${JSON.stringify(event)}\n\n`).join(""));
});
server.listen(0, "127.0.0.1", () => console.log(`127.0.0.1:${(server.address() as AddressInfo).port}`));
