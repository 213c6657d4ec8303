# For `promtool test rules`. In each case one namespace is in trouble, and another only looks so.
rule_files: [../../../../charts/custody-operator/files/alerts.yaml]
tests:
  - interval: 1m
    input_series:
      - {series: 'custody_witness_alarm{namespace="bad", log="main", tenant="t"}', values: 0 0 1}
      - {series: 'custody_witness_alarm{namespace="good", log="main", tenant="t"}', values: 0x3}
      - {series: 'custody_log_frozen{namespace="bad", tenant="t"}', values: 0 0 1}
      - {series: 'custody_log_frozen{namespace="good", tenant="t"}', values: 0x3}
    alert_rule_test:
      - {eval_time: 1m, alertname: CustodyWitnessAlarm}
      - eval_time: 2m
        alertname: CustodyWitnessAlarm
        exp_alerts:
          - exp_labels: {severity: critical, namespace: bad, log: main, tenant: t}
            exp_annotations: {summary: A witness in bad has caught log main misbehaving for t.}
      - eval_time: 2m
        alertname: CustodyLogFrozen
        exp_alerts:
          - exp_labels: {severity: critical, namespace: bad, tenant: t}
            exp_annotations: {summary: "The log in bad has lost leaves of t, and takes no more."}

  - interval: 1m
    input_series:
      - {series: 'custody_witness_available{namespace="bad", log="main", tenant="t"}', values: 0x20}
      - {series: 'custody_witness_available{namespace="good", log="main", tenant="t"}', values: 1x10 0x10}
    alert_rule_test:
      - eval_time: 20m
        alertname: CustodyWitnessBlind
        exp_alerts:
          - exp_labels: {severity: warning, namespace: bad, log: main}
            exp_annotations: {summary: A witness in bad cannot read log main.}

  - interval: 1m
    input_series:
      - {series: 'custody_gateway_outbox_oldest_seconds{namespace="bad", pod="p"}', values: 0+60x10}
      - {series: 'custody_gateway_outbox_oldest_seconds{namespace="good", pod="p"}', values: 20x10}
    alert_rule_test:
      - eval_time: 6m
        alertname: CustodyOutboxOld
        exp_alerts:
          - exp_labels: {severity: critical, namespace: bad, pod: p}
            exp_annotations: {summary: Receipts of bad/p have waited over five minutes for the log.}

  - interval: 1m
    input_series:
      - {series: 'custody_store_free_bytes{namespace="bad", pod="nearly-full"}', values: 50x60}
      - {series: 'custody_store_capacity_bytes{namespace="bad", pod="nearly-full"}', values: 1000x60}
      - {series: 'custody_store_free_bytes{namespace="bad", pod="growing"}', values: 390-1x60}
      - {series: 'custody_store_capacity_bytes{namespace="bad", pod="growing"}', values: 1000x60}
      - {series: 'custody_store_free_bytes{namespace="good", pod="steady"}', values: 300x60}
      - {series: 'custody_store_capacity_bytes{namespace="good", pod="steady"}', values: 1000x60}
    alert_rule_test:
      - eval_time: 30m
        alertname: CustodyDiskFilling
        exp_alerts:
          - exp_labels: {severity: warning, namespace: bad, pod: nearly-full}
            exp_annotations: {summary: "The volume of bad/nearly-full is filling. When it is full, calls are refused."}
          - exp_labels: {severity: warning, namespace: bad, pod: growing}
            exp_annotations: {summary: "The volume of bad/growing is filling. When it is full, calls are refused."}

  - interval: 1m
    input_series:
      - {series: 'custody_gateway_watch_timestamp_seconds{namespace="bad", pod="p"}', values: 0 50 50 50 50}
      - {series: 'custody_gateway_max_staleness_seconds{namespace="bad", pod="p"}', values: 60x4}
      - {series: 'custody_gateway_watch_timestamp_seconds{namespace="good", pod="p"}', values: 0 45+60x3}
      - {series: 'custody_gateway_max_staleness_seconds{namespace="good", pod="p"}', values: 60x4}
    alert_rule_test:
      - eval_time: 4m
        alertname: CustodyWatchStale
        exp_alerts:
          - exp_labels: {severity: critical, namespace: bad, pod: p}
            exp_annotations: {summary: "bad/p has lost the API server, and so denies calls."}

  - interval: 1m
    input_series:
      - {series: 'custody_policy_rejected{namespace="bad", name="refunds"}', values: 1x20}
      - {series: 'custody_resource_ready{kind="CustodyPolicy", namespace="bad", name="refunds"}', values: 0x20}
      - {series: 'custody_resource_ready{kind="CustodyLog", namespace="bad", name="main"}', values: 0x20}
      - {series: 'custody_policy_rejected{namespace="good", name="refunds"}', values: 0x18 1 1}
      - {series: 'custody_resource_ready{kind="CustodyLog", namespace="good", name="main"}', values: 1x20}
    alert_rule_test:
      - eval_time: 20m
        alertname: CustodyPolicyRejected
        exp_alerts:
          - exp_labels: {severity: warning, namespace: bad, name: refunds}
            exp_annotations: {summary: An edit of the rules of bad/refunds is not in force.}
      - eval_time: 20m
        alertname: CustodyNotReady
        exp_alerts:
          - exp_labels: {severity: warning, kind: CustodyLog, namespace: bad, name: main}
            exp_annotations: {summary: CustodyLog bad/main is not Ready.}

  - interval: 1m
    input_series:
      - {series: 'custody_gateway_calls_total{namespace="bad", tool="refund", status="denied"}', values: 0+1x400 400+60x20}
      - {series: 'custody_gateway_calls_total{namespace="bad", tool="new", status="denied"}', values: _x400 0+60x20}
      - {series: 'custody_gateway_calls_total{namespace="good", tool="refund", status="denied"}', values: 0+60x420}
      - {series: 'custody_gateway_calls_total{namespace="good", tool="other", status="executed"}', values: _x400 0+600x20}
    alert_rule_test:
      - eval_time: 415m
        alertname: CustodyDenialSpike
        exp_alerts:
          - exp_labels: {severity: warning, namespace: bad, tool: refund}
            exp_annotations: {summary: Far more calls of refund in bad are denied than is usual.}
          - exp_labels: {severity: warning, namespace: bad, tool: new}
            exp_annotations: {summary: Far more calls of new in bad are denied than is usual.}

  - interval: 1m
    input_series:
      - {series: 'custody_grant_next_expiry_timestamp_seconds{namespace="bad", policy="refunds"}', values: 3000x10}
      - {series: 'custody_grant_next_expiry_timestamp_seconds{namespace="good", policy="refunds"}', values: 30000x10}
    alert_rule_test:
      - eval_time: 10m
        alertname: CustodyGrantExpiring
        exp_alerts:
          - exp_labels: {severity: info, namespace: bad, policy: refunds}
            exp_annotations: {summary: A grant of bad/refunds ends within the hour.}
