//! The `approvals` and `operations` of a `gateway.json`.

use std::io::ErrorKind;
use std::time::Duration;

use custody_plumbing::files;
use custody_settings::{Approvals, AtField, FieldError, Operations, Settings};
use custody_store::Location;

use crate::config::{Config, secret};
use crate::file::ApprovalsFile;

const LIFETIME_SECONDS: u64 = 3600;
const WAIT_SECONDS: u64 = 20;

impl Config {
    /// As much of the settings as the approvers' desk needs, which takes no secret.
    pub fn desk_settings(&self) -> Result<Settings, FieldError> {
        let approvals = self.file.approvals.as_ref().map(|file| self.rules_of(file)).transpose()?;
        Ok(Settings { approvals, capture: self.file.capture.clone(), ..Settings::default() })
    }

    /// Operations live in the store. Gateways that name one `operations.database` expect to share
    /// them, so that file says which store that is, and a gateway with another store is refused.
    pub fn claim_operations(&self, store: &Location) -> Result<(), FieldError> {
        let field = "operations.database";
        let Some(path) = self.file.operations.as_ref().and_then(|it| it.database.as_ref()) else {
            return Ok(());
        };
        let store = match store {
            Location::Dir(dir) => dir.canonicalize().at(field)?.display().to_string(),
            Location::Postgres { .. } => store.to_string(),
        };
        let (path, text) =
            (self.path(path), format!("Custody keeps these operations in {store}\n"));
        match files::create(&path, &text) {
            Err(error) if error.kind() == ErrorKind::AlreadyExists => {}
            created => return created.at(field),
        }
        if files::read(&path).at(field)? == text.as_bytes() {
            return Ok(());
        }
        let problem = format!(
            "{} belongs to another store or program, whose operations and budgets this gateway \
             would not see. Share that store; or, once it has been moved or settled, remove the file",
            path.display()
        );
        Err(FieldError::new(field, problem))
    }

    pub(crate) fn approvals(&self) -> Result<Option<Approvals>, FieldError> {
        let Some(file) = &self.file.approvals else { return Ok(None) };
        let webhook = file.webhook_env.as_ref().map(|name| secret(name, "approvals.webhookEnv"));
        Ok(Some(Approvals { webhook: webhook.transpose()?, ..self.rules_of(file)? }))
    }

    pub(crate) fn operations(&self) -> Option<Operations> {
        self.file.operations.as_ref().map(|file| Operations {
            budgets: file.budgets.clone(),
            tools: file.tools.clone(),
            reconcile_after_seconds: file.reconcile_after_seconds,
            stuck_after_seconds: file.stuck_after_seconds,
        })
    }

    fn rules_of(&self, file: &ApprovalsFile) -> Result<Approvals, FieldError> {
        Ok(Approvals {
            trusted_keys: self.some_keys(&file.trusted_keys, "approvals.trustedKeys")?,
            max_lifetime: Duration::from_secs(
                file.max_lifetime_seconds.unwrap_or(LIFETIME_SECONDS),
            ),
            wait: Duration::from_secs(file.wait_seconds.unwrap_or(WAIT_SECONDS)),
            webhook: None,
            used_dir: file.used_dir.as_ref().map(|dir| self.path(dir)),
            tools: file.tools.clone(),
        })
    }
}
