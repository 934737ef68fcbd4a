# promtool test rules alerts.test.yml
# Two nodes, a sample a minute. Each alert is at its limit after 9 minutes, and past it after 15.
rule_files: [alerts.yml]

tests:
  - name: Time-outs fire above 10%, once for two nodes
    interval: 1m
    input_series:
      - series: 'autodev_agent_time_out_ratio{job="autodev", instance="a"}'
        values: 0.1x9 0.125x9
      - series: 'autodev_agent_time_out_ratio{job="autodev", instance="b"}'
        values: 0.1x9 0.125x9
    alert_rule_test:
      - {eval_time: 9m, alertname: AutoDevAgentTimeOuts, exp_alerts: []}
      - eval_time: 15m
        alertname: AutoDevAgentTimeOuts
        exp_alerts:
          - exp_labels: {job: autodev, severity: warning}
            exp_annotations: {summary: "12.5% of the last hour's agent runs timed out."}

  - name: Failures fire above 15%
    interval: 1m
    input_series:
      - series: 'autodev_agent_failure_ratio{job="autodev", instance="a"}'
        values: 0.15x9 0.2x9
      - series: 'autodev_agent_failure_ratio{job="autodev", instance="b"}'
        values: 0.15x9 0.2x9
    alert_rule_test:
      - {eval_time: 9m, alertname: AutoDevAgentFailures, exp_alerts: []}
      - eval_time: 15m
        alertname: AutoDevAgentFailures
        exp_alerts:
          - exp_labels: {job: autodev, severity: warning}
            exp_annotations: {summary: "20% of the last hour's agent runs failed."}

  - name: The queue is not summed over nodes, and a short burst is let pass
    interval: 1m
    input_series:
      - series: 'autodev_queue_items{job="autodev", instance="a", status="due"}'
        values: 50x7 200 200 50 51x9
      - series: 'autodev_queue_items{job="autodev", instance="b", status="due"}'
        values: 50x7 200 200 50 51x9
      - series: 'autodev_queue_items{job="autodev", instance="a", status="held"}'
        values: 99x19
      - series: 'autodev_queue_items{job="autodev", instance="b", status="held"}'
        values: 99x19
    alert_rule_test:
      - {eval_time: 9m, alertname: AutoDevLongQueue, exp_alerts: []}
      - eval_time: 15m
        alertname: AutoDevLongQueue
        exp_alerts:
          - exp_labels: {job: autodev, severity: warning}
            exp_annotations: {summary: "51 items are queued."}

  - name: Checkouts are each node's own
    interval: 1m
    input_series:
      - series: 'autodev_node_checkouts{job="autodev", instance="a"}'
        values: 100x9 101x9
      - series: 'autodev_node_checkouts{job="autodev", instance="b"}'
        values: 100x19
    alert_rule_test:
      - {eval_time: 9m, alertname: AutoDevManyCheckouts, exp_alerts: []}
      - eval_time: 15m
        alertname: AutoDevManyCheckouts
        exp_alerts:
          - exp_labels: {job: autodev, severity: warning, instance: a}
            exp_annotations: {summary: "101 checkouts are on the disk of a."}

  - name: Silence fires after five minutes
    interval: 1m
    input_series:
      - series: 'autodev_agent_silence_seconds{job="autodev", instance="a"}'
        values: 300x9 330x9
      - series: 'autodev_agent_silence_seconds{job="autodev", instance="b"}'
        values: 300x9 330x9
    alert_rule_test:
      - {eval_time: 9m, alertname: AutoDevSilentAgent, exp_alerts: []}
      - eval_time: 15m
        alertname: AutoDevSilentAgent
        exp_alerts:
          - exp_labels: {job: autodev, severity: warning}
            exp_annotations: {summary: "An agent has been silent for 5m 30s."}

  - name: A restart is not an outage
    interval: 1m
    input_series:
      - series: 'up{job="autodev", instance="a"}'
        values: 1x8 0 1 0x9
      - series: 'up{job="autodev", instance="b"}'
        values: 1x19
    alert_rule_test:
      - {eval_time: 9m, alertname: AutoDevDown, exp_alerts: []}
      - eval_time: 15m
        alertname: AutoDevDown
        exp_alerts:
          - exp_labels: {job: autodev, severity: critical, instance: a}
            exp_annotations: {summary: "a does not answer, or refuses the token."}

  - name: One node loses the database
    interval: 1m
    input_series:
      - series: 'autodev_node_database_up{job="autodev", instance="a"}'
        values: 1x9 0x9
      - series: 'autodev_node_database_up{job="autodev", instance="b"}'
        values: 1x19
    alert_rule_test:
      - {eval_time: 9m, alertname: AutoDevDatabaseDown, exp_alerts: []}
      - eval_time: 15m
        alertname: AutoDevDatabaseDown
        exp_alerts:
          - exp_labels: {job: autodev, severity: critical, instance: a}
            exp_annotations: {summary: "a cannot read its database."}

  - name: The first failed delivery after a restart is seen
    interval: 1m
    input_series:
      - series: 'autodev_node_webhooks_total{job="autodev", instance="a", outcome="failed"}'
        values: 7x4 0x6 1x9
      - series: 'autodev_node_webhooks_total{job="autodev", instance="a", outcome="stored"}'
        values: 0+5x19
    alert_rule_test:
      - {eval_time: 9m, alertname: AutoDevDeliveriesFailing, exp_alerts: []}
      - eval_time: 15m
        alertname: AutoDevDeliveriesFailing
        exp_alerts:
          - exp_labels: {job: autodev, severity: critical}
            exp_annotations: {summary: "Deliveries could not be taken in the last 10 minutes."}

  - name: Dead letters
    interval: 1m
    input_series:
      - series: 'autodev_queue_items{job="autodev", instance="a", status="dead"}'
        values: 0x9 1x9
      - series: 'autodev_queue_items{job="autodev", instance="b", status="dead"}'
        values: 0x9 1x9
    alert_rule_test:
      - {eval_time: 9m, alertname: AutoDevDeadLetters, exp_alerts: []}
      - eval_time: 15m
        alertname: AutoDevDeadLetters
        exp_alerts:
          - exp_labels: {job: autodev, severity: warning}
            exp_annotations: {summary: "Dead letters that wait for a replay: 1."}

  - name: The lowest quota that any node has seen counts
    interval: 1m
    input_series:
      - series: 'autodev_node_github_quota_remaining{job="autodev", instance="a", resource="core"}'
        values: 500x9 250x9
      - series: 'autodev_node_github_quota_remaining{job="autodev", instance="b", resource="core"}'
        values: 4000x19
      - series: 'autodev_node_github_quota_limit{job="autodev", instance="a", resource="core"}'
        values: 5000x19
      - series: 'autodev_node_github_quota_limit{job="autodev", instance="b", resource="core"}'
        values: 5000x19
    alert_rule_test:
      - {eval_time: 9m, alertname: AutoDevGitHubQuotaLow, exp_alerts: []}
      - eval_time: 15m
        alertname: AutoDevGitHubQuotaLow
        exp_alerts:
          - exp_labels: {job: autodev, severity: warning, resource: core}
            exp_annotations: {summary: "An installation has 5% of its core quota left."}
