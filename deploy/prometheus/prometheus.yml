global:
  scrape_interval: 15s
  evaluation_interval: 15s

rule_files: [alerts.yml]

scrape_configs:
  # The rules expect this name. Scrape each node, never the load balancer.
  - job_name: stepwire
    dns_sd_configs:
      - names: [stepwire]
        type: A
        port: 8000
