# docker compose up -d, beside the .env and the key that `autodev setup` wrote. See docs/run/deployment.md.
services:
  # Runs first and once, so that `up` fails where the sandbox cannot start. `docker compose logs` then has the cure.
  check-sandbox: &container
    build: .
    command: [check-sandbox]
    env_file: .env
    environment:
      AUTODEV_DATA_DIR: /data
      AUTODEV_HOST: 0.0.0.0
      PORT: "3000"
      # The key file is its owner's alone, so its text is passed instead.
      AUTODEV_PRIVATE_KEY: ${AUTODEV_PRIVATE_KEY:?export it first, from the .pem file}
    # bubblewrap makes namespaces and mounts /proc, which Docker's defaults forbid. It needs no capability.
    security_opt:
      - seccomp=unconfined
      - apparmor=${APPARMOR_PROFILE:-unconfined} # Ubuntu 24.04 and later need deploy/apparmor/autodev.
      - systempaths=unconfined
      - no-new-privileges=true
    cap_drop: [ALL]
    mem_limit: 8g
    pids_limit: 4096

  autodev:
    <<: *container
    command: [serve]
    depends_on:
      check-sandbox:
        condition: service_completed_successfully
    restart: unless-stopped
    ports:
      - 127.0.0.1:3000:3000 # Put TLS in front.
    volumes:
      - data:/data
    stop_grace_period: 30s

volumes:
  data:
