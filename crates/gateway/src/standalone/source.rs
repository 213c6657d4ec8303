use parking_lot::Mutex;

use super::policy_files::PolicyFiles;
use super::revocation_file::RevocationFile;
use crate::{Gateway, Source};

/// Looks at the policy and revocation files before each request, so that the very next call obeys an edit.
pub struct FileSource(Mutex<(PolicyFiles, Option<RevocationFile>)>);

impl FileSource {
    pub fn new(policy: PolicyFiles, revocations: Option<RevocationFile>) -> Self {
        Self(Mutex::new((policy, revocations)))
    }

    fn update(&self, gateway: &Gateway, with_rules: bool) {
        let (policy, revocations) = &mut *self.0.lock();
        let mut snapshot = gateway.requested();
        let changed = (with_rules && policy.refresh(&mut snapshot))
            | revocations.as_mut().is_some_and(|file| file.refresh(&mut snapshot));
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
