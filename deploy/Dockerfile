# From the repository's root: docker build --file deploy/Dockerfile --tag toolgate:0.2.0 .
FROM rust:1.95-bookworm AS build
WORKDIR /source
COPY Cargo.toml Cargo.lock askama.toml README.md ./
COPY docs docs
COPY gateway gateway
COPY policies policies
RUN cargo build --release --locked

# It has a shell and what the shipped hooks need. Add the programs that your hooks or a `key_command` need.
FROM debian:bookworm-slim
# Debian drops a package's old version when it fixes one, so a pin would break the build.
# hadolint ignore=DL3008
RUN apt-get update \
    && apt-get install --yes --no-install-recommends bubblewrap ca-certificates python3 tini \
    && rm -rf /var/lib/apt/lists/*
COPY hooks /usr/share/toolgate/hooks
COPY --from=build /source/target/release/toolgate /usr/local/bin/
RUN install -d -o 65532 -g 65532 -m 700 /var/lib/toolgate
USER 65532:65532
ENV TOOLGATE_CONFIG=/etc/toolgate/toolgate.toml TOOLGATE_LOG_FORMAT=json
EXPOSE 8787 8788
# As process 1, the gateway would be left with the ended children of hooks.
ENTRYPOINT ["tini", "--", "toolgate"]
CMD ["serve"]
