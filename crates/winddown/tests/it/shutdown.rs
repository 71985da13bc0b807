use crate::support::*;

#[test]
fn etcd_stops_first_on_the_single_node() {
    let plan = winddown("plan shutdown --example single-node -o json").json();
    assert!(phases(&plan)[0].1.contains("kube-system/etcd-edge-1="));
    assert_eq!(plan["findings"][0]["rule"], "static-pod-priority-ignored");
}

#[test]
fn an_unknown_node_is_refused_with_the_nearest_name() {
    let folder = Folder::with([("node.yaml", "{kind: Node, apiVersion: v1, metadata: {name: edge-1}}")]);
    folder.winddown("plan shutdown egde-1 -f node.yaml").assert_refused(&["egde-1", "edge-1"]);
}
