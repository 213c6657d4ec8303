//! Declares the MCP tools with their input schemas, and validates arguments against them.

use custody_evidence::{Json, Object, object};

use crate::Service;
use crate::tools::{self, ToolResult};

pub struct Tool {
    pub name: &'static str,
    description: &'static str,
    inputs: &'static [Argument],
    pub run: fn(&Service, &Object) -> ToolResult,
}

#[derive(Clone, Copy)]
struct Argument {
    name: &'static str,
    types: &'static [&'static str],
    is_required: bool,
    description: &'static str,
}

const fn required(
    name: &'static str,
    types: &'static [&'static str],
    description: &'static str,
) -> Argument {
    Argument { name, types, is_required: true, description }
}

const fn optional(
    name: &'static str,
    types: &'static [&'static str],
    description: &'static str,
) -> Argument {
    Argument { is_required: false, ..required(name, types, description) }
}

const TEXT_OR_OBJECT: &[&str] = &["string", "object"];
const TEXT_OR_ARRAY: &[&str] = &["string", "array"];

const RECEIPT: Argument = required(
    "receipt",
    TEXT_OR_OBJECT,
    "The text of the receipt's file. An object works too, unless parsing it turned 1.0 into 1.",
);
const TRUSTED_KEYS: Argument = optional(
    "trusted_keys",
    &["string", "array", "object"],
    "The signer's Ed25519 key, or a list of them, as PEM, JWK or base64url. A gateway receipt needs keys \
     by role, as {issuer, principal, log, approval}, or a Custody trust file.",
);

pub static TOOLS: [Tool; 11] = [
    Tool {
        name: "verify_receipt",
        description: "Check a run receipt or a gateway receipt. Gives a verdict, each check, whether the key was \
                      pinned or only embedded, and the fields that the signature does not cover.",
        inputs: &[RECEIPT, TRUSTED_KEYS],
        run: tools::verify_receipt,
    },
    Tool {
        name: "explain_receipt",
        description: "Check a receipt and say in words what it records, where it fails, and what that proves.",
        inputs: &[RECEIPT, TRUSTED_KEYS],
        run: tools::explain_receipt,
    },
    Tool {
        name: "verify_chain",
        description: "Walk journal rows, spine entries or audit events without a receipt, and name the first broken link.",
        inputs: &[
            required(
                "entries",
                TEXT_OR_ARRAY,
                "The rows: the text of a JSON array or of JSON lines, or an array.",
            ),
            optional(
                "kind",
                &["string"],
                "journal, spine or audit_linkage. By default the first row decides.",
            ),
        ],
        run: tools::verify_chain,
    },
    Tool {
        name: "verify_trace_record",
        description: "Check one TRACE v0.2 Trust Record: its members, the profile's rules, and its signature \
                      (Ed25519, P-256 or P-384). record_sha256 is the digest that a child record links to.",
        inputs: &[required("record", TEXT_OR_OBJECT, "The record."), TRUSTED_KEYS],
        run: tools::verify_trace_record,
    },
    Tool {
        name: "verify_delegation_chain",
        description: "Walk Trust Records from the leaf to the root, and classify the chain as verified, \
                      provenance-invalid, authorization-invalid or unverifiable.",
        inputs: &[
            required(
                "records",
                TEXT_OR_ARRAY,
                "The records in any order: an array, or the text of one or of JSON lines.",
            ),
            optional(
                "context",
                &["object"],
                "trusted_root_keys (JWKs), credentials (id to {issuer, holder, not_before, not_after}), leaf, \
                 max_depth, supported_digest_algorithms, data_class_lattice.",
            ),
        ],
        run: tools::verify_delegation_chain,
    },
    Tool {
        name: "verify_agent_manifest",
        description: "Check an Agent Manifest v0.2. It is valid only if its signature was checked, which needs \
                      the COSE envelope and the issuer's key in trusted_keys.",
        inputs: &[
            required(
                "manifest",
                TEXT_OR_OBJECT,
                "The COSE envelope in base64, or the bare manifest.",
            ),
            optional("trustRecord", &["object"], "A Trust Record that must cite the manifest."),
            optional(
                "trusted_keys",
                &["object", "array"],
                "Ed25519 keys in base64url by hex kid, or a list of keys.",
            ),
        ],
        run: tools::verify_agent_manifest,
    },
    Tool {
        name: "explain_trace_mapping",
        description: "Show how a run maps onto the claims of a Trust Record, with the values of a receipt if one is given.",
        inputs: &[Argument { is_required: false, ..RECEIPT }],
        run: tools::explain_trace_mapping,
    },
    Tool {
        name: "list_presets",
        description: "List the ready fragments of a CustodyPolicy.",
        inputs: &[],
        run: tools::list_presets,
    },
    Tool {
        name: "get_preset",
        description: "Get one preset, as members of a CustodyPolicy's spec and as YAML.",
        inputs: &[required("name", &["string"], "development, standard, regulated or hipaa.")],
        run: tools::get_preset,
    },
    Tool {
        name: "list_adapters",
        description: "List the fronts, upstreams and coding-agent hooks of this build of Custody.",
        inputs: &[],
        run: tools::list_adapters,
    },
    Tool {
        name: "server_info",
        description: "Show this verifier's version, limits and verdict key.",
        inputs: &[],
        run: tools::server_info,
    },
];

impl Tool {
    /// The tool in `tools/list`.
    pub fn definition(&self) -> Json {
        let properties: Object =
            self.inputs.iter().map(|input| (input.name, input.schema())).collect();
        let required = self.inputs.iter().filter(|input| input.is_required).map(|input| input.name);
        let schema = object! {
            "type": "object",
            "properties": properties,
            "required": required.collect::<Json>(),
            "additionalProperties": false,
        };
        let hints =
            object! { "readOnlyHint": true, "idempotentHint": true, "openWorldHint": false };
        object! { "name": self.name, "description": self.description, "inputSchema": schema, "annotations": hints }.into()
    }

    /// A misspelled `trusted_keys` must not pass for none, so unknown arguments are refused.
    pub fn check(&self, arguments: &Object) -> Result<(), String> {
        if let Some(unknown) =
            arguments.keys().find(|key| self.inputs.iter().all(|input| input.name != *key))
        {
            return Err(format!("{} has no argument {unknown:?}", self.name));
        }
        let wrong = self.inputs.iter().find(|input| !input.accepts(&arguments[input.name]));
        let Some(Argument { name, types, .. }) = wrong else { return Ok(()) };
        Err(format!("{} needs `{name}` as: {}", self.name, types.join(" or ")))
    }
}

impl Argument {
    fn schema(&self) -> Object {
        let of_type = |name: &&str| {
            object! { "type": *name }.with_some("items", (*name == "array").then(Object::new))
        };
        let schema = match self.types {
            [only] => of_type(only),
            several => object! { "anyOf": several.iter().map(of_type).collect::<Json>() },
        };
        schema.with("description", self.description)
    }

    fn accepts(&self, value: &Json) -> bool {
        match value {
            Json::Null => !self.is_required,
            Json::String(_) | Json::IllFormedString(_) => self.types.contains(&"string"),
            Json::Array(_) => self.types.contains(&"array"),
            Json::Object(_) => self.types.contains(&"object"),
            Json::Bool(_) | Json::Number(_) => false,
        }
    }
}
