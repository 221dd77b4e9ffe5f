# The shared service: PostgreSQL, S3, the API, a scheduler and workers. See docs/deployment.md.
#
#   annealed secrets                                  # writes .env, once
#   docker compose up --detach --build --scale worker=4
name: annealed

x-s3-credentials: &s3-credentials
  AWS_ACCESS_KEY_ID: annealed
  AWS_SECRET_ACCESS_KEY: ${S3_SECRET_KEY:?run `annealed secrets` first}

x-environment: &environment
  <<: *s3-credentials
  AWS_ENDPOINT_URL: http://s3:8333
  AWS_DEFAULT_REGION: us-east-1
  AWS_EC2_METADATA_DISABLED: "true"
  ANNEALED_DATABASE_URL: postgresql://annealed:${POSTGRES_PASSWORD:?}@postgres:5432/annealed
  ANNEALED_STORAGE_URL: s3://annealed
  ANNEALED_SCHEDULER: tls://scheduler:8786
  ANNEALED_TLS_DIR: /run/secrets

x-service: &service
  restart: unless-stopped
  networks: [private]

x-annealed: &annealed
  <<: *service
  build: .
  init: true
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  stop_grace_period: 30s
  # Releases of Compose differ in the owner that they give a secret, so all users may read these.
  secrets:
    - { source: cluster-ca, target: ca.pem, mode: 0444 }
    - { source: cluster-cert, target: cert.pem, mode: 0444 }
    - { source: cluster-key, target: key.pem, mode: 0444 }

services:
  api:
    <<: *annealed
    command: [serve, --host, 0.0.0.0, --port, "8000"]
    environment:
      <<: *environment
      ANNEALED_API_KEY: ${ANNEALED_API_KEY:?run `annealed secrets` first}
      ANNEALED_CORS_ORIGINS: ${ANNEALED_CORS_ORIGINS:-}
    # Keys travel in plain HTTP, so other machines should come through a proxy that adds TLS.
    ports: ["${PUBLISH:-127.0.0.1:8000}:8000"]
    networks: [public, private]
    depends_on:
      migrate: { condition: service_completed_successfully }

  worker:
    <<: *annealed
    command: [worker, --workers, "1"]
    environment: *environment
    healthcheck: { disable: true } # the image's check is the API's
    depends_on:
      migrate: { condition: service_completed_successfully }
      scheduler: { condition: service_started }

  scheduler:
    <<: *annealed
    command: [scheduler, --host, scheduler, --port, "8786"]
    environment:
      ANNEALED_TLS_DIR: /run/secrets
    healthcheck: { disable: true }

  migrate:
    <<: *annealed
    command: [migrate]
    environment: *environment
    restart: on-failure
    secrets: []
    healthcheck: { disable: true }
    depends_on:
      postgres: { condition: service_healthy }
      s3: { condition: service_started }

  postgres:
    <<: *service
    image: postgres:17-bookworm
    command: [postgres, -c, max_connections=300]
    environment:
      POSTGRES_USER: annealed
      POSTGRES_DB: annealed
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?run `annealed secrets` first}
    volumes: ["postgres:/var/lib/postgresql/data"]
    healthcheck:
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, annealed]
      interval: 2s
      retries: 30

  s3:
    <<: *service
    image: chrislusf/seaweedfs:4.18
    command:
      - server
      - -dir=/data
      # SeaweedFS's inner parts take no credentials, so they listen inside the container only.
      - -ip=127.0.0.1
      - -ip.bind=127.0.0.1
      - -master.peers=none
      - -master.telemetry=false
      - -master.volumePreallocate=false
      - -master.volumeSizeLimitMB=1024
      - -volume.max=1000
      - -s3
      - -s3.ip.bind=0.0.0.0
      - -s3.port=8333
      - -s3.port.iceberg=0
    environment:
      <<: *s3-credentials
      # The gateway has a gRPC port too. It asks for a certificate that no other service holds.
      WEED_GRPC_CA: /run/secrets/s3-ca
      WEED_GRPC_S3_CERT: /run/secrets/s3-cert
      WEED_GRPC_S3_KEY: /run/secrets/s3-key
    secrets:
      - { source: s3-ca, mode: 0444 }
      - { source: s3-cert, mode: 0444 }
      - { source: s3-key, mode: 0444 }
    volumes: ["s3:/data"]
    stop_grace_period: 30s
    depends_on:
      s3-volume: { condition: service_completed_successfully }

  # SeaweedFS 4.18 acknowledges an S3 write before it reaches the disk, even under `fs.configure
  # -fsync`. So the file system is told to write synchronously. New files inherit the attribute.
  s3-volume:
    build: .
    user: root
    cap_drop: [ALL]
    cap_add: [DAC_OVERRIDE, FOWNER]
    security_opt: ["no-new-privileges:true"]
    network_mode: none
    entrypoint: [sh, -c]
    command:
      - chattr -R +S /s3 || echo "Writes are not synchronous, so a power cut may lose files." >&2
    volumes: ["s3:/s3"]
    restart: on-failure
    healthcheck: { disable: true }

networks:
  public:
  private: { internal: true }

volumes:
  postgres:
  s3:

# From variables and not files: a mounted file keeps its owner, and the services are not root.
secrets:
  cluster-ca: { environment: CLUSTER_CA }
  cluster-cert: { environment: CLUSTER_CERT }
  cluster-key: { environment: CLUSTER_KEY }
  s3-ca: { environment: S3_CA }
  s3-cert: { environment: S3_CERT }
  s3-key: { environment: S3_KEY }
