# A scheduler, workers and an S3 server on one machine, to try the nightly job:
#
#   export AWS_ACCESS_KEY_ID=... AWS_SECRET_ACCESS_KEY=...     # of your choice, 8 characters or more
#   docker compose -f configs/compose.yaml up --detach
#   (copy dumps to s3://dumps at http://127.0.0.1:9000)
#   docker compose -f configs/compose.yaml run --rm scan
name: auditor

x-auditor: &auditor
  build: ..  # with no `image`, since services that build one tag side by side collide
  read_only: true
  tmpfs: [/tmp]
  environment:
    AWS_ACCESS_KEY_ID: ${AWS_ACCESS_KEY_ID:?}
    AWS_SECRET_ACCESS_KEY: ${AWS_SECRET_ACCESS_KEY:?}
    AWS_ENDPOINT_URL: http://s3:9000
    AWS_DEFAULT_REGION: us-east-1
    AWS_EC2_METADATA_DISABLED: "true"

services:
  s3:
    image: pgsty/silo:RELEASE.2026-09-16T00-00-00Z  # the maintained fork of MinIO, whose own images were withdrawn
    entrypoint: [sh, -c, mkdir -p /data/dumps /data/audits && exec silo server /data]
    environment:
      MINIO_ROOT_USER: ${AWS_ACCESS_KEY_ID:?}
      MINIO_ROOT_PASSWORD: ${AWS_SECRET_ACCESS_KEY:?}
      MINIO_BROWSER: "off"
      MINIO_UPDATE: "off"
    ports: ["127.0.0.1:9000:9000"]
    volumes: [objects:/data]

  # Without TLS dask lets anyone run code, so its ports are not published.
  scheduler:
    <<: *auditor
    entrypoint: [dask, scheduler, --no-dashboard]

  worker:
    <<: *auditor
    entrypoint: [dask, worker, "tcp://scheduler:8786", --nthreads, "1", --memory-limit, 2GB, --no-dashboard]
    depends_on: [scheduler]
    deploy: {replicas: 4}

  scan:
    <<: *auditor
    profiles: [scan]
    entrypoint: [auditor]
    command: [scan, "s3://dumps", --out, "s3://audits/nightly", --config, /etc/auditor/nightly.toml, --scheduler, "tcp://scheduler:8786"]
    depends_on: [s3, worker]

volumes:
  objects:
