//! A request to the API server, and why it failed.

use std::{error::Error, time::Duration};

use kube::Client;

#[derive(Debug)]
pub(super) struct Fault {
    /// The HTTP status, if the server answered.
    pub code: Option<u16>,
    pub message: String,
    /// With an expired continue token, the server offers one that goes on from the same place in
    /// today's list.
    pub fresh_token: Option<String>,
}

pub(super) async fn get(client: &Client, path: &str, timeout: Duration) -> Result<String, Fault> {
    let fault = |code, message| Fault {
        code,
        message,
        fresh_token: None,
    };
    let request = http::Request::get(path)
        .body(Vec::new())
        .map_err(|cause| fault(None, cause.to_string()))?;
    match tokio::time::timeout(timeout, client.request_text(request)).await {
        Ok(Ok(text)) => Ok(text),
        Ok(Err(kube::Error::Api(status))) => {
            let fresh_token = status.metadata.and_then(|it| it.continue_);
            Err(Fault {
                fresh_token,
                ..fault(Some(status.code), status.message)
            })
        }
        Ok(Err(cause)) => Err(fault(None, describe(&cause))),
        Err(_) => Err(fault(
            None,
            format!("no answer within {} s", timeout.as_secs()),
        )),
    }
}

/// The innermost cause; the layers around it name only libraries.
pub(super) fn describe(fault: &kube::Error) -> String {
    match fault {
        kube::Error::Auth(cause) => format!("cannot log in: {cause}"),
        _ => std::iter::successors(Some(fault as &dyn Error), |fault| (*fault).source())
            .last()
            .unwrap_or(fault)
            .to_string(),
    }
}
