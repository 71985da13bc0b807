//! Runs the filters on one node, in the scheduler's order, while pods are taken off it and put
//! back.
//!
//! Upstream: <https://github.com/kubernetes/kubernetes/blob/v1.36.2/pkg/scheduler/apis/config/v1/default_plugins.go#L30-L58>

use super::{
    Amounts, FilterFailure, Incoming, Resident,
    filters::{
        attach_limits::Attached, node_affinity, node_name, pod_affinity::Neighbours,
        ports::HostPort, resources::Room, taints, unschedulable, volume_restrictions::Clashes,
    },
};

impl<'a> Incoming<'_, 'a> {
    /// Works out in advance which pods matter only through their requests. That saves time if a
    /// trial is to run on every node.
    pub fn for_many_trials(self) -> Self {
        let Self {
            cluster,
            ports,
            exclusives,
            attachments,
            spread,
            affinities,
            ..
        } = &self;
        let may_count_any = !ports.is_empty() || !exclusives.is_empty() || !attachments.is_empty();
        let only_takes_room = cluster
            .snapshot
            .by_likeness(|pod| !(may_count_any || spread.counts(pod) || affinities.counts(pod)));
        Self {
            only_takes_room,
            ..self
        }
    }

    /// The filters that come first, and to which other pods make no difference.
    pub(super) fn check_node_itself(&self, node: usize) -> Result<(), FilterFailure<'a>> {
        let (spec, state) = (&*self.pod.spec, &self.cluster.nodes[node]);
        if self.claims.fault.is_some() {
            return Err(FilterFailure::Claim);
        }
        unschedulable::check(spec, state)?;
        node_name::check(spec, state.node)?;
        taints::check(spec, state)?;
        node_affinity::check(spec, state.node)
    }
}

#[derive(Clone)]
pub struct Trial<'t, 'a> {
    incoming: &'t Incoming<'t, 'a>,
    node: usize,
    room: Room,
    port_clashes: Vec<HostPort<'a>>,
    clashes: Clashes,
    attached: Attached<'a>,
    volumes: Result<(), FilterFailure<'a>>,
    /// For each spread constraint, the pods in the node's domain.
    spread: Vec<i32>,
    neighbours: Neighbours,
}

impl<'t, 'a> Trial<'t, 'a> {
    /// For a node that [`Incoming::check`] passes, or fails for a reason that is resolvable.
    pub fn new(incoming: &'t Incoming<'t, 'a>, node: usize) -> Self {
        let state = &incoming.cluster.nodes[node];
        Self {
            incoming,
            node,
            room: Room::of(state),
            port_clashes: incoming.ports.clash_with(&state.host_ports).collect(),
            clashes: incoming.exclusives.clashes_among(&state.residents),
            attached: incoming.attachments.on(incoming.cluster, node),
            volumes: incoming.claims.check(state.node),
            spread: incoming.spread.around(node),
            neighbours: incoming.affinities.around(node),
        }
    }

    pub fn request_of(&self, resident: &Resident) -> &Amounts {
        self.incoming.cluster.request_of(resident)
    }

    pub fn take_off(&mut self, resident: &Resident<'a>) {
        self.change(resident, -1);
    }

    /// For a trial that passes: puts the pod back unless it would then fail.
    pub fn try_put_back(&mut self, resident: &Resident<'a>) -> bool {
        let Incoming {
            cluster, request, ..
        } = self.incoming;
        let state = &cluster.nodes[self.node];
        self.change(resident, 1);
        let passes = match self.only_takes_room(resident) && state.nominated.is_empty() {
            true => self.room.check(request, state, cluster.version).is_ok(),
            false => self.check().is_ok(),
        };
        if !passes {
            self.take_off(resident);
        }
        passes
    }

    /// The pod must fit twice: with the pods of at least its priority that are nominated to this
    /// node, and without them.
    ///
    /// Upstream: <https://github.com/kubernetes/kubernetes/blob/v1.36.2/pkg/scheduler/framework/runtime/framework.go#L1209-L1254>
    pub fn check(&self) -> Result<(), FilterFailure<'a>> {
        let pod = self.incoming.pod;
        let nominated = self.incoming.cluster.nodes[self.node].nominated.iter();
        let mut rivals = nominated
            .filter(|it| it.priority >= pod.priority() && !std::ptr::eq(it.pod, pod))
            .peekable();
        if rivals.peek().is_some() {
            let mut crowded = self.clone();
            rivals.for_each(|rival| crowded.change(rival, 1));
            crowded.run_filters()?;
        }
        self.run_filters()
    }

    fn run_filters(&self) -> Result<(), FilterFailure<'a>> {
        let Incoming {
            cluster,
            request,
            attachments,
            spread,
            affinities,
            ..
        } = self.incoming;
        if !self.port_clashes.is_empty() {
            return Err(FilterFailure::Ports);
        }
        self.room
            .check(request, &cluster.nodes[self.node], cluster.version)?;
        self.clashes.check()?;
        attachments.check(&self.attached)?;
        self.volumes?;
        spread.check(self.spread.iter().copied(), self.node)?;
        affinities.check(&self.neighbours, self.node)
    }

    fn only_takes_room(&self, resident: &Resident) -> bool {
        self.incoming
            .only_takes_room
            .get(resident.likeness as usize)
            == Some(&true)
    }

    #[inline]
    fn change(&mut self, resident: &Resident<'a>, sign: i32) {
        self.room
            .change(self.incoming.cluster.request_of(resident), sign);
        if !self.only_takes_room(resident) {
            self.change_beyond_room(resident, sign);
        }
    }

    fn change_beyond_room(&mut self, resident: &Resident<'a>, sign: i32) {
        let Incoming {
            cluster,
            ports,
            exclusives,
            spread,
            affinities,
            ..
        } = self.incoming;
        ports.change(&mut self.port_clashes, resident, sign);
        exclusives.change(&mut self.clashes, resident, sign);
        self.attached
            .change(&cluster.snapshot.storage, resident, sign);
        spread.change(&mut self.spread, resident, sign);
        affinities.change(&mut self.neighbours, resident, self.node, sign);
    }
}
