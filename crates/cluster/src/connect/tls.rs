//! TLS that takes the certificates which Go takes.

use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use kube::{Config, client::ConfigExt};
use rustls::{
    CertificateError::{Other, UnknownIssuer},
    ClientConfig, DigitallySignedStruct, Error, RootCertStore, SignatureScheme,
    client::{WebPkiServerVerifier, danger::*, verify_server_name},
    crypto::ring::sign::any_supported_type,
    pki_types::{CertificateDer, PrivateKeyDer, ServerName, UnixTime, pem::PemObject},
    sign::{CertifiedKey, SingleCertAndKey},
};

use super::p521;

/// A client's certificates and key, in PEM.
#[derive(Clone, PartialEq)]
pub struct Identity(pub Vec<u8>, pub Vec<u8>);

pub fn client_config(config: &Config, identity: Option<&Identity>) -> Result<ClientConfig> {
    // With the user, kube would run its exec plugin.
    let mut anonymous = config.clone();
    anonymous.auth_info = Default::default();
    let mut tls = anonymous.rustls_client_config()?;
    // In a pod there is a file, which kube's verifier reads again as it rotates.
    if let (Some(roots), None) = (&config.root_cert, &config.root_cert_file) {
        let mut store = RootCertStore::empty();
        store.add_parsable_certificates(roots.iter().map(|it| it.as_slice().into()));
        let chains =
            WebPkiServerVerifier::builder_with_provider(store.into(), p521::PROVIDER.clone());
        let verifier = Verifier(chains.build()?, roots.clone());
        tls.dangerous().set_certificate_verifier(Arc::new(verifier));
    }
    if let Some(Identity(chain, key)) = identity {
        let key = PrivateKeyDer::from_pem_slice(key)
            .ok()
            .context("the client key is not in PEM")?;
        let signer = any_supported_type(&key).or_else(|fault| p521::signer(&key).ok_or(fault))?;
        let chain = certificates(chain).context("cannot use the client certificate")?;
        // The usual constructor parses the certificate, and refuses MicroK8s's X.509 v1.
        let identity = SingleCertAndKey::from(CertifiedKey::new(chain, signer));
        tls.client_auth_cert_resolver = Arc::new(identity);
    }
    Ok(tls)
}

pub fn certificates(pem: &[u8]) -> Result<Vec<CertificateDer<'static>>> {
    let all: Vec<_> = CertificateDer::pem_slice_iter(pem)
        .map_while(Result::ok)
        .collect();
    ensure!(!all.is_empty(), "it has no certificate in PEM");
    Ok(all)
}

/// Also trusts a server whose own certificate is among the authorities.
#[derive(Debug)]
struct Verifier(Arc<WebPkiServerVerifier>, Vec<Vec<u8>>);

impl ServerCertVerifier for Verifier {
    fn verify_server_cert(
        &self,
        leaf: &CertificateDer,
        chain: &[CertificateDer],
        name: &ServerName,
        ocsp: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        let is_listed = self.1.iter().any(|root| **root == **leaf);
        let chain = if is_listed { &[] } else { chain };
        match self.0.verify_server_cert(leaf, chain, name, ocsp, now) {
            // The dates are checked before either. `Other` is a leaf that is marked as a CA.
            Err(Error::InvalidCertificate(UnknownIssuer | Other(_))) if is_listed => {
                verify_server_name(&leaf.try_into()?, name)
                    .map(|()| ServerCertVerified::assertion())
            }
            verdict => verdict,
        }
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        leaf: &CertificateDer,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        self.0.verify_tls12_signature(message, leaf, signed)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        leaf: &CertificateDer,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        self.0.verify_tls13_signature(message, leaf, signed)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.0.supported_verify_schemes()
    }
}
