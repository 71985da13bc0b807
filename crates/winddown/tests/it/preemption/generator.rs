//! Small random clusters, each with one Pending pod. Many can share an API server: each has its own
//! namespaces, nodes and topology keys.

use fastrand::Rng;
use serde_json::{Value, json};

pub const INCOMING: &str = "incoming";
/// Marks a pod to be deleted once it exists. With no kubelet, it stays terminating.
pub const TERMINATING: &str = "test/terminating";

const PRIORITIES: [i32; 5] = [-10, 0, 100, 1000, 5000];
const APPS: [&str; 4] = ["a", "b", "c", "d"];
const ZONES: [&str; 2] = ["east", "west"];
const ZONE: &str = "topology.kubernetes.io/zone";
const DRIVER: &str = "disk.example.org";

/// What all clusters use.
pub fn shared_objects() -> Vec<Value> {
    let class = |value: i32, suffix, policy| {
        json!({"apiVersion": "scheduling.k8s.io/v1", "kind": "PriorityClass", "value": value,
            "metadata": {"name": format!("p{value}{suffix}")}, "preemptionPolicy": policy})
    };
    let classes = PRIORITIES.map(|value| {
        [
            class(value, "", "PreemptLowerPriority"),
            class(value, "-never", "Never"),
        ]
    });
    let runtime = json!({"apiVersion": "node.k8s.io/v1", "kind": "RuntimeClass", "metadata": {"name": "heavy"},
        "handler": "heavy", "overhead": {"podFixed": {"cpu": "250m"}}});
    classes.into_iter().flatten().chain([runtime]).collect()
}

pub fn namespace(seed: u64) -> String {
    format!("case-{seed}")
}

/// In the order in which to create them.
pub fn cluster(seed: u64) -> Vec<Value> {
    let mut random = Rng::with_seed(seed);
    // Each cluster dwells on a few features, or else nearly every pod would be unschedulable.
    let themes = Themes {
        volumes: random.u8(..100) < 40,
        affinity: random.u8(..100) < 35,
        spread: random.u8(..100) < 30,
        ports: random.u8(..100) < 20,
        nominations: random.u8(..100) < 35,
        ties: random.u8(..100) < 15,
    };
    let nodes = (0..random.usize(2..=4))
        .map(|index| format!("case-{seed}-node-{index}"))
        .collect();
    let mut maker = Maker {
        random,
        themes,
        name: namespace(seed),
        nodes,
        objects: Vec::new(),
        claims: Vec::new(),
    };
    maker.make();
    maker.objects
}

struct Themes {
    volumes: bool,
    affinity: bool,
    spread: bool,
    ports: bool,
    nominations: bool,
    ties: bool,
}

struct Maker {
    random: Rng,
    themes: Themes,
    name: String,
    nodes: Vec<String>,
    objects: Vec<Value>,
    claims: Vec<String>,
}

impl Maker {
    fn chance(&mut self, percent: u8) -> bool {
        self.random.u8(..100) < percent
    }

    fn pick<T: Clone>(&mut self, choices: &[T]) -> T {
        choices[self.random.usize(..choices.len())].clone()
    }

    fn any_node(&mut self) -> String {
        self.pick(&self.nodes.clone())
    }

    fn key(&self, level: &str) -> String {
        format!("{}/{level}", self.name)
    }

    fn add(&mut self, api_version: &str, kind: &str, name: &str, mut object: Value) {
        (object["apiVersion"], object["kind"]) = (api_version.into(), kind.into());
        object["metadata"]["name"] = name.into();
        self.objects.push(object);
    }

    fn make(&mut self) {
        let (own, other) = (self.name.clone(), format!("{}-other", self.name));
        self.add("v1", "Namespace", &own, json!({}));
        self.add(
            "v1",
            "Namespace",
            &other,
            json!({"metadata": {"labels": {"team": "other"}}}),
        );
        for node in self.nodes.clone() {
            self.node(&node);
            for index in 0..self.random.usize(2..=5) {
                let namespace = if self.chance(15) { &other } else { &own };
                self.resident(&format!("{node}-{index}"), namespace, &node);
            }
        }
        for app in APPS {
            if self.chance(45) {
                self.budget(app);
            }
        }
        for index in 0..if self.themes.nominations {
            self.random.usize(0..=2)
        } else {
            0
        } {
            self.rival(&format!("rival-{index}"));
        }
        self.incoming();
    }

