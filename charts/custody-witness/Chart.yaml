apiVersion: v2
name: custody-witness
description: A Witness of Custody logs in any cluster. Needs the custody-operator chart.
type: application
version: 0.1.0
appVersion: 0.1.0
kubeVersion: ">=1.31.0-0"
keywords: [mcp, agents, audit, transparency-log]
