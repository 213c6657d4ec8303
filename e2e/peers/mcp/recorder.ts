// An official client that writes down everything that a server tells it.
import assert from "node:assert/strict";
import { setTimeout as sleep } from "node:timers/promises";
import { pathToFileURL } from "node:url";
import {
  Client,
  type Notification,
  ProtocolError,
  type StandardSchemaV1,
  StreamableHTTPClientTransport,
} from "@modelcontextprotocol/client";
import { StdioClientTransport } from "@modelcontextprotocol/client/stdio";

export type Json = Record<string, any>;
export type Mode = "legacy" | "auto";
export type Endpoint = { command: string; args: string[]; env?: Record<string, string> } | { url: string; bearer?: string };

const WAIT_TIMEOUT_MS = 120_000;
const CAPABILITIES = { elicitation: { form: {}, url: {} }, sampling: {}, roots: { listChanged: true } };

/** The SDK's own schemas drop the members that they do not know, and a comparison must see those too. */
const UNCHANGED: StandardSchemaV1<unknown, Json> = {
  "~standard": { version: 1, vendor: "e2e", validate: (value) => ({ value: value as Json }) },
};

/** Calls `probe` until it returns something truthy. */
export async function until<T>(what: string, probe: () => T | Promise<T>): Promise<NonNullable<T>> {
  for (const deadline = Date.now() + WAIT_TIMEOUT_MS; Date.now() < deadline; await sleep(100)) {
    const found = await probe();
    if (found) return found;
  }
  assert.fail(`gave up waiting until ${what}`);
}

export class Recorder {
  /** The requests with their answers, the server's questions, and the notifications that were awaited. */
  readonly steps: Json[] = [];
  readonly client: Client;
  private notifications: Notification[] = [];
  private root: string;

  constructor(mode: Mode, root: string) {
    const options = { capabilities: CAPABILITIES, versionNegotiation: { mode }, enforceStrictCapabilities: true };
    this.client = new Client({ name: "e2e", version: "1" }, options);
    this.root = root;
    this.client.setRequestHandler("roots/list", () => ({ roots: [{ uri: pathToFileURL(this.root).href, name: "project" }] }));
    this.client.setRequestHandler("elicitation/create", ({ method, params }) => {
      this.steps.push({ asked: method, params });
      if (params.mode === "url") return { action: "accept" };
      const field = params.requestedSchema.required?.[0] ?? "name";
      return { action: "accept", content: { [field]: field === "interpretation" ? "snake" : "Ada" } };
    });
    this.client.setRequestHandler("sampling/createMessage", ({ method, params }) => {
      this.steps.push({ asked: method, params });
      return { role: "assistant", model: "mock", content: { type: "text", text: "A sampled answer" } };
    });
    // The SDK's own handler drops a report that it reads together with the call's result.
    this.client.removeNotificationHandler("notifications/progress");
    this.client.fallbackNotificationHandler = async (notification) => void this.notifications.push(notification);
  }

  get isModern(): boolean {
    return this.client.getProtocolEra() === "modern";
  }

  async connect(endpoint: Endpoint): Promise<void> {
    const headers = (bearer?: string): Record<string, string> => (bearer ? { authorization: `Bearer ${bearer}` } : {});
    const transport =
      "url" in endpoint
        ? new StreamableHTTPClientTransport(new URL(endpoint.url), { requestInit: { headers: headers(endpoint.bearer) } })
        : new StdioClientTransport(endpoint);
    await this.client.connect(transport, { timeout: WAIT_TIMEOUT_MS });
  }

  /** Sends a request without recording it, for polls whose number varies. */
  poll(method: string, params: Json = {}): Promise<Json> {
    return this.client.request({ method, params }, UNCHANGED, { timeout: WAIT_TIMEOUT_MS });
  }

  async request(method: string, params: Json = {}): Promise<Json> {
    const result = await this.poll(method, params);
    this.steps.push({ method, params, result });
    return result;
  }

  /** Sends a request that must be answered with a JSON-RPC error. */
  async refused(method: string, params: Json): Promise<ProtocolError> {
    const error = await this.poll(method, params).catch((error: unknown) => error);
    assert(error instanceof ProtocolError, `${method} was answered with ${JSON.stringify(error)}`);
    this.steps.push({ method, params, error: { code: error.code, message: error.message, data: error.data } });
    return error;
  }

  call(name: string, args: Json = {}, more: Json = {}): Promise<Json> {
    return this.request("tools/call", { name, arguments: args, ...more });
  }

  /** Waits for a notification whose parameters hold `text`. */
  async notified(method: string, text: string): Promise<void> {
    const matches = (it: Notification) => it.method === method && JSON.stringify(it.params).includes(text);
    const { params } = await until(`${method} brings ${text}`, () => this.notifications.find(matches));
    this.notifications = this.notifications.filter((it) => !matches(it));
    this.steps.push({ notified: method, params });
  }

  /** Subscribes in the way of the revision that was negotiated. Returns what ends the subscription. */
  async subscribe(uri: string): Promise<() => Promise<unknown>> {
    if (this.isModern) {
      const subscription = await this.client.listen({ resourceSubscriptions: [uri] });
      return () => subscription.close();
    }
    await this.client.subscribeResource({ uri });
    return () => this.client.unsubscribeResource({ uri });
  }

  async moveRoot(root: string): Promise<void> {
    this.root = root;
    await this.client.sendRootsListChanged();
  }

  /** Everything that the server lists. */
  async lists(): Promise<Record<string, Json[]>> {
    const { tools, resources, prompts } = this.client.getServerCapabilities() ?? {};
    return {
      tools: tools ? await this.list("tools/list", "tools") : [],
      resources: resources ? await this.list("resources/list", "resources") : [],
      resourceTemplates: resources ? await this.list("resources/templates/list", "resourceTemplates") : [],
      prompts: prompts ? await this.list("prompts/list", "prompts") : [],
    };
  }

  private async list(method: string, key: string, cursor?: string): Promise<Json[]> {
    const page = await this.poll(method, cursor === undefined ? {} : { cursor });
    return [...page[key], ...(page.nextCursor ? await this.list(method, key, page.nextCursor) : [])];
  }
}
