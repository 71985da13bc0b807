//! Gives a pod its role.

use super::{Clue, PROVIDES_ANNOTATION, Provider, Role, catalogue};
use crate::model::{Pod, Text};

/// The API server's port, and those that node-local balancers customarily take.
const API_PORTS: [i32; 4] = [6443, 7443, 7445, 16443];

pub(super) struct UnknownRole;

/// The outer `None`: the pod has no annotation. The inner one: it says that it provides nothing.
pub(super) fn by_annotation(at: usize, pod: &Pod) -> Result<Option<Option<Provider>>, UnknownRole> {
    let Some(written) = pod.meta.annotations.value(PROVIDES_ANNOTATION) else {
        return Ok(None);
    };
    let (name, driver) = written.split_once(':').unwrap_or((written, ""));
    if name.trim().eq_ignore_ascii_case("none") {
        return Ok(Some(None));
    }
    let role = Role::named(name.trim()).ok_or(UnknownRole)?;
    let driver = driver.trim().into();
    Ok(Some(Some(Provider {
        pod: at,
        role,
        evidence: Clue::Annotation,
        driver,
        replicated: false,
    })))
}

pub(super) fn by_inference(at: usize, pod: &Pod) -> Option<Provider> {
    let known = catalogue::look_up(pod);
    let entry = known.as_ref().map(|(entry, _)| *entry);
    // Many agents mount the log folders, and an API server listens where its balancer would: a
    // known name says more.
    let is_weak = |role| {
        matches!(role, Role::Logs | Role::ApiPath) && entry.is_some_and(|entry| entry.role != role)
    };
    let seen = by_evidence(pod).filter(|(role, _)| !is_weak(*role));
    let (role, evidence) = seen.or(known.map(|(entry, clue)| (entry.role, clue)))?;
    let entry = entry.filter(|entry| entry.role == role);
    let driver = plugin_folder(pod)
        .filter(|_| role == Role::Csi)
        .or(entry.map(|entry| entry.driver));
    let replicated = entry.is_some_and(|entry| entry.replicated);
    Some(Provider {
        pod: at,
        role,
        evidence,
        driver: driver.map(Text::from).unwrap_or_default(),
        replicated,
    })
}

fn by_evidence(pod: &Pod) -> Option<(Role, Clue)> {
    let mounts = |ends: &[&str]| {
        let path = pod.spec.host_paths().find(|path| {
            ends.iter()
                .any(|end| path.trim_end_matches('/').ends_with(end))
        });
        path.map(|path| Clue::HostPath(path.into()))
    };
    // Drivers for dynamic resource allocation register in the same folder.
    if let Some(clue) = mounts(&["/plugins_registry"]).filter(|_| mounts(&["/cdi"]).is_none()) {
        return Some((Role::Csi, clue));
    }
    if !catalogue::is_per_node(pod) {
        return None;
    }
    let api_port = || {
        let mut ports = pod
            .spec
            .containers
            .iter()
            .flat_map(|it| &it.ports)
            .map(|port| port.container_port);
        ports
            .find(|port| pod.is_static() && pod.spec.host_network && API_PORTS.contains(port))
            .map(Clue::ApiPort)
    };
    let as_role = |role| move |clue| (role, clue);
    (mounts(&["/cni/net.d", "/cni/bin"]).map(as_role(Role::Cni)))
        .or_else(|| {
            mounts(&["/var/lib/etcd"])
                .filter(|_| pod.is_static())
                .map(as_role(Role::Etcd))
        })
        .or_else(|| api_port().map(as_role(Role::ApiPath)))
        .or_else(|| {
            mounts(&["/var/log/pods", "/var/log/containers", "/docker/containers"])
                .map(as_role(Role::Logs))
        })
}

/// A plugin keeps its socket in `<kubelet>/plugins/<driver>`. A folder with no dot is a nickname,
/// not a driver's name.
fn plugin_folder(pod: &Pod) -> Option<&str> {
    let folders = pod
        .spec
        .host_paths()
        .filter_map(|path| path.split_once("/plugins/")?.1.split('/').next());
    folders
        .into_iter()
        .find(|folder| folder.contains('.') && *folder != "kubernetes.io")
}
