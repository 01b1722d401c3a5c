//! TLS: which servers are trusted, and the certificate that the host shows them.

use std::io;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, LazyLock};

use greentic_document::Problem;
use greentic_policy::{ExposeSecret, Origin, SecretString};
use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::client::{ResolvesClientCert, verify_server_cert_signed_by_trust_anchor, verify_server_name};
use rustls::crypto::{CryptoProvider, WebPkiSupportedAlgorithms, verify_tls12_signature, verify_tls13_signature};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer, ServerName, UnixTime};
use rustls::server::ParsedCertificate;
use rustls::sign::CertifiedKey;
use rustls::{CertificateError, ClientConfig, DigitallySignedStruct, Error, RootCertStore, SignatureScheme};
use tokio_rustls::TlsConnector;

use super::dial::Stream;

static SYSTEM_ROOTS: LazyLock<Arc<RootCertStore>> = LazyLock::new(|| {
    let mut roots = RootCertStore::empty();
    roots.add_parsable_certificates(rustls_native_certs::load_native_certs().certs);
    Arc::new(roots)
});

#[expect(deprecated, reason = "ring is the one TLS provider in the build")]
pub fn tls_provider() -> Arc<CryptoProvider> {
    rustls::crypto::ring::default_provider().into()
}

/// A client certificate and its key, as they were read.
pub(crate) struct Identity {
    pub(crate) file: PathBuf,
    pub(crate) chain: Vec<u8>,
    pub(crate) key: SecretString,
}

pub(super) struct Tls {
    config: ClientConfig,
    client: Arc<ClientCertificate>,
}

impl Tls {
    pub(super) fn new(ca_file: Option<&Path>, identity: Option<&Identity>) -> Result<Self, Problem> {
        let provider = tls_provider();
        let key = identity.map(|identity| identity.parse().map(Arc::new)).transpose()?;
        let client = Arc::new(ClientCertificate { key, was_asked_for: false.into() });
        let trust = Trust::new(ca_file, provider.signature_verification_algorithms)?;
        let config = ClientConfig::builder_with_provider(provider)
            .with_safe_default_protocol_versions()
            .expect("ring supports the default TLS versions")
            .dangerous()
            .with_custom_certificate_verifier(Arc::new(trust))
            .with_client_cert_resolver(client.clone());
        Ok(Self { config, client })
    }

    /// Also returns whether the server chose HTTP/2.
    pub(super) async fn connect(
        &self,
        origin: &Origin,
        stream: Box<dyn Stream>,
        offers_http2: bool,
    ) -> io::Result<(Box<dyn Stream>, bool)> {
        let name = match origin.address() {
            Some(address) => ServerName::from(address),
            None => ServerName::try_from(origin.host()).map_err(io::Error::other)?,
        };
        let mut config = self.config.clone();
        if offers_http2 {
            config.alpn_protocols = vec![b"h2".into(), b"http/1.1".into()];
        }
        let stream = TlsConnector::from(Arc::new(config)).connect(name, stream).await?;
        let is_http2 = stream.get_ref().1.alpn_protocol() == Some(b"h2");
        Ok((Box::new(stream), is_http2))
    }

    pub(super) fn was_asked_for_certificate(&self) -> bool {
        self.client.was_asked_for.load(Relaxed)
    }
}

impl Identity {
    fn parse(&self) -> Result<CertifiedKey, Problem> {
        certified_key(&self.file, &self.chain, "`network.client_key`", &self.key)
    }
}

/// A certificate `chain` that was read from `file`, with the `key` that was given as `setting`. Both are PEM.
///
/// The parser's own errors may quote the key, so none is passed on.
pub fn certified_key(file: &Path, chain: &[u8], setting: &str, key: &SecretString) -> Result<CertifiedKey, Problem> {
    let file = file.display();
    let chain = CertificateDer::pem_slice_iter(chain).collect::<Result<Vec<_>, _>>().unwrap_or_default();
    if chain.is_empty() {
        let problem = Problem::new(format!("the certificate {file} holds no PEM certificate"));
        return Err(problem.fix("a .p12 or .pfx file is converted with `openssl pkcs12 -nodes -in FILE`"));
    }
    let key = PrivateKeyDer::from_pem_slice(key.expose_secret().as_bytes()).map_err(|_| {
        Problem::new(format!("{setting} holds no private key in PEM, or one that has a passphrase"))
            .fix("`openssl pkey -in KEY.pem | greentic secret set NAME` stores it without its passphrase")
    })?;
    let key = tls_provider().key_provider.load_private_key(key).map_err(|_| {
        Problem::new(format!("{setting} is not a kind of key that can be used"))
            .fix("use RSA of 2048 to 4096 bits, ECDSA with P-256 or P-384, or Ed25519")
    })?;
    let certified = CertifiedKey::new(chain, key);
    // Other errors only mean that rustls cannot read the certificate, such as one of version 1 that
    // `openssl x509 -req` makes. The other side is the one to judge that.
    match certified.keys_match() {
        Err(Error::InconsistentKeys(rustls::InconsistentKeys::KeyMismatch)) => {
            let problem = Problem::new(format!("{setting} is not the key of the certificate {file}"));
            Err(problem.fix("the key's own certificate must come first in that file"))
        }
        _ => Ok(certified),
    }
}

