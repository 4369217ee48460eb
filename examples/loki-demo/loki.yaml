# One Loki process that takes old lines, and shows them at once.
auth_enabled: false

common:
  instance_addr: 127.0.0.1
  path_prefix: data
  replication_factor: 1
  ring:
    kvstore:
      store: inmemory
  storage:
    filesystem:
      chunks_directory: data/chunks
      rules_directory: data/rules

schema_config:
  configs:
    # Earlier than the oldest line.
    - from: 2020-01-01
      store: tsdb
      object_store: filesystem
      schema: v13
      index:
        prefix: index_
        period: 24h

limits_config:
  reject_old_samples: false

querier:
  query_ingesters_within: 0
ingester:
  # Only for one process on the file system.
  query_store_max_look_back_period: -1ns

analytics:
  reporting_enabled: false