    fn node(&mut self, name: &str) {
        let mut labels =
            json!({"case": self.name, self.key("host"): name, "cores": self.pick(&["2", "8"])});
        if self.chance(90) {
            let zone = self.pick(&ZONES);
            (labels[self.key("zone")], labels[ZONE]) = (zone.into(), zone.into());
        }
        let size = json!({"cpu": self.pick(&["2", "3", "4"]), "memory": "4Gi", "pods": self.pick(&["4", "6", "110"]),
            "example.org/gpu": self.pick(&["0", "1", "2"])});
        let taints = self
            .chance(12)
            .then(|| json!([{"key": "dedicated", "effect": "NoSchedule"}]));
        let spec = json!({"unschedulable": self.chance(5), "taints": taints});
        let status = json!({"capacity": size, "allocatable": size});
        self.add(
            "v1",
            "Node",
            name,
            json!({"metadata": {"labels": labels}, "spec": spec, "status": status}),
        );
        if self.themes.volumes && self.chance(70) {
            let driver = json!({"name": DRIVER, "nodeID": name, "allocatable": {"count": self.random.u8(1..=3)}});
            self.add(
                "storage.k8s.io/v1",
                "CSINode",
                name,
                json!({"spec": {"drivers": [driver]}}),
            );
        }
    }

    fn container(&mut self, name: &str) -> Value {
        let cpu = self.pick(&["0", "250m", "500m", "1", "1", "1500m"]);
        let mut resources =
            json!({"requests": {"cpu": cpu, "memory": self.pick(&["0", "256Mi", "1Gi"])}});
        if self.chance(8) {
            resources["limits"] = json!({"example.org/gpu": "1"});
        }
        json!({"name": name, "image": "app", "resources": resources})
    }

    fn pod(&mut self, namespace: &str, class: String) -> Value {
        let mut spec = json!({"priorityClassName": class, "containers": [self.container("main")]});
        if self.chance(15) {
            let mut sidecar = self.container("sidecar");
            sidecar["restartPolicy"] = "Always".into();
            let mut both = [sidecar, self.container("init")];
            self.random.shuffle(&mut both);
            spec["initContainers"] = both.into();
        } else if self.chance(6) {
            spec["resources"] = json!({"requests": {"cpu": "1750m"}});
        }
        if self.chance(8) {
            spec["runtimeClassName"] = "heavy".into();
        }
        if self.themes.ports && self.chance(50) {
            let port = json!({"containerPort": 80, "hostPort": 80, "hostIP": self.pick(&["", "10.0.0.1", "10.0.0.2"]),
                "protocol": self.pick(&["TCP", "TCP", "UDP"])});
            let holder = if spec["initContainers"].is_array() {
                "initContainers"
            } else {
                "containers"
            };
            spec[holder][0]["ports"] = json!([port]);
        }
        if self.themes.affinity && self.chance(15) {
            spec["affinity"]["podAntiAffinity"] = self.affinity_terms();
        }
        let labels = self
            .chance(93)
            .then(|| json!({"app": self.pick(&APPS), "track": self.pick(&["old", "new"])}));
        json!({"metadata": {"namespace": namespace, "labels": labels}, "spec": spec})
    }

    fn selector(&mut self) -> Value {
        let (app, other) = (self.pick(&APPS), self.pick(&APPS));
        let expression = |operator, values| json!({"matchExpressions": [{"key": "app", "operator": operator, "values": values}]});
        match self.random.u8(..12) {
            0 => json!({}),
            1 => expression("NotIn", json!([app])),
            2 => expression("Exists", json!([])),
            3..=5 => expression("In", json!([app, other])),
            _ => json!({"matchLabels": {"app": app}}),
        }
    }

    fn affinity_terms(&mut self) -> Value {
        let terms: Vec<Value> = (0..self.pick(&[1, 1, 2]))
            .map(|_| {
                let level = self.pick(&["host", "host", "zone"]);
                let mut term =
                    json!({"labelSelector": self.selector(), "topologyKey": self.key(level)});
                match self.random.u8(..10) {
                    0 => term["namespaceSelector"] = json!({}),
                    1 => term["namespaceSelector"] = json!({"matchLabels": {"team": "other"}}),
                    2 => term["namespaces"] = json!([self.name, format!("{}-other", self.name)]),
                    3 => term["matchLabelKeys"] = json!(["track"]),
                    _ => {}
                }
                term
            })
            .collect();
        json!({"requiredDuringSchedulingIgnoredDuringExecution": terms})
    }

