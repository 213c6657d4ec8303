// Repeats a case's cryptographic checks with WebCrypto, offline, and then draws the page from the
// statements that passed them. Nothing else in the file is shown as a fact. A forger could still
// change this script or the keys; `custody review --verify-case` is the independent check.

/** @typedef {{payloadType: string, payload: string, signatures: {sig: string}[]}} Envelope */
/** @typedef {{leafIndex: number, treeSize: number, hashes: string[]}} Inclusion */
/** @typedef {{envelope: Envelope, treeHead: Envelope, inclusion: Inclusion}} Bundle */
/** @typedef {{role: string, publicKeyPem: string, validFrom?: string, validTo?: string}} TrustedKey */
/** @typedef {{keys: TrustedKey[], logIds?: string[]}} Trust */
/** @typedef {{receipt: Bundle, receipts: Record<string, Bundle>, policyText?: string}} Pack */
/**
 * @typedef {object} Case
 * @property {string} receiptId
 * @property {boolean} withLedger
 * @property {Pack} pack
 * @property {Trust} keys
 * @property {{label: string, text: string}[]} explanation
 * @property {{ok: boolean}} verification
 */
/** @typedef {Record<string, any>} Signed A part of a signed statement. */

const RECEIPT_TYPE = "https://agent-custody.dev/receipt/v0.2";
const HEAD_TYPE = "application/vnd.agent-custody.treehead+json";
const VALUE_CHARS = 20000;
const ANSWER_CHARS = 300;
const LEDGER_QUESTIONS = ["DID ANYTHING DEPEND ON THIS", "WHAT NEEDS REVERSAL"];
/** The label of each value that is shown, its part of the predicate, and its member there. */
const FIELDS = [
  ["Principal", "principal", "id"],
  ["Agent", "agent", "id"],
  ["Caller", "caller", "id"],
  ["Model", "model", "id"],
  ["Arguments", "request", "args"],
  ["Decision", "policy", "decision"],
  ["Approval", "approval", "status"],
  ["Operation", "operation", "status"],
  ["Result", "execution", "result"],
  ["Error", "execution", "error"],
];

/** @param {string} text */
const utf8 = (text) => new TextEncoder().encode(text);
/** @param {string} text */
const fromBase64 = (text) => Uint8Array.from(atob(text), (letter) => letter.charCodeAt(0));
/** @param {string} text */
const fromHex = (text) => Uint8Array.from(text.match(/../g) ?? [], (pair) => parseInt(pair, 16));
/** @type {(envelope: Envelope, reviver?: (key: string, value: unknown) => unknown) => Signed} */
const payloadOf = (envelope, reviver) => JSON.parse(new TextDecoder().decode(fromBase64(envelope.payload)), reviver);
/** @param {Uint8Array<ArrayBuffer>[]} parts */
const joined = (parts) => new Blob(parts).arrayBuffer();

/** @param {Uint8Array<ArrayBuffer>[]} parts */
async function sha256(...parts) {
  const digest = new Uint8Array(await crypto.subtle.digest("SHA-256", await joined(parts)));
  return Array.from(digest, (byte) => byte.toString(16).padStart(2, "0")).join("");
}

/**
 * An object lists its array-index keys first, whatever their order, just as the format does.
 * @param {unknown} value
 */
function canonical(value) {
  return JSON.stringify(value, (_, member) => {
    if (member === null || typeof member !== "object" || Array.isArray(member)) return member;
    return Object.fromEntries(Object.keys(member).sort().map((key) => [key, member[key]]));
  });
}

/**
 * @param {Envelope} envelope
 * @param {string[]} pems
 */
async function isSigned(envelope, pems) {
  const payload = fromBase64(envelope.payload);
  const header = `DSSEv1 ${utf8(envelope.payloadType).length} ${envelope.payloadType} ${payload.length} `;
  const message = await joined([utf8(header), payload]);
  for (const pem of pems) {
    const der = fromBase64(pem.replace(/-----[A-Z ]+-----|\s/g, ""));
    const key = await crypto.subtle.importKey("spki", der, "Ed25519", false, ["verify"]);
    for (const { sig } of envelope.signatures) {
      if (await crypto.subtle.verify("Ed25519", key, fromBase64(sig), message)) return true;
    }
  }
  return false;
}

