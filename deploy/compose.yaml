# docs/tasks/deployment.md has the steps that make the passwords.
services:
  mosquitto:
    image: eclipse-mosquitto:2.0
    restart: unless-stopped
    ports:
      - "${MQTT_ADDRESS:-127.0.0.1}:1883:1883"
    volumes:
      - ./mosquitto:/mosquitto/config:ro
      - broker:/mosquitto/data

  fusion:
    build:
      context: ..
      dockerfile: deploy/Dockerfile
    restart: unless-stopped
    depends_on: [mosquitto]
    read_only: true
    cap_drop: [ALL]
    security_opt: ["no-new-privileges:true"]
    mem_limit: 512m
    secrets: [mqtt_password]
    volumes:
      - ./fusion.toml:/etc/fusion/fusion.toml:ro
      - state:/var/lib/fusion
    healthcheck:
      test: [CMD, python, -c, "import urllib.request as r; r.urlopen('http://127.0.0.1:9464/health', timeout=5)"]
      interval: 30s
      start_period: 30s
    logging:
      driver: local

secrets:
  mqtt_password:
    file: ./secrets/mqtt_password

volumes:
  broker:
  state:
