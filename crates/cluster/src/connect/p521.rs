//! The curve P-521, which Go has and ring lacks.

use std::sync::{Arc, LazyLock};

use p521::{
    SecretKey, ecdsa,
    ecdsa::signature::{Signer as _, Verifier as _},
    pkcs8::DecodePrivateKey,
};
use rustls::{
    Error, SignatureAlgorithm, SignatureScheme,
    crypto::{CryptoProvider, ring},
    pki_types::{
        AlgorithmIdentifier, InvalidSignature, PrivateKeyDer, SignatureVerificationAlgorithm,
        alg_id,
    },
    sign::{Signer, SigningKey},
};

const SCHEME: SignatureScheme = SignatureScheme::ECDSA_NISTP521_SHA512;

/// ring, able to check P-521 signatures too.
pub static PROVIDER: LazyLock<Arc<CryptoProvider>> = LazyLock::new(|| {
    #[allow(deprecated, reason = "only its signature algorithms are used")]
    let mut provider = ring::default_provider();
    let known = &mut provider.signature_verification_algorithms;
    known.all = [known.all, &[&Check]].concat().leak();
    known.mapping = [known.mapping, &[(SCHEME, &[&Check])]].concat().leak();
    Arc::new(provider)
});

pub fn signer(key: &PrivateKeyDer) -> Option<Arc<dyn SigningKey>> {
    let der = key.secret_der();
    let key = SecretKey::from_pkcs8_der(der).or_else(|_| SecretKey::from_sec1_der(der));
    Some(Arc::new(Key(key.ok()?.into())))
}

#[derive(Clone, Debug)]
struct Key(ecdsa::SigningKey);

impl SigningKey for Key {
    fn choose_scheme(&self, offered: &[SignatureScheme]) -> Option<Box<dyn Signer>> {
        offered
            .contains(&SCHEME)
            .then(|| Box::new(self.clone()) as _)
    }

    fn algorithm(&self) -> SignatureAlgorithm {
        SignatureAlgorithm::ECDSA
    }
}

impl Signer for Key {
    fn sign(&self, message: &[u8]) -> Result<Vec<u8>, Error> {
        let signature: ecdsa::DerSignature = self.0.sign(message);
        Ok(signature.as_bytes().to_vec())
    }

    fn scheme(&self) -> SignatureScheme {
        SCHEME
    }
}

#[derive(Debug)]
struct Check;

impl SignatureVerificationAlgorithm for Check {
    fn verify_signature(
        &self,
        key: &[u8],
        message: &[u8],
        signature: &[u8],
    ) -> Result<(), InvalidSignature> {
        ecdsa::VerifyingKey::from_sec1_bytes(key)
            .and_then(|key| key.verify(message, &ecdsa::Signature::from_der(signature)?))
            .map_err(|_| InvalidSignature)
    }

    fn public_key_alg_id(&self) -> AlgorithmIdentifier {
        alg_id::ECDSA_P521
    }

    fn signature_alg_id(&self) -> AlgorithmIdentifier {
        alg_id::ECDSA_SHA512
    }
}
