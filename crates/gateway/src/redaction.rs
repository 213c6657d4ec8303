//! Applies the setting `redact` to what upstreams say in the course of one request.

use std::sync::Arc;

use custody_evidence::{Json, Object};
use custody_policy::redact::{Counts, Redactor};
use custody_protocol::secrets::Filter;
use parking_lot::Mutex;

use crate::active_config::ActiveConfig;

pub struct Redaction {
    redactor: Arc<Redactor>,
    counts: Mutex<Counts>,
}

impl Redaction {
    /// `None` if the settings have nothing redacted.
    pub fn under(config: &ActiveConfig) -> Option<Arc<Self>> {
        config
            .redactor
            .clone()
            .map(|redactor| Arc::new(Self { redactor, counts: Mutex::default() }))
    }

    pub fn into_filter(self: Arc<Self>) -> Arc<dyn Filter> {
        self
    }

    /// How much has been removed since this was last asked, for a receipt's `execution.redacted`.
    pub fn take_counts(&self) -> Option<Json> {
        let counts = std::mem::take(&mut *self.counts.lock());
        (!counts.is_empty()).then(|| Json::Object(counts.into_iter().collect()))
    }
}

impl Filter for Redaction {
    fn filter_object(&self, object: &mut Object) -> bool {
        self.redactor.redact(object, &mut self.counts.lock())
    }

    fn filter_text(&self, text: &mut String) {
        if let Some(redacted) = self.redactor.redacted(text, &mut self.counts.lock()) {
            *text = redacted;
        }
    }
}
