// Reads a job from standard input, runs its scenarios, and prints all that its callers were told.
import { mkdirSync, readFileSync, rmSync } from "node:fs";
import { type Endpoint, type Mode, Recorder } from "./recorder.ts";
import { scenarios } from "./scenarios.ts";

type Job = { mode: Mode; endpoints: Endpoint[]; scenarios: string[]; directory: string; pages: string };

/** What differs between any two runs of a server: random ids, and readings of the clock. */
const VARYING = [
  /[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}/g,
  /\b[0-9a-f]{32}\b/g,
  /\d{4}-\d\d-\d\dT[\d:.-]+Z/g,
  /\d+:\d\d:\d\d\s[AP]M/g,
];

function mask(key: string, value: unknown): unknown {
  if (typeof value !== "string" || key.startsWith("agent-custody/")) return value;
  // A task's id is opaque. The scenarios show that each one leads to its task.
  if (key === "taskId") return "…";
  return VARYING.reduce((text, pattern) => text.replace(pattern, "…"), value);
}

const job: Job = JSON.parse(readFileSync(0, "utf8"));
rmSync(job.directory, { recursive: true, force: true });
mkdirSync(job.directory);

const callers = job.endpoints.map(() => new Recorder(job.mode, job.directory));
try {
  for (const [index, caller] of callers.entries()) await caller.connect(job.endpoints[index]);
  const { client } = callers[0];
  const lists = await callers[0].lists();
  for (const name of job.scenarios) await scenarios[name]({ ...job, callers });
  const steps = callers.flatMap((caller) => caller.steps);
  const transcript = { era: client.getProtocolEra(), instructions: client.getInstructions(), lists, steps };
  console.log(JSON.stringify(transcript, mask));
} finally {
  await Promise.all(callers.map((caller) => caller.client.close()));
}
