# A Loki for `cargo xtask bench`: one process on loopback, with its rate limits lifted.
# Run it in an empty folder, where it keeps its data.

# Each run writes as a tenant of its own, so that its lines can be counted.
auth_enabled: true

server:
  http_listen_address: 127.0.0.1
  http_listen_port: 3110
  grpc_listen_address: 127.0.0.1
  grpc_listen_port: 3111
  http_server_write_timeout: 5m
  log_level: warn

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

memberlist:
  bind_addr: [127.0.0.1]
  bind_port: 3112

schema_config:
  configs:
    - from: 2020-01-01
      store: tsdb
      object_store: filesystem
      schema: v13
      index:
        prefix: index_
        period: 24h

limits_config:
  ingestion_rate_mb: 10000
  ingestion_burst_size_mb: 10000
  per_stream_rate_limit: 10GB
  per_stream_rate_limit_burst: 10GB
  max_global_streams_per_user: 0
  query_timeout: 5m
  shard_streams:
    enabled: false

analytics:
  reporting_enabled: false
