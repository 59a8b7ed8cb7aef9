ARG BUILD_IMAGE=rust:1.95-slim-trixie
ARG RUN_IMAGE=debian:trixie-slim

FROM ${BUILD_IMAGE} AS build
WORKDIR /source
COPY . .
RUN cargo build --release --locked

FROM ${RUN_IMAGE}
RUN apt-get update \
    && apt-get install -y --no-install-recommends ca-certificates curl openssh-client \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --create-home --uid 1000 nodetriage
COPY --from=build /source/target/release/nodetriage /usr/local/bin/
USER nodetriage
ENV NODETRIAGE_LISTEN=0.0.0.0:8470
EXPOSE 8470
HEALTHCHECK --start-period=30s CMD ["curl", "-fsS", "http://127.0.0.1:8470/healthz"]
ENTRYPOINT ["nodetriage"]
CMD ["serve"]
