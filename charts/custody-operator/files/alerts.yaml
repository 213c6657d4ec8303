# Each alert has an entry under its name in docs/runbook.md.
groups:
  - name: custody
    rules:
      - alert: CustodyWitnessAlarm
        expr: max by (namespace, log, tenant) (custody_witness_alarm) == 1
        labels: {severity: critical}
        annotations:
          summary: "A witness in {{ $labels.namespace }} has caught log {{ $labels.log }} misbehaving for {{ $labels.tenant }}."
      - alert: CustodyWitnessBlind
        expr: min by (namespace, log) (custody_witness_available) == 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "A witness in {{ $labels.namespace }} cannot read log {{ $labels.log }}."
      - alert: CustodyLogFrozen
        expr: max by (namespace, tenant) (custody_log_frozen) == 1
        labels: {severity: critical}
        annotations:
          summary: "The log in {{ $labels.namespace }} has lost leaves of {{ $labels.tenant }}, and takes no more."
      - alert: CustodyOutboxOld
        expr: max by (namespace, pod) (custody_gateway_outbox_oldest_seconds) > 300
        labels: {severity: critical}
        annotations:
          summary: "Receipts of {{ $labels.namespace }}/{{ $labels.pod }} have waited over five minutes for the log."
      - alert: CustodyDiskFilling
        expr: |
          max by (namespace, pod) (
            custody_store_free_bytes < 0.1 * custody_store_capacity_bytes
            or
            custody_store_free_bytes < 0.4 * custody_store_capacity_bytes
              and predict_linear(custody_store_free_bytes[6h], 4 * 86400) < 0
          )
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "The volume of {{ $labels.namespace }}/{{ $labels.pod }} is filling. When it is full, calls are refused."
      - alert: CustodyWatchStale
        expr: |
          max by (namespace, pod) (
            timestamp(custody_gateway_watch_timestamp_seconds) - custody_gateway_watch_timestamp_seconds
              > 0.75 * custody_gateway_max_staleness_seconds
          )
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.namespace }}/{{ $labels.pod }} has lost the API server, and so denies calls."
      - alert: CustodyPolicyRejected
        expr: max by (namespace, name) (custody_policy_rejected) == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "An edit of the rules of {{ $labels.namespace }}/{{ $labels.name }} is not in force."
      - alert: CustodyNotReady
        expr: |
          max by (kind, namespace, name) (custody_resource_ready) == 0
            unless on (namespace, name) custody_policy_rejected == 1
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.kind }} {{ $labels.namespace }}/{{ $labels.name }} is not Ready."
      - alert: CustodyDenialSpike
        # Fires on more than one denial in ten seconds, and five times as many as in the hours before.
        expr: |
          sum by (namespace, tool) (rate(custody_gateway_calls_total{status="denied"}[5m])) > 0.1
            unless
          sum by (namespace, tool) (rate(custody_gateway_calls_total{status="denied"}[5m]))
            < 5 * sum by (namespace, tool) (rate(custody_gateway_calls_total{status="denied"}[6h] offset 30m))
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "Far more calls of {{ $labels.tool }} in {{ $labels.namespace }} are denied than is usual."
      - alert: CustodyGrantExpiring
        expr: 0 < min by (namespace, policy) (custody_grant_next_expiry_timestamp_seconds) - time() < 3600
        labels: {severity: info}
        annotations:
          summary: "A grant of {{ $labels.namespace }}/{{ $labels.policy }} ends within the hour."
