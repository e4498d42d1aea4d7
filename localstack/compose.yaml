# LOCALSTACK_AUTH_TOKEN=... docker compose -f localstack/compose.yaml up --wait
# AWS_ENDPOINT_URL=http://127.0.0.1:4566 npm run test:localstack
services:
  localstack:
    image: localstack/localstack:stable
    ports:
      - "127.0.0.1:4566:4566"
    environment:
      LOCALSTACK_AUTH_TOKEN: ${LOCALSTACK_AUTH_TOKEN:?LocalStack needs an auth token}
      # The functions are arm64, and plain JavaScript, so they run on any host.
      LAMBDA_IGNORE_ARCHITECTURE: "1"
    volumes:
      # LocalStack starts a container for each function.
      - /var/run/docker.sock:/var/run/docker.sock
