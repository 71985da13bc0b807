//! NodePorts: two pods on a node may not share a host port.
//!
//! Upstream: <https://github.com/kubernetes/kubernetes/blob/v1.36.2/pkg/scheduler/framework/plugins/nodeports/node_ports.go#L162-L190>

use crate::{
    model::{Behaviour, Pod, Port, Version},
    scheduling::Resident,
};

const EVERY_ADDRESS: &str = "0.0.0.0";

#[derive(Clone, Copy, PartialEq, Eq)]
pub struct HostPort<'a> {
    address: &'a str,
    protocol: &'a str,
    number: i32,
}

pub struct Ports<'a> {
    wanted: Vec<HostPort<'a>>,
    with_sidecars: bool,
}

impl<'a> Ports<'a> {
    pub fn of(pod: &'a Pod, version: Version) -> Self {
        let with_sidecars = version.has(Behaviour::SidecarPorts);
        Self {
            wanted: host_ports(pod, with_sidecars).collect(),
            with_sidecars,
        }
    }

    pub fn is_empty(&self) -> bool {
        self.wanted.is_empty()
    }

    pub fn clash_with<'h>(
        &'h self,
        held: &'h [HostPort<'a>],
    ) -> impl Iterator<Item = HostPort<'a>> {
        let held = if self.wanted.is_empty() { &[] } else { held };
        held.iter()
            .copied()
            .filter(|held| self.wanted.iter().any(|it| it.clashes_with(*held)))
    }

    /// The scheduler keeps a set: if two pods hold the very same port, taking off either frees it.
    pub fn change(&self, clashes: &mut Vec<HostPort<'a>>, resident: &Resident<'a>, sign: i32) {
        if self.wanted.is_empty() || !resident.has_host_ports {
            return;
        }
        for held in host_ports(resident.pod, self.with_sidecars) {
            clashes.retain(|known| *known != held);
            if sign > 0 && self.wanted.iter().any(|wanted| wanted.clashes_with(held)) {
                clashes.push(held);
            }
        }
    }
}

impl<'a> HostPort<'a> {
    fn new(port: &'a Port) -> Self {
        let or = |written: &'a str, default| if written.is_empty() { default } else { written };
        Self {
            address: or(&port.host_ip, EVERY_ADDRESS),
            protocol: or(&port.protocol, "TCP"),
            number: port.host_port,
        }
    }

    fn clashes_with(self, other: Self) -> bool {
        (self.number, self.protocol) == (other.number, other.protocol)
            && (self.address == other.address
                || [self.address, other.address].contains(&EVERY_ADDRESS))
    }
}

pub fn held_by(pod: &Pod, version: Version) -> impl Iterator<Item = HostPort<'_>> {
    host_ports(pod, version.has(Behaviour::SidecarPorts))
}

/// Upstream: <https://github.com/kubernetes/kubernetes/blob/v1.36.2/pkg/scheduler/util/utils.go#L227-L259>
fn host_ports(pod: &Pod, with_sidecars: bool) -> impl Iterator<Item = HostPort<'_>> {
    let containers = pod
        .spec
        .containers
        .iter()
        .chain(pod.spec.sidecars().filter(move |_| with_sidecars));
    containers
        .flat_map(|container| &container.ports)
        .filter(|port| port.host_port > 0)
        .map(HostPort::new)
}
