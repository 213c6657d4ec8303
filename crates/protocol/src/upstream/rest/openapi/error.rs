//! Why a document, or one of its operations, cannot be used.

use custody_evidence::json::ParseError;
use custody_settings::yaml::YamlError;

/// Why a text is not an OpenAPI document.
#[derive(Debug, thiserror::Error)]
#[expect(missing_docs, reason = "the messages say it all")]
pub enum DocumentError {
    #[error("the document is not valid JSON: {0}; correct it there")]
    Json(#[from] ParseError),
    #[error("the document is not valid YAML: {0}; correct it there")]
    Yaml(#[from] YamlError),
    #[error(
        "the document is a web page; give the OpenAPI file itself, which a code host links to as \"raw\""
    )]
    Html,
    #[error(
        "the document has no `openapi` or `swagger` field; give the API's OpenAPI 3 or Swagger 2 document itself, as JSON or YAML"
    )]
    NoVersion,
    #[error("the document has no `paths`, so it describes nothing to call; give one that has")]
    NoPaths,
}

/// Why an operation cannot be served.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[expect(missing_docs, reason = "the messages say it all")]
pub enum SkipReason {
    #[error("the reference {0:?} leaves the document; bundle it into one file")]
    ExternalReference(String),
    #[error("the reference {0:?} leads nowhere; correct it in the document")]
    BrokenReference(String),
    #[error("the reference {0:?} leads in a circle; correct it in the document")]
    CircularReference(String),
    #[error("the gateway does not send the method {0}; leave the operation out")]
    Method(String),
    #[error("{0}; correct it in the document")]
    Path(String),
    #[error("a parameter has no name; give it one in the document")]
    UnnamedParameter,
    #[error(
        "a `querystring` parameter is not supported; declare each of its members as a `query` parameter"
    )]
    QueryString,
    #[error(
        "the path and the query both need a parameter {0:?}; rename the one in the path, since that name is not sent"
    )]
    SameName(String),
    #[error("the collectionFormat {0:?} cannot be sent there; use csv if the API takes it")]
    CollectionFormat(String),
    #[error(
        "a body with the media types {0:?} cannot be sent; describe it as JSON, a form, multipart/form-data, text or binary data"
    )]
    MediaTypes(Vec<String>),
    #[error(
        "even a short list of the arguments is longer than {0} KiB; remove some from the document"
    )]
    TooLarge(usize),
}
