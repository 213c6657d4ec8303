// Reads a job from standard input, runs it with an official TypeScript client, and prints what it saw.
import { readFileSync } from "node:fs";
import { Client, StreamableHTTPClientTransport } from "@modelcontextprotocol/client";
import { StdioClientTransport } from "@modelcontextprotocol/client/stdio";
import { Client as OldClient } from "@modelcontextprotocol/sdk/client/index.js";
import { StreamableHTTPClientTransport as OldTransport } from "@modelcontextprotocol/sdk/client/streamableHttp.js";
import { ElicitRequestSchema } from "@modelcontextprotocol/sdk/types.js";

type Call = { name: string; arguments: Record<string, unknown> };
type Job = { mode: "auto" | "legacy" | "1.x"; url: string; bearer: string; command?: string[]; calls: Call[] };

const job: Job = JSON.parse(readFileSync(0, "utf8"));
const info = { name: "e2e", version: "1" };
const capabilities = { elicitation: {} };
const options = { requestInit: { headers: { authorization: `Bearer ${job.bearer}` } } };
const answer = () => ({ action: "accept" as const, content: { name: "Ada" } });

let progress = 0;
const onprogress = () => void (progress += 1);

async function current(mode: "auto" | "legacy") {
  const client = new Client(info, { capabilities, versionNegotiation: { mode } });
  client.setRequestHandler("elicitation/create", answer);
  await client.connect(
    job.command
      ? new StdioClientTransport({ command: job.command[0], args: job.command.slice(1) })
      : new StreamableHTTPClientTransport(new URL(job.url), options),
  );
  const call = (params: Call) => client.callTool(params, { onprogress });
  return { client, call, version: client.getNegotiatedProtocolVersion() };
}

async function old() {
  const client = new OldClient(info, { capabilities });
  client.setRequestHandler(ElicitRequestSchema, answer);
  const transport = new OldTransport(new URL(job.url), options);
  await client.connect(transport);
  const call = (params: Call) => client.callTool(params, undefined, { onprogress });
  return { client, call, version: transport.protocolVersion };
}

const { client, call, version } = await (job.mode === "1.x" ? old() : current(job.mode));
const tools = (await client.listTools()).tools.map((tool) => tool.name);
const results = await Promise.all(job.calls.map((params) => call(params)));
await client.close();
console.log(JSON.stringify({ version, tools, results, progress }));
