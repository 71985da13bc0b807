//! Two ttrpc connections over one socket, as NRI frames them. The `ttrpc` crate has no such
//! multiplexer.
//!
//! Upstream: <https://github.com/containerd/nri/blob/8ec8b285eae3ef5d2dbab8e679aad47f5ac58da9/pkg/net/multiplex/mux.go>
//! and <https://github.com/containerd/ttrpc/blob/v1.2.7/PROTOCOL.md>

use anyhow::{Result, ensure};
use prost::{
    Message,
    bytes::{Buf, BufMut},
};
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::UnixStream,
};

/// On this one the runtime calls the plugin.
pub const PLUGIN_CHANNEL: u32 = 1;
pub const RUNTIME_CHANNEL: u32 = 2;
pub const REQUEST: u8 = 1;
pub const RESPONSE: u8 = 2;
const HEADER_BYTES: usize = 10;
const MOST_BYTES: usize = HEADER_BYTES + (4 << 20);

pub struct Wire {
    socket: UnixStream,
    /// For each channel, what has come of its next message.
    received: [Vec<u8>; 2],
}

pub struct Packet {
    pub channel: u32,
    /// A response has that of its request.
    pub stream: u32,
    pub body: Vec<u8>,
}

impl Wire {
    pub fn new(socket: UnixStream) -> Self {
        Self {
            socket,
            received: Default::default(),
        }
    }

    pub async fn send(
        &mut self,
        channel: u32,
        stream: u32,
        kind: u8,
        message: &impl Message,
    ) -> Result<()> {
        let (mut frame, length) = (Vec::new(), message.encoded_len() as u32);
        for number in [channel, length + HEADER_BYTES as u32, length, stream] {
            frame.put_u32(number);
        }
        frame.extend([kind, 0]);
        message.encode(&mut frame)?;
        Ok(self.socket.write_all(&frame).await?)
    }

    pub async fn receive(&mut self) -> Result<Packet> {
        loop {
            if let Some(packet) = [PLUGIN_CHANNEL, RUNTIME_CHANNEL]
                .into_iter()
                .find_map(|it| self.take(it))
            {
                return Ok(packet);
            }
            let (channel, length) = (
                self.socket.read_u32().await?,
                self.socket.read_u32().await? as usize,
            );
            ensure!(
                [PLUGIN_CHANNEL, RUNTIME_CHANNEL].contains(&channel),
                "it does not speak NRI"
            );
            let received = &mut self.received[channel as usize - 1];
            let before = received.len();
            ensure!(
                before + length <= 2 * MOST_BYTES,
                "it sent a message that is too long"
            );
            received.resize(before + length, 0);
            self.socket.read_exact(&mut received[before..]).await?;
        }
    }

    fn take(&mut self, channel: u32) -> Option<Packet> {
        let received = &mut self.received[channel as usize - 1];
        let mut header = received.get(..HEADER_BYTES)?;
        let (end, stream) = (HEADER_BYTES + header.get_u32() as usize, header.get_u32());
        let body = received.get(HEADER_BYTES..end)?.to_vec();
        received.drain(..end);
        Some(Packet {
            channel,
            stream,
            body,
        })
    }
}
