apiVersion: v2
name: crawlplatform
description: Runs Scrapy spiders on schedule across pools of scrapyd nodes
type: application
version: 0.2.0
kubeVersion: ">=1.27.0-0"
