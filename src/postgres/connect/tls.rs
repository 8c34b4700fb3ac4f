//! Implements libpq's `sslmode`s on top of rustls.
//!
//! rustls normally checks both the certificate's chain and the host's name. libpq checks the name only
//! under `verify-full`, and the chain only under `verify-ca` and above, or if there is a root
//! certificate. `Verifier` makes the same choices. A check that cannot be made here, such as that of a
//! revocation list, is an error, so that the connection is not weaker than the user asked for.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::client::{verify_server_cert_signed_by_trust_anchor, verify_server_name};
use rustls::crypto::{self, WebPkiSupportedAlgorithms};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer, ServerName, UnixTime};
use rustls::server::ParsedCertificate;
use rustls::{ClientConfig, DigitallySignedStruct, RootCertStore, SignatureScheme};
use tokio_postgres::config::SslMode as DriverMode;
use tokio_postgres_rustls::MakeRustlsConnect;

static VERSION_1_3: &[&rustls::SupportedProtocolVersion] = &[&rustls::version::TLS13];

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, strum::EnumString)]
#[strum(serialize_all = "kebab-case")]
pub enum SslMode {
    Disable,
    Allow,
    Prefer,
    Require,
    VerifyCa,
    VerifyFull,
}

impl SslMode {
    /// The ways in which one host is tried, in order.
    pub fn attempts(self) -> &'static [DriverMode] {
        match self {
            Self::Disable => &[DriverMode::Disable],
            Self::Allow => &[DriverMode::Disable, DriverMode::Require],
            Self::Prefer => &[DriverMode::Prefer, DriverMode::Disable],
            Self::Require | Self::VerifyCa | Self::VerifyFull => &[DriverMode::Require],
        }
    }
}

pub struct TlsSettings {
    pub mode: SslMode,
    pub needs_version_1_3: bool,
    pub root: Option<PathBuf>,
    pub revoked: Option<PathBuf>,
    pub certificate: Option<PathBuf>,
    pub key: Option<PathBuf>,
}

impl TlsSettings {
    pub fn trusts_system(&self) -> bool {
        self.root.as_deref() == Some(Path::new("system"))
    }
}

#[allow(
    deprecated,
    reason = "ring lacks post-quantum key exchange, but builds wherever there is a C compiler"
)]
pub fn provider() -> crypto::CryptoProvider {
    crypto::ring::default_provider()
}

pub fn connector(mode: SslMode, files: &TlsSettings) -> Result<MakeRustlsConnect, String> {
    // As in libpq, giving a root certificate turns on the check of the chain in any TLS mode.
    let verifies = mode >= SslMode::VerifyCa || (mode > SslMode::Disable && files.root.is_some());
    if verifies && mode < SslMode::VerifyFull && (files.root.is_none() || files.trusts_system()) {
        return Err("any public authority could vouch for a server whose name is not checked; name a file with sslrootcert, or use sslmode=verify-full".into());
    }
    if let Some(path) = files.revoked.as_ref().filter(|_| verifies) {
        return Err(format!(
            "leaselab cannot check the revocation list {}",
            path.display()
        ));
    }

    let provider = Arc::new(provider());
    let verifier = Verifier {
        trusted: verifies.then(|| trusted(files)).transpose()?,
        checks_name: mode == SslMode::VerifyFull,
        algorithms: provider.signature_verification_algorithms,
    };
    let builder = ClientConfig::builder_with_provider(provider).with_protocol_versions(match files
        .needs_version_1_3
    {
        true => VERSION_1_3,
        false => rustls::DEFAULT_VERSIONS,
    });
    let builder = builder
        .map_err(|error| error.to_string())?
        .dangerous()
        .with_custom_certificate_verifier(Arc::new(verifier));
    let mut config = match (&files.certificate, &files.key) {
        (Some(certificate), Some(key)) if mode > SslMode::Disable => {
            let key = PrivateKeyDer::from_pem_file(key)
                .map_err(|error| format!("cannot read sslkey {}: {error}", key.display()))?;
            builder
                .with_client_auth_cert(certificates("sslcert", certificate)?, key)
                .map_err(|error| error.to_string())?
        }
        _ => builder.with_no_client_auth(),
    };
    config.alpn_protocols = vec![b"postgresql".to_vec()];
    Ok(MakeRustlsConnect::new(config))
}

fn certificates(key: &str, path: &Path) -> Result<Vec<CertificateDer<'static>>, String> {
    match CertificateDer::pem_file_iter(path).and_then(Iterator::collect::<Result<Vec<_>, _>>) {
        Ok(found) if found.is_empty() => {
            Err(format!("{key} {} holds no PEM certificate", path.display()))
        }
        read => read.map_err(|error| format!("cannot read {key} {}: {error}", path.display())),
    }
}

/// The trusted certificates: those of the root file, or else the system's.
fn trusted(files: &TlsSettings) -> Result<(RootCertStore, Vec<CertificateDer<'static>>), String> {
    let certificates = match files.root.as_ref().filter(|_| !files.trusts_system()) {
        Some(path) => certificates("sslrootcert", path)?,
        None => rustls_native_certs::load_native_certs().certs,
    };
    let mut roots = RootCertStore::empty();
    roots.add_parsable_certificates(certificates.iter().cloned());
    Ok((roots, certificates))
}

#[derive(Debug)]
struct Verifier {
    /// If this is `None`, the link is encrypted but the server is not identified.
    trusted: Option<(RootCertStore, Vec<CertificateDer<'static>>)>,
    checks_name: bool,
    algorithms: WebPkiSupportedAlgorithms,
}

type Checked<T> = Result<T, rustls::Error>;

fn is_out_of_date(error: &rustls::Error) -> bool {
    use rustls::CertificateError::{Expired, ExpiredContext, NotValidYet, NotValidYetContext};

    matches!(
        error,
        rustls::Error::InvalidCertificate(
            Expired | ExpiredContext { .. } | NotValidYet | NotValidYetContext { .. }
        )
    )
}

impl ServerCertVerifier for Verifier {
    fn verify_server_cert(
        &self,
        server: &CertificateDer,
        chain: &[CertificateDer],
        name: &ServerName,
        _ocsp: &[u8],
        now: UnixTime,
    ) -> Checked<ServerCertVerified> {
        if let Some((roots, certificates)) = &self.trusted {
            let parsed = ParsedCertificate::try_from(server)?;
            let chained = verify_server_cert_signed_by_trust_anchor(
                &parsed,
                roots,
                chain,
                now,
                self.algorithms.all,
            );
            // A self-signed server is often its own root, which webpki rejects. That error is
            // ignored for a trusted certificate, unless it is about the dates, which webpki checks
            // first.
            if !certificates.contains(server) || chained.as_ref().is_err_and(is_out_of_date) {
                chained?;
            }
            if self.checks_name {
                verify_server_name(&parsed, name)?;
            }
        }
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        server: &CertificateDer,
        signed: &DigitallySignedStruct,
    ) -> Checked<HandshakeSignatureValid> {
        crypto::verify_tls12_signature(message, server, signed, &self.algorithms)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        server: &CertificateDer,
        signed: &DigitallySignedStruct,
    ) -> Checked<HandshakeSignatureValid> {
        crypto::verify_tls13_signature(message, server, signed, &self.algorithms)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.algorithms.supported_schemes()
    }
}
