//! The TLS parameters of a Postgres URL, most of which the client library does not know.

use std::sync::Arc;

use custody_plumbing::files;
use custody_plumbing::http::client_tls;
use percent_encoding::percent_decode_str;
use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::crypto::{self, WebPkiSupportedAlgorithms};
use rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use rustls::{ClientConfig, DigitallySignedStruct, Error, SignatureScheme};
use url::Url;

use super::bad_url;

/// Builds the TLS settings that `url` asks for, and leaves in it what the library understands.
pub fn take_settings(url: &mut Url) -> crate::Result<ClientConfig> {
    if !matches!(url.scheme(), "postgres" | "postgresql") {
        return Err(bad_url("it has another scheme"));
    }
    let (mut verifies, mut ca, mut kept) = (false, None, Vec::new());
    for parameter in url.query().unwrap_or_default().split('&') {
        match parameter.split_once('=') {
            Some(("sslmode", "verify-ca" | "verify-full") | ("sslrootcert", "system")) => {
                verifies = true;
                kept.push("sslmode=require");
            }
            Some(("sslrootcert", path)) => {
                let path = percent_decode_str(path).decode_utf8().map_err(bad_url)?;
                ca = Some(files::read_text(&*path).map_err(bad_url)?);
            }
            _ => kept.push(parameter),
        }
    }
    url.set_query(Some(kept.join("&")).filter(|query| !query.is_empty()).as_deref());

    let mut config = client_tls(ca.as_deref()).map_err(bad_url)?;
    if !verifies && ca.is_none() {
        let algorithms = config.crypto_provider().signature_verification_algorithms;
        config.dangerous().set_certificate_verifier(Arc::new(AnyCertificate(algorithms)));
    }
    Ok(config)
}

/// `prefer` and `require`: encrypted, to a server whose certificate may be its own making.
#[derive(Debug)]
struct AnyCertificate(WebPkiSupportedAlgorithms);

impl ServerCertVerifier for AnyCertificate {
    fn verify_server_cert(
        &self,
        _: &CertificateDer<'_>,
        _: &[CertificateDer<'_>],
        _: &ServerName<'_>,
        _: &[u8],
        _: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        crypto::verify_tls12_signature(message, certificate, signature, &self.0)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        crypto::verify_tls13_signature(message, certificate, signature, &self.0)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.0.supported_schemes()
    }
}
