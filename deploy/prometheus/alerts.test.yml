# promtool test rules alerts.test.yml
# Each test lists every alert that fires. A series from two replicas must give only one alert.
rule_files: [alerts.yml]
evaluation_interval: 1m

tests:
  - name: one scheduler goes down, and then the other
    interval: 1m
    input_series:
      - { series: 'up{job="crawlplatform", instance="a"}', values: 1x4 0x30 }
      - { series: 'up{job="crawlplatform", instance="b"}', values: 1x19 0x15 }
    alert_rule_test:
      - { eval_time: 8m, alertname: CrawlSchedulerDown }
      - eval_time: 15m
        alertname: CrawlSchedulerDown
        exp_alerts:
          - exp_labels: { severity: warning, job: crawlplatform, instance: a }
            exp_annotations:
              summary: The scheduler a cannot be scraped. Start it, or read its log.
      - { eval_time: 15m, alertname: CrawlDown }
      - { eval_time: 30m, alertname: CrawlSchedulerDown }
    promql_expr_test:
      - expr: &firing count by (alertname, node, schedule, domain, tier, name) (ALERTS{alertstate="firing"})
        eval_time: 30m
        exp_samples:
          - { labels: '{alertname="CrawlDown"}', value: 1 }

  - name: the cluster's parts fail after a blip, and recover
    interval: 1m
    input_series:
      - &up { series: 'up{job="crawlplatform", instance="a"}', values: 1x60 }
      - { series: 'crawl_leader{instance="a"}', values: 1 0 1x2 0x24 1x10 }
      - { series: 'crawl_leader{instance="b"}', values: 1 0 1x2 0x24 1x10 }
      - { series: 'crawl_redis_up{instance="a"}', values: 1 0 1x2 0x24 1x10 }
      - { series: 'crawl_queue_oldest_seconds{instance="a"}', values: 0+60x29 0x10 }
      - { series: 'crawl_alerts_undelivered{instance="a"}', values: 0 2 0x2 2x24 0x10 }
      - { series: 'crawl_node_alive{instance="a", node="lost"}', values: 1 0 1x2 0x24 1x10 }
      - { series: 'crawl_node_alive{instance="b", node="lost"}', values: 1 0 1x2 0x24 1x10 }
      - { series: 'crawl_node_draining{instance="a", node="lost"}', values: 0x40 }
      - { series: 'crawl_node_alive{instance="a", node="drained"}', values: 0x40 }
      - { series: 'crawl_node_draining{instance="a", node="drained"}', values: 1x40 }
    promql_expr_test:
      - { expr: *firing, eval_time: 1m }
      - expr: *firing
        eval_time: 25m
        exp_samples:
          - { labels: '{alertname="CrawlNoLeader"}', value: 1 }
          - { labels: '{alertname="CrawlRedisDown"}', value: 1 }
          - { labels: '{alertname="CrawlQueueStuck"}', value: 1 }
          - { labels: '{alertname="CrawlAlertsUndelivered"}', value: 1 }
          - { labels: '{alertname="CrawlNodeLost", node="lost"}', value: 1 }
      - { expr: *firing, eval_time: 35m }

  - name: a schedule fails, grows stale or loses a window, and a paused one is left alone
    interval: 1m
    input_series:
      - *up
      - { series: 'crawl_schedule_consecutive_failures{instance="a", schedule="broken"}', values: 2x9 3x50 }
      - { series: 'crawl_schedule_consecutive_failures{instance="b", schedule="broken"}', values: 2x9 3x50 }
      - { series: 'crawl_schedule_stale_timestamp_seconds{instance="a", schedule="broken"}', values: 660x60 }
      - { series: 'crawl_schedule_paused{instance="a", schedule="broken"}', values: 0x60 }
      - { series: 'crawl_schedule_consecutive_failures{instance="a", schedule="paused"}', values: 9x60 }
      - { series: 'crawl_schedule_paused{instance="a", schedule="paused"}', values: 1x60 }
      - { series: 'crawl_schedule_stale_timestamp_seconds{instance="a", schedule="rare"}', values: 86400x60 }
      - { series: 'crawl_schedule_gaps_total{instance="a", schedule="rare", state="missed"}', values: 4x9 5x50 }
      - { series: 'crawl_schedule_gaps_total{instance="b", schedule="rare", state="missed"}', values: 4x9 5x50 }
    promql_expr_test:
      - { expr: *firing, eval_time: 9m }
      - expr: *firing
        eval_time: 20m
        exp_samples:
          - { labels: '{alertname="CrawlScheduleFailing", schedule="broken"}', value: 1 }
          - { labels: '{alertname="CrawlScheduleStale", schedule="broken"}', value: 1 }
          - { labels: '{alertname="CrawlWindowsLost", schedule="rare"}', value: 1 }
    alert_rule_test:
      - { eval_time: 40m, alertname: CrawlWindowsLost }

  - name: one domain blocks and one proxy tier is down, while others are fine
    interval: 1m
    input_series:
      - *up
      - { series: 'crawl_domain_requests_total{instance="a", domain="strict", outcome="block"}', values: 0+6x30 }
      - { series: 'crawl_domain_requests_total{instance="a", domain="strict", outcome="success"}', values: 0+4x30 }
      - { series: 'crawl_domain_requests_total{instance="b", domain="strict", outcome="block"}', values: 0+6x30 }
      - { series: 'crawl_domain_requests_total{instance="b", domain="strict", outcome="success"}', values: 0+4x30 }
      - { series: 'crawl_domain_requests_total{instance="a", domain="mild", outcome="block"}', values: 0+4x30 }
      - { series: 'crawl_domain_requests_total{instance="a", domain="mild", outcome="success"}', values: 0+6x30 }
      - { series: 'crawl_proxies{instance="a", tier="datacenter", health="healthy"}', values: 0x30 }
      - { series: 'crawl_proxies{instance="a", tier="datacenter", health="failing"}', values: 3x30 }
      - { series: 'crawl_proxies{instance="a", tier="residential", health="healthy"}', values: 1x30 }
      - { series: 'crawl_proxies{instance="a", tier="residential", health="failing"}', values: 9x30 }
    promql_expr_test:
      - { expr: *firing, eval_time: 4m }
      - expr: *firing
        eval_time: 20m
        exp_samples:
          - { labels: '{alertname="CrawlDomainBlocked", domain="strict"}', value: 1 }
          - { labels: '{alertname="CrawlNoHealthyProxy", tier="datacenter"}', value: 1 }

  - name: a machine fills up
    interval: 1m
    input_series:
      - *up
      - { series: 'crawl_machine_disk_bytes{instance="a", role="node", name="full"}', values: 100x30 }
      - { series: 'crawl_machine_disk_free_bytes{instance="a", role="node", name="full"}', values: 11x14 9x15 }
      - { series: 'crawl_machine_memory_bytes{instance="a", role="node", name="full"}', values: 100x30 }
      - { series: 'crawl_machine_memory_available_bytes{instance="a", role="node", name="full"}', values: 6x14 4x15 }
    promql_expr_test:
      - { expr: *firing, eval_time: 20m }
      - expr: *firing
        eval_time: 28m
        exp_samples:
          - { labels: '{alertname="CrawlDiskLow", name="full"}', value: 1 }
          - { labels: '{alertname="CrawlMemoryLow", name="full"}', value: 1 }
