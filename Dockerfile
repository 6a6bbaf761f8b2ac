# `otel-loop-guard serve` in a container. Any other command works too: docker run IMAGE demo
FROM python:3.13-slim AS build
WORKDIR /source
COPY pyproject.toml README.md LICENSE ./
COPY src src
RUN python -m venv /opt/loop-guard && /opt/loop-guard/bin/pip install --no-cache-dir ".[serve]"

FROM python:3.13-slim
LABEL org.opencontainers.image.version=0.2.0
COPY --from=build /opt/loop-guard /opt/loop-guard
ENV PATH=/opt/loop-guard/bin:$PATH PYTHONUNBUFFERED=1
USER 10001:10001
EXPOSE 4317 4318 9464
ENTRYPOINT ["otel-loop-guard"]
# In a container, loopback is out of everyone's reach. Who can connect is decided by the ports that you publish.
CMD ["serve", "--grpc", "0.0.0.0:4317", "--http", "0.0.0.0:4318", "--metrics", "0.0.0.0:9464"]
