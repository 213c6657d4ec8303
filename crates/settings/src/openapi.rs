//! Where an OpenAPI document comes from, and which of its operations become tools.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;

use custody_evidence::Digest;
use schemars::JsonSchema;
use serde::Deserialize;
use url::Url;

use crate::schema::{HexDigest, HttpUrl, file_key, one_of, rule};
use crate::{FixedArgs, StoredValue};

const NO_DIGEST: &str =
    "give url and sha256 together; `curl -L URL | sha256sum` prints the document's digest";
const NO_OPERATIONS: &str =
    "choose operations in operations or tags; the pattern \"*\" chooses all";

/// The operations of an OpenAPI document that become tools.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(
    transform = one_of(&["documentFrom", "url"]),
    transform = rule("has(self.url) == has(self.sha256)", NO_DIGEST),
    transform = rule("has(self.operations) || has(self.tags)", NO_OPERATIONS),
)]
pub struct OpenApi {
    /// The OpenAPI document, as JSON or YAML. `custody openapi trim` makes a large one fit.
    #[serde(rename = "documentFrom")]
    #[schemars(with = "Option<StoredValue>", transform = file_key("file"))]
    pub document: Option<CompressedText>,
    /// The URL from which the gateway downloads the document. It gets the upstream's credentials only
    /// if it has the origin of `baseUrl`.
    #[schemars(with = "Option<HttpUrl>")]
    pub url: Option<Url>,
    /// The SHA-256 digest of the document at `url`, in hex. The gateway refuses any other document.
    #[schemars(with = "Option<HexDigest>")]
    pub sha256: Option<Digest>,
    /// The operations that become tools.
    #[serde(flatten)]
    pub selection: Selection,
    /// Arguments that the gateway sets, as a declared tool's `fixedArgs` does. Each key is written
    /// like an entry of `operations`. A matching operation gets those of the arguments that it has.
    #[serde(default)]
    #[schemars(skip_serializing_if = "BTreeMap::is_empty")]
    pub fixed_args: BTreeMap<String, FixedArgs>,
}

/// A choice among the operations of a document. An operation is chosen if either list matches it.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, JsonSchema)]
pub struct Selection {
    /// The operations that become tools. Each entry is an `operationId`, or a method and a path such
    /// as `GET /pets`. In both, `*` stands for any text.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(min = 1))]
    pub operations: Vec<String>,
    /// Every operation that has one of these tags becomes a tool. `*` stands for any text.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(min = 1))]
    pub tags: Vec<String>,
}

/// Where a document comes from.
pub enum DocumentSource<'a> {
    /// The settings hold it.
    Text(&'a CompressedText),
    /// It has to be downloaded, and must have this digest.
    Url(&'a Url, Digest),
}

impl OpenApi {
    /// Where the document comes from.
    pub fn source(&self) -> Result<DocumentSource<'_>, &'static str> {
        match (&self.document, &self.url, self.sha256) {
            (Some(text), None, None) => Ok(DocumentSource::Text(text)),
            (None, Some(url), Some(digest)) => Ok(DocumentSource::Url(url, digest)),
            (Some(_), Some(_), _) | (None, None, _) => {
                Err("name the document either as a file or by url, and not both")
            }
            _ => Err(NO_DIGEST),
        }
    }

    pub(crate) fn check(&self) -> Result<(), &'static str> {
        self.source()?;
        if self.selection == Selection::default() { Err(NO_OPERATIONS) } else { Ok(()) }
    }
}

/// A long text that is read once, but stays in the settings for as long as they are in force.
#[derive(Clone, PartialEq, Deserialize)]
#[serde(from = "String")]
pub struct CompressedText(Arc<[u8]>);

impl CompressedText {
    /// The text.
    pub fn decompress(&self) -> String {
        let bytes = zstd::decode_all(&*self.0).expect("it was compressed here");
        String::from_utf8(bytes).expect("it was a string")
    }
}

impl From<String> for CompressedText {
    fn from(text: String) -> Self {
        Self(zstd::bulk::compress(text.as_bytes(), 1).expect("the level is valid").into())
    }
}

impl fmt::Debug for CompressedText {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} compressed bytes", self.0.len())
    }
}