/**
 * @param {Envelope} grant
 * @param {string[]} principals
 * @returns {Promise<boolean>}
 */
async function isSignedBackTo(grant, principals) {
  const { parent } = payloadOf(grant);
  if (!parent) return isSigned(grant, principals);
  return (await isSigned(grant, [payloadOf(parent).agentKey])) && isSignedBackTo(parent, principals);
}

/** @param {Bundle} bundle */
async function isIncluded({ envelope, treeHead, inclusion }) {
  let hash = await sha256(Uint8Array.of(0), utf8(canonical(envelope)));
  let [index, last] = [BigInt(inclusion.leafIndex), BigInt(inclusion.treeSize) - 1n];
  if (!Number.isInteger(inclusion.leafIndex) || index < 0n || index > last) return false;
  for (const sibling of inclusion.hashes) {
    // On the tree's right edge a node rises until it has a sibling on its left.
    while (index === last && index % 2n === 0n && index > 0n) [index, last] = [index / 2n, last / 2n];
    const pair = index % 2n === 1n ? [sibling, hash] : [hash, sibling];
    hash = await sha256(Uint8Array.of(1), ...pair.map(fromHex));
    [index, last] = [index / 2n, last / 2n];
  }
  const head = payloadOf(treeHead);
  return last === 0n && head.treeSize === inclusion.treeSize && head.rootHash === hash;
}

/**
 * A grant and those above it, from the principal's down.
 * @param {Envelope | undefined} grant
 * @returns {Signed[]}
 */
function chainOf(grant) {
  return grant ? [...chainOf(payloadOf(grant).parent), payloadOf(grant)] : [];
}

/**
 * @param {string} id
 * @param {Bundle} bundle
 * @param {Trust} trust
 * @returns {Promise<Record<string, boolean>>}
 */
async function checkReceipt(id, bundle, { keys, logIds = [] }) {
  /** @type {(role: string, time: string) => string[]} */
  const trusted = (role, time) =>
    keys
      .filter((key) => key.role === role)
      .filter(({ validFrom }) => !validFrom || Date.parse(validFrom) <= Date.parse(time))
      .filter(({ validTo }) => !validTo || Date.parse(time) < Date.parse(validTo))
      .map((key) => key.publicKeyPem);
  const [{ predicateType, predicate }, head] = [payloadOf(bundle.envelope), payloadOf(bundle.treeHead)];
  const { receiptId, timestamp, request, execution, delegation, capture } = predicate;
  const [root] = chainOf(delegation?.envelope);
  const headSigner = keys.some((key) => key.role === "log") ? "log" : "issuer";
  /** @type {string[][]} */
  const withheld = capture?.withheld ?? [];
  /** @type {(part: string, value: unknown, digest: string) => Promise<boolean>} */
  const agrees = async (part, value, digest) =>
    withheld.some((path) => path[1] === part) || (await sha256(utf8(canonical(value)))) === digest;
  return {
    "the gateway's signature": await isSigned(bundle.envelope, trusted("issuer", timestamp)),
    "the receipt's type and id": predicateType === RECEIPT_TYPE && receiptId === id,
    "the grant's signatures": !root || (await isSignedBackTo(delegation.envelope, trusted("principal", root.issuedAt))),
    "the digests of clear values":
      (await agrees("args", request.args, request.argsDigest)) &&
      (!execution.resultDigest || (await agrees("result", execution.result, execution.resultDigest))),
    "the tree head's signature":
      bundle.treeHead.payloadType === HEAD_TYPE &&
      (logIds.length === 0 || logIds.includes(head.log)) &&
      (await isSigned(bundle.treeHead, trusted(headSigner, head.timestamp))),
    "the inclusion proof": await isIncluded(bundle),
  };
}

