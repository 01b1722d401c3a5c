//! TLS to the database, by libpq's `sslmode`, `sslrootcert`, `sslcert` and `sslkey`.

use std::sync::Arc;

use anyhow::{Context, bail, ensure};
use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::client::{verify_server_cert_signed_by_trust_anchor, verify_server_name};
use rustls::crypto::{WebPkiSupportedAlgorithms, verify_tls12_signature, verify_tls13_signature};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer, ServerName, UnixTime};
use rustls::server::ParsedCertificate;
use rustls::{CertificateError, ClientConfig, DigitallySignedStruct, Error, RootCertStore, SignatureScheme};
use tokio_postgres_rustls::MakeRustlsConnect;

/// What the server's certificate must prove.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) enum Check {
    Nothing,
    Issuer,
    #[default]
    IssuerAndName,
}

/// The paths of PEM files.
#[derive(Default)]
pub(super) struct Tls {
    pub(super) check: Check,
    /// They take the place of the system's.
    pub(super) roots: Option<String>,
    pub(super) certificate: Option<String>,
    pub(super) key: Option<String>,
}

impl Tls {
    pub(super) fn connector(&self) -> anyhow::Result<MakeRustlsConnect> {
        #[expect(deprecated, reason = "ring is the one TLS provider in the build")]
        let provider = rustls::crypto::ring::default_provider();
        let listed = match (&self.roots, self.check) {
            (_, Check::Nothing) => Vec::new(),
            (Some(file), _) => certificates_in(file)?,
            (None, _) => rustls_native_certs::load_native_certs().certs,
        };
        let mut roots = RootCertStore::empty();
        roots.add_parsable_certificates(listed.iter().cloned());
        let verifier =
            Verifier { check: self.check, roots, listed, algorithms: provider.signature_verification_algorithms };
        let builder = ClientConfig::builder_with_provider(provider.into()).with_safe_default_protocol_versions()?;
        let builder = builder.dangerous().with_custom_certificate_verifier(Arc::new(verifier));
        let mut config = match (&self.certificate, &self.key) {
            (None, None) => builder.with_no_client_auth(),
            (Some(certificate), Some(file)) => {
                // The parser's own errors may quote the key.
                let key = PrivateKeyDer::from_pem_file(file).ok();
                let key = key.with_context(|| format!("cannot read a PEM key without a passphrase from {file}"))?;
                builder.with_client_auth_cert(certificates_in(certificate)?, key).context("cannot use sslcert")?
            }
            _ => bail!("sslcert and sslkey must be given together"),
        };
        // The server demands this with `sslnegotiation=direct`.
        config.alpn_protocols = vec![b"postgresql".into()];
        Ok(MakeRustlsConnect::new(config))
    }
}

fn certificates_in(file: &str) -> anyhow::Result<Vec<CertificateDer<'static>>> {
    let read: Result<Vec<_>, _> = CertificateDer::pem_file_iter(file).and_then(Iterator::collect);
    let certificates = read.with_context(|| format!("cannot read {file}"))?;
    ensure!(!certificates.is_empty(), "{file} holds no PEM certificate");
    Ok(certificates)
}

#[derive(Debug)]
struct Verifier {
    check: Check,
    roots: RootCertStore,
    listed: Vec<CertificateDer<'static>>,
    algorithms: WebPkiSupportedAlgorithms,
}

impl ServerCertVerifier for Verifier {
    fn verify_server_cert(
        &self,
        certificate: &CertificateDer<'_>,
        issuers: &[CertificateDer<'_>],
        name: &ServerName<'_>,
        _: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        if self.check == Check::Nothing {
            return Ok(ServerCertVerified::assertion());
        }
        // PostgreSQL's manual makes a self-signed certificate that is marked as a CA and lists no names. webpki refuses
        // both, so they are excused for a certificate that is itself in `sslrootcert`. Its dates are checked first.
        let (parsed, is_listed) = (ParsedCertificate::try_from(certificate)?, self.listed.contains(certificate));
        match verify_server_cert_signed_by_trust_anchor(&parsed, &self.roots, issuers, now, self.algorithms.all) {
            Err(Error::InvalidCertificate(CertificateError::Other(_))) if is_listed => {}
            result => result?,
        }
        match verify_server_name(&parsed, name) {
            _ if self.check == Check::Issuer => {}
            Err(Error::InvalidCertificate(CertificateError::NotValidForNameContext { presented, .. }))
                if is_listed && presented.is_empty() => {}
            result => result?,
        }
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        verify_tls12_signature(message, certificate, signature, &self.algorithms)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        verify_tls13_signature(message, certificate, signature, &self.algorithms)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.algorithms.supported_schemes()
    }
}
