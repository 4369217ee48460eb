# docker compose up, and then open http://localhost:3000/explore and query {job="logs"} for 2025-03-01.
name: es-pipe-loki-demo

services:
  elasticsearch:
    image: docker.elastic.co/elasticsearch/elasticsearch:8.19.4
    environment:
      discovery.type: single-node
      xpack.security.enabled: "false"
      ES_JAVA_OPTS: -Xms512m -Xmx512m
    ports: ["127.0.0.1:9200:9200"]
    healthcheck:
      test: [CMD, curl, --fail, --silent, "http://localhost:9200/_cluster/health?wait_for_status=yellow"]
      interval: 5s
      retries: 60

  loki:
    image: grafana/loki:3.7.2
    command: [-config.file=/etc/loki/backfill.yaml]
    working_dir: /loki
    volumes: ["./loki.yaml:/etc/loki/backfill.yaml:ro"]
    ports: ["127.0.0.1:3100:3100"]

  grafana:
    image: grafana/grafana:12.0.2
    environment:
      GF_AUTH_ANONYMOUS_ENABLED: "true"
      GF_AUTH_ANONYMOUS_ORG_ROLE: Admin
    volumes: ["./grafana.yaml:/etc/grafana/provisioning/datasources/loki.yaml:ro"]
    ports: ["127.0.0.1:3000:3000"]

  fill:
    build: ../..
    command: [load, -url, "http://elasticsearch:9200", -index, filebeat-demo, -delete, -data, /data/filebeat.ndjson]
    volumes: ["../data:/data:ro"]
    depends_on:
      elasticsearch: { condition: service_healthy }

  migrate:
    build: ../..
    command:
      - migrate
      - --static-label=job=logs
      - --label=app=fields.service_name
      - --label=level=log.level
      - --verify
    environment:
      ELASTIC_HOSTS: http://elasticsearch:9200
      ELASTIC_INDEX: filebeat-*
      LOKI_URL: http://loki:3100
    depends_on:
      fill: { condition: service_completed_successfully }
      loki: { condition: service_started }
