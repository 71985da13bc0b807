//! Writes a roll's progress, cordons and taints on its nodes.

use std::time::Duration;

use futures::{StreamExt, TryStreamExt, stream};
use winddown_cluster::{ApiError, Cluster, NodeEdit};
use winddown_core::{
    model::{Node, Text},
    roll::{ROLL_ANNOTATION, RollMark, STEERING_TAINT},
};

use crate::retry::{TIDY_PATIENCE, retry_for};

const CONCURRENT_WRITES: usize = 8;

#[derive(Clone, Copy)]
pub(super) struct Marks<'a> {
    pub cluster: &'a Cluster,
    /// That of the roll.
    pub id: &'a str,
    pub command: u16,
    pub patience: Duration,
}

pub(super) enum Advanced {
    To(RollMark),
    /// The node has gone, or is another of the same name.
    Gone,
    Unmarked,
}

fn annotation(mark: Option<&RollMark>) -> Option<(&'static str, Option<String>)> {
    Some((
        ROLL_ANNOTATION,
        mark.map(|it| serde_json::json!(it).to_string()),
    ))
}

impl Marks<'_> {
    pub fn in_haste(self) -> Self {
        Self {
            patience: TIDY_PATIENCE,
            ..self
        }
    }

    fn own(&self, node: &Node) -> Option<RollMark> {
        RollMark::of(node).filter(|it| it.id == self.id)
    }

    async fn edit<T>(
        &self,
        name: &str,
        edit: impl Fn(&Node) -> (NodeEdit, T),
    ) -> Result<Option<T>, ApiError> {
        retry_for(self.patience, || self.cluster.edit_node(name, &edit)).await
    }

    async fn edit_all<T>(
        &self,
        names: &[Text],
        edit: impl Fn(&Node) -> (NodeEdit, T),
    ) -> Result<Vec<T>, ApiError> {
        let edits = stream::iter(names).map(|name| self.edit(name, &edit));
        let results: Vec<_> = edits.buffered(CONCURRENT_WRITES).try_collect().await?;
        Ok(results.into_iter().flatten().collect())
    }

    /// Marks those that have no mark. Gives one that another roll has marked meanwhile.
    pub async fn claim(&self, names: &[Text], mark: &RollMark) -> Result<Option<Text>, ApiError> {
        let taken = self.edit_all(names, |node| match RollMark::of(node) {
            Some(other) => (
                NodeEdit::default(),
                (other.id != self.id).then(|| node.meta.name.clone()),
            ),
            None => (
                NodeEdit {
                    annotation: annotation(Some(mark)),
                    ..NodeEdit::default()
                },
                None,
            ),
        });
        Ok(taken.await?.into_iter().flatten().next())
    }

    /// Moves a node on, with the cordon that its new stage has.
    pub async fn advance(
        &self,
        node: &Node,
        next: impl Fn(&Node, RollMark) -> RollMark,
    ) -> Result<Advanced, ApiError> {
        let written = self.edit(node.name(), |fresh| {
            let mark = match self.own(fresh) {
                _ if fresh.meta.uid != node.meta.uid => {
                    return (NodeEdit::default(), Advanced::Gone);
                }
                None => return (NodeEdit::default(), Advanced::Unmarked),
                Some(mark) => RollMark {
                    command: self.command,
                    ..next(fresh, mark)
                },
            };
            let soft_taint = Some((STEERING_TAINT, false));
            (
                NodeEdit {
                    annotation: annotation(Some(&mark)),
                    unschedulable: mark.cordon(),
                    soft_taint,
                },
                Advanced::To(mark),
            )
        });
        Ok(written.await?.unwrap_or(Advanced::Gone))
    }

    pub async fn steer(&self, names: &[Text], is_shunned: bool) -> Result<(), ApiError> {
        let edit = |node: &Node| {
            let soft_taint = self.own(node).map(|_| (STEERING_TAINT, is_shunned));
            (
                NodeEdit {
                    soft_taint,
                    ..NodeEdit::default()
                },
                (),
            )
        };
        self.edit_all(names, edit).await.map(drop)
    }

    /// Removes all that the roll has added.
    pub async fn clear(&self, names: &[Text]) -> Result<(), ApiError> {
        let edit = |node: &Node| {
            let edit = self.own(node).map(|mark| NodeEdit {
                annotation: annotation(None),
                unschedulable: mark.cordon_after_abort(),
                soft_taint: Some((STEERING_TAINT, false)),
            });
            (edit.unwrap_or_default(), ())
        };
        self.edit_all(names, edit).await.map(drop)
    }
}
