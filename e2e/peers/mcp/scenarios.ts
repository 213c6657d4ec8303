// What a client does with each published server. The assertions hold with and without a gateway,
// so two runs cannot be equal merely because both went wrong.
import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { mkdirSync, writeFileSync } from "node:fs";
import { gunzipSync } from "node:zlib";
import { type Json, type Recorder, until } from "./recorder.ts";

/** `directory` is the callers' root, and starts empty. `pages` is the origin of a site to browse. */
export type Context = { callers: Recorder[]; directory: string; pages: string };
type Scenario = (context: Context) => Promise<void>;

function shows(answer: Json, text: string): void {
  const json = JSON.stringify(answer);
  assert(!answer.isError && json.includes(text), `expected ${text} in ${json}`);
}

function fails(answer: Json, text: string): void {
  assert(answer.isError, `expected a failure, but got ${JSON.stringify(answer)}`);
  shows(answer.content, text);
}

async function everythingTools({ callers: [ada] }: Context): Promise<void> {
  shows(await ada.call("echo", { message: "Zürich 🏔" }), "Echo: Zürich 🏔");
  shows(await ada.call("get-sum", { a: 0.1, b: 2 }), "2.1");
  fails(await ada.call("get-sum", { a: "one" }), "validation");
  shows(await ada.call("get-tiny-image"), "image/png");
  shows(await ada.call("get-annotated-message", { messageType: "error", includeImage: true }), "audience");
  shows(await ada.call("get-structured-content", { location: "Chicago" }), "structuredContent");
  const progress = { _meta: { progressToken: "long" } };
  shows(await ada.call("trigger-long-running-operation", { duration: 0.4, steps: 2 }, progress), "completed");
  await ada.notified("notifications/progress", '"progress":1');
  await ada.notified("notifications/progress", '"progress":2');
}

async function everythingResources({ callers: [ada] }: Context): Promise<void> {
  const document = "demo://resource/static/document/features.md";
  shows(await ada.request("resources/read", { uri: document }), "text/markdown");
  shows(await ada.request("resources/read", { uri: "demo://resource/dynamic/text/7" }), "Resource 7");
  shows(await ada.call("get-resource-reference", { resourceType: "Text", resourceId: 3 }), "Resource 3");
  shows(await ada.call("get-resource-links", { count: 2 }), "resource_link");
  const ref = { type: "ref/resource", uri: "demo://resource/dynamic/text/{resourceId}" };
  shows(await ada.request("completion/complete", { ref, argument: { name: "resourceId", value: "4" } }), '["4"]');

  // This link leads to a resource that exists only in the caller's session, and matches no template.
  const { content } = await ada.call("gzip-file-as-resource", { name: "note.gz", data: "data:text/plain,a%20note" });
  const { contents } = await ada.request("resources/read", { uri: content[0].uri });
  assert.equal(gunzipSync(Buffer.from(contents[0].blob, "base64")).toString(), "a note");

  const unsubscribe = await ada.subscribe(document);
  shows(await ada.call("toggle-subscriber-updates"), "Started");
  await ada.notified("notifications/resources/updated", document);
  shows(await ada.call("toggle-subscriber-updates"), "Stopped");
  await unsubscribe();
}

async function everythingPrompts({ callers: [ada] }: Context): Promise<void> {
  const get = (name: string, args?: Json) => ada.request("prompts/get", { name, arguments: args });
  shows(await get("simple-prompt"), "simple prompt");
  shows(await get("args-prompt", { city: "Zürich" }), "Zürich");
  shows(await get("resource-prompt", { resourceType: "Text", resourceId: "5" }), "Resource 5");
  const completion = {
    ref: { type: "ref/prompt", name: "completable-prompt" },
    argument: { name: "name", value: "A" },
    context: { arguments: { department: "Engineering" } },
  };
  shows(await ada.request("completion/complete", completion), "Alice");
}

