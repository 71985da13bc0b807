# podman build -t winddown .      or      docker build -f Containerfile -t winddown .
FROM rust:1.95-bookworm AS build
WORKDIR /src
COPY Cargo.toml Cargo.lock ./
COPY crates crates
COPY deploy/agent deploy/agent
COPY examples examples
RUN cargo build --release --locked

FROM debian:bookworm-slim
COPY --from=build /src/target/release/winddown /usr/local/bin/winddown
USER 65532:65532
ENTRYPOINT ["winddown"]
