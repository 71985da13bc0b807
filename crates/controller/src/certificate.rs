//! The webhook's certificate: how one is made, how it is kept in a Secret, and which one is served.

use std::{
    sync::Arc,
    time::{Duration, SystemTime},
};

use anyhow::{Context, Result};
use jiff::Timestamp;
use k8s_openapi::{ByteString, api::core::v1::Secret};
use parking_lot::RwLock;
use rcgen::{CertificateParams, DnType, ExtendedKeyUsagePurpose, KeyPair};
use rustls::{
    pki_types::{CertificateDer, PrivateKeyDer, pem::PemObject},
    server::{ClientHello, ResolvesServerCert},
    sign::CertifiedKey,
};
use winddown_cluster::serve::crypto;

use crate::options::NAME;

const HOST_ANNOTATION: &str = "winddown/host";
const RENEWAL_ANNOTATION: &str = "winddown/renew-after";
/// For an API server whose clock is behind.
const BACKDATING: Duration = Duration::from_secs(3600);

#[derive(Debug)]
pub struct Certificate {
    /// In PEM, as is the bundle.
    pub chain: Vec<u8>,
    /// What the API server has to trust.
    pub bundle: Vec<u8>,
    key: Arc<CertifiedKey>,
    /// These two are known only for a certificate of our own making.
    host: Option<String>,
    renew_after: Option<Timestamp>,
}

impl Certificate {
    /// Reads a Secret with the keys that cert-manager writes too.
    pub fn read(secret: &Secret) -> Result<Self> {
        let field = |key| {
            secret
                .data
                .as_ref()?
                .get(key)
                .map(|bytes| &bytes.0)
                .filter(|bytes| !bytes.is_empty())
        };
        let (chain, key) = (
            field("tls.crt").context("it has no tls.crt")?,
            field("tls.key").context("it has no tls.key")?,
        );
        let certificates = CertificateDer::pem_slice_iter(chain)
            .collect::<Result<_, _>>()
            .context("tls.crt is not PEM")?;
        let key =
            PrivateKeyDer::from_pem_slice(key).context("tls.key is not a private key in PEM")?;
        let key = CertifiedKey::from_der(certificates, key, &crypto())
            .context("tls.crt and tls.key are no pair")?;
        let annotation = |key| secret.metadata.annotations.as_ref()?.get(key);
        Ok(Self {
            chain: chain.clone(),
            bundle: field("ca.crt").unwrap_or(chain).clone(),
            key: Arc::new(key),
            host: annotation(HOST_ANNOTATION).cloned(),
            renew_after: annotation(RENEWAL_ANNOTATION).and_then(|text| text.parse().ok()),
        })
    }

    pub fn is_good_for(&self, host: &str) -> bool {
        self.host.as_deref() == Some(host)
            && self.renew_after.is_some_and(|at| Timestamp::now() < at)
    }

    /// A Secret with a new self-signed certificate. Its bundle also trusts the one that replicas
    /// still serve.
    pub fn issue(host: &str, lifetime: Duration, outgoing: Option<&Self>) -> Result<Secret> {
        let (now, key) = (SystemTime::now(), KeyPair::generate()?);
        let mut parameters = CertificateParams::new([host.to_owned()])?;
        parameters.distinguished_name.push(DnType::CommonName, NAME);
        parameters.extended_key_usages = vec![ExtendedKeyUsagePurpose::ServerAuth];
        (parameters.not_before, parameters.not_after) =
            ((now - BACKDATING).into(), (now + lifetime).into());
        let chain = parameters.self_signed(&key)?.pem().into_bytes();
        let bundle = [&chain[..], outgoing.map_or(&[], |it| &it.chain)].concat();
        let data = [
            ("tls.crt", chain),
            ("tls.key", key.serialize_pem().into_bytes()),
            ("ca.crt", bundle),
        ];
        let renew_after = Timestamp::try_from(now + lifetime * 2 / 3)?;
        let data = Some(
            data.map(|(key, bytes)| (key.into(), ByteString(bytes)))
                .into(),
        );
        let annotations = [
            (HOST_ANNOTATION, host.into()),
            (RENEWAL_ANNOTATION, renew_after.to_string()),
        ];
        let mut secret = Secret {
            data,
            ..Secret::default()
        };
        secret.metadata.annotations = Some(annotations.map(|(key, it)| (key.into(), it)).into());
        Ok(secret)
    }
}

/// What new connections get. Until there is one, handshakes fail.
#[derive(Debug, Default)]
pub struct Served(RwLock<Option<Arc<Certificate>>>);

impl Served {
    pub fn current(&self) -> Option<Arc<Certificate>> {
        self.0.read().clone()
    }

    pub fn switch_to(&self, certificate: Arc<Certificate>) {
        if self
            .0
            .write()
            .replace(certificate.clone())
            .is_none_or(|before| before.chain != certificate.chain)
        {
            tracing::info!("serving a new certificate");
        }
    }
}

impl ResolvesServerCert for Served {
    fn resolve(&self, _: ClientHello) -> Option<Arc<CertifiedKey>> {
        self.current().map(|certificate| certificate.key.clone())
    }
}
