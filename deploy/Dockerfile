# From the repository's root:
#   docker buildx build --platform linux/amd64,linux/arm64 -f deploy/Dockerfile -t fusion .
FROM python:3.12-bookworm AS build
COPY . /source
RUN python -m venv /opt/fusion && /opt/fusion/bin/pip install --no-cache-dir /source

FROM python:3.12-slim-bookworm
COPY --from=build /opt/fusion /opt/fusion
RUN useradd --uid 10001 --no-create-home fusion && install -d -o fusion -g fusion -m 0700 /var/lib/fusion
ENV PATH=/opt/fusion/bin:$PATH
USER 10001:10001
VOLUME /var/lib/fusion
ENTRYPOINT ["fusion"]
CMD ["run", "/etc/fusion/fusion.toml", "--state", "/var/lib/fusion"]