async function everythingErrors({ callers: [ada] }: Context): Promise<void> {
  assert.match((await ada.refused("resources/read", { uri: "demo://resource/none" })).message, /not found/);
  assert.match((await ada.refused("prompts/get", { name: "args-prompt", arguments: {} })).message, /Invalid arguments/);
}

async function everythingLogs({ callers: [ada] }: Context): Promise<void> {
  // The server logs each subscription and its end at the level info. Its other messages are random.
  const uri = "demo://resource/dynamic/text/9";
  await ada.request("logging/setLevel", { level: "info" });
  const unsubscribe = await ada.subscribe(uri);
  await ada.notified("notifications/message", `Subscribe Resource request for URI: ${uri}`);
  await unsubscribe();
  await ada.notified("notifications/message", `Unsubscribe Resource request: ${uri}`);
}

async function everythingForm({ callers: [ada] }: Context): Promise<void> {
  shows(await ada.call("trigger-elicitation-request"), "Name: Ada");
}

async function everythingQuestions({ callers: [ada], directory }: Context): Promise<void> {
  shows(await ada.call("trigger-sampling-request", { prompt: "Say something" }), "A sampled answer");
  shows(await ada.call("get-roots-list"), directory);
  const link = { url: "https://login.example.com/", elicitationId: "sign-in" };
  shows(await ada.call("trigger-url-elicitation", link), "User completed");
  const params = { name: "trigger-url-elicitation", arguments: { ...link, errorPath: true } };
  assert.equal((await ada.refused("tools/call", params)).code, -32042);
}

async function everythingTasks({ callers: [ada] }: Context): Promise<void> {
  const start = async (args: Json) => {
    const { task } = await ada.call("simulate-research-query", args, { task: { ttl: 60_000 } });
    return { taskId: task.taskId };
  };
  const asking = await start({ topic: "python", ambiguous: true });
  await until("the task asks", async () => (await ada.poll("tasks/get", asking)).status === "input_required");
  await ada.notified("notifications/tasks/status", "input_required");
  shows(await ada.request("tasks/result", asking), "python (snake)");
  shows(await ada.request("tasks/get", asking), "completed");
  shows(await ada.request("tasks/list"), asking.taskId);
  shows(await ada.request("tasks/cancel", await start({ topic: "tides" })), "cancelled");
}

/** The server applies new roots in the background. */
async function untilAllowed(caller: Recorder, path: string): Promise<void> {
  await until(`${path} is allowed`, async () => {
    const { content } = await caller.poll("tools/call", { name: "list_allowed_directories", arguments: {} });
    return content[0].text.endsWith(path);
  });
}

/** Two clients with different roots call at the same time. */
async function twoWindows({ callers, directory }: Context): Promise<void> {
  const rootOf = (index: number) => `${directory}/${index}`;
  for (const [index, caller] of callers.entries()) {
    mkdirSync(rootOf(index));
    await caller.moveRoot(rootOf(index));
    await untilAllowed(caller, rootOf(index));
  }
  for (let round = 0; round < 5; round++) {
    await Promise.all(callers.map(async (caller, index) => shows(await caller.call("list_allowed_directories"), rootOf(index))));
  }
}

async function filesystem({ callers: [ada], directory }: Context): Promise<void> {
  const [note, inner] = [`${directory}/note.txt`, `${directory}/inner`];
  await untilAllowed(ada, directory);
  shows(await ada.call("write_file", { path: note, content: "one\r\ntwo\n" }), "Successfully");
  shows(await ada.call("edit_file", { path: note, edits: [{ oldText: "two", newText: "three" }] }), "+three");
  shows(await ada.call("read_text_file", { path: note }), "three");
  shows(await ada.call("create_directory", { path: inner }), "Successfully");
  shows(await ada.call("list_directory", { path: directory }), "[DIR] inner");

  await ada.moveRoot(inner);
  await untilAllowed(ada, inner);
  fails(await ada.call("read_text_file", { path: note }), "Access denied");
}

