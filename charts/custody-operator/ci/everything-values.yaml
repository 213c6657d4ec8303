replicas: 2
namespaces: [shop, agents]
runAs: none
imagePullSecrets: [registry]
monitoring: {namespace: monitoring, labels: {release: prometheus}, podMonitors: true, alerts: true, dashboard: true}
podAnnotations: {example.com/note: a}
podLabels: {team: platform}
nodeSelector: {pool: system}
tolerations: [{operator: Exists}]
priorityClassName: system-cluster-critical
