//! Keeps a gateway's snapshot current with its policy and revocation files.

use std::sync::Arc;

use custody_config::{Config, PolicyFiles, RevocationFile};
use custody_evidence::grant::Grant;
use custody_gateway::{Gateway, Grants, Snapshot, Source};
use custody_settings::FieldError;
use parking_lot::Mutex;

/// Returns a gateway's first snapshot, and the source that updates it when a file changes. `local`
/// is the grant of a caller who presents none.
pub fn load(
    config: &Config,
    local: Option<Grant>,
) -> Result<(Snapshot, Box<dyn Source>), FieldError> {
    let mut grants = Grants::signed_by(config.principal_keys()?);
    local.into_iter().for_each(|grant| grants.set_local(grant));
    config.grant_secret().into_iter().for_each(|secret| grants.set_local_secret(secret));
    let revocations = config.revocation_file().map(RevocationFile::new);
    let mut files = Files { policy: config.policy_files(), revocations };
    let mut snapshot = Snapshot::new(config.settings()?, files.policy.load()?, grants);
    files.reload_revocations(&mut snapshot);
    Ok((snapshot, Box::new(FileSource(Mutex::new(files)))))
}

/// Looks at the files before each request, so that an edit applies to the very next call.
struct FileSource(Mutex<Files>);

struct Files {
    policy: PolicyFiles,
    revocations: Option<RevocationFile>,
}

impl Files {
    /// Returns whether `snapshot` changed.
    fn reload_rules(&mut self, snapshot: &mut Snapshot) -> bool {
        let Some(rules) = self.policy.reload(snapshot.rules.enforced.digest()) else {
            return false;
        };
        snapshot.rules = Arc::new(rules);
        true
    }

    /// Returns whether `snapshot` changed. While the list cannot be read, every call is denied.
    fn reload_revocations(&mut self, snapshot: &mut Snapshot) -> bool {
        match self.revocations.as_mut().and_then(RevocationFile::reload) {
            None => return false,
            Some(Ok(digests)) => {
                let grants = Arc::make_mut(&mut snapshot.grants);
                digests.into_iter().for_each(|digest| grants.revoke(digest, None));
                snapshot.halt = None;
            }
            Some(Err(why)) => {
                snapshot.halt =
                    Some(format!("cannot be checked against the revocation list ({why})"));
            }
        }
        true
    }
}

impl FileSource {
    fn update(&self, gateway: &Gateway, with_rules: bool) {
        let mut files = self.0.lock();
        let mut snapshot = gateway.requested();
        let changed = (with_rules && files.reload_rules(&mut snapshot))
            | files.reload_revocations(&mut snapshot);
        if changed && let Err(error) = gateway.apply(snapshot) {
            tracing::error!("a change was not applied: {error}");
        }
    }
}

impl Source for FileSource {
    fn refresh(&self, gateway: &Gateway) {
        self.update(gateway, true);
    }

    fn refresh_grants(&self, gateway: &Gateway) {
        self.update(gateway, false);
    }
}
