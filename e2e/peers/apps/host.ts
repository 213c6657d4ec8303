// The script of a page that hosts an MCP App. It calls the server's first tool that has an app, and
// shows that app in a frame. The server is at /mcp, and the page's fragment is the bearer token.
import { Client, StreamableHTTPClientTransport } from "@modelcontextprotocol/client";
import {
  AppBridge,
  getToolUiResourceUri,
  PostMessageTransport,
  RESOURCE_MIME_TYPE,
} from "@modelcontextprotocol/ext-apps/app-bridge";

const info = { name: "e2e", version: "1" };
const extensions = { "io.modelcontextprotocol/ui": { mimeTypes: [RESOURCE_MIME_TYPE] } };
const client = new Client(info, { capabilities: { extensions } });
const requestInit = { headers: { authorization: `Bearer ${location.hash.slice(1)}` } };
await client.connect(new StreamableHTTPClientTransport(new URL("/mcp", location.href), { requestInit }));

const tool = (await client.listTools()).tools.find(getToolUiResourceUri);
const uri = tool && getToolUiResourceUri(tool);
if (!uri) throw new Error("no tool has an app");
const [app] = (await client.readResource({ uri })).contents;
if (app.mimeType !== RESOURCE_MIME_TYPE || !("text" in app)) throw new Error(`${uri} is not an app`);
const result = await client.callTool({ name: tool.name, arguments: {} });

const frame = document.createElement("iframe");
frame.sandbox.add("allow-scripts");
const view = document.body.appendChild(frame).contentWindow as Window;
const bridge = new AppBridge(client, info, { serverTools: {} });
bridge.oninitialized = async () => {
  await bridge.sendToolInput({ arguments: {} });
  await bridge.sendToolResult(result);
};
await bridge.connect(new PostMessageTransport(view, view));
frame.srcdoc = app.text;