/// Remembers that a server asked, because one that then closes the connection often gives no reason.
#[derive(Debug)]
struct ClientCertificate {
    key: Option<Arc<CertifiedKey>>,
    was_asked_for: AtomicBool,
}

impl ResolvesClientCert for ClientCertificate {
    fn resolve(&self, _: &[&[u8]], _: &[SignatureScheme]) -> Option<Arc<CertifiedKey>> {
        self.was_asked_for.store(true, Relaxed);
        self.key.clone()
    }

    fn has_certs(&self) -> bool {
        self.key.is_some()
    }
}

/// rustls's own checks, with one addition: a server may show a certificate that is itself in the CA file.
#[derive(Debug)]
struct Trust {
    roots: Arc<RootCertStore>,
    listed: Vec<CertificateDer<'static>>,
    algorithms: WebPkiSupportedAlgorithms,
}

impl Trust {
    fn new(ca_file: Option<&Path>, algorithms: WebPkiSupportedAlgorithms) -> Result<Self, Problem> {
        let (mut roots, mut listed) = (SYSTEM_ROOTS.clone(), Vec::new());
        if let Some(file) = ca_file {
            listed = CertificateDer::pem_file_iter(file)
                .and_then(Iterator::collect)
                .map_err(|error| Problem::new(format!("cannot read the CA file {}: {error}", file.display())))?;
            if Arc::make_mut(&mut roots).add_parsable_certificates(listed.clone()).0 == 0 {
                return Err(Problem::new(format!("the CA file {} holds no PEM certificate", file.display())));
            }
        }
        Ok(Self { roots, listed, algorithms })
    }
}

impl ServerCertVerifier for Trust {
    fn verify_server_cert(
        &self,
        certificate: &CertificateDer<'_>,
        issuers: &[CertificateDer<'_>],
        name: &ServerName<'_>,
        _: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        let (parsed, is_listed) = (ParsedCertificate::try_from(certificate)?, self.listed.contains(certificate));
        match verify_server_cert_signed_by_trust_anchor(&parsed, &self.roots, issuers, now, self.algorithms.all) {
            // webpki checks a certificate's dates before either of these, so an expired one is still refused.
            Err(Error::InvalidCertificate(fault)) if is_untrusted(&fault) && is_listed => {}
            Err(Error::InvalidCertificate(fault)) if is_untrusted(&fault) => {
                return Err(CertificateError::UnknownIssuer.into());
            }
            result => result?,
        }
        match verify_server_name(&parsed, name) {
            Err(Error::InvalidCertificate(CertificateError::NotValidForNameContext { presented, .. }))
                if is_listed && presented.is_empty() && has_common_name(certificate, name) => {}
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

/// Whether nobody vouches for the certificate. `openssl req -x509` marks a server's own as a CA, which webpki refuses.
fn is_untrusted(fault: &CertificateError) -> bool {
    match fault {
        CertificateError::Other(other) => matches!(other.0.downcast_ref(), Some(webpki::Error::CaUsedAsEndEntity)),
        fault => *fault == CertificateError::UnknownIssuer,
    }
}

/// `openssl req -x509` lists no alternative names unless asked to, and curl then goes by the subject's common name.
fn has_common_name(certificate: &CertificateDer<'_>, name: &ServerName<'_>) -> bool {
    const COMMON_NAME: [u8; 5] = [0x06, 0x03, 0x55, 0x04, 0x03];
    let (Ok(certificate), name) = (webpki::EndEntityCert::try_from(certificate), name.to_str()) else { return false };
    let subject = certificate.subject();
    // In DER the attribute's identifier is followed by the type of its text, that text's length, and the text.
    memchr::memmem::find_iter(subject, &COMMON_NAME).any(|at| match &subject[at + COMMON_NAME.len()..] {
        [_, length, rest @ ..] => {
            rest.get(..usize::from(*length)).is_some_and(|it| it.eq_ignore_ascii_case(name.as_bytes()))
        }
        _ => false,
    })
}
