apiVersion: krew.googlecontainertools.github.com/v1alpha2
kind: Plugin
metadata:
  name: winddown
spec:
  version: "v@VERSION@"
  shortDescription: Predict and check how Kubernetes stops pods
  description: |
    Shows who is stopped when, and with how much grace, in a node shutdown, a
    drain, an eviction or a preemption. Finds the faults in that order, drains
    nodes in a correct one, and explains a shutdown from the kubelet's log.
  platforms:
    - selector:
        matchLabels:
          os: "@OS@"
          arch: "@ARCH@"
      uri: "@URI@"
      sha256: "@SHA256@"
      bin: winddown
