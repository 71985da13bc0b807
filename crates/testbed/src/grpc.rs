//! Serves unary gRPC calls on a Unix socket.

use std::os::unix::net::UnixListener;
use std::path::Path;
use std::sync::Arc;
use std::thread;

use bytes::Bytes;
use h2::RecvStream;
use h2::server::SendResponse;
use http::{HeaderMap, Request, Response};

const PREFIX_BYTES: usize = 5;
const UNAVAILABLE: u16 = 14;

/// Takes a method's name and its request. `None` is the status `Unavailable`.
pub(crate) type Handler = Arc<dyn Fn(&str, &[u8]) -> Option<Vec<u8>> + Send + Sync>;

pub(crate) fn serve(socket: &Path, handler: Handler) {
    let listener = UnixListener::bind(socket).expect("cannot listen");
    thread::spawn(move || {
        for stream in listener.incoming().flatten() {
            let handler = handler.clone();
            thread::spawn(move || {
                let runtime = tokio::runtime::Builder::new_current_thread()
                    .enable_all()
                    .build()
                    .ok()?;
                runtime.block_on(async {
                    stream.set_nonblocking(true).ok()?;
                    let stream = tokio::net::UnixStream::from_std(stream).ok()?;
                    let mut connection = h2::server::handshake(stream).await.ok()?;
                    while let Some(Ok((request, reply))) = connection.accept().await {
                        tokio::spawn(answer(request, reply, handler.clone()));
                    }
                    Some(())
                })
            });
        }
    });
}

async fn answer(
    mut request: Request<RecvStream>,
    mut reply: SendResponse<Bytes>,
    handler: Handler,
) -> Option<()> {
    let mut body = Vec::new();
    while let Some(chunk) = request.body_mut().data().await {
        body.extend(chunk.ok()?);
    }
    let message = handler(
        request.uri().path().rsplit('/').next()?,
        body.get(PREFIX_BYTES..)?,
    );
    let head = Response::builder().header("content-type", "application/grpc");
    let mut stream = reply.send_response(head.body(()).ok()?, false).ok()?;
    if let Some(message) = &message {
        let frame = [&[0], &(message.len() as u32).to_be_bytes()[..], message].concat();
        stream.send_data(frame.into(), false).ok()?;
    }
    let mut trailers = HeaderMap::new();
    trailers.insert("grpc-status", message.map_or(UNAVAILABLE, |_| 0).into());
    stream.send_trailers(trailers).ok()
}
