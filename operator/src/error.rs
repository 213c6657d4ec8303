//! The error of a reconciler, and the `Ready` reason that each variant is shown under.

use custody_api::FieldError;
use custody_api::conditions::reason;
use custody_plumbing::http::describe;

use crate::object_key::{Kind, ObjectKey};

/// A result that fails with [`Error`], unless it names another error.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why a reconciler could not finish. The text becomes the message of `Ready`, so it names the remedy.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Missing(FieldError),
    #[error(transparent)]
    Invalid(#[from] FieldError),
    #[error("{0}")]
    Rejected(String),
    #[error("{0}")]
    NotAllowed(String),
    #[error(
        "{0} exists and was not made for this resource; delete it, or give this resource another name"
    )]
    NameTaken(ObjectKey),
    #[error("{0}")]
    MigrationNeeded(String),
    #[error("{0}")]
    DataMissing(String),
    /// Another resource is still being set up.
    #[error("{0}")]
    Waiting(String),
    /// A pod of ours did not answer.
    #[error("{0}")]
    Unreachable(String),
    #[error("{key}: {}", api_message(key, source))]
    Api { key: ObjectKey, source: Box<kube::Error> },
    #[error(
        "the operator has hit a bug on this resource and will try again; its log has the details"
    )]
    Panicked,
    /// Something that this pass depends on is not cached yet. Its arrival triggers another pass.
    #[error("waiting for another resource")]
    Pending,
}

impl Error {
    /// `field` names `what`, which does not exist.
    pub fn missing(field: &str, what: impl std::fmt::Display) -> Self {
        Self::Missing(FieldError::new(field, format!("{what} does not exist")))
    }

    /// Wraps the error of a request for the object `key`.
    pub fn api(key: &ObjectKey) -> impl FnOnce(kube::Error) -> Self {
        move |source| Self::Api { key: key.clone(), source: Box::new(source) }
    }

    /// The reason of `Ready`, or `None` for a transient error that is not worth a status update.
    pub fn reason(&self) -> Option<&'static str> {
        Some(match self {
            Self::Missing(_) => reason::MISSING_REFERENCE,
            Self::Invalid(_) => reason::INVALID_SPEC,
            Self::Rejected(_) => reason::POLICY_REJECTED,
            Self::NotAllowed(_) => reason::NOT_ALLOWED,
            Self::NameTaken(_) => reason::NAME_TAKEN,
            Self::MigrationNeeded(_) => reason::MIGRATION_NEEDED,
            Self::DataMissing(_) => reason::DATA_MISSING,
            Self::Waiting(_) | Self::Unreachable(_) => reason::PROGRESSING,
            Self::Api { source, .. } => match &**source {
                kube::Error::Api(status) if !matches!(status.code, 409 | 429 | 500..) => {
                    reason::API_ERROR
                }
                _ => return None,
            },
            Self::Panicked => reason::INTERNAL_ERROR,
            Self::Pending => return None,
        })
    }

    /// Whether this is the API server's answer with the HTTP status `code`.
    pub fn has_code(&self, code: u16) -> bool {
        matches!(self, Self::Api { source, .. } if matches!(&**source, kube::Error::Api(status) if status.code == code))
    }

    /// Whether to retry with backoff. After any other error, the fix itself triggers a pass.
    pub fn needs_retry(&self) -> bool {
        matches!(
            self,
            Self::Api { .. } | Self::Unreachable(_) | Self::NameTaken(_) | Self::Panicked
        )
    }
}

fn api_message(key: &ObjectKey, error: &kube::Error) -> String {
    match error {
        kube::Error::Api(status) if status.code == 404 && key.kind == Kind::HttpRoute => {
            "the cluster has no Gateway API; install its CRDs, or remove spec.network.httpRoute"
                .into()
        }
        kube::Error::Api(status) => status.message.clone(),
        _ => describe(error),
    }
}