/**
 * The names of the checks that passed. It throws those that failed.
 * @param {Case} data
 */
async function checkCase({ receiptId, pack, keys, verification }) {
  /** @type {[string, Bundle][]} */
  const bundles = [[receiptId, pack.receipt], ...Object.entries(pack.receipts)];
  const checks = (await Promise.all(bundles.map(([id, bundle]) => checkReceipt(id, bundle, keys)))).flatMap(Object.entries);
  const failing = new Set(checks.filter(([, ok]) => !ok).map(([name]) => name));
  // The program runs more checks than this script, so its refusal counts, though its approval does not.
  if (!verification.ok) failing.add("the checks that were run when the file was made");
  if (failing.size) throw new Error([...failing].join(", "));
  return [...new Set(checks.map(([name]) => name))];
}

/** @param {Trust} trust */
function fingerprint(trust) {
  const keys = [...new Set(trust.keys.map(canonical))].sort().map((key) => JSON.parse(key));
  const logIds = trust.logIds && [...new Set(trust.logIds)].sort();
  return sha256(utf8(canonical({ ...trust, keys, logIds })));
}

/**
 * Keeps the digits of a number as they were signed.
 * @param {string} _
 * @param {unknown} value
 * @param {{source: string}} [context]
 */
function exactNumber(_, value, context) {
  if (typeof value !== "number") return value;
  if (context) return /** @type {any} */ (JSON).rawJSON(context.source);
  if (Math.abs(value) > Number.MAX_SAFE_INTEGER) throw new Error("it cannot show a long number exactly");
  return value;
}

/**
 * A receipt's predicate, with a word in place of each commitment that its capture note names.
 * @param {Envelope} envelope
 * @returns {Signed}
 */
function predicateToShow(envelope) {
  const { predicate } = payloadOf(envelope, exactNumber);
  for (const path of /** @type {string[][]} */ (predicate.capture?.withheld ?? [])) {
    const [parent, key] = [path.slice(0, -1).reduce((part, name) => part?.[name], predicate), path[path.length - 1]];
    if (parent?.[key]?.$custody) parent[key] = `(${parent[key].$custody})`;
  }
  return predicate;
}

/** @type {(value: unknown, most?: number, indent?: number) => string} */
function plain(value, most = ANSWER_CHARS, indent = 0) {
  const text = typeof value === "string" ? value : JSON.stringify(value, null, indent);
  return text.length > most ? `${text.slice(0, most)}…` : text;
}

/**
 * `lead` and the values that are there, or nothing if none is.
 * @param {string} lead
 * @param {unknown} values
 */
function listed(lead, values) {
  const texts = [values].flat().filter((value) => value !== undefined && value !== null).map((value) => plain(value));
  return texts.length ? lead + texts.join(", ") : "";
}

/** @param {Signed} predicate */
function cause({ policy, execution, reconciliation }) {
  if (!policy) return "no policy was asked";
  const rules = listed("", policy.rules) || listed("", policy.reasons);
  const refusal = listed("", policy.errors) || (rules ? `forbidden by ${rules}` : "no permit policy matched");
  if (reconciliation) return rules;
  if (policy.decision === "allow") return `permitted by ${rules}${execution.status === "withheld" ? ", but not sent" : ""}`;
  return policy.enforced === false ? `observe mode let it through; it would have been denied: ${refusal}` : `denied: ${refusal}`;
}

/**
 * The questions that the receipt alone answers, each with the clauses of its answer.
 * @param {Signed} predicate
 * @param {Inclusion} inclusion
 * @returns {[string, string[]][]}
 */
