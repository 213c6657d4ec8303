// Repeats a case's cryptographic checks with WebCrypto, offline. It shares its file with the data,
// so it catches damage and not a forger; `custody review --verify-case` is the independent check.

/** @typedef {{payloadType: string, payload: string, signatures: {sig: string}[]}} Envelope */
/** @typedef {{leafIndex: number, treeSize: number, hashes: string[]}} Inclusion */
/** @typedef {{envelope: Envelope, treeHead: Envelope, inclusion: Inclusion}} Bundle */
/** @typedef {{role: string, publicKeyPem: string}} TrustedKey */

/** @param {string} text */
const utf8 = (text) => new TextEncoder().encode(text);
/** @param {string} text */
const fromBase64 = (text) => Uint8Array.from(atob(text), (letter) => letter.charCodeAt(0));
/** @param {string} text */
const fromHex = (text) => Uint8Array.from(text.match(/../g) ?? [], (pair) => parseInt(pair, 16));
/** @param {Envelope} envelope */
const payloadOf = (envelope) => JSON.parse(new TextDecoder().decode(fromBase64(envelope.payload)));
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
 * @param {Bundle} bundle
 * @param {TrustedKey[]} keys
 * @returns {Promise<Record<string, boolean>>}
 */
async function checkReceipt(bundle, keys) {
  /** @param {string} role */
  const trusted = (role) => keys.filter((key) => key.role === role).map((key) => key.publicKeyPem);
  const { request, execution, delegation, capture } = payloadOf(bundle.envelope).predicate;
  /** @type {string[][]} */
  const withheld = capture?.withheld ?? [];
  /** @type {(part: string, value: unknown, digest: string) => Promise<boolean>} */
  const agrees = async (part, value, digest) =>
    withheld.some((path) => path[1] === part) || (await sha256(utf8(canonical(value)))) === digest;
  return {
    "the gateway's signature": await isSigned(bundle.envelope, trusted("issuer")),
    "the grant's signatures": !delegation || (await isSignedBackTo(delegation.envelope, trusted("principal"))),
    "the digests of clear values":
      (await agrees("args", request.args, request.argsDigest)) &&
      (!execution.resultDigest || (await agrees("result", execution.result, execution.resultDigest))),
    "the tree head's signature": await isSigned(bundle.treeHead, trusted(trusted("log").length ? "log" : "issuer")),
    "the inclusion proof": await isIncluded(bundle),
  };
}

/** @returns {Promise<[boolean, string]>} */
async function checkCase() {
  const { pack, keys } = JSON.parse(document.getElementById("case-data")?.textContent ?? "");
  const bundles = [pack.receipt, ...Object.values(pack.receipts)];
  const checks = (await Promise.all(bundles.map((bundle) => checkReceipt(bundle, keys.keys)))).flatMap(Object.entries);
  const failing = [...new Set(checks.filter(([, ok]) => !ok).map(([name]) => name))];
  if (failing.length) return [false, `NOT VERIFIED in this browser: ${failing.join(", ")}`];
  return [true, `Verified in this browser: signatures, digests and log proof of ${bundles.length} receipt(s)`];
}

checkCase()
  .catch((error) => [false, `NOT VERIFIED in this browser: ${error}`])
  .then(([ok, words]) => {
    const verdict = document.getElementById("browser-check");
    verdict?.replaceChildren(String(words));
    verdict?.parentElement?.classList.add(ok ? "ok" : "bad");
  });
