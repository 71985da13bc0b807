//! Who needs whom, from manifests as people write them.

use crate::support::*;

const CLUSTER: &str = "
{apiVersion: kubelet.config.k8s.io/v1beta1, kind: KubeletConfiguration,
 shutdownGracePeriod: 60s, shutdownGracePeriodCriticalPods: 20s}
---
{apiVersion: storage.k8s.io/v1, kind: StorageClass, metadata: {name: fast}, provisioner: disk.example.org}
---
{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: data}, spec: {storageClassName: fast}}
---
apiVersion: apps/v1
kind: DaemonSet
metadata: {name: novel-disk}
spec:
  template:
    spec:
      priorityClassName: CLASS
      containers: [{name: main, image: example.org/disk}]
      volumes:
      - {name: registry, hostPath: {path: /var/lib/kubelet/plugins_registry}}
      - {name: socket, hostPath: {path: /var/lib/kubelet/plugins/disk.example.org}}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: db}
spec:
  template:
    spec:
      terminationGracePeriodSeconds: GRACE
      containers: [{name: main, image: example.org/db}]
      volumes: [{name: data, persistentVolumeClaim: {claimName: data}}]
";

#[test]
fn a_shutdown_plan_says_how_long_a_pod_outlives_an_unknown_csi_plugin() {
    let lapse = |class, grace| {
        let folder = Folder::with([(
            "cluster.yaml",
            CLUSTER.replace("CLASS", class).replace("GRACE", grace),
        )]);
        let plan = folder
            .winddown("plan shutdown -f cluster.yaml -o json")
            .json();
        let [link] = &plan["nodes"][0]["dependencies"].as_array().unwrap()[..] else {
            panic!("{plan:#}")
        };
        assert!(
            link["evidence"]
                .as_str()
                .unwrap()
                .contains("mounts /var/lib/kubelet/plugins_registry")
        );
        format!("{} {}", link["lapse"], link["seconds"])
    };
    assert_eq!(lapse("''", "30"), r#""together" 30"#);
    assert_eq!(lapse("system-node-critical", "300"), r#""no-slack" 0"#);
    assert_eq!(lapse("system-node-critical", "30"), "null null");
}