function answers(predicate, inclusion) {
  const { agent, caller, model, principal, approval, policy, request, execution, reconciliation } = predicate;
  const links = chainOf(predicate.delegation?.envelope);
  const grant = links.at(-1);
  const facts = Object.entries(predicate.facts ?? {}).map(([name, fact]) => `${name} from ${fact.tool} = ${plain(fact.value)}`);
  const seen = [listed("the gateway looked up ", facts), listed("it had been shown ", predicate.consumed?.factIds)];
  const reading = reconciliation ? `the gateway settled a call of ${predicate.tool.name} by reading ` : "";
  return [
    ["WHO", [`${agent.id} (${agent.provenance})`, listed("caller: ", [caller?.kind, caller?.id]), listed("claims to be the model ", model?.id)]],
    ["WHO AUTHORIZED IT", [
      grant ? `${principal.id}, by a grant signed with key ${principal.keyid.slice(0, 12)}` : "nobody, by any grant",
      listed("the cluster vouched for that, not the person, as AgentGrant ", links[0]?.resource),
      listed("delegated through ", links.slice(0, -1).map((link) => link.agent)),
      grant ? `valid from ${grant.issuedAt} until ${grant.expiresAt}` : "",
      listed("approved with key ", approval?.approverKeyids.map((/** @type {string} */ id) => id.slice(0, 12))),
    ]],
    ["WHAT WAS ALLOWED", [
      listed("scopes ", grant?.scopes),
      policy ? `policy ${policy.policyDigest.slice(0, 12)} said ${policy.decision}${listed(" by ", policy.reasons)}` : "no policy decided",
    ]],
    ["WHAT THE AGENT SAW", seen.some(Boolean) ? seen : ["no facts were looked up, and no beliefs shown"]],
    ["WHAT IT DID", [
      `${reading}${reconciliation?.lookup.tool ?? predicate.tool.name} with ${plain(request.args)}: ${execution.status}`,
      ...["reason", "error", "outcome"].map((member) => listed(`${member}: `, execution[member])),
      listed("operation: ", predicate.operation?.status),
    ]],
    ["WHY", [cause(predicate)]],
    ["WHAT EVIDENCE", [`receipt ${predicate.receiptId}`, `leaf ${inclusion.leafIndex} of ${inclusion.treeSize}`]],
    ["CAN I VERIFY IT", ["its signatures, digests and log proof hold under this file's keys"]],
  ];
}

/**
 * An element, named as in `span.badge.ok`. A string becomes text, and never markup.
 * @param {string} name
 * @param {(Node | string)[]} children
 */
function element(name, ...children) {
  const [tag, ...classes] = name.split(".");
  const node = document.createElement(tag);
  node.classList.add(...classes);
  node.append(...children);
  return node;
}

/** @type {(title: string, ...children: Node[]) => HTMLElement} */
const section = (title, ...children) => element("section", element("h2", title), ...children);
/** @param {string[][]} pairs */
const definitions = (pairs) => element("dl.answers", ...pairs.flatMap(([term, text]) => [element("dt", term), element("dd", text)]));

/** @type {(tone: string, words: string, ...more: (Node | string)[]) => HTMLElement} */
function notice(tone, words, ...more) {
  const verdict = Object.assign(element("b", words), { id: "browser-check", role: "status" });
  const command = element("code", "custody review --verify-case FILE --trust trust.json");
  const advice = "This page carries its own keys and its own checker, so it cannot vouch for itself. To be sure, run ";
  return element(`section.notice.${tone}`, verdict, element("p", advice, command, " with keys that you trust. ", ...more));
}

/**
 * @param {Signed} predicate
 * @param {string} tone
 */
function chain({ delegation, principal, tool, execution }, tone) {
  const links = chainOf(delegation?.envelope);
  /** @type {(kind: string, role: string, name: string, detail: string) => HTMLElement} */
  const node = (kind, role, name, detail) => element(`div.node.${kind}`, element("small", role), element("b", name), element("code", detail));
  /** @type {(verb: string, to: HTMLElement) => HTMLElement} */
  const step = (verb, to) => element("li", element("small.arrow", verb), to);
  if (links.length === 0) return "";
  return element("section", element("ol.chain",
    element("li", node("party", "principal", principal.id, `key ${principal.keyid.slice(0, 12)}`)),
    ...links.map((link, depth) => step(depth ? "delegated" : "granted", node("party", "agent", link.agent, link.scopes.join(", ")))),
    step("called", node(tone, "tool", tool.name, execution.status)),
  ));
}

