# The balancer as older k0s releases generate it: with no priority, so it stops first.
apiVersion: v1
kind: Pod
metadata:
  name: nllb
  namespace: kube-system
  labels:
    component: nllb
spec:
  hostNetwork: true
  containers:
  - name: nllb
    image: example.org/envoy:1
