//! Loads an upstream's document once, and keeps only the tools.

use std::sync::{Arc, OnceLock};
use std::time::Duration;

use custody_settings::{self as settings, DocumentSource, OpenApi};
use parking_lot::Mutex;
use tokio::task::spawn_blocking;
use tokio::time::Instant;

use super::download::{DownloadError, Downloader};
use super::{Document, Tools};
use crate::upstream::endpoint::Endpoint;

/// A document that arrived and was refused is large and unlikely to change soon.
const PAUSE_AFTER_REFUSAL: Duration = Duration::from_secs(300);

pub struct Loader {
    settings: OpenApi,
    endpoint: settings::Endpoint,
    /// The document cannot change, so neither can what comes of it.
    loaded: Arc<OnceLock<Result<Tools, String>>>,
    /// When a downloaded document was last refused, and why.
    refusal: Mutex<Option<(Instant, String)>>,
}

impl Loader {
    /// It takes over the tools of the loader that it `replaces`, so that an upstream can get new
    /// credentials while the server of its document is away.
    pub fn new(settings: &OpenApi, endpoint: &settings::Endpoint, replaces: Option<&Self>) -> Self {
        let same = replaces.filter(|old| old.settings == *settings);
        Self {
            settings: settings.clone(),
            endpoint: endpoint.clone(),
            loaded: same.map(|old| old.loaded.clone()).unwrap_or_default(),
            refusal: Mutex::default(),
        }
    }

    /// The tools, if they have been loaded.
    pub fn tools(&self) -> Option<&Tools> {
        self.loaded.get()?.as_ref().ok()
    }

    pub fn warnings(&self) -> Vec<String> {
        self.tools().map(|tools| tools.warnings(&self.endpoint)).unwrap_or_default()
    }

    pub async fn load(&self, api: &Endpoint) -> Result<&Tools, String> {
        if self.loaded.get().is_none() {
            match self.settings.source()? {
                DocumentSource::Text(text) => {
                    let text = text.clone();
                    self.parse(move || Ok(text.decompress())).await;
                }
                DocumentSource::Url(url, pinned) => {
                    self.expect_no_recent_refusal()?;
                    let downloader = Downloader { api, ca: self.endpoint.ca.as_deref() };
                    let bytes =
                        downloader.download(url, pinned).await.map_err(|it| self.note(&it))?;
                    let not_text = |_| "the document is not UTF-8; give one that is".into();
                    self.parse(move || String::from_utf8(bytes.into()).map_err(not_text)).await;
                }
            }
        }
        self.loaded.get().ok_or("the document was not loaded")?.as_ref().map_err(Clone::clone)
    }

    /// A large document takes too long to parse on a thread that serves calls.
    async fn parse(&self, text: impl FnOnce() -> Result<String, String> + Send + 'static) {
        let (loaded, OpenApi { selection, fixed_args, .. }) =
            (self.loaded.clone(), self.settings.clone());
        let load = move || {
            let document = Document::parse(&text()?).map_err(|error| error.to_string())?;
            Tools::with_fixed_args(&document, &selection, &fixed_args)
        };
        spawn_blocking(move || _ = loaded.get_or_init(load)).await.ok();
    }

    fn expect_no_recent_refusal(&self) -> Result<(), String> {
        match &*self.refusal.lock() {
            Some((time, why)) if time.elapsed() < PAUSE_AFTER_REFUSAL => Err(why.clone()),
            _ => Ok(()),
        }
    }

    /// Returns the sentence for `error`, and remembers it if it is a refusal.
    fn note(&self, error: &DownloadError) -> String {
        let why = format!("the document at its url {error}");
        if matches!(
            error,
            DownloadError::TooLarge | DownloadError::Html | DownloadError::WrongDigest { .. }
        ) {
            *self.refusal.lock() = Some((Instant::now(), why.clone()));
        }
        why
    }
}