    fn resident(&mut self, name: &str, namespace: &str, node: &str) {
        let class = format!("p{}", self.pick(&[-10, 0, 0, 100, 100, 100, 1000, 5000]));
        let mut pod = self.pod(namespace, class);
        pod["spec"]["nodeName"] = node.into();
        let second = if self.themes.ties {
            self.random.usize(..2)
        } else {
            self.random.usize(..3600)
        };
        let started = format!("2025-01-01T00:{:02}:{:02}Z", second / 60, second % 60);
        pod["status"] = json!({"phase": if self.chance(5) { "Succeeded" } else { "Running" }, "startTime": started});
        if self.chance(if self.themes.nominations { 25 } else { 8 }) {
            pod["metadata"]["annotations"] = json!({TERMINATING: "true"});
            let reason = self.pick(&["PreemptionByScheduler", "EvictionByEvictionAPI"]);
            pod["status"]["conditions"] =
                json!([{"type": "DisruptionTarget", "status": "True", "reason": reason}]);
        }
        if self.themes.volumes && namespace == self.name && self.chance(50) {
            pod["spec"]["volumes"] = json!([self.volume(Some(node))]);
        }
        self.add("v1", "Pod", name, pod);
    }

    fn budget(&mut self, name: &str) {
        let pods = self
            .objects
            .iter()
            .filter(|it| it["kind"] == "Pod")
            .map(|it| it["metadata"]["name"].clone());
        let disrupted = self.pick(&pods.collect::<Vec<_>>());
        let disrupted = self
            .chance(25)
            .then(|| json!({disrupted.as_str().unwrap(): "2025-01-01T00:00:00Z"}));
        let status =
            json!({"disruptionsAllowed": self.pick(&[0, 0, 1, 2]), "disruptedPods": disrupted});
        let spec = json!({"minAvailable": 1, "selector": self.selector()});
        let budget = json!({"metadata": {"namespace": self.name}, "spec": spec, "status": status});
        self.add("policy/v1", "PodDisruptionBudget", name, budget);
    }

    /// A nominated pod that stays so: it selects no node, and may not preempt.
    fn rival(&mut self, name: &str) {
        let class = format!("p{}-never", self.pick(&[100, 1000, 5000]));
        let mut pod = self.pod(&self.name.clone(), class);
        pod["spec"]["nodeSelector"] = json!({"case": "none"});
        pod["status"] = json!({"nominatedNodeName": self.any_node()});
        self.add("v1", "Pod", name, pod);
    }

    fn incoming(&mut self) {
        let class = self.pick(&[
            "p100",
            "p1000",
            "p1000",
            "p1000",
            "p1000",
            "p5000",
            "p5000",
            "p5000",
            "p1000-never",
        ]);
        let mut pod = self.pod(&self.name.clone(), class.to_owned());
        if self.themes.nominations && self.chance(40) {
            pod["status"] = json!({"nominatedNodeName": self.any_node()});
        }
        let spec = &mut pod["spec"];
        spec["nodeSelector"] = json!({"case": self.name});
        spec["containers"][0]["resources"]["requests"]["cpu"] =
            self.pick(&["250m", "1", "1500m", "1750m"]).into();
        if self.chance(50) {
            spec["tolerations"] =
                json!([{"key": self.pick(&["", "dedicated"]), "operator": "Exists"}]);
        }
        if self.chance(12) {
            let demand = json!({"key": "cores", "operator": self.pick(&["Gt", "Lt", "NotIn"]), "values": ["4"]});
            let terms = json!({"nodeSelectorTerms": [{"matchExpressions": [demand]}]});
            spec["affinity"]["nodeAffinity"] =
                json!({"requiredDuringSchedulingIgnoredDuringExecution": terms});
        }
        for kind in ["podAffinity", "podAntiAffinity"] {
            if self.themes.affinity && self.chance(45) {
                spec["affinity"][kind] = self.affinity_terms();
            }
        }
        if self.themes.spread {
            let levels = self.pick(&[&["host"][..], &["zone"], &["zone", "host"]]);
            spec["topologySpreadConstraints"] =
                levels.iter().map(|level| self.spread(level)).collect();
        }
        if self.themes.volumes {
            spec["volumes"] = (0..self.pick(&[1, 1, 2]))
                .map(|_| self.volume(None))
                .collect();
        }
        self.add("v1", "Pod", INCOMING, pod);
    }