/** @param {Signed} predicate */
function record(predicate) {
  const fixed = FIELDS.map(([name, part, member]) => [name, predicate[part]?.provenance, predicate[part]?.[member]]);
  const facts = Object.entries(predicate.facts ?? {}).map(([name, fact]) => [`Fact ${name}`, fact.provenance, fact.value]);
  const rows = [...fixed, ...facts].filter(([, , value]) => value !== undefined && value !== null).map(([name, provenance, value]) => {
    const badge = element(`span.badge.${["attested", "observed"].includes(provenance) ? provenance : "claimed"}`, provenance ?? "");
    const text = Object.assign(element("pre", plain(value, VALUE_CHARS, 2)), { tabIndex: 0 });
    return element("tr", element("th", name), element("td", badge), element("td", text));
  });
  const legend = "Attested by a signature or a credential, observed by the gateway itself, or claimed by the caller.";
  const withheld = predicate.capture ? " A withheld value is private, or was too large to keep for a refused call." : "";
  return section("What the receipt records", element("table.record", ...rows), element("p", element("small", legend, withheld)));
}

/**
 * Nobody signs a ledger, so what rests on it is kept apart, and stays closed until it is asked for.
 * @param {Case} data
 */
function ledger({ explanation }) {
  const claims = explanation.filter(({ label }) => label === "WHAT THE AGENT SAW" || LEDGER_QUESTIONS.includes(label));
  const summary = element("summary", "Not verified: what the maker of this file says of beliefs, from a ledger that nobody signed");
  return element("section.notice.warn", element("details", summary, definitions(claims.map(({ label, text }) => [label, text]))));
}

/** The parts of the page. It throws unless the case verifies. */
async function verifiedPage() {
  /** @type {Case} */
  const data = JSON.parse(document.getElementById("case-data")?.textContent ?? "");
  const [passed, { receipt, receipts, policyText }] = [await checkCase(data), data.pack];
  const predicate = predicateToShow(receipt.envelope);
  const { status } = predicate.execution;
  const tone = status === "executed" ? "ok" : status === "denied" ? "bad" : "warn";
  const hasPolicy = policyText !== undefined && (await sha256(utf8(policyText))) === predicate.policy?.policyDigest;
  const signed = answers(predicate, receipt.inclusion).map(([label, clauses]) => [label, clauses.filter(Boolean).join("; ")]);
  const unsigned = LEDGER_QUESTIONS.map((label) => [label, data.withLedger ? "only the ledger says; see below" : "unknown without a ledger"]);
  const words = `Verified in this browser: signatures, digests and log proof of ${Object.keys(receipts).length + 1} receipt(s)`;
  document.title = `Case ${predicate.receiptId}`;
  return [
    notice("ok", words, "The keys in here have the fingerprint ", element("code", await fingerprint(data.keys)), "."),
    element("h1.headline", predicate.tool.name, element(`span.badge.${tone}`, status)),
    element("p.lede.muted", `${cause(predicate)} · ${predicate.timestamp} · `, element("code", predicate.receiptId)),
    chain(predicate, tone),
    element("div.columns",
      element("div",
        section("Ten answers", definitions([...signed, ...unsigned])),
        data.withLedger ? ledger(data) : "",
        record(predicate),
        hasPolicy ? section("The policy that decided", element("pre", policyText)) : "",
      ),
      element("aside", section("Checked in this browser", element("ul.plain.marked", ...passed.map((name) => element("li", element("span.ok", "✓"), name))))),
    ),
  ];
}

// The whole body is replaced, so that no text that was put into the file's markup is left on show.
document.addEventListener("DOMContentLoaded", async () => {
  const parts = await verifiedPage().catch((error) => [
    notice("bad", `NOT VERIFIED in this browser: ${error.message}`, "Nothing of the call is shown, since it cannot be relied on."),
  ]);
  const header = element("header", element("span.brand", "Custody"), element("span.muted", "Case file"));
  document.body.replaceWith(element("body", header, element("main", ...parts)));
});
