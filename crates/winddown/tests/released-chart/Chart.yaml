apiVersion: v2
name: winddown
description: Gives Karpenter, kubectl and other drainers priority phases
type: application
version: 0.1.0
appVersion: 0.1.0
