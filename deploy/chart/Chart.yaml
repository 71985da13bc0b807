apiVersion: v2
name: winddown
description: Warns of undrainable nodes, records why pods stop, and gives drainers priority phases
type: application
version: 0.1.0
appVersion: 0.1.0
