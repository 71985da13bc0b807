//! Finds each provider's users.

use super::{DOES_NOT_NEED_ANNOTATION, NEEDS_ANNOTATION, Need, Provider, Reason, Role, is_running};
use crate::model::{ClaimSpec, Pod, Storage, VolumeSource};

pub(super) fn find(
    pods: &[&Pod],
    providers: &[Provider],
    storage: &Storage,
    only_node: bool,
) -> Vec<Need> {
    let mut roles = vec![None; pods.len()];
    providers
        .iter()
        .for_each(|provider| roles[provider.pod] = Some(provider));
    let has_storage = providers
        .iter()
        .any(|provider| provider.role.serves_volumes());
    let mut needs = Vec::with_capacity(pods.len() * providers.len());
    for (user, pod) in pods.iter().enumerate().filter(|(_, pod)| is_running(pod)) {
        let first = needs.len();
        let drivers = if has_storage {
            drivers_of(pod, storage)
        } else {
            Vec::new()
        };
        for provider in providers.iter().filter(|provider| provider.pod != user) {
            let found = if provider.role.serves_volumes() {
                through_volumes(roles[user], &drivers, provider, providers)
            } else {
                through_node(pod, roles[user].map(|own| own.role), provider.role)
            };
            needs.extend(found.map(|(reason, firm)| Need {
                user,
                provider: provider.pod,
                role: provider.role,
                reason,
                firm: firm && (only_node || !provider.replicated),
            }));
        }
        if !pod.meta.annotations.is_empty() {
            let mut own = needs.split_off(first);
            apply_annotations(user, pods, &roles, &mut own);
            needs.append(&mut own);
        }
    }
    needs
}

/// The reason, and whether the need is firm.
type Found = Option<(Reason, bool)>;

fn through_node(pod: &Pod, own: Option<Role>, role: Role) -> Found {
    if own >= Some(role) {
        return None;
    }
    let on_pod_network = !pod.spec.host_network;
    let uses_cluster_dns = || match pod.spec.dns_policy.as_str() {
        "" | "ClusterFirst" => on_pod_network,
        policy => policy == "ClusterFirstWithHostNet",
    };
    match role {
        // No priority class would let a shipper outlive the critical pods.
        Role::Logs => Some((Reason::WritesLogs, !pod.is_critical_to_kubelet())),
        Role::Dns | Role::NodeDns => uses_cluster_dns().then_some((Reason::DnsPolicy, true)),
        Role::Cni => on_pod_network.then_some((Reason::PodNetwork, true)),
        // Its rules stay in the kernel when it has gone.
        Role::ServiceProxy => on_pod_network.then_some((Reason::PodNetwork, false)),
        Role::ApiPath | Role::ApiServer if !pod.is_static() => Some((Reason::ReportedToApi, true)),
        Role::Etcd if own == Some(Role::ApiServer) => Some((Reason::StoresState, true)),
        Role::ControlLoop | Role::ApiPath | Role::ApiServer | Role::Etcd => {
            Some((Reason::SameNode, false))
        }
        Role::Declared | Role::Csi | Role::Storage => None,
    }
}

fn through_volumes(
    own: Option<&Provider>,
    drivers: &[Option<&str>],
    provider: &Provider,
    all: &[Provider],
) -> Found {
    let names = |provider: &Provider, driver: &str| {
        !provider.driver.is_empty() && driver.ends_with(&*provider.driver)
    };
    if provider.role == Role::Storage
        && own.is_some_and(|own| own.role == Role::Csi && names(provider, &own.driver))
    {
        return Some((Reason::AttachesItsVolumes, false));
    }
    let peers = || all.iter().filter(|other| other.role == provider.role);
    let unclaimed =
        |driver: &str| provider.driver.is_empty() && !peers().any(|other| names(other, driver));
    if drivers
        .iter()
        .flatten()
        .any(|driver| names(provider, driver) || unclaimed(driver))
    {
        return Some((Reason::Volume, true));
    }
    // With the driver unknown, it is safe to stop the provider later, but only the node's one
    // driver is a fair guess.
    let is_only_driver = || {
        let mut others = all.iter().filter(|other| other.role.serves_volumes());
        others.all(|other| other.driver == provider.driver || names(provider, &other.driver))
    };
    (drivers.contains(&None) && own.is_none_or(|own| own.role < Role::Csi))
        .then(|| (Reason::VolumeOfUnknownDriver, is_only_driver()))
}

/// The CSI driver of each volume that has or may have one; `None` where the input does not tell.
fn drivers_of<'a>(pod: &'a Pod, storage: &'a Storage) -> Vec<Option<&'a str>> {
    let of_claim =
        |claim: Option<&ClaimSpec>| match claim.map(|claim| (claim, storage.driver_of(claim))) {
            // A provisioner with a slash in its name is not a CSI driver.
            Some((_, Some(driver))) => (!driver.contains('/')).then_some(Some(driver.as_str())),
            Some((claim, None)) if storage.volume(&claim.volume_name).is_some() => None,
            _ => Some(None),
        };
    let driver = |source: &'a VolumeSource| match source {
        VolumeSource::Csi(driver) => Some(Some(driver.as_str())),
        VolumeSource::Claim(name) => of_claim(
            storage
                .claim(&pod.meta.namespace, name)
                .map(|claim| &claim.spec),
        ),
        VolumeSource::Ephemeral(claim) => of_claim(Some(claim)),
        _ => None,
    };
    pod.spec
        .volumes
        .iter()
        .filter_map(|volume| driver(&volume.source))
        .collect()
}

fn apply_annotations(
    user: usize,
    pods: &[&Pod],
    roles: &[Option<&Provider>],
    needs: &mut Vec<Need>,
) {
    let listed = |key| {
        pods[user]
            .meta
            .annotations
            .value(key)
            .into_iter()
            .flat_map(|list| list.split([',', ' ', '\n']))
    };
    let means = |word: &str, other: usize| {
        let (namespace, name) = word
            .split_once('/')
            .unwrap_or((&pods[user].meta.namespace, word));
        let pod = pods[other];
        (pod.meta.namespace == namespace && (pod.meta.name == name || pod.family_name() == name))
            || roles[other].is_some_and(|provider| provider.role.name() == word)
    };
    for word in listed(DOES_NOT_NEED_ANNOTATION) {
        needs.retain(|need| word != "*" && !means(word, need.provider));
    }
    for word in listed(NEEDS_ANNOTATION).filter(|word| !word.is_empty()) {
        for provider in (0..pods.len())
            .filter(|&other| other != user && is_running(pods[other]) && means(word, other))
        {
            let role = roles[provider].map_or(Role::Declared, |provider| provider.role);
            needs.retain(|need| need.provider != provider);
            needs.push(Need {
                user,
                provider,
                role,
                reason: Reason::Annotation,
                firm: true,
            });
        }
    }
}
