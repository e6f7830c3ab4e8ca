# A whole configuration: prometheus --config.file prometheus.yml
rule_files:
  - heaptrend.rules.yml

scrape_configs:
  - job_name: heaptrend
    static_configs:
      - targets: ["localhost:9477"]
