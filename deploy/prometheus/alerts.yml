# Every node reports the database's figures, so those are taken with `max`. Only `autodev_node_*` may be summed.
groups:
  - name: autodev
    rules:
      - alert: AutoDevAgentTimeOuts
        expr: max by (job) (autodev_agent_time_out_ratio) > 0.1
        labels: {severity: warning}
        annotations:
          summary: "{{ $value | humanizePercentage }} of the last hour's agent runs timed out."
      - alert: AutoDevAgentFailures
        expr: max by (job) (autodev_agent_failure_ratio) > 0.15
        labels: {severity: warning}
        annotations:
          summary: "{{ $value | humanizePercentage }} of the last hour's agent runs failed."
      - alert: AutoDevLongQueue
        expr: max by (job) (autodev_queue_items{status="due"}) > 50
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value }} items are queued."
      - alert: AutoDevManyCheckouts
        expr: max by (job, instance) (autodev_node_checkouts) > 100
        labels: {severity: warning}
        annotations:
          summary: "{{ $value }} checkouts are on the disk of {{ $labels.instance }}."
      - alert: AutoDevSilentAgent
        expr: max by (job) (autodev_agent_silence_seconds) > 300
        labels: {severity: warning}
        annotations:
          summary: "An agent has been silent for {{ $value | humanizeDuration }}."
      - alert: AutoDevDown
        expr: up{job="autodev"} == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} does not answer, or refuses the token."
      - alert: AutoDevDatabaseDown
        expr: autodev_node_database_up == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} cannot read its database."
      - alert: AutoDevDeliveriesFailing
        expr: sum by (job) (increase(autodev_node_webhooks_total{outcome="failed"}[10m])) > 0
        labels: {severity: critical}
        annotations:
          summary: "Deliveries could not be taken in the last 10 minutes."
      - alert: AutoDevDeadLetters
        expr: max by (job) (autodev_queue_items{status="dead"}) > 0
        labels: {severity: warning}
        annotations:
          summary: "Dead letters that wait for a replay: {{ $value }}."
      - alert: AutoDevGitHubQuotaLow
        expr: min by (job, resource) (autodev_node_github_quota_remaining / autodev_node_github_quota_limit) < 0.1
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: "An installation has {{ $value | humanizePercentage }} of its {{ $labels.resource }} quota left."
