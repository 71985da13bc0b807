//! A server on loopback that stands in for an API server, an OIDC issuer or a proxy.

use std::{
    collections::BTreeSet,
    io::{self, BufRead, BufReader, Read, Write},
    net::{Shutdown, SocketAddr, TcpListener, TcpStream},
    sync::{Arc, Mutex},
};

use rustls::{
    ServerConfig, ServerConnection, StreamOwned,
    pki_types::{CertificateDer, PrivateKeyDer, pem::PemObject},
};

use super::*;

pub struct Request {
    /// The method and the path.
    pub line: String,
    headers: Vec<String>,
    pub body: String,
}

impl Request {
    /// Repeats are joined by commas, and one that is missing is empty.
    pub fn header(&self, name: &str) -> String {
        let fields = self.headers.iter().filter_map(|it| it.split_once(": "));
        let values = fields.filter(|it| it.0.eq_ignore_ascii_case(name));
        values.map(|it| it.1).collect::<Vec<_>>().join(",")
    }
}

pub struct Mock {
    pub address: SocketAddr,
    requests: Arc<Log>,
}

type Log = Mutex<Vec<Request>>;

pub fn empty_list(_: &Request) -> (u16, Value) {
    (200, json!({"kind": "List", "items": [], "metadata": {}}))
}

impl Mock {
    pub fn http() -> Self {
        Self::listen(|socket, log| reply(socket, log, empty_list))
    }

    pub fn https() -> Self {
        Self::https_with("server", empty_list)
    }

    pub fn https_with(name: &str, answer: fn(&Request) -> (u16, Value)) -> Self {
        let leaf = CertificateDer::from_pem_file(certificate(&format!("{name}.crt"))).unwrap();
        let key = PrivateKeyDer::from_pem_file(certificate(&format!("{name}.key"))).unwrap();
        #[allow(
            deprecated,
            reason = "post-quantum key exchange is of no use on loopback"
        )]
        let builder = ServerConfig::builder().with_no_client_auth();
        let config = Arc::new(builder.with_single_cert(vec![leaf], key).unwrap());
        Self::listen(move |socket, log| {
            let session = ServerConnection::new(config.clone()).unwrap();
            reply(StreamOwned::new(session, socket), log, answer)
        })
    }

    /// Tunnels to `server`, whichever host is asked for.
    pub fn proxy(server: SocketAddr) -> Self {
        Self::listen(move |mut near, log| {
            let request = receive(&mut near)?;
            log.lock().unwrap().push(request);
            let far = TcpStream::connect(server)?;
            near.write_all(b"HTTP/1.1 200 OK\r\n\r\n")?;
            let pipe = |mut from: &TcpStream, mut to: &TcpStream| {
                _ = io::copy(&mut from, &mut to);
                to.shutdown(Shutdown::Write)
            };
            thread::scope(|scope| {
                scope.spawn(|| pipe(&near, &far));
                pipe(&far, &near)
            })
        })
    }

    fn listen(serve: impl Fn(TcpStream, &Log) -> io::Result<()> + Send + Sync + 'static) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let (address, requests) = (listener.local_addr().unwrap(), Arc::<Log>::default());
        let (serve, log) = (Arc::new(serve), requests.clone());
        thread::spawn(move || {
            for socket in listener.incoming().flatten() {
                socket.set_nodelay(true).unwrap();
                let (serve, log) = (serve.clone(), log.clone());
                thread::spawn(move || serve(socket, &log));
            }
        });
        Self { address, requests }
    }

    pub fn url(&self) -> String {
        format!("https://{}", self.address)
    }

    /// A kubeconfig's entry for this server.
    pub fn cluster(&self) -> Value {
        json!({"server": self.url(), "certificate-authority": "../authority.crt"})
    }

    /// Those since the last look.
    pub fn take_requests(&self) -> Vec<Request> {
        std::mem::take(&mut self.requests.lock().unwrap())
    }

    /// The different values of a header since the last look.
    pub fn take_header(&self, name: &str) -> Vec<String> {
        let requests = self.take_requests();
        Vec::from_iter(BTreeSet::from_iter(
            requests.iter().map(|it| it.header(name)),
        ))
    }
}

fn receive(stream: impl Read) -> io::Result<Request> {
    let mut stream = BufReader::new(stream);
    let lines = stream.by_ref().lines().map_while(Result::ok);
    let mut head = lines.take_while(|line| !line.is_empty());
    let mut request = Request {
        line: head.next().ok_or(io::ErrorKind::UnexpectedEof)?,
        headers: head.collect(),
        body: String::new(),
    };
    let length = request.header("content-length").parse().unwrap_or(0);
    stream.take(length).read_to_string(&mut request.body)?;
    Ok(request)
}

fn reply(
    mut stream: impl Read + Write,
    log: &Log,
    answer: fn(&Request) -> (u16, Value),
) -> io::Result<()> {
    let request = receive(&mut stream)?;
    let (code, body) = answer(&request);
    log.lock().unwrap().push(request);
    let body = body.to_string();
    let head = format!("HTTP/1.1 {code} -\r\nContent-Type: application/json\r\nConnection: close");
    stream
        .write_all(format!("{head}\r\nContent-Length: {}\r\n\r\n{body}", body.len()).as_bytes())?;
    stream.flush()
}
