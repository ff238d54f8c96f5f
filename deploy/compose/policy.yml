# Applies a policy file each time the stack is started, before the workers start. docs/policy.md says how to turn it on.
services:
  policy:
    extends: {file: docker-compose.yml, service: migrate}
    build: !reset null
    command: [policy, apply, /policy.yaml, --keep-pause, --reason, Applied at start.]
    volumes:
      - type: bind
        source: "${POLICY_FILE:-./policy.yaml}"
        target: /policy.yaml
        read_only: true
        bind: {create_host_path: false}
    # Routes are checked against the channels that the workers will have.
    env_file: [{path: channels.env, required: false}]
    environment:
      SCHEDWATCH_ALERT_URLS:
      SCHEDWATCH_NOTICE_URLS:
    depends_on:
      migrate: {condition: service_completed_successfully}

  worker:
    depends_on:
      policy: {condition: service_completed_successfully}
