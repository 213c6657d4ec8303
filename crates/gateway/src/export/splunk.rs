//! One event for each receipt, to a Splunk HTTP Event Collector.

use std::sync::Arc;

use custody_evidence::{Json, Object, object};
use custody_plumbing::http::describe;
use custody_settings::{FieldError, Splunk};
use http::header::{AUTHORIZATION, CONTENT_TYPE};
use http::{HeaderMap, HeaderValue};
use url::Url;

use super::{Destination, Event, http_client, invalid};

pub(super) struct Collector {
    client: reqwest::Client,
    url: Url,
    /// The members that all events share.
    labels: Object,
}

impl Collector {
    pub fn new(settings: &Splunk) -> Result<Self, FieldError> {
        let url = format!("{}/services/collector/event", settings.url.trim_end_matches('/'));
        let url = Url::parse(&url).map_err(invalid("splunk.url"))?;
        let mut token = HeaderValue::try_from(format!("Splunk {}", settings.token.expose().trim()))
            .map_err(invalid("the Splunk token"))?;
        token.set_sensitive(true);
        let client = http_client()?.default_headers(HeaderMap::from_iter([(AUTHORIZATION, token)]));
        let labels = object! {
            "source": settings.source.as_deref().unwrap_or("agent-custody"),
            "sourcetype": settings.sourcetype.as_deref().unwrap_or("agent-custody:receipt"),
        };
        Ok(Self {
            client: client.build().map_err(invalid("splunk"))?,
            url,
            labels: labels
                .with_some("index", settings.index.as_deref())
                .with_some("host", settings.host.as_deref()),
        })
    }

    fn line(&self, event: &Event) -> String {
        let fields = event.fields.iter().map(|field| (field.in_splunk.into(), field.value.clone()));
        let seconds = Json::encode(&(event.start.millis() as f64 / 1000.0));
        let line = self.labels.clone().with("time", seconds);
        Json::from(line.with("event", Object::from_distinct(fields.collect()))).to_compact()
    }
}

impl Destination for Collector {
    const NAME: &'static str = "splunk";

    async fn send(&self, events: &[Arc<Event>]) -> Result<(), String> {
        let lines: Vec<_> = events.iter().map(|event| self.line(event)).collect();
        let request = self.client.post(self.url.clone()).header(CONTENT_TYPE, "application/json");
        let response = request.body(lines.join("\n")).send().await;
        match response.map_err(|error| describe(&error))?.status() {
            status if status.is_success() => Ok(()),
            status => Err(format!("the collector answered {status}")),
        }
    }
}
