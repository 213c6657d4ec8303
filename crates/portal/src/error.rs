//! The portal's error type.

use std::time::Duration;

use custody_log::LogError;
use custody_web::oidc::SignInError;

/// Why the portal did not do something.
#[derive(Clone, Debug, thiserror::Error)]
pub enum PortalError {
    /// The request is invalid.
    #[error("{0}")]
    Invalid(String),
    /// The caller is not authenticated.
    #[error("{0}")]
    Unauthorized(String),
    /// The caller may not do that.
    #[error("{0}")]
    Forbidden(String),
    /// The caller's account belongs to no tenant.
    #[error("this account has no tenant yet; make one, or accept an invitation")]
    NoTenant,
    /// There is no such thing, as far as the caller may know.
    #[error("{0}")]
    NotFound(String),
    /// The request contradicts what is stored.
    #[error("{0}")]
    Conflict(String),
    /// The body is longer than this many bytes.
    #[error("the request is larger than the limit of {0} bytes")]
    TooLarge(usize),
    /// There were too many attempts, and the next is due after this long.
    #[error("too many attempts; try again in {} seconds", .0.as_secs() + 1)]
    Throttled(Duration),
    /// The portal runs without Stripe.
    #[error("billing is not set up here; ask the log's operator to change your plan")]
    NoBilling,
    /// A remote service failed. The fields are its name and the cause.
    #[error("{0}: {1}")]
    Remote(&'static str, String),
    /// The database failed.
    #[error("{0}")]
    Storage(String),
    /// The portal itself failed.
    #[error("{0}")]
    Internal(String),
    /// An error that was caused by the named field of the request.
    #[error("{1}")]
    Field(&'static str, Box<PortalError>),
}

impl PortalError {
    pub(crate) fn invalid(reason: impl ToString) -> Self {
        Self::Invalid(reason.to_string())
    }

    pub(crate) fn internal(cause: impl ToString) -> Self {
        Self::Internal(cause.to_string())
    }

    /// Attributes the error to `field`, so that a form can show the message beside it.
    pub(crate) fn at(self, field: &'static str) -> Self {
        match self {
            Self::Remote(..) | Self::Storage(_) | Self::Internal(_) | Self::Field(..) => self,
            _ => Self::Field(field, Box::new(self)),
        }
    }
}

/// [`PortalError::at`] for a result.
pub(crate) trait AtField<T> {
    fn at(self, field: &'static str) -> Result<T, PortalError>;
}

impl<T, E: Into<PortalError>> AtField<T> for Result<T, E> {
    fn at(self, field: &'static str) -> Result<T, PortalError> {
        self.map_err(|error| error.into().at(field))
    }
}

impl From<SignInError> for PortalError {
    fn from(error: SignInError) -> Self {
        match error {
            SignInError::Provider(cause) => Self::Remote("the identity provider", cause),
            SignInError::IdToken(_) => Self::Unauthorized(error.to_string()),
        }
    }
}

impl From<custody_sql::Error> for PortalError {
    fn from(error: custody_sql::Error) -> Self {
        Self::Storage(error.to_string())
    }
}

impl From<LogError> for PortalError {
    fn from(error: LogError) -> Self {
        match error {
            LogError::Invalid(reason) => Self::Invalid(reason),
            LogError::NotFound(reason) => Self::NotFound(reason),
            LogError::Conflict(reason) => Self::Conflict(reason),
            other => Self::Storage(other.to_string()),
        }
    }
}