async function memory({ callers: [ada] }: Context): Promise<void> {
  const uri = "memory://knowledge-graph";
  const entities = ["Ada", "Bob"].map((name) => ({ name, entityType: "person", observations: [`${name} likes tea`] }));
  const unsubscribe = await ada.subscribe(uri);
  shows(await ada.call("create_entities", { entities }), "Bob likes tea");
  await ada.notified("notifications/resources/updated", uri);
  await unsubscribe();
  shows(await ada.call("create_relations", { relations: [{ from: "Ada", to: "Bob", relationType: "knows" }] }), "knows");
  shows(await ada.call("search_nodes", { query: "Ada" }), "Ada likes tea");
  fails(await ada.call("add_observations", { observations: [{ entityName: "Eve", contents: ["?"] }] }), "not found");
  shows(await ada.request("resources/read", { uri }), "knows");
}

async function git({ callers: [ada], directory }: Context): Promise<void> {
  const repository = `${directory}/repository`;
  const call = (tool: string, args: Json = {}) => ada.call(tool, { repo_path: repository, ...args });
  mkdirSync(repository);
  execFileSync("git", ["init", "--quiet", "--initial-branch", "main", repository]);
  writeFileSync(`${repository}/note.txt`, "one\n");
  shows(await call("git_status"), "note.txt");
  shows(await call("git_add", { files: ["note.txt"] }), "staged");
  shows(await call("git_commit", { message: "Add a note" }), "hash");
  writeFileSync(`${repository}/note.txt`, "two\n");
  shows(await call("git_diff_unstaged"), "+two");
  shows(await call("git_log"), "Add a note");
  shows(await call("git_show", { revision: "HEAD" }), "+one");
  fails(await call("git_checkout", { branch_name: "none" }), "none");
}

async function playwright({ callers: [ada, bob], pages }: Context): Promise<void> {
  const look = (caller: Recorder) =>
    caller.call("browser_evaluate", { function: "() => `${document.title} with [${document.cookie}]`" });
  shows(await ada.call("browser_navigate", { url: `${pages}/login/ada` }), "Signed in");
  shows(await bob.call("browser_navigate", { url: pages }), "Start");
  shows(await look(bob), "Start with []");
  shows(await bob.call("browser_close"), "close");
  shows(await look(ada), "Signed in with [user=ada]");
  shows(await ada.call("browser_snapshot"), "Signed in");
  shows(await ada.call("browser_close"), "close");
}

/** What a FastMCP server does in every revision. */
async function fastmcp({ callers: [ada] }: Context): Promise<void> {
  shows(await ada.call("greet"), "Hello, Ada");
  const _meta = ada.isModern ? { "io.modelcontextprotocol/logLevel": "info" } : undefined;
  shows(await ada.poll("tools/call", { name: "weigh", arguments: { item: "tea" }, _meta }), "250");
  await ada.notified("notifications/message", "Weighing tea");
  fails(await ada.call("weigh", { item: "air" }), "air has no weight");
  shows(await ada.request("resources/read", { uri: "shop://items/tea" }), "All about tea");
  shows(await ada.request("prompts/get", { name: "review", arguments: { item: "tea" } }), "Review tea");
}

/** FastMCP keeps state only in the sessions of the legacy revisions. */
async function fastmcpState({ callers: [ada, bob] }: Context): Promise<void> {
  shows(await ada.call("add_to_cart", { item: "tea" }), '["tea"]');
  shows(await bob.call("add_to_cart", { item: "milk" }), '["milk"]');
  shows(await ada.call("add_to_cart", { item: "cake" }), '["tea","cake"]');
}

export const scenarios: Record<string, Scenario> = {
  everythingTools,
  everythingResources,
  everythingPrompts,
  everythingErrors,
  everythingLogs,
  everythingForm,
  everythingQuestions,
  everythingTasks,
  filesystem,
  twoWindows,
  memory,
  git,
  playwright,
  fastmcp,
  fastmcpState,
};
