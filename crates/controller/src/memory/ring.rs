//! A few ConfigMaps that are filled in turn, the oldest being begun again.

use std::{collections::VecDeque, time::Duration};

use k8s_openapi::api::core::v1::ConfigMap;
use serde_json::json;
use tokio::time::Instant;
use winddown_cluster::ApiError;
use winddown_core::why::{PAGE_KEY, PAGE_LABEL, Page, Stop};

use crate::{
    objects::{PAGES, page_name},
    options::NAME,
    replica::Controller,
};

const PAGE_BYTES: usize = 256 << 10;
/// What it may write to etcd. A full page waits for five seconds.
const BYTES_PER_SECOND: usize = 64 << 10;
const LEAST_PAUSE: Duration = Duration::from_secs(1);
/// More than the pages hold.
const MOST_WAITING: usize = 4000;

pub struct Ring {
    first: usize,
    /// The one that is being filled. `None` until it has been read.
    page: Option<Page>,
    waiting: VecDeque<Stop>,
    is_saved: bool,
    next_write: Instant,
}

impl Ring {
    pub fn new(first: usize) -> Self {
        Self {
            first,
            page: None,
            waiting: VecDeque::new(),
            is_saved: true,
            next_write: Instant::now(),
        }
    }

    /// Another replica may write meanwhile.
    pub fn forget(&mut self) {
        *self = Self::new(self.first);
    }

    /// False if too many wait already.
    pub fn add(&mut self, stop: &Stop) -> bool {
        let has_room = self.waiting.len() < MOST_WAITING;
        self.waiting.extend(has_room.then(|| stop.clone()));
        has_room
    }

    /// At most one request, once the pages have been read. `None` if none was due.
    pub async fn write(&mut self, controller: &Controller) -> Option<Result<(), ApiError>> {
        if Instant::now() < self.next_write
            || self.waiting.is_empty() && self.is_saved && self.page.is_some()
        {
            return None;
        }
        self.next_write = Instant::now() + LEAST_PAUSE;
        Some(self.fill_and_save(controller).await)
    }

    async fn newest(&self, controller: &Controller) -> Result<Page, ApiError> {
        let mut pages = Vec::new();
        for name in (self.first..self.first + PAGES).map(page_name) {
            let map: Option<ConfigMap> = controller.object::<ConfigMap>(&name).find().await?;
            pages.extend(
                map.and_then(|it| serde_json::from_str::<Page>(it.data?.get(PAGE_KEY)?).ok()),
            );
        }
        Ok(pages
            .into_iter()
            .max_by_key(|it| it.sequence)
            .unwrap_or_default())
    }

    async fn fill_and_save(&mut self, controller: &Controller) -> Result<(), ApiError> {
        if self.page.is_none() {
            self.page = Some(self.newest(controller).await?);
        }
        let page = self.page.get_or_insert_default();
        let mut bytes = json!(page).to_string().len();
        if bytes >= PAGE_BYTES && self.is_saved && !self.waiting.is_empty() {
            (*page, bytes) = (
                Page {
                    sequence: page.sequence + 1,
                    stops: Vec::new(),
                },
                0,
            );
        }
        while bytes < PAGE_BYTES
            && let Some(stop) = self.waiting.pop_front()
        {
            bytes += json!(stop).to_string().len();
            stop.merge_into(&mut page.stops);
        }
        let (name, text) = (
            page_name(self.first + page.sequence as usize % PAGES),
            json!(page).to_string(),
        );
        self.next_write += Duration::from_secs((text.len() / BYTES_PER_SECOND) as u64);
        self.is_saved = false;
        let fields = json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"labels": {PAGE_LABEL: ""}}, "data": {PAGE_KEY: text}});
        controller
            .object::<ConfigMap>(&name)
            .apply(NAME, fields)
            .await?;
        self.is_saved = true;
        Ok(())
    }
}
