use std::fmt::Display;

use custody_policy::settings::SettingsError;

/// A `gateway.json`, or something that it names, that cannot be used.
#[derive(Debug, thiserror::Error)]
#[error("{field}: {problem}")]
pub struct ConfigError {
    field: String,
    problem: String,
}

impl ConfigError {
    pub(crate) fn new(field: impl Display, problem: impl Display) -> Self {
        Self { field: field.to_string(), problem: problem.to_string() }
    }
}

impl From<SettingsError> for ConfigError {
    fn from(SettingsError { field, problem }: SettingsError) -> Self {
        Self { field, problem }
    }
}

/// Blames a failure on a field of the config.
pub trait At<T> {
    fn at(self, field: impl Display) -> Result<T, ConfigError>;
}

impl<T, E: Display> At<T> for Result<T, E> {
    fn at(self, field: impl Display) -> Result<T, ConfigError> {
        self.map_err(|problem| ConfigError::new(field, problem))
    }
}
