---
# Written by `make reference` from the schema.
argument_specs:
  main:
    short_description: Runs an exporter on each host, and Prometheus on those in the group sparkfleet_monitors.
    options:
      sparkfleet_metrics_port:
        type: int
        description: The exporter's port on loopback. A monitor also uses the next.
      sparkfleet_prometheus_port:
        type: int
        description: Prometheus's port on the monitor's loopback.
      sparkfleet_scrape_seconds:
        type: int
        description: The time between scrapes.
      sparkfleet_retention_days:
        type: int
        description: How long Prometheus keeps what it has read.
      sparkfleet_alertmanager:
        type: str
        description: An Alertmanager of yours, as `HOST:PORT`.
