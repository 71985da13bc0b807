//! Paged lists.

use std::time::Duration;

use futures::{
    StreamExt,
    stream::{self, BoxStream},
};
use kube::{Client, api::ListParams};
use serde::Deserialize;
use winddown_core::model::Source;

use super::{
    Kind,
    fault::{Fault, get},
};
use crate::{InputError, Loader, parse::Input};

const PAGE_SIZE: u32 = 1000;
/// The API server's own limit for one request is 60 s.
const PAGE_TIMEOUT: Duration = Duration::from_secs(90);
/// How often the continue token of one list may expire.
const EXPIRIES: usize = 3;

pub(super) struct Page {
    kind: Kind,
    path: String,
    text: Result<String, Fault>,
}

/// The next page is fetched while the one before is being read.
pub(super) fn pages(
    client: Client,
    kind: Kind,
    fields: Option<String>,
) -> BoxStream<'static, Page> {
    let (sender, mut receiver) = tokio::sync::mpsc::channel(1);
    let root = if kind.group().is_empty() {
        "api"
    } else {
        "apis"
    };
    let path = format!("/{root}/{}/{}", kind.api_version(), kind.plural());
    let fetch = async move {
        let mut params = ListParams {
            field_selector: fields,
            limit: Some(PAGE_SIZE),
            ..ListParams::default()
        };
        let mut expiries = 0;
        loop {
            let url = kube::core::Request::new(&path)
                .list(&params)
                .map_or_else(|_| path.clone(), |it| it.uri().to_string());
            let text = get(&client, &url, PAGE_TIMEOUT).await;
            // Without a fresh token the list starts over. What comes twice is dropped when the
            // snapshot is assembled.
            if let Err(Fault {
                code: Some(410),
                fresh_token,
                ..
            }) = &text
                && expiries < EXPIRIES
            {
                (params.continue_token, expiries) = (fresh_token.clone(), expiries + 1);
                continue;
            }
            params.continue_token = text.as_deref().ok().and_then(continue_token);
            if sender
                .send(Page {
                    kind,
                    path: path.clone(),
                    text,
                })
                .await
                .is_err()
                || params.continue_token.is_none()
            {
                break;
            }
        }
    };
    let start = stream::once(async { drop(tokio::spawn(fetch)) }).filter_map(|()| async { None });
    start
        .chain(stream::poll_fn(move |context| receiver.poll_recv(context)))
        .boxed()
}

fn continue_token(page: &str) -> Option<String> {
    #[derive(Deserialize)]
    struct List {
        metadata: ListMeta,
    }
    #[derive(Deserialize)]
    struct ListMeta {
        r#continue: Option<String>,
    }
    serde_json::from_str::<List>(page)
        .ok()?
        .metadata
        .r#continue
        .filter(|token| !token.is_empty())
}

impl Loader {
    /// Gives the kind back if it may not be listed and a plan can do without it.
    pub(super) fn read_page(
        &mut self,
        Page { kind, path, text }: Page,
    ) -> Result<Option<Kind>, InputError> {
        let needed = matches!(kind, Kind::Node | Kind::Pod);
        match text {
            Ok(text) => {
                if !self.read_input(Input::whole(&Source::named(&path), &text))? {
                    return Err(InputError::about(
                        path,
                        "the answer is not a Kubernetes list; check the server's address",
                    ));
                }
            }
            // The cluster lacks this custom resource, so there is none of it.
            Err(Fault {
                code: Some(404), ..
            }) if !needed => self.note_collected(Some(kind)),
            Err(Fault {
                code: Some(403), ..
            }) if !needed => return Ok(Some(kind)),
            // Its conversion webhook may be down, and that is no reason not to drain.
            Err(Fault {
                code: Some(500..),
                message,
                ..
            }) if kind.is_custom() => {
                self.assume(format!("Not seen: {} ({message}).", kind.plural()));
            }
            Err(Fault {
                code: Some(403),
                message,
                ..
            }) => {
                return Err(InputError::new(format!(
                    "missing the right to `list {}`: {message}",
                    kind.plural()
                )));
            }
            Err(Fault {
                code: Some(_),
                message,
                ..
            }) => {
                return Err(InputError::new(format!(
                    "cannot list {}: {message}",
                    kind.plural()
                )));
            }
            Err(Fault { message, .. }) => {
                return Err(InputError::new(format!(
                    "cannot reach the API server: {message}"
                )));
            }
        }
        Ok(None)
    }

    pub(super) fn note_refused(&mut self, mut kinds: Vec<Kind>) {
        kinds.sort();
        if !kinds.is_empty() {
            let names: Vec<&str> = kinds.iter().map(|kind| kind.plural()).collect();
            self.assume(format!(
                "Not seen, for lack of the right to `list` them: {}.",
                names.join(", ")
            ));
        }
    }
}
