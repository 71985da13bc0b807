//! NodePorts: two pods on a node may not share a host port.

use crate::{
    model::{Behaviour, Pod, Port, Version},
    scheduling::Resident,
};

pub struct Ports<'a> {
    wanted: Vec<&'a Port>,
    with_sidecars: bool,
}

impl<'a> Ports<'a> {
    pub fn of(pod: &'a Pod, version: Version) -> Self {
        let with_sidecars = version.has(Behaviour::SidecarPorts);
        Self { wanted: host_ports(pod, with_sidecars).collect(), with_sidecars }
    }

    pub fn clashes_among(&self, residents: &[Resident]) -> i32 {
        if self.wanted.is_empty() {
            return 0;
        }
        let held = residents.iter().flat_map(|resident| host_ports(resident.pod, self.with_sidecars));
        held.filter(|held| self.wanted.iter().any(|wanted| clash(wanted, held))).count() as i32
    }
}

fn host_ports(pod: &Pod, with_sidecars: bool) -> impl Iterator<Item = &Port> {
    let containers = pod.spec.containers.iter().chain(pod.spec.sidecars().filter(move |_| with_sidecars));
    containers.flat_map(|container| &container.ports).filter(|port| port.host_port > 0)
}

fn clash(a: &Port, b: &Port) -> bool {
    let is_tcp = |port: &Port| matches!(port.protocol.as_str(), "" | "TCP");
    let is_everywhere = |port: &Port| matches!(port.host_ip.as_str(), "" | "0.0.0.0");
    a.host_port == b.host_port
        && (a.protocol == b.protocol || is_tcp(a) && is_tcp(b))
        && (a.host_ip == b.host_ip || is_everywhere(a) || is_everywhere(b))
}
