apiVersion: v2
name: custody-operator
description: The operator that gives AI agents' tool calls a chain of custody
type: application
version: 0.1.0
appVersion: 0.1.0
kubeVersion: ">=1.31.0-0"
keywords: [mcp, agents, audit, transparency-log]
