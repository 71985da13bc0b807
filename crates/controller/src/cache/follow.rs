//! Starts the watches that fill the caches.

use std::{sync::Arc, time::Duration};

use tokio::task::JoinSet;
use winddown_cluster::{ApiError, Clock, Cluster, Need, Scope, resource_of};
use winddown_input::Kind;

use super::{Caches, pods::Packer};

const TIDY_EVERY: Duration = Duration::from_secs(60);

/// What the caches are for, beyond the order of a drain.
#[derive(Clone, Copy, Default)]
pub struct Uses {
    pub outages: bool,
    pub verdicts: bool,
    /// Then for nothing else.
    pub preemption: bool,
}

pub fn follow(
    caches: &Arc<Caches>,
    cluster: &Cluster,
    clock: Clock,
    uses: Uses,
    tasks: &mut JoinSet<()>,
) {
    let all = &Scope::default();
    macro_rules! follow {
        ($($cache:ident)+ $([$at:expr])?, $task:literal, $need:expr, $changes:expr) => {{
            let (own, changes, need) = (caches.clone(), $changes, $need);
            tasks.spawn(async move { own.$($cache)+$([$at])?.follow($task, need, changes).await });
        }};
    }
    let packer = Arc::new(Packer::default());
    let (of_pods, of_nodes, own) = (packer.clone(), packer.clone(), caches.clone());
    let pods = cluster.watch_with(&resource_of(Kind::Pod), all, move |json| {
        of_pods.pack(json, uses.verdicts.then_some(&own.inbox))
    });
    let nodes = cluster.watch_with(&resource_of(Kind::Node), all, move |json| {
        Ok((
            of_nodes
                .converter
                .node(json)
                .map_err(ApiError::unanswered)?,
            clock.now(),
        ))
    });
    follow!(pods, "watch pods", Need::Required, pods);
    follow!(nodes, "watch nodes", Need::Required, nodes);
    follow!(
        claims,
        "watch claims",
        Need::Optional,
        cluster.watch(Kind::PersistentVolumeClaim, all)
    );
    follow!(
        volumes,
        "watch volumes",
        Need::Optional,
        cluster.watch(Kind::PersistentVolume, all)
    );
    follow!(
        classes,
        "watch storage classes",
        Need::Optional,
        cluster.watch(Kind::StorageClass, all)
    );
    if !uses.preemption {
        follow!(
            pools,
            "watch NodePools",
            Need::Optional,
            cluster.watch(Kind::NodePool, all)
        );
        follow!(
            node_claims,
            "watch NodeClaims",
            Need::Optional,
            cluster.watch(Kind::NodeClaim, all)
        );
    }
    if uses.outages || uses.verdicts || uses.preemption {
        follow!(
            budgets,
            "watch budgets",
            Need::Required,
            cluster.watch(Kind::PodDisruptionBudget, all)
        );
    }
    if uses.outages || uses.verdicts {
        follow!(
            services,
            "watch services",
            Need::Required,
            cluster.watch(Kind::Service, all)
        );
        follow!(
            workloads[0],
            "watch Deployments",
            Need::Required,
            cluster.watch_workloads(Kind::Deployment)
        );
        follow!(
            workloads[1],
            "watch StatefulSets",
            Need::Required,
            cluster.watch_workloads(Kind::StatefulSet)
        );
    }
    if uses.outages {
        follow!(
            quotas,
            "watch quotas",
            Need::Required,
            cluster.watch(Kind::ResourceQuota, all)
        );
    }
    if uses.verdicts {
        follow!(
            autoscalers,
            "watch autoscalers",
            Need::Optional,
            cluster.watch(Kind::HorizontalPodAutoscaler, all)
        );
    }
    if uses.verdicts || uses.preemption {
        follow!(
            namespaces,
            "watch namespaces",
            Need::Optional,
            cluster.watch(Kind::Namespace, all)
        );
        follow!(
            csi_nodes,
            "watch CSINodes",
            Need::Optional,
            cluster.watch(Kind::CSINode, all)
        );
    }
    if uses.preemption {
        follow!(
            attachments,
            "watch attachments",
            Need::Optional,
            cluster.watch(Kind::VolumeAttachment, all)
        );
    }
    let cluster = cluster.clone();
    tasks.spawn(async move {
        loop {
            tokio::time::sleep(TIDY_EVERY).await;
            packer.forget_unused();
            cluster.forget_unused();
        }
    });
}
