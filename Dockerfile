ARG RUST_IMAGE=rust:1.95-bookworm
ARG BASE_IMAGE=debian:bookworm-slim

FROM ${RUST_IMAGE} AS build
WORKDIR /build
ENV CARGO_PROFILE_RELEASE_LTO=thin
COPY Cargo.toml Cargo.lock ./
# The dependencies get a layer of their own, so a change of the source rebuilds only binferry.
# OpenSSL is the system's, so that a rebuild of the image takes in its fixes.
RUN mkdir -p src benches/compare && echo 'fn main() {}' | tee src/main.rs > benches/compare/main.rs \
    && cargo build --release --locked --no-default-features --features full
COPY src src
RUN touch src/main.rs && cargo build --release --locked --no-default-features --features full \
    && strip target/release/binferry

FROM ${BASE_IMAGE}
RUN apt-get update && apt-get install -y --no-install-recommends ca-certificates libssl3 tzdata \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --uid 10001 --user-group --no-create-home --home-dir /var/lib/binferry binferry \
    && install -d -o binferry -g binferry -m 700 /var/lib/binferry
COPY --from=build /build/target/release/binferry /usr/local/bin/binferry
USER 10001:10001
WORKDIR /var/lib/binferry
VOLUME /var/lib/binferry
# A bare port is on the container's loopback, which is enough for the health check.
ENV STATE_DIR=/var/lib/binferry MONITOR_ADDR=9090
HEALTHCHECK --interval=10s --timeout=5s --start-period=10s CMD ["binferry", "health"]
ENTRYPOINT ["binferry"]
