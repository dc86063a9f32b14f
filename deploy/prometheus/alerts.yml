# Every replica reports the same values, so each rule drops the instance and fires once.
groups:
  - name: crawlplatform
    rules:
      - alert: CrawlDown
        expr: absent(up{job="crawlplatform"} == 1)
        for: 2m
        labels: { severity: critical }
        annotations:
          summary: No scheduler can be scraped. Check the schedulers, the database and the read token.

      - alert: CrawlSchedulerDown
        expr: up{job="crawlplatform"} == 0 and on (job) up == 1
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: The scheduler {{ $labels.instance }} cannot be scraped. Start it, or read its log.

      - alert: CrawlNoLeader
        expr: max without (instance) (crawl_leader) == 0
        for: 2m
        labels: { severity: critical }
        annotations:
          summary: No scheduler leads, so no job starts. Read the schedulers' logs.

      - alert: CrawlRedisDown
        expr: max without (instance) (crawl_redis_up) == 0
        for: 2m
        labels: { severity: critical }
        annotations:
          summary: Redis does not answer, so crawls wait. Start it.

      - alert: CrawlNodeLost
        expr: >-
          max without (instance) (crawl_node_alive) == 0
          unless max without (instance) (crawl_node_draining) == 1
        for: 2m
        labels: { severity: warning }
        annotations:
          summary: The node {{ $labels.node }} is silent. Start it, or remove it with crawlctl nodes rm.

      - alert: CrawlQueueStuck
        expr: max without (instance) (crawl_queue_oldest_seconds) > 15 * 60
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: A job has been queued for {{ $value | humanizeDuration }}. crawlctl jobs says why.

      - alert: CrawlScheduleFailing
        expr: >-
          max without (instance) (crawl_schedule_consecutive_failures) >= 3
          unless max without (instance) (crawl_schedule_paused) == 1
        labels: { severity: warning }
        annotations:
          summary: The schedule {{ $labels.schedule }} has failed {{ $value }} times in a row.

      - alert: CrawlScheduleStale
        expr: time() > max without (instance) (crawl_schedule_stale_timestamp_seconds)
        for: 1m
        labels: { severity: critical }
        annotations:
          summary: The schedule {{ $labels.schedule }} has had no success within its fresh_within.

      - alert: CrawlWindowsLost
        expr: max without (instance) (increase(crawl_schedule_gaps_total[15m])) > 0
        labels: { severity: warning }
        annotations:
          summary: The schedule {{ $labels.schedule }} has {{ $labels.state }} a window. crawlctl coverage says why.

      - alert: CrawlDomainBlocked
        expr: >-
          max by (domain) (rate(crawl_domain_requests_total{outcome="block"}[10m]))
          / max by (domain) (sum without (outcome) (rate(crawl_domain_requests_total[10m])))
          > 0.5
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.domain }} blocks most requests. Lower its rate, or give it proxies."

      - alert: CrawlNoHealthyProxy
        expr: >-
          max by (tier) (crawl_proxies) > 0
          unless max by (tier) (crawl_proxies{health="healthy"}) > 0
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: No proxy of the tier {{ $labels.tier }} is healthy. crawlctl proxies says why.

      - alert: CrawlDiskLow
        expr: max without (instance) (crawl_machine_disk_free_bytes / crawl_machine_disk_bytes) < 0.1
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: The {{ $labels.role }} {{ $labels.name }} has under 10% of its disk free.

      - alert: CrawlMemoryLow
        expr: >-
          max without (instance) (crawl_machine_memory_available_bytes / crawl_machine_memory_bytes)
          < 0.05
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: The {{ $labels.role }} {{ $labels.name }} has under 5% of its memory free.

      - alert: CrawlAlertsUndelivered
        expr: max without (instance) (crawl_alerts_undelivered) > 0
        for: 15m
        labels: { severity: critical }
        annotations:
          summary: The platform cannot deliver its own alerts. Run crawlctl alerts test.
