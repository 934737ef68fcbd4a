# List every node as a target of its own, never a load balancer.
global:
  scrape_interval: 30s
  evaluation_interval: 30s

rule_files:
  - alerts.yml

scrape_configs:
  - job_name: autodev
    authorization:
      # Holds the value of AUTODEV_METRICS_TOKEN.
      credentials_file: autodev-token
    static_configs:
      - targets: ["127.0.0.1:3000"]
