#!/bin/sh
# Submits an AWS Batch job for each node that the cluster needs, until it is stopped. It needs
# CRAWL_URL, a node token in CRAWL_TOKEN, and AWS credentials. Its arguments, such as --max 10, go
# to `crawlctl autoscale`. --slots and any --label must be the same as in job-definition.json.
export AWS_PAGER=""  # or at a terminal, the AWS CLI would wait for a key
exec crawlctl autoscale --slots 4 --start-timeout 10m "$@" -- \
    aws batch submit-job --job-name crawl-node --job-queue "${JOB_QUEUE:-crawl}" \
    --job-definition crawl-node --parameters "name={name}"
