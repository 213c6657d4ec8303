//! TLS settings for clients, and for servers whose certificate is reloaded when its files change.

use std::path::{Path, PathBuf};
use std::sync::{Arc, LazyLock};
use std::{fmt, fs};

use parking_lot::Mutex;
use rustls::crypto::{CryptoProvider, aws_lc_rs};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::server::{ClientHello, ResolvesServerCert};
use rustls::sign::CertifiedKey;
use rustls::{ClientConfig, RootCertStore, ServerConfig};
use tokio_rustls::TlsAcceptor;

static PROVIDER: LazyLock<Arc<CryptoProvider>> =
    LazyLock::new(|| Arc::new(aws_lc_rs::default_provider()));

/// This is empty on a host without a CA bundle, where plain HTTP and private CAs must still work.
static HOST_ROOTS: LazyLock<Arc<RootCertStore>> = LazyLock::new(|| {
    let mut roots = RootCertStore::empty();
    roots.add_parsable_certificates(rustls_native_certs::load_native_certs().certs);
    Arc::new(roots)
});

/// A certificate or key that cannot be used.
#[derive(Debug, thiserror::Error)]
#[error("{subject}: {problem}")]
pub struct TlsError {
    subject: String,
    problem: String,
}

pub(super) fn about<E: fmt::Display>(subject: impl fmt::Display) -> impl FnOnce(E) -> TlsError {
    move |problem| TlsError { subject: subject.to_string(), problem: problem.to_string() }
}

/// TLS settings that trust the host's roots and the PEM certificates in `ca`.
pub fn client_tls(ca: Option<&str>) -> Result<ClientConfig, TlsError> {
    let mut roots = HOST_ROOTS.clone();
    if let Some(pem) = ca {
        for certificate in certificates(pem).map_err(about("the CA bundle"))? {
            Arc::make_mut(&mut roots).add(certificate).map_err(about("the CA bundle"))?;
        }
    }
    let builder = ClientConfig::builder_with_provider(PROVIDER.clone());
    let builder = builder.with_safe_default_protocol_versions().map_err(about("TLS"))?;
    Ok(builder.with_root_certificates(roots).with_no_client_auth())
}

fn certificates(pem: &str) -> Result<Vec<CertificateDer<'static>>, &'static str> {
    CertificateDer::pem_slice_iter(without_bom(pem))
        .collect::<Result<Vec<_>, _>>()
        .ok()
        .filter(|found| !found.is_empty())
        .ok_or("expected PEM certificates, each starting with -----BEGIN CERTIFICATE-----")
}

fn without_bom(text: &str) -> &[u8] {
    text.trim_start_matches('\u{feff}').as_bytes()
}

/// A listener's certificate and key. A new connection gets whatever pair the files hold by then.
#[derive(Clone)]
pub struct ServerTls(pub(super) TlsAcceptor);

impl ServerTls {
    /// Reads a PEM certificate chain and its PEM private key.
    pub fn load(certificate: &Path, key: &Path) -> Result<Self, TlsError> {
        let files = PemFiles { certificate: certificate.into(), key: key.into() };
        let texts = files.read()?;
        let current = Mutex::new(Loaded { pair: files.parse(&texts)?, texts });
        let builder = ServerConfig::builder_with_provider(PROVIDER.clone());
        let builder = builder.with_safe_default_protocol_versions().map_err(about("TLS"))?;
        let config = builder
            .with_no_client_auth()
            .with_cert_resolver(Arc::new(Reloading { files, current }));
        Ok(Self(Arc::new(config).into()))
    }
}

struct PemFiles {
    certificate: PathBuf,
    key: PathBuf,
}

impl PemFiles {
    fn read(&self) -> Result<[String; 2], TlsError> {
        let read = |path: &Path| fs::read_to_string(path).map_err(about(path.display()));
        Ok([read(&self.certificate)?, read(&self.key)?])
    }

    fn parse(&self, [chain, key]: &[String; 2]) -> Result<Arc<CertifiedKey>, TlsError> {
        let chain = certificates(chain).map_err(about(self.certificate.display()))?;
        let key = PrivateKeyDer::from_pem_slice(without_bom(key))
            .map_err(|_| "expected an unencrypted PEM private key")
            .map_err(about(self.key.display()))?;
        let pair = format!("{} with {}", self.certificate.display(), self.key.display());
        CertifiedKey::from_der(chain, key, &PROVIDER).map(Arc::new).map_err(about(pair))
    }
}

struct Loaded {
    texts: [String; 2],
    pair: Arc<CertifiedKey>,
}

struct Reloading {
    files: PemFiles,
    current: Mutex<Loaded>,
}

impl ResolvesServerCert for Reloading {
    /// Reading two small files costs far less than the handshake, and needs no watcher.
    fn resolve(&self, _: ClientHello<'_>) -> Option<Arc<CertifiedKey>> {
        let texts = self.files.read();
        let mut current = self.current.lock();
        if let Some(texts) = texts.ok().filter(|texts| *texts != current.texts) {
            match self.files.parse(&texts) {
                Ok(pair) => current.pair = pair,
                Err(error) => tracing::warn!("the old TLS certificate stays in use: {error}"),
            }
            current.texts = texts;
        }
        Some(current.pair.clone())
    }
}

impl fmt::Debug for Reloading {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.files.certificate.fmt(f)
    }
}
