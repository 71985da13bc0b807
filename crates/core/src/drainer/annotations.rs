//! The order that a NodePool's annotations ask `winddown controller` to carry out.

use super::karpenter::{self, DEADLINE_FIELD};
use crate::{
    model::{
        Labels,
        duration::{BadDuration, GoDuration},
        is_mistyped_pool_annotation,
        kubelet::period_faults,
    },
    order::{BadBands, Bands, KUBELET_MARGIN_SECONDS, Policy, Timing},
};

/// A duration: the last part of `terminationGracePeriod`, which is kept for critical pods.
pub const RESERVE_ANNOTATION: &str = "winddown/termination-grace-period-critical-pods";
/// `PRIORITY:SECONDS,...`.
pub const PHASES_ANNOTATION: &str = "winddown/priority-phases";

#[derive(Debug, PartialEq, thiserror::Error)]
pub enum BadAnnotation {
    #[error("{RESERVE_ANNOTATION}: {0}")]
    Reserve(#[from] BadDuration),
    #[error("{0}")]
    Periods(String),
    #[error("{RESERVE_ANNOTATION} needs a deadline: set spec.template.spec.{DEADLINE_FIELD}")]
    NoDeadline,
    #[error("{PHASES_ANNOTATION}: {0}")]
    Phases(#[from] BadBands),
    #[error("{PHASES_ANNOTATION} adds up to {sum}, which must be <= {DEADLINE_FIELD} {total}")]
    PhasesTooLong { sum: GoDuration, total: GoDuration },
    #[error("cannot specify both {PHASES_ANNOTATION} and {RESERVE_ANNOTATION} at the same time")]
    BothForms,
    #[error("unknown annotation {0}; a NodePool takes {RESERVE_ANNOTATION} or {PHASES_ANNOTATION}")]
    Unknown(String),
}

impl BadAnnotation {
    /// The annotation to point at.
    pub fn key(&self) -> &str {
        match self {
            Self::Phases(_) | Self::PhasesTooLong { .. } | Self::BothForms => PHASES_ANNOTATION,
            Self::Unknown(key) => key,
            _ => RESERVE_ANNOTATION,
        }
    }
}

impl Policy {
    /// `None` if the annotations ask for nothing. `deadline` is the NodeClaim's
    /// `terminationGracePeriod`, or for a node yet to come that of the pool's template. Time 0 is
    /// that long before Karpenter's deadline.
    pub fn of_node_pool(
        annotations: &Labels,
        deadline: Option<GoDuration>,
    ) -> Result<Option<Self>, BadAnnotation> {
        let policy = match (
            annotations.value(RESERVE_ANNOTATION),
            annotations.value(PHASES_ANNOTATION),
        ) {
            (Some(_), Some(_)) => return Err(BadAnnotation::BothForms),
            (Some(reserve), None) => with_reserve(reserve.parse()?, deadline)?,
            (None, Some(phases)) => Some(with_phases(
                Bands::parse(phases, PHASES_ANNOTATION)?,
                deadline,
            )?),
            (None, None) => {
                let mistyped = annotations
                    .iter()
                    .map(|(key, _)| key)
                    .find(|key| is_mistyped_pool_annotation(key));
                return mistyped
                    .map_or(Ok(None), |key| Err(BadAnnotation::Unknown(key.to_string())));
            }
        };
        Ok(policy.map(|policy| Self {
            group_of: Some(karpenter::group),
            ..policy
        }))
    }
}

fn with_reserve(
    reserve: GoDuration,
    deadline: Option<GoDuration>,
) -> Result<Option<Policy>, BadAnnotation> {
    if reserve == GoDuration::ZERO {
        return Ok(None);
    }
    let total = deadline.ok_or(BadAnnotation::NoDeadline)?;
    match period_faults([(DEADLINE_FIELD, total), (RESERVE_ANNOTATION, reserve)]).pop() {
        Some(fault) => Err(BadAnnotation::Periods(fault.message)),
        None => Ok(Some(Policy::with_reserve(
            total,
            reserve,
            [DEADLINE_FIELD, RESERVE_ANNOTATION],
        ))),
    }
}

/// Each band caps its pods' grace. Under a deadline, later bands also keep their seconds back.
fn with_phases(bands: Bands, deadline: Option<GoDuration>) -> Result<Policy, BadAnnotation> {
    let sum = GoDuration::from_seconds(bands.total_seconds());
    let capped = Policy {
        bands,
        caps_grace: true,
        ..Policy::untimed()
    };
    match deadline {
        None => Ok(capped),
        Some(total) if sum > total => Err(BadAnnotation::PhasesTooLong { sum, total }),
        Some(total) => Ok(Policy {
            timing: Timing::Deadline(total.seconds()),
            margin_seconds: KUBELET_MARGIN_SECONDS,
            ..capped
        }),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(
        annotations: &[(&str, &str)],
        deadline: Option<i64>,
    ) -> Result<Option<Policy>, BadAnnotation> {
        let annotations = annotations
            .iter()
            .map(|&(key, value)| (key, value.into()))
            .collect();
        Policy::of_node_pool(&annotations, deadline.map(GoDuration::from_seconds))
    }

    #[test]
    fn a_reserve_is_the_last_part_of_the_deadline() {
        let policy = read(&[(RESERVE_ANNOTATION, " 15s\n")], Some(40))
            .unwrap()
            .unwrap();
        assert_eq!(
            policy
                .bands
                .iter()
                .map(|band| band.seconds)
                .collect::<Vec<_>>(),
            [25, 15]
        );
        assert_eq!(policy.timing, Timing::Deadline(40));
    }

    #[test]
    fn phases_need_no_deadline_and_other_annotations_ask_for_nothing() {
        assert_eq!(
            read(&[(PHASES_ANNOTATION, "0:60,1000:20")], None)
                .unwrap()
                .unwrap()
                .timing,
            Timing::Untimed
        );
        assert!(
            read(&[("winddown/ignore", "x")], Some(40))
                .unwrap()
                .is_none()
        );
        assert!(read(&[(RESERVE_ANNOTATION, "0s")], None).unwrap().is_none());
    }

    #[test]
    fn each_bad_annotation_names_its_cause() {
        let cause =
            |annotations: &[_], deadline| read(annotations, deadline).unwrap_err().to_string();
        assert!(cause(&[(RESERVE_ANNOTATION, "15")], Some(40)).contains("not a duration"));
        assert!(cause(&[(RESERVE_ANNOTATION, "-5s")], Some(40)).contains(">= 1 sec"));
        assert!(
            cause(&[(RESERVE_ANNOTATION, "1m")], Some(40))
                .contains("1m0s must be <= terminationGracePeriod 40s")
        );
        assert!(cause(&[(RESERVE_ANNOTATION, "15s")], None).contains("needs a deadline"));
        assert!(cause(&[(PHASES_ANNOTATION, "0=60")], None).contains("not PRIORITY:SECONDS"));
        assert!(cause(&[(PHASES_ANNOTATION, "0:30,9:20")], Some(40)).contains("adds up to 50s"));
        assert!(
            cause(
                &[(PHASES_ANNOTATION, "0:5"), (RESERVE_ANNOTATION, "5s")],
                Some(40)
            )
            .contains("both")
        );
        assert!(cause(&[("winddown/priority-phase", "0:5")], None).contains("unknown annotation"));
    }
}
