//! An eviction webhook on the testbed's loopback.

use std::{
    io::{self, BufRead, BufReader, Read, Write},
    net::{TcpListener, TcpStream},
    sync::{Arc, Mutex},
    thread,
};

use rustls::{
    ServerConfig, ServerConnection, StreamOwned,
    pki_types::{CertificateDer, PrivateKeyDer, pem::PemObject},
};

use super::*;

/// Refuses the pods that are named in `refused`, and keeps every eviction that it sees.
#[derive(Default)]
pub struct Webhook {
    pub refused: Mutex<Vec<&'static str>>,
    pub seen: Mutex<Vec<Value>>,
}

impl Webhook {
    /// Borrows the API server's own certificate, which covers `localhost`.
    pub fn register(bed: &Bed) -> Arc<Self> {
        let certificates = bed.path("certs/apiserver.crt");
        let chain = CertificateDer::pem_file_iter(&certificates)
            .unwrap()
            .map(Result::unwrap)
            .collect();
        let key = PrivateKeyDer::from_pem_file(bed.path("certs/apiserver.key")).unwrap();
        #[allow(
            deprecated,
            reason = "post-quantum key exchange is of no use on loopback"
        )]
        let builder = ServerConfig::builder();
        let config = Arc::new(
            builder
                .with_no_client_auth()
                .with_single_cert(chain, key)
                .unwrap(),
        );
        let (webhook, listener) = (
            Arc::new(Self::default()),
            TcpListener::bind("127.0.0.1:0").unwrap(),
        );
        let bundle = Run::of(Command::new("base64").arg("-w0").arg(&certificates)).stdout;
        let url = format!(
            "https://localhost:{}/",
            listener.local_addr().unwrap().port()
        );
        let server = Arc::clone(&webhook);
        thread::spawn(move || {
            listener
                .incoming()
                .flatten()
                .for_each(|socket| _ = server.answer(socket, &config))
        });
        bed.create(&json!({
            "apiVersion": "admissionregistration.k8s.io/v1", "kind": "ValidatingWebhookConfiguration",
            "metadata": {"name": "broker"},
            "webhooks": [{
                "name": "broker.example.org", "admissionReviewVersions": ["v1"], "sideEffects": "None",
                "clientConfig": {"url": url, "caBundle": bundle},
                "rules": [{"apiGroups": [""], "apiVersions": ["v1"], "operations": ["CREATE"], "resources": ["pods/eviction"]}],
            }],
        }));
        let probe =
            json!({"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": "nobody"}});
        bed.wait_until("the webhook to be called", || {
            bed.request("POST", &format!("{PODS}/nobody/eviction"), &probe);
            webhook.seen.lock().unwrap().drain(..).next().is_some()
        });
        webhook
    }

    fn answer(&self, socket: TcpStream, config: &Arc<ServerConfig>) -> io::Result<()> {
        let mut stream = BufReader::new(StreamOwned::new(
            ServerConnection::new(Arc::clone(config)).unwrap(),
            socket,
        ));
        let headers = stream
            .by_ref()
            .lines()
            .map_while(Result::ok)
            .take_while(|line| !line.is_empty());
        let length = headers
            .filter_map(|line| line.strip_prefix("Content-Length: ")?.parse().ok())
            .last();
        let review: Value = serde_json::from_reader(stream.by_ref().take(length.unwrap_or(0)))?;
        let request = &review["request"];
        let allowed = !self
            .refused
            .lock()
            .unwrap()
            .iter()
            .any(|name| request["name"] == *name);
        self.seen.lock().unwrap().push(request["object"].clone());
        let response = json!({"uid": request["uid"], "allowed": allowed, "status": {"message": "the broker is moving"}});
        let body =
            json!({"apiVersion": review["apiVersion"], "kind": "AdmissionReview", "response": response}).to_string();
        let head = "HTTP/1.1 200 OK\r\nContent-Type: application/json\r\nConnection: close";
        write!(
            stream.get_mut(),
            "{head}\r\nContent-Length: {}\r\n\r\n{body}",
            body.len()
        )?;
        stream.get_mut().flush()
    }
}
