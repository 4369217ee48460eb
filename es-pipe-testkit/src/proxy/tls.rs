//! A private certificate authority, made anew for each proxy.

use std::path::Path;
use std::sync::Arc;

use rcgen::{
    BasicConstraints, CertificateParams, CertifiedIssuer, DnType, ExtendedKeyUsagePurpose, IsCa,
    KeyPair, KeyUsagePurpose,
};
use tempfile::TempDir;
use tokio_rustls::TlsAcceptor;
use tokio_rustls::rustls::crypto::aws_lc_rs;
use tokio_rustls::rustls::pki_types::PrivatePkcs8KeyDer;
use tokio_rustls::rustls::server::WebPkiClientVerifier;
use tokio_rustls::rustls::{RootCertStore, ServerConfig};

pub(super) const CA: &str = "ca.pem";
pub(super) const CLIENT_CERT: &str = "client.pem";
pub(super) const CLIENT_KEY: &str = "client.key";

#[derive(Debug)]
pub(super) struct Certificates {
    folder: TempDir,
    config: Arc<ServerConfig>,
}

impl Certificates {
    pub(super) fn generate(require_client: bool) -> Self {
        Self::try_generate(require_client).expect("test certificates")
    }

    fn try_generate(require_client: bool) -> anyhow::Result<Self> {
        let mut authority = CertificateParams::default();
        authority.distinguished_name.push(DnType::CommonName, "es-pipe test CA");
        authority.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        authority.key_usages = vec![KeyUsagePurpose::KeyCertSign];
        let authority = CertifiedIssuer::self_signed(authority, KeyPair::generate()?)?;
        let issue = |purpose| {
            let mut params = CertificateParams::new(["localhost".into(), "127.0.0.1".into()])?;
            params.extended_key_usages = vec![purpose];
            let key = KeyPair::generate()?;
            anyhow::Ok((params.signed_by(&key, &authority)?, key))
        };
        let (server, server_key) = issue(ExtendedKeyUsagePurpose::ServerAuth)?;
        let (client, client_key) = issue(ExtendedKeyUsagePurpose::ClientAuth)?;

        let folder = tempfile::tempdir()?;
        std::fs::write(folder.path().join(CA), authority.pem())?;
        std::fs::write(folder.path().join(CLIENT_CERT), client.pem())?;
        std::fs::write(folder.path().join(CLIENT_KEY), client_key.serialize_pem())?;

        let provider = Arc::new(aws_lc_rs::default_provider());
        let verifier = if require_client {
            let mut roots = RootCertStore::empty();
            roots.add(authority.der().clone())?;
            WebPkiClientVerifier::builder_with_provider(roots.into(), provider.clone()).build()?
        } else {
            WebPkiClientVerifier::no_client_auth()
        };
        let key = PrivatePkcs8KeyDer::from(server_key.serialize_der());
        let config = ServerConfig::builder_with_provider(provider)
            .with_safe_default_protocol_versions()?
            .with_client_cert_verifier(verifier)
            .with_single_cert(vec![server.der().clone()], key.into())?;
        Ok(Self { folder, config: Arc::new(config) })
    }

    pub(super) fn folder(&self) -> &Path {
        self.folder.path()
    }

    pub(super) fn acceptor(&self) -> TlsAcceptor {
        Arc::clone(&self.config).into()
    }
}
