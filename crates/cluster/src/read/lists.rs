//! Paged lists.

use std::time::Duration;

use futures::{
    StreamExt,
    stream::{self, BoxStream},
};
use kube::{api::ListParams, core::Request};
use serde::Deserialize;
use winddown_core::model::ListFailure;
use winddown_input::{InputError, Kind, Loader};

use crate::{ApiError, Cluster};

const PAGE_SIZE: u32 = 1000;
/// The API server's own limit for one request is 60 s.
const PAGE_TIMEOUT: Duration = Duration::from_secs(90);
/// How often the continue token of one list may expire.
const EXPIRIES: usize = 3;

pub(super) struct Page {
    kind: Kind,
    text: Result<String, ApiError>,
}

/// The next page is fetched while the one before is being read.
pub(super) fn pages(
    cluster: Cluster,
    kind: Kind,
    fields: Option<String>,
) -> BoxStream<'static, Page> {
    pages_in(
        cluster,
        kind,
        String::new(),
        ListParams {
            field_selector: fields,
            ..ListParams::default()
        },
    )
}

pub(super) fn pages_in(
    cluster: Cluster,
    kind: Kind,
    namespace: String,
    params: ListParams,
) -> BoxStream<'static, Page> {
    let (sender, mut receiver) = tokio::sync::mpsc::channel(1);
    let fetch = async move {
        let (cluster, list) = (
            cluster.with_timeout(PAGE_TIMEOUT),
            Request::new(kind.api_path(&namespace)),
        );
        let mut params = params.limit(PAGE_SIZE);
        let mut expiries = 0;
        loop {
            let text = cluster.request(list.list(&params)).await;
            // Without a fresh token the list starts over. What comes twice is dropped when the
            // snapshot is assembled.
            if let Err(error) = &text
                && error.code == Some(410)
                && expiries < EXPIRIES
            {
                params.continue_token.clone_from(&error.fresh_token);
                expiries += 1;
                continue;
            }
            params.continue_token = text.as_deref().ok().and_then(continue_token);
            if sender.send(Page { kind, text }).await.is_err() || params.continue_token.is_none() {
                break;
            }
        }
    };
    let start = stream::once(async { drop(tokio::spawn(fetch)) }).filter_map(|()| async { None });
    let pages = stream::poll_fn(move |context| receiver.poll_recv(context));
    start.chain(pages).boxed()
}

fn continue_token(page: &str) -> Option<String> {
    #[derive(Deserialize)]
    struct List {
        metadata: kube::core::ListMeta,
    }
    let List { metadata } = serde_json::from_str(page).ok()?;
    metadata.continue_.filter(|token| !token.is_empty())
}

impl Page {
    /// Gives the kind back if it may not be listed and a plan can do without it.
    pub fn read_into(self, loader: &mut Loader) -> Result<Option<Kind>, InputError> {
        let (kind, plural) = (self.kind, self.kind.plural());
        let ApiError { code, message, .. } = match self.text {
            Ok(text) => return loader.read_page(&kind.api_path(""), &text).map(|()| None),
            Err(error) => error,
        };
        let is_needed = matches!(kind, Kind::Node | Kind::Pod);
        let fail = |cause| Err(InputError::new(cause));
        match code {
            Some(404) if !is_needed => loader.note_absent(kind),
            Some(403) if !is_needed => return Ok(Some(kind)),
            // Its conversion webhook may be down, and that is no reason not to drain.
            Some(500..) if kind.is_custom() => {
                loader.note_not_listed(&[kind], ListFailure::ServerError(message))
            }
            Some(403) => return fail(format!("missing the right to `list {plural}`: {message}")),
            Some(_) => return fail(format!("cannot list {plural}: {message}")),
            None => return fail(message),
        }
        Ok(None)
    }
}

pub(super) fn note_refused(loader: &mut Loader, mut kinds: Vec<Kind>) {
    kinds.sort();
    if !kinds.is_empty() {
        loader.note_not_listed(&kinds, ListFailure::Forbidden);
    }
}