    fn spread(&mut self, level: &str) -> Value {
        json!({"topologyKey": self.key(level), "maxSkew": self.pick(&[1, 1, 2]), "whenUnsatisfiable": "DoNotSchedule",
            "labelSelector": self.selector(), "minDomains": self.chance(20).then_some(3),
            "matchLabelKeys": self.chance(15).then_some(["track"]),
            "nodeAffinityPolicy": self.pick(&["Honor", "Ignore"]), "nodeTaintsPolicy": self.pick(&["Honor", "Ignore"])})
    }

    /// For a pod on `node`, or for the incoming one.
    fn volume(&mut self, node: Option<&str>) -> Value {
        let name = format!(
            "{}-volume-{}-{}",
            self.name,
            self.objects.len(),
            self.random.u32(..)
        );
        let claim = match self.random.u8(..20) {
            0..=2 => {
                let disk = json!({"targetPortal": "10.0.0.9", "iqn": "iqn.2001-04.org.example:a", "lun": 0, "readOnly": self.chance(40)});
                return json!({"name": name, "iscsi": disk});
            }
            3..=8 if node.is_none() && !self.claims.is_empty() => self.pick(&self.claims.clone()),
            9..=13 if node.is_none() => self.unbound_claim(&name),
            _ => self.bound_claim(&name, node),
        };
        json!({"name": name, "persistentVolumeClaim": {"claimName": claim}})
    }

    fn persistent_volume(&mut self, name: &str, mode: &str) -> Value {
        let mut volume = json!({"spec": {"accessModes": [mode], "capacity": {"storage": self.pick(&["1Gi", "2Gi", "4Gi"])},
            "csi": {"driver": DRIVER, "volumeHandle": name}}});
        match self.random.u8(..6) {
            0 => {
                volume["metadata"]["labels"] =
                    json!({ZONE: self.pick(&["east", "west", "east__west"])})
            }
            1 => {
                let demand =
                    json!({"key": self.key("host"), "operator": "In", "values": [self.any_node()]});
                volume["spec"]["nodeAffinity"] =
                    json!({"required": {"nodeSelectorTerms": [{"matchExpressions": [demand]}]}});
            }
            _ => {}
        }
        volume
    }

    fn claim(&self, mode: &str, class: &str) -> Value {
        json!({"metadata": {"namespace": self.name},
            "spec": {"accessModes": [mode], "storageClassName": class, "resources": {"requests": {"storage": "2Gi"}}}})
    }

    fn bound_claim(&mut self, name: &str, node: Option<&str>) -> String {
        let mode = self.pick(&["ReadWriteOnce", "ReadWriteOncePod"]);
        let (volume, mut claim) = (self.persistent_volume(name, mode), self.claim(mode, ""));
        claim["metadata"]["annotations"] = json!({"pv.kubernetes.io/bind-completed": "yes"});
        claim["spec"]["volumeName"] = name.into();
        self.add("v1", "PersistentVolume", name, volume);
        self.add("v1", "PersistentVolumeClaim", name, claim);
        if let Some(node) = node.filter(|_| self.chance(30)) {
            let spec = json!({"attacher": DRIVER, "nodeName": node, "source": {"persistentVolumeName": name}});
            self.add(
                "storage.k8s.io/v1",
                "VolumeAttachment",
                name,
                json!({"spec": spec}),
            );
        }
        self.claims.push(name.to_owned());
        name.to_owned()
    }

    fn unbound_claim(&mut self, name: &str) -> String {
        let zones =
            json!([{"matchLabelExpressions": [{"key": ZONE, "values": [self.pick(&ZONES)]}]}]);
        let class = json!({"provisioner": self.pick(&[DRIVER, "kubernetes.io/no-provisioner"]),
            "volumeBindingMode": if self.chance(10) { "Immediate" } else { "WaitForFirstConsumer" },
            "allowedTopologies": self.chance(50).then_some(zones)});
        self.add("storage.k8s.io/v1", "StorageClass", name, class);
        for index in 0..self.random.usize(0..=2) {
            let name_of_volume = format!("{name}-{index}");
            let mut volume = self.persistent_volume(&name_of_volume, "ReadWriteOnce");
            (
                volume["spec"]["storageClassName"],
                volume["status"]["phase"],
            ) = (name.into(), "Available".into());
            self.add("v1", "PersistentVolume", &name_of_volume, volume);
        }
        self.add(
            "v1",
            "PersistentVolumeClaim",
            name,
            self.claim("ReadWriteOnce", name),
        );
        name.to_owned()
    }
}
