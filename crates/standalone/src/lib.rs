//! Connects a `gateway.json` to a gateway.
//!
//! [`load`] gives a gateway its first snapshot and the source of later ones. [`ConfigChecker`] finds
//! the mistakes in a config without starting a gateway.

mod check;
mod source;

use custody_config::Config;
use custody_gateway::SealingSecret;
use custody_plumbing::files;
use custody_settings::{AtField, FieldError};
use custody_store::Store;

pub use check::ConfigChecker;
pub use source::load;

/// Loads the secret that the gateway of `config` seals with, which is kept in its `store`.
pub async fn sealing_secret(
    config: &Config,
    store: &dyn Store,
) -> Result<SealingSecret, FieldError> {
    SealingSecret::load(store, &config.key()?, files::parent_of(&config.key_file()))
        .await
        .at("store")
}
