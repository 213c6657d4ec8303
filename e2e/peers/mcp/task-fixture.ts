// The tools that the conformance suite's scenarios for tasks ask for, over stdio. The SDK has no
// server side of that extension, so this speaks JSON-RPC itself.
import { randomUUID } from "node:crypto";
import { createInterface } from "node:readline";

type Json = Record<string, any>;

const TASKS = "io.modelcontextprotocol/tasks";
const ONLY_AS_TASK = ["failing_job", "test_tool_with_task"];

const say = (text: string) => ({ resultType: "complete", content: [{ type: "text", text }] });
const completed = (result: Json) => ({ status: "completed", result });
const question = {
  method: "elicitation/create",
  params: { message: "Please answer", requestedSchema: { type: "object", properties: { name: { type: "string" } } } },
};

const tasks = new Map<string, Json>();

function find(taskId: string): Json {
  const task = tasks.get(taskId);
  if (!task) throw { code: -32602, message: "no such task" };
  return task;
}

/** Gives a task its `outcome`, unless it has ended already. */
function end(task: Json, outcome: Json): void {
  if (!["working", "input_required"].includes(task.status)) return;
  Object.assign(task, { inputRequests: undefined, lastUpdatedAt: new Date().toISOString() }, outcome);
}

function start(prepare: (task: Json) => void): Json {
  const now = new Date().toISOString();
  const task = { taskId: randomUUID(), status: "working", createdAt: now, lastUpdatedAt: now, ttlMs: 600_000, pollIntervalMs: 100 };
  const created = { resultType: "task", ...task };
  tasks.set(task.taskId, task);
  prepare(task);
  return created;
}

const after = (seconds: number, outcome: Json) => start((task) => setTimeout(end, seconds * 1000, task, outcome).unref());
const asking = (inputRequests: Json) => start((task) => Object.assign(task, { status: "input_required", inputRequests }));

const tools: Record<string, (params: Json, hasTasks: boolean) => Json> = {
  greet: (params) => say(`Hello, ${params.arguments.name}!`),
  slow_compute: ({ arguments: { seconds } }, hasTasks) =>
    hasTasks && seconds ? after(seconds, completed(say("done"))) : say("done"),
  failing_job: () => after(1, completed({ ...say("failed"), isError: true })),
  protocol_error_job: () => after(0, { status: "failed", error: { code: -32603, message: "broken" } }),
  confirm_delete: () => asking({ confirm: question }),
  multi_input: () => asking({ first: question, second: question }),
  test_tool_with_task: ({ inputResponses }) =>
    inputResponses
      ? after(0, completed(say(JSON.stringify(inputResponses))))
      : { resultType: "input_required", inputRequests: { user_name: question } },
};

const methods: Record<string, (params: Json) => Json | void> = {
  "server/discover": () => ({ supportedVersions: ["2026-07-28"], capabilities: { tools: {}, extensions: { [TASKS]: {} } } }),
  "tools/list": () => ({ tools: Object.keys(tools).map((name) => ({ name, description: name, inputSchema: { type: "object" } })) }),
  "tools/call": (params) => {
    const hasTasks = TASKS in (params._meta["io.modelcontextprotocol/clientCapabilities"].extensions ?? {});
    if (hasTasks || !ONLY_AS_TASK.includes(params.name)) return tools[params.name](params, hasTasks);
    throw { code: -32021, message: "this runs only as a task", data: { requiredCapabilities: { extensions: { [TASKS]: {} } } } };
  },
  "tasks/get": ({ taskId }) => find(taskId),
  "tasks/cancel": ({ taskId }) => end(find(taskId), { status: "cancelled" }),
  "tasks/update": ({ taskId, inputResponses }) => {
    const task = find(taskId);
    if (task.status !== "input_required") return;
    for (const key of Object.keys(inputResponses)) delete task.inputRequests[key];
    if (!Object.keys(task.inputRequests).length) end(task, completed(say("thank you")));
  },
};

function answer({ method, params }: Json): Json {
  if (!(method in methods)) return { error: { code: -32601, message: "unknown method" } };
  try {
    return { result: { resultType: "complete", ...methods[method](params) } };
  } catch (error) {
    return { error };
  }
}

for await (const line of createInterface(process.stdin)) {
  const request = JSON.parse(line);
  if ("id" in request) console.log(JSON.stringify({ jsonrpc: "2.0", id: request.id, ...answer(request) }));
}
