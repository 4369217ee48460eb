apiVersion: v2
name: es-pipe
description: Runs es-pipe as a Job, a CronJob or an Indexed Job of shards
type: application
version: 0.1.0
appVersion: 0.1.0
# podFailurePolicy and backoffLimitPerIndex are on by default from 1.29.
kubeVersion: ">=1.29.0-0"
keywords: [elasticsearch, opensearch, loki]
